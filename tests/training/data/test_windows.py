from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from laserscar_pacs.model.networks.members import Logits
from laserscar_training.data.examples import prepare_examples
from laserscar_training.data.labels import read_labels
from laserscar_training.data.windows import MinedWindows
from laserscar_training.recipe import load_recipe


@pytest.mark.parametrize(("labelled", "pull"), [(True, 1), (False, -1), (None, 0)])
def test_lesions_are_taught_by_their_own_label_and_never_stand_in_for_scars(
    site, tmp_path, labelled, pull
):
    labels = [replace(label, dr_lesions=labelled) for label in read_labels(site)[:4]]
    mix = load_recipe("shipped").windows.model_copy(update={"pixels": 64})
    teacher = MinedWindows(prepare_examples(labels, 128, tmp_path), mix, 128, 1, warm=False)
    image, cells, lesions = logits = Logits(
        *(torch.zeros(shape, requires_grad=True) for shape in (24, (24, 4, 4), 24))
    )
    with ThreadPoolExecutor(1) as pool:
        teacher.loss(np.random.default_rng(0), pool, lambda _: logits).backward()
    assert set((-lesions.grad).sign().tolist()) == {pull}
    assert image.grad is None
    assert cells.grad.any()


def test_an_eye_with_few_scars_is_drawn_more_often_than_one_that_is_full_of_them(site, tmp_path):
    lasered = [replace(label, mask=None) for label in read_labels(site) if label.laser][:2]
    mix = load_recipe("shipped").windows.model_copy(update={"pixels": 64})
    windows = MinedWindows(prepare_examples(lasered, 128, tmp_path), mix, 128, 1, warm=True)
    windows.memory[0], windows.memory[1] = 0.98, 0.02
    windows.memory[1, 4, 4] = 0.98
    rng = np.random.default_rng(0)
    assert sum(windows._unmasked_scars(rng).cut.index for _ in range(100)) > 85
