import contextlib
import io
import os
import pty
import subprocess
import sys

import pytest

from laserscar_pacs.support import progress_display
from laserscar_pacs.support.progress import step, track, watching
from laserscar_pacs.support.progress_display import ERASE_LINE, progress_paused, showing_progress


class Screen(io.StringIO):
    def isatty(self):
        return True


class Watched:
    """A display whose clock and ticks belong to the test."""

    def __init__(self, stack, out, err):
        self.now, self.out, self.err = 0.0, out, err
        stack.enter_context(contextlib.redirect_stdout(out))
        stack.enter_context(contextlib.redirect_stderr(err))
        self.display = stack.enter_context(showing_progress(lambda: self.now))

    def after(self, seconds):
        """Return what the display writes when this much time has passed."""
        before = len(self.err.getvalue())
        self.now += seconds
        self.display.tick()
        return self.err.getvalue()[before:]


@pytest.fixture
def watched(monkeypatch):
    monkeypatch.setattr(progress_display, "SECONDS_BETWEEN_TICKS", 3600)

    @contextlib.contextmanager
    def watch(out, err):
        with contextlib.ExitStack() as stack:
            yield Watched(stack, out, err)

    return watch


def test_items_pass_untouched_when_nobody_watches():
    items = iter([1, 2])
    assert track(items, "Counting") is items


def test_a_step_ends_when_its_loop_is_left_or_fails():
    with watching() as steps:
        for _ in track([1, 2, 3], "Counting"):
            assert [(each.description, each.total) for each in steps] == [("Counting", 3)]
            break
        with pytest.raises(KeyError), step("Failing"):
            raise KeyError
        assert steps == []


def test_a_log_gets_a_line_after_two_seconds_and_then_seldom(watched):
    with watched(io.StringIO(), io.StringIO()) as shown, step("Reading rows", 5000) as reading:
        assert shown.after(1.9) == ""
        reading.advance(1200)
        print("a row")
        assert shown.after(0.2) == "Reading rows: 1,200 of 5,000 (0:00:02)\n"
        assert shown.after(29) == ""
        assert shown.after(2) == "Reading rows: 1,200 of 5,000 (0:00:33)\n"
    assert shown.out.getvalue() == "a row\n"


def test_work_with_no_step_or_no_total_is_shown_too(watched):
    with watched(io.StringIO(), io.StringIO()) as shown:
        assert shown.after(2) == "Working (0:00:02)\n"
        lines = [shown.after(30) for _ in track(iter("ab"), "Listing files")]
    assert lines == ["Listing files (0:00:32)\n", "Listing files: 1 so far (0:01:02)\n"]


def test_an_inner_step_is_shown_only_when_it_lasts(watched):
    with watched(screen := Screen(), screen) as shown, step("Outer"):
        shown.after(2)
        with step("Inner"):
            assert "Outer" in shown.after(1)
            assert "Inner" in shown.after(2)


def test_the_bar_makes_way_for_the_commands_own_text(watched):
    with watched(screen := Screen(), screen) as shown, step("Scoring", 4) as scoring:
        scoring.advance()
        bar = ERASE_LINE + "Scoring [#####---------------] 1 of 4 (0:00:02)"
        assert shown.after(2) == bar
        print("half a line", end="")
        assert shown.after(5) == ""
        print()
        assert screen.getvalue() == bar + ERASE_LINE + "half a line\n"
        assert shown.after(1) == "" and "Scoring" in shown.after(1)
    assert screen.getvalue().endswith(ERASE_LINE)


def test_nothing_is_shown_while_the_user_is_asked(watched):
    with watched(screen := Screen(), screen) as shown:
        with progress_paused():
            assert shown.after(60) == ""
            print("Erase? ", end="", file=sys.stderr)
        assert shown.after(1) == "" and "Working" in shown.after(1)


@pytest.mark.parametrize("on_a_terminal", [True, False])
def test_a_command_that_is_stuck_in_one_call_shows_that_it_works(tmp_path, on_a_terminal):
    os.mkfifo(settings := tmp_path / "laserscar.toml")
    reader, writer = pty.openpty() if on_a_terminal else os.pipe()
    program = (
        "from laserscar_pacs.support import progress_display; progress_display.DELAY_SECONDS = 0;"
        "from laserscar_pacs.cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "--config", settings, "status", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=writer) as process:
        os.close(writer)
        shown = os.read(reader, 1000)  # the command waits for its settings meanwhile
        process.kill()
        assert process.stdout.read() == b""
    os.close(reader)
    assert shown.startswith(ERASE_LINE.encode() + b"Working" if on_a_terminal else b"Working")
