"""Read a labels file as people save it from a spreadsheet."""

import csv
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.triage import Side

COLUMNS = ("file", "laser", "patient", "study", "eye", "split", "source", "mask", "label_by")
DELIMITERS = ",;\t|"

LASER = {
    **dict.fromkeys(["1", "1.0", "1,0", "1.00", "1,00", "yes", "y", "true", "present"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "0.00", "0,00", "no", "n", "false", "absent"], False),
}
EYES = {
    **dict.fromkeys(["r", "right", "od", "re"], Side.RIGHT),
    **dict.fromkeys(["l", "left", "os", "le"], Side.LEFT),
    **dict.fromkeys(["", "u", "unknown"], Side.UNKNOWN),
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


def read_labels(path: Path) -> list[Label]:
    """Raises InputError with every problem in the file, each with its row."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the labels file {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error

    header, rows = _find_table(path, text)
    labels, problems = [], []
    for number, cells in rows:
        if not any(cells) or [_column_name(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            problems.append(f"row {number}: it has more cells than the header")
            continue
        values = dict.fromkeys(COLUMNS, "") | dict(zip(header, cells, strict=False))
        if found := _problems(values, path.parent):
            problems += [f"row {number}: {problem}" for problem in found]
        else:
            labels.append(_label(number, values, path.parent))
    refuse(f"{path} cannot be used", problems)
    if not labels:
        raise InputError(f"{path} lists no images")
    return labels


def refuse(summary: str, problems: list[str]) -> None:
    if problems:
        raise InputError("\n  ".join([f"{summary}:", *problems]))


def _find_table(path: Path, text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row with `file` and `laser`, and it shows the delimiter."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [
                (number, [cell.strip() for cell in row]) for number, row in enumerate(reader, 1)
            ]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
        for number, cells in rows:
            header = [_column_name(cell) for cell in cells]
            if "file" in header and "laser" in header:
                repeated = [name for name in COLUMNS if header.count(name) > 1]
                if repeated:
                    raise InputError(f"{path} has more than one column named {repeated[0]!r}")
                return header, rows[number:]
    raise InputError(f"{path} has no header row with the columns 'file' and 'laser'")


def _column_name(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.casefold())
    # Overlooking this column would put one patient on both sides of a split.
    return {"patient_id": "patient", "patientid": "patient"}.get(name, name)


def _path(folder: Path, cell: str) -> Path:
    return folder / cell.replace("\\", "/")


def _problems(values: dict[str, str], folder: Path) -> list[str]:
    problems = [] if values["file"] else ["no file is named"]
    for column in ("file", "mask"):
        if values[column] and not os.path.isfile(_path(folder, values[column])):  # noqa: PTH113
            problems.append(f"{column} {values[column]!r} does not exist")
    for column, allowed, hint in (
        ("laser", LASER, "1 or 0, yes or no, true or false"),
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
        laser=LASER[values["laser"].casefold()],
        patient=values["patient"],
        study=values["study"],
        eye=EYES[values["eye"].casefold()],
        split=SPLITS[values["split"].casefold()],
        source=values["source"],
        mask=_path(folder, values["mask"]) if values["mask"] else None,
        by_model=values["label_by"].casefold().startswith("model"),
    )
