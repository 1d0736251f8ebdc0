"""One command gives a site's older model the gate that tells fields."""

import numpy as np
import pytest
import safetensors.numpy

from laserscar_pacs.db import registry
from laserscar_pacs.jobs.prepare import bundle_to_serve, find_site_model
from laserscar_pacs.model.bundle import read_bundle, shipped_bundle, write_manifest
from laserscar_pacs.model.convert import read_converted
from laserscar_pacs.model.gate import Gate
from laserscar_pacs.model.manifest import GATE_FILE, GateLimits
from laserscar_pacs.model.regate import has_trunk_of, regate
from laserscar_pacs.support.hashing import file_sha256
from tests.support.bundles import as_earlier_format, write_tiny_bundle
from tests.support.judging import read_as_file
from tests.support.photographs import healthy_eye


def older_model(folder, trained=None):
    """A bundle of release 0.2.0. `trained` names the weights that its site has changed."""
    manifest = read_bundle(write_tiny_bundle(folder, 5, training_images=("seen",))).manifest
    if trained:
        weights = safetensors.numpy.load_file(file := folder / GATE_FILE)
        name = min(name for name in weights if name.startswith(trained) and name.endswith("bias"))
        safetensors.numpy.save_file(weights | {name: weights[name] + 0.01}, file)
        own = {"sha256": file_sha256(file), "limits": GateLimits(seen_from=0.6)}
        gate = manifest.gate.model_copy(update=own)
        write_manifest(folder, manifest.model_copy(update={"gate": gate}))
    (folder / "MODEL_CARD.md").write_text("Ours")
    return as_earlier_format(folder, 2, keep_gate=bool(trained))


@pytest.mark.parametrize("trained", [None, "heads.sight", "trunk"])
def test_only_the_gate_changes_and_a_sites_own_heads_stay_if_they_can(tmp_path, trained):
    old = read_converted(older_model(tmp_path / "old", trained))
    new, eye = regate(old, shipped_bundle(), tmp_path), read_as_file(healthy_eye(600), 64)
    assert Gate(old).inspect(eye).coverage is None
    assert Gate(new).inspect(eye).coverage.field == "macular"
    kept = {"members", "thresholds", "calibration", "short_cut", "training_images", "widefield"}
    assert new.manifest.model_dump(include=kept) == old.manifest.model_dump(include=kept)
    assert (new.name, new.hash != old.hash) == ("tiny-5-fields", True)
    expected = (old if trained == "heads.sight" else shipped_bundle()).manifest.gate
    assert (new.manifest.gate.sha256, new.manifest.gate.limits) == (
        expected.sha256,
        expected.limits,
    )
    assert (tmp_path / "MODEL_CARD.md").read_text().endswith("\nOurs")


def test_a_trunk_is_the_same_whatever_its_count_of_training_batches():
    weights = safetensors.numpy.load(shipped_bundle().read(GATE_FILE))
    counts = {
        n: np.full_like(value, 7)
        for n, value in weights.items()
        if n.endswith("num_batches_tracked")
    }
    assert counts
    assert has_trunk_of(safetensors.numpy.save(weights | counts), shipped_bundle())


def test_the_copy_becomes_active_and_stored_results_stand_until_a_rescoring(site, tmp_path):
    site.do("models", "activate", older_model(tmp_path / "old"))
    old, visit = bundle_to_serve(site.node), site.visit()
    before = site.study(visit)
    assert "tiny-5-fields" in site.run("models", "regate").out
    assert bundle_to_serve(site.node).manifest.gate.tells_fields
    assert site.study(visit) == before
    again = site.run("models", "regate")
    assert again.code and "recognises the field of a photograph already" in again.err
    site.do("models", "rollback", "--no-wait")
    assert bundle_to_serve(site.node).hash == old.hash


def test_a_shadow_stays_the_shadow_and_another_model_is_only_added(sqlite_site, tmp_path):
    site, active = sqlite_site, bundle_to_serve(sqlite_site.node).hash
    folder = older_model(tmp_path / "old")
    assert "models activate" in site.run("models", "regate", folder).out
    site.do("models", "shadow", folder)
    site.do("models", "regate", "tiny-5")
    with site.node.database.read() as tx:
        roles = registry.active_hash(tx), registry.shadow_hash(tx)
    assert roles == (active, find_site_model(site.node, "tiny-5-fields").hash)
