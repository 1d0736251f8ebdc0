"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 30

# Under torchrun only the first process speaks.
_console = Console(stderr=True, quiet=os.environ.get("RANK", "0") != "0")


def say(message: str) -> None:
    _console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    if _console.is_terminal:
        yield from rich.progress.track(items, description, total, console=_console, transient=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            say(f"{description}: {done} of {total}")
            last_line = time.monotonic()
        yield item
