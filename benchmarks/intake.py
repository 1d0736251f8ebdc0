"""Durable C-STORE from DCMTK's storescu, beside Orthanc with its default settings."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import arguments, cpu_seconds, hardware, show, templates, write_files
from tests.support.live import LiveNode
from tests.support.peers import Orthanc
from tests.support.programs import find_program

IMAGES = 80
ASSOCIATIONS = (1, 4)


def images_a_second(title, port, files, associations):
    command = [find_program("storescu"), "-xy", "-R", "-aet", "LASERSCAR", "-aec", title]
    start = time.perf_counter()
    senders = [
        subprocess.Popen([*command, "127.0.0.1", str(port), *files[number::associations]])
        for number in range(associations)
    ]
    assert not any(sender.wait() for sender in senders)
    return len(files) / (time.perf_counter() - start)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=11, help=f"of {IMAGES} images each")
    options = parser.parse_args()
    datasets = templates(options.photographs)
    # Otherwise DCMTK, in storescu and in Orthanc, idles for 40 ms after each image.
    os.environ["TCP_NODELAY"] = "1"
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as name,
        LiveNode(Path(name, "node"), roles=["listener"]) as node,
        Orthanc(find_program, Path(name, "orthanc")) as orthanc,
    ):
        peers = [("LASERSCAR", node.port), (orthanc.ae_title, orthanc.port)]
        pids = [node.children()["listener"], orthanc.pid]
        for associations in ASSOCIATIONS:
            rounds, before = [], list(map(cpu_seconds, pids))
            for _ in range(options.rounds):
                files = write_files(Path(name, "files"), datasets, IMAGES)
                rounds.append([images_a_second(*peer, files, associations) for peer in peers])
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            figure = f"{ours:.0f} and {theirs:.0f}, {ours / theirs:.2f}x"
            show(f"Images a second, ours and Orthanc's, {associations} at once", figure)
            spent = (cpu_seconds(pid) - start for pid, start in zip(pids, before, strict=True))
            ours, theirs = (1000 * each / (options.rounds * IMAGES) for each in spent)
            show("Processor time for an image", f"{ours:.1f} and {theirs:.1f} ms")
        sent = len(ASSOCIATIONS) * options.rounds * IMAGES
        assert node.sql("SELECT count(*) FROM receipts") == [(sent,)]


if __name__ == "__main__":
    main()
