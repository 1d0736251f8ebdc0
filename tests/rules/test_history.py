from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as st

from laserscar_pacs.rules.history import Moment, Sighting, Treatment, with_history
from laserscar_pacs.rules.reviewing import Decider, Eye, Image, Review, review_eyes
from laserscar_pacs.rules.triage import EyeVerdict, ImageFinding, ImageVerdict, Side, judge_study

quick = settings(max_examples=150)

days = st.none() | st.dates(date(2026, 1, 1), date(2026, 1, 4))
moments = st.builds(Moment, days, st.sampled_from(["", "090000", "150000"]))
verdicts, sides = st.sampled_from(EyeVerdict), st.sampled_from(Side)
deciders = st.sampled_from([Decider.MODEL, Decider.PERSON])
eyes = st.builds(Eye, sides, verdicts, st.just(""), deciders, verdicts)
sightings = st.lists(st.builds(Sighting, moments, eyes), max_size=4)
treatments = st.lists(st.builds(Treatment, sides, days), max_size=2)
photographs = st.lists(
    st.tuples(sides, st.sampled_from(list(ImageVerdict)[:4])), min_size=1, max_size=5
).map(lambda each: [Image(str(n), s, ImageFinding(v, "")) for n, (s, v) in enumerate(each)])

CONCERN = [EyeVerdict.ABSENT, EyeVerdict.UNDETERMINED, EyeVerdict.PRESENT]


@quick
@given(eyes, moments, sightings, treatments)
def test_history_never_clears_an_eye_and_its_order_is_no_matter(eye, when, seen, treated):
    after = with_history(eye, when, seen, treated)
    assert CONCERN.index(after.verdict) >= CONCERN.index(eye.verdict)
    assert after == with_history(eye, when, seen[::-1], treated[::-1])


@quick
@given(eyes, moments, sightings)
def test_later_visits_other_eyes_and_unknown_sides_change_nothing(eye, when, seen):
    idle = [
        each
        for each in seen
        if when.precedes(each.when) or each.eye.side is not eye.side or eye.side is Side.UNKNOWN
    ]
    assert with_history(eye, when, idle, []) == eye


@quick
@given(photographs, st.integers(1, 2))
def test_with_no_review_the_plain_rules_hold(images, needed):
    plain = judge_study([(image.side, image.finding) for image in images], needed)
    reviewed = review_eyes(images, [], needed)
    assert [(e.side, e.verdict) for e in reviewed] == [(e.side, e.verdict) for e in plain.eyes]


@quick
@given(photographs, st.lists(verdicts, min_size=1, max_size=3), st.integers(1, 2))
def test_the_latest_review_of_a_whole_eye_stands(images, said, needed):
    side = images[0].side
    keys = frozenset(image.key for image in images if image.side is side)
    found = review_eyes(images, [Review(verdict, keys, True) for verdict in said], needed)
    assert all(eye.verdict is said[-1] for eye in found if eye.side is side)


@quick
@given(photographs, st.sampled_from([ImageVerdict.PRESENT, ImageVerdict.UNCERTAIN]))
def test_a_review_does_not_clear_an_image_that_was_not_shown(images, verdict):
    cleared = Review(EyeVerdict.ABSENT, frozenset(image.key for image in images), True)
    late = Image("late", images[0].side, ImageFinding(verdict, ""))
    [eye] = [e for e in review_eyes([*images, late], [cleared], 1) if e.side is late.side]
    assert eye.verdict is not EyeVerdict.ABSENT


@quick
@given(photographs, st.booleans())
def test_failing_to_judge_suspected_scars_never_clears_them(images, cleared_before):
    side = images[0].side
    suspect = Image("suspect", side, ImageFinding(ImageVerdict.PRESENT, ""))
    keys = frozenset(image.key for image in [*images, suspect] if image.side is side)
    reviews = [Review(EyeVerdict.ABSENT, keys, True)] * cleared_before
    reviews.append(Review(EyeVerdict.UNDETERMINED, frozenset(["suspect"]), False))
    [eye] = [each for each in review_eyes([*images, suspect], reviews, 1) if each.side is side]
    assert eye.verdict is not EyeVerdict.ABSENT
