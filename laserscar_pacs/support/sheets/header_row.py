"""Find the row, or the two rows, that hold a sheet's headings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.support.sheets.files import read_grids
from laserscar_pacs.support.sheets.grid import Grid
from laserscar_pacs.support.sheets.headings import Patterns, find_columns, quoted
from laserscar_pacs.support.sheets.options import SheetOptions

HEADER_WITHIN = 200  # rows that are not empty


@dataclass(frozen=True)
class HeaderRow:
    """A row that may hold the headings, and the columns in it that each field could be."""

    grid: Grid
    row: int  # the lower one, if it has two
    cells: list[str]
    columns: dict[str, list[int]]
    lacking: list[str]  # the fields that it would need too


def find_header(
    path: Path,
    fields: Mapping[str, Patterns],
    layouts: Sequence[Sequence[str]],
    options: SheetOptions,
) -> HeaderRow:
    """Return the first row that names every needed field, in the only worksheet that has one."""
    chosen = [name for name, heading in options.headings.items() if heading]

    def read(grid: Grid, row: int, cells: list[str]) -> HeaderRow:
        has = find_columns(cells, fields, options.headings)
        if grid.hidden_columns:  # they serve only where no visible column does
            visible = ["" if at in grid.hidden_columns else cell for at, cell in enumerate(cells)]
            has |= find_columns(visible, fields, options.headings)
        most_had_first = sorted(layouts, key=lambda layout: -sum(name in has for name in layout))
        needed = (dict.fromkeys([*layout, *chosen]) for layout in most_had_first)
        lacking = min(([name for name in each if name not in has] for each in needed), key=len)
        return HeaderRow(grid, row, cells, has, lacking)

    found: list[HeaderRow] = []
    nearest = read(Grid({}), 0, [])
    for grid in read_grids(path, options):
        visible_first = sorted(grid.rows, key=grid.hidden_rows.__contains__)
        for number in visible_first[:HEADER_WITHIN]:
            header = read(grid, number, grid.rows[number])
            if header.columns and (below := grid.rows.get(number + 1)):
                both = read(grid, number + 1, _stacked(header.cells, below))
                if _worth(header) < _worth(both) >= _worth(read(grid, number + 1, below)):
                    header = both
            if not header.lacking:
                found.append(header)
                break
            nearest = max(nearest, header, key=lambda each: len(each.columns))
        if found and grid.worksheet is None:
            break
    filled = [header for header in found if max(header.grid.rows) > header.row]
    if len(filled) > 1:
        names = " and ".join(repr(header.grid.worksheet) for header in filled)
        raise InputError(
            f"{path} has the needed columns in several worksheets, {names}: choose one with "
            "--worksheet NAME"
        )
    if found:
        return (filled or found)[0]
    wanted = " and ".join(repr(options.headings.get(name) or name) for name in nearest.lacking)
    seen = f" Row {nearest.row} has {quoted(nearest.cells)}." if nearest.columns else ""
    raise InputError(
        f"{path} has no header row with {wanted}.{seen} "
        f"Say which column is meant with --column {nearest.lacking[0]}=HEADING"
    )


def _worth(header: HeaderRow) -> int:
    """Return how many fields a usable header gives a single column."""
    return 0 if header.lacking else sum(len(places) == 1 for places in header.columns.values())


def _stacked(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """Return the headings of two rows as one, as where "Right eye" stands over R, M and P."""
    cells, group = [], ""
    for above, below in zip_longest(upper, lower, fillvalue=""):
        group = (above or group) if below and below != above else ""
        cells.append(f"{group} {below}".strip() or above)
    return cells
