"""From labelled pictures to a gate with its limits, judged out of fold."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from laserscar_pacs.errors import InputError
from laserscar_pacs.model.bundle import shipped_bundle
from laserscar_pacs.model.export import export_gate
from laserscar_pacs.model.gate import ANSWERS, Opinion
from laserscar_pacs.model.manifest import GATE_FILE, GateFile, GateLimits
from laserscar_pacs.model.networks.gate import GateNetwork, read_opinions
from laserscar_pacs.support.hashing import file_sha256
from laserscar_pacs.support.progress import track
from laserscar_training.checkpoint import save_weights
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Label, Quality, Width
from laserscar_training.data.splits import MIN_OF_EACH_CLASS, deal
from laserscar_training.gate.descriptions import Described, describe
from laserscar_training.gate.heads import Course, standardise
from laserscar_training.gate.loss_points import FEWEST_PROBES, HeldOut, find_loss_points
from laserscar_training.gate.views import Lesson, make_views
from laserscar_training.progress import say
from laserscar_training.recipe import GateRecipe

RATES = {"imagenet": 4e-3, "bundle": 4e-4}
TOLERATED_ERRORS = 0.02  # a head that does this well on the new labels is left as it is


@dataclass(frozen=True)
class TrainedGate:
    """A newly trained gate, with its results out of fold."""

    record: GateFile  # of the files in the work folder
    # For each row, from a gate and limits that never saw its patient.
    out_of_fold: dict[int, tuple[Opinion, GateLimits]]
    loss_points: dict[str, float]
    heads: list[str]  # those that were trained


def shortage(labels: Sequence[Label]) -> str | None:
    """Say why these labels cannot train a gate, if they cannot."""
    labels = [label for label in labels if label.width is Width.ORDINARY]
    rejects = sum(label.quality is Quality.REJECT for label in labels)
    usable = sum(label.quality in (Quality.GOOD, Quality.USABLE) for label in labels)
    if min(rejects, usable) >= MIN_OF_EACH_CLASS:
        return None
    return (
        f"the quality column has {rejects} reject and {usable} good or usable photographs, where "
        f"the gate needs at least {MIN_OF_EACH_CLASS} of each"
    )


def train_gate(
    examples: Sequence[Example],
    start: GateNetwork,
    held_out: Sequence[HeldOut],
    recipe: GateRecipe,
    work: Path,
    seed: int,
    device: str,
) -> TrainedGate:
    """Train a gate for the networks of `held_out`, and write its weights and graph to `work`."""
    described = describe(examples, make_views, Lesson, start.trunk, work / "descriptions", seed)
    points = _loss_points(held_out, work / "loss-points.json", seed, device)
    courses = [Course.of(head, described, examples, points) for head in ANSWERS]
    if recipe.start == "imagenet":
        for head in start.heads.values():
            standardise(head, described.descriptions)  # type: ignore[arg-type]
        if lacking := [course.head for course in courses if not course.answers]:
            raise InputError(f"a gate from the imagenet start needs labels for its {lacking[0]}")
    else:
        opinions = _opinions(start, described, range(len(examples)))
        courses = [c for c in courses if c.head == "sight" or _errs(c, described, opinions)]

    def taught(name: str, left_out: set[int]) -> GateNetwork:
        network, file = copy.deepcopy(start), work / name
        if file.exists():
            network.load_state_dict(safetensors.torch.load_file(file))
            return network
        for course in courses:
            head = start.heads[course.head]
            steps, rate = recipe.steps_for(course.head), RATES[recipe.start]
            network.heads[course.head] = course.teach(head, left_out, steps, rate, seed)  # type: ignore[arg-type]
        save_weights(network.state_dict(), file)
        return network

    place = {example.label.row: index for index, example in enumerate(examples)}
    folds = [
        [place[example.label.row] for example in fold]
        for fold in deal(examples, [1] * recipe.folds, seed)
    ]
    opinions = {}
    for number, fold in track(enumerate(folds, 1), "Training the gate's folds", len(folds)):
        opinions |= _opinions(taught(f"gate-{number}.safetensors", set(fold)), described, fold)
    taught(GATE_FILE, set())

    out_of_fold: dict[int, tuple[Opinion, GateLimits]] = {}
    for fold in folds:
        others = {index: opinions[index] for index in opinions.keys() - set(fold)}
        limits = fit_limits(examples, others, recipe)
        out_of_fold |= {examples[index].label.row: (opinions[index], limits) for index in fold}
    limits = fit_limits(examples, opinions, recipe)
    sha256 = file_sha256(work / GATE_FILE)
    record = GateFile(sha256=sha256, limits=limits, graph_sha256=export_gate(work))
    return TrainedGate(record, out_of_fold, points, [course.head for course in courses])


def fit_limits(
    examples: Sequence[Example], opinions: Mapping[int, Opinion], recipe: GateRecipe
) -> GateLimits:
    """Return the strictest limit in the recipe's range that refuses few enough usable ones.

    A model's grades count only where people gave too few.
    """
    usable = [i for i in opinions if examples[i].label.quality in (Quality.GOOD, Quality.USABLE)]
    by_people = [index for index in usable if not examples[index].label.by_model]
    counted = by_people if len(by_people) >= MIN_OF_EACH_CLASS else usable
    seen = [opinions[index]["seen"] for index in counted]
    affordable = np.quantile(seen or [1], recipe.usable_refused)
    return GateLimits(seen_from=round(float(np.clip(affordable, *recipe.seen_from)), 4))


def _loss_points(
    held_out: Sequence[HeldOut], file: Path, seed: int, device: str
) -> dict[str, float]:
    if not file.exists():
        points = find_loss_points(held_out, seed, device)
        if points is None:
            say(
                f"Fewer than {FEWEST_PROBES} unseen lasered photographs are called present, so "
                "the gate learns where the shipped model loses scars."
            )
            points = shipped_bundle().manifest.data["gate"]["loss_points"]
        file.write_text(json.dumps(points))
    return dict(json.loads(file.read_bytes()))


@torch.inference_mode()
def _opinions(
    network: GateNetwork, described: Described[Lesson], indices: Sequence[int]
) -> dict[int, Opinion]:
    """Return the network's opinions of the examples' unchanged views."""
    views = torch.tensor([described.plain[index] for index in indices], dtype=torch.long)
    found = (
        read_opinions(network, described.descriptions[b].float()) for b in torch.split(views, 256)
    )
    return dict(zip(indices, (opinion for batch in found for opinion in batch), strict=True))


def _errs(course: Course, described: Described[Lesson], opinions: Mapping[int, Opinion]) -> bool:
    """Return whether the labels contradict the head often enough to be worth retraining it."""
    wrong = [
        sum(opinions[index][name] for name in answer.allowed) < 0.5
        for index, view in enumerate(described.plain)
        if (answer := course.answers.get(view))
    ]
    return sum(wrong) >= max(MIN_OF_EACH_CLASS, TOLERATED_ERRORS * len(wrong))
