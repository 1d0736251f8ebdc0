"""What other thresholds would do: scars missed, against eyes sent to a person."""

from collections import Counter
from dataclasses import dataclass

from laserscar_pacs.jobs.analysis.graded import Graded
from laserscar_pacs.jobs.analysis.model_view import EyeJudge
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.measure.rates import Rate, rate, rate_by_patient
from laserscar_pacs.rules.triage import EyeVerdict, Thresholds
from laserscar_pacs.support.progress import track

CUTS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
CHOOSING_IS_CALIBRATING = (
    "A threshold that is chosen from this table fits these eyes better than it will fit others, "
    "so measure it again on other patients."
)


@dataclass(frozen=True)
class ThresholdRow:
    """What one value of `absent_below` would do to the graded eyes."""

    absent_below: float
    in_force: bool
    missed: Rate  # lasered eyes called absent
    to_a_person: Rate  # eyes called undetermined


def threshold_table(node: Node, graded: Graded) -> list[ThresholdRow]:
    """Judge the graded eyes again at each `absent_below`, with `present_from` as it is."""
    if not graded.eyes:
        return []
    in_force = {eye.thresholds.absent_below for eye in graded.eyes}
    highest = min(eye.thresholds.present_from for eye in graded.eyes)
    present_from = {eye.thresholds.present_from for eye in graded.eyes}
    cases = Counter(eye.patient for eye in graded.eyes)
    judge, doubt, rows = EyeJudge(node.settings.triage.protocol), EyeVerdict.UNDETERMINED, []
    cuts = sorted(each for each in {*CUTS, *in_force} if each <= highest)
    for cut in track(cuts, "Trying other thresholds"):
        tried = {upper: Thresholds(cut, upper) for upper in present_from}
        lasered, doubts, shots = [], [], None
        for eye in graded.eyes:
            if eye.study_shots is not shots:  # a study's eyes follow one another
                shots = eye.study_shots
                verdicts = judge.verdicts(shots, tried[eye.thresholds.present_from])
            said = verdicts.get(eye.side, doubt)
            if eye.lasered:
                lasered.append((eye.patient, said is EyeVerdict.ABSENT))
            if said is doubt:
                doubts.append(eye.patient)
        missed, doubted = rate(lasered), rate_by_patient(Counter(doubts), cases)
        rows.append(ThresholdRow(cut, in_force == {cut}, missed, doubted))
    return rows
