"""The manual's pages agree with the code."""

import ast
import re
import shlex
import tomllib
from dataclasses import replace

import pytest
import typer.main
from sqlalchemy import inspect

from docs.tools import generate, interfaces
from laserscar_pacs.cli.app import app
from laserscar_pacs.config import Settings, TriageSettings
from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.rules.coverage import Coverage, RetinalField
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.reviewing import Image, Review
from laserscar_pacs.rules.triage import (
    Defect,
    DefectKind,
    EyeVerdict,
    Side,
    Thresholds,
    choose_pathway,
    judge_image,
)
from laserscar_pacs.rules.visit import Visit, decide_eyes
from tests.support.manual import DOCS, ROOT, blocks

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
COMMANDS = typer.main.get_command(app)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def rows(text):
    lines = (line for line in text.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


@each_page
def test_links_work_on_a_git_host_too(page):
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


@each_page
def test_each_command_that_is_named_exists_with_its_options(page):
    text = page.read_text()
    inline = re.findall(r"`laserscar ([a-z][^`]*)`", text)
    for line in [*inline, *re.findall(r"^[ $]*laserscar ([a-z].*)", text, re.MULTILINE)]:
        command, words = COMMANDS, shlex.split(line, comments=True)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_each_example_of_settings_is_valid():
    pages = set(DOCS.rglob("*.md")) - {DOCS / "reference/training.md"}  # its example is a recipe
    examples = [tomllib.loads(each) for page in pages for each in blocks(page, "toml")]
    assert len(examples) > 10
    for values in examples:
        assert Settings.model_validate(values).model_fields_set == set(values)


def test_the_generated_parts_are_current():
    stale = [p.name for p in PAGES if generate.regenerated(p.read_text()) != p.read_text()]
    assert stale == [], "run: make reference"


def test_every_column_of_every_view_is_described(sqlite_site):
    database = inspect(sqlite_site.database.engine)
    columns = {v: {c["name"] for c in database.get_columns(v)} for v in database.get_view_names()}
    assert columns == {v: set(row.__dataclass_fields__) for v, row in interfaces.VIEWS.items()}


def test_the_list_of_problems_is_that_of_the_code():
    sources = [file.read_text() for file in ROOT.glob("laserscar_pacs/**/*.py")]
    sources = [each for each in sources if re.search(r"\bProblem\(", each)]
    named = {
        node.args[0].value
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Problem"
        if isinstance(node.args[0], ast.Constant)
    }
    table = rows((DOCS / "reference/problems.md").read_text())
    listed = {kind for row in table for kind in re.findall(r"`(\w+)`", row[0])}
    assert named and named <= listed
    assert [kind for kind in listed if f'"{kind}"' not in "".join(sources)] == []


def test_each_hazards_control_has_real_tests():
    log = (DOCS / "reference/hazards.md").read_text().partition("## What the site must")[0]
    tests = tomllib.loads((ROOT / "tests/manual/hazards.toml").read_text())
    assert [cause for cause, _ in rows(log) if cause != "Cause"] == list(tests)
    sources = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    assert all(tests.values())
    assert [n for names in tests.values() for n in names if f"def {n}(" not in sources] == []


def images_of(side, text):
    """Read an example's images, such as "0.02, too dark and 0.03"."""
    for number, image in enumerate(text.split(" and ")):
        score, _, note = image.partition(", ")
        if score == "a damaged file":
            scored = FrameScore(1, Defect(DefectKind.DAMAGED, score), None)
        else:
            defect = Defect(DefectKind.DARK, note) if note == "too dark" else None
            scored = FrameScore(1, defect, float(score))
        coverage = Coverage(RetinalField.MACULAR, macula=(0.5, 0.5))
        if note == "no macula":
            coverage = Coverage(RetinalField.OTHER)
        finding = replace(judge_image(scored, Thresholds(0.2, 0.8)), coverage=coverage)
        yield Image(f"{side}{number}", side, finding)


@pytest.mark.parametrize(
    "example", rows((DOCS / "explanation/triage.md").read_text())[1:], ids=" | ".join
)
def test_each_worked_example_follows_the_rules(example):
    right, left, earlier, *expected = example
    patient = StudyHeader("", "P1", study_date="20260301")
    visit = Visit(patient, [*images_of(Side.RIGHT, right), *images_of(Side.LEFT, left)])
    others = []
    if earlier:
        confirmed = Review(EyeVerdict.PRESENT, frozenset({"L0"}), of_whole_eye=True)
        reviews = [confirmed] if earlier.endswith("confirmed by a grader") else []
        header = replace(patient, study_date="20250301")
        others = [Visit(header, list(images_of(Side.LEFT, earlier)), reviews)]
    eyes = decide_eyes(visit, others, (), protocol=TriageSettings().protocol)
    verdicts = [eye.verdict for eye in eyes]
    assert [f"`{each}`" for each in (*verdicts, choose_pathway(verdicts))] == expected


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_guides_to_the_code_name_real_files(page):
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / page).read_text())
    homes = [ROOT, ROOT / "laserscar_pacs", ROOT / "training/laserscar_training"]
    assert paths and [p for p in paths if not any((home / p).exists() for home in homes)] == []
