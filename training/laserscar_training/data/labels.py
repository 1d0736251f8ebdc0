"""Read a labels file of photographs."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from enum import StrEnum
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.identity import id_key
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.sheets.headings import PATIENT, SIDE, Patterns
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions
from laserscar_pacs.support.sheets.reader import read_sheet
from laserscar_pacs.support.sheets.values import YES_OR_NO, identifier_problem, read_side

FIELDS: dict[str, Patterns] = {
    "file": (
        "(image|file)(name|path)|imagefile",
        "image|path",
    ),
    "laser": ("lasered|laserscars?",),
    "patient": PATIENT,  # overlooking it would put one patient on both sides of a split
    "eye": SIDE,
    "quality": ("(image|photo|photograph)quality",),
    **dict.fromkeys(["kind", "study", "split", "source", "mask", "label_by", "test_set"], ()),
    "dr_lesions": (),
    "widefield": (),
}
SPLITS = {
    "": "",
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
FUNDUS = "fundus"  # the one kind of picture that is judged


class Quality(StrEnum):
    """Whether a photograph can be graded, in the three steps of the EyeQ data set."""

    GOOD = "good"
    USABLE = "usable"
    REJECT = "reject"


QUALITIES = {
    "": None,
    **dict.fromkeys(["good", "gradable"], Quality.GOOD),
    **dict.fromkeys(["usable", "adequate"], Quality.USABLE),
    **dict.fromkeys(["reject", "rejected", "ungradable", "inadequate"], Quality.REJECT),
}


class Width(StrEnum):
    """Whether a photograph is widefield, and if so of which kind."""

    ORDINARY = "ordinary"
    WIDEFIELD = "widefield"  # in true colour
    PSEUDO_COLOUR = "pseudo_colour"


WIDTH_WORDS = {
    "": Width.ORDINARY,
    **{word: Width.WIDEFIELD if yes else Width.ORDINARY for word, yes in YES_OR_NO.items()},
    **dict.fromkeys(["pseudo_colour", "pseudo_color"], Width.PSEUDO_COLOUR),
}


@dataclass(frozen=True)
class Label:
    """One row of a labels file."""

    row: int  # as a spreadsheet numbers it
    name: str  # the file as the labels name it
    path: Path
    laser: bool
    patient: str = ""
    study: str = ""
    eye: Side = Side.UNKNOWN
    split: str = ""
    source: str = ""
    mask: Path | None = None
    by_model: bool = False
    laser_known: bool = True  # a row without a laser label is for the gate alone
    quality: Quality | None = None
    kind: str = FUNDUS
    in_test_set: bool = False  # locked, so only for measuring
    dr_lesions: bool | None = None  # moderate diabetic retinopathy or worse
    width: Width = Width.ORDINARY


def labels_digest(labels: Iterable[Label]) -> str:
    """Return a hash of what the rows say, whichever folder the file is read from."""
    rows = [
        astuple(replace(label, row=0, path=Path(), mask=label.mask and Path())) for label in labels
    ]
    return hashlib.sha256(json.dumps(rows, default=str).encode()).hexdigest()


def read_labels(path: Path, options: SheetOptions = DEFAULT_OPTIONS) -> list[Label]:
    """Read a labels file. Raise InputError with every problem in it, each with its row."""
    sheet = read_sheet(path, FIELDS, ("file",), options)
    for_gate = bool({"quality", "widefield"} & set(sheet.headings))
    if not (for_gate or "laser" in sheet.headings):
        read_sheet(path, FIELDS, ("file", "laser"), options)  # it names the missing column
    spellings: dict[str, str] = {}
    for number, values in sheet.rows.items():
        if not for_gate:
            values["kind"] = ""  # in a file that is not for the gate it may mean anything
        problems = _problems(values, path.parent, for_gate)
        sheet.problems += [(number, problem) for problem in problems]
        # ab77 and AB77, or 0123 and 123.0, must stay on one side of a split.
        values["patient"] = spellings.setdefault(id_key(values["patient"]), values["patient"])
    sheet.refuse_problems()
    if not sheet.rows:
        raise InputError(f"{path} lists no images")
    if "patient" not in sheet.headings:
        options.tell("No column names the patient, so each image counts as a patient of its own.")
    return [_label(number, values, path.parent) for number, values in sheet.rows.items()]


def _path(folder: Path, cell: str) -> Path:
    return folder / cell.replace("\\", "/")


def _kind(values: dict[str, str]) -> str:
    return values["kind"].casefold() or FUNDUS


def _problems(values: dict[str, str], folder: Path, for_gate: bool) -> list[str]:
    problems = [] if values["file"] else ["no file is named"]
    for column in ("file", "mask"):
        if values[column] and not os.path.isfile(_path(folder, values[column])):  # noqa: PTH113
            problems.append(f"{column} {values[column]!r} does not exist")
    if problem := identifier_problem(values["patient"], "patient's ID"):
        problems.append(problem)
    laser = values["laser"].casefold()
    if _kind(values) != FUNDUS and (laser or values["quality"]):
        problems.append(
            f"kind is {values['kind']!r}, but only a {FUNDUS} can have a value under laser or "
            "quality"
        )
    for column, understood, hint in (
        (
            "laser",
            laser in YES_OR_NO or (for_gate and not laser),
            "1 or 0, yes or no, true or false",
        ),
        ("dr_lesions", values["dr_lesions"].casefold() in {"", *YES_OR_NO}, "yes, no or nothing"),
        ("quality", values["quality"].casefold() in QUALITIES, "good, usable or reject"),
        ("widefield", values["widefield"].casefold() in WIDTH_WORDS, "yes, no or pseudo_colour"),
        ("eye", not values["eye"] or read_side(values["eye"]), "R or L"),
        ("split", values["split"].casefold() in SPLITS, "train, validation or test"),
    ):
        if not understood:
            problems.append(f"{column} is {values[column]!r}; write {hint}")
    return problems


def _label(row: int, values: dict[str, str], folder: Path) -> Label:
    return Label(
        row=row,
        name=values["file"].replace("\\", "/"),
        path=_path(folder, values["file"]),
        laser=YES_OR_NO.get(values["laser"].casefold(), False),
        patient=values["patient"],
        study=values["study"],
        eye=read_side(values["eye"]) or Side.UNKNOWN,
        split=SPLITS[values["split"].casefold()],
        source=values["source"],
        mask=_path(folder, values["mask"]) if values["mask"] else None,
        by_model=values["label_by"].casefold().startswith("model"),
        laser_known=bool(values["laser"]),
        quality=QUALITIES[values["quality"].casefold()],
        kind=_kind(values),
        in_test_set=YES_OR_NO.get(values["test_set"].casefold(), False),
        dr_lesions=YES_OR_NO.get(values["dr_lesions"].casefold()),
        width=WIDTH_WORDS[values["widefield"].casefold()],
    )
