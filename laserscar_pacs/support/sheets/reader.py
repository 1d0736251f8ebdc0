"""Read the columns that a command needs from a sheet, and say which were used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.sheets.files import Grid, read_grids
from laserscar_pacs.support.sheets.headings import PATIENT, Patterns, find_columns, fits
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions

HEADER_WITHIN = 200  # rows that are not empty


@dataclass
class Sheet:
    """A sheet's rows. Callers add to `problems`, so that every bad row is told at once."""

    path: Path
    headings: dict[str, str]  # of the fields that it has
    rows: dict[int, dict[str, str]] = field(default_factory=dict)  # by a spreadsheet's row number
    unused: list[tuple[str, list[str]]] = field(default_factory=list)  # heading, cells
    problems: list[tuple[int, str]] = field(default_factory=list)

    def refuse_problems(self) -> None:
        """Raise InputError with every problem and its row, if there are any."""
        listed = [f"row {row}: {text}" for row, text in sorted(self.problems, key=lambda p: p[0])]
        refuse(f"{self.path} cannot be used", listed)


@dataclass(frozen=True)
class _Header:
    grid: Grid
    row: int
    columns: dict[str, list[int]]

    @property
    def cells(self) -> list[str]:
        return self.grid.rows[self.row]


def refuse(summary: str, problems: Sequence[str]) -> None:
    """Raise InputError with a line for each problem, if there are any."""
    if problems:
        raise InputError("\n  ".join([f"{summary}:", *problems]))


def read_sheet(
    path: Path,
    fields: Mapping[str, Patterns],
    required: Sequence[str],
    options: SheetOptions = DEFAULT_OPTIONS,
) -> Sheet:
    """Read a CSV file or an .xlsx workbook, and tell `options.tell` which columns were used.

    `fields` gives each field's other headings. A field that the sheet lacks is empty in every row.
    """
    return read_any_layout(path, fields, [required], options)


def read_any_layout(
    path: Path,
    fields: Mapping[str, Patterns],
    layouts: Sequence[Sequence[str]],
    options: SheetOptions = DEFAULT_OPTIONS,
) -> Sheet:
    """Do as `read_sheet`, for a sheet that has the required fields of one of several layouts."""
    if unknown := [name for name in options.headings if name not in fields]:
        raise InputError(f"--column: {unknown[0]!r} is not one of {', '.join(fields)}")
    header = _find_header(path, fields, layouts, options)
    if header.grid.has_open_quote:
        raise InputError(f"{path} has a quotation mark that is never closed")
    layout = next(each for each in layouts if header.columns.keys() >= set(each))
    spare = set(fields) - {*layout, *options.headings} if len(layouts) > 1 else set()
    for name, places in list(header.columns.items()):
        if len(places) > 1 and name in spare:
            del header.columns[name]
        elif len(places) > 1:
            rivals = " and ".join(repr(header.cells[at]) for at in places)
            raise InputError(
                f"{path} has more than one column named {name!r} or the like: {rivals}. "
                f"Rename one, or choose with --column {name}=HEADING"
            )
    sheet = _read_rows(path, header, fields)
    for line in _describe(sheet, header.grid.worksheet):
        options.tell(line)
    if "patient" in sheet.headings and "patient" not in {*options.headings, *spare}:
        _refuse_names_for_ids(sheet)
    return sheet


def _find_header(
    path: Path,
    fields: Mapping[str, Patterns],
    layouts: Sequence[Sequence[str]],
    options: SheetOptions,
) -> _Header:
    """Return the first row that names every needed field, in the only worksheet that has one."""
    chosen = [name for name, heading in options.headings.items() if heading]

    def lacking(header: _Header | None) -> list[str]:
        has = header.columns if header else {}
        most_had_first = sorted(layouts, key=lambda layout: -sum(name in has for name in layout))
        needed = (dict.fromkeys([*layout, *chosen]) for layout in most_had_first)
        return min(([name for name in each if name not in has] for each in needed), key=len)

    found: list[_Header] = []
    nearest, most = None, 0
    for grid in read_grids(path, options):
        for number in list(grid.rows)[:HEADER_WITHIN]:
            header = _Header(
                grid, number, find_columns(grid.rows[number], fields, options.headings)
            )
            if not lacking(header):
                found.append(header)
                break
            if len(header.columns) > most:
                nearest, most = header, len(header.columns)
        if found and grid.worksheet is None:
            break
    filled = [header for header in found if max(header.grid.rows) > header.row]
    if len(filled) > 1:
        names = " and ".join(repr(header.grid.worksheet) for header in filled)
        raise InputError(f"{path} has such rows in {names}: choose with --worksheet NAME")
    if found:
        return (filled or found)[0]
    missing = lacking(nearest)
    wanted = " and ".join(repr(options.headings.get(name) or name) for name in missing)
    seen = f" Row {nearest.row} has {_quoted(nearest.cells)}." if nearest else ""
    raise InputError(
        f"{path} has no header row with {wanted}.{seen} "
        f"Say which column is meant with --column {missing[0]}=HEADING"
    )


def _read_rows(path: Path, header: _Header, fields: Mapping[str, Patterns]) -> Sheet:
    places = {name: at for name, (at,) in header.columns.items()}
    width, repeated = len(header.cells), [cell.casefold() for cell in header.cells]
    sheet, body = Sheet(path, {name: header.cells[at] for name, at in places.items()}), []
    if header.grid.worksheet is not None:  # a workbook's cells cannot slip into the next column
        width = max(map(len, header.grid.rows.values()))
    for number, cells in header.grid.rows.items():
        if number <= header.row or [cell.casefold() for cell in cells] == repeated:
            continue
        if any(cells[width:]):
            sheet.problems.append((number, "it has more cells than the header"))
            continue
        body.append(cells)
        read = {name: cells[at] for name, at in places.items() if at < len(cells)}
        sheet.rows[number] = dict.fromkeys(fields, "") | read
    for at in sorted(set(range(width)) - set(places.values())):
        heading = header.cells[at] if at < len(header.cells) else ""
        column = [cells[at] if at < len(cells) else "" for cells in body]
        if heading or any(column):
            sheet.unused.append((heading or f"column {at + 1}", column))
    return sheet


def _describe(sheet: Sheet, worksheet: str | None) -> list[str]:
    where = sheet.path.name + (f", worksheet {worksheet!r}" if worksheet else "")
    used = ", ".join(f"{heading!r} as {name}" for name, heading in sheet.headings.items())
    lines = [f"Columns used from {where}: {used}."]
    if sheet.unused:
        unused = _quoted([heading for heading, _ in sheet.unused])
        lines.append(f"Columns not used: {unused}. To use one, give --column FIELD=HEADING.")
    return lines


def _refuse_names_for_ids(sheet: Sheet) -> None:
    """Refuse a column "Patient" of names or row numbers, when another is headed as an ID."""
    patients = list(dict.fromkeys(row["patient"] for row in sheet.rows.values() if row["patient"]))
    with_digits = sum(any(map(str.isdigit, each)) for each in patients)
    counts_rows = patients == [str(number + 1) for number in range(len(patients))]
    if 2 * with_digits > len(patients) and not counts_rows:
        return
    for heading, cells in sheet.unused:
        if fits(heading, PATIENT) and any(cells):
            raise InputError(
                f"{sheet.path}: is the patient's ID under {sheet.headings['patient']!r} or "
                f"{heading!r}? Choose with --column patient=HEADING"
            )


def _quoted(cells: Sequence[str]) -> str:
    return ", ".join(repr(cell) for cell in cells if cell)
