from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laserscar_pacs.errors import InputError
from laserscar_training.data.splits import deal, patient_groups
from laserscar_training.fitting.plan import make_plan
from laserscar_training.recipe import load_recipe
from tests.support.labelled import example

RECIPE = load_recipe("scar-map")


def cohort(size=120, **label):
    return [example(n, n // 2 % 2, patient=f"p{n // 2}", **label) for n in range(size)]


def with_splits():
    return [
        example(n, n % 2, patient=f"p{n}", split=("train", "validation", "test")[n // 12])
        for n in range(36)
    ]


def rows(examples):
    return {e.label.row for e in examples}


@settings(max_examples=50)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 15), st.integers(0, 60))), st.integers(0))
def test_no_patient_or_picture_is_ever_dealt_to_two_parts(images, seed):
    examples = [
        example(row, laser, patient=f"p{patient}", picture=f"x{picture}")
        for row, (laser, patient, picture) in enumerate(images)
    ]
    first, second = deal(examples, [0.7, 0.3], seed)
    assert sorted(e.label.row for e in first + second) == list(range(len(images)))
    assert not {e.label.patient for e in first} & {e.label.patient for e in second}
    assert not {e.pixel_fingerprint for e in first} & {e.pixel_fingerprint for e in second}


def test_folds_share_out_each_class_and_hold_each_image_out_once():
    *folds, final = make_plan(cohort(), RECIPE, 5, seed=0).rounds
    assert [sum(e.label.laser for e in fold.held_out) for fold in folds] == [12] * 5
    assert sorted(row for fold in folds for row in rows(fold.held_out)) == list(range(120))
    assert all(rows(fold.train) == set(range(120)) - rows(fold.held_out) for fold in folds)
    assert [r.delivered for r in (*folds, final)] == [False] * 5 + [True]
    assert len(final.train) == 120


def test_the_seed_decides_the_split():
    held_out = [rows(make_plan(cohort(), RECIPE, None, s).rounds[0].held_out) for s in (1, 1, 2)]
    assert held_out[0] == held_out[1] != held_out[2]


def test_the_papers_split_is_70_10_20():
    plan = make_plan(cohort(400), load_recipe("paper"), None, seed=0)
    [only] = plan.rounds
    assert (len(only.train), len(only.held_out), len(plan.test)) == (280, 40, 80)


def test_an_early_stop_never_looks_at_the_measured_fold():
    for fold in make_plan(cohort(400), load_recipe("paper"), 3, seed=0).rounds:
        assert fold.stop_on
        assert not rows(fold.stop_on) & (rows(fold.held_out) | rows(fold.train))


def test_model_labels_and_already_trained_images_are_trained_on_but_never_measured():
    examples = [*cohort(), example(200, 1, by_model=True)]
    plan = make_plan(examples, RECIPE, 3, seed=0, already_trained_on=["file-0", "picture-1"])
    assert {row for r in plan.rounds for row in rows(r.held_out)} == set(range(2, 120))
    assert {0, 1, 200} <= rows(plan.rounds[-1].train)
    assert plan.notes == [
        "Left out 1 of 121 images: model-labelled.",
        "Left out 2 of 121 images: the bundle was trained on them.",
    ]


def test_a_given_split_is_followed():
    plan = make_plan(with_splits(), RECIPE, None, seed=0)
    assert rows(plan.rounds[0].train) == set(range(12))
    assert rows(plan.test) == set(range(24, 36))


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (example(99, 1, patient="p3", split="test"), r"patient 'p3' is in train .*'99.jpg'"),
        (example(99, 1, picture="picture-3", split="test"), r"identical image .*'3.jpg'.*'99.jpg'"),
        (example(99, 0, picture="picture-3", split="train"), r"opposite labels:\s+'3.jpg'"),
        (example(99, 1), "row 99: no split"),
    ],
)
def test_a_leak_is_refused_by_name(extra, cause):
    with pytest.raises(InputError, match=cause):
        make_plan([*with_splits(), extra], RECIPE, None, seed=0)


@pytest.mark.parametrize(
    ("examples", "folds", "cause"),
    [
        (cohort(24), None, r"validation split has too few .* Try --folds"),
        (cohort(24), 4, r"fold \d has too few .* Try fewer folds"),
        (cohort(by_model=True), None, "0 lasered and 0 others.*model-labelled"),
        (with_splits(), 2, "remove the split column"),
        ([example(n, n % 2, patient="one") for n in range(40)], 2, "one patient"),
    ],
)
def test_a_split_that_would_mean_nothing_is_refused(examples, folds, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(examples, RECIPE, folds, seed=0)


def test_a_patient_who_cannot_be_measured_trains_every_fold():
    examples = [example(n, n % 2, patient=f"p{n}", by_model=n >= 40) for n in range(50)]
    examples.append(example(50, 1, patient="p1", by_model=True))
    rounds = make_plan(examples, load_recipe("shipped"), 3, 0).rounds
    times = Counter(e.label.row for round_ in rounds for e in round_.train)
    assert [times[row] for row in range(51)] == [2] * 40 + [3] * 10 + [2]


def test_a_copy_of_a_picture_stays_with_it_under_another_patients_id():
    one, other = (bytes(np.random.default_rng(seed).bytes(32)).hex() for seed in (0, 1))
    sketches = [one, other, "00" + one[2:], ""]
    examples = [replace(example(n, 0, patient=f"p{n}"), sketch=s) for n, s in enumerate(sketches)]
    assert patient_groups([*examples, example(4, 0)]) == [[0, 2], [1], [3], [4]]


def test_a_near_copy_in_another_split_is_refused():
    sketch, examples = np.random.default_rng(0).bytes(32).hex(), with_splits()
    examples[3] = replace(examples[3], sketch=sketch)
    copy = replace(example(99, 1, split="test"), sketch="00" + sketch[2:])
    with pytest.raises(InputError, match=r"near copy .* train as '3.jpg' .* test as '99.jpg'"):
        make_plan([*examples, copy], RECIPE, None, seed=0)
