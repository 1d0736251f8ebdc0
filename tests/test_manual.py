import re
from pathlib import Path

import pytest

from tests.support.command import laserscar

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_their_options(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
    for words, rest in re.findall(
        r"^laserscar ([a-z -]+?)( (?:--|[^a-z]).*)?$", text, re.MULTILINE
    ):
        shown = laserscar(*words.split()[:2], "--help")
        options = re.findall(r" (--[a-z-]+)", rest.partition("#")[0])
        assert shown.code == 0 and all(option in shown.out for option in options), words


def test_each_hazard_names_a_real_test():
    sources = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/reference/hazards.md").read_text())
    assert named and [name for name in named if f"def {name}(" not in sources] == []


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_guides_to_the_code_name_real_files(page):
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / page).read_text())
    homes = [ROOT, ROOT / "laserscar_pacs", ROOT / "training/laserscar_training"]
    assert paths and [p for p in paths if not any((home / p).exists() for home in homes)] == []
