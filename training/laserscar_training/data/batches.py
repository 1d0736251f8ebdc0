"""What the training loop learns from, and the paper's balanced batches."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Protocol

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.model.networks.members import Logits
from laserscar_training.data.augment import paper_view
from laserscar_training.data.examples import Example

Predict = Callable[[Sequence[Pixels]], Logits]
Survey = Callable[[Sequence[Example]], Logits]  # whole images, without gradients


class BatchSource(Protocol):
    """Chooses each step's batch, and says how wrong the network was on it."""

    memory: Tensor  # what it remembers of the images; saved with each checkpoint

    def review(self, step: int, survey: Survey) -> None: ...

    def loss(self, rng: Generator, pool: Executor, predict: Predict) -> Tensor: ...


@dataclass
class BalancedImages:
    """Whole photographs, the lasered ones oversampled to half of each batch."""

    examples: Sequence[Example]
    batch_size: int

    def __post_init__(self) -> None:
        self.memory = torch.zeros(0)
        self._classes = [
            [example for example in self.examples if example.label.laser == laser]
            for laser in (False, True)
        ]

    def review(self, step: int, survey: Survey) -> None:
        """Do nothing, since its choice never depends on the network."""

    def loss(self, rng: Generator, pool: Executor, predict: Predict) -> Tensor:
        truth = [slot % 2 for slot in range(self.batch_size)]
        logits = predict(list(pool.map(self._view, rng.spawn(len(truth)), truth))).image
        return functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(truth))

    def _view(self, rng: Generator, laser: int) -> Pixels:
        examples = self._classes[laser]
        return paper_view(rng, examples[rng.integers(len(examples))].crop())
