"""Describe every view with the gate's fixed trunk, and keep the result so that a run resumes."""

import copy
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from safetensors import safe_open
from torch import Tensor

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.model.networks.gate import Trunk, to_gate_input
from laserscar_pacs.model.networks.members import fold_batch_norm
from laserscar_pacs.support.progress import track
from laserscar_training.checkpoint import save_tensors
from laserscar_training.data.examples import Example

FULL_VARIETY_UP_TO = 150  # ungraded pictures of one source; more share that many variations

Known = TypeVar("Known")  # what is known of a view
MakeViews = Callable[[Generator, Example, float], Iterable[tuple[Pixels, Known]]]


@dataclass(frozen=True)
class Described(Generic[Known]):
    """All views of all examples."""

    descriptions: Tensor  # half precision: 32 kB a view
    lessons: list[Known]
    owners: list[int]  # each view's example
    plain: list[int]  # each example's unchanged view


def describe(
    examples: Sequence[Example],
    make_views: MakeViews[Known],
    lesson_type: Callable[..., Known],
    trunk: Trunk,
    folder: Path,
    seed: int,
) -> Described[Known]:
    """Make and describe each example's views, unless `folder` holds them already."""
    folder.mkdir(parents=True, exist_ok=True)
    trunk = copy.deepcopy(trunk).eval()
    fold_batch_norm(trunk)
    ungraded = Counter(e.label.source for e in examples if not e.label.quality)

    @torch.inference_mode()
    def work(example: Example) -> tuple[Tensor, list[Known]]:
        label = example.label
        file = folder / f"{label.row}.safetensors"
        if not file.exists():
            rng = np.random.default_rng([seed, int(example.pixel_fingerprint, 16)])
            variety = 1 if label.quality else min(1, FULL_VARIETY_UP_TO / ungraded[label.source])
            crops, lessons = zip(*make_views(rng, example, variety), strict=True)
            found = torch.cat([trunk(to_gate_input([crop])) for crop in crops]).half()
            save_tensors({"views": found}, file, {"lessons": json.dumps(lessons)})
        with safe_open(file, "pt") as saved:
            listed = json.loads(saved.metadata()["lessons"])
            return saved.get_tensor("views").clone(), [lesson_type(*each) for each in listed]

    with ThreadPoolExecutor(WorkerSettings().thread_count, "", torch.set_num_threads, (1,)) as pool:
        parts = list(track(pool.map(work, examples), "Describing views", len(examples)))
    counts = [len(lessons) for _, lessons in parts]
    return Described(
        torch.cat([found for found, _ in parts]),
        [lesson for _, lessons in parts for lesson in lessons],
        np.repeat(np.arange(len(parts)), counts).tolist(),
        np.cumsum([0, *counts[:-1]]).tolist(),
    )
