"""Get every study of a search out of an archive that cuts long answers short, perhaps silently."""

import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import median_low

LAST_SECOND = 86399
ID_CHARACTERS = string.digits + string.ascii_letters + "-_./:#"


@dataclass(frozen=True)
class Search:
    since: date | None = None
    until: date | None = None
    seconds: tuple[int, int] | None = None  # of the day, both ends included
    patient_id: str | None = None
    patient_prefix: str = ""
    accession: str | None = None


@dataclass(frozen=True)
class Found:
    study_instance_uid: str
    patient_id: str = ""
    accession: str = ""
    day: date | None = None
    second: int | None = None


@dataclass(frozen=True)
class Answer:
    studies: Sequence[Found]
    cut_short: bool  # by the archive's own word


class Searcher:
    """An answer is whole if the archive has given a longer one. Any other is asked in parts."""

    def __init__(self, ask: Callable[[Search], Answer]) -> None:
        self._ask = ask
        self._longest = 2
        self.incomplete: list[Search] = []  # cut short, and too narrow to divide

    def find_all(self, search: Search) -> list[Found]:
        return list({found.study_instance_uid: found for found in self._find(search)}.values())

    def _find(self, search: Search) -> Iterator[Found]:
        answer = self._ask(search)
        yield from answer.studies
        if len(answer.studies) < self._longest and not answer.cut_short:
            return
        self._longest = max(self._longest, len(answer.studies))
        # An archive that ignores a key would otherwise be asked about it for ever.
        obeyed = all(_fits(found, search) for found in answer.studies)
        parts = _divide(search, answer.studies) if obeyed and answer.studies else []
        if answer.cut_short and not parts:
            self.incomplete.append(search)
        for part in parts:
            yield from self._find(part)


def _divide(search: Search, sample: Sequence[Found]) -> list[Search]:
    """By date, then by time, then by the patient ID's next character."""
    days = [found.day for found in sample if found.day]
    if days and (search.since is None or search.since != search.until):
        day, one = median_low(days), timedelta(1)
        spans = [(search.since, day - one), (day, day), (day + one, search.until)]
        return [replace(search, since=a, until=b) for a, b in spans if not (a and b and a > b)]
    first, last = search.seconds or (0, LAST_SECOND)
    seconds = [found.second for found in sample if found.second is not None]
    if len(seconds) == len(sample) and first < last and not search.patient_prefix:
        second = median_low(seconds)
        ranges = [(first, second - 1), (second, second), (second + 1, last)]
        return [replace(search, seconds=(a, b)) for a, b in ranges if a <= b]
    if search.patient_id is not None:
        return []
    prefix = search.patient_prefix
    seen = {found.patient_id[len(prefix) : len(prefix) + 1] for found in sample}
    longer = sorted({*ID_CHARACTERS, *seen} - {"", "*", "?", "\\"})
    exact = [replace(search, patient_id=prefix)] if prefix else []
    return exact + [replace(search, patient_prefix=prefix + each) for each in longer]


def _fits(found: Found, search: Search) -> bool:
    first, last = search.seconds or (0, LAST_SECOND)
    return (
        (not found.day or (search.since or date.min) <= found.day <= (search.until or date.max))
        and (found.second is None or first <= found.second <= last)
        and found.patient_id.startswith(search.patient_prefix)
    )
