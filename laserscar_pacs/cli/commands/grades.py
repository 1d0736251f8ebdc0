"""The `grades` and `test-set` commands, and `trial`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, confirm, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.cli.model_names import NAMED
from laserscar_pacs.cli.output import Format, FormatOption, OutputOption
from laserscar_pacs.cli.sheet_options import Columns, Encoding, Order, Worksheet, sheet_options
from laserscar_pacs.errors import InputError
from laserscar_pacs.support.captions import first_ten

if TYPE_CHECKING:
    from laserscar_pacs.jobs.analysis.trial import Trial

grades = command_group(
    "Import the screening programme's own grades, to measure the node against them."
)
test_set = command_group("Reserve patients for testing, so that no model is trained on them.")

SHEET = (
    "A CSV or .xlsx file. To name the visit, it needs the column accession, or the columns "
    "patient and date. For the grades, it needs the columns eye and laser, or the columns right "
    "and left."
)


@grades.command("import")
def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help=SHEET)],
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    date_order: Order = None,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Show the study that each row matches, but store nothing."),
    ] = False,
) -> None:
    """Import a sheet of grades.

    `trial`, the site reports and `calibrate` use the stored grades. A grade does not change the
    result of its own visit. An eye that is graded as lasered counts as treated at later visits.

    If a row cannot be read, nothing is imported. A row that matches no study, or several studies,
    is listed and its grade is not stored.
    """
    from laserscar_pacs.db.grades import Grade
    from laserscar_pacs.jobs.analysis.grades.imports import import_grades

    reading = sheet_options(column, encoding, worksheet, date_order)
    with node_of(context) as node:
        done = import_grades(node, file, actor(), reading, dry_run=dry_run)
    if dry_run:
        shown = ("row", "side", "grade", "patient_id", "accession_number", "study_date")
        rows = (study._asdict() | eye._asdict() for eye, study in done.matched.by_eye.values())
        output.write_table(shown, rows)
    what = "that would be imported" if dry_run else "imported"
    print(f"Grades {what}: {done.new} new, {done.changed} changed.", end=" ")
    print(f"Known already: {done.known_already}.", end=" ")
    print(f"With scars: {list(done.matched.grades.values()).count(Grade.PRESENT)}.")
    print(done.matched.counts)
    if near := done.matched.counts.nearly:
        print(
            f"Rows that nearly match: {len(near)} ({first_ten(near)}). If such a row says that an "
            "eye is lasered, that eye goes to a grader at later visits. To avoid this, correct "
            "the IDs and import the sheet again."
        )
    _show_rows_left_out(done.matched.left_out)
    if done.treated:
        print(f"Lasered eyes in these rows that still count as treated: {done.treated}.")
    if done.number:
        print(f"Recorded as import {done.number}. `laserscar grades undo {done.number}` undoes it.")


@grades.command("list")
def list_imports(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the imports of grades.

    The SQL view `grade_results` has the grades themselves.
    """
    from laserscar_pacs.jobs.analysis.grades import imports

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, imports.COLUMNS, imports.list_imports(tx))


@grades.command()
def undo(
    context: typer.Context,
    number: Annotated[
        int, typer.Argument(min=1, max=2**62, help="The number that `laserscar grades list` shows.")
    ],
) -> None:
    """Undo an import of grades.

    Each eye gets back the grade that it had before. The running node revises the reports of later
    visits that change.
    """
    from laserscar_pacs.jobs.analysis.grades.imports import undo_import

    with node_of(context) as node:
        undo_import(node, number, actor())
    print("Undone. Each eye of that import has the grade that it had before, if any.")


@test_set.command()
def lock(
    context: typer.Context,
    share: Annotated[
        float | None,
        typer.Option(
            help="Choose graded patients at random until this share is locked, such as 0.5. "
            "Patients with and without scars are chosen in the same share. Patients whom the "
            "active model was trained on are not chosen."
        ),
    ] = None,
    patient: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Lock this patient. You can repeat this option."),
    ] = None,
    patients: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Lock the patients in this CSV or .xlsx file, which needs a patient column.",
        ),
    ] = None,
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
) -> None:
    """Add patients to the locked test set.

    `train`, `calibrate`, `paper` and `dataset export` then leave these patients out, including
    their later visits.
    """
    from laserscar_pacs.jobs.analysis.grades.locked_set import lock_patients, lock_share
    from laserscar_pacs.support.sheets.headings import PATIENT
    from laserscar_pacs.support.sheets.reader import read_sheet

    if (share is None) != bool(patient or patients):
        raise InputError("give either --share, or the patients with --patient or --patients")
    if share is not None and not 0 < share <= 1:
        raise InputError("give a --share above 0 and up to 1, such as 0.5")
    named = list(patient or [])
    if patients:
        reading = sheet_options(column, encoding, worksheet)
        sheet = read_sheet(patients, {"patient": PATIENT}, ["patient"], reading)
        sheet.refuse_problems()
        named += [row["patient"] for row in sheet.rows.values() if row["patient"]]
    with node_of(context) as node:
        count = lock_share(node, share, actor()) if share else lock_patients(node, named, actor())
    print(f"Patients newly locked: {count}")


@test_set.command("list")
def list_locked(
    context: typer.Context, format_: FormatOption = Format.TABLE, file: OutputOption = None
) -> None:
    """List the locked patients."""
    from laserscar_pacs.jobs.analysis.grades import locked_set

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, locked_set.COLUMNS, locked_set.list_locked(tx), file)


@test_set.command()
def unlock(context: typer.Context, yes: options.Yes = False) -> None:
    """Unlock all patients of the test set, so that models can be trained on them."""
    from laserscar_pacs.jobs.analysis.grades.locked_set import unlock_all

    with node_of(context) as node:
        if not yes:
            confirm("Unlock every patient of the test set?")
        print(f"Patients unlocked: {unlock_all(node, actor())}")


def trial(
    context: typer.Context,
    grades: Annotated[
        Path | None,
        typer.Argument(help=f"{SHEET} Its grades are not stored. Default: the imported grades."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Measure this model. {NAMED} Images that it has not scored are scored now, and "
            "the scores are not stored. Default: the model of each study's current result.",
        ),
    ] = None,
    test_set: Annotated[
        bool,
        typer.Option("--test-set", help="Measure only on the patients of the locked test set."),
    ] = False,
    since: options.Since = None,
    until: options.Until = None,
    format_: Annotated[
        Format,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="table and json give all the figures. csv, like --output, gives only the eyes on "
            "which the model and the grade disagree.",
        ),
    ] = Format.TABLE,
    file: OutputOption = None,
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    date_order: Order = None,
) -> None:
    """Measure a model against the screening programme's own grades.

    The figures use the model's own verdicts, without reviews or patient history. They are given for
    all cameras together and for each camera, with 95 % intervals. Patients whom the model was
    trained or calibrated on are left out. The disagreements are listed last, with missed scars
    first.
    """
    from laserscar_pacs.jobs.analysis.graded import graded_eyes
    from laserscar_pacs.jobs.analysis.grades.matching import match_sheet
    from laserscar_pacs.jobs.analysis.trial import Disagreement, run_trial
    from laserscar_pacs.jobs.prepare import find_site_model

    if file and format_ is Format.JSON:
        raise InputError(
            "--output saves only the disagreements, as a sheet. To save JSON, redirect it with >"
        )
    reading = sheet_options(column, encoding, worksheet, date_order)
    with node_of(context) as node, node.database.read() as tx:
        bundle = find_site_model(node, model) if model else None
        sheet = match_sheet(node, tx, grades, reading) if grades else None
        given = sheet.grades if sheet else None
        graded = graded_eyes(node, tx, since, until, test_set=test_set, model=bundle, given=given)
        found = run_trial(node, graded, sheet)
    if format_ is Format.JSON:
        print(output.to_json(asdict(found), 2))
        return
    if format_ is Format.TABLE:
        _show_trial(found)
    columns = [each.name for each in fields(Disagreement)]
    output.write(format_, columns, map(vars, found.disagreements), file)


def _show_trial(found: "Trial") -> None:
    from laserscar_pacs.jobs.analysis.thresholds import CHOOSING_IS_CALIBRATING

    for group in [found.overall, *found.by_camera]:
        print(f"{output.printable(group.camera or 'All cameras')}: {group.eyes} eyes")
        workload = {f"studies to {name}": share for name, share in group.workload.items()}
        output.write_figures(vars(group.accuracy) | workload)
    print(
        "The figures count the model's own verdicts. Their 95 % intervals allow for a patient's "
        "two eyes being alike. The measures are:"
    )
    output.write_figures(found.definitions)
    if found.ungradable_cleared.of:
        print(f"Eyes graded as ungradable that the model cleared: {found.ungradable_cleared}\n")
    if found.thresholds:
        shown = ("absent_below", "scars missed", "eyes sent to a person", "")
        cells = [
            (f"{row.absent_below:.4g}", row.missed, row.to_a_person, "in force" * row.in_force)
            for row in found.thresholds
        ]
        output.write_table(shown, (dict(zip(shown, each, strict=True)) for each in cells))
        print(f"{CHOOSING_IS_CALIBRATING}\n")
    _show_rows_left_out(found.left_out)
    for reason, count in found.eyes_left_out.items():
        if reason not in found.left_out:
            print(f"Eyes left out, since {reason}: {count}")
    for caution in found.cautions:
        print(output.printable(caution))
    judges = ", ".join(f"{model[:12]} ({eyes} eyes)" for model, eyes in found.models.items())
    print(
        f"Judged by: {judges}"
        if judges
        else "No eye is left to measure. Import the grades of other patients."
    )
    print(f"Disagreements: {len(found.disagreements)}\n")


def _show_rows_left_out(left_out: Mapping[str, Sequence[int]]) -> None:
    from laserscar_pacs.support.sheets.reader import describe_left_out

    for line in describe_left_out(left_out):
        print(line)
