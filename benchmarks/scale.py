"""Queries, ticks, pages and an export at 100,000 and 1,000,000 images, on both databases."""

import os
import statistics
import subprocess
import tempfile
import time
from datetime import date
from functools import partial
from pathlib import Path

from benchmarks.archive import grow
from benchmarks.common import hardware, megabytes, show
from laserscar_pacs.db import tables
from laserscar_pacs.db.work import leases, queue
from laserscar_pacs.jobs.lifecycle.rescore import start_nightly
from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs
from laserscar_pacs.jobs.operations.purge import purge
from tests.support.bundles import write_tiny_bundle
from tests.support.live import COMMAND
from tests.support.peers import Pacs
from tests.support.postgres import Postgres
from tests.support.site import SCARRED, Site, photograph, study
from tests.support.web import Visitor, served

DAY = date(2020, 1, 20)
STUDIES = ((1, 25_000), (25_010, 250_000))  # the numbers that each step adds


def milliseconds(work):
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return f"{statistics.median(times):.1f} ms"


def idle_tick(site):
    site.score(), site.report(), site.deliver()
    start_nightly(site.node), advance_runs(site.node), purge(site.node)


def claim(site):
    with site.database.write() as tx:
        leases.release(tx, tables.queue, queue.claim(tx, 8, 20).token)


def export(site):
    command = [*COMMAND, "results", "--level", "image", "--format", "csv"]
    start, peak, rows = time.perf_counter(), 0, -1
    environment = os.environ | site.environment()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        for rows, _ in enumerate(process.stdout):
            if rows % 30_001 == 0:
                peak = megabytes(process.pid, "VmHWM")
    return f"{rows:,} in {time.perf_counter() - start:.0f} s, {peak:.0f} MB"


def measure(site, browser, uid):
    look_ups = {
        "A patient's images": partial(site.rows, "image", patient="P4000"),
        "An accession's eyes": partial(site.rows, "eye", accession="A12000"),
        "A day's studies": partial(site.rows, "study", since=DAY, until=DAY),
    }
    for name, work in look_ups.items():
        assert work()
        show(f"  {name}", milliseconds(work))
    show("  An idle tick of every job", milliseconds(partial(idle_tick, site)))
    header = study("LIVE")
    site.receive(*(photograph(header, "R") for _ in range(8)))
    show("  A queue claim", milliseconds(partial(claim, site)))
    site.settle()
    site.advance(days=2)  # or the metrics would take the whole archive for today's work
    browser.log_in("viewer")
    for name, path in {
        "The worklist": "/",
        "A pathway's list": "/?pathway=stability_check",
        "A study's page": f"/studies/{uid}.12000",
        "/metrics": "/metrics",
    }.items():
        figure = milliseconds(lambda path=path: browser.get(path).raise_for_status())
        show(f"  {name}", figure)
    show("  A full export", export(site))


def main():
    print(hardware())
    with Postgres(durable=True) as postgres, Pacs() as pacs:
        for name, url in (("SQLite", None), ("PostgreSQL", postgres.new_database())):
            with (
                tempfile.TemporaryDirectory() as folder,
                Site(Path(folder), url, write_tiny_bundle(Path(folder, "tiny"))) as site,
            ):
                site.send_to(pacs)
                header = study()
                site.settle(*(photograph(header, side, SCARRED) for side in "RRLL"))
                with served(site) as address, Visitor(address) as browser:
                    for first, last in STUDIES:
                        grow(site.database, first, last)
                        os.sync()
                        print(f"{name}, {4 * last:,} images")
                        measure(site, browser, header.study_instance_uid)


if __name__ == "__main__":
    main()
