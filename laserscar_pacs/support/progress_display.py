"""Shows the running steps on standard error: a bar on a terminal, and plain lines elsewhere."""

import select
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from typing import Any, TextIO, cast

from laserscar_pacs.support.progress import ProgressStep, watching

DELAY_SECONDS = 2.0
SECONDS_BETWEEN_LINES = 30.0
SECONDS_BETWEEN_TICKS = 0.2
BAR_WIDTH = 20
ERASE_LINE = "\r\x1b[K"


class ProgressDisplay:
    """The progress of one command. It appears when the command has been silent for two seconds."""

    def __init__(
        self,
        stream: TextIO,
        steps: Sequence[ProgressStep],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._stream, self._steps, self._clock = stream, steps, clock
        self._is_terminal = stream.isatty()
        self._lock = threading.RLock()
        self._started = clock()
        self._due = self._started + DELAY_SECONDS
        self._first_seen: dict[ProgressStep, float] = {}
        self._bar_is_drawn = self._line_is_open = self._is_paused = False

    def tick(self) -> None:
        """Draw the bar again, or write a line if one is due."""
        with self._lock:
            now = self._clock()
            self._first_seen = {each: self._first_seen.get(each, now) for each in list(self._steps)}
            if now < self._due or self._is_paused or self._line_is_open:
                return
            text = self._describe(now)
            if self._is_terminal:
                self._stream.write(ERASE_LINE + text[: shutil.get_terminal_size().columns - 1])
                self._bar_is_drawn = True
            else:
                self._stream.write(text + "\n")
                self._due = now + SECONDS_BETWEEN_LINES
            self._stream.flush()

    def erase(self) -> None:
        with self._lock:
            if self._bar_is_drawn:
                self._bar_is_drawn = False
                self._stream.write(ERASE_LINE)
                self._stream.flush()

    def write_beside(self, stream: TextIO, text: str) -> int:
        """Write the command's own text to a stream that shares the display's screen or file."""
        with self._lock:
            self.erase()
            written = stream.write(text)
            if text:
                self._line_is_open = not text.endswith("\n")
                self._due = max(self._due, self._clock() + DELAY_SECONDS)
            return written

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self._is_paused = True
            self.erase()
        try:
            yield
        finally:
            self._due = self._clock() + DELAY_SECONDS
            self._is_paused = self._line_is_open = False  # the user's Enter ended the line

    def _describe(self, now: float) -> str:
        # A brief step inside a long one would only flicker.
        lasting = [each for each, seen in self._first_seen.items() if now - seen >= DELAY_SECONDS]
        shown = lasting[-1] if lasting else next(iter(self._first_seen), ProgressStep("Working"))
        text = shown.description
        if shown.total:
            filled = BAR_WIDTH * min(shown.done, shown.total) // shown.total
            bar = f" [{'#' * filled:-<{BAR_WIDTH}}]" if self._is_terminal else ":"
            text += f"{bar} {shown.done:,} of {shown.total:,}"
        elif shown.done:
            text += f": {shown.done:,} so far"
        return f"{text} ({timedelta(seconds=int(now - self._started))})"


class _SharedStream:
    """A stream that takes the bar away before anything is written to it."""

    def __init__(self, stream: TextIO, display: ProgressDisplay) -> None:
        self._stream, self._display = stream, display

    def write(self, text: str) -> int:
        return self._display.write_beside(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


_displays: list[ProgressDisplay] = []


@contextmanager
def showing_progress(clock: Callable[[], float] = time.monotonic) -> Iterator[ProgressDisplay]:
    """Show the progress of everything inside the block, even of work that names no step."""
    with ExitStack() as stack:
        display = ProgressDisplay(sys.stderr, stack.enter_context(watching()), clock)
        on_screen = sys.stderr.isatty()
        piped = sys.stdout if on_screen and not sys.stdout.isatty() else None
        if on_screen and not piped:
            stack.enter_context(redirect_stdout(cast(TextIO, _SharedStream(sys.stdout, display))))
        stack.enter_context(redirect_stderr(cast(TextIO, _SharedStream(sys.stderr, display))))
        ended = threading.Event()
        ticker = threading.Thread(target=_keep_ticking, args=(display, ended, piped), daemon=True)
        _displays.append(display)
        ticker.start()
        try:
            yield display
        finally:
            ended.set()
            ticker.join()
            _displays.pop()
            display.erase()


@contextmanager
def progress_paused() -> Iterator[None]:
    """Show nothing while the command waits for its user, or runs until it is stopped."""
    with ExitStack() as stack:
        for display in _displays:
            stack.enter_context(display.paused())
        yield


def _keep_ticking(display: ProgressDisplay, ended: threading.Event, piped: TextIO | None) -> None:
    with suppress(OSError):  # the work goes on if standard error is closed
        while not ended.wait(SECONDS_BETWEEN_TICKS):
            # A full pipe means that a pager such as `less` has the screen, and waits for its user.
            if not piped or select.select([], [piped], [], 0)[1]:
                display.tick()
