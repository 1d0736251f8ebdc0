"""Each fast back end against float32, with the shipped model."""

import numpy as np
import pytest
import torch
from PIL import ImageOps

from laserscar_pacs.config import TriageSettings, WorkerSettings
from laserscar_pacs.demo import pictures
from laserscar_pacs.imaging.field import crop_field, find_field
from laserscar_pacs.inference import backends, int8
from laserscar_pacs.inference.bundle import read_bundle, shipped_bundle_path
from laserscar_pacs.inference.ensemble import Ensemble
from laserscar_pacs.inference.networks import build_network

FAST = WorkerSettings(device="cpu")
needs_x86 = pytest.mark.skipif("avx2" not in backends.processor_flags(), reason="needs AVX2")


@pytest.fixture(scope="module")
def bundle():
    return read_bundle(shipped_bundle_path())


@pytest.fixture(scope="module")
def crops(bundle):
    healthy = pictures.healthy_eye()
    eyes = [ImageOps.mirror(healthy), pictures.with_simulated_scars(healthy)]
    return [crop_field(eye, find_field(eye), bundle.input_size) for eye in eyes]


@pytest.fixture(scope="module")
def exact(bundle, crops):
    return Ensemble(bundle, WorkerSettings(device="cpu", precision="float32")).score(crops)


def assert_agrees(ensemble, crops, exact):
    together = ensemble.score(crops)
    margin = ensemble._fast.margin if ensemble._fast else 1e-3
    assert [s.logit for s in together] == pytest.approx([s.logit for s in exact], abs=margin)
    assert {score.backend for score in together} == {ensemble.backend}
    for fast, slow in zip(together, exact, strict=True):
        assert np.abs(fast.scar_map - slow.scar_map).max() < 0.1
    return together


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        pytest.param(backends.processor_flags(), "cpu-int8", marks=needs_x86, id="own"),
        pytest.param({"avx2"}, "cpu-int8", marks=needs_x86, id="no VNNI"),
        pytest.param(set(), "cpu-float32", id="neither"),
    ],
)
def test_each_kind_of_processor_agrees_in_any_batch(bundle, crops, exact, monkeypatch, flags, name):
    monkeypatch.setattr(backends, "processor_flags", lambda: flags)
    ensemble = Ensemble(bundle, FAST)
    together = assert_agrees(ensemble, crops, exact)
    assert (ensemble.backend, ensemble.score(crops[1:])[0].logit) == (name, together[1].logit)


@needs_x86
def test_a_close_call_is_settled_in_float32(bundle, crops, exact):
    triage = TriageSettings(absent_below=exact[0].probability, present_from=0.5)
    close, clear = Ensemble(bundle, FAST, triage).score(crops)
    assert (close.backend, close.logit, clear.backend) == (
        "cpu-float32",
        exact[0].logit,
        "cpu-int8",
    )


@needs_x86
def test_int8_serves_the_papers_resnets_whatever_their_first_layers():
    torch.manual_seed(0)
    networks = [build_network(name).eval() for name in ("resnet18", "scarmap-resnet34")]
    for network in networks:
        network.backbone.bn1.weight.data.normal_()  # some are negative
        network.backbone.bn1.running_mean.normal_()
    pixels = torch.randn(1, 3, 80, 80).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        expected = [network(pixels).cells for network in networks]
        for got, cells in zip(int8.Int8Members(networks, 80, 63)(pixels), expected, strict=True):
            assert (got.cells - cells).abs().max() < 0.1 * cells.abs().max()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_as_far_as_a_processor_can_show(dtype):
    torch.manual_seed(0)
    network, pixels = build_network("scarmap-tiny").eval(), torch.randn(2, 3, 64, 64)
    with torch.inference_mode():
        [half] = backends.in_floats([network], torch.device("cpu"), dtype).run(pixels)
        assert half.image.tolist() == pytest.approx(network(pixels).image.tolist(), abs=0.005)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("precision", "name"), [("auto", "float16"), ("float32", "float32")])
def test_cuda_agrees_with_the_cpu(bundle, crops, exact, precision, name):
    ensemble = Ensemble(bundle, WorkerSettings(precision=precision))
    assert ensemble.backend == f"cuda-{name}"
    assert_agrees(ensemble, crops * 40, exact * 40)
