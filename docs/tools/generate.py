"""Rewrite the generated parts of the manual from the code: `make reference`.

A page marks such a part with `<!-- generated: NAME -->` and `<!-- end -->`. NAME is a function in
`interfaces.py` or `tables.py`, which yields the part's paragraphs.
"""

import re

from docs.tools import interfaces, tables
from docs.tools.markdown import DOCS

PART = re.compile(r"<!-- generated: (\w+) -->.*?<!-- end -->", re.DOTALL)


def regenerated(page: str) -> str:
    def fill(part: re.Match[str]) -> str:
        write = (vars(interfaces) | vars(tables))[part[1]]
        return "\n\n".join([f"<!-- generated: {part[1]} -->", *write(), "<!-- end -->"])

    return PART.sub(fill, page)


if __name__ == "__main__":
    for file in DOCS.rglob("*.md"):
        file.write_text(regenerated(file.read_text()))
