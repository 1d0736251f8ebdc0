"""The `ingest` command: files and folders into the node, once."""

import sys
from collections import Counter
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import output
from laserscar_pacs.cli.context import require_existing, settings_of
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.errors import InputError
from laserscar_pacs.support.dates import DateOrder


def ingest(
    context: typer.Context,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="The files or folders to take in.")
    ],
    pattern: Annotated[
        str | None,
        typer.Option(
            help="How a picture's path gives its patient, date and side, such as "
            '"{patient}/{date}_{side}*". DICOM files need no pattern. Default: the pattern of the '
            "watched folder."
        ),
    ] = None,
    date_order: Annotated[
        DateOrder | None,
        typer.Option(help="The order of day, month and year in dates such as 03-04-2026."),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Show what would happen to each file, but take nothing in. A dry run does not "
            "read the database, so it cannot tell which files the node has already.",
        ),
    ] = False,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Take in DICOM files and pictures once, as a watched folder does.

    The command prints a row for each file, with the columns file, outcome, patient_id, laterality,
    study_date, accession_number, ignored_because and problem. The outcome is taken_in, ignored or
    problem. The command exits with 1 if any row has a problem. The running node scores and reports
    the pictures.

    A path inside a watched folder gets that folder's name and settings. Any other path gets those
    of the watched folder if there is exactly one, and otherwise the name `folder`.
    """
    from laserscar_pacs.config import Folder
    from laserscar_pacs.jobs.node import connect
    from laserscar_pacs.jobs.prepare import prepare_if_new
    from laserscar_pacs.jobs.sources.listing import list_entries
    from laserscar_pacs.jobs.sources.once import FileAccount, FileOutcome, account_for_all
    from laserscar_pacs.support.path_patterns import check_pattern

    settings = settings_of(context)
    require_existing(paths)
    try:
        given = {"pattern": pattern and check_pattern(pattern), "date_order": date_order}
    except ValueError as error:
        raise InputError(f"--pattern: {error}") from None

    def folder_of(path: Path) -> Folder:
        """Return the watched folder that holds a path, or else its own, with the options."""
        watched = [each for each in settings.folders if path.absolute().is_relative_to(each.path)]
        like = watched or (settings.folders if len(settings.folders) == 1 else [Folder(path=path)])
        folder = like[0].model_copy(update={name: each for name, each in given.items() if each})
        if watched:
            return folder
        above = path.absolute().parents[: (folder.pattern or "").count("/") + 1]
        return folder.model_copy(update={"path": path.absolute() if path.is_dir() else above[-1]})

    entries = [
        (entry, folder)
        for path, folder in zip(paths, map(folder_of, paths), strict=True)
        for entry in list_entries(path, folder.ignore)
    ]
    if not entries:
        raise InputError(f"there is no file in {', '.join(map(str, paths))}")
    with connect(settings) as node:
        if not dry_run:
            prepare_if_new(node)
        rows = account_for_all(node, entries, dry_run=dry_run)
    output.write(format_, [each.name for each in fields(FileAccount)], map(asdict, rows))
    counts = Counter(row.outcome for row in rows)
    print(
        f"{'To take in' if dry_run else 'Taken in'}: {counts[FileOutcome.TAKEN_IN]}. "
        f"Ignored: {counts[FileOutcome.IGNORED]}. Problems: {counts[FileOutcome.PROBLEM]}.",
        "Nothing was taken in." if dry_run else "The running node scores and reports the pictures.",
        file=sys.stderr,
    )
    if any(row.problem for row in rows):
        raise typer.Exit(1)
