from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from sqlalchemy import text

from laserscar_pacs.db import audit
from laserscar_pacs.errors import DatabaseError
from tests.support.peers import wait_until


def note(name, tx):
    audit.record(tx, audit.Action.VIEWED, actor=name)
    if name == "raises":
        raise ValueError(name)
    if name == "bad SQL":
        tx.execute(text("SELECT * FROM nowhere"))
    return tx


def write_together(site, *names):
    commits = site.node.commits
    with ThreadPoolExecutor(len(names)) as pool, commits._leading:
        outcomes = [pool.submit(commits.write, partial(note, name)) for name in names]
        wait_until(lambda: len(commits._waiting) == len(names))
    return outcomes


def noted(site):
    return sorted(site.sql("SELECT actor FROM audit_events WHERE action = 'viewed'"))


def test_writers_share_a_commit_and_a_failure_undoes_only_its_own_work(sqlite_site):
    one, raises, bad, other = write_together(sqlite_site, "one", "raises", "bad SQL", "other")
    assert one.result() is other.result()
    assert (type(raises.exception()), type(bad.exception())) == (ValueError, DatabaseError)
    assert noted(sqlite_site) == [("one",), ("other",)]


def test_nobody_hears_of_success_when_the_commit_fails(sqlite_site, monkeypatch):
    @contextmanager
    def write(real=sqlite_site.node.database.write):
        with real() as tx:
            yield tx
            raise DatabaseError("the disk is full")

    monkeypatch.setattr(sqlite_site.node.database, "write", write)
    for outcome in write_together(sqlite_site, "one", "other"):
        with pytest.raises(DatabaseError, match="full"):
            outcome.result()
    monkeypatch.undo()
    assert noted(sqlite_site) == []
