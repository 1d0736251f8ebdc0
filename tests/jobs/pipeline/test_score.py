import io
import json
import math
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from laserscar_pacs.db import registry
from laserscar_pacs.db.work import queue
from laserscar_pacs.errors import DatabaseError, DeviceError
from laserscar_pacs.jobs.pipeline import score
from tests.support.peers import PATIENCE, wait_until
from tests.support.site import CLEAR, DOUBTFUL, SCARRED, photograph, study


def verdicts(site):
    return {row["sop_instance_uid"]: row["verdict"] for row in site.rows("image")}


def set_opinion(site, opinion):
    with site.database.read() as tx:
        site.opinions[registry.active_hash(tx)] = opinion


def test_every_member_is_stored_with_the_hash_the_back_end_and_the_map(site):
    site.settle(photograph(study(), "R", SCARRED))
    [(model, backend, members, scar_map)] = site.sql(
        "SELECT model_hash, backend, CAST(member_probabilities AS TEXT), scar_map FROM scores"
    )
    assert (model, backend) == (site.loads[0], "test")
    assert json.loads(members) == pytest.approx([SCARRED] * 2, abs=0.02)
    assert np.load(io.BytesIO(scar_map)).shape == (4, 4)
    assert site.rows("image")[0]["model"] == model


def test_the_model_is_loaded_once_however_many_batches(site):
    site.restart(worker={"batch_size": 2})
    header = study()
    for _ in range(2):
        site.settle(*(photograph(header, "R") for _ in range(3)))
    assert (site.count("scores"), len(site.loads)) == (6, 1)


def test_an_undecodable_image_is_ungradable_and_its_batch_goes_on(site):
    header = study()
    images = [photograph(header, "R", p) for p in (CLEAR, CLEAR, DOUBTFUL, SCARRED)]
    images[1].PixelData = images[1].PixelData[:1000]
    site.settle(*images)
    found = verdicts(site)
    assert [found[image.SOPInstanceUID] for image in images] == [
        "absent",
        "ungradable",
        "uncertain",
        "present",
    ]
    assert all(row["reason"] for row in site.rows("image"))


def test_every_frame_is_judged(site):
    header = study()
    image = photograph(header, "R", NumberOfFrames=2)
    image.PixelData += photograph(header, "R", SCARRED).PixelData
    site.settle(image)
    frames = [(row["frame"], row["verdict"]) for row in site.rows("image")]
    assert frames == [(1, "absent"), (2, "present")]
    assert site.eyes(header) == {"R": "present"}


def test_a_score_that_is_no_number_is_never_absent(site):
    set_opinion(site, lambda _: math.nan)
    site.settle(photograph(study(), "R"))
    assert list(verdicts(site).values()) == ["ungradable"]


@pytest.mark.parametrize("fault", [DeviceError("the GPU fell off the bus"), MemoryError()])
def test_a_device_error_is_retried_and_shown_and_never_a_verdict(site, fault):
    def fail(_):
        raise fault

    set_opinion(site, fail)
    header = study()
    site.receive(photograph(header, "R"))
    for _ in range(6):
        site.advance(minutes=5)
        site.settle()
    assert list(verdicts(site).values()) == [None]
    assert [problem.kind for problem in site.problems()] == ["scoring_failed"]
    site.opinions.clear()
    site.advance(minutes=5)
    site.settle()
    assert (site.study(header)["pathway"], site.problems()) == ("dr_grading", [])


def test_a_missing_file_holds_up_its_own_study_only(site):
    lost, other = study("P1"), study("P2")
    site.receive(photograph(lost, "R"))
    next(site.settings.data_dir.glob("images/*/*")).unlink()
    site.settle(photograph(other, "R"))
    assert (site.study(lost)["pathway"], site.study(other)["pathway"]) == (None, "dr_grading")
    [problem] = site.problems()
    assert problem.study_instance_uid == lost.study_instance_uid
    assert "No such file" in problem.detail


def test_an_image_that_keeps_failing_the_worker_is_blamed_alone(site):
    set_opinion(site, lambda painted: 1 // 0 if painted > 0.9 else painted)
    header = study()
    innocent, guilty = photograph(header, "R"), photograph(header, "L", SCARRED)
    site.settle(innocent, guilty)
    assert verdicts(site) == {
        innocent.SOPInstanceUID: "absent",
        guilty.SOPInstanceUID: "ungradable",
    }
    assert site.study(header)["pathway"] == "manual_review"


def test_the_next_batch_is_scored_while_one_waits_to_be_committed(sqlite_site, monkeypatch):
    site, both, real = sqlite_site, threading.Barrier(2, timeout=PATIENCE), score.score_frames
    site.restart(worker={"batch_size": 2})
    monkeypatch.setattr(score, "score_frames", lambda *given: (real(*given), both.wait())[0])
    site.settle(*(photograph(study(), "R") for _ in range(4)))
    assert list(verdicts(site).values()) == ["absent"] * 4
    assert site.sql("SELECT count(*) FROM queue") == [(0,)]


@pytest.mark.parametrize("size", [1, 2])
def test_a_suspect_is_never_in_hand_beside_another_batch(site, size):
    site.restart(worker={"batch_size": size})
    site.receive(*(photograph(study(), "R") for _ in range(2 * size + 1)))
    site.sql("UPDATE queue SET suspect = :yes WHERE id = :middle", yes=True, middle=size + 1)
    in_hand = []

    def note_leases(painted):
        in_hand.append(site.sql("SELECT suspect FROM queue WHERE lease_token IS NOT NULL"))
        return painted

    set_opinion(site, note_leases)
    site.score()
    assert [rows for rows in in_hand if (True,) in rows] == [[(True,)]]
    assert site.count("scores") == 2 * size + 1


def test_a_batch_that_stalls_is_noticed_while_others_go_on(sqlite_site, monkeypatch):
    site, seen, clock = sqlite_site, [], SimpleNamespace(monotonic=lambda: 0)
    site.restart(worker={"batch_size": 1})
    site.receive(photograph(study(), "R", SCARRED), *(photograph(study(), "R") for _ in "ab"))
    monkeypatch.setattr(score, "time", clock)
    stalled = threading.Event()

    def stall_on_scars(painted):
        if painted > 0.9:
            clock.monotonic = lambda: score.STUCK_AFTER_SECONDS + 1
            stalled.set()
            wait_until(lambda: site.count("scores") == 2)
            seen.append(site.scorer.stuck)
        stalled.wait(PATIENCE)
        return painted

    set_opinion(site, stall_on_scars)
    site.score()
    assert (seen, site.scorer.stuck) == ([True], False)


def test_a_fault_that_needs_no_image_is_shown_and_waits_instead_of_spinning(site):
    calls = []

    def broken_gate(_):
        calls.append(1)
        if len(calls) > 20:
            pytest.fail("the scorer tries again without a pause")
        raise TypeError

    site.gate = broken_gate
    site.receive(photograph(study(), "R"))
    for _ in range(6):
        site.advance(minutes=5)
        site.settle()
    assert list(verdicts(site).values()) == [None]
    assert [problem.kind for problem in site.problems()] == ["scoring_failed"]


def test_database_outages_never_count_against_an_image(site, monkeypatch):
    def away(*_):
        raise DatabaseError("away")

    site.receive(photograph(study(), "R"))
    for _ in range(2 * score.MAX_CRASHES + 2):
        with monkeypatch.context() as outage:
            real_claim = queue.claim

            def claim_then_fail(*arguments, outage=outage, real_claim=real_claim):
                outage.setattr(site.database, "write", away)
                return real_claim(*arguments)

            outage.setattr(queue, "claim", claim_then_fail)
            with pytest.raises(DatabaseError):
                site.score()
        site.advance(minutes=5)
    site.score()
    assert list(verdicts(site).values()) == ["absent"]


def test_a_stop_finishes_what_is_decoded_and_releases_the_rest(site):
    header = study()
    site.receive(*(photograph(header, "R") for _ in range(3)))
    answers = iter([False, False])  # before the claim, and before the first image
    site.new_scorer(stopping=lambda: next(answers, True)).run()
    assert site.count("scores") == 1
    assert site.sql("SELECT lease_token, suspect FROM queue") == [(None, False)] * 2


def test_a_cron_window_keeps_the_device_free_by_day(site):
    site.restart(worker={"cron": "* 19-23 * * *", "timezone": "Asia/Tokyo"})
    site.advance(hours=-3)  # 18:00 in Tokyo
    site.settle(photograph(study(), "R"))
    assert site.count("scores") == 0
    site.advance(hours=1)
    site.score()
    assert site.count("scores") == 1


def test_a_model_that_fails_to_load_blames_no_image(site):
    def load(*_):
        raise RuntimeError

    site.receive(photograph(study(), "R"))
    for _ in range(5):
        score.Scorer(site.node, load=load).run()
        site.advance(minutes=1)
    assert "cannot be loaded" in site.problems()[0].detail
    site.score()
    assert list(verdicts(site).values()) == ["absent"]


@pytest.mark.parametrize(("step", "blamed"), [("score_frames", False), ("read_photographs", True)])
def test_only_a_stall_in_the_decoder_counts_against_an_image(
    sqlite_site, monkeypatch, step, blamed
):
    site, real, seen = sqlite_site, getattr(score, step), []
    monkeypatch.setattr(score, "STUCK_AFTER_SECONDS", -1)

    def stall(*arguments):
        if not seen:
            site.scorer.give_up()
            seen.extend([site.scorer.stuck, site.sql("SELECT count(lease_token) FROM queue")])
        return real(*arguments)

    monkeypatch.setattr(score, step, stall)
    site.settle(photograph(study(), "R"))
    assert (seen, site.scorer.stuck) == ([True, [(blamed,)]], False)
