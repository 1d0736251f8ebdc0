"""Refit a bundle's calibration and thresholds on a site's labels, without training."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from laserscar_pacs.model.bundle import Bundle
from laserscar_pacs.model.early_exit import exit_bounds, members_needed
from laserscar_pacs.model.gate import Gate
from laserscar_pacs.model.manifest import Manifest
from laserscar_pacs.model.pooling import pooled_logit
from laserscar_pacs.support.progress import track
from laserscar_training.data.examples import Example, list_examples
from laserscar_training.data.labels import Label
from laserscar_training.data.locked import Lock
from laserscar_training.data.splits import refuse_contradictions, require_both_classes
from laserscar_training.data.stored import StoredExample
from laserscar_training.evaluation import early_exit
from laserscar_training.evaluation.calibration import what_the_numbers_support
from laserscar_training.evaluation.figures import Evaluation, evaluate_outcomes
from laserscar_training.evaluation.outcomes import (
    Scored,
    fit_rule,
    inspect_examples,
    judge_across_folds,
    measurable,
    rule_of,
    score_examples,
    share_out,
)
from laserscar_training.evaluation.publish import (
    fingerprints,
    history_entry,
    prepare_folder,
    publish,
    require_no_bundle,
)
from laserscar_training.progress import say
from laserscar_training.recipe import Targets

METHOD = (
    "The whole bundle, on images that it was not trained on. Each image is judged by a "
    "calibration and thresholds fitted on other patients' images."
)


def recalibrate(
    bundle: Bundle,
    labels: Sequence[Label],
    lock: Lock,
    out: Path,
    name: str,
    targets: Targets,
    device: str,
) -> tuple[Bundle, Evaluation]:
    """Recalibrate on the files of a labels file."""
    require_no_bundle(out)
    listed = lock.free(list_examples(labels))
    _usable(bundle, listed)
    prepare_folder(out)
    with TemporaryDirectory(dir=out) as scratch:
        decoded = lock.decode_free(labels, listed, bundle.input_size, Path(scratch))
        unseen, notes = _usable(bundle, decoded)
        inspected = inspect_examples(bundle, unseen)
        scored = score_examples(bundle.without_early_exit(), inspected, device)
        return _write(bundle, scored, notes, out, name, targets)


def recalibrate_stored(
    bundle: Bundle,
    examples: Sequence[StoredExample],
    out: Path,
    name: str,
    targets: Targets,
    device: str,
) -> tuple[Bundle, Evaluation]:
    """Recalibrate on a node's graded images, and score only what its stored logits leave open."""
    unseen, notes = _usable(bundle, examples)
    prepare_folder(out)
    rows, average = {example.label.row for example in unseen}, bundle.manifest.average
    gate, wanted = Gate(bundle), [example for example in examples if example.label.row in rows]
    stored = [e.through(gate) for e in track(wanted, "Inspecting photographs", len(wanted))]
    scored = {
        e.label.row: Scored(e, pooled_logit(e.member_logits, average), e.scar_map, e.member_logits)
        for e in stored
        if e.member_logits
    }
    due: list[Example] = [example for example in stored if not example.member_logits]
    due += _for_fitting_margins(_stopped_early(bundle.manifest, scored.values()))
    again = 0
    while True:
        inspected = inspect_examples(bundle, due)
        for image in score_examples(bundle.without_early_exit(), inspected, device):
            scored[image.example.label.row] = image
        again += len(due)
        manifest = _refit(bundle.manifest, list(scored.values()), targets)
        bounds = exit_bounds(manifest, manifest.thresholds.absent_below)
        # A score of fewer members is good only where the new bundle would stop there too.
        due = [
            image.example
            for image in scored.values()
            if not members_needed(manifest, bounds, image.member_logits)
        ]
        if not due:
            break
    say(f"Reused the stored logits of {len(scored) - again:,} of {len(scored):,} images.")
    return _write(bundle, [scored[row] for row in sorted(rows)], notes, out, name, targets)


def _usable(bundle: Bundle, examples: Sequence[Example]) -> tuple[list[Example], list[str]]:
    refuse_contradictions(examples)
    unseen, notes = measurable(examples, bundle.manifest.training_images)
    require_both_classes(unseen, "the labels file", notes)
    return unseen, notes


def _stopped_early(manifest: Manifest, images: Iterable[Scored]) -> list[Example]:
    return [i.example for i in images if len(i.member_logits) < len(manifest.members)]


def _for_fitting_margins(stopped: Sequence[Example]) -> list[Example]:
    """Return those to score in full: every lasered image, and enough others, drawn at random."""
    others = [example for example in stopped if not example.label.laser]
    drawn = random.Random(0).sample(others, min(len(others), early_exit.FEWEST_IMAGES))
    return [*(example for example in stopped if example.label.laser), *drawn]


def _refit(manifest: Manifest, scored: Sequence[Scored], targets: Targets) -> Manifest:
    whole = [image for image in scored if len(image.member_logits) == len(manifest.members)]
    return early_exit.with_early_exit(fit_rule(scored, targets).put_in(manifest), whole)


def _write(
    bundle: Bundle,
    scored: Sequence[Scored],
    notes: Sequence[str],
    out: Path,
    name: str,
    targets: Targets,
) -> tuple[Bundle, Evaluation]:
    examples, data = [image.example for image in scored], bundle.manifest.data
    entry = history_entry(f"Recalibrated from {bundle.name}, without training", examples)
    manifest = _refit(bundle.manifest, scored, targets).model_copy(
        update={
            "name": name,
            "recipe": bundle.manifest.recipe | {"targets": targets.model_dump()},
            "data": data | {"history": [*data.get("history", []), entry]},
            "calibration_images": fingerprints(examples),
        }
    )
    outcomes = judge_across_folds(share_out(scored, seed=0), targets)
    contenders = {
        f"{bundle.name} as it is": rule_of(bundle).judge(scored),
        "recalibrated": outcomes,
    }
    notes = [*notes, *what_the_numbers_support(examples, targets)]
    evaluation = evaluate_outcomes(outcomes, METHOD, notes, contenders)
    return publish(out, bundle.path, manifest, evaluation, outcomes), evaluation
