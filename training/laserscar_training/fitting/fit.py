"""The training loop for one network."""

import copy
import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

from laserscar_pacs.errors import LaserscarError
from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.model.allocator import keep_freed_memory
from laserscar_pacs.model.networks.members import Logits, Network
from laserscar_pacs.model.networks.preprocessing import to_tensor
from laserscar_pacs.support.progress import track
from laserscar_training.checkpoint import TrainingState, save_weights
from laserscar_training.data.batches import BatchSource
from laserscar_training.data.examples import Example
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.guide import Guide, frozen_copy
from laserscar_training.progress import say
from laserscar_training.recipe import Optimiser, Recipe

CHECKPOINT_SECONDS = 30
WARM_UP_SHARE = 0.08
SURVEY_BATCH = 4


class Trainer:
    """The training of one network, from its first step or its checkpoint."""

    def __init__(
        self,
        network: Network,
        batches: BatchSource,
        recipe: Recipe,
        cluster: Cluster,
        seed: int,
        guide: Guide | None = None,
    ) -> None:
        self._batches, self._recipe, self._cluster, self._seed = batches, recipe, cluster, seed
        self._network, self._guide = cluster.place(network), guide
        if guide:
            cluster.place(guide.network)
        self._network.train()
        if "backbone" in recipe.frozen:
            self._network.backbone.eval()
        self._forward: nn.Module = self._network
        if cluster.size > 1:
            self._forward = nn.parallel.DistributedDataParallel(self._network)
        self._scaler = torch.GradScaler(enabled=cluster.device.type == "cuda")
        optimiser = _build_optimiser(self._network, recipe.optimiser)
        self._state = TrainingState(self._network, optimiser, batches.memory)

    def fit(self, validation: Sequence[Example], weights_file: Path) -> None:
        """Train to the recipe's end, from the checkpoint beside `weights_file` if there is one."""
        keep_freed_memory()
        state, name, steps = self._state, weights_file.stem, self._recipe.optimiser.steps
        checkpoint = weights_file.with_suffix(".checkpoint")
        if checkpoint.exists():
            state.restore(checkpoint)
            say(f"{name}: resuming after step {state.standing.step}")
        saved_at, losses = time.monotonic(), []
        remaining = range(state.standing.step, steps)
        # A run that stops early has no known end to count towards.
        end = "" if self._recipe.early_stop else f" of {steps}"
        with ThreadPoolExecutor(self._cluster.cores) as pool:
            for step in track(remaining, f"Training {name}", len(remaining)) if end else remaining:
                losses.append(self._take_step(step, pool))
                state.standing.step = step + 1
                self._average_cycles()
                if self._should_stop(validation):
                    say(f"{name}: stopped after step {step + 1}, and keeps its best weights")
                    break
                if self._cluster.leads and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    state.save(checkpoint)
                    say(f"{name}: step {step + 1}{end} saved, loss {np.mean(losses):.3f}")
                    saved_at, losses = time.monotonic(), []
        if self._cluster.leads:
            save_weights(state.kept_weights or self._network.state_dict(), weights_file)
            checkpoint.unlink(missing_ok=True)
        self._cluster.wait_for_all()

    def _take_step(self, step: int, pool: Executor) -> float:
        optimiser = self._state.optimiser
        for group in optimiser.param_groups:
            group["lr"] = learning_rate(self._recipe.optimiser, step)
        self._batches.review(step, self._survey)
        # Seeding each step makes a resumed run draw what an unbroken one would have.
        rng = np.random.default_rng([self._seed, self._cluster.rank, step])
        loss = self._loss(rng, pool)
        if not loss.isfinite():
            raise LaserscarError(f"training diverged at step {step + 1}; lower the learning_rate")
        optimiser.zero_grad()
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.step(optimiser)
        self._scaler.update()
        return loss.item()

    def _loss(self, rng: np.random.Generator, pool: Executor) -> Tensor:
        guidance: list[Tensor] = []

        def predict(views: Sequence[Pixels]) -> Logits:
            pixels = self._input(views)
            logits = self._predict(self._forward, pixels)
            if guide := self._guide:
                guidance.append(guide.loss(logits, self._predict(guide.network, pixels)))
            return logits

        return self._batches.loss(rng, pool, predict) + sum(guidance)

    def _input(self, views: Sequence[Pixels]) -> Tensor:
        return to_tensor(views, self._recipe.preprocessing, self._cluster.device)

    def _predict(self, network: nn.Module, pixels: Tensor) -> Logits:
        with self._cluster.mixed_precision():
            return Logits(*network(pixels))

    @torch.no_grad()
    def _survey(self, examples: Sequence[Example]) -> Logits:
        """Score whole images, the work shared between the processes."""
        network = frozen_copy(self._network)
        shares = np.array_split(np.arange(len(examples)), self._cluster.size)
        own = [examples[index] for index in shares[self._cluster.rank]]
        found = []
        for start in range(0, len(own), SURVEY_BATCH):
            crops = [example.crop() for example in own[start : start + SURVEY_BATCH]]
            logits = self._predict(network, self._input(crops))
            found.append([logits.image.cpu(), logits.cells.cpu()])
        batches = [batch for share in self._cluster.gather(found) for batch in share]
        return Logits(*(torch.cat(parts) for parts in zip(*batches, strict=True)))

    def _average_cycles(self) -> None:
        """At a cycle's end, add the weights to the mean of the cycles so far."""
        settings, state = self._recipe.optimiser, self._state
        ends = settings.cycle_ends()
        if not settings.average_cycles or state.standing.step not in ends:
            return
        share = 1 / (ends.index(state.standing.step) + 1)
        for name, value in self._network.state_dict().items():
            latest = value.to("cpu", copy=True)
            mean = state.kept_weights.get(name, latest)
            state.kept_weights[name] = (mean + (latest - mean) * share).to(value.dtype)

    def _should_stop(self, validation: Sequence[Example]) -> bool:
        """Validate if that is due, keep the best weights so far, and return whether to stop."""
        rule, standing = self._recipe.early_stop, self._state.standing
        last = standing.step == self._recipe.optimiser.steps
        if rule is None or (standing.step % rule.validate_every and not last):
            return False
        truth = [example.label.laser for example in validation]
        precision = float(average_precision_score(truth, self._survey(validation).image))
        say(f"step {standing.step}: validation average precision {precision:.3f}")
        standing.validations_since_best += 1
        if precision > standing.best_precision:
            standing.best_precision, standing.validations_since_best = precision, 0
            self._state.kept_weights = copy.deepcopy(self._network.state_dict())
        return standing.validations_since_best >= rule.patience


def learning_rate(settings: Optimiser, step: int) -> float:
    if settings.schedule == "constant":
        return settings.learning_rate
    edges = [0, *settings.cycle_ends()]
    start = max(edge for edge in edges if edge <= step)
    done = (step - start + 0.5) / (min(edge for edge in edges if edge > step) - start)
    return settings.learning_rate * min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)


def _build_optimiser(network: nn.Module, settings: Optimiser) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.kind == "sgd":
        return torch.optim.SGD(parameters, rate, settings.momentum, weight_decay=decay)
    betas = (settings.momentum, 0.99)
    return torch.optim.AdamW(parameters, rate, betas, weight_decay=decay, fused=True)
