"""Read a labels file of photographs."""

import os
from dataclasses import dataclass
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
    **dict.fromkeys(["study", "split", "source", "mask", "label_by"], ()),
}
SPLITS = {
    "": "",
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Label:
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


def read_labels(path: Path, options: SheetOptions = DEFAULT_OPTIONS) -> list[Label]:
    """Read a labels file. Raise InputError with every problem in it, each with its row."""
    sheet = read_sheet(path, FIELDS, ("file", "laser"), options)
    spellings: dict[str, str] = {}
    for number, values in sheet.rows.items():
        sheet.problems += [(number, problem) for problem in _problems(values, path.parent)]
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


def _problems(values: dict[str, str], folder: Path) -> list[str]:
    problems = [] if values["file"] else ["no file is named"]
    for column in ("file", "mask"):
        if values[column] and not os.path.isfile(_path(folder, values[column])):  # noqa: PTH113
            problems.append(f"{column} {values[column]!r} does not exist")
    if problem := identifier_problem(values["patient"], "patient's ID"):
        problems.append(problem)
    for column, understood, hint in (
        ("laser", values["laser"].casefold() in YES_OR_NO, "1 or 0, yes or no, true or false"),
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
        laser=YES_OR_NO[values["laser"].casefold()],
        patient=values["patient"],
        study=values["study"],
        eye=read_side(values["eye"]) or Side.UNKNOWN,
        split=SPLITS[values["split"].casefold()],
        source=values["source"],
        mask=_path(folder, values["mask"]) if values["mask"] else None,
        by_model=values["label_by"].casefold().startswith("model"),
    )
