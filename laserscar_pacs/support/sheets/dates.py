"""Read a sheet's column of dates, without guessing which part is the day."""

import re
from datetime import date, datetime

from laserscar_pacs.support.sheets.options import DateOrder
from laserscar_pacs.support.sheets.reader import Sheet

EARLIEST_YEAR = 1880
CLEAR = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
WITHOUT_DAY = ("%Y", "%Y %m", "%m %Y", "%b %Y", "%b %y")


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
    shown = {name for each in readings.values() if len(each) == 1 for name in each} - {"clear"}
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
            fault = "is no whole date" if whole else "is no date"
            sheet.problems.append((number, f"{field} {cell!r} {fault}; write it as 2024-01-31"))
    return found


def possible_dates(text: str, order: DateOrder | None, latest_year: int) -> set[date]:
    """Return each whole date that a text could mean."""
    return set(_readings(text, order, latest_year, whole=True).values())


def _readings(cell: str, order: DateOrder | None, latest_year: int, whole: bool) -> dict[str, date]:
    """Return each date that a cell could mean, by the order of its parts."""
    words = _words(cell)
    patterns = {"clear": CLEAR if whole else CLEAR + WITHOUT_DAY, **BY_ORDER}
    if order:
        patterns = {"clear": patterns["clear"], order: BY_ORDER[order]}
    elif "-" not in cell:  # where the year comes first, people write dashes
        del patterns["ymd"]
    return {
        name: day
        for name, each in patterns.items()
        for pattern in each
        if (day := _parse(words, pattern, latest_year))
    }


def _words(cell: str) -> str:
    """Reduce a cell to its day, month and year, with spaces between and the month's name short."""
    text = re.sub(r"[t ]\d{1,2}:\d\d.*", "", cell.casefold())
    text = re.sub(r"^(\d{4}|\d{8})[.,]0$", r"\1", text)  # a number, as pandas writes it
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", text)
    return " ".join(
        word if word.isdigit() else word[:3] for word in re.findall(r"\d+|[^\W\d_]+|[?<>]", text)
    )


def _parse(words: str, pattern: str, latest_year: int) -> date | None:
    try:
        day = datetime.strptime(f"{words} +0000", f"{pattern} %z").date()
        if "%y" in pattern:
            day = day.replace(year=latest_year - (latest_year - day.year) % 100)
    except ValueError:
        return None
    return day if day.year >= EARLIEST_YEAR else None
