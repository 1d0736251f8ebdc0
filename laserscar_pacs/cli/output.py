"""Rows as a table, CSV, JSON or a workbook. Text from headers stays text in each."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import date, datetime
from enum import StrEnum
from itertools import islice, zip_longest
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from laserscar_pacs.errors import InputError, StorageError

Row = Mapping[str, Any]

ROWS_A_TABLE = 1000  # then the heading is repeated, so that any number fit in memory
# A spreadsheet that splits at semicolons or tabs starts cells there, and ignores our quotes.
_BEFORE_A_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@])|^(?=[\t\r])""")
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Format(StrEnum):
    """A way to print rows."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[
    Format,
    typer.Option(
        "--format",
        case_sensitive=False,
        help="Print a table for a person, or CSV or JSON for a program.",
    ),
]
OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output",
        metavar="FILE",
        help="Save the rows in this file. A name that ends in .xlsx gives an Excel workbook, in "
        "which IDs keep their leading zeros. Any other name gives CSV for Excel, or JSON with "
        "--format json. In CSV, an apostrophe is put before text that a spreadsheet could run as "
        "a formula.",
    ),
]


def write(
    format_: Format, columns: Sequence[str], rows: Iterable[Row], file: Path | None = None
) -> None:
    writers = {Format.TABLE: write_table, Format.CSV: write_csv, Format.JSON: write_json}
    if not file:
        writers[format_](columns, rows)
        return
    if file.suffix.lower() == ".xlsx":
        if format_ is Format.JSON:
            raise InputError(
                "JSON cannot be saved in a workbook: end the file's name in .json, or leave out "
                "--format json"
            )
        from laserscar_pacs.cli.workbook import write_workbook

        with create_private(file, "wb") as binary:
            write_workbook(binary, columns, rows, _plain)
        return
    as_json = format_ is Format.JSON
    # Without a byte-order mark, Excel misreads accents.
    with (
        create_private(file, "w", "utf-8" if as_json else "utf-8-sig") as stream,
        redirect_stdout(stream),
    ):
        (write_json if as_json else write_csv)(columns, rows)


@contextmanager
def create_private(file: Path, mode: str, encoding: str = "utf-8") -> Iterator[IO[Any]]:
    """Open a file for writing, so that only its owner can read it."""

    def opener(path: str, flags: int) -> int:
        return os.open(path, flags, 0o600)

    as_text: dict[str, Any] = {} if "b" in mode else {"encoding": encoding, "newline": ""}
    try:
        with open(file, mode, opener=opener, **as_text) as stream:
            yield stream
    except FileExistsError:
        raise InputError(f"{file} exists already: remove it, or give another name") from None
    except OSError as error:
        raise StorageError(f"cannot write {file}: {error.strerror}") from None


def write_figures(figures: Mapping[str, object]) -> None:
    width = max(map(len, figures))
    for name, figure in figures.items():
        print(f"  {name.replace('_', ' '):<{width}}  {figure}")
    print()


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def write_json(columns: Sequence[str], rows: Iterable[Row]) -> None:
    before = "[\n"
    for row in rows:
        sys.stdout.write(before + to_json({name: row[name] for name in columns}))
        before = ",\n"
    print("[]" if before == "[\n" else "\n]")


def write_csv(columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    writer.writerows([_csv_cell(row[name]) for name in columns] for row in rows)


def write_table(columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Print rows as a table. No cell is cut or folded, since a UID or a path must stay whole."""
    from rich.cells import cell_len
    from rich.console import Console

    def line(cells: Sequence[str]) -> str:
        padded = (cell + " " * (w - cell_len(cell)) for cell, w in zip(cells, widths, strict=True))
        return "   ".join(padded)

    rest, console = iter(rows), Console()
    page = list(islice(rest, ROWS_A_TABLE))
    while True:
        # Rich's own table takes half a millisecond for each row.
        split = ([_table_cell(name, row[name]).split("\n") for name in columns] for row in page)
        lines = [cells for row in split for cells in zip_longest(*row, fillvalue="")]
        widths = [max(map(cell_len, each)) for each in zip(columns, *lines, strict=True)]
        heading = line(columns)
        console.out(heading, style="bold", highlight=False)
        print(
            ("-" if console.options.ascii_only else "─") * cell_len(heading),
            *map(line, lines),
            sep="\n",
        )
        if not (page := list(islice(rest, ROWS_A_TABLE))):
            return


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("?", text)


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {each}" for name, each in value.items())
    return value.isoformat() if isinstance(value, date) else str(value)


def _csv_cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return _BEFORE_A_FORMULA.sub("'", _plain(value))


def _table_cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    text = "" if value is None else printable(_plain(value))
    return text[:12] if name == "model" else text
