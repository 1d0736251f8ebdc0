"""Commands that answer questions: `score` and `results`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import image_files, settings_of
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.triage import Level, Pathway

Day = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], help="A study date, included.")
]


_TABLE_COLUMNS = {
    Level.IMAGE: "patient_id study_date laterality verdict probability reason model "
    "sop_instance_uid",
    Level.EYE: "patient_id study_date laterality verdict reason study_instance_uid",
    Level.STUDY: "patient_id accession_number study_date pathway revision delivery state "
    "study_instance_uid",
}


def score(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: worker.model, or the shipped one.")
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Judge DICOM, JPEG, PNG or TIFF files. No database is used."""
    settings = settings_of(context)
    files = image_files(paths)

    from rich.console import Console
    from rich.progress import track

    from laserscar_pacs.inference.bundle import read_bundle, shipped_bundle_path

    bundle = read_bundle(model or settings.worker.model or shipped_bundle_path())
    settings.triage.override(bundle.thresholds)

    from laserscar_pacs.inference.ensemble import Ensemble
    from laserscar_pacs.jobs.measure import judge_file

    ensemble = Ensemble(bundle, settings.worker.device)
    console = Console(stderr=True)
    progress = track(
        files, "Scoring", console=console, transient=True, disable=not console.is_terminal
    )
    rows = [asdict(judge_file(ensemble, file, settings.triage)) for file in progress]
    output.write(format_, ["file", "probability", "verdict", "reason"], rows)


def results(
    context: typer.Context,
    level: Annotated[Level, typer.Option(case_sensitive=False)] = Level.STUDY,
    patient: Annotated[str | None, typer.Option(metavar="ID")] = None,
    accession: Annotated[str | None, typer.Option(metavar="NUMBER")] = None,
    study: Annotated[str | None, typer.Option(metavar="UID")] = None,
    since: Day = None,
    until: Day = None,
    pathway: Annotated[Pathway | None, typer.Option(case_sensitive=False)] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """List the standing results. CSV and JSON have every column of the SQL views."""
    from laserscar_pacs.db import results
    from laserscar_pacs.jobs.node import open_node

    filters = results.Filters(
        patient, accession, study, since and since.date(), until and until.date(), pathway
    )
    shown = _TABLE_COLUMNS[level].split() if format_ is Format.TABLE else results.columns(level)
    with open_node(settings_of(context)) as node, node.database.read() as tx:
        output.write(format_, shown, results.rows(tx, level, filters))
