"""File to verdict, beside the paper's ensemble and beside plain PyTorch."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pydicom import dcmread

from benchmarks.common import arguments, hardware, show, templates, write_files
from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.inference.bundle import read_bundle, shipped_bundle_path
from laserscar_pacs.inference.ensemble import Ensemble, load_member
from laserscar_pacs.inference.manifest import Preprocessing
from laserscar_pacs.inference.networks import build_network
from laserscar_pacs.inference.preprocessing import to_tensor
from laserscar_pacs.jobs.measure import judge_files

ROUNDS = 5
PAPER = Preprocessing(input_size=448, normalisation="imagenet")


@torch.inference_mode()
def plainly(networks, preprocessing, device, files):
    """A whole decode and a resize, with no search for the field and no quality gate."""
    for file in files:
        picture = Image.fromarray(dcmread(file).pixel_array).resize([preprocessing.input_size] * 2)
        pixels = to_tensor([np.asarray(picture)], preprocessing, device).contiguous()
        sum(float(network(pixels).image) for network in networks)


def milliseconds(work, files):
    start = time.perf_counter()
    list(work(files) or ())
    return 1000 * (time.perf_counter() - start) / len(files)


def race(bundle, files, device):
    ensemble = Ensemble(bundle, WorkerSettings(device=device.type))
    members = [load_member(bundle, member).to(device) for member in bundle.manifest.members]
    # Speed does not depend on the weights, so the paper's are left random.
    paper = [build_network(f"densenet{depth}").eval().to(device) for depth in (121, 169, 201)]
    runners = {
        "ours": (partial(judge_files, ensemble), files),
        "plain": (partial(plainly, members, bundle.manifest.preprocessing, device), files[:4]),
        "paper": (partial(plainly, paper, PAPER, device), files[:2]),
    }
    rounds = [[milliseconds(*each) for each in runners.values()] for _ in range(ROUNDS + 1)]
    ours, plain, papers = (statistics.median(each) for each in zip(*rounds[1:], strict=True))
    on_cpu = device.type == "cpu"
    show(f"File to verdict, {len(members)} members, {ensemble.backend}", f"{ours:.0f} ms")
    show("  beside the paper's", f"{papers:.0f} ms, {papers / ours:.1f}x", "15x" * on_cpu)
    show("  beside plain float32", f"{plain:.0f} ms, {plain / ours:.1f}x", "4x" if on_cpu else "5x")

    def decode(files):
        return ensemble.pool.map(lambda f: list(read_photographs(f, bundle.input_size)), files)

    show("  of which decoding, cropping and the gate", f"{milliseconds(decode, files):.0f} ms")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, default=shipped_bundle_path())
    options = parser.parse_args()
    print(hardware(), torch.cuda.get_device_name() if torch.cuda.is_available() else "and no GPU")
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(Path(folder), templates(options.photographs), 32)
        for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
            race(read_bundle(options.model), files, torch.device(device))


if __name__ == "__main__":
    main()
