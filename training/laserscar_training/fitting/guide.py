"""A fixed network whose answers guide the network that is being trained."""

import copy
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from laserscar_pacs.model.networks.members import Logits, Network, fold_batch_norm


@dataclass(frozen=True)
class Guide:
    """A fixed network, and how much each of its outputs counts in the loss."""

    network: Network
    image: float = 0
    cells: float = 0
    lesions: float = 0

    def loss(self, found: Logits, wanted: Logits) -> Tensor:
        """Return how far the trained network's logits lie from the guide's, on the same views."""
        total = found.image.new_zeros(())
        weights = (self.image, self.cells, self.lesions)
        for weight, own, guiding in zip(weights, found, wanted, strict=True):
            if weight and own is not None and guiding is not None:
                total = total + weight * functional.smooth_l1_loss(own, guiding)
        return total


def distillation_guide(teacher: Network) -> Guide:
    """Return the guide that teaches a small network a large one's logits.

    The teacher's map labels every cell, where most photographs have one label for the whole eye.
    """
    return Guide(frozen_copy(teacher), image=0.25, cells=0.5, lesions=0.1)


def lesion_guide(start: Network, weight: float) -> Guide:
    """Return the guide that holds a fine-tuned network's lesion head to its first answers.

    Freezing that head would not do, since the backbone that feeds it moves too.
    """
    return Guide(frozen_copy(start), lesions=weight)


def frozen_copy(network: Network) -> Network:
    """Return a copy for scoring only, which further training does not change."""
    frozen = copy.deepcopy(network).eval().requires_grad_(False)
    fold_batch_norm(frozen)
    return frozen
