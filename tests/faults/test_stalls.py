"""Faults that must show, and must stop no camera."""

import os
import sqlite3
import threading
from contextlib import closing, suppress

import pytest
import torch

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.errors import RefusedObjectError
from laserscar_pacs.jobs.corrections import erase
from laserscar_pacs.jobs.corrections.patients import PatientReference
from laserscar_pacs.jobs.operations.erasures import finish_erasures
from laserscar_pacs.jobs.pipeline.ingest import Intake
from laserscar_pacs.jobs.pipeline.score import Scorer
from laserscar_pacs.model import devices
from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.model.ensemble import Ensemble
from tests.support.peers import wait_until
from tests.support.site import photograph, study


def kinds(site):
    return [problem.kind for problem in site.problems()]


def test_a_damaged_model_stops_no_intake_and_is_shown(sqlite_site, tiny_bundle):
    site = sqlite_site
    next(site.node.store.root.glob("models/*/*.safetensors")).write_bytes(b"rot")
    site.restart()
    site.receive(photograph(study(), "L"))
    scorer = Scorer(site.node)
    scorer.load_active_model()
    assert "is damaged" in scorer.notice
    ran = site.run("verify")
    assert (ran.code, "models/" in ran.out) == (1, True)
    assert site.run("models", "add", tiny_bundle).code == 0
    assert (scorer.run(), scorer.notice, site.run("verify").code) == (True, None, 0)


def test_a_read_only_store_and_each_nameless_refusal_are_shown(sqlite_site, monkeypatch, tmp_path):
    (file := tmp_path / "junk").write_bytes(b"junk")
    for _ in range(3):
        with suppress(RefusedObjectError):
            Intake(sqlite_site.node).store(file, "CAMERA")
    assert sqlite_site.problems()[0].detail.startswith("3 objects from CAMERA")
    monkeypatch.setattr(
        os, "access", lambda path, _: path.name != "images"
    )  # root may write anywhere
    assert "store_read_only" in kinds(sqlite_site)


def test_a_held_write_lock_is_called_that(sqlite_site):
    with closing(sqlite3.connect(sqlite_site.database.file)) as analyst:
        analyst.execute("BEGIN IMMEDIATE")
        assert kinds(sqlite_site) == ["database_locked"]
    assert kinds(sqlite_site) == []


def test_an_erasure_that_a_reader_holds_up_is_finished_later(sqlite_site):
    site, file = sqlite_site, sqlite_site.database.file

    def traces():
        return sum(each.read_bytes().count(b"SECRET") for each in file.parent.glob(f"{file.name}*"))

    site.visit("SECRET")
    with closing(sqlite3.connect(file)) as analyst:
        analyst.execute("BEGIN")
        analyst.execute("SELECT * FROM study_results").fetchall()
        assert "keeps the patient's rows" in site.do("patients", "erase", "SECRET", "--yes").err
        site.visit("OTHER")
        assert (finish_erasures(site.node), kinds(site)) == (False, ["erasure_unfinished"])
    assert (finish_erasures(site.node), kinds(site), traces()) == (True, [], 0)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_an_image_that_arrives_during_its_patients_erasure_is_kept(site, monkeypatch):
    header, delete = site.visit(), erase._delete_studies
    camera = threading.Thread(target=site.receive, args=[photograph(header, "L")])

    def delete_once_it_waits(tx, study_ids):
        camera.start()
        wait_until(lambda: site.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        delete(tx, study_ids)

    monkeypatch.setattr(erase, "_delete_studies", delete_once_it_waits)
    erase.erase(site.node, PatientReference("P1"), "test")
    camera.join()
    assert (site.count("studies"), site.count("receipts")) == (1, 1)


def test_a_gpu_that_cannot_be_used_is_named(tiny_bundle, tmp_path, monkeypatch):
    def too_old():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", too_old)
    bundle = read_bundle(tiny_bundle)
    assert Ensemble(bundle, WorkerSettings()).degraded is None
    (tmp_path / "nvidia0").touch()
    assert "driver on your system is too old" in Ensemble(bundle, WorkerSettings()).degraded
    assert Ensemble(bundle, WorkerSettings(device="cpu")).degraded is None


def test_the_model_is_unloaded_outside_the_workers_hours(sqlite_site):
    sqlite_site.restart(worker={"cron": "* 12 * * *", "timezone": "UTC"})
    for hours in (0, 2, 22):
        sqlite_site.advance(hours=hours)
        sqlite_site.visit()
    assert len(sqlite_site.loads) == 2
