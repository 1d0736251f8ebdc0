"""The examples in the manual's pages."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def blocks(page, language):
    """The text of each block of code in this language, also inside a numbered step."""
    found = re.findall(rf"```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(each) for each in found]
