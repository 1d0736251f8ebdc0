import re
from dataclasses import replace

import pytest

from laserscar_pacs.cli.commands.training import paper
from laserscar_pacs.errors import InputError
from laserscar_pacs.inference.bundle import read_bundle
from laserscar_training import paper as experiments
from laserscar_training.data.labels import read_labels
from tests.support.labelled import write_site

TINY = """
extends = "paper/resnet18-224-he"
networks = ["scarmap-tiny"]
[preprocessing]
input_size = 64
[optimiser]
steps = 6
"""


def test_experiments_share_a_split_resume_and_show_the_published_figures(tmp_path, capsys):
    labels = write_site(tmp_path, patients=60, seed=2)
    names = [str(tmp_path / f"{name}.toml") for name in ("resnet18-224-he", "other")]
    for name in names:
        (tmp_path / name).write_text(TINY)
    paper(labels, tmp_path / "out", names, runs=1, device="cpu")
    first = capsys.readouterr()
    assert "as published" in first.out and "0.882" in first.out
    assert "Validation is every 9 batches" in " ".join(first.out.split())
    assert re.search("Training 1 network: about .* longer for as long as it improves", first.err)
    one, other = (read_bundle(each).manifest for each in sorted((tmp_path / "out").iterdir()))
    assert one.training_images == other.training_images

    paper(labels, tmp_path / "out", names, runs=1, device="cpu")
    again = capsys.readouterr()
    assert (again.out, "Training" in again.err) == (first.out, False)


def test_a_split_column_sets_the_validation_interval_by_its_training_rows(site):
    label = read_labels(site)[0]
    labels = [replace(label, split="train")] * 950 + [replace(label, split="test")] * 2000
    assert experiments._recipe("resnet18-224", labels, None).early_stop.validate_every == 100


def test_an_unknown_experiment_is_refused_with_the_known_ones(site, tmp_path):
    with pytest.raises(InputError, match="densenet121-224"):
        paper(site, tmp_path, ["resnet19"], device="cpu")


def test_each_published_row_has_its_experiment():
    assert set(experiments.PUBLISHED) < set(experiments.experiment_names())
