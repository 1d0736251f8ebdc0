"""Check a GPU within eight minutes and without a network, and print a table for the manual.

Without a GPU it rehearses the same steps, briefly, on the processor.
"""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image

from benchmarks import scoring
from benchmarks.agreement import compare
from benchmarks.common import arguments, hardware, templates, write_files
from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.demo import pictures
from laserscar_pacs.model.bundle import shipped_bundle
from laserscar_pacs.model.devices import why_gpu_is_unused
from laserscar_pacs.model.ensemble import Ensemble
from tests.support.live import COMMAND

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
CUDA_TESTS = ["tests/model/test_backends.py", "tests/training/test_commands.py", "-k", "cuda"]
RECIPE = 'extends = "scar-map"\nstart = "he"\n' if ON_GPU else 'extends = "rehearsal"\n'


def cuda_tests(folder, photographs):
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *CUDA_TESTS], stdout=subprocess.PIPE, text=True
    )
    assert ran.returncode == 0, ran.stdout
    return {"The CUDA tests": ran.stdout.splitlines()[-1]}


def agreement(folder, photographs):
    """On eyes whose drawn scars fade in, so that some lie near each threshold."""
    files = photographs or [file for file, _ in draw_eyes(folder, 48 if ON_GPU else 4, fade=True)]
    return compare(Ensemble(shipped_bundle(), WorkerSettings(device=DEVICE)), files)


def speed(folder, photographs):
    scoring.ROUNDS = 3 if ON_GPU else 1
    bundle = shipped_bundle()
    files = write_files(folder, templates(photographs), 250 if ON_GPU else 10)
    ours, plain = scoring.race(bundle, files, DEVICE, [bundle.path])
    return {
        "Images a second, from file to verdict": f"{1000 / ours:.1f}",
        "The same in plain PyTorch": f"{1000 / plain:.1f}",
        "Ours is faster by (target on a GPU: 5x)": f"{plain / ours:.1f}x",
    }


def training(folder, photographs):
    rows = [f"{file.name},{laser}" for file, laser in draw_eyes(folder, 60)]
    (folder / "labels.csv").write_text("\n".join(["file,laser", *rows]))
    (folder / "recipe.toml").write_text(RECIPE)
    steps, start = 200 if ON_GPU else 2, time.perf_counter()
    files = ["--labels", folder / "labels.csv", "--recipe", folder / "recipe.toml"]
    options = ["--steps", str(steps), "--device", DEVICE, "--format", "json"]
    printed = subprocess.check_output(
        [*COMMAND, "train", *files, *options, "--out", folder / "out"]
    )
    figure = f"{time.perf_counter() - start:.0f} s, AUC {json.loads(printed)['auc']:.2f}"
    precision = "mixed precision" if ON_GPU else "a tiny network"
    return {f"Training on drawn scars, {steps} steps of {precision}": figure}


def draw_eyes(folder, count, fade=False):
    healthy = pictures.healthy_eye()
    scarred = pictures.with_simulated_scars(healthy)
    healthy, scarred = (each.resize((400, 400)) for each in (healthy, scarred))
    for number in range(count):
        file, strength = folder / f"{number}.jpg", number / count if fade else number % 2
        turn = number * 360 / count  # far enough apart that training takes none for a copy
        Image.blend(healthy, scarred, strength).rotate(turn).save(file, quality=95)
        yield file, number % 2


SECONDS = {cuda_tests: 120, agreement: 70, speed: 120, training: 130}  # 440 in all


def print_rows(step, folder, photographs):
    os.setpgid(0, 0)  # so that a step that overruns can be ended with all that it started
    for name, figure in step(folder, photographs).items():
        print(f"| {name} | {figure} |", flush=True)


def main():
    photographs = arguments(__doc__).parse_args().photographs
    if fault := why_gpu_is_unused():
        sys.exit(fault)
    gpu = torch.cuda.get_device_name() if ON_GPU else "NO GPU, so a rehearsal"
    print(f"| {gpu}; {hardware()}; PyTorch {torch.__version__} | |\n|---|--:|", flush=True)
    failed = False
    for step, seconds in SECONDS.items():
        with tempfile.TemporaryDirectory() as folder:
            process = multiprocessing.get_context("spawn").Process(
                target=print_rows, args=(step, Path(folder), photographs)
            )
            process.start()
            try:
                process.join(seconds)
            finally:
                if overran := process.is_alive():
                    os.killpg(process.pid, signal.SIGKILL)
                    process.join()
        if process.exitcode:
            failed, how = True, f"took over {seconds} s" if overran else "see the error above"
            print(f"| {step.__name__} | FAILED: {how} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
