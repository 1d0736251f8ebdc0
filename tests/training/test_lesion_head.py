"""Fine-tuning without `dr_lesions` holds the lesion head to what it said before."""

from dataclasses import replace

import pytest
import safetensors.torch
import torch

from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.model.networks.members import build_network, load_weights
from laserscar_pacs.model.networks.preprocessing import to_tensor
from laserscar_training.data.examples import prepare_examples
from laserscar_training.data.labels import read_labels
from laserscar_training.fitting.cluster import join_cluster
from laserscar_training.fitting.plan import Round
from laserscar_training.fitting.run import Run, Trainee
from laserscar_training.recipe import load_recipe
from tests.support.labelled import example

NETWORK = "scarmap-tiny-dr"


def test_the_lesion_head_drifts_far_less_than_it_would(site, tiny_bundle, tmp_path, monkeypatch):
    (file := tmp_path / "gentle.toml").write_text(
        'extends = "rehearsal"\noptimiser = { learning_rate = 0.003, steps = 30 }'
    )
    recipe = load_recipe(str(file))
    examples = prepare_examples(read_labels(site)[:8], 128, tmp_path)
    pixels = to_tensor([e.crop() for e in examples], recipe.preprocessing, torch.device("cpu"))
    network = build_network(NETWORK)
    torch.nn.init.normal_(network.lesion_head.weight, std=0.05)
    for _ in range(30):  # as in a trained network, the batch norms know such images
        network(pixels)
    safetensors.torch.save_file(network.state_dict(), start := tmp_path / "start.safetensors")
    monkeypatch.setattr(Run, "trainees", lambda *_: [Trainee("one", NETWORK, start)])

    def lesions(file):
        return load_weights(build_network(NETWORK), file.read_bytes())(pixels).lesions.detach()

    def drift(name):
        run = Run(tmp_path / name, recipe, base=read_bundle(tiny_bundle))
        run.work.mkdir(parents=True)
        with join_cluster("cpu") as cluster:
            run.train_round(Round(None, examples, [], [], True), cluster)
        return (lesions(run.work / "all/one.safetensors") - lesions(start)).abs().mean()

    held = drift("held")
    monkeypatch.setattr(Run, "_lesion_anchor", lambda *_: 0)
    assert held < drift("free") / 2


@pytest.mark.parametrize(
    ("recipe", "labelled", "anchor"),
    [("fine-tune", 0, 1), ("fine-tune", 3, 0.25), ("fine-tune", 4, 0), ("paper", 4, 1)],
)
def test_labels_of_lesions_take_over_where_they_are_used(
    tiny_bundle, tmp_path, recipe, labelled, anchor
):
    examples = [example(n, 0, dr_lesions=True if n < labelled else None) for n in range(4)]
    run = Run(tmp_path, load_recipe(recipe), base=read_bundle(tiny_bundle))
    assert run._lesion_anchor(examples) == anchor
    assert replace(run, base=None)._lesion_anchor(examples) == 0
