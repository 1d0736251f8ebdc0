"""Run the paper's experiments on one split of a labels file, beside its published figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from laserscar_pacs.errors import InputError
from laserscar_pacs.measure.ranking import Estimate
from laserscar_pacs.model.bundle import MANIFEST_FILE
from laserscar_pacs.model.convert import read_converted
from laserscar_training.data.examples import list_examples
from laserscar_training.data.labels import Label, labels_digest
from laserscar_training.data.locked import NO_LOCK, Lock, left_out
from laserscar_training.evaluation.metrics import PAPER_CUT
from laserscar_training.evaluation.tables import Table, interval
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.run import Run
from laserscar_training.progress import say
from laserscar_training.recipe import Recipe, load_recipe, recipe_names
from laserscar_training.train import train

OURS = "shipped"
SPLIT_FILE = "split.txt"
PAPER_TRAINING_IMAGES = 7602  # 70 % of Fundus10K

COLUMNS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "ap": "Average precision",
    "auc": "AUC",
}
PUBLISHED = {
    "resnet18-224-he": (0.812, 0.991, 0.774, 0.882, 0.980),
    "resnet18-224": (0.913, 0.994, 0.849, 0.954, 0.992),
    "resnet18-448": (0.938, 0.998, 0.949, 0.977, 0.998),
    "densenet-ensemble": (0.950, 0.999, 0.974, 0.988, 0.999),
}


def experiment_names() -> list[str]:
    """Return the paper's experiments, and the shipped recipe to set beside them."""
    theirs = [name for name in recipe_names() if name.startswith("paper/")]
    return [*(name.removeprefix("paper/") for name in theirs), OURS]


def run_experiments(
    names: Sequence[str],
    labels: Sequence[Label],
    out: Path,
    runs: int | None,
    seed: int,
    cluster: Cluster,
    lock: Lock = NO_LOCK,
) -> tuple[Table, list[str]] | None:
    """Train each experiment that `out` lacks. The leading process gets the table and its notes."""
    kept = lock.free(list_examples(labels))
    locked = left_out(labels, kept)  # `train` looks for copies of these
    # Without quality labels no gate is trained, which is no part of the paper's method.
    labels = [replace(each.label, quality=None) for each in kept if each.label.laser_known]
    if not labels:
        raise InputError("the labels file has no row with a laser label")
    if (splits := {label.split for label in labels}) != {""} and "test" not in splits:
        raise InputError("the split column names no test row; add some, or remove the column")
    recipes = {Path(name).stem: _recipe(name, labels, runs) for name in names}
    planned = [Run(out / name, recipe, seed) for name, recipe in recipes.items()]
    waiting = [run for run in planned if not _is_finished(run)]
    for run in waiting:
        run.check_starts()
    if cluster.leads:
        _claim_folder(out, labels, seed)
    for run in waiting:
        say(f"Experiment {run.out.name}")
        train(run, [*labels, *locked], cluster, lock=lock)
        cluster.wait_for_all()
    if not cluster.leads:
        return None

    rows, notes = [], {f"As in the paper, an image counts as lasered where p > {PAPER_CUT}."}
    for name in recipes:
        manifest = read_converted(out / name).manifest
        figures = manifest.metrics["overall"]
        rows.append(_row(name, figures))
        for source, rest in manifest.metrics["without_source"].items():
            rows.append(_row(f"  without {source}", rest))
        if name in PUBLISHED:
            rows.append(["  as published", *(f"{value:.3f}" for value in PUBLISHED[name])])
        notes.add(
            f"The test split has {figures['lasered']:,} lasered and {figures['others']:,} other "
            f"images (seed {manifest.recipe['seed']}). The published figures are on Fundus10K."
        )
        if stop := manifest.recipe["early_stop"]:
            notes.add(
                f"Validation is every {stop['validate_every']} batches: the paper's interval, "
                f"shortened in proportion to the data. Runs averaged: {manifest.recipe['runs']}."
            )
    return Table("The paper's experiments", ["", *COLUMNS.values()], rows), sorted(notes)


def _is_finished(run: Run) -> bool:
    """Return whether the run's folder holds its result. Refuse the result of another recipe."""
    if not (run.out / MANIFEST_FILE).exists():
        return False
    earlier = read_converted(run.out).manifest.recipe
    wanted = run.recipe.model_dump(mode="json", exclude={"card_notes", "imagenet"})
    if changed := [key for key in wanted if earlier.get(key, wanted[key]) != wanted[key]]:
        raise InputError(
            f"{run.out} holds a result that differs in its {' and '.join(changed)}; "
            "repeat that command, or choose another folder"
        )
    return True


def _claim_folder(out: Path, labels: Sequence[Label], seed: int) -> None:
    """Refuse to set results on one split beside results on another."""
    split = f"{seed} {labels_digest(labels)}\n"
    record = out / SPLIT_FILE
    if record.exists() and any(out.glob(f"*/{MANIFEST_FILE}")) and record.read_text() != split:
        raise InputError(
            f"{out} holds results from other labels or another seed; choose another folder"
        )
    out.mkdir(parents=True, exist_ok=True)
    record.write_text(split)


def _row(title: str, figures: Mapping[str, Any]) -> list[str]:
    estimates = [figures["estimates"][column] for column in COLUMNS]
    return [title, *(interval(each and Estimate(**each)) for each in estimates)]


def _recipe(name: str, labels: Sequence[Label], runs: int | None) -> Recipe:
    """Return an experiment's recipe.

    The same shares and seed give every experiment the same split.
    """
    if name not in experiment_names() and not Path(name).is_file():
        known = ", ".join(experiment_names())
        raise InputError(f"experiment {name!r} is neither a recipe's file nor one of: {known}")
    theirs, paper = f"paper/{name}", load_recipe("paper")
    recipe = load_recipe(theirs if theirs in recipe_names() else name)
    changes = paper.model_dump(include={"validation_share", "test_share"})
    if stop := recipe.early_stop:
        named = sum(label.split == "train" for label in labels)
        images = named or len(labels) * (1 - sum(changes.values()))
        every = max(1, round(stop.validate_every * min(1, images / PAPER_TRAINING_IMAGES)))
        changes["early_stop"] = stop.model_copy(update={"validate_every": every})
    return recipe.model_copy(update=changes | {"runs": runs or recipe.runs})
