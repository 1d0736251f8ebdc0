"""Commands that ask the database: `results` and `stats`."""

from dataclasses import asdict, fields
from typing import Annotated, Literal

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import node_of
from laserscar_pacs.cli.model_names import model_hash
from laserscar_pacs.cli.output import Format, FormatOption, OutputOption
from laserscar_pacs.rules.triage import Level

_TABLE_COLUMNS = {
    Level.IMAGE: "patient_id study_date laterality verdict probability reason model "
    "sop_instance_uid",
    Level.EYE: "patient_id study_date laterality verdict reason study_instance_uid",
    Level.STUDY: "patient_id accession_number study_date pathway revision delivery state "
    "study_instance_uid",
}


def results(
    context: typer.Context,
    level: Annotated[
        Level,
        typer.Option(
            case_sensitive=False, help="Print a row for each study, each eye or each image."
        ),
    ] = Level.STUDY,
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
    awaits_review: Annotated[
        bool, typer.Option("--awaits-review", help="Only the studies that wait for a grader.")
    ] = False,
    history: Annotated[
        bool,
        typer.Option(
            "--history",
            help="List every score, review, report and delivery of the studies instead.",
        ),
    ] = False,
    format_: FormatOption = Format.TABLE,
    file: OutputOption = None,
) -> None:
    """List the current results.

    The table shows the main columns. CSV, JSON and saved files have every column of the SQL views.
    If you give several filters, a row must match all of them.
    """
    from laserscar_pacs.db.search import events, results
    from laserscar_pacs.db.search.filters import Filters

    model = model_hash(context, model)
    waiting = awaits_review or None
    filters = Filters(
        patient, accession, study, since, until, pathway, verdict, side, camera, model, waiting
    )
    with node_of(context) as node, node.database.read() as tx:
        if history:
            shown = [each.name for each in fields(events.Event)]
            output.write(format_, shown, map(vars, events.find(tx, filters)), file)
        else:
            brief = format_ is Format.TABLE and not file
            shown = _TABLE_COLUMNS[level].split() if brief else results.columns(level)
            output.write(format_, shown, results.rows(tx, level, filters), file)


def stats(
    context: typer.Context,
    since: options.Since = None,
    until: options.Until = None,
    by: Annotated[
        Literal["day", "camera"] | None,
        typer.Option(
            help="Print only the rows by day, or only the rows by camera. CSV and saved files "
            "have the rows by day unless you choose camera."
        ),
    ] = None,
    format_: FormatOption = Format.TABLE,
    file: OutputOption = None,
) -> None:
    """Show volume, verdicts and turnaround by day and by camera, and flag any drift.

    Without dates, the command covers the 90 days up to the latest study. The verdicts are the
    model's own, before any review. Turnaround is the time from a study's last image to its first
    report.
    """
    from laserscar_pacs.jobs.analysis.stats import Figures, read_stats

    with node_of(context) as node, node.database.read() as tx:
        found = read_stats(tx, since, until)
    figures = [each.name for each in fields(Figures)[2:]]
    groups = {"day": found.by_day, "camera": found.by_camera}
    if by or file or format_ is Format.CSV:
        output.write(format_, [by or "day", *figures], map(vars, groups[by or "day"]), file)
    elif format_ is Format.JSON:
        print(output.to_json(asdict(found), 2))
    else:
        for name, rows in groups.items():
            output.write_table([name, *figures], map(vars, rows))
            print()
        for flag in found.flags:
            week = f", in the week to {flag.day}" if flag.kind.is_drift else ""
            where = output.printable(flag.camera or "all cameras")
            print(f"[{flag.kind}] {where}{week}: {flag.detail}")
        if not found.flags:
            print("No camera is new or has stopped sending, and no results have drifted.")
        print("\nEyes read in the masked audit")
        output.write_figures(vars(found.sample))
