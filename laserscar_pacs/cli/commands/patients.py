"""The `patients` commands."""

import sys
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.commands.corrections import say_recorded
from laserscar_pacs.cli.context import actor, confirm, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.cli.sheet_options import Columns, Encoding, Order, Worksheet, sheet_options
from laserscar_pacs.support.captions import first_ten

patients = command_group("Import a list of treated eyes, and merge or erase patients.")

PairNumber = Annotated[
    int, typer.Argument(min=1, max=2**62, help="The number that `laserscar patients pairs` shows.")
]
MergeNumber = Annotated[
    int, typer.Argument(min=1, max=2**62, help="The number that `laserscar patients merges` shows.")
]


@patients.command("import")
def import_(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(
            help="A CSV or .xlsx file with the columns patient and eye (R, L or both). The "
            "columns treated_on, issuer, birth_date and laser are optional."
        ),
    ],
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    date_order: Order = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each row is read, but import nothing.")
    ] = False,
) -> None:
    """Import a list of eyes that are known to have had laser treatment.

    From then on, each of these eyes is `present`, whatever its photographs show. So import only
    treatment records. If any row cannot be read, the command lists the bad rows and imports
    nothing. `laserscar corrections undo` undoes an import.
    """
    from laserscar_pacs.jobs.corrections.import_treated import import_treated

    reading = sheet_options(column, encoding, worksheet, date_order)
    with node_of(context) as node:
        done = import_treated(node, file, actor(), reading, dry_run=dry_run)
    if dry_run:
        rows = [{"row": row, **eye._asdict()} for row, eyes in done.by_row.items() for eye in eyes]
        output.write_table(list(rows[0]), rows)
    if done.counts.matches_nobody:
        print(
            "Warning: no row matches a patient whom the node knows, so no result changes now. "
            "This is normal if their images have not arrived yet. Otherwise, check that the sheet "
            "has the same patient IDs as the images.",
            file=sys.stderr,
        )
    print(done.counts)
    what = "that would be imported" if dry_run else "imported"
    print(f"Treated eyes {what}: {done.eyes}. Known already: {done.known_already}.")
    if near := done.counts.nearly:
        rows_near = first_ten(near)
        print(
            f"Rows that nearly match a known patient: {len(near)} ({rows_near}). After the "
            "import, the node does not clear these eyes by itself. `laserscar patients pairs` "
            "lists the patients, so that you can confirm them."
        )
    if done.correction:
        say_recorded(done.correction)


@patients.command()
def merge(
    context: typer.Context,
    source: Annotated[
        str, typer.Argument(metavar="OLD_ID", help="The ID that should no longer be used.")
    ],
    target: Annotated[
        str, typer.Argument(metavar="SURVIVING_ID", help="The ID that the patient keeps.")
    ],
    old_issuer: Annotated[
        str | None, typer.Option(help="Like --issuer, but for the old ID.")
    ] = None,
    old_birth_date: Annotated[
        date | None,
        typer.Option(
            parser=options.parse_day, metavar="DATE", help="Like --birth-date, but for the old ID."
        ),
    ] = None,
    issuer: options.Issuer = None,
    birth_date: options.BirthDate = None,
    name: options.NewName = "",
) -> None:
    """Merge two patients into one.

    Studies that arrive later under the old ID also go to the surviving patient. --issuer,
    --birth-date and --name describe the surviving patient.
    """
    from laserscar_pacs.jobs.corrections import correct
    from laserscar_pacs.jobs.corrections.patients import PatientReference

    old = PatientReference(source, old_issuer, old_birth_date)
    with node_of(context) as node:
        say_recorded(
            correct.merge(node, old, PatientReference(target, issuer, birth_date), name, actor())
        )


@patients.command()
def pairs(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the pairs of patients who may be the same person.

    Answer each pair with `patients join` or `patients part`. Until then, scars in one patient's
    history stop the node from clearing that eye of the other patient.
    """
    from laserscar_pacs.jobs.corrections import pairs

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, pairs.COLUMNS, pairs.list_pairs(tx))


@patients.command()
def join(
    context: typer.Context,
    pair: PairNumber,
    keep_other: Annotated[
        bool,
        typer.Option(
            "--keep-other",
            help="Keep the ID and details of the second patient of the pair, instead of the first.",
        ),
    ] = False,
) -> None:
    """Confirm that the two patients of a pair are the same person, and merge them."""
    from laserscar_pacs.jobs.corrections import pairs

    with node_of(context) as node:
        say_recorded(pairs.join(node, pair, actor(), keep_other=keep_other))


@patients.command()
def part(context: typer.Context, pair: PairNumber) -> None:
    """Confirm that the two patients of a pair are different people."""
    from laserscar_pacs.jobs.corrections import pairs

    with node_of(context) as node:
        say_recorded(pairs.part(node, pair, actor()))


@patients.command()
def merges(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the merges from the HL7 feed that wait for a person's decision.

    A merge waits if it disagrees with what the node knows about the patients. Answer it with
    `patients approve` or `patients dismiss`.
    """
    from laserscar_pacs.jobs.corrections import waiting_merges

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, waiting_merges.COLUMNS, waiting_merges.list_waiting(tx))


@patients.command()
def approve(context: typer.Context, merge: MergeNumber) -> None:
    """Approve a waiting merge, because the two patients are the same person."""
    from laserscar_pacs.jobs.corrections import waiting_merges

    with node_of(context) as node:
        say_recorded(waiting_merges.approve(node, merge, actor()))


@patients.command()
def dismiss(context: typer.Context, merge: MergeNumber) -> None:
    """Reject a waiting merge, because the two patients are different people."""
    from laserscar_pacs.jobs.corrections import waiting_merges

    with node_of(context) as node:
        waiting_merges.dismiss(node, merge, actor())
    print("Dismissed. The running node revises any report that changes.")


@patients.command()
def erase(
    context: typer.Context,
    patient: options.PatientId,
    issuer: options.Issuer = None,
    birth_date: options.BirthDate = None,
    yes: options.Yes = False,
) -> None:
    """Delete a patient's images, results and reports permanently.

    This cannot be undone. The command lists any study that may also be this patient's, and keeps
    that study. It does not reach backups, exported files, or what was sent to other systems. So
    back up again afterwards.
    """
    from laserscar_pacs.jobs.corrections.erase import erase, patient_to_erase
    from laserscar_pacs.jobs.corrections.patients import PatientReference

    name = PatientReference(patient, issuer, birth_date)
    with node_of(context) as node:
        if not yes:
            found = patient_to_erase(node, name)
            who = f"{found.name or patient}, born {found.birth_date or 'on an unknown day'}"
            question = f"Erase {output.printable(who)}? This cannot be undone."
            confirm(question)
        done = erase(node, name, actor())
    print(f"Erased. Studies: {done.studies}. Files: {done.files}.")
    if not done.is_finished:
        later = (
            "The running node finishes the erasure when that query ends. `laserscar status` shows "
            "it until then"
        )
        print(
            f"A running query keeps the patient's rows in the database's log. {later}.",
            file=sys.stderr,
        )
    for uid in done.still_named_in:
        print(
            f"Study {uid} belongs to another patient and was kept. It still contains the erased "
            "patient's name.",
            file=sys.stderr,
        )
    for uid in done.perhaps_theirs:
        print(
            f"Study {uid} may also be this patient's, and was kept. If it is, erase it under its "
            "own patient ID.",
            file=sys.stderr,
        )
    for patient_id in map(output.printable, done.perhaps_imported_as):
        print(
            f"Eyes imported under {patient_id} may also be this patient's, and were kept.",
            file=sys.stderr,
        )
    if done.others_files:
        print(
            "Erased files that named another patient, and had been set aside: "
            f"{done.others_files}.",
            file=sys.stderr,
        )
