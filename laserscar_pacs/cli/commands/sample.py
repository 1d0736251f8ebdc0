"""The `sample` commands: draw eyes for the masked audit, and show what it found."""

from dataclasses import asdict, fields
from datetime import date
from typing import Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group

app = command_group("Check a random sample of cleared eyes for missed scars (the masked audit).")


@app.command()
def draw(
    context: typer.Context,
    count: Annotated[
        int,
        typer.Argument(help="The number of cleared eyes to draw. One draw can have 5,000 eyes."),
    ],
    since: options.Since = None,
    until: options.Until = None,
    camera: options.Camera = None,
    others: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The number of other eyes to mix in, so that a grader cannot assume that there "
            "are no scars. Default: one for every four cleared eyes.",
        ),
    ] = None,
) -> None:
    """Choose eyes at random that the model cleared, for the masked audit.

    Graders read these eyes on the Audit page, without seeing the result. An eye is drawn only once.
    Cleared eyes of patients whom the model was trained on are not drawn.
    """
    from laserscar_pacs.jobs.pipeline import sampling

    with node_of(context) as node:
        made = sampling.draw(
            node, count, actor(), since=since, until=until, camera=camera, others=others
        )
    print(made)


@app.command()
def show(
    context: typer.Context,
    since: options.Since = None,
    until: options.Until = None,
    format_: options.TextOrJson = "table",
) -> None:
    """Show how many scars the masked audit found, and how well the graders agree.

    The output does not name any eye that has not been read yet.
    """
    from laserscar_pacs.db.search.filters import check_period
    from laserscar_pacs.jobs.analysis.audit import GraderWork, read_audit, read_graders

    check_period(since, until)
    period = since or date.min, until or date.max
    with node_of(context) as node, node.database.read() as tx:
        zone = node.settings.site_reports.timezone
        found, graders = read_audit(tx, *period), read_graders(tx, *period, zone)
    missed = [(eye.study_instance_uid, eye.side) for eye in found.eyes if eye.found == "present"]
    if format_ == "json":
        figures = {name: value for name, value in asdict(found).items() if name != "eyes"}
        eyes = [{"study_instance_uid": uid, "laterality": side} for uid, side in missed]
        print(output.to_json(figures | {"missed_eyes": eyes, "graders": asdict(graders)}, 2))
        return
    print("Eyes that the model alone had cleared")
    output.write_figures(
        {
            "drawn": found.drawn,
            "read": found.graded,
            "could not be judged": found.cannot_judge,
            "found scarred": found.missed,
            "other eyes mixed in": found.others_drawn,
        }
    )
    for uid, side in missed:
        print(f"Found scarred: {uid} {side}")
    print("\nGraders" if missed else "Graders")
    output.write_figures(
        {
            "masked agreement": graders.agreement,
            "kappa": "n/a" if graders.kappa is None else f"{graders.kappa:.2f}",
            "disagreements": graders.disagreements,
            "decided by a third grader": len(graders.third_readings),
            "waiting for a third grader": graders.waiting,
        }
    )
    output.write_table([each.name for each in fields(GraderWork)], map(vars, graders.work))
