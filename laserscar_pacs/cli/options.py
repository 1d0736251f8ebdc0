"""Options that several commands share."""

from datetime import date
from typing import Annotated, Literal

import typer

from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import Pathway, Side
from laserscar_pacs.support.dates import read_day
from laserscar_pacs.support.sheets.values import read_side


def parse_day(text: str) -> date:
    try:
        return read_day(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def parse_side(text: str) -> Side:
    if side := read_side(text):
        return side
    raise typer.BadParameter(f"write R, L or U, not {text!r}")


Since = Annotated[
    date | None,
    typer.Option(
        parser=parse_day,
        metavar="DATE",
        help="Only studies of this day or later, such as 2026-01-01.",
    ),
]
Until = Annotated[
    date | None,
    typer.Option(
        parser=parse_day,
        metavar="DATE",
        help="Only studies of this day or earlier, such as 2026-01-31.",
    ),
]
BirthDate = Annotated[
    date | None,
    typer.Option(
        parser=parse_day,
        metavar="DATE",
        help="The patient's birth date. Give it if several patients have this ID.",
    ),
]
Patient = Annotated[
    str | None,
    typer.Option(
        metavar="ID",
        help="Only the patient with exactly this ID. If no study has this ID, the node also tries "
        "other spellings, Other Patient IDs and merged IDs.",
    ),
]
Accession = Annotated[
    str | None,
    typer.Option(metavar="NUMBER", help="Only the study with exactly this accession number."),
]
Study = Annotated[
    str | None, typer.Option(metavar="UID", help="Only the study with this Study Instance UID.")
]
PatientId = Annotated[str, typer.Argument(metavar="PATIENT_ID", help="The patient's ID.")]
Issuer = Annotated[
    str | None,
    typer.Option(help="The issuer of the patient's ID. Give it if several patients have this ID."),
]
NewName = Annotated[
    str,
    typer.Option(
        metavar="FAMILY^GIVEN",
        help="The patient's name. You must give it if the node does not know this patient yet, so "
        "that a mistyped ID is noticed.",
    ),
]
StudyArgument = Annotated[
    str,
    typer.Argument(
        metavar="STUDY_UID", help="The Study Instance UID. `laserscar results` shows it."
    ),
]
PathwayOption = Annotated[
    Pathway | None, typer.Option(case_sensitive=False, help="Only studies with this pathway.")
]
Verdict = Annotated[
    str | None,
    typer.Option(
        parser=str.lower,
        metavar="WORD",
        help="Only this verdict: present, absent or undetermined for an eye, and uncertain, "
        "ungradable or skipped for an image. With `results --level image`, present and absent "
        "also refer to the image. One eye or one image must match all of --verdict, --side and "
        "--camera.",
    ),
]
SideOption = Annotated[
    Side | None,
    typer.Option(
        parser=parse_side,
        metavar="R|L|U",
        help="Only the right eye (R), the left eye (L), or images of unknown side (U).",
    ),
]
Camera = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT", help="Only cameras whose name contains this text, in upper or lower case."
    ),
]
StandingModel = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Only studies whose current result comes from this model. Give the model's name or "
        "the start of its hash.",
    ),
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
TextOrJson = Annotated[
    Literal["table", "json"],
    typer.Option("--format", help="Print text for a person, or JSON for a program."),
]
