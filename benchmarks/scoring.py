"""File to verdict, beside the paper's ensemble and beside plain PyTorch."""

import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from pydicom import dcmread
from pydicom.encaps import get_frame

from benchmarks.common import arguments, hardware, show, templates, write_files
from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.inference.bundle import read_bundle, shipped_bundle_path
from laserscar_pacs.inference.ensemble import Ensemble, load_member
from laserscar_pacs.inference.manifest import Preprocessing
from laserscar_pacs.inference.networks import build_network
from laserscar_pacs.inference.preprocessing import to_tensor
from laserscar_pacs.jobs.pipeline.frame_scores import score_files

ROUNDS = 9
PAPER = Preprocessing(input_size=448, normalisation="imagenet")


@cache
def plain_model(bundle_path, device):
    """The paper's where there is no path. Speed does not depend on weights, so those are random."""
    if bundle_path is None:
        return [build_network(f"densenet{n}").eval().to(device) for n in (121, 169, 201)], PAPER
    bundle = read_bundle(bundle_path)
    members = [load_member(bundle, member).to(device) for member in bundle.manifest.members]
    return members, bundle.manifest.preprocessing


def by_pillow(dataset):
    return Image.open(BytesIO(get_frame(dataset.PixelData, 0, number_of_frames=1)))


def by_pydicom(dataset):
    return Image.fromarray(dataset.pixel_array)


@torch.inference_mode()
def plainly(bundle_path, device, decode, files):
    """A whole decode and a resize, with no search for the field and no quality gate."""
    networks, preprocessing = plain_model(bundle_path, device)
    for file in files:
        picture = decode(dcmread(file)).resize([preprocessing.input_size] * 2)
        pixels = to_tensor([np.asarray(picture)], preprocessing, device).contiguous()
        sum(float(network(pixels).image) for network in networks)


def milliseconds(work, files):
    start = time.perf_counter()
    list(work(files) or ())
    return 1000 * (time.perf_counter() - start) / len(files)


def race(bundle, files, distinct, device):
    """`files` repeat the photographs of `distinct`, which are enough for the slower ways."""
    ensemble = Ensemble(bundle, WorkerSettings(device=device.type))
    rivals = {
        "the paper's": (None, by_pillow),
        "plain float32": (bundle.path, by_pillow),
        "the paper's, decoded by pydicom": (None, by_pydicom),
    }
    works = [partial(plainly, path, device, decode) for path, decode in rivals.values()]
    # An ensemble tunes its whole process's allocator, so plain PyTorch runs in another.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as untuned:
        rounds = [
            [milliseconds(partial(score_files, ensemble), files)]
            + [untuned.submit(milliseconds, work, distinct).result() for work in works]
            for _ in range(ROUNDS + 1)
        ]
    ours, *others = (statistics.median(each) for each in zip(*rounds[1:], strict=True))
    members = len(bundle.manifest.members)
    show(f"File to verdict, {members} members, {ensemble.backend}", f"{ours:.0f} ms")
    for name, theirs in zip(rivals, others, strict=True):
        show(f"  beside {name}", f"{theirs:.0f} ms, {theirs / ours:.1f}x")

    def decode(files):
        return ensemble.pool.map(lambda f: list(read_photographs(f, bundle.input_size)), files)

    show("  of which decoding, cropping and the gate", f"{milliseconds(decode, files):.0f} ms")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", type=Path, default=shipped_bundle_path())
    options = parser.parse_args()
    print(hardware(), torch.cuda.get_device_name() if torch.cuda.is_available() else "and no GPU")
    with tempfile.TemporaryDirectory() as folder:
        datasets = templates(options.photographs)
        files = write_files(Path(folder), datasets, len(datasets) * -(-32 // len(datasets)))
        for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
            race(read_bundle(options.model), files, files[: len(datasets)], torch.device(device))


if __name__ == "__main__":
    main()
