"""Decide which images train which networks, and which are held out to judge them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from laserscar_pacs.errors import InputError
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Width
from laserscar_training.data.splits import (
    deal,
    deal_folds,
    named_parts,
    patient_groups,
    refuse_contradictions,
    require_both_classes,
    split_once,
)
from laserscar_training.evaluation.outcomes import RULE_FOLDS, measurable
from laserscar_training.recipe import Recipe

STOPPING_SHARE = 0.15  # of a fold's training images, for a recipe that stops early


@dataclass(frozen=True)
class Round:
    """One training of each of the recipe's networks."""

    fold: int | None  # the one that it holds out, from 1
    train: list[Example]
    stop_on: list[Example]  # decides an early stop; empty if the recipe has none
    held_out: list[Example]  # sets the calibration and the thresholds
    delivered: bool  # whether its networks go into the bundle

    @property
    def name(self) -> str:
        return f"fold{self.fold}" if self.fold else "all"


@dataclass(frozen=True)
class TrainingPlan:
    """The rounds of a training run, and the images that are held out to test it."""

    rounds: list[Round]
    folds: int | None
    test: list[Example]
    notes: list[str]
    examples: Sequence[Example]  # all, with those that are only for the gate

    @property
    def delivered_rounds(self) -> list[Round]:
        return [round_ for round_ in self.rounds if round_.delivered]

    @property
    def trained(self) -> list[Example]:
        """Each image that trains a delivered network, once."""
        by_row = {e.label.row: e for round_ in self.delivered_rounds for e in round_.train}
        return list(by_row.values())


def make_plan(
    examples: Sequence[Example],
    recipe: Recipe,
    folds: int | None,
    seed: int,
    already_trained_on: Collection[str] = (),
) -> TrainingPlan:
    """Split the examples into the rounds of a run.

    `already_trained_on` fingerprints the images of the bundle that is being fine-tuned.
    """
    refuse_contradictions(examples)
    everything = examples
    # A widefield picture's scars are of another size, so it is for the gate alone.
    examples = [e for e in everything if e.label.laser_known and e.label.width is Width.ORDINARY]
    usable, notes = measurable(examples, already_trained_on)
    require_both_classes(usable, "the labels file", notes)
    rows = {example.label.row for example in usable}

    def for_measuring(part: Sequence[Example]) -> list[Example]:
        return [example for example in part if example.label.row in rows]

    if folds is None:
        parts = split_once(examples, recipe.validation_share, recipe.test_share, seed)
        require_both_classes(parts["train"], "the train split")
        held_out, test = for_measuring(parts["validation"]), for_measuring(parts.get("test", []))
        require_both_classes(held_out, "the validation split", [*notes, "Try --folds."])
        if "test" in parts:
            require_both_classes(test, "the test split", notes)
        deal_folds(held_out, RULE_FOLDS, seed)  # measuring needs this later, so fail now
        stop_on = held_out if recipe.early_stop else []
        only = Round(None, parts["train"], stop_on, held_out, True)
        return TrainingPlan([only], None, test, notes, everything)

    if named_parts(examples):
        raise InputError("--folds makes its own splits; remove the split column, or the option")
    # A patient with no image to measure would be held out for nothing, so every round trains on it.
    groups = [[examples[index] for index in group] for group in patient_groups(examples)]
    always = [example for group in groups if not for_measuring(group) for example in group]
    to_deal = [example for group in groups if for_measuring(group) for example in group]
    dealt, keep = deal_folds(to_deal, folds, seed), recipe.after_folds == "keep"
    rounds = []
    for number, fold in enumerate(dealt, 1):
        require_both_classes(for_measuring(fold), f"fold {number}", [*notes, "Try fewer folds."])
        rest = [example for other in dealt if other is not fold for example in other] + always
        rounds.append(_round(number, rest, for_measuring(fold), keep, recipe, seed))
    if not keep:
        rounds.append(_round(None, list(examples), [], True, recipe, seed))
    return TrainingPlan(rounds, folds, [], notes, everything)


def _round(
    fold: int | None,
    train: list[Example],
    held_out: list[Example],
    delivered: bool,
    recipe: Recipe,
    seed: int,
) -> Round:
    if not recipe.early_stop:
        return Round(fold, train, [], held_out, delivered)
    train, stop_on = deal(train, [1 - STOPPING_SHARE, STOPPING_SHARE], seed)
    round_ = Round(fold, train, stop_on, held_out, delivered)
    require_both_classes(stop_on, f"the early-stopping split of {round_.name}")
    return round_
