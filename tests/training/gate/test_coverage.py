"""Training the heads that tell fields, and the scale for widefield pictures."""

import json
import math

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from laserscar_pacs.cli.commands.training import train
from laserscar_pacs.errors import InputError
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.model.bundle import read_bundle, shipped_bundle
from laserscar_pacs.model.coverage import locate
from laserscar_pacs.model.gate import Gate
from laserscar_pacs.model.pooling import calibrated
from laserscar_training.data.examples import prepare_examples
from laserscar_training.data.labels import read_labels
from laserscar_training.gate.coverage_views import coverage_views
from laserscar_training.gate.landmark_head import target_map
from laserscar_training.gate.landmarks import guess_landmarks
from laserscar_training.gate.widefield_scale import fit_scale
from tests.imaging.impostors import in_aperture
from tests.support.judging import read_as_file
from tests.support.labelled import write_rows
from tests.support.photographs import healthy_eye


def eye(seed, wide):
    """A stand-in for widefield is the healthy eye, small, amid mirror images of itself."""
    rng, picture = np.random.default_rng(seed), healthy_eye(400)
    if wide:
        middle = np.asarray(picture.crop((60, 60, 340, 340)))
        padded = np.pad(middle, ((300, 300), (300, 300), (0, 0)), "reflect")
        picture = in_aperture(Image.fromarray(padded), 400)
    return (
        ImageEnhance.Brightness(picture).enhance(rng.uniform(0.7, 1)).rotate(rng.uniform(-15, 15))
    )


def write_labels(folder, ordinary, wide):
    rows = []
    for number in range(ordinary + wide):
        is_wide = number >= ordinary
        eye(number, is_wide).save(file := folder / f"{number}.png", compress_level=1)
        laser = number % 2 if is_wide else ""
        rows.append({"file": file, "patient": number, "widefield": int(is_wide), "laser": laser})
    return write_rows(folder / "labels.csv", rows)


@pytest.mark.parametrize("start", ["bundle", "imagenet"])
def test_widefield_labels_train_the_heads_for_fields_alone(tmp_path, tiny_bundle, capsys, start):
    recipe, base = tmp_path / "recipe.toml", read_bundle(tiny_bundle).manifest
    recipe.write_text(f'extends = "fine-tune"\n[gate]\nstart = "{start}"\nfolds = 2\n')
    goes_on = start == "bundle"
    labels, out = write_labels(tmp_path, 5, 10 if goes_on else 5), tmp_path / "out"
    train(
        labels, out, str(recipe), tiny_bundle, steps=40, device="cpu", output="json", gate_only=True
    )
    bundle, figures = read_bundle(out), json.loads(capsys.readouterr().out)["gate"]
    new = bundle.manifest
    assert (new.members, new.gate.sha256) == (base.members, base.gate.sha256)
    assert new.gate.coverage != base.gate.coverage
    assert (new.widefield is not None) == goes_on  # five pictures are too few for a scale
    assert figures["Widefield photographs recognised"]["all"]["count"] >= 4
    ordinary, wide = (Gate(bundle).inspect(read_as_file(eye(99, each), 64)) for each in (0, 1))
    assert (ordinary.coverage.field, wide.coverage.field) == ("macular", "widefield")


def test_a_recipe_with_no_steps_for_the_gate_fits_only_the_scale(tmp_path, tiny_bundle):
    (recipe := tmp_path / "recipe.toml").write_text('extends = "fine-tune"\n[gate]\nsteps = 0\n')
    labels, out = write_labels(tmp_path, 5, 10), tmp_path / "out"
    train(labels, out, str(recipe), tiny_bundle, device="cpu", gate_only=True)
    base, new = read_bundle(tiny_bundle).manifest, read_bundle(out).manifest
    assert new.gate == base.gate
    assert new.widefield and not base.widefield
    assert "The gate is measured" not in (out / "MODEL_CARD.md").read_text()


def test_an_unknown_kind_of_widefield_is_refused_by_row(tmp_path):
    healthy_eye(100).save(file := tmp_path / "eye.png")
    labels = write_rows(tmp_path / "labels.csv", [{"file": file, "widefield": "optos"}])
    with pytest.raises(InputError, match="write yes, no or pseudo_colour"):
        read_labels(labels)


def test_the_first_guess_finds_a_healthy_disc_and_fovea_and_doubts_a_blank():
    for picture, x in ((healthy_eye(600), 0.16), (ImageOps.mirror(healthy_eye(600)), 0.84)):
        disc, fovea, _ = guess_landmarks(read_as_file(picture, GATE_SIZE).crop)
        assert math.dist(disc, (x, 0.46)) < 0.07 and math.dist(fovea, (0.5, 0.5)) < 0.07
    for level in (0, 100):
        assert not guess_landmarks(np.full((GATE_SIZE, GATE_SIZE, 3), level, np.uint8)).is_sure


def test_a_views_matrix_follows_a_mark_on_the_picture(tmp_path, monkeypatch):
    monkeypatch.setattr("laserscar_training.gate.coverage_views.degrade", lambda _, crop, *__: crop)
    [example] = prepare_examples(read_labels(write_labels(tmp_path, 1, 0)), GATE_SIZE, tmp_path)
    crop, errors = example.gate_crop(), []
    crop[162:174, 214:226] = 1, 1, 255
    np.save(example.gate_crop_file, crop)
    for pixels, lesson in coverage_views(np.random.default_rng(0), example, 3):
        marked = np.argwhere(pixels[..., 2] > pixels[..., 0] + 80.0)
        if lesson.matrix and len(marked):
            expected = np.reshape(lesson.matrix, (2, 3)) @ [220 / GATE_SIZE, 168 / GATE_SIZE, 1]
            errors.append(math.dist(expected, marked.mean(axis=0)[::-1] / len(pixels)))
    assert len(errors) > 5 and np.median(errors) < 0.005
    assert max(errors) < 0.05  # the rim or a spot may hide half of the mark


@pytest.mark.parametrize("place", [(0.5, 0.5), (0.2, 0.61), (0.77, 0.3)])
def test_the_target_for_a_place_is_read_back_as_that_place(place):
    assert locate(target_map(np.array(place))) == (pytest.approx(1), pytest.approx(place))
    assert target_map(np.array(place) + 0.7)[-1] == 1


@pytest.mark.parametrize("gap", [-1, 2, 8])
def test_the_scale_keeps_false_alarms_rare_and_finds_scars_that_stand_apart(gap):
    manifest, rng = shipped_bundle().manifest, np.random.default_rng(0)
    laser = np.arange(400) < 100
    logits = rng.normal(10, 1, 400) + gap * laser
    scale = fit_scale(logits, laser, manifest)
    probability = np.array([calibrated(manifest.calibration, scale.apply(x)) for x in logits])
    present = probability >= manifest.thresholds.present_from
    assert present[~laser].mean() <= 0.025
    assert present[laser].all() == (gap == 8)
