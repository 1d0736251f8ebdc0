"""The benchmark of a large site times everything that a user can wait for."""

import re
import sys

from benchmarks.scale.__main__ import main
from benchmarks.scale.cases import CASES, NOT_TIMED
from benchmarks.scale.surface import everything, subject_of


def test_every_command_route_and_call_is_timed_or_has_a_reason():
    subjects = everything()
    timed = {subject_of(case.name, subjects) for case in CASES}
    assert {"stats", "patients import", "GET /operations", "Results.images"} <= subjects
    assert subjects - timed == set(NOT_TIMED)


def test_each_case_has_a_name_of_its_own():
    assert len({case.name for case in CASES}) == len(CASES)


def test_it_builds_a_site_and_times_cases_on_it(tmp_path, monkeypatch, capsys):
    cases = ["^stats$", "GET /operations$", "^grades undo", "POST /studies/.*/reviews"]
    options = ["--images", "1000", "--database", "sqlite", "--folder", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["scale", *cases, *options])
    assert main() == 0
    assert len(re.findall(r"^\| `.*` \| \d+\.\d+", capsys.readouterr().out, re.MULTILINE)) == 4
