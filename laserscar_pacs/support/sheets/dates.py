"""Read a sheet's column of dates, without guessing which part is the day."""

from datetime import date

from laserscar_pacs.support import dates
from laserscar_pacs.support.dates import DateOrder
from laserscar_pacs.support.sheets.reader import Sheet


def read_dates(
    sheet: Sheet, field: str, order: DateOrder | None, latest_year: int, *, whole: bool = True
) -> dict[int, date]:
    """Return a field's dates by row, and add the cells that cannot be read to the sheet's problems.

    03/04/2020 is read only if `order`, or another row, shows which part is the day. A year of two
    digits is the last one up to `latest_year`. Unless `whole`, a bare year or month is allowed,
    and stands for its first day.
    """
    cells = {number: row[field] for number, row in sheet.rows.items() if row[field]}
    readings = {cell: _readings(cell, order, latest_year, whole) for cell in set(cells.values())}
    shown = {name for each in readings.values() if len(each) == 1 for name in each}
    shown.discard(dates.CERTAIN)
    found = {}
    for number, cell in cells.items():
        days = set(readings[cell].values())
        if len(days) > 1 and len(shown) == 1:
            days = {day for name, day in readings[cell].items() if name in shown}
        if days and min(days).year > latest_year:
            sheet.problems.append((number, f"{field} {cell!r} lies in the future"))
        elif len(days) == 1:
            found[number] = days.pop()
        elif readings[cell]:
            advice = "write it as 2024-01-31, or give --date-order"
            sheet.problems.append((number, f"{field} {cell!r} is ambiguous; {advice}"))
        else:
            fault = "is not a complete date" if whole else "is not a date"
            sheet.problems.append((number, f"{field} {cell!r} {fault}; write it as 2024-01-31"))
    return found


def _readings(cell: str, order: DateOrder | None, latest_year: int, whole: bool) -> dict[str, date]:
    found = dates.readings(cell, order, latest_year, whole=whole)
    return {name: day for name, day in found.items() if day.year >= dates.EARLIEST_YEAR}
