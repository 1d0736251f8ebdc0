import huggingface_hub
import pytest
import safetensors.torch
import torch
import torchvision

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.errors import InputError
from laserscar_pacs.model.ensemble import Ensemble
from laserscar_pacs.model.manifest import Preprocessing
from laserscar_pacs.model.networks.backbones import FOR_POOLING, FOR_SCAR_MAPS
from laserscar_pacs.model.networks.members import LESION_WEIGHT, build_network
from laserscar_pacs.model.networks.preprocessing import to_tensor
from laserscar_training.data.examples import prepare_examples
from laserscar_training.data.labels import read_labels
from laserscar_training.fitting import run as run_module
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.plan import Round
from laserscar_training.fitting.run import Run
from laserscar_training.fitting.starts import start_network
from laserscar_training.recipe import WholeImages, load_recipe

CPU = torch.device("cpu")
SMALL = Preprocessing(input_size=112, normalisation="imagenet")
PAPER = load_recipe("paper")
PAPER_NETWORKS = list(FOR_POOLING)
EACH_BACKBONE = [*PAPER_NETWORKS, *(f"scarmap-{name}-dr" for name in FOR_SCAR_MAPS), "scarmap-tiny"]


def paper(**changes):
    return PAPER.model_copy(update=changes)


def one_step(tmp_path, monkeypatch, site, architecture, **changes):
    """The bundle, the live network, its first weights, and a crop."""
    recipe = paper(
        networks=(architecture,),
        runs=1,
        start="he",
        preprocessing=SMALL,
        early_stop=None,
        whole_images=WholeImages(size=2),
        optimiser=PAPER.optimiser.model_copy(update={"steps": 1}),
        **changes,
    )
    run, started = Run(tmp_path, recipe), []

    def start_and_remember(*arguments):
        network = start_network(*arguments)
        started.extend([network, {k: v.clone() for k, v in network.state_dict().items()}])
        return network

    monkeypatch.setattr(run_module, "start_network", start_and_remember)
    examples = prepare_examples(read_labels(site)[1:3], SMALL.input_size, run.work)
    round_ = Round(None, examples, [], [], True)
    run.train_round(round_, Cluster(CPU))
    return run.assemble("one-step", [round_]), *started, examples[0].crop()


@pytest.mark.parametrize("architecture", EACH_BACKBONE)
def test_each_network_takes_a_step_and_survives_a_bundle(tmp_path, monkeypatch, site, architecture):
    bundle, network, before, crop = one_step(tmp_path, monkeypatch, site, architecture)
    kernels = {name: p for name, p in network.named_parameters() if p.ndim == 4}
    assert [name for name, kernel in kernels.items() if torch.equal(kernel, before[name])] == []

    with torch.no_grad():
        for kernel in kernels.values():
            kernel.copy_(kernel.half())  # as the bundle stores them
        expected = network.eval()(to_tensor([crop], SMALL, CPU))
    [score] = Ensemble(bundle, WorkerSettings(device="cpu", precision="float32")).score([crop])
    assert score.logit == pytest.approx(expected.image.item(), rel=1e-3, abs=1e-3)
    assert score.scar_map.shape == expected.cells.shape[1:]


def test_diabetic_lesions_raise_a_score_by_a_bounded_amount_and_leave_the_map_alone():
    network, features = build_network("scarmap-resnet18-dr"), torch.zeros(1, 256, 6, 6)
    found = []
    for lesions in (-50, 50):
        torch.nn.init.constant_(network.lesion_head.bias, lesions)
        found.append(network.read(features))
    assert [logits.image.item() for logits in found] == [-2, -2 + LESION_WEIGHT]
    assert torch.equal(found[0].cells, found[1].cells)


def test_a_frozen_backbone_trains_only_the_head(tmp_path, monkeypatch, site):
    _, network, before, _ = one_step(tmp_path, monkeypatch, site, "resnet18", frozen=("backbone",))
    changed = [k for k, v in network.state_dict().items() if not torch.equal(v, before[k])]
    assert changed == ["head.weight", "head.bias"]


@pytest.mark.parametrize("architecture", PAPER_NETWORKS)
def test_one_set_of_parameters_serves_every_size(architecture):
    with torch.device("meta"):
        network = build_network(architecture).eval()
        outputs = [network(torch.empty(1, 3, size, size)) for size in (224, 448, 896)]
    assert [output.image.shape for output in outputs] == [(1,)] * 3
    assert outputs[0].cells.shape[1] < outputs[1].cells.shape[1] < outputs[2].cells.shape[1]


@pytest.mark.parametrize("architecture", ["resnet34", "densenet121", "inception_v3"])
def test_a_start_from_a_torchvision_file_gives_torchvisions_features(tmp_path, architecture):
    options = {"init_weights": False} if architecture == "inception_v3" else {}
    original = torchvision.models.get_model(architecture, **options).eval()
    weights = original.state_dict()
    if architecture == "densenet121":  # its published file has the old spelling
        weights = {k.replace(".norm1.", ".norm.1."): v for k, v in weights.items()}
    torch.save(weights, tmp_path / "start.pth")
    original.fc = original.classifier = torch.nn.Identity()

    recipe = paper(imagenet={architecture: str(tmp_path / "start.pth")})
    backbone = start_network(architecture, recipe, None).backbone.eval()
    pixels = torch.randn(1, 3, 96, 96)
    with torch.no_grad():
        torch.testing.assert_close(backbone(pixels).mean(dim=(2, 3)), original(pixels))


@pytest.mark.parametrize(
    ("recipe", "name"), [("scar-map", "timm/resnet18.a1_in1k"), ("paper", "timm/resnet18.tv_in1k")]
)
def test_a_start_by_name_comes_from_the_hub(tmp_path, monkeypatch, recipe, name):
    weights, asked = torchvision.models.resnet18().state_dict(), []
    safetensors.torch.save_file(weights, file := tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *a: asked.append(a) or file)
    network = start_network("scarmap-resnet18", load_recipe(recipe), None)
    assert asked == [(name, "model.safetensors")]
    assert torch.equal(network.backbone.conv1.weight, weights["conv1.weight"])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("gone.pth", "does not exist"),
        ("text.pth", "not a readable file of weights"),
        ("text.safetensors", "not a readable file of weights"),
        ("other.safetensors", "conv1.weight does not fit"),
        ("someone/model", r"could not be downloaded \(ConnectionError\)"),
    ],
)
def test_a_start_that_cannot_be_had_is_an_error(tmp_path, monkeypatch, source, cause):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.chdir(tmp_path)
    for name in ("text.pth", "text.safetensors"):
        (tmp_path / name).write_text("not weights")
    safetensors.torch.save_file({"conv1.weight": torch.zeros(1)}, "other.safetensors")
    with pytest.raises(InputError, match=cause):
        start_network("resnet18", paper(imagenet={"resnet18": source}), None)
