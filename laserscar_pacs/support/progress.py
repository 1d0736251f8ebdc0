"""Long work says here what it is doing, and how far it has got. Nothing here prints.

The command line watches these steps (see `progress_display`). When nobody watches, as in the
node's processes and the Python API, they are not recorded.
"""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(eq=False)
class ProgressStep:
    """A piece of work that is running now. Its description never holds patient data."""

    description: str
    total: int | None = None
    done: int = 0

    def advance(self, count: int = 1) -> None:
        self.done += count


_watchers: list[list[ProgressStep]] = []


@contextmanager
def watching() -> Iterator[list[ProgressStep]]:
    """Yield a list that always holds the running steps, the outermost first."""
    _watchers.append([])
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[ProgressStep]:
    """Name the work inside the block. Call `advance` on the step if the work can be counted."""
    running = _watchers[-1] if _watchers else []
    running.append(current := ProgressStep(description, total))
    try:
        yield current
    finally:
        running.remove(current)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and count them as a step. `total` defaults to their length, if known."""
    if not _watchers:
        return iter(items)
    if total is None and isinstance(items, Sized):
        total = len(items)
    return _counted(items, description, total)


def _counted(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    with step(description, total) as current:
        for item in items:
            yield item
            current.done += 1
