"""A model with the same members reuses their logits, and says what scoring again would say."""

import threading
from collections import Counter

import numpy as np
import pytest
from sqlalchemy import select

from laserscar_pacs.db import scores, tables
from laserscar_pacs.db.states import Priority
from laserscar_pacs.db.work import queue
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.jobs.lifecycle import models
from laserscar_pacs.jobs.pipeline import score
from laserscar_pacs.jobs.pipeline.frame_scores import score_frames
from laserscar_pacs.model import backends
from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.model.manifest import Calibration, GateLimits
from laserscar_pacs.model.pooling import uncalibrated
from laserscar_pacs.rules.triage import Side, Thresholds
from laserscar_training.evaluation import early_exit
from tests.support.bundles import write_tiny_bundle
from tests.support.site import painted, photograph, study

PAINTED = (0.1, 0.4, 0.9)  # each member's logit is about -4, -1 and 4
FIRST = {"thresholds": Thresholds(0.5, 0.9), "short_cut": (2,)}
PHOTOGRAPHS = select(*tables.objects.c["id", "study_id", "path"]).join(
    tables.receipts, tables.receipts.c.object_id == tables.objects.c.id
)


@pytest.fixture
def work(monkeypatch):
    """Counts the files that the scorer decodes, and the crops that members read."""
    counts, one_at_a_time = Counter(), threading.Lock()

    def load(bundle, member, *_):
        def read(crops):
            with one_at_a_time:  # a plain picture only tries the model out
                counts["read"] += sum(crop.std() > 0 for crop in crops)
            offset = bundle.manifest.members.index(member) / 10 - 5
            return [(crop[64, 64, 1] / 20 + offset, np.zeros((8, 8), "f4")) for crop in crops]

        return read

    def decode(*arguments):
        with one_at_a_time:
            counts["decoded"] += 1
        return read_photographs(*arguments)

    monkeypatch.setattr(backends, "_load", load)
    monkeypatch.setattr(score, "read_photographs", decode)
    return counts


def score_with(site, name, seed=7, **manifest):
    """Queue every image for a new model. Returns its bundle, and its stored scores by file."""
    bundle = read_bundle(write_tiny_bundle(site.folder / name, seed, name=name, **manifest))
    models.add(site.node, str(bundle.path), "engineer")
    with site.database.write() as tx:
        found = tx.tuples(PHOTOGRAPHS)
        for object_id, study_id, _ in found:
            queue.enqueue(tx, study_id, object_id, bundle.hash, Priority.LIVE)
    score.Scorer(site.node).run()
    with site.database.read() as tx:
        stored = scores.by_object(tx, bundle.hash, tables.scores.c.id > 0)
    return bundle, {site.node.store.path(path): stored[each] for each, _, path in found}


@pytest.fixture
def scored(site, work):
    site.receive(*(photograph(study(), "R", each) for each in PAINTED))
    site.score()
    bundle, stored = score_with(site, "first", **FIRST)
    assert [len(row.member_probabilities) for [row] in stored.values()] == [1, 2, 2]
    work.clear()
    return bundle


@pytest.mark.parametrize(
    ("changes", "decoded", "read"),
    [
        ({"calibration": Calibration(slope=2, intercept=0.5)}, 0, 0),
        ({"short_cut": (0.5,)}, 0, 0),  # it stops sooner
        ({"thresholds": Thresholds(0.05, 0.9)}, 1, 2),  # it would not have stopped
        ({"short_cut": ()}, 1, 2),
        ({"limits": GateLimits(retina_from=0.01)}, 3, 0),
        ({"seed": 8}, 3, 5),
    ],
    ids=str,
)
def test_reused_logits_give_the_scores_of_scoring_again(site, scored, work, changes, decoded, read):
    changes = FIRST | changes
    if limits := changes.pop("limits", None):
        changes["gate"] = scored.manifest.gate.model_copy(update={"limits": limits})
    bundle, stored = score_with(site, "second", **changes)
    assert (work["decoded"], work["read"]) == (decoded, read)

    files = [list(read_photographs(path, bundle.input_size)) for path in stored]
    afresh = score_frames(score.load_ensemble(bundle, site.settings), files)
    for [row], [fresh] in zip(stored.values(), afresh, strict=True):
        for name in ("probability", "member_probabilities", "ceiling", "field_box"):
            assert getattr(row, name) == pytest.approx(getattr(fresh, name)), name
        for name in ("defect", "side", "coverage", "gate_hash", "sketch", "crop_fingerprint"):
            assert getattr(row, name) == getattr(fresh, name), name


def test_a_site_that_runs_every_member_reuses_no_early_exit(site, scored, work):
    site.restart(worker={"short_cut": False})
    _, stored = score_with(site, "second", **FIRST | {"thresholds": Thresholds(0.5, 0.8)})
    assert work == {"decoded": 1, "read": 2}
    assert [row.ceiling for [row] in stored.values()] == [None] * 3


@pytest.mark.parametrize(
    ("calibration", "arithmetic", "decoded"),
    [(Calibration(slope=20), "float32", 1), (Calibration(), "float16", 3)],
    ids=["saturated", "fast arithmetic"],
)
def test_a_logit_that_was_not_stored_exactly_is_not_reused(
    site, work, monkeypatch, calibration, arithmetic, decoded
):
    site.receive(*(photograph(study(), "R", each) for each in PAINTED))
    site.score()
    monkeypatch.setattr("laserscar_pacs.model.ensemble.fastest_arithmetic", lambda _: arithmetic)
    score_with(site, "first", calibration=calibration, thresholds=Thresholds(0.5, 0.9))
    work.clear()
    score_with(site, "second")
    assert work["decoded"] == decoded


@pytest.mark.parametrize(
    ("fewest", "limits", "reused"),
    [(2, None, 14), (2, GateLimits(retina_from=0.01), 14), (300, None, 8)],
    ids=["an early exit again", "another gate", "too few for an early exit"],
)
def test_calibrate_scores_only_what_stored_logits_leave_open(
    sqlite_site, work, monkeypatch, fewest, limits, reused
):
    site, rows = sqlite_site, ["accession,eye,laser"]
    monkeypatch.setattr(early_exit, "FEWEST_IMAGES", fewest)
    monkeypatch.setattr(early_exit, "FEWEST_DOUBTED", 2)
    others = [*(0.02 * n for n in range(1, 9)), 0.45, 0.47]
    lasered = [0.6 + 0.05 * n for n in range(6)]
    for number, probability in enumerate([*others, *lasered]):
        picture = painted(probability).rotate(20 * number)  # near copies would be one patient
        header = study(f"P{number}", accession_number=f"A{number}")
        site.receive(wrap_photograph(picture, header, Side.RIGHT))
        rows.append(f"A{number},R,{int(probability in lasered)}")
    site.settle()
    (site.folder / "grades.csv").write_text("\n".join(rows))
    site.do("grades", "import", site.folder / "grades.csv")
    bundle, _ = score_with(site, "first", **FIRST)
    if limits:
        gate = bundle.manifest.gate.model_copy(update={"limits": limits})
        bundle = read_bundle(write_tiny_bundle(site.folder / "regated", 7, gate=gate, **FIRST))
    work.clear()

    ran = site.do("calibrate", "--model", bundle.path, "--out", site.folder / "tuned")
    assert f"Reused the stored logits of {reused} of 16 images." in ran.err
    assert work["read"] == 2 * (16 - reused)
    tuned = read_bundle(site.folder / "tuned")
    assert tuned.manifest.short_cut == ((2,) if fewest == 2 else ())
    edge = uncalibrated(tuned.manifest.calibration, tuned.thresholds.absent_below)
    assert edge == pytest.approx(0.47 * 10 - 4.95, abs=0.1)
