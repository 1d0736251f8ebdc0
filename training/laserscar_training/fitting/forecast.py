"""Say how many networks a run will fit, and about how long that takes on this machine."""

import math
import time
from collections.abc import Sequence

import torch

from laserscar_training.data.labels import Label
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.run import Run
from laserscar_training.fitting.starts import start_network
from laserscar_training.recipe import Recipe

PROBE_PIXELS = 160
PREPARING_PIXEL_SECONDS = 3e-7  # cutting and varying a view, on one core
GATE_PICTURE_SECONDS = 0.5  # reading, varying and describing one, on one core
GATE_STEP_SECONDS = 0.08


def forecast(run: Run, labels: Sequence[Label], cluster: Cluster, scars: bool, gate: bool) -> str:
    """Return a sentence for the start of a run that trains scar networks, the gate, or both."""
    recipe, seconds, parts = run.recipe, 0.0, []
    if scars:
        rounds = run.folds + (recipe.after_folds == "retrain") if run.folds else 1
        networks = [trainee.architecture for trainee in run.trainees("all")] * rounds
        each = {name: _network_seconds(run, name, len(labels), cluster) for name in set(networks)}
        seconds += sum(each[name] for name in networks)
        if teaching := run.teacher_run:
            [teacher] = teaching.recipe.networks
            once = _network_seconds(teaching, teacher, len(labels), cluster)
            seconds += once * (rounds + len(networks) / 4)  # it also scores the members' batches
            networks += [teacher] * rounds
        parts.append(f"{len(networks)} network{'s' * (len(networks) > 1)}")
    if gate:
        seconds += GATE_PICTURE_SECONDS * len(labels) / cluster.cores
        seconds += GATE_STEP_SECONDS * recipe.gate.steps * (recipe.gate.folds + 1)
        parts.append("the gate")
    more = ", and longer for as long as it improves" if scars and recipe.early_stop else ""
    return f"Training {' and '.join(parts)}: about {_duration(seconds)} on {cluster.device}{more}."


def _network_seconds(run: Run, name: str, images: int, cluster: Cluster) -> float:
    recipe, steps = run.recipe, run.recipe.optimiser.steps
    whole, surveyed = recipe.preprocessing.input_size**2, 0.0
    if windows := recipe.windows:
        count = sum(windows.model_dump(exclude={"pixels", "survey_at"}).values())
        batch, surveyed = count * windows.pixels**2, len(windows.survey_at) * images * whole
    else:
        assert recipe.whole_images
        batch = recipe.whole_images.size * whole
    if stop := recipe.early_stop:
        steps = min(steps, stop.validate_every * (stop.patience + 1))
    preparing = PREPARING_PIXEL_SECONDS * batch * steps / cluster.cores
    return preparing + _pixel_seconds(name, recipe, cluster) * (batch * steps + surveyed / 3)


def _pixel_seconds(name: str, recipe: Recipe, cluster: Cluster) -> float:
    """Time a forward and a backward pass as training makes them; the first of two warms up."""
    device = cluster.device
    network = start_network(name, recipe.model_copy(update={"start": "he"}), None)
    cluster.place(network)
    pixels = torch.ones(32 if device.type == "cuda" else 8, 3, PROBE_PIXELS, PROBE_PIXELS)
    for _ in range(2):
        start = time.monotonic()
        with cluster.mixed_precision():
            logits = network(pixels.to(device, memory_format=torch.channels_last))
        torch.autograd.backward(logits.image.sum())
        next(network.parameters()).sum().item()  # waits for a GPU
    return (time.monotonic() - start) / pixels[:, 0].numel()


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{round(seconds / 3600)} hours"
    minutes = math.ceil(seconds / 60)
    return f"{round(minutes, -1) if minutes > 20 else minutes} minute{'s' * (minutes > 1)}"
