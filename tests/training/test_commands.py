"""`train`, `evaluate` and `calibrate`, end to end, on a tiny network and drawn eyes."""

import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from laserscar_pacs.cli.commands.training import calibrate, evaluate, paper, train
from laserscar_pacs.errors import InputError
from laserscar_pacs.measure.lock import LOCK_FILE
from laserscar_pacs.model.bundle import read_bundle
from laserscar_pacs.support.hashing import FINGERPRINT_LENGTH, file_sha256
from laserscar_training.data import examples
from laserscar_training.evaluation import early_exit
from laserscar_training.fitting import fit, plan
from tests.support.labelled import TINY_EXPERIMENT, read_rows, write_rows, write_site
from tests.support.peers import free_port

JSON = {"device": "cpu", "output": "json"}


@pytest.fixture(scope="module")
def trained(site, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundles") / "first"
    train(site, out, "rehearsal", **JSON)
    return read_bundle(out)


def printed(capsys):
    return json.loads(capsys.readouterr().out)


def test_training_learns_and_leaves_only_a_bundle_and_its_report(trained, other_site, capsys):
    assert {file.name for file in trained.path.iterdir()} == {*trained.files, "report.html"}
    assert trained.name == "first"
    assert (trained.path / "report.html").stat().st_mode & 0o077 == 0
    assert trained.manifest.metrics["images"] == 12
    for name in ("manifest.json", "MODEL_CARD.md"):
        text = (trained.path / name).read_text()
        assert "patient-0" not in text
        assert ".png" not in text

    evaluate(other_site, trained.path, **JSON)
    figures = printed(capsys)
    assert min(figures[name] for name in ("auc", "ap")) > 0.95
    assert min(figures[name] for name in ("sensitivity", "specificity", "precision")) > 0.7
    assert list(figures["by_source"]) == ["north", "south"]
    assert figures["pointing"]["images"] == 6


@pytest.mark.parametrize("locked_by", ["column", "lock file"])
@pytest.mark.parametrize("command", ["train", "calibrate", "paper"])
def test_a_copy_of_a_locked_photograph_is_left_out(trained, tmp_path, command, locked_by):
    rows = read_rows(write_site(tmp_path, patients=30, seed=2))
    for number, row in enumerate(rows if command == "paper" else []):
        row["split"] = {1: "val", 2: "test"}.get(number // 12, "train")
    with Image.open(rows[0]["file"]) as picture:
        picture.resize((300, 300)).save(tmp_path / "copy.jpg", quality=80)
    locked = rows[0] | {"file": tmp_path / "copy.jpg", "patient": "other", "test_set": "yes"}
    if locked_by == "lock file":
        locked["test_set"] = ""
        (tmp_path / LOCK_FILE).write_text(file_sha256(locked["file"])[:FINGERPRINT_LENGTH])
    labels, out = write_rows(tmp_path / "labels.csv", [*rows, locked]), tmp_path / "out"
    if command == "train":
        train(labels, out, "rehearsal", steps=2, **JSON)
    elif command == "calibrate":
        calibrate(labels, out, trained.path, **JSON)
    else:
        (tmp_path / "tiny.toml").write_text(TINY_EXPERIMENT)
        paper(labels, out, [str(tmp_path / "tiny.toml")], runs=1, device="cpu")
        out /= "tiny"
    manifest = read_bundle(out).manifest
    used = {*manifest.training_images, *manifest.calibration_images}
    first, last = (file_sha256(Path(rows[n]["file"]))[:FINGERPRINT_LENGTH] for n in (0, -1))
    assert first not in used
    assert last in used


def test_a_killed_run_resumes_to_the_very_same_bundle(site, tmp_path, monkeypatch, capsys):
    train(site, tmp_path / "unbroken", "rehearsal", steps=8, **JSON)
    take_step, taken = fit.Trainer._take_step, []

    def dying(trainer, step, pool):
        taken.append(step)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return take_step(trainer, step, pool)

    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(fit.Trainer, "_take_step", dying)
    with pytest.raises(KeyboardInterrupt):
        train(site, tmp_path / "broken", "rehearsal", steps=8, **JSON)
    assert (tmp_path / "broken/unfinished-training").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="differs in its seed"):
        train(site, tmp_path / "broken", "rehearsal", steps=8, seed=1, **JSON)
    train(site, tmp_path / "broken", "rehearsal", steps=8, **JSON)

    assert taken == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    assert "resuming after step 5" in capsys.readouterr().err
    assert read_bundle(tmp_path / "broken").hash == read_bundle(tmp_path / "unbroken").hash


def test_the_cycles_are_averaged_across_a_resumed_run(site, tmp_path, monkeypatch):
    recipe = tmp_path / "cycles.toml"
    recipe.write_text(
        'extends = "rehearsal"\n'
        "optimiser = { steps = 6, restart_at = [0.33, 0.67], average_cycles = true }"
    )
    take_step, after, deaths = fit.Trainer._take_step, {}, [5]

    def watched(trainer, step, pool):
        if step in deaths:
            deaths.clear()
            raise KeyboardInterrupt
        loss = take_step(trainer, step, pool)
        after[step + 1] = copy.deepcopy(trainer._network.state_dict())
        return loss

    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(fit.Trainer, "_take_step", watched)
    with pytest.raises(KeyboardInterrupt):
        train(site, tmp_path / "out", str(recipe), **JSON)
    train(site, tmp_path / "out", str(recipe), **JSON)

    [member] = read_bundle(tmp_path / "out").manifest.members
    for name, value in safetensors.torch.load_file(tmp_path / "out" / member.file).items():
        if value.is_floating_point():
            mean = sum(after[step][name] for step in (2, 4, 6)) / 3
            assert torch.allclose(value.float(), mean, rtol=1e-3, atol=1e-6), name


def test_an_early_exit_is_fitted_kept_and_measured(site, other_site, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(early_exit, "FEWEST_IMAGES", 3)
    monkeypatch.setattr(early_exit, "FEWEST_DOUBTED", 3)
    # So few clear eyes would put the threshold in their midst.
    monkeypatch.setattr(early_exit, "uncalibrated", lambda *_: 0)
    (recipe := tmp_path / "two.toml").write_text('extends = "rehearsal"\nruns = 2')
    train(site, tmp_path / "two", str(recipe), **JSON)
    calibrate(other_site, tmp_path / "again", tmp_path / "two", **JSON)
    [gap], [later] = (read_bundle(tmp_path / name).manifest.short_cut for name in ("two", "again"))
    assert later >= gap > 0
    capsys.readouterr()
    for wanted in (True, False):
        evaluate(other_site, tmp_path / "two", short_cut=wanted, **JSON)
        assert any("early exit" in note for note in printed(capsys)["notes"]) == wanted


def test_a_bundle_is_never_overwritten(site, trained):
    with pytest.raises(InputError, match="holds a bundle already"):
        train(site, trained.path, "rehearsal")


def test_folds_set_three_models_side_by_side(trained, other_site, tmp_path, capsys):
    train(other_site, tmp_path, base=trained.path, folds=2, steps=2, **JSON)
    figures, tuned = printed(capsys), read_bundle(tmp_path)
    assert figures["images"] == 24
    assert list(figures["comparison"]) == ["first as it is", "recalibrated", "fine-tuned"]
    assert figures["comparison"]["fine-tuned"]["gain"]["auc"].keys() == {"value", "low", "high"}
    assert figures["auc"] > 0.95  # two steps from a random start would not reach this
    assert tuned.files == trained.files
    assert tuned.manifest.members != trained.manifest.members
    assert set(tuned.manifest.training_images) > set(trained.manifest.training_images)
    assert "This bundle is a rehearsal" in (tmp_path / "MODEL_CARD.md").read_text()


def test_the_papers_loop_stops_early_and_keeps_its_best_weights(site, tmp_path, monkeypatch):
    (tmp_path / "small.toml").write_text(
        'extends = "paper"\nnetworks = ["scarmap-tiny"]\nstart = "he"\nruns = 1\n'
        "validation_share = 0.25\ntest_share = 0.25\npreprocessing.input_size = 64\n"
        "early_stop = { validate_every = 2, patience = 2 }\n"
    )
    for name, steps, precisions in (("stopped", None, [0.5, 0.9, 0.8, 0.9]), ("short", 4, [0, 1])):
        monkeypatch.setattr(fit, "average_precision_score", lambda *_, p=precisions: p.pop(0))
        train(site, tmp_path / name, str(tmp_path / "small.toml"), steps=steps, **JSON)
        assert precisions == []
    stopped = read_bundle(tmp_path / "stopped")
    assert stopped.hash == read_bundle(tmp_path / "short").hash
    assert "test split" in stopped.manifest.metrics["method"]
    assert stopped.manifest.calibration.slope == 1


def test_images_that_only_stopped_a_run_with_folds_do_not_pass_for_unseen(
    site, tiny_bundle, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(plan, "STOPPING_SHARE", 0.5)
    recipe = tmp_path / "stops.toml"
    recipe.write_text('extends = "rehearsal"\nearly_stop = { validate_every = 1, patience = 1 }')
    train(site, tmp_path / "out", str(recipe), base=tiny_bundle, folds=2, steps=1, **JSON)
    capsys.readouterr()
    evaluate(site, tmp_path / "out", **JSON)
    assert "24 of these images set the bundle's calibration" in printed(capsys)["notes"][1]


def test_calibrating_changes_the_rule_and_not_the_weights(trained, other_site, tmp_path, capsys):
    calibrate(other_site, tmp_path, trained.path, name="ours", **JSON)
    assert list(printed(capsys)["comparison"]) == ["first as it is", "recalibrated"]
    ours = read_bundle(tmp_path)
    assert (ours.name, ours.manifest.members) == ("ours", trained.manifest.members)
    assert ours.thresholds != trained.thresholds

    evaluate(other_site, tmp_path, **JSON)
    assert "24 of these images set the bundle's calibration" in printed(capsys)["notes"][0]


def test_trained_images_are_known_in_any_lossless_format(site, trained, tmp_path, capsys):
    rows = read_rows(site)
    for number, row in enumerate(rows):
        with Image.open(row["file"]) as picture:
            row["file"] = tmp_path / f"{number}.{'tif' if number % 2 else 'dcm'}"
            if number % 2:
                picture.save(row["file"])
                continue
            dicom = Dataset()
            dicom.SOPClassUID = SecondaryCaptureImageStorage
            dicom.set_pixel_data(np.asarray(picture), "RGB", 8)
            dicom.save_as(row["file"], enforce_file_format=True)
    evaluate(write_rows(tmp_path / "labels.csv", rows), trained.path, **JSON)
    figures = printed(capsys)
    assert figures["images"] == 12
    assert figures["notes"][0] == "Left out 36 of 48 images: the bundle was trained on them."


def test_model_labels_are_never_counted(other_site, trained, tmp_path, capsys):
    rows = read_rows(other_site)
    for row in rows[:10]:
        row |= {"label_by": "model", "split": "test"}
    labels = write_rows(tmp_path / "labels.csv", rows)
    evaluate(labels, trained.path, **JSON)
    assert printed(capsys)["images"] == 14
    with pytest.raises(InputError, match=r"no image is left.*model-labelled"):
        evaluate(labels, trained.path, split="test")


def test_the_report_stands_alone_and_keeps_text_as_text(other_site, trained, tmp_path, capsys):
    rows = read_rows(other_site)
    shutil.copy(rows[0]["file"], tmp_path / "<i>.png")
    rows[0] |= {"file": "<i>.png", "laser": 1, "source": "<script>[/bold]"}  # a certain miss
    report = tmp_path / "report.html"
    evaluate(write_rows(tmp_path / "labels.csv", rows), trained.path, report, device="cpu")
    page = report.read_text()
    assert "<script>[/bold]" in capsys.readouterr().out
    assert "&lt;script&gt;" in page
    assert "&lt;i&gt;.png" in page
    assert page.count('src="data:image/png') == 3
    assert page.count("src=") == page.count('src="data:') > 3


def test_every_unreadable_image_is_listed_before_training(site, tmp_path):
    rows = read_rows(site)
    (tmp_path / "text.jpg").write_text("not a picture")
    rows[0]["file"] = rows[2]["mask"] = "text.jpg"
    with pytest.raises(
        InputError, match=r"row 2: 'text.jpg' cannot be decoded.*\n  row 4: the mask"
    ):
        train(write_rows(tmp_path / "labels.csv", rows), tmp_path / "out", "rehearsal")
    assert list((tmp_path / "out").rglob("*.*")) == []


def test_two_processes_train_one_bundle_under_torchrun(site, tmp_path, trained):
    script = tmp_path / "worker.py"
    script.write_text(
        "import typer\nfrom laserscar_pacs.cli.commands.training import train\ntyper.run(train)\n"
    )
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    options = [f"--labels={site}", f"--out={tmp_path / 'out'}", "--recipe=rehearsal"]
    options += ["--device=cpu", "--format=json"]
    finished = subprocess.run(
        [sys.executable, *launcher, f"--master-port={free_port()}", script, *options],
        capture_output=True,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["auc"] > 0.95

    # The first process draws what a lone one does, so any difference is the second's gradients.
    together, alone = (
        safetensors.torch.load_file(folder / trained.manifest.members[0].file)[
            "head.weight"
        ].float()
        for folder in (tmp_path / "out", trained.path)
    )
    assert not torch.allclose(together, alone, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda_learns(site, tmp_path, capsys):
    train(site, tmp_path, "rehearsal", device="cuda", output="json")
    assert printed(capsys)["auc"] > 0.95


@pytest.fixture
def no_decoding(monkeypatch):
    monkeypatch.setattr(examples, "read_photographs", lambda *_: pytest.fail("it decoded"))


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("count", "folds", "changes", "cause"),
    [
        (24, None, {}, "validation split has too few"),
        (48, 12, {}, "fold 1 has too few"),
        (48, None, {"split": "test"}, "patient 'patient-0-0' is in"),
        (48, None, {"test_set": "yes"}, "validation split has too few"),
    ],
)
def test_a_bad_split_is_refused_before_decoding(
    site, tmp_path, no_decoding, count, folds, changes, cause, dry_run
):
    rows = [row | {"split": "train" * ("split" in changes)} for row in read_rows(site)[:count]]
    for row in rows[:24:2]:
        row |= changes
    labels = write_rows(tmp_path / "labels.csv", rows)
    with pytest.raises(InputError, match=cause):
        train(labels, tmp_path / "out", "rehearsal", folds=folds, dry_run=dry_run)
    assert not (tmp_path / "out").exists()


def test_a_dry_run_shows_the_splits_of_the_real_run(site, trained, tmp_path, no_decoding, capsys):
    capsys.readouterr()
    train(site, tmp_path / "out", "rehearsal", dry_run=True, **JSON)
    shown = printed(capsys)
    sizes = {each["purpose"]: each["lasered"] + each["others"] for each in shown["splits"]}
    assert sizes == {"train": 36, "validation": trained.manifest.metrics["images"]}
    assert "Training 1 network" in shown["notes"][0]
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="holds a bundle already"):
        train(site, trained.path, "rehearsal", dry_run=True)


def test_calibrate_prints_one_table_unless_asked_for_more(trained, other_site, tmp_path, capsys):
    for details in (False, True):
        calibrate(other_site, tmp_path / str(details), trained.path, device="cpu", details=details)
        shown = capsys.readouterr().out
        assert "Lasered images not called absent" in shown and "CAUTION" in shown
        assert (shown.count("─\n") > 1) == details == (len(shown.splitlines()) > 12)
