"""Put a real node through kills, clock jumps and outages, and account for every image: make soak"""

import argparse
import compileall
import gc
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx.parser
import safetensors.numpy

import laserscar_pacs
from laserscar_pacs.model.bundle import read_bundle, write_manifest
from laserscar_pacs.model.gate import ALL_ANSWERS
from laserscar_pacs.model.manifest import COVERAGE_FILE, GATE_FILE, GATE_GRAPH, GateFile
from laserscar_pacs.support.hashing import file_sha256
from tests.support.bundles import write_tiny_bundle
from tests.support.postgres import Postgres
from tests.support.shifted_clock import shifted_clock
from tests.support.soak import hospital, soak

PATIENCE = 900  # seconds for one step; the node puts nothing off for over five and a half minutes
TRIVIAL_GATE = """
<ir_version: 8, opset_import: ["": 17]>
gate (uint8[1, size, size, 3] crops, float[1, count] answers) => (float[1, count] probabilities) {
    probabilities = Identity(answers)
}
"""


def trivial_bundle(folder):
    """Tiny members, behind a gate that passes every photograph without looking at it."""
    manifest = read_bundle(write_tiny_bundle(folder)).manifest
    answers = np.float32([[name in ("retina", "seen", "no_disc") for name in ALL_ANSWERS]])
    safetensors.numpy.save_file({"answers": answers}, folder / GATE_FILE)
    onnx.save(onnx.parser.parse_model(TRIVIAL_GATE), folder / GATE_GRAPH)
    (folder / COVERAGE_FILE).unlink()
    weights, graph = (file_sha256(folder / name) for name in (GATE_FILE, GATE_GRAPH))
    gate = GateFile(sha256=weights, graph_sha256=graph)
    return write_manifest(folder, manifest.model_copy(update={"gate": gate})).path


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="SIGTERM ends it early, with an account of what was sent."
    )
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--jumps", type=int, default=0, help="of the node's clock; needs cc")
    parser.add_argument("--outages", type=int, default=4, help="of one destination at a time")
    parser.add_argument("--folder", type=Path, help="a new one, to keep the node's data and log")
    parser.add_argument("--per-eye", type=int, default=2, help="images in each study")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    parser.add_argument("--tiny", action="store_true", help="a trivial model, for a quicker run")
    options = parser.parse_args()

    # As an installation has it. Or each of hundreds of restarts could compile the code again.
    compileall.compile_dir(laserscar_pacs.__path__[0], quiet=2)
    started = time.monotonic()

    def tell(news: str) -> None:
        print(f"{time.monotonic() - started:6.0f} s, {news}", file=sys.stderr, flush=True)
        gc.freeze()  # pynetdicom collects all garbage every few connections, and the heap grows

    with ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        clock = stack.enter_context(shifted_clock()) if options.jumps else None
        url = None
        if options.postgresql:
            server = Postgres(durable=True, environment=clock.environment if clock else {})
            url = stack.enter_context(server).new_database()
        bundle = trivial_bundle(folder / "tiny") if options.tiny else None
        with hospital(folder.resolve(), bundle, url, clock) as site:
            signal.signal(signal.SIGTERM, lambda *_: site.enough.set())
            more = {name: getattr(options, name) for name in ("jumps", "outages", "per_eye")}
            account = soak(
                site, options.images, options.kills, options.seed, PATIENCE, tell=tell, **more
            )
    print(f"{account.acknowledged} images acknowledged in {time.monotonic() - started:.0f} s")
    fetched = f"{account.only_to_pacs} of them reached only the PACS"
    print(f"{fetched}, with which the node compared {account.comparisons} times")
    for name, count in sorted(account.suffered.items()):
        print(f"{count:6}  {name}")
    print(f"{account.reports} reports, {account.repeated_deliveries} sent again unchanged")
    for fault, count in account.faults.items():
        print(f"{count:6}  {fault}")
    return any(account.faults.values())


if __name__ == "__main__":
    sys.exit(main())
