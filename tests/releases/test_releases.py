"""What each release stored must open whole. Never remake an archive here; add one."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from laserscar_pacs.config import Settings
from laserscar_pacs.jobs.delivery.deliver import deliver
from laserscar_pacs.jobs.node import open_node
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.jobs.pipeline.ingest import ingest
from laserscar_pacs.jobs.pipeline.report import report_ready_studies
from laserscar_pacs.jobs.pipeline.score import Scorer
from tests.support.command import laserscar
from tests.support.site import read
from tests.support.web import PASSWORD

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_it_opens_whole_and_its_work_goes_on(archive, database_url, tmp_path, pacs, request):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    folder = tmp_path / ("postgresql" if database_url else "sqlite")
    env = {"LASERSCAR_DATA_DIR": str(folder)}
    if database_url:
        env["LASERSCAR_DATABASE_URL"] = url = database_url.replace("+psycopg", "")
        restore = request.getfixturevalue("postgres").bin / "pg_restore"
        subprocess.run([restore, "-d", url, folder / "database.dump"], check=True)

    assert laserscar("db", "upgrade", env=env).code == 0
    assert laserscar("verify", "--format", "json", env=env).json == []
    for question, rows in json.loads((folder / "answers.json").read_text()).items():
        now = laserscar(*question.split(), "--format", "json", env=env).json
        assert [{name: row[name] for name in rows[0]} for row in now] == rows, question
    images = laserscar("results", "--level", "image", "--format", "json", env=env).json
    assert {row["members"] for row in images if row["probability"] is not None} == {2}

    settings = Settings(
        data_dir=folder, database_url=database_url, destinations=[pacs.destination()]
    )
    with open_node(settings) as node:
        assert accounts.log_in(node, "grader", PASSWORD, "127.0.0.1")
        stored = set(node.store.names())
        for name in stored:  # each is still known for a resend, or for an object of our own
            ingest(node, Path(shutil.copy(node.store.path(name), folder / "incoming")), "CAMERA")
        assert set(node.store.names()) == stored
        Scorer(node).run(), report_ready_studies(node), deliver(node, pacs.destination())
    reports = {
        read(each).patient_id: read(each).pathway for each in pacs.received if b"%PDF" not in each
    }
    assert reports == {"UNSENT": "dr_grading", "P2": "stability_check"}
