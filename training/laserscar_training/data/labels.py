"""Read a labels file of photographs."""

import os
from dataclasses import dataclass
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.support.sheets import PATIENT_COLUMN, SIDES, YES_OR_NO, read_sheet

COLUMNS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["file", "laser", "study", "eye", "split", "source", "mask", "label_by"], ()),
    "patient": PATIENT_COLUMN,  # overlooking it would put one patient on both sides of a split
}
EYES = SIDES | dict.fromkeys(["", "u", "unknown"], Side.UNKNOWN)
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


def read_labels(path: Path) -> list[Label]:
    """Raises InputError with every problem in the file, each with its row."""
    sheet = read_sheet(path, COLUMNS, ("file", "laser"))
    for number, values in sheet.rows.items():
        sheet.problems += [(number, problem) for problem in _problems(values, path.parent)]
    sheet.refuse_problems()
    if not sheet.rows:
        raise InputError(f"{path} lists no images")
    return [_label(number, values, path.parent) for number, values in sheet.rows.items()]


def _path(folder: Path, cell: str) -> Path:
    return folder / cell.replace("\\", "/")


def _problems(values: dict[str, str], folder: Path) -> list[str]:
    problems = [] if values["file"] else ["no file is named"]
    for column in ("file", "mask"):
        if values[column] and not os.path.isfile(_path(folder, values[column])):  # noqa: PTH113
            problems.append(f"{column} {values[column]!r} does not exist")
    for column, allowed, hint in (
        ("laser", YES_OR_NO, "1 or 0, yes or no, true or false"),
        ("eye", EYES, "R or L"),
        ("split", SPLITS, "train, validation or test"),
    ):
        if values[column].casefold() not in allowed:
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
        eye=EYES[values["eye"].casefold()],
        split=SPLITS[values["split"].casefold()],
        source=values["source"],
        mask=_path(folder, values["mask"]) if values["mask"] else None,
        by_model=values["label_by"].casefold().startswith("model"),
    )
