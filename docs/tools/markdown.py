"""Turn docstrings and rows into Markdown."""

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

DOCS = Path(__file__).parents[1]


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def code(*texts: object) -> str:
    return ", ".join(f"`{text}`" for text in texts)


def prose(text: str | None) -> str:
    """Return a docstring as Markdown, with its options as code and the manual's pages as links."""

    def link(named: re.Match[str]) -> str:
        title = (DOCS / named[1]).read_text().partition("\n")[0].removeprefix("# ")
        return f"[{title}](../{named[1]}{named[2] or ''})"

    if not text:
        raise ValueError("something that the reference lists has no description")
    paragraphs = (" ".join(each.split()) for each in inspect.cleandoc(text).split("\n\n"))
    text = re.sub(
        r"(`[^`]*`)|(--[a-z][a-z-]+)", lambda m: m[1] or code(m[2]), "\n\n".join(paragraphs)
    )
    return re.sub(r"docs/([\w/-]+\.md)(#[\w-]+)?", link, text)


def field_text(kind: type, name: str) -> str:
    """Return the docstring that stands under a field, in its class or in a base class."""
    for each in kind.__mro__:
        if each.__module__.startswith("laserscar") and name in _field_docstrings(each):
            return prose(_field_docstrings(each)[name])
    raise ValueError(f"{kind.__name__}.{name} needs a docstring under it, for the reference")


@cache
def _field_docstrings(kind: type) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(kind)).body
    found = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                found[name] = text
    return found
