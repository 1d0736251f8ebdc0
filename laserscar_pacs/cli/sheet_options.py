"""The options of every command that reads a sheet."""

import os
import sys
from typing import Annotated

from typer import Option

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.dates import DateOrder
from laserscar_pacs.support.sheets.options import SheetOptions

Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="FIELD=HEADING",
        help='Read a field from the column with this heading, as in --column "patient=MRN". With '
        "an empty heading, the field is not read. You can repeat this option.",
    ),
]
Encoding = Annotated[
    str,
    Option(
        metavar="NAME",
        help="The encoding of a CSV file. Use cp1252 for CSV from Excel on Windows, and utf-16 "
        "for Excel's Unicode Text.",
    ),
]
Worksheet = Annotated[
    str | None, Option(metavar="NAME", help="The worksheet to read, if the workbook has several.")
]
Order = Annotated[
    DateOrder | None, Option(help="The order of day, month and year in dates such as 03/04/2020.")
]


def sheet_options(
    columns: list[str] | None,
    encoding: str,
    worksheet: str | None,
    date_order: DateOrder | None = None,
) -> SheetOptions:
    """Return the reader's options, with what it has to tell going to standard error."""
    headings: dict[str, str] = {}
    for each in columns or []:
        name, equals, heading = each.partition("=")
        name = name.strip().lower().replace("-", "_")
        if not equals:
            raise InputError(f'write --column FIELD=HEADING, as in "patient=MRN", not {each!r}')
        if name in headings:
            raise InputError(f"--column names {name!r} twice")
        headings[name] = heading.strip()
    return SheetOptions(headings, encoding, worksheet, date_order, _tell)


def _tell(line: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun only the first process speaks
        print(line, file=sys.stderr)
