"""The `rescore` command: start a run, and follow it to its end."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.model_names import model_hash
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.errors import InputError
from laserscar_pacs.support.progress import step

if TYPE_CHECKING:
    from laserscar_pacs.db.search.filters import Filters
    from laserscar_pacs.jobs.node import Node

Wait = Annotated[
    bool,
    typer.Option(
        help="Wait until the run ends. If you do not wait, or press Ctrl-C, a running node "
        "continues the run."
    ),
]

POLL_SECONDS = 0.3
RUNS_LISTED = 30


def rescore(
    context: typer.Context,
    patient: options.Patient = None,
    accession: options.Accession = None,
    study: options.Study = None,
    since: options.Since = None,
    until: options.Until = None,
    pathway: options.PathwayOption = None,
    verdict: options.Verdict = None,
    side: options.SideOption = None,
    camera: options.Camera = None,
    model: options.StandingModel = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0.01, max=525600, help="Stop scoring after this number of minutes."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Count the studies and images, but change nothing. With --rules, list the "
            "studies that would change.",
        ),
    ] = False,
    rules: Annotated[
        bool,
        typer.Option(
            "--rules",
            help="Apply the current rules and [triage] settings to stored studies. Use it after "
            "an upgrade or a change of settings. It reads the stored headers again, includes the "
            "other studies of each matching patient, and scores any image that the model's "
            "quality gate has not judged. You can repeat it safely.",
        ),
    ] = False,
    approve: Annotated[
        bool,
        typer.Option(
            "--approve",
            help="Apply the changes of a run that waits for approval, because it would change "
            "many pathways.",
        ),
    ] = False,
    stop: Annotated[
        int | None,
        typer.Option(
            metavar="RUN",
            min=1,
            help="Stop the run with this number. Its remaining changes are not applied.",
        ),
    ] = None,
    list_: Annotated[
        bool,
        typer.Option("--list", help="List the latest runs, with what each has scored and changed."),
    ] = False,
    wait: Wait = True,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Score stored studies with the active model and the shadow model.

    The node also does this every night. It scores only images that these models have not scored
    yet. If no worker is running, the command does the scoring itself. The running node revises each
    report that changes.
    """
    from laserscar_pacs.db.search.filters import Filters
    from laserscar_pacs.db.work import runs
    from laserscar_pacs.jobs.lifecycle import rescore

    model = model_hash(context, model)
    filters = Filters(
        patient, accession, study, since, until, pathway, verdict, side, camera, model
    )
    if approve + list_ + bool(stop) + (dry_run or rules or filters != Filters()) > 1:
        raise InputError(
            "give --approve, --stop or --list alone, without filters, --dry-run or --rules"
        )
    with node_of(context) as node:
        if approve:
            follow(node, rescore.approve(node, actor()), format_, wait)
        elif stop:
            rescore.stop(node, stop, actor())
            follow(node, [stop], format_, wait=False)
        elif rules:
            _apply_rules(node, filters, format_, dry_run)
        elif dry_run:
            with node.database.read() as tx:
                output.write(format_, ["studies", "images"], [rescore.count_work(tx, filters)])
            print(
                "Add --rules to list the studies that the current rules would change.",
                file=sys.stderr,
            )
        elif list_:
            with node.database.read() as tx:
                rows = [rescore.describe_run(tx, run) for run in runs.latest(tx, RUNS_LISTED)]
            output.write(format_, rescore.COLUMNS, rows)
        else:
            window = timedelta(minutes=minutes) if minutes else None
            follow(node, [rescore.start_by_hand(node, filters, actor(), window)], format_, wait)


def _apply_rules(node: "Node", filters: "Filters", format_: Format, dry_run: bool) -> None:
    from laserscar_pacs.jobs.lifecycle.rescore_rules import RuleChange, apply_rules

    changes = list(apply_rules(node, filters, actor(), dry_run=dry_run))
    output.write(format_, [each.name for each in fields(RuleChange)], map(asdict, changes))
    if dry_run:
        print("No result was changed.", file=sys.stderr)
    elif changes:
        print("The running node makes and sends the revised reports.", file=sys.stderr)


def follow(node: "Node", run_ids: Sequence[int], format_: Format, wait: bool) -> None:
    from laserscar_pacs.db.states import RunState
    from laserscar_pacs.db.work import runs
    from laserscar_pacs.jobs.lifecycle import rescore

    if wait:
        _work_until_done(node, max(run_ids))
    with node.database.read() as tx:
        rows = [rescore.describe_run(tx, runs.get(tx, each)) for each in run_ids]
    output.write(format_, rescore.COLUMNS, rows)
    if any(row["state"] == RunState.AWAITING_APPROVAL for row in rows):
        advice = (
            "The run waits for approval, and no report is revised yet. Check its changes with "
            "`laserscar models compare`. Then run `laserscar rescore --approve`."
        )
        print(advice, file=sys.stderr)
    elif any(row["studies_applied"] or row["state"] == RunState.APPLYING for row in rows):
        print("The running node makes and sends the revised reports.", file=sys.stderr)


def _work_until_done(node: "Node", last_run: int) -> None:
    from laserscar_pacs.db.work import runs
    from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs

    def images_scored() -> int | None:
        advance_runs(node)
        with node.database.read() as tx:
            busy = [run for run in runs.in_states(tx, runs.BUSY) if run.id <= last_run]
        if not busy:
            return None
        return runs.summary_of(busy[-1]).images_scored

    _score_while(node, images_scored)


def _score_while(node: "Node", images_scored: Callable[[], int | None]) -> None:
    """Wait until `images_scored` gives None, scoring here if no worker runs. The node reports."""
    from laserscar_pacs.db.work import heartbeats
    from laserscar_pacs.jobs.pipeline.score import Scorer

    any_hour = node.settings.worker.model_copy(update={"cron": None})
    scorer = Scorer(replace(node, settings=node.settings.model_copy(update={"worker": any_hour})))
    with step("Rescoring images") as rescoring:
        while (count := images_scored()) is not None:
            rescoring.done = count
            with node.database.read() as tx:
                alone = "scorer" not in heartbeats.running(tx)
            if not (alone and scorer.run()):
                time.sleep(POLL_SECONDS)
