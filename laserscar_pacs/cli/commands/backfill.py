"""The `backfill` and `reconcile` commands."""

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.sheet_options import Columns, Encoding, Worksheet, sheet_options
from laserscar_pacs.errors import InputError

if TYPE_CHECKING:
    from laserscar_pacs.jobs.lifecycle.backfill import BackfillPlan


def backfill(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="PACS",
            help="The PACS to fetch from: the name of a destination, or TITLE@HOST:PORT. Default: "
            "the DICOM destination, if there is only one.",
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    patient: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Fetch the studies of this patient. You can repeat this option."
        ),
    ] = None,
    patients: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Fetch the patients in this CSV or .xlsx file, which needs a patient column.",
        ),
    ] = None,
    accession: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NUMBER",
            help="Fetch the study with this accession number. You can repeat this option.",
        ),
    ] = None,
    accessions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Fetch the studies in this CSV or .xlsx file, which needs an accession column.",
        ),
    ] = None,
    modality: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE",
            help="Fetch only series of this modality. Some cameras use XC or OT. You can repeat "
            "this option. Default: OP.",
        ),
    ] = None,
    method: Annotated[
        Literal["move", "get"],
        typer.Option(
            help="Use C-MOVE or C-GET. For move, the node must be running, the PACS must know the "
            "node's address, and the PACS must be in listener.allowed_callers. get needs none of "
            "these."
        ),
    ] = "move",
    rate: Annotated[
        float, typer.Option(min=0.01, help="Fetch at most this number of studies in a minute.")
    ] = 60,
    send: Annotated[
        bool,
        typer.Option(
            "--send",
            help="Also send the reports of these studies. Without this option, the node sends "
            "neither their reports nor later revisions.",
        ),
    ] = False,
    again: Annotated[
        bool,
        typer.Option(
            "--again",
            help="Also fetch studies that the node has already, in case some of their images are "
            "missing. --send does not change whether their reports are sent.",
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Search the PACS and count the studies, but fetch nothing."),
    ] = False,
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
) -> None:
    """Fetch earlier studies from a PACS.

    Give dates, patients or accession numbers. A study is fetched if it matches one of the patients
    or accession numbers, and lies within the dates. The newest studies come first, and the node
    scores them after its live work. If the command is interrupted, run it again to continue.

    The command stops when less than 2 GB of disk space is free. It exits with 1 if a study could
    not be fetched, or if the PACS may have left studies out of its answers.
    """
    from laserscar_pacs.config.archive import choose_archive
    from laserscar_pacs.jobs.lifecycle import backfill
    from laserscar_pacs.jobs.lifecycle.fetch import open_archive
    from laserscar_pacs.jobs.prepare import prepare

    how = sheet_options(column, encoding, worksheet)
    ids = backfill.read_list(patients, "patient", how) if patients else []
    numbers = backfill.read_list(accessions, "accession", how) if accessions else []
    searches = backfill.searches_for(
        since, until, [*(patient or []), *ids], [*(accession or []), *numbers]
    )
    modalities = [each.upper() for each in modality or ["OP"]]
    with node_of(context) as node:
        peer = choose_archive(node.settings.destinations, source, "--from")
        if send and node.settings.mode == "silent":
            raise InputError('nothing is sent in silent mode: set mode = "live" first')
        if not dry_run:
            backfill.check_ready(node, method)
            prepare(node)
        with open_archive(node, peer, modalities, method) as archive:
            plan = backfill.make_plan(node, archive, searches, again=again)
            _announce(plan)
            wanted = [] if dry_run else plan.studies
            failed = 0
            done = backfill.fetch_all(
                node, archive, wanted, sends=send, per_minute=rate, actor=actor()
            )
            for number, (study, fault) in enumerate(done, 1):
                failed += bool(fault)
                _say(f"{number}/{len(wanted)} {study.study_instance_uid}: {fault or 'done'}")
    if wanted:
        print(f"Done: {len(wanted) - failed}. Failed: {failed}.")
    if plan.searches_cut_short:
        _say(
            "The PACS may have left studies out of its answers. Searches that may be cut short: "
            f"{plan.searches_cut_short}. Try again with patient IDs or accession numbers."
        )
    if failed or plan.searches_cut_short:
        raise typer.Exit(1)


def reconcile(
    context: typer.Context,
    since: Annotated[
        date | None,
        typer.Option(
            metavar="DATE",
            parser=options.parse_day,
            help="Compare all studies from this day on, even if the node was not live then. The "
            "node fetches and reports the missing ones.",
        ),
    ] = None,
    give_up: Annotated[
        list[str] | None,
        typer.Option(
            metavar="UID",
            help="Stop trying to fetch the study with this Study Instance UID. Have the study "
            "graded from the PACS first. You can repeat this option.",
        ),
    ] = None,
) -> None:
    """Compare recent studies with the PACS now, and fetch the missing images.

    The command exits with 1 if the comparison fails, or if images are still missing afterwards.
    """
    from laserscar_pacs.jobs.lifecycle import reconcile
    from laserscar_pacs.jobs.operations.reconciliation import ReconciliationResult
    from laserscar_pacs.jobs.prepare import prepare

    with node_of(context) as node:
        if give_up:
            reconcile.give_up(node, give_up, actor())
            print("The node will not fetch these studies.")
            return
        prepare(node)
        row = reconcile.reconcile_now(node, since)
    print(output.printable(ReconciliationResult.of(row).summary))
    for uid, why in row.missing.items():
        _say(f"{uid}: {why}")
    if row.error or row.missing:
        raise typer.Exit(1)


def _announce(plan: "BackfillPlan") -> None:
    print(f"Studies to fetch: {len(plan.studies)}. Already on the node: {plan.here_already}.")
    if plan.searches_without_match:
        _say(f"Searches that matched nothing: {plan.searches_without_match}.")


def _say(text: str) -> None:
    print(output.printable(text), file=sys.stderr, flush=True)
