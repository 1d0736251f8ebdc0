"""The `models` commands."""

from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.commands.rescore import Wait, follow
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.cli.model_evidence import show_evidence, show_grounds, show_limits
from laserscar_pacs.cli.model_names import NAMED, model_hash
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.errors import InputError
from laserscar_pacs.measure.accuracy import DEFINITIONS

if TYPE_CHECKING:
    from laserscar_pacs.jobs.analysis.compare import Comparison

app = command_group("Add, compare, activate and roll back models.")

ModelArgument = Annotated[
    str | None, typer.Argument(help=f"The model. {NAMED} Default: the active model.")
]
Override = Annotated[
    str | None,
    typer.Option(
        metavar="REASON",
        help="Activate the model although the evidence is not enough, for this reason. The audit "
        "trail and the monthly report keep the reason, so do not name a patient.",
    ),
]


@app.command("list")
def list_(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the models, and how many studies have their current result from each."""
    from laserscar_pacs.jobs.lifecycle import models

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, models.COLUMNS, models.list_models(tx))


@app.command()
def add(
    context: typer.Context,
    folder: Annotated[
        str,
        typer.Argument(
            help='The model\'s folder, or "shipped" for the model that came with this release.'
        ),
    ],
) -> None:
    """Check a model and copy it into the data folder, without using it yet."""
    from laserscar_pacs.jobs.lifecycle import models

    with node_of(context) as node:
        print(f"Added {models.add(node, folder, actor())}.")


@app.command()
def evidence(
    context: typer.Context,
    model: ModelArgument = None,
    format_: options.TextOrJson = "table",
) -> None:
    """Check a model against the acceptance limits, and compare it with the active model.

    The command uses stored scores. So for a new model, first run `laserscar models shadow` and
    `laserscar rescore`.
    """
    from laserscar_pacs.db import registry
    from laserscar_pacs.jobs.analysis import acceptance
    from laserscar_pacs.jobs.analysis.candidate import weigh

    named = model_hash(context, model)
    with node_of(context) as node:
        with node.database.read() as tx:
            is_other = named and named != registry.active_hash(tx)
            found = weigh(node, tx, registry.get(tx, named)) if named and is_other else None
        active = None if found else acceptance.measure_now(node)
    if found and format_ == "json":
        print(output.to_json(asdict(found) | {"objections": found.objections}, 2))
    elif found:
        show_evidence(found)
        verdict = "would be refused:" if found.objections else "may be activated."
        print(f"On a live node, this model {verdict}", *found.objections, sep="\n  ")
    elif active and format_ == "json":
        print(output.to_json({"limits": [asdict(each) for each in active.readings]}, 2))
    elif active:
        show_limits(active.readings)


@app.command()
def activate(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help=f"The model. {NAMED}")],
    override: Override = None,
) -> None:
    """Use a model for all new studies.

    On a live node, the command prints the evidence for the model, and exits with 1 if the evidence
    is not enough. A running node needs no restart. Stored studies change to the new model at the
    next rescoring.
    """
    from laserscar_pacs.jobs.lifecycle import models

    with node_of(context) as node:
        active = models.activate(node, model, actor(), override=override, show=show_evidence)
        print(f"{active} is active.")
        show_grounds(node)
    print(
        "Stored studies change to this model at the next nightly rescoring. To start now, run "
        "`laserscar rescore`."
    )


@app.command()
def regate(
    context: typer.Context,
    model: ModelArgument = None,
) -> None:
    """Copy an older model, and add the check of which field a photograph shows.

    A model from release 0.2.0 or earlier cannot tell a macular photograph from a disc-centred one.
    The copy can. It is named NAME-fields and has a new hash. Its scar networks and thresholds are
    the same. The command does not need PyTorch.

    The copy of the active model becomes active, which counts as an override unless the copy has
    evidence. The copy of the shadow model becomes the shadow. If worker.model is set, change that
    setting yourself.
    """
    from laserscar_pacs.jobs.lifecycle import models

    with node_of(context) as node:
        made, role = models.regate(node, model, actor())
        if not role:
            is_pinned = node.settings.worker.model
            use = "set worker.model to" if is_pinned else "run `laserscar models activate` with"
            print(
                f"Added {made}, which recognises the field of a photograph. To use it, {use} "
                f"{made.hash[:12]}."
            )
            return
        print(f"{made} recognises the field of a photograph, and is now the {role} model.")
        if role == "active":
            show_grounds(node)
    print(
        "It scores the stored studies at the next nightly rescoring. To start now, run `laserscar "
        "rescore`."
    )


@app.command()
def shadow(
    context: typer.Context,
    model: Annotated[str | None, typer.Argument(help=f"The model. {NAMED}")] = None,
    off: Annotated[bool, typer.Option("--off", help="Stop using a shadow model.")] = False,
) -> None:
    """Let a second model score every image, without sending its results.

    Use this to collect evidence for a new model. Stored studies are scored at the next rescoring.
    """
    from laserscar_pacs.jobs.lifecycle import models

    if off == bool(model):
        raise InputError("give a model, or --off")
    with node_of(context) as node:
        chosen = models.shadow(node, model, actor())
    print(f"{chosen or 'No model'} is the shadow model.")


@app.command()
def rollback(context: typer.Context, wait: Wait = True) -> None:
    """Go back to the model that was active before.

    Studies that have their result from the rejected model change back, and the running node revises
    their reports. A rollback needs no evidence and no approval.
    """
    from laserscar_pacs.jobs.lifecycle import models

    with node_of(context) as node:
        model, run_id = models.rollback(node, actor())
        print(f"{model} is active again.")
        if node.settings.worker.model:
            print("Remove worker.model from the settings. The node now ignores that setting.")
        follow(node, [run_id], Format.TABLE, wait)


@app.command()
def compare(
    context: typer.Context,
    model: Annotated[
        str | None,
        typer.Argument(
            help=f"The new model. {NAMED} Default: the shadow model, or the active model if there "
            "is no shadow."
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="The model to compare it with. Default: the active model. If the new model is "
            "the active one, the default is the model before it.",
        ),
    ] = None,
    format_: options.TextOrJson = "table",
) -> None:
    """Compare two models on the studies that both have scored.

    The command shows how often the models agree, their accuracy on graded and reviewed eyes, and
    each study whose pathway would change. Patients whom either model was trained or calibrated on
    are left out of the accuracy.
    """
    from laserscar_pacs.jobs.analysis.compare import compare

    model, against = model_hash(context, model), model_hash(context, against)
    with node_of(context) as node, node.database.read() as tx:
        found = compare(node, tx, model, against)
    if format_ == "json":
        print(output.to_json(asdict(found), 2))
    else:
        _show_comparison(found)


def _show_comparison(found: "Comparison") -> None:
    from laserscar_pacs.jobs.analysis.compare import PathwayChange

    pair = found.baseline, found.candidate
    print(" -> ".join(f"{each.name} ({each.model[:12]})" for each in pair))
    if not found.studies:
        print("No study has been scored by both models yet. Run `laserscar rescore`.")
        return
    agreement = {"same verdict": found.image_agreement, "same pathway": found.pathway_agreement}
    output.write_figures({**agreement, **found.image_changes})
    truths = {"graded": "graded eyes", "images": "reviewed images", "eyes": "reviewed eyes"}
    for level, truth in truths.items():
        for each in pair:
            if (accuracy := getattr(each, level)).needs_a_person.of:
                print(f"{each.name} ({each.model[:12]}) on {truth}")
                output.write_figures(vars(accuracy))
    output.write_figures(DEFINITIONS)
    print(
        "Graded eyes left out, since a model was trained on their patients: "
        f"{found.graded_left_out}"
    )
    print(
        "Reviewed studies left out, since a model was trained on their patients: "
        f"{found.reviewed_left_out}"
    )
    print(f"Pathways that would change: {len(found.pathway_changes)}\n")
    columns = [each.name for each in fields(PathwayChange)]
    output.write_table(columns, map(vars, found.pathway_changes))
