"""Batches of small windows for scar-map networks.

Most of a photograph teaches nothing, so windows go where there is something to learn: on scars,
and on whatever in an unscarred eye the network last took for one. That gives several times as
many lessons a minute as whole images do.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from laserscar_pacs.imaging.field import Pixels
from laserscar_pacs.model.networks.members import CELL, mean_of_highest
from laserscar_training.data import transplant
from laserscar_training.data.augment import (
    Floats,
    Placement,
    Point,
    another_camera,
    keep_field,
    log_uniform,
    place,
)
from laserscar_training.data.batches import Predict, Survey
from laserscar_training.data.examples import Example
from laserscar_training.recipe import Windows

UNKNOWN = -1  # a cell whose truth is not known
UNSEEN_HEAT = 0.05
REMAP_LASERED_EVERY = 200  # steps
SMOOTHING = 0.02  # some labels are wrong, and some windows miss their image's scars


@dataclass(frozen=True)
class Cut:
    """A window on one example, before the camera is varied."""

    index: int
    placement: Placement
    focus: Point  # where in the window the chosen spot lies
    light: Floats
    inside: NDArray[np.bool_]


@dataclass(frozen=True)
class Window:
    """A small part of a photograph, with the truth about each of its cells."""

    cut: Cut
    pixels: Pixels
    laser: bool
    cells: NDArray[np.int8]  # 1, 0 or UNKNOWN
    untouched_unscarred: bool


class MinedWindows:
    """Batches of windows, with more of those on which the network was wrong."""

    def __init__(
        self, examples: Sequence[Example], mix: Windows, input_size: int, steps: int, warm: bool
    ) -> None:
        """`warm` says that the network finds scars already, as when it is fine-tuned."""
        self._examples, self._mix = examples, mix
        self._unscarred = np.flatnonzero([not e.label.laser for e in examples])
        self._masked = np.flatnonzero([e.mask_file is not None for e in examples])
        self._unmasked = np.flatnonzero([e.label.laser and not e.mask_file for e in examples])
        self._full_surveys = {round(share * steps) for share in mix.survey_at}
        # An unmasked image teaches only once the network can say where its scars may be.
        self._first_map = 0 if warm or not len(self._masked) else min(100, steps // 6)
        self._mapped = False
        cells = input_size // CELL
        self.memory = torch.full((len(examples), cells, cells), UNSEEN_HEAT)
        self._heat = self.memory.numpy()  # each cell's last probability of a scar
        self._peaks = self._heat.max(axis=(1, 2))

    def review(self, step: int, survey: Survey) -> None:
        self._mapped = step >= self._first_map
        due = []
        if self._mapped and (step - self._first_map) % REMAP_LASERED_EVERY == 0:
            due += self._unmasked.tolist()
        if step in self._full_surveys:
            due += self._unscarred.tolist()
        if due:
            self.memory[due] = survey([self._examples[index] for index in due]).cells.sigmoid()

    def loss(self, rng: Generator, pool: Executor, predict: Predict) -> Tensor:
        kinds, self._peaks = self._kinds(), self.memory.amax(dim=(1, 2)).numpy()
        windows = list(pool.map(lambda kind, own: kind(own), kinds, rng.spawn(len(kinds))))
        _, cells, lesions = predict([window.pixels for window in windows])
        for window, heat in zip(windows, cells.detach().sigmoid().cpu().numpy(), strict=True):
            if window.untouched_unscarred:
                self._remember(window.cut, heat)

        laser = cells.new_tensor([window.laser for window in windows])
        target = laser * (1 - SMOOTHING) + (1 - laser) * SMOOTHING / 4
        truth = cells.new_tensor(np.stack([window.cells for window in windows]))
        errors = functional.binary_cross_entropy_with_logits(
            cells, truth.clamp_min(0), reduction="none"
        )
        cell_loss = 3 * (errors * (truth != UNKNOWN)).mean()
        window_loss = functional.binary_cross_entropy_with_logits(mean_of_highest(cells), target)
        lesion_loss = 0 if lesions is None else self._lesion_loss(windows, lesions)
        return window_loss + cell_loss + lesion_loss

    def _lesion_loss(self, windows: Sequence[Window], lesions: Tensor) -> Tensor:
        """Judge each window by its whole eye's label, where there is one."""
        labels = [self._examples[window.cut.index].label.dr_lesions for window in windows]
        truth = lesions.new_tensor([bool(label) for label in labels])
        known = lesions.new_tensor([label is not None for label in labels])
        return 0.7 * functional.binary_cross_entropy_with_logits(lesions, truth, known)

    def _kinds(self) -> Sequence[Callable[[Generator], Window]]:
        """Return the maker of each window in a batch.

        Where the data cannot give one kind of window, another takes its place.
        """
        mix, has_masks = self._mix, len(self._masked) > 0
        use_unmasked = self._mapped and len(self._unmasked) > 0
        return (
            [self._masked_scars if has_masks else self._unmasked_scars] * mix.masked
            + [self._unmasked_scars if use_unmasked else self._transplanted] * mix.unmasked
            + [self._transplanted if has_masks else self._unmasked_scars] * mix.transplanted
            + [self._drawn] * mix.drawn
            + [self._decoy if has_masks else self._look_alike] * mix.decoys
            + [self._specked] * mix.specks
            + [self._look_alike] * mix.unscarred
        )

    def _masked_scars(self, rng: Generator) -> Window:
        cut, scars = self._cut_on_mask(rng, log_uniform(rng, 0.75, 1.3))
        return _finish(rng, cut, cut.light, True, _cell_truth(scars & cut.inside))

    def _unmasked_scars(self, rng: Generator) -> Window:
        # Faint or few scars have the most to teach, and most lasered eyes have many plain ones.
        found = mean_of_highest(self.memory[self._unmasked]).numpy()
        index = self._unmasked[_choose(rng, 1.02 - found)]
        cut = self._cut(rng, index, ndimage.uniform_filter(self._heat[index], 2) ** 3)
        return _finish(rng, cut, cut.light, True, self._uniform(UNKNOWN))

    def _look_alike(self, rng: Generator) -> Window:
        # No image's share grows without bound: a few "unscarred" eyes are mislabelled.
        peaks = self._peaks[self._unscarred]
        index = self._unscarred[_choose(rng, 0.02 + np.minimum(peaks, 0.6))]
        cut = self._cut(rng, index, self._heat[index] ** 2 + 1e-4)
        return _finish(rng, cut, cut.light, False, self._uniform(0), untouched_unscarred=True)

    def _transplanted(self, rng: Generator) -> Window:
        host = self._cut_anywhere(rng)
        donor, scars = self._cut_on_mask(rng, log_uniform(rng, 0.55, 1.3), host.focus)
        graft = transplant.lift(rng, donor.light, donor.inside, scars, host.focus)
        return _grafted(rng, host, graft)

    def _drawn(self, rng: Generator) -> Window:
        host = self._cut_anywhere(rng)
        return _grafted(rng, host, transplant.draw(rng, self._mix.pixels, host.focus))

    def _specked(self, rng: Generator) -> Window:
        host = self._cut_anywhere(rng)
        graft = transplant.draw_specks(rng, self._mix.pixels, host.focus)
        return _finish(rng, host, graft.onto(host.light), False, self._uniform(0))

    def _decoy(self, rng: Generator) -> Window:
        """Paste unscarred retina through a scar mask, so that pasting itself is no cue."""
        host, donor = self._cut_anywhere(rng), self._cut_anywhere(rng)
        _, shapes = self._cut_on_mask(rng, log_uniform(rng, 0.55, 1.3), host.focus)
        graft = transplant.lift(rng, donor.light, donor.inside, shapes, host.focus)
        return _finish(rng, host, graft.onto(host.light), False, self._uniform(0))

    def _cut_anywhere(self, rng: Generator) -> Cut:
        return self._cut(rng, rng.choice(self._unscarred), np.ones_like(self._heat[0]))

    def _cut_on_mask(
        self, rng: Generator, zoom: float, focus: Point | None = None
    ) -> tuple[Cut, NDArray[np.bool_]]:
        index = rng.choice(self._masked)
        mask = self._examples[index].mask()
        cut = self._cut(rng, index, _cell_means(mask), zoom, focus)
        return cut, cut.placement.cut_mask(mask)

    def _cut(
        self,
        rng: Generator,
        index: int,
        interest: Floats,
        zoom: float | None = None,
        focus: Point | None = None,
    ) -> Cut:
        """Return a window around a cell of the field, chosen in proportion to its `interest`."""
        crop, size = self._examples[index].crop(), self._mix.pixels
        lit = crop[CELL // 2 :: CELL, CELL // 2 :: CELL, 0] > 0
        row, column = divmod(_choose(rng, interest * lit + 1e-20), len(lit))
        x, y = size * rng.uniform(0.25, 0.75, 2)
        focus = focus or (float(x), float(y))
        spot = ((column + 0.5) * CELL, (row + 0.5) * CELL)
        placement = place(rng, size, spot, focus, zoom or log_uniform(rng, 0.75, 1.3))
        return Cut(index, placement, focus, placement.cut(crop), placement.cut_mask(crop[..., 0]))

    def _uniform(self, truth: int) -> NDArray[np.int8]:
        return np.full((self._mix.pixels // CELL,) * 2, truth, np.int8)

    def _remember(self, cut: Cut, heat: Floats) -> None:
        rows, columns = (np.indices(heat.shape).reshape(2, -1) + 0.5) * CELL
        x, y = (cut.placement.matrix @ [columns, rows, np.ones_like(rows)] // CELL).astype(int)
        known = self._heat[cut.index]
        on_crop = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < len(known))
        x, y = x[on_crop], y[on_crop]
        # One easy view, perhaps a blurred one, does not clear a spot.
        known[y, x] = np.maximum(heat.ravel()[on_crop], known[y, x] * 0.6)


def _choose(rng: Generator, weights: Floats) -> int:
    flat = weights.ravel().astype(np.float64)
    return int(rng.choice(len(flat), p=flat / flat.sum()))


def _cell_means(values: Pixels | NDArray[np.bool_]) -> Floats:
    cells = len(values) // CELL
    means: Floats = values.reshape(cells, CELL, cells, CELL).mean(axis=(1, 3), dtype=np.float32)
    return means


def _cell_truth(scars: NDArray[np.bool_]) -> NDArray[np.int8]:
    """Return each cell's truth. Cells beside a scar see it too, so they count neither way."""
    cover = _cell_means(scars)
    beside = ndimage.maximum_filter(cover > 0, 3)
    return np.select([cover > 0.15, beside], [1, UNKNOWN], 0).astype(np.int8)


def _grafted(rng: Generator, host: Cut, graft: transplant.Graft) -> Window:
    cells = _cell_truth(graft.where & host.inside)
    if (cells == 1).sum() < 2:  # it fell outside the field
        return _finish(rng, host, host.light, False, np.zeros_like(cells))
    return _finish(rng, host, graft.onto(host.light), True, cells)


def _finish(
    rng: Generator,
    cut: Cut,
    light: Floats,
    laser: bool,
    cells: NDArray[np.int8],
    untouched_unscarred: bool = False,
) -> Window:
    pixels = keep_field(another_camera(rng, light), cut.inside)
    return Window(cut, pixels, laser, cells, untouched_unscarred)
