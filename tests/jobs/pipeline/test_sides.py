from copy import deepcopy
from functools import partial

import pytest

from laserscar_pacs.rules.triage import Side
from tests.support.site import CLEAR, SCARRED, photograph, simple_checks, study


def test_an_image_sent_as_left_then_right_then_left_has_no_side(site):
    left = photograph(header := study(), "L", SCARRED)
    right = deepcopy(left)
    right.ImageLaterality = "R"
    for each, side in [(left, "L"), (right, "R"), (left, "U"), (right, "U")]:
        site.settle(each)
        assert site.eyes(header) == {side: "present"}
    assert [problem.kind for problem in site.problems()] == ["side_conflict"]
    site.do("studies", "set-side", left.SOPInstanceUID, "L")
    assert (site.eyes(header), site.problems()) == ({"L": "present"}, [])


@pytest.mark.parametrize(
    ("right", "left", "pathway", "awaits_review"),
    [
        (CLEAR, CLEAR, "dr_grading", False),
        (SCARRED, CLEAR, "stability_check", True),
        (CLEAR, SCARRED, "stability_check", True),
    ],
)
def test_pixels_that_contradict_a_side_that_matters(site, right, left, pathway, awaits_review):
    site.gate = partial(simple_checks, side=Side.LEFT)
    header = site.visit(right=right, left=left)
    row = site.study(header)
    assert (row["pathway"], bool(row["awaits_review"])) == (pathway, awaits_review)
    assert ("absent" in site.eyes(header).values()) != awaits_review
    images = site.rows("image")
    assert sorted((i["laterality"], i["side_from_pixels"]) for i in images) == [
        ("L", "L"),
        ("R", "L"),
    ]


def test_a_clear_eye_that_looks_like_the_treated_one_is_not_cleared(sqlite_site):
    site = sqlite_site
    site.visit(day="20250101", left=SCARRED)
    site.gate = partial(simple_checks, side=Side.LEFT)
    site.settle(image := photograph(header := study(), "R"))
    [eye] = site.rows("eye", study=header.study_instance_uid)
    assert eye["verdict"] == "undetermined" and "looks like a left eye" in eye["reason"]
    site.do("studies", "set-side", image.SOPInstanceUID, "R")
    assert site.eyes(header) == {"R": "absent"}


def test_the_check_of_sides_can_be_turned_off(sqlite_site):
    sqlite_site.restart(triage={"check_side": False})
    sqlite_site.gate = partial(simple_checks, side=Side.LEFT)
    assert sqlite_site.eyes(sqlite_site.visit(left=SCARRED)) == {"R": "absent", "L": "present"}
