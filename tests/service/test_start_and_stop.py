import shutil
import signal
import socket
import subprocess

import pytest

from laserscar_pacs.jobs.analysis.site_report.requested import request_go_live
from tests.support.live import COMMAND, LiveNode
from tests.support.peers import PATIENCE, Pacs, free_port, wait_until
from tests.support.site import photograph, study


def refusal(node):
    """The exit status and the one line with which `serve` gives up."""
    command = [*COMMAND, "--config", node.config, "serve"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    node.__exit__()
    (line,) = (done.stdout + done.stderr).splitlines()
    return done.returncode, line


def test_an_unknown_setting_is_named(tmp_path, tiny_bundle):
    node = LiveNode(tmp_path, tiny_bundle)
    node.config.write_text(node.config.read_text() + 'modus = "silent"\n')
    assert refusal(node) == (2, "laserscar: unknown setting modus")


def test_a_port_in_use_is_named(tmp_path, tiny_bundle):
    node = LiveNode(tmp_path, tiny_bundle)
    with socket.create_server(("127.0.0.1", node.port)):
        code, line = refusal(node)
    assert (code, str(node.port) in line, "in use" in line) == (1, True, True), line


@pytest.mark.parametrize("cause", ["does not exist", "is damaged"])
def test_a_bad_bundle_is_named(tmp_path, tiny_bundle, cause):
    if cause == "is damaged":
        shutil.copytree(tiny_bundle, tmp_path / "bundle")
        (tmp_path / "bundle/tiny-1.safetensors").write_bytes(b"cut")
    code, line = refusal(LiveNode(tmp_path, tmp_path / "bundle"))
    assert (code, f"{tmp_path / 'bundle'} {cause}" in line) == (1, True), line


def test_an_unwritable_folder_is_named(tmp_path, tiny_bundle):
    (tmp_path / "file").touch()
    code, line = refusal(LiveNode(tmp_path, tiny_bundle, data_dir=tmp_path / "file/data"))
    assert (code, f"cannot write to the folder {tmp_path}/file/data" in line) == (1, True), line


def test_an_unreachable_database_is_named_without_its_password(tmp_path, tiny_bundle):
    url = f"postgresql://node:secret@127.0.0.1:{free_port()}/results"
    code, line = refusal(LiveNode(tmp_path, tiny_bundle, database_url=url))
    assert (code, "/results: connection failed" in line, "secret" in line) == (1, True, False), line


def test_sigterm_leaves_nothing_in_hand_and_a_start_retries_at_once(tmp_path, tiny_bundle):
    pacs = Pacs(free_port())
    with LiveNode(tmp_path, tiny_bundle, destinations=[pacs.destination()]) as node:
        node.send(photograph(study("P1"), "R"))
        wait_until(lambda: node.sql("SELECT 1 FROM outbox WHERE attempts > 0"))
        header = study("P2")
        node.send(*(photograph(header, "L") for _ in range(12)))
        assert node.stop(signal.SIGTERM) == 0
        for table in ("queue", "outbox"):
            assert node.sql(f"SELECT * FROM {table} WHERE lease_token IS NOT NULL") == []
        assert node.status().processes == []

        with node.node.database.write() as tx:
            tx.connection.exec_driver_sql("UPDATE outbox SET due_at = '2999-01-01 00:00:00'")
            tx.connection.exec_driver_sql("UPDATE models SET added_at = '2020-01-01 00:00:00'")
        node.configure(site_reports={"monthly_cron": "0 0 1 * *"})
        with pacs:
            node.start()
            wait_until(node.is_idle)
        assert wait_until(lambda: node.sql("SELECT kind FROM site_reports")) == [("monthly",)]
        request_go_live(node.node, "ann", None, None, test_set=False)
        wait_until(lambda: node.sql("SELECT 1 FROM site_reports WHERE actor = 'ann'"))
        assert node.sql("SELECT delivery FROM study_results") == [("delivered",)] * 2
        assert node.stop(signal.SIGINT) == 0
        assert len(node.sql("SELECT 1 FROM audit_events WHERE action = 'settings_applied'")) == 1
        assert len(node.sql("SELECT DISTINCT process FROM uptime")) == 3
