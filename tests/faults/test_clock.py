"""The clock is set back, and nothing waits for it to catch up."""

import os
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from sqlalchemy import NullPool, create_engine, func, select

from laserscar_pacs.db.work import heartbeats, queue
from tests.support.postgres import Postgres
from tests.support.shifted_clock import shifted_clock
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


def test_the_soaks_clock_moves_both_databases(program):
    program("cc")
    ask = (
        "import sqlite3; print(*sqlite3.connect('').execute(\"SELECT strftime('%Y')\").fetchone())"
    )
    with shifted_clock() as clock, Postgres(environment=clock.environment) as server:
        clock.seconds.value = int(datetime(2001, 7, 1, tzinfo=UTC).timestamp() - time.time())
        command, environment = [sys.executable, "-c", ask], os.environ | clock.environment
        assert subprocess.check_output(command, env=environment) == b"2001\n"
        with create_engine(server.new_database(), poolclass=NullPool).connect() as connection:
            assert connection.scalar(select(func.clock_timestamp())).year == 2001
