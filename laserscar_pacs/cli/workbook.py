"""Rows as an Excel workbook, in which text stays text: an ID keeps its zeros, and nothing runs."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import chain, islice
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

ROWS_A_SHEET = 1_048_575  # Excel's limit, less the heading; the rest go on further sheets
ROWS_MEASURED, WIDEST = 200, 66
FIRST_DAY = date(1900, 3, 1)  # Excel shows an earlier one wrongly, or not at all
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_workbook(
    stream: IO[bytes],
    columns: Sequence[str],
    rows: Iterable[Mapping[str, Any]],
    as_text: Callable[[object], str],
) -> None:
    """Stream rows to a workbook. `as_text` spells what is no number, truth value, date or time."""
    book, rest = Workbook(write_only=True), iter(rows)
    first = list(islice(rest, min(ROWS_MEASURED, ROWS_A_SHEET)))
    widths = [max(len(str(each)) for each in [c, *(row[c] for row in first)]) for c in columns]
    while first or not book.worksheets:
        sheet = book.create_sheet(f"Sheet{len(book.worksheets) + 1}")
        sheet.freeze_panes = "A2"
        for number, width in enumerate(widths, 1):
            sheet.column_dimensions[get_column_letter(number)].width = min(width, WIDEST) + 3
        headings = [_cell(sheet, name, as_text) for name in columns]
        for heading in headings:
            heading.font = Font(bold=True)
        sheet.append(headings)
        for row in islice(chain(first, rest), ROWS_A_SHEET):
            sheet.append([_cell(sheet, row[name], as_text) for name in columns])
        first = list(islice(rest, 1))
    book.save(stream)


def _cell(sheet: Any, value: object, as_text: Callable[[object], str]) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None)
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if value is None or is_number or (isinstance(value, date) and value >= FIRST_DAY):
        return value
    cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub("?", as_text(value)))
    cell.data_type = "s"  # openpyxl takes "=..." for a formula, and "#N/A" for an error
    cell.number_format = "@"  # so that editing it does not make it one either
    return cell
