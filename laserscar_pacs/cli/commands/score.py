"""The `score` command: files in, verdicts out."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import image_files, settings_of
from laserscar_pacs.cli.model_names import NAMED, model_named
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.support.progress import track


def score(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="DICOM files, pictures such as JPEG, or folders."),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            help=f"The model to use. {NAMED} Default: the setting worker.model, or else the "
            "shipped model."
        ),
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Score photographs, and print a verdict for each.

    The command needs no running node, and it stores and sends nothing.
    """
    settings = settings_of(context)
    files = image_files(paths)

    bundle = model_named(context, model or settings.worker.model or "shipped")
    settings.triage.override(bundle.thresholds)

    from laserscar_pacs.db.search.records import FileResult
    from laserscar_pacs.jobs.pipeline.frame_scores import score_files
    from laserscar_pacs.model.ensemble import Ensemble

    ensemble = Ensemble(bundle, settings.worker, settings.triage)
    results = score_files(ensemble, track(files, "Scoring files"), settings.triage.protocol)
    output.write(format_, [each.name for each in fields(FileResult)], list(map(asdict, results)))
