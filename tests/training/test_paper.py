import re
from dataclasses import replace
from unittest.mock import Mock

import pytest

from laserscar_pacs.cli.commands.training import paper
from laserscar_pacs.errors import InputError, LaserscarError
from laserscar_pacs.model.bundle import read_bundle
from laserscar_training import paper as experiments
from laserscar_training.data.labels import read_labels
from tests.support.labelled import TINY_EXPERIMENT, write_site


def test_experiments_share_a_split_resume_and_show_the_published_figures(tmp_path, capsys):
    labels = write_site(tmp_path, patients=60, seed=2)
    names = [str(tmp_path / f"{name}.toml") for name in ("resnet18-224-he", "other")]
    for name in names:
        (tmp_path / name).write_text(TINY_EXPERIMENT)
    paper(labels, tmp_path / "out", names, runs=1, device="cpu")
    first = capsys.readouterr()
    assert "as published" in first.out and "0.882" in first.out
    assert "Validation is every 9 batches" in " ".join(first.out.split())
    assert re.search("Training 1 network: about .* longer for as long as it improves", first.err)
    one, other = (read_bundle(each).manifest for each in (tmp_path / "out").glob("*/"))
    assert one.training_images == other.training_images

    paper(labels, tmp_path / "out", names, runs=1, device="cpu")
    again = capsys.readouterr()
    assert (again.out, "Training" in again.err) == (first.out, False)

    with pytest.raises(InputError, match="differs in its runs"):
        paper(labels, tmp_path / "out", names, runs=2, device="cpu")
    with pytest.raises(InputError, match="other labels or another seed"):
        paper(labels, tmp_path / "out", names, runs=1, seed=1, device="cpu")
    labels.write_text("\n".join(labels.read_text().splitlines()[:-1]))
    with pytest.raises(InputError, match="other labels or another seed"):
        paper(labels, tmp_path / "out", names, runs=1, device="cpu")


def test_a_missing_start_is_refused_before_any_experiment_runs(site, tmp_path):
    (tmp_path / "first.toml").write_text(TINY_EXPERIMENT)
    (tmp_path / "last.toml").write_text('extends = "paper"\nimagenet.resnet18 = "/no.safetensors"')
    names = [str(tmp_path / name) for name in ("first.toml", "last.toml")]
    with pytest.raises(LaserscarError, match=r"no\.safetensors"):
        paper(site, tmp_path / "out", names, runs=1, device="cpu")
    assert not (tmp_path / "out").exists()


def test_a_split_column_without_test_rows_is_refused(site, tmp_path):
    labels = [replace(label, split="train") for label in read_labels(site)]
    with pytest.raises(InputError, match="names no test row"):
        experiments.run_experiments(["shipped"], labels, tmp_path, None, 0, Mock())


def test_a_split_column_sets_the_validation_interval_by_its_training_rows(site):
    label = read_labels(site)[0]
    labels = [replace(label, split="train")] * 950 + [replace(label, split="test")] * 2000
    assert experiments._recipe("resnet18-224", labels, None).early_stop.validate_every == 100


def test_an_unknown_experiment_is_refused_with_the_known_ones(site, tmp_path):
    with pytest.raises(InputError, match="densenet121-224"):
        paper(site, tmp_path, ["resnet19"], device="cpu")


def test_each_published_row_has_its_experiment():
    assert set(experiments.PUBLISHED) < set(experiments.experiment_names())
