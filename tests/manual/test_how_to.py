"""Run each page's `console` examples in order, and compare their output with the page.

A command that shows no output must only succeed. A last line of "..." stands for the rest of the
output. Numbers may differ. With `--pin`, the test writes today's output into the page instead.
"""

import re
import shlex
import textwrap

import pytest

from tests.manual.examples import Example
from tests.support.manual import DOCS, blocks

PAGES = [page for page in sorted(DOCS.rglob("*.md")) if blocks(page, "console")]
STEP = re.compile(r"^( *)\$ (.*)\n((?:(?! *(?:\$ |```)).*\n)*)", re.MULTILINE)


def without_numbers(text):
    return re.sub(r"\b[\da-f]{8,}\b|\d+(\.\d+)*|[-─]{2,}", "#", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS)))
def test_the_commands_work_and_print_what_the_page_shows(page, example, request):
    pin = request.config.getoption("--pin")

    def run(step):
        indent, command, shown = step[1], step[2], step[3].splitlines()
        program, *arguments = shlex.split(command, comments=True)
        assert program == "laserscar"
        printed = example.run(arguments).strip().splitlines()
        if not shown:
            return step[0]
        if shown[-1].strip() == "...":
            printed = [*printed[: len(shown) - 1], "..."]
        output = textwrap.indent("".join(f"{line.rstrip()}\n" for line in printed), indent)
        assert pin or without_numbers(output) == without_numbers(step[3]), f"{command}\n{output}"
        return f"{indent}$ {command}\n{output}"

    example.prepare(page.stem)
    text = STEP.sub(run, page.read_text())
    if pin:
        page.write_text(text)


@pytest.fixture
def example(sqlite_site, pacs, monkeypatch):
    with Example(sqlite_site, pacs, monkeypatch) as example:
        yield example
