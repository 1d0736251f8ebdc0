import pytest

from laserscar_pacs.errors import InputError
from laserscar_training.fitting.fit import learning_rate
from laserscar_training.recipe import load_recipe, recipe_names

PAPER_NETWORKS = "resnet18 resnet34 resnet50 densenet121 densenet169 densenet201 inception_v3"


def test_every_built_in_recipe_loads():
    assert len([load_recipe(name) for name in recipe_names()]) > 25


@pytest.mark.parametrize("network", PAPER_NETWORKS.split())
def test_each_network_has_the_papers_settings_at_each_size(network):
    for size in (224, 448, 896):
        recipe = load_recipe(f"paper/{network.replace('_', '-')}-{size}")
        assert (recipe.networks, recipe.preprocessing.input_size) == ((network,), size)
        sgd = recipe.optimiser
        assert (sgd.kind, sgd.learning_rate, sgd.momentum) == ("sgd", 1e-3, 0.95)
        assert (sgd.weight_decay, recipe.whole_images.size, recipe.runs) == (1e-4, 20, 3)
        assert (recipe.early_stop.validate_every, recipe.early_stop.patience) == (800, 10)


def test_only_the_head_for_sight_has_a_shorter_course():
    shipped, site = load_recipe("new-gate").gate, load_recipe("fine-tune").gate
    assert [shipped.steps_for(head) for head in ("sight", "side")] == [1000, 1400]
    assert site.model_copy(update={"steps": 2000}).steps_for("sight") == 2000


def test_a_restart_makes_two_whole_cycles():
    def rates(steps, *restart_at):
        changes = {"steps": steps, "restart_at": restart_at}
        optimiser = load_recipe("scar-map").optimiser.model_copy(update=changes)
        return [learning_rate(optimiser, step) for step in range(steps)]

    assert rates(100, 0.4) == rates(40) + rates(60)
    assert rates(1, 0.1, 0.9) == rates(1)


def test_a_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbfextends = "scar-map"\r\n[optimiser]\r\nsteps = 7\r\n')
    mine, base = load_recipe(str(path)), load_recipe("scar-map")
    assert mine.optimiser == base.optimiser.model_copy(update={"steps": 7})
    assert mine.windows == base.windows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "paper"\nepochs = 3', "epochs: Extra inputs"),
        ('extends = "paper"\noptimiser.average_cycles = true', "cannot average_cycles"),
        ('extends = "paper"\nnetworks = ["vgg"]', "networks.0: .*resnet18"),
        ('extends = "paper"\noptimiser.steps = 0', "optimiser.steps"),
        ('extends = "scar-map"\nnetworks = ["resnet18"]', "only scarmap networks"),
        ('extends = "scar-map"\ndistillation.teacher = "resnet18"', "as its teacher"),
        ('extends = "nothing"', "'nothing' is neither a file nor one of: .*scar-map"),
        ('extends = "mine.toml"', "extends itself"),
        ("steps 3", "TOML.*line 1"),
    ],
)
def test_a_wrong_recipe_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(str(tmp_path / "mine.toml"))
