"""Small members learn from a teacher that each round trains first."""

from dataclasses import replace

import pytest
import torch

from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.model.networks.backbones import FOR_SCAR_MAPS
from laserscar_pacs.model.networks.members import build_network, load_weights
from laserscar_pacs.model.networks.preprocessing import to_tensor
from laserscar_training.checkpoint import save_weights
from laserscar_training.data.examples import prepare_examples
from laserscar_training.data.labels import read_labels
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.plan import Round
from laserscar_training.fitting.run import Run
from laserscar_training.fitting.starts import start_network
from laserscar_training.recipe import adapt_recipe, load_recipe
from laserscar_training.train import train

CPU = Cluster(torch.device("cpu"))


@pytest.fixture
def recipe(tmp_path):
    (file := tmp_path / "taught.toml").write_text(
        'extends = "rehearsal"\ndistillation.teacher = "scarmap-tiny-dr"'
    )
    return load_recipe(str(file))


def test_a_member_follows_its_teachers_map(site, recipe, tmp_path):
    examples = prepare_examples(read_labels(site)[:8], 128, tmp_path)
    pixels = to_tensor([e.crop() for e in examples], recipe.preprocessing, CPU.device)

    def mean_cell(name, architecture="scarmap-tiny"):
        [file] = (tmp_path / name).rglob(f"*{architecture}-1.safetensors")
        network = load_weights(build_network(architecture), file.read_bytes())
        return network(pixels).cells.mean().item()

    def trained(name, recipe):
        run = Run(tmp_path / name, recipe)
        (run.work / "all").mkdir(parents=True)
        # A finished teacher is not trained again. This one says what no label would teach.
        teacher = build_network("scarmap-tiny-dr")
        torch.nn.init.constant_(teacher.head.bias, 6)
        save_weights(teacher.state_dict(), run.work / "all/teacher-scarmap-tiny-dr-1.safetensors")
        run.train_round(Round(None, examples, [], [], True), CPU)
        return mean_cell(name)

    alone = trained("alone", recipe.model_copy(update={"distillation": None}))
    assert trained("taught", recipe) > alone + 1
    assert mean_cell("taught", "scarmap-tiny-dr") == pytest.approx(6, abs=0.1)


def test_each_fold_has_its_own_teacher_and_only_members_are_delivered(
    site, recipe, tmp_path, monkeypatch
):
    seen, batches = [], Run._batches

    def remember(run, examples):
        seen.append((run.role, {example.label.row for example in examples}))
        return batches(run, examples)

    monkeypatch.setattr(Run, "_batches", remember)
    short = adapt_recipe(recipe.model_copy(update={"after_folds": "keep"}), "taught", 3, None)
    bundle, _ = train(Run(tmp_path / "out", short, folds=2), read_labels(site), CPU)
    roles, rows = zip(*seen, strict=True)
    assert roles == ("teacher-", "", "teacher-", "")
    assert rows[0] == rows[1] and rows[2] == rows[3] and rows[0].isdisjoint(rows[2])
    assert [member.name for member in bundle.manifest.members] == [
        "fold1-scarmap-tiny-1",
        "fold2-scarmap-tiny-1",
    ]


def test_folds_can_share_a_teacher(site, recipe, tmp_path):
    shared = recipe.distillation.model_copy(update={"folds_per_teacher": 2})
    short = adapt_recipe(recipe.model_copy(update={"distillation": shared}), "taught", 2, None)
    run = Run(tmp_path, short)
    run.work.mkdir()
    examples = prepare_examples(read_labels(site)[:8], 128, tmp_path)
    for fold in (1, 2, 3, None):
        run.train_round(Round(fold, examples, [], [], True), CPU)
    taught = {file.parent.name for file in run.work.glob("*/*teacher*.safetensors")}
    assert taught == {"fold1", "fold3", "all"}
    assert len(list(run.work.glob("*/*scarmap-tiny-1.safetensors"))) == 4


def test_steps_shorten_the_teacher_too_and_fine_tuning_has_none(tiny_bundle):
    distilled = load_recipe("shipped")
    assert distilled.for_teacher().optimiser != distilled.optimiser
    assert adapt_recipe(distilled, "short", 5, None).for_teacher().optimiser.steps == 5
    base = read_bundle(tiny_bundle).manifest
    assert adapt_recipe(distilled, "tuned", None, base).for_teacher() is None


def test_the_local_mobilenets_map_does_not_depend_on_what_lies_far_away():
    pixels = torch.randn(2, 3, 64, 512)
    pixels[1, ..., :256] = pixels[0, ..., :256]
    pixels[1, ..., 256:] += 3

    def change_at_the_left(name):
        backbone = FOR_SCAR_MAPS[name].build()
        for _ in range(20):  # the batch norms learn the scale of the features
            backbone(torch.randn(2, 3, 32, 32))
        one, other = backbone.eval()(pixels)[..., :2]
        return (one - other).abs().max() / one.std()

    assert (
        change_at_the_left("mobilenet_v3_local") < 1e-5 < change_at_the_left("mobilenet_v3_large")
    )


@pytest.mark.parametrize("backbone", FOR_SCAR_MAPS)
def test_fine_tuning_freezes_the_first_layer_of_any_backbone(backbone):
    recipe = load_recipe("fine-tune").model_copy(update={"start": "he"})
    network = start_network(f"scarmap-{backbone}", recipe, None)
    trained = [parameter.requires_grad for parameter in network.parameters()]
    first = trained.index(True)
    assert first in (3, 4) and all(trained[first:])  # the tiny network's convolution has a bias


def test_the_processes_of_a_machine_share_its_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(16)))
    assert torch.get_num_threads() == 1  # as under torchrun
    assert [replace(CPU, neighbours=count).cores for count in (1, 4, 32)] == [16, 4, 1]
