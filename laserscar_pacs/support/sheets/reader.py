"""Read the columns that a command needs from a sheet, and say which were used."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.captions import first_ten
from laserscar_pacs.support.sheets.header_row import HeaderRow, find_header
from laserscar_pacs.support.sheets.headings import PATIENT, Patterns, fits, quoted
from laserscar_pacs.support.sheets.options import DEFAULT_OPTIONS, SheetOptions

HIDDEN = "they are hidden, by a filter or by hand"
FOOTER = "they are totals or footers"
_FOOTER = re.compile(
    r"((grand|sub)[ -]?)?totals?([ :=(].*)?|(count|sum)(:.*)?"
    r"|(report )?(generated|printed|exported)(:| on| by| at) .*|page \d+ of \d+|end of report"
    r"|\d+ (rows?|records?|patients?)( [a-z]+)?",
    re.IGNORECASE,
)


@dataclass
class Sheet:
    """A sheet's rows. Callers add to `problems`, so that every bad row is told at once."""

    path: Path
    headings: dict[str, str]  # of the fields that it has
    rows: dict[int, dict[str, str]] = field(default_factory=dict)  # by a spreadsheet's row number
    columns: list[tuple[str, list[str]]] = field(default_factory=list)  # all, as heading and cells
    places: dict[str, int] = field(default_factory=dict)  # each field's position among `columns`
    worksheet: str | None = None
    left_out: dict[str, list[int]] = field(default_factory=dict)  # rows, by the reason
    problems: list[tuple[int, str]] = field(default_factory=list)

    @property
    def unused(self) -> list[tuple[str, list[str]]]:
        """The heading and the cells of each column that no field takes."""
        used = set(self.places.values())
        return [each for at, each in enumerate(self.columns) if at not in used and each[0]]

    def drop(self, fields: Collection[str]) -> None:
        """Go on as if the sheet had no column for these fields."""
        for name in self.headings.keys() & set(fields):
            del self.headings[name], self.places[name]
            for row in self.rows.values():
                row[name] = ""

    def describe(self) -> list[str]:
        """Return the lines that say which columns are used, and which rows were left out."""
        where = self.path.name + (f", worksheet {self.worksheet!r}" if self.worksheet else "")
        used = ", ".join(f"{heading!r} as {name}" for name, heading in self.headings.items())
        lines = [f"Columns used from {where}: {used}."]
        if unused := quoted([heading for heading, _ in self.unused]):
            lines.append(f"Columns not used: {unused}. To use one, give --column FIELD=HEADING.")
        return lines + describe_left_out(self.left_out)

    def refuse_problems(self) -> None:
        """Raise InputError with every problem and its row, if there are any."""
        listed = [f"row {row}: {text}" for row, text in sorted(self.problems, key=lambda p: p[0])]
        refuse(f"{self.path} cannot be used", listed)


def describe_left_out(left_out: Mapping[str, Sequence[int]]) -> list[str]:
    """Return a line for each reason for which rows were left out."""
    return [
        f"Left out, since {reason}: {len(rows)} (rows {first_ten(rows)})"
        for reason, rows in left_out.items()
    ]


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
    sheet = read_any_layout(path, fields, [required], options)
    for line in sheet.describe():
        options.tell(line)
    return sheet


def read_any_layout(
    path: Path,
    fields: Mapping[str, Patterns],
    layouts: Sequence[Sequence[str]],
    options: SheetOptions = DEFAULT_OPTIONS,
) -> Sheet:
    """Read a sheet that has the required fields of one of several layouts, and tell nothing."""
    if unknown := [name for name in options.headings if name not in fields]:
        raise InputError(f"--column: {unknown[0]!r} is not one of {', '.join(fields)}")
    header = find_header(path, fields, layouts, options)
    if header.grid.has_open_quote:
        raise InputError(f"{path} has a quotation mark that is never closed")
    layout = next(each for each in layouts if header.columns.keys() >= set(each))
    spare = set(fields) - {*layout, *options.headings} if len(layouts) > 1 else set()
    places = {}
    for name in filter(header.columns.__contains__, fields):
        if _are_one_column(header, rivals := header.columns[name]):
            places[name] = rivals[0]
        elif name not in spare:
            named = " and ".join(repr(header.cells[at]) for at in rivals)
            raise InputError(
                f"{path} has more than one column that could be {name!r}: {named}. Rename one, or "
                f"choose with --column {name}=HEADING"
            )
    sheet = _read_rows(path, header, places, fields, layout[0])
    if "patient" in sheet.headings and "patient" not in {*options.headings, *spare}:
        _refuse_names_for_ids(sheet)
    return sheet


def _are_one_column(header: HeaderRow, places: Sequence[int]) -> bool:
    """Return whether these columns are one, or were merged into one from the header down."""
    rows = (cells for number, cells in header.grid.rows.items() if number >= header.row)
    return len(places) == 1 or (
        header.grid.worksheet is not None
        and all(len({cells[at] for at in places}) == 1 for cells in rows)
    )


def _read_rows(
    path: Path, header: HeaderRow, places: dict[str, int], fields: Collection[str], key: str
) -> Sheet:
    """Return the rows under a header. `key` is a field that every row needs."""
    grid, width = header.grid, len(header.cells)
    headings = {name: header.cells[at] for name, at in places.items()}
    sheet = Sheet(path, headings, places=places, worksheet=grid.worksheet)
    repeated, key_heading = [cell.casefold() for cell in grid.rows[header.row]], headings[key]
    empty, body = dict.fromkeys(fields, ""), []
    for number, cells in grid.rows.items():
        if number <= header.row or [cell.casefold() for cell in cells] == repeated:
            continue
        read = {name: cells[at] for name, at in places.items() if at < len(cells)}
        if read.get(key) == key_heading and number == header.row + 1 and grid.worksheet:
            continue  # the lower half of merged headings
        if number in grid.hidden_rows:
            sheet.left_out.setdefault(HIDDEN, []).append(number)
        elif _is_footer(cells, read.values()):
            sheet.left_out.setdefault(FOOTER, []).append(number)
        elif any(cells[width:]):
            sheet.problems.append((number, "it has more cells than the header"))
        elif grid.crossed_out and any((number, at) in grid.crossed_out for at in places.values()):
            sheet.problems.append(
                (
                    number,
                    "it is crossed out: hide the row to leave it out, or remove the strikethrough "
                    "to use it",
                )
            )
        else:
            body.append(cells)
            sheet.rows[number] = empty | read
    for at, heading in enumerate(header.cells):
        column = [cells[at] if at < len(cells) else "" for cells in body]
        unnamed = f"column {grid.column_numbers[at] if grid.column_numbers else at + 1}"
        sheet.columns.append((heading or unnamed * any(column), column))
    return sheet


def _is_footer(cells: Sequence[str], used: Collection[str]) -> bool:
    """Return whether a row starts with a word such as Total, and has only figures beside it."""
    label = next(filter(None, cells), "")
    return bool(_FOOTER.fullmatch(label[:200])) and not any(
        cell[:1].isalpha() and cell != label for cell in used
    )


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
