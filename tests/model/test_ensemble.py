import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from laserscar_pacs.config import TriageSettings, WorkerSettings
from laserscar_pacs.errors import BundleError, DeviceError
from laserscar_pacs.model import backends
from laserscar_pacs.model import ensemble as ensemble_module
from laserscar_pacs.model.bundle import read_bundle, write_manifest
from laserscar_pacs.model.convert import RELEASED_GRAPHS
from laserscar_pacs.model.ensemble import Ensemble
from laserscar_pacs.model.manifest import Calibration
from laserscar_pacs.model.networks.members import ScarMapNetwork
from laserscar_pacs.support.hashing import file_sha256
from tests.support.bundles import write_tiny_bundle

EXACT = WorkerSettings(device="cpu", precision="float32")
CROPS = list(np.random.default_rng(0).integers(1, 256, (5, 128, 128, 3), dtype=np.uint8))


@pytest.fixture
def bundle(tmp_path):
    return read_bundle(write_tiny_bundle(tmp_path))


def probabilities(ensemble, crops=CROPS):
    return [score.probability for score in ensemble.score(crops)]


def test_a_score_does_not_depend_on_its_batch(bundle):
    ensemble = Ensemble(bundle, EXACT)
    together = probabilities(ensemble)
    assert together == [probabilities(ensemble, [crop])[0] for crop in CROPS]
    assert len(set(together)) == len(CROPS)
    assert ensemble.score([]) == []


def test_logits_are_averaged_and_then_calibrated(tmp_path, bundle):
    [plain] = Ensemble(bundle, EXACT).score(CROPS[:1])
    assert plain.logit == pytest.approx(logit(plain.member_probabilities).mean())
    assert (plain.scar_map.shape, plain.scar_map.dtype) == ((8, 8), np.float16)

    folder = write_tiny_bundle(tmp_path / "c", calibration=Calibration(slope=2, intercept=-1))
    [calibrated] = Ensemble(read_bundle(folder), EXACT).score(CROPS[:1])
    assert calibrated.probability == pytest.approx(expit(2 * plain.logit - 1))


def test_the_papers_ensembles_average_probabilities(tmp_path):
    folder = write_tiny_bundle(tmp_path, members=3, average="probabilities")
    [score] = Ensemble(read_bundle(folder), EXACT).score(CROPS[:1])
    assert score.probability == pytest.approx(np.mean(score.member_probabilities), abs=1e-12)


def test_a_black_frame_has_a_finite_score(bundle):
    assert 0 < probabilities(Ensemble(bundle, EXACT), [np.zeros_like(CROPS[0])])[0] < 1


def test_a_crop_of_another_size_is_refused(bundle):
    with pytest.raises(ValueError, match="128 x 128"):
        Ensemble(bundle, EXACT).score([CROPS[0][:64, :64]])


@pytest.mark.parametrize("device", ["cuda:99", "gpu", ""])
def test_a_device_that_cannot_be_had_is_named(bundle, device):
    with pytest.raises(DeviceError, match=repr(device)):
        Ensemble(bundle, WorkerSettings.model_construct(device=device))


def test_weights_of_another_network_are_refused(bundle):
    graph = shutil.copy(RELEASED_GRAPHS / "scarmap-resnet18-384-local-contrast.onnx", bundle.path)
    changes = {"architecture": "scarmap-resnet18", "graph_sha256": file_sha256(Path(graph))}
    member = bundle.manifest.members[0].model_copy(update=changes)
    Path(graph).rename(bundle.path / member.graph)
    wrong = write_manifest(bundle.path, bundle.manifest.model_copy(update={"members": (member,)}))
    with pytest.raises(BundleError, match="holds no scarmap-resnet18 weights"):
        Ensemble(wrong, EXACT)


def small_accelerator(monkeypatch, bundle, capacity):
    """ "cpu:0" computes like the CPU, and is not equal to it, so it can play the GPU."""
    monkeypatch.setattr(ensemble_module, "choose_device", lambda _: "cpu:0")
    ensemble, forward = Ensemble(bundle, EXACT), ScarMapNetwork.read

    def limited(network, pixels):
        if len(pixels) > capacity:
            raise torch.OutOfMemoryError
        return forward(network, pixels)

    monkeypatch.setattr(ScarMapNetwork, "read", limited)
    return ensemble


@pytest.mark.parametrize(("capacity", "problem"), [(2, "reduced to 2"), (0, "on the CPU")])
def test_running_out_of_memory_costs_only_speed(bundle, monkeypatch, capacity, problem):
    expected = probabilities(Ensemble(bundle, EXACT))
    ensemble = small_accelerator(monkeypatch, bundle, capacity)
    assert ensemble.degraded is None
    assert probabilities(ensemble) == pytest.approx(expected, abs=1e-6)
    assert problem in ensemble.degraded


@pytest.mark.parametrize(
    ("error", "cause"),
    [(RuntimeError("device lost\ntrace"), "device lost$"), (torch.OutOfMemoryError(), "memory")],
)
def test_a_failure_with_no_way_out_is_a_device_error(bundle, monkeypatch, error, cause):
    def fail(*_):
        raise error

    monkeypatch.setattr(backends, "compile_graph", lambda *_: fail)
    with pytest.raises(DeviceError, match=cause):
        Ensemble(bundle, EXACT).score(CROPS)


@pytest.mark.parametrize("cause", ["CUDA error: out of memory", "an illegal memory access"])
def test_a_gpu_that_fails_from_the_start_hands_over_to_the_cpu(bundle, monkeypatch, cause):
    def fail(_):
        raise RuntimeError(cause)

    monkeypatch.setattr(ensemble_module, "choose_device", lambda _: "cuda:0")
    monkeypatch.setattr(torch.cuda, "mem_get_info", fail)
    ensemble = Ensemble(bundle, EXACT)
    assert (len(ensemble.score(CROPS)), "on the CPU" in ensemble.degraded) == (5, True)


def test_a_batch_in_half_precision_settles_its_close_calls_alone(bundle, monkeypatch):
    exact = Ensemble(bundle, EXACT).score(CROPS)
    monkeypatch.setattr(ensemble_module, "choose_device", lambda _: "cpu:0")
    monkeypatch.setattr(ensemble_module, "fastest_arithmetic", lambda *_: "float16")
    triage = TriageSettings(absent_below=exact[2].probability, present_from=1)
    assert Ensemble(bundle, WorkerSettings(), triage).score(CROPS)[2].logit == pytest.approx(
        exact[2].logit, abs=1e-6
    )


def test_a_member_that_changes_before_it_is_first_needed_is_refused(bundle):
    ensemble = Ensemble(bundle, EXACT)
    first, second = (bundle.path / member.file for member in bundle.manifest.members)
    second.write_bytes(first.read_bytes())
    with pytest.raises(BundleError, match="does not match its hash"):
        ensemble.score(CROPS)
