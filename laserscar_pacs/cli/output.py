"""Rows as a table, CSV or JSON. Text from headers stays text in each."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Any

import typer

Row = Mapping[str, Any]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False)]


def write(format_: Format, columns: Sequence[str], rows: Iterable[Row]) -> None:
    {Format.TABLE: write_table, Format.CSV: write_csv, Format.JSON: write_json}[format_](
        columns, rows
    )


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
    """Never cut or folded to fit, since a UID or a path must stay whole."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_table_cell(name, row[name])) for name in columns))
    Console(width=10_000).print(table)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("?", text)


def _plain(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def _csv_cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = _plain(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _table_cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    text = "" if value is None else printable(str(value))
    return text[:12] if name == "model" else text
