"""Time every command, page, route and Python call, and print a table in Markdown.

A figure is in seconds of one core, with the PostgreSQL server's share. The wall time follows in
brackets if it is much longer. A command's start-up counts only where its name says so.
"""

import argparse
import gc
import logging
import os
import re
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common import hardware
from benchmarks.scale.bench import Bench
from benchmarks.scale.cases import CASES, NOT_TIMED
from benchmarks.scale.databases import KeptPostgres
from benchmarks.scale.programme import IMAGES_A_GRADED_EYE
from benchmarks.scale.rows import FILES_A_FOLDER
from benchmarks.scale.sites import open_site

SMALL_SITE = 5000  # images
QUICK_SECONDS, REPEATS = 0.5, 3
DATABASES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}
FAILED = "failed"


def options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("cases", nargs="*", help="regular expressions for the names of the cases")
    parser.add_argument(
        "--images",
        type=int,
        nargs="+",
        default=[SMALL_SITE, 1_000_000],
        help=f"the sizes of the sites, with one graded eye for every {IMAGES_A_GRADED_EYE} images",
    )
    parser.add_argument("--database", choices=DATABASES, nargs="+", default=list(DATABASES))
    parser.add_argument("--folder", type=Path, help="keep the sites here, and use them again")
    parser.add_argument("--targets", action="store_true", help="only the cases with a target")
    parser.add_argument(
        "--whole",
        action="store_true",
        help="on large sites too, run the cases that read the whole archive",
    )
    parser.add_argument("--list", action="store_true", help="list the cases, and what is not timed")
    chosen = parser.parse_args()
    if any(size < FILES_A_FOLDER or size % FILES_A_FOLDER for size in chosen.images):
        parser.error(f"give --images in whole multiples of {FILES_A_FOLDER}")
    return chosen


def clock(postgres):
    children = os.times()
    own = time.process_time() + children.children_user + children.children_system
    return own + (postgres.cpu_seconds() if postgres else 0), time.perf_counter()


def timed(work, postgres, times=1):
    """Return the processor's time and the wall time for one run of the work."""
    start = clock(postgres)
    for _ in range(times):
        work()
    return [(end - begin) / times for begin, end in zip(start, clock(postgres), strict=True)]


def measure(case, bench, postgres):
    with case.prepare(bench) as prepared:
        if not prepared:
            return ""
        work, count, unit = prepared if isinstance(prepared, tuple) else (prepared, 1, "")
        gc.collect()
        gc.freeze()  # as the node's processes do; the benchmark's own heap is not their cost
        cpu, wall = timed(work, postgres)
        if case.repeats and cpu < 3 * QUICK_SECONDS:  # the first run fills the caches
            cpu, wall = timed(work, postgres, REPEATS if cpu < QUICK_SECONDS else 1)
    if unit:
        return f"{1000 * cpu / count:.3g} ms per {unit}"
    return _seconds(cpu) + (f" ({_seconds(wall)})" if wall > 1.5 * cpu + 0.05 else "")


def _seconds(value):
    return f"{value:.{3 if value < 0.1 else 2 if value < 10 else 0}f}"


def run(cases, bench, postgres):
    """Yield each case with its figure. One that fails does not stop the others."""
    for case in cases:
        try:
            figure = measure(case, bench, postgres)
        except Exception:  # noqa: BLE001
            traceback.print_exc()
            figure = FAILED
        print(f"  {case.name:<72}{figure}", file=sys.stderr, flush=True)
        yield case, figure


def main():
    chosen = options()
    cases = [
        case
        for case in CASES
        if any(re.search(each, case.name) for each in chosen.cases or [""])
        and (case.target or not chosen.targets)
    ]
    if chosen.list:
        print(*(case.name + " (the whole archive)" * case.whole for case in cases), sep="\n")
        print(*(f"Not timed: {name}, because {why}." for name, why in NOT_TIMED.items()), sep="\n")
        return 0
    figures, columns = defaultdict(dict), []
    with ExitStack() as stack:
        folder = (
            chosen.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(folder.stat().st_mode | 0o011)  # PostgreSQL may run as another user
        has_postgres = "postgresql" in chosen.database
        server = stack.enter_context(KeptPostgres(folder / "postgres")) if has_postgres else None
        for database in chosen.database:
            postgres = server if database == "postgresql" else None
            for images in chosen.images:
                columns.append(column := f"{DATABASES[database]}, {images:,}")
                print(f"{column} images", file=sys.stderr)
                whole = chosen.whole or chosen.cases or images <= SMALL_SITE
                with open_site(folder, images, postgres) as site, Bench(site, server) as bench:
                    for case, figure in run(
                        [c for c in cases if whole or not c.whole], bench, postgres
                    ):
                        figures[case][column] = figure
    print(f"Seconds of one core, by database and number of images, on {hardware()}.\n")
    print(f"| Case | {' | '.join(columns)} | Target |\n|---|{'--:|' * (len(columns) + 1)}")
    for case in filter(figures.get, cases):
        cells = (figures[case].get(column, "") for column in columns)
        print(f"| `{case.name}` | {' | '.join(cells)} | {case.target} |")
    return int(any(FAILED in each.values() for each in figures.values()))


if __name__ == "__main__":
    logging.disable(logging.ERROR)  # the sites have problems on purpose
    sys.exit(main())
