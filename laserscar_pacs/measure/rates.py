"""Shares, with 95 % intervals that allow for several cases of one patient."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import mul

Z = 1.959964


@dataclass(frozen=True)
class Rate:
    """A share of cases, with its 95 % interval."""

    count: int
    """The number of cases that count."""
    of: int
    """The number of all cases."""
    share: float | None = None
    """`count` divided by `of`, or None if there is no case."""
    low: float | None = None
    """The lower end of the interval."""
    high: float | None = None
    """The upper end of the interval."""

    def __str__(self) -> str:
        if self.share is None:
            return "n/a"
        return f"{self.share:.1%} ({self.low:.1%} to {self.high:.1%}; {self.count} of {self.of})"


def rate(outcomes: Sequence[tuple[Hashable, bool]]) -> Rate:
    """Return a share with Wilson's interval, from each case's patient and whether it counts."""
    cases = Counter([patient for patient, _ in outcomes])
    return rate_by_patient(Counter([patient for patient, hit in outcomes if hit]), cases)


def rate_by_patient(hits: Mapping[Hashable, int], cases: Mapping[Hashable, int]) -> Rate:
    """Return the same from each patient's number of cases, and of those that count."""
    if not cases:
        return Rate(0, 0)
    count, total, patients = sum(hits.values()), sum(cases.values()), len(cases)
    # In whole numbers, so that rounding cannot pass for a variance.
    # It is the sum over the patients of (their hits * total - their cases * count) ** 2.
    squares = (
        total**2 * sum(map(mul, hits.values(), hits.values()))
        - 2 * total * count * sum(map(mul, hits.values(), map(cases.__getitem__, hits)))
        + count**2 * sum(map(mul, cases.values(), cases.values()))
    )
    # With no variance to learn from, assume the worst: a patient's cases all go together.
    worth = min(total, count * (total - count) * total**2 / squares) if squares else patients
    found = _wilson(count, total, worth)
    # One error must not vouch for more than none would.
    best = patients / (patients + Z**2)
    return replace(found, low=min(found.low or 0, best), high=max(found.high or 0, 1 - best))


def rate_of(count: int, total: int) -> Rate:
    """Return a share with Wilson's interval, for cases that are taken to be independent."""
    return _wilson(count, total, total) if total else Rate(0, 0)


def needed_for(limit: float) -> int:
    """Return how many patients, with no error, show that a share under 1 is at least `limit`."""
    return max(1, math.ceil(Z**2 * limit / (1 - limit)))


def kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Return Cohen's kappa of two people's answers; None if all the answers are the same."""
    first, second = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance, total = sum(first[each] * second[each] for each in first), len(pairs)
    if by_chance == total**2:
        return None
    return (total * sum(a == b for a, b in pairs) - by_chance) / (total**2 - by_chance)


def _wilson(count: int, total: int, worth: float) -> Rate:
    share = count / total
    centre = share + Z**2 / (2 * worth)
    spread = Z * math.sqrt(share * (1 - share) / worth + Z**2 / (4 * worth**2))
    low, high = ((centre + sign * spread) / (1 + Z**2 / worth) for sign in (-1, 1))
    return Rate(count, total, share, max(low, 0), min(high, 1))
