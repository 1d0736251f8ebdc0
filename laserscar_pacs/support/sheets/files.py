"""Turn a CSV file or an Excel workbook into rows of text."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.sheets.grid import Grid
from laserscar_pacs.support.sheets.options import SheetOptions

DELIMITERS = ",;\t|"
END_MARK = "end of the sheet"  # an unclosed quote swallows it, as it does every later row
MAX_BYTES = 256 * 1024**2
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


def read_grids(path: Path, options: SheetOptions) -> Iterator[Grid]:
    """Yield each worksheet of a workbook, or a CSV file as each delimiter would split it."""
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise InputError(f'{path} cannot be read; save it as .xlsx or as "CSV UTF-8"')
    try:
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if path.suffix.lower() in WORKBOOKS:
        yield from _read_workbook(path, content, options.worksheet)
    elif options.worksheet is not None:
        raise InputError(f"--worksheet is for an .xlsx workbook, and {path} is not one")
    else:
        text = _decode(path, content, options.encoding)
        yield from (_split(path, text, delimiter) for delimiter in DELIMITERS)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES // 1024**2} MB")


def _decode(path: Path, content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try cp1252 or utf-16") from None
    except UnicodeError:
        raise InputError(
            f'{path} is not {encoding.upper()} text. Save it as "CSV UTF-8" or .xlsx, or name its '
            'encoding: --encoding cp1252 for Excel\'s Windows CSV, utf-16 for its "Unicode Text"'
        ) from None


def _split(path: Path, text: str, delimiter: str) -> Grid:
    lines = io.StringIO(f"{text}\n{END_MARK}", newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        stripped = ([cell.strip() for cell in row] for row in reader)
        rows = {number: cells for number, cells in enumerate(stripped, 1) if any(cells)}
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    last = rows.pop(max(rows))
    return Grid(rows, has_open_quote=last != [END_MARK])


def _read_workbook(path: Path, content: bytes, worksheet: str | None) -> list[Grid]:
    from laserscar_pacs.support.sheets.workbook import read_workbook

    try:
        _check_size(path, sum(part.file_size for part in ZipFile(io.BytesIO(content)).infolist()))
        return read_workbook(path, content, worksheet)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged file
        raise InputError(
            f"{path} is damaged, has a password, or is not an .xlsx workbook"
        ) from error
