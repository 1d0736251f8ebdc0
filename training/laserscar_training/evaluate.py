"""Measure an existing bundle on a labels file."""

from collections.abc import Sequence
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.inference.bundle import Bundle
from laserscar_training.data.examples import prepare_examples
from laserscar_training.data.labels import Label
from laserscar_training.data.splits import has_both_classes
from laserscar_training.evaluation.figures import Evaluation, evaluate_outcomes
from laserscar_training.evaluation.outcomes import Outcome, measurable, rule_of, score_examples


def evaluate_bundle(
    bundle: Bundle,
    labels: Sequence[Label],
    device: str,
    scratch: Path,
    min_gradable_images: int = 1,
) -> tuple[Evaluation, list[Outcome]]:
    """The outcomes' crops live in `scratch`."""
    examples = prepare_examples(labels, bundle.input_size, scratch)
    unseen, notes = measurable(examples, bundle.manifest.training_images)
    if not unseen:
        raise InputError(" ".join([f"no image is left to measure {bundle.name} on.", *notes]))

    tuned_on = set(bundle.manifest.calibration_images)
    if tuned := sum(bool(example.fingerprints & tuned_on) for example in unseen):
        notes.append(
            f"{tuned:,} of these images set the bundle's calibration and thresholds, which "
            "flatters every figure that depends on a threshold."
        )
    if repeats := len(unseen) - len({example.pixel_fingerprint for example in unseen}):
        notes.append(f"{repeats:,} rows repeat an earlier row's image, and are counted again.")
    if not has_both_classes(unseen):
        notes.append("There are too few images of one class for these figures to mean much.")

    outcomes = rule_of(bundle).judge(score_examples(bundle, unseen, device))
    method = f"The whole bundle {bundle.name} ({bundle.hash[:12]}), with its own thresholds."
    return evaluate_outcomes(outcomes, method, notes, None, min_gradable_images), outcomes
