"""The clock is set back, and nothing waits for it to catch up."""

import pytest

from laserscar_pacs.db.work import heartbeats, queue
from tests.support.site import photograph, study

SETBACKS = pytest.mark.parametrize("minutes", [3, 60, 600_000])


@SETBACKS
@pytest.mark.parametrize("steps_done", [0, 1, 2])
def test_each_step_goes_on(sqlite_site, pacs, minutes, steps_done):
    site = sqlite_site
    site.send_to(pacs)
    site.receive(photograph(study(), "L"))
    steps = [site.score, site.report, site.deliver]
    for step in steps[:steps_done]:
        step()
        site.advance(60)
    site.advance(minutes=-minutes)
    for step in steps[steps_done:]:
        step()
    assert len(pacs.received) == 1


def test_a_dead_workers_lease_and_heartbeat_do_not_last(site):
    site.receive(photograph(study(), "L"))
    with site.database.write() as tx:
        queue.claim(tx, 1, 20)
        heartbeats.beat(tx, "scorer", None)
    site.advance(hours=-1)
    site.score()
    with site.database.read() as tx:
        assert (heartbeats.alive(tx), site.count("scores")) == ([], 1)


def test_what_waits_from_the_future_is_a_problem(site):
    site.receive(photograph(study(), "L"))
    site.advance(hours=-1)
    assert [problem.kind for problem in site.problems()] == ["unreported"]
