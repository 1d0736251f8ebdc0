"""Studies with one pattern share one answer, so the pattern must hold all that the rules read."""

import math
import random
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from laserscar_pacs.db.scores import FrameScore
from laserscar_pacs.db.stored_patients import dump_header
from laserscar_pacs.jobs.analysis.model_view import EyeJudge, ScoredPhotograph, StudyPhotographs
from laserscar_pacs.jobs.analysis.workload import ScoredVisit
from laserscar_pacs.jobs.pipeline.other_visits import Past
from laserscar_pacs.rules.coverage import Coverage, RetinalField
from laserscar_pacs.rules.eyes import judge_eyes
from laserscar_pacs.rules.protocol import VisitProtocol
from laserscar_pacs.rules.triage import Defect, DefectKind, Side, Thresholds
from tests.support.site import study

PROTOCOLS = [
    VisitProtocol(),
    VisitProtocol(2, False, (), True, True),
    VisitProtocol(required_fields=(RetinalField.MACULAR, RetinalField.DISC_CENTRED)),
]
THRESHOLDS = [Thresholds(0.2, 0.8), Thresholds(0.1, 0.8), Thresholds(0.5, 0.5)]
STUDY = SimpleNamespace(
    id=1, patient_key="P1", header=dump_header(study()), first_received_at=datetime.now(UTC)
)


def photographs(chance):
    """Mostly ordinary ones, so that many studies differ in only one respect."""

    def usually(usual, *others):
        return usual if chance.random() < 0.88 else chance.choice(others)

    def shot(number, side):
        place = chance.random(), chance.random()
        coverage = Coverage(
            usually(RetinalField.MACULAR, *RetinalField), place, usually(place, None)
        )
        score = FrameScore(
            1,
            usually(None, *(Defect(kind, "") for kind in DefectKind)),
            usually(chance.random() / 8, 0.1, 0.2, 0.5, 0.8, 0.9, None, math.nan),
            ceiling=usually(None, 0.15, 0.2, 0.9, math.nan),
            coverage=usually(coverage, None),
            sketch=chance.choice([chance.randbytes(32).hex()] * 4 + ["f" * 64, None]),
        )
        side, document = usually(Side(side), *Side), usually(False, True)
        other_eye = side is not Side.UNKNOWN and usually(False, True)
        return ScoredPhotograph(number, 1, "", side, "", document, score, other_eye)

    return StudyPhotographs(map(shot, range(3), chance.choice(["U", "RR", "RL", "RLL"])))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_remembered_answer_is_what_the_rules_give(protocol):
    chance, judge, costs = random.Random(0), EyeJudge(protocol), defaultdict(list)
    for _ in range(2500):
        shots, thresholds = photographs(chance), chance.choice(THRESHOLDS)
        eyes = judge_eyes([(s.side, s.finding(thresholds, protocol)) for s in shots], protocol)
        assert judge.verdicts(shots, thresholds) == {s: eye.verdict for s, eye in eyes.items()}
        visit = ScoredVisit(STUDY, shots, thresholds, Past())
        costs[shots.pattern(thresholds)].append(visit.cost(protocol))
    assert all(len(set(each)) == 1 for each in costs.values())
    assert len(costs) < 1500
