"""Fields, copies, widefield and a site's protocol: worked examples, then the principle."""

import hashlib
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.rules.coverage import RetinalField
from laserscar_pacs.rules.eyes import judge_eyes
from laserscar_pacs.rules.header import StudyHeader
from laserscar_pacs.rules.history import Treatment
from laserscar_pacs.rules.protocol import (
    DEFAULT_PROTOCOL,
    MOST_BITS_BETWEEN_COPIES,
    Shortfall,
    VisitProtocol,
    still_needed,
)
from laserscar_pacs.rules.reviewing import Image, Review
from laserscar_pacs.rules.triage import (
    Defect,
    DefectKind,
    EyeVerdict,
    ImageVerdict,
    Side,
    Thresholds,
    judge_image,
)
from laserscar_pacs.rules.visit import Visit, decide_eyes
from tests.rules.test_visit import assert_no_nearer_to_absent, whole_eye, written
from tests.support.fields import COVERAGES

MACULAR, DISC, OTHER, WIDE = RetinalField
STATES = {
    "clear": (0, None),
    "faint": (0.5, None),
    "scars": (1, None),
    "dark": (0, DefectKind.DARK),
    "dim_scars": (1, DefectKind.DARK),
    "iris": (0, DefectKind.NOT_RETINA),
    "broken": (0, DefectKind.DAMAGED),
    "grainy_scars": (1, DefectKind.NOISY),
    "false": (0, DefectKind.DISTORTED),
    "false_scars": (1, DefectKind.DISTORTED),
}
DEFAULT = DEFAULT_PROTOCOL
TWO = VisitProtocol(min_gradable_images=2)
FIELDS = VisitProtocol(required_fields=(MACULAR, DISC))
BOTH = VisitProtocol(expect_both_eyes=True)
LEAVE_OUT = VisitProtocol(leave_out_unjudged_widefield=True)
HEADER = StudyHeader("", "P1", study_date="20260105")


def score(field, state, picture, changed_bits=0):
    """The field "old" is any photograph under a model that cannot tell fields apart."""
    probability, kind = STATES[state]
    bits = int(hashlib.sha256(str(picture).encode()).hexdigest(), 16) ^ (2**changed_bits - 1)
    defect = kind and Defect(kind, state)
    return FrameScore(1, defect, probability, sketch=f"{bits:064x}", coverage=COVERAGES.get(field))


def photographs(scores, protocol):
    leave_out = protocol.leave_out_unjudged_widefield
    images = [
        Image(
            str(n),
            side,
            judge_image(s, Thresholds(0.2, 0.8), leave_out_unjudged_widefield=leave_out),
        )
        for n, (side, s) in enumerate(scores)
    ]
    return [image for image in images if image.finding.verdict is not ImageVerdict.SKIPPED]


def visit(text, protocol):
    """ "L:disc:dark" is an image, "L:disc:clear:a" one of the copies "a", "L=absent" a review."""
    scores, said = [], []
    for number, word in enumerate(text.split()):
        if word[1] == "=":
            said.append((Side(word[0]), word[2:]))
        else:
            side, field, state, picture = [*word.split(":"), None, None][:4]
            scores.append((Side(side), score(field, state or "clear", picture or number)))
    images = photographs(scores, protocol)
    return Visit(HEADER, images, [whole_eye(images, *each) for each in said])


def decide(text, protocol=DEFAULT, treatments=()):
    return decide_eyes(visit(text, protocol), [], treatments, protocol=protocol)


@pytest.mark.parametrize(
    ("text", "protocol", "eyes"),
    [
        # The macula.
        ("L:macular", DEFAULT, "L:absent"),
        ("L:disc", DEFAULT, "L:absent"),
        ("L:nasal", DEFAULT, "L:undetermined?"),
        ("L:macular:dark L:periphery", DEFAULT, "L:undetermined?"),
        ("L:macular:dark L:macular L:periphery", DEFAULT, "L:absent"),
        ("L:periphery:scars", DEFAULT, "L:present"),
        ("L:periphery", VisitProtocol(require_macula=False), "L:absent"),
        ("L:periphery L=absent", DEFAULT, "L:absent"),
        ("L:periphery L=undetermined", DEFAULT, "L:undetermined"),
        ("R:macular L:macular U:periphery", DEFAULT, "R:absent L:absent"),
        ("R:macular U:periphery", DEFAULT, "R:absent U:undetermined?"),
        ("L:periphery U:macular", DEFAULT, "L:undetermined? U:absent"),
        ("U:macular U:disc U:wide", DEFAULT, "U:absent"),
        ("U:macular U:periphery", DEFAULT, "U:undetermined?"),
        ("U:macular U:disc", FIELDS, "U:undetermined?"),
        # Copies.
        ("L:macular L:macular", TWO, "L:absent"),
        ("L:macular L:periphery", TWO, "L:absent"),
        ("L:macular:clear:a L:macular:clear:a", TWO, "L:undetermined?"),
        ("L:old:clear:a L:old:clear:a", TWO, "L:undetermined?"),
        ("L:macular:clear:a L:disc:clear:a", FIELDS, "L:undetermined?"),
        ("L:macular:clear:a L:macular:scars:a", TWO, "L:present"),
        # Stated fields.
        ("L:macular L:nasal", FIELDS, "L:absent"),
        ("L:macular L:macular", FIELDS, "L:undetermined?"),
        ("L:macular L:disc:dark", FIELDS, "L:undetermined?"),
        ("L:macular L=absent", FIELDS, "L:absent"),
        ("L:macular:scars", FIELDS, "L:present?"),
        ("L:macular:scars L=present", FIELDS, "L:present"),
        ("L:macular L:periphery", VisitProtocol(required_fields=(OTHER,) * 2), "L:undetermined?"),
        ("L:macular L:wide", VisitProtocol(required_fields=(WIDE,)), "L:absent"),
        ("R:macular R:disc L:macular L:disc U:macular", FIELDS, "R:absent L:absent U:absent"),
        # An older model.
        ("L:old", DEFAULT, "L:absent"),
        ("L:old L:old", FIELDS, "L:absent"),
        ("L:old", FIELDS, "L:undetermined?"),
        # Both eyes.
        ("R:macular L:macular", BOTH, "R:absent L:absent"),
        ("R:macular", BOTH, "R:undetermined?"),
        ("R:macular R=absent", BOTH, "R:absent"),
        ("R:macular:scars", BOTH, "R:present?"),
        ("R:macular U:macular", BOTH, "R:undetermined? U:undetermined?"),
        ("R:macular L:macular:dark", BOTH, "R:undetermined? L:undetermined?"),
        ("R:macular L:macular:dark L=absent", BOTH, "R:absent L:absent"),
        ("R:macular:clear:a L:macular:clear:a", BOTH, "R:undetermined? L:undetermined?"),
        # Widefield.
        ("L:wide", DEFAULT, "L:undetermined?"),
        ("L:wide", VisitProtocol(require_macula=False), "L:undetermined?"),
        ("L:wide L:periphery", DEFAULT, "L:undetermined?"),
        ("L:wide L:macular", DEFAULT, "L:absent"),
        ("L:wide:clear:a L:macular:clear:a", DEFAULT, "L:absent"),
        ("L:wide L:macular", TWO, "L:undetermined?"),
        ("R:macular L:macular U:wide", DEFAULT, "R:absent L:absent"),
        ("L:wide:scars L:macular", DEFAULT, "L:present"),
        ("L:wide:faint L:macular", DEFAULT, "L:undetermined?"),
        ("L:wide:dark L:macular", DEFAULT, "L:undetermined?"),
        ("L:wide:iris L:macular", DEFAULT, "L:undetermined?"),
        ("L:wide:false L:macular", DEFAULT, "L:undetermined?"),
        ("L:wide:false L:macular L=absent", DEFAULT, "L:absent"),
        ("L:macular U:wide:dark", DEFAULT, "L:undetermined? U:undetermined?"),
        ("L:wide:dark L:macular", LEAVE_OUT, "L:absent"),
        ("L:wide:false_scars L:macular", LEAVE_OUT, "L:absent"),
        ("L:wide:scars L:macular", LEAVE_OUT, "L:present"),
        ("L:wide:faint L:macular", LEAVE_OUT, "L:undetermined?"),
        ("L:wide:broken L:macular", LEAVE_OUT, "L:undetermined?"),
        ("L:wide:grainy_scars L:macular", LEAVE_OUT, "L:undetermined?"),
        ("L:macular:false L:macular", LEAVE_OUT, "L:undetermined?"),
    ],
)
def test_worked_examples(text, protocol, eyes):
    assert written(decide(text, protocol)) == eyes


@pytest.mark.parametrize(
    ("text", "protocol", "reason"),
    [
        ("L:macular:dark L:periphery", DEFAULT, "no gradable image shows the macula: dark"),
        ("L:wide", DEFAULT, "a widefield picture alone cannot rule out laser scars"),
        (
            "L:macular:clear:a L:macular:clear:a",
            TWO,
            "only 1 of 2 needed images is gradable, since copies count once",
        ),
        (
            "L:macular",
            replace(FIELDS, expect_both_eyes=True),
            "no laser scars in 1 gradable image; the visit lacks a gradable photograph centred "
            "on the optic disc and a gradable photograph of the right eye",
        ),
    ],
)
def test_the_reason_says_what_is_missing(text, protocol, reason):
    assert decide(text, protocol)[0].reason == reason


@pytest.mark.parametrize(
    ("protocol", "eyes"), [(DEFAULT, "L:present"), (FIELDS, "L:present?")], ids=["none", "stated"]
)
def test_a_treated_eye_waits_only_for_a_protocol_that_the_site_states(protocol, eyes):
    assert written(decide("L:periphery", protocol, [Treatment(Side.LEFT, None)])) == eyes


@pytest.mark.parametrize(("fields", "verdict"), [("periphery", "undetermined"), ("disc", "absent")])
def test_clearing_one_image_does_not_change_which_field_it_is(fields, verdict):
    doubted = visit(f"L:{fields}:faint", DEFAULT)
    cleared = replace(doubted, reviews=[Review(EyeVerdict.ABSENT, frozenset("0"), False)])
    assert decide_eyes(cleared, [], [], protocol=DEFAULT)[0].verdict == verdict


@pytest.mark.parametrize(("bits", "verdict"), [(0, "undetermined"), (1, "absent")])
def test_how_alike_two_copies_are(bits, verdict):
    pair = [score("macular", "clear", "a", n) for n in (0, MOST_BITS_BETWEEN_COPIES + bits)]
    images = photographs([(Side.LEFT, each) for each in pair], TWO)
    assert decide_eyes(Visit(HEADER, images), [], [], protocol=TWO)[0].verdict == verdict


@pytest.mark.parametrize(
    ("text", "protocol", "needed"),
    [
        ("R:macular L:macular:faint U:macular:iris", DEFAULT, {}),
        ("R:macular L:nasal", DEFAULT, {"L": ["a gradable photograph that shows the macula"]}),
        ("L:macular:dim_scars", DEFAULT, {"L": ["a gradable photograph that shows the macula"]}),
        ("U:disc", FIELDS, {"U": ["a gradable photograph centred on the macula"]}),
        ("L:old", VisitProtocol(3), {"L": ["2 gradable photographs of any field"]}),
        (
            "R:macular R:disc",
            replace(FIELDS, expect_both_eyes=True, min_gradable_images=2),
            {
                "L": [
                    "a gradable photograph centred on the macula",
                    "a gradable photograph centred on the optic disc",
                ]
            },
        ),
    ],
)
def test_what_is_still_needed(text, protocol, needed):
    images = [(image.side, image.finding) for image in visit(text, protocol).images]
    assert {side: lacks.phrases for side, lacks in still_needed(images, protocol).items()} == needed
    assert not Shortfall()


seeded = settings(max_examples=300)
sides = st.sampled_from([Side.RIGHT, Side.LEFT] * 2 + [Side.UNKNOWN])
fields = st.sampled_from(["macular", "macular", *COVERAGES])
protocols = st.builds(
    VisitProtocol,
    st.sampled_from([1, 1, 2]),
    st.booleans(),
    st.sampled_from([(), (), (MACULAR,), (MACULAR, DISC), (WIDE,)]),
    st.booleans(),
    st.booleans(),
)


@st.composite
def visits(draw):
    """Each image's side and score. An eye may hold copies, and the model may be an older one."""
    is_older, scores = draw(st.sampled_from([False, False, False, True])), []
    for _ in range(draw(st.integers(1, 6))):
        side, field = draw(sides), draw(fields)
        state = draw(st.sampled_from(["clear"] * 15 + list(STATES)))
        if is_older:
            field, state = ("wide", "false") if field == "wide" else ("old", state)
        scores.append((side, score(field, state, (side, field, draw(st.integers(0, 1))))))
    return scores


def judged(scores, protocol):
    return decide_eyes(Visit(HEADER, photographs(scores, protocol)), [], [], protocol=protocol)


@seeded
@given(visits(), protocols, st.data())
def test_damage_a_blank_side_or_an_unjudged_picture_clears_no_eye(scores, protocol, data):
    after, number = list(scores), data.draw(st.integers(0, len(scores) - 1))
    side, chosen = scores[number]
    how = data.draw(st.sampled_from(["damage", "degrade", "side", "add"]))
    if how == "damage":
        after[number] = side, FrameScore(1, Defect(DefectKind.UNDECODABLE, "why"))
    elif how == "degrade" and chosen.probability == 0 and not chosen.defect:
        after[number] = side, replace(chosen, defect=Defect(DefectKind.BLURRED, "why"))
    elif how == "side":
        after[number] = Side.UNKNOWN, chosen
        # The stated limit: images of unknown side are counted together, and widefield blocks none.
        assume(protocol.min_gradable_images == 1)
        assume(all(each.coverage != COVERAGES["wide"] or each.defect for _, each in scores))
    else:
        state = data.draw(st.sampled_from([s for s, (p, kind) in STATES.items() if kind and not p]))
        after.append((data.draw(sides), score(data.draw(fields), state, "added")))
    assert_no_nearer_to_absent(judged(scores, protocol), judged(after, protocol))


@seeded
@given(visits(), protocols, st.data())
def test_a_copy_and_the_order_change_no_verdict(scores, protocol, data):
    side, original = data.draw(st.sampled_from(scores))
    again = int(original.sketch, 16) ^ (2 ** data.draw(st.integers(0, 30)) - 1)
    more = [*scores, (side, replace(original, sketch=f"{again:064x}"))]
    after = judged(data.draw(st.permutations(more)), protocol)
    assert written(after) == written(judged(scores, protocol))


@seeded
@given(visits(), protocols, st.sampled_from(["clear", "scars"]))
def test_widefield_finds_scars_and_neither_clears_nor_blocks(scores, protocol, state):
    protocol = replace(protocol, expect_both_eyes=False, required_fields=())
    before = judged(scores, protocol)
    for eye in (each for each in before if each.side is not Side.UNKNOWN):
        after = judged([*scores, (eye.side, score("wide", state, "added"))], protocol)
        [verdict] = [each.verdict for each in after if each.side is eye.side]
        assert verdict == ("present" if state == "scars" else eye.verdict)


@seeded
@given(visits(), protocols)
def test_a_named_eye_is_absent_only_if_it_needs_nothing(scores, protocol):
    images = [(image.side, image.finding) for image in photographs(scores, protocol)]
    needed = still_needed(images, protocol)
    for side, eye in judge_eyes(images, protocol).items():
        if eye.verdict is EyeVerdict.ABSENT and side is not Side.UNKNOWN:
            assert side not in needed
            clear = [f for its, f in images if its is side and f.verdict is ImageVerdict.ABSENT]
            sees = any(each.shows_macula or each.coverage is None for each in clear)
            assert sees or not protocol.require_macula


@seeded
@given(visits(), protocols, st.sampled_from([0, 0.5, 1]))
def test_what_is_still_needed_says_nothing_of_scars(scores, protocol, probability):
    def needed(scored):
        return still_needed([(i.side, i.finding) for i in photographs(scored, protocol)], protocol)

    protocol = replace(protocol, leave_out_unjudged_widefield=False)
    assert needed([(side, replace(s, probability=probability)) for side, s in scores]) == needed(
        scores
    )


@seeded
@given(visits(), protocols, st.sampled_from(EyeVerdict))
def test_a_persons_review_settles_any_visit(scores, protocol, verdict):
    images = photographs(scores, protocol)
    reviews = [whole_eye(images, side, verdict) for side in {image.side for image in images}]
    eyes = decide_eyes(Visit(HEADER, images, reviews), [], [], protocol=protocol)
    assert all(eye.verdict is verdict and not (eye.awaits_review or eye.missing) for eye in eyes)
