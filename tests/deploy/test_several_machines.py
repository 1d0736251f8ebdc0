"""Two listeners and two workers, each a supervisor of its own, on one database and one folder."""

import signal
from contextlib import ExitStack

from tests.support.live import LiveNode
from tests.support.peers import wait_until
from tests.support.site import Site, photograph, read, study

STALLS_WITH_WORK_IN_HAND = """
import sys, time

if sys.orig_argv[-1] == "scorer":
    from laserscar_pacs.jobs.pipeline import score

    score.score_frames = lambda *_: time.sleep(3600)
"""


def test_they_act_as_one_node(tmp_path, postgres, tiny_bundle, pacs):
    url = postgres.new_database()
    with Site(tmp_path, url, tiny_bundle):
        pass  # it begins the site months ago, so that a night is due

    def machine(name, role, **options):
        shared = {"data_dir": tmp_path / "data", "database_url": url}
        shared |= {"destinations": [pacs.destination()], "triage": {"study_quiet_seconds": 2}}
        return stack.enter_context(LiveNode(tmp_path / name, roles=[role], **shared, **options))

    with ExitStack() as stack:
        listeners = [machine(name, "listener") for name in "AB"]
        doomed, header = machine("C", "worker", sabotage=STALLS_WITH_WORK_IN_HAND), study()
        for listener, side in zip(listeners * 2, "RRLL", strict=True):
            listener.send(photograph(header, side))
        wait_until(lambda: doomed.sql("SELECT 1 FROM queue WHERE lease_token IS NOT NULL"))
        other = machine("D", "worker")
        children = doomed.children()
        doomed.process.send_signal(signal.SIGSTOP)  # or it would start them again
        for name in children:
            doomed.kill(name)
        doomed.stop(signal.SIGKILL)
        wait_until(lambda: pacs.received and other.is_idle())
        assert other.sql("SELECT count(*), count(DISTINCT object_id) FROM scores") == [(4, 4)]
        assert other.sql("SELECT job FROM rescoring_runs") == [("nightly",)]
    [report] = map(read, pacs.received)
    assert (report.revision, set(report.eyes)) == (1, {"R", "L"})
