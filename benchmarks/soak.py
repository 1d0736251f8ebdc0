"""Kill a real node's processes while it works, and account for every image: make soak"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.bundles import write_tiny_bundle
from tests.support.postgres import Postgres
from tests.support.soak import hospital, soak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    parser.add_argument("--tiny", action="store_true", help="a trivial model, for a quicker run")
    options = parser.parse_args()

    started = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres(True)).new_database() if options.postgresql else None
        bundle = write_tiny_bundle(folder / "tiny") if options.tiny else None
        with hospital(folder, bundle, url) as site:
            account = soak(site, options.images, options.kills, options.seed, 3600)
    print(f"{account.acknowledged} images acknowledged in {time.monotonic() - started:.0f} s")
    print(f"kills: {account.kills}")
    print(f"{account.reports} reports, {account.repeated_deliveries} sent again unchanged")
    for fault, count in account.faults.items():
        print(f"{count:6}  {fault}")
    return any(account.faults.values())


if __name__ == "__main__":
    sys.exit(main())
