"""The `patients`, `studies` and `corrections` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from laserscar_pacs.cli import options, output
from laserscar_pacs.cli.context import actor, confirm, node_of
from laserscar_pacs.cli.output import Format, FormatOption
from laserscar_pacs.cli.sheet_options import Columns, Encoding, Order, Worksheet, sheet_options
from laserscar_pacs.db.states import ReviewReason
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import EyeVerdict, Side
from laserscar_pacs.support.captions import first_ten

patients = typer.Typer(no_args_is_help=True, help="Import treated eyes; merge or erase patients.")
studies = typer.Typer(no_args_is_help=True, help="Review, move or withdraw a study; set a side.")
corrections = typer.Typer(no_args_is_help=True, help="List corrections, and undo them.")

PatientId = Annotated[str, typer.Argument(metavar="PATIENT_ID")]
SideArgument = Annotated[Side, typer.Argument(parser=options.parse_side, metavar="R|L|U")]
PairNumber = Annotated[int, typer.Argument(min=1, max=2**62, help="From `patients pairs`.")]
MergeNumber = Annotated[int, typer.Argument(min=1, max=2**62, help="From `patients merges`.")]
Issuer = Annotated[str | None, typer.Option(help="Needed only if the ID is ambiguous.")]
NewName = Annotated[
    str, typer.Option(metavar="FAMILY^GIVEN", help="For a patient who is new to the node.")
]


@patients.command("import")
def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A sheet with patient and eye columns.")],
    column: Columns = None,
    encoding: Encoding = "utf-8",
    worksheet: Worksheet = None,
    date_order: Order = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each row is read, and import nothing.")
    ] = False,
) -> None:
    """Import the eyes that the site knows to be treated."""
    from laserscar_pacs.jobs.corrections.import_treated import import_treated

    reading = sheet_options(column, encoding, worksheet, date_order)
    with node_of(context) as node:
        done = import_treated(node, file, actor(), reading, dry_run=dry_run)
    if dry_run:
        rows = [{"row": row, **eye._asdict()} for row, eyes in done.by_row.items() for eye in eyes]
        output.write_table(list(rows[0]), rows)
    if done.counts.matches_nobody:
        print(
            "Warning: no row matches a patient of the node's, so no result changes now. That is "
            "expected only before their images have come. Otherwise, check that the sheet has the "
            "IDs that the images have.",
            file=sys.stderr,
        )
    print(done.counts)
    what = "that would be imported" if dry_run else "imported"
    print(f"Treated eyes {what}: {done.eyes}. Known already: {done.known_already}.")
    if near := done.counts.nearly:
        rows_near = first_ten(near)
        print(
            f"Rows that nearly match a patient of the node's: {len(near)} ({rows_near}). Once "
            "imported they raise doubt, and `laserscar patients pairs` lists them to confirm."
        )
    if done.correction:
        _say_recorded(done.correction)


@patients.command()
def merge(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="OLD_ID")],
    target: Annotated[str, typer.Argument(metavar="SURVIVING_ID")],
    old_issuer: Issuer = None,
    old_birth_date: options.BirthDate = None,
    issuer: Issuer = None,
    birth_date: options.BirthDate = None,
    name: NewName = "",
) -> None:
    """Make two patients one. Studies that still arrive under the old ID follow."""
    from laserscar_pacs.jobs.corrections import correct
    from laserscar_pacs.jobs.corrections.patients import PatientReference

    old = PatientReference(source, old_issuer, old_birth_date)
    with node_of(context) as node:
        _say_recorded(
            correct.merge(node, old, PatientReference(target, issuer, birth_date), name, actor())
        )


@patients.command()
def pairs(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the pairs of patients who may be one."""
    from laserscar_pacs.jobs.corrections import pairs

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, pairs.COLUMNS, pairs.list_pairs(tx))


@patients.command()
def join(
    context: typer.Context,
    pair: PairNumber,
    keep_other: Annotated[
        bool, typer.Option("--keep-other", help="The other's details survive, not the first's.")
    ] = False,
) -> None:
    """Merge a listed pair: they are one patient."""
    from laserscar_pacs.jobs.corrections import pairs

    with node_of(context) as node:
        _say_recorded(pairs.join(node, pair, actor(), keep_other=keep_other))


@patients.command()
def part(context: typer.Context, pair: PairNumber) -> None:
    """Part a listed pair: they are two patients, and share no history."""
    from laserscar_pacs.jobs.corrections import pairs

    with node_of(context) as node:
        _say_recorded(pairs.part(node, pair, actor()))


@patients.command()
def merges(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the merges from the HL7 feed that wait for a person."""
    from laserscar_pacs.jobs.corrections import waiting_merges

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, waiting_merges.COLUMNS, waiting_merges.list_waiting(tx))


@patients.command()
def approve(context: typer.Context, merge: MergeNumber) -> None:
    """Make a waiting merge: the two are one patient."""
    from laserscar_pacs.jobs.corrections import waiting_merges

    with node_of(context) as node:
        _say_recorded(waiting_merges.approve(node, merge, actor()))


@patients.command()
def dismiss(context: typer.Context, merge: MergeNumber) -> None:
    """Decide against a waiting merge: the two patients stay as they are."""
    from laserscar_pacs.jobs.corrections import waiting_merges

    with node_of(context) as node:
        waiting_merges.dismiss(node, merge, actor())
    print("Dismissed. The running node revises any report that it changes.")


@patients.command()
def erase(
    context: typer.Context,
    patient: PatientId,
    issuer: Issuer = None,
    birth_date: options.BirthDate = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Remove a patient's images, results and reports for good."""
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
        later = "The running node finishes the erasure when it ends; `status` shows it until then"
        print(f"A reader of the database still holds their rows. {later}.", file=sys.stderr)
    for uid in done.still_named_in:
        print(f"Study {uid} is another patient's, and still bears this name.", file=sys.stderr)
    for uid in done.perhaps_theirs:
        print(f"Study {uid} may be theirs too, and was kept.", file=sys.stderr)
    for patient_id in map(output.printable, done.perhaps_imported_as):
        print(f"Eyes imported under {patient_id} may be theirs, and were kept.", file=sys.stderr)
    if done.others_files:
        print(f"Of the files, set aside as other patients': {done.others_files}.", file=sys.stderr)


@studies.command()
def review(
    context: typer.Context,
    study: options.StudyArgument,
    side: SideArgument,
    verdict: Annotated[EyeVerdict, typer.Argument(case_sensitive=False)],
    image: Annotated[str | None, typer.Option(metavar="UID", help="Only this image.")] = None,
    reason: Annotated[
        ReviewReason | None, typer.Option(case_sensitive=False, help="Why it is undetermined.")
    ] = None,
    why: Annotated[
        str, typer.Option(metavar="TEXT", help="Your reason for overturning a review.")
    ] = "",
    overrule: Annotated[
        bool, typer.Option("--overrule", help="Replace a third person's decision.")
    ] = False,
) -> None:
    """Record your verdict on an eye. It outranks the model.

    If it contradicts another person's, the eye is undetermined until a third decides.
    """
    from laserscar_pacs.jobs.corrections.review import ReasonNeededError, review
    from laserscar_pacs.rules.reviewing import ReviewRole

    with node_of(context) as node:
        try:
            role = review(
                node,
                study,
                side,
                verdict,
                actor(),
                image=image,
                reason=reason,
                why=why,
                overrule=overrule,
            )
        except ReasonNeededError as error:
            raise InputError(f"give your reason with --why: {error}") from None
    if role is ReviewRole.DISPUTES:
        print("The eye is undetermined until a third person decides.")
    elif role is ReviewRole.NOTED:
        print("The eye stays as it is, because another person's answer stands.")
    print("Recorded. The running node revises any report that it changes.")


@studies.command()
def move(
    context: typer.Context,
    study: options.StudyArgument,
    patient: PatientId,
    issuer: Issuer = None,
    birth_date: options.BirthDate = None,
    name: NewName = "",
) -> None:
    """Give a study to another patient."""
    from laserscar_pacs.jobs.corrections import correct
    from laserscar_pacs.jobs.corrections.patients import PatientReference

    with node_of(context) as node:
        _say_recorded(
            correct.move(node, study, PatientReference(patient, issuer, birth_date), name, actor())
        )


@studies.command()
def withdraw(context: typer.Context, study: options.StudyArgument) -> None:
    """Take a study out of triage and of its patient's history."""
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node:
        _say_recorded(correct.withdraw(node, study, actor()))


@studies.command()
def set_side(
    context: typer.Context,
    image: Annotated[str, typer.Argument(metavar="SOP_INSTANCE_UID")],
    side: SideArgument,
) -> None:
    """Say which eye an image shows."""
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node:
        _say_recorded(correct.set_side(node, image, side, actor()))


@studies.command()
def recalled(context: typer.Context, study: options.StudyArgument) -> None:
    """Say that its misrouted photographs have been dealt with at their destination."""
    from laserscar_pacs.jobs.delivery.forward import acknowledge_misrouting

    with node_of(context) as node:
        print(f"Photographs marked as recalled: {acknowledge_misrouting(node, study, actor())}")


@corrections.command("list")
def list_(context: typer.Context, format_: FormatOption = Format.TABLE) -> None:
    """List the imports, merges, partings, moves, withdrawals, rejections and changes of side."""
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node, node.database.read() as tx:
        output.write(format_, correct.COLUMNS, correct.list_corrections(tx))


@corrections.command()
def undo(context: typer.Context, number: Annotated[int, typer.Argument(min=1, max=2**62)]) -> None:
    """Take a correction back."""
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node:
        correct.undo(node, number, actor())
    print("Undone. The running node revises any report that it changes.")


def _say_recorded(number: int) -> None:
    print(f"Recorded as correction {number}. The running node revises any report that it changes.")
