"""A running node: a report's delay, rescoring beside `score`, memory, idling and start-up."""

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import safetensors.numpy

from benchmarks.common import arguments, cpu_seconds, hardware, megabytes, objects, show, templates
from laserscar_pacs.model.bundle import read_bundle, shipped_bundle_path, write_manifest
from laserscar_pacs.support.hashing import file_sha256
from tests.support.live import COMMAND, LiveNode
from tests.support.peers import Pacs, wait_until

QUIET_SECONDS, ROUNDS = 2, 3


def report_delay(node, pacs, datasets, count):
    """From the last image of a study of four."""
    seconds = []
    for _ in range(count):
        sent = len(pacs.received)
        node.send(*list(objects(datasets, 4, f"LIVE{sent}-")))
        seconds.append(timed(pacs.wait_for, sent + 1))
    return seconds


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def activate_copy(node, model, number):
    """The same weights in a file with another hash, so that no stored score can be reused."""
    folder = shutil.copytree(model, node.folder / f"copy-{number}")
    manifest = read_bundle(folder).manifest
    first, *others = manifest.members
    file = folder / first.file
    safetensors.numpy.save_file(safetensors.numpy.load_file(file), file, {"copy": str(number)})
    members = first.model_copy(update={"sha256": file_sha256(file)}), *others
    write_manifest(folder, manifest.model_copy(update={"members": members}))
    node.run("models", "activate", folder, "--override", "a benchmark").check_returncode()


def rescoring_speed(node, model):
    """Each without its start-up: `score` less one file's time, and the slope of the commits."""
    files = sorted((node.settings.data_dir / "images").glob("*/*"))
    rates = []
    for number in range(ROUNDS):
        one, every = (timed(node.run, "score", *some) for some in (files[:1], files))
        activate_copy(node, model, number)
        node.run("rescore", "--no-wait").check_returncode()
        while node.sql("SELECT 1 FROM rescoring_runs WHERE finished_at IS NULL"):
            time.sleep(1)
        newest = "model_hash = (SELECT model_hash FROM scores ORDER BY id DESC LIMIT 1)"
        days = node.sql(f"SELECT julianday(scored_at) FROM scores WHERE {newest} ORDER BY id")
        seconds = [86400 * (day - days[0][0]) for (day,) in days]
        slope = statistics.linear_regression(range(len(files)), seconds).slope
        rates.append(((len(files) - 1) / (every - one), 1 / slope))
    scoring, rescoring = map(statistics.median, zip(*rates, strict=True))
    return f"{rescoring:.1f} a second, {rescoring / scoring:.2f}x"


def idle_share(node, seconds=40):
    pids = [node.process.pid, *node.children().values()]
    before = sum(map(cpu_seconds, pids))
    time.sleep(seconds)
    return (sum(map(cpu_seconds, pids)) - before) / seconds


def main():
    parser = arguments(__doc__)
    parser.add_argument(
        "--model", type=Path, default=shipped_bundle_path(), help="a bundle's folder"
    )
    parser.add_argument("--images", type=int, default=640, help="to store and rescore")
    options = parser.parse_args()
    datasets = templates(options.photographs)
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as folder,
        Pacs() as pacs,
        LiveNode(
            Path(folder),
            options.model.resolve(),
            roles=[],
            worker={"interval_seconds": 1, "lease_seconds": 20},  # the defaults
            triage={"study_quiet_seconds": QUIET_SECONDS},
            destinations=[pacs.destination()],
        ) as node,
    ):
        node.configure(worker={"model": None})  # `models activate` refuses while this is set
        delays = report_delay(node, pacs, datasets, 7)
        figure = f"{statistics.median(delays):.1f} s, {max(delays):.1f} s"
        show(f"Last image to report, quiet for {QUIET_SECONDS} s: median, longest", figure)
        seconds = timed(node.send, *list(objects(datasets, options.images)))
        show("Intake while the worker is busy", f"{options.images / seconds:.0f} a second")
        wait_until(node.is_idle, 3600)
        scorer = megabytes(node.children()["scorer"], "VmHWM")
        show("Peak memory of the scorer, with one model", f"{scorer:.0f} MB")
        show("Rescoring, beside `score`", rescoring_speed(node, options.model))
        activate_copy(node, options.model, ROUNDS)
        node.run("rescore", "--no-wait")
        longest = max(report_delay(node, pacs, datasets, 4)) - QUIET_SECONDS
        assert node.sql("SELECT 1 FROM rescoring_runs WHERE finished_at IS NULL")
        show("A live report during rescoring, after its quiet time", f"{longest:.1f} s")
        node.run("rescore")
        wait_until(node.is_idle)
        for name, pid in node.children().items():
            show(f"Peak memory of the {name}", f"{megabytes(pid, 'VmHWM'):.0f} MB")
        show("An idle node, all five processes", f"{idle_share(node):.1%} of a core")
        for command in (["--help"], ["--config", node.config, "results", "--patient", "P1"]):
            times = [timed(subprocess.check_output, [*COMMAND, *command]) for _ in range(7)]
            show(f"`{command[2 if command[1:] else 0]}`", f"{statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
