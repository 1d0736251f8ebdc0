from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from laserscar_pacs.db.tables import queue as queue_table
from laserscar_pacs.db.work import leases, queue
from tests.support.peers import wait_until
from tests.support.site import photograph, study

LEASE = 20


def fill(site, count):
    header = study()
    site.receive(*(photograph(header, "R") for _ in range(count)))


def claim(site, size=8):
    with site.database.write() as tx:
        return queue.claim(tx, size, LEASE)


def ids(batch):
    return [item.id for item in batch.items]


def test_workers_that_claim_at_once_share_nothing(site):
    fill(site, 12)
    with ThreadPoolExecutor(6) as workers:
        batches = list(workers.map(lambda _: claim(site, 2), range(6)))
    assert sorted(number for batch in batches for number in ids(batch)) == list(range(1, 13))
    assert claim(site) is None


def test_live_work_goes_first_and_never_shares_a_batch(site):
    fill(site, 4)
    site.sql("UPDATE queue SET priority = 10 WHERE id < 4")
    assert [ids(claim(site)), ids(claim(site))] == [[4], [1, 2, 3]]


def test_a_lease_expires_unless_it_is_renewed(site):
    fill(site, 1)
    batch = claim(site)
    site.advance(LEASE - 1)
    with site.database.write() as tx:
        leases.renew(tx, queue_table, batch.token, LEASE)
    site.advance(LEASE - 1)
    assert claim(site) is None
    site.advance(1)
    assert ids(claim(site)) == [1]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_renewing_cannot_deadlock_with_completing(site):
    fill(site, 2)
    batch = claim(site)
    site.advance(LEASE - 1)
    with site.database.write() as completing:
        assert queue.complete(completing, batch.items[1], batch.token)
        with site.database.write() as tx:
            tx.execute(text("SET LOCAL lock_timeout = 1"))  # so that any wait is an error
            leases.renew(tx, queue_table, batch.token, LEASE)
    site.advance(LEASE - 1)
    assert claim(site) is None


def test_a_lease_is_renewed_while_work_goes_on(site):
    fill(site, 1)
    batch = claim(site)
    before = site.sql("SELECT due_at FROM queue")
    site.advance(hours=1)
    with leases.renewing(site.database, queue_table, batch.token, 0.04):
        wait_until(lambda: site.sql("SELECT due_at FROM queue") != before)
    assert claim(site) is None


def test_completing_needs_the_current_lease(site):
    fill(site, 1)
    slow = claim(site)
    site.advance(LEASE)
    current = claim(site)
    with site.database.write() as tx:
        assert not queue.complete(tx, slow.items[0], slow.token)
        assert queue.complete(tx, current.items[0], current.token)


def test_only_a_crash_while_alone_counts_against_an_image(site):
    fill(site, 2)
    assert ids(claim(site)) == [1, 2]
    for crashes in range(3):
        site.advance(LEASE)
        [first], [second] = claim(site).items, claim(site).items
        assert (first.crashes, second.crashes) == (crashes, crashes)


def test_released_work_is_due_at_once_with_no_blame(site):
    fill(site, 2)
    batch = claim(site)
    with site.database.write() as tx:
        leases.release(tx, queue_table, batch.token)
    assert ids(claim(site)) == [1, 2]
