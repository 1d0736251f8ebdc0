"""From a run's trained networks to a calibrated, measured bundle."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

from laserscar_pacs.model.bundle import Bundle, write_manifest
from laserscar_pacs.model.manifest import Manifest
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Width
from laserscar_training.evaluation.calibration import what_the_numbers_support
from laserscar_training.evaluation.comparison import baseline_contenders
from laserscar_training.evaluation.early_exit import can_have_early_exit, with_early_exit
from laserscar_training.evaluation.figures import (
    Evaluation,
    evaluate_inspected,
    evaluate_outcomes,
    with_gate_figures,
)
from laserscar_training.evaluation.outcomes import (
    Rule,
    Scored,
    ScoredExample,
    fit_rule,
    judge_across_folds,
    rows_trained_on,
    score_examples,
    share_out,
)
from laserscar_training.evaluation.publish import fingerprints, history_entry, publish
from laserscar_training.fitting.gating import add_gate, gate_lessons
from laserscar_training.fitting.plan import TrainingPlan
from laserscar_training.fitting.run import Run
from laserscar_training.gate.loss_points import HeldOut


def finish(
    run: Run, plan: TrainingPlan, device: str, baseline: Bundle | None
) -> tuple[Bundle, Evaluation]:
    """Calibrate the networks on their held-out scores, measure them and write them out."""
    parts = [HeldOut(run.assemble(r.name, [r]), r.held_out) for r in plan.rounds if r.held_out]
    held_out = [score_examples(*part, device) for part in parts]
    pooled = [image for fold in held_out for image in fold]
    rule = fit_rule(pooled, run.recipe.targets, run.recipe.calibrate)
    parts = [
        HeldOut(write_manifest(networks.path, rule.put_in(networks.manifest)), examples)
        for networks, examples in parts
    ]
    bare = run.assemble("delivered", plan.delivered_rounds)
    manifest = _describe(rule.put_in(bare.manifest), run, plan)
    # Members that were all trained on every image agree more than they would on new ones.
    if can_have_early_exit(manifest, len(pooled)) and plan.delivered_rounds[0].held_out:
        together = score_examples(bare, [image.example for image in pooled], device)
        manifest = with_early_exit(manifest, together)
    scars = write_manifest(bare.path, manifest)
    bundle, inspected, gate_saw = add_gate(run, scars, plan.examples, parts, device)
    by_row = {example.label.row: example for example in inspected}
    held_out = [
        [replace(s, example=by_row[s.example.label.row]) for s in fold] for fold in held_out
    ]
    plan = replace(plan, test=[by_row[example.label.row] for example in plan.test])
    outcomes, method = _measure(run, plan, held_out, bundle, rule, device)
    method += _gate_method(run, inspected)

    fitted_on = [image.example for image in pooled]
    notes = [*plan.notes, *what_the_numbers_support(fitted_on, run.recipe.targets)]
    contenders = {}
    if plan.folds and baseline:
        contenders = _contenders(run, plan, baseline, outcomes, device)
        if not contenders:
            notes.append(f"No comparison with {baseline.name}: it was trained on these images.")
    evaluation = evaluate_outcomes(outcomes, method, notes, contenders)
    evaluation = with_gate_figures(evaluation, bundle, inspected, outcomes, gate_saw, device)
    return publish(run.out, bundle.path, bundle.manifest, evaluation, outcomes), evaluation


def finish_gate_only(
    run: Run, examples: Sequence[Example], device: str
) -> tuple[Bundle, Evaluation]:
    """Train a gate for the networks of `run.base`, measure the two and write them out."""
    assert run.base
    base, folder = run.base.manifest, run.work / "bundles" / "delivered"
    folder.mkdir(parents=True, exist_ok=True)
    for file in base.files:
        shutil.copyfile(run.base.path / file, folder / file)
    recipe = base.recipe | {"gate": run.recipe.gate.model_dump(mode="json")}
    scars = write_manifest(
        folder, base.model_copy(update={"name": run.recipe.name, "recipe": recipe})
    )
    seen = rows_trained_on(examples, base.training_images)
    ordinary = [example for example in examples if example.label.width is Width.ORDINARY]
    unseen = HeldOut(scars, [example for example in ordinary if example.label.row not in seen])
    bundle, inspected, gate_saw = add_gate(run, scars, examples, [unseen], device)
    method = f"The scar networks and thresholds are those of {base.name}."
    method += _gate_method(run, inspected)
    evaluation, outcomes = evaluate_inspected(bundle, inspected, gate_saw, method, device)
    return publish(run.out, bundle.path, bundle.manifest, evaluation, outcomes), evaluation


def _gate_method(run: Run, examples: Sequence[Example]) -> str:
    if not any(gate_lessons(run, [example.label for example in examples])):
        return ""
    return (
        f" The gate is measured in {run.recipe.gate.folds} folds grouped by patient, each image by "
        "a gate and a limit fitted on the other folds; the delivered gate is trained on them all."
    )


def _measure(
    run: Run,
    plan: TrainingPlan,
    held_out: Sequence[Sequence[Scored]],
    networks: Bundle,
    rule: Rule,
    device: str,
) -> tuple[list[ScoredExample], str]:
    """Return outcomes of images that set neither the weights nor the rule that judged them."""
    recipe = run.recipe
    if plan.test:
        method = "The whole bundle on the test split, which set neither weights nor thresholds."
        return rule.judge(score_examples(networks, plan.test, device)), method
    if plan.folds:
        count = len(run.trainees("all"))
        scorers = "the one network that was" if count == 1 else f"the {count} networks that were"
        method = (
            f"Out of fold, in {plan.folds} folds grouped by patient. Each image is scored by "
            f"{scorers} not trained on its fold, and judged by a calibration and thresholds "
            "fitted on the other folds. These are figures of the folds' networks on their own, "
            "not of the delivered bundle as a whole."
        )
    else:
        held_out = share_out(held_out[0], run.seed)
        method = (
            "The whole bundle on the validation split, held out by patient. Each image is judged "
            "by a calibration and thresholds fitted on other patients of that split."
        )
        if recipe.early_stop:
            method += " The same split chose when to stop, so these figures are too optimistic."
    return judge_across_folds(held_out, recipe.targets, recipe.calibrate), method


def _contenders(
    run: Run, plan: TrainingPlan, baseline: Bundle, outcomes: Sequence[ScoredExample], device: str
) -> dict[str, list[ScoredExample]]:
    """Judge the baseline and the new networks on images new to both; empty if too few."""
    folds = [round_.held_out for round_ in plan.rounds if round_.held_out]
    contenders = baseline_contenders(baseline, folds, run.recipe.targets, device, run.work / "base")
    if contenders:
        rows = {outcome.example.label.row for outcome in contenders["recalibrated"]}
        own = [outcome for outcome in outcomes if outcome.example.label.row in rows]
        contenders["fine-tuned" if run.base else "newly trained"] = own
    return contenders


def _describe(manifest: Manifest, run: Run, plan: TrainingPlan) -> Manifest:
    """Add to their manifest how the networks were made."""
    recipe, base = run.recipe, run.base.manifest if run.base else None
    action = f"Fine-tuned from {base.name}" if base else f"Trained from the {recipe.start} start"
    earlier = base.data if base else {}
    trained_on = fingerprints(plan.trained, base.training_images if base else ())
    held_out = fingerprints(example for round_ in plan.rounds for example in round_.held_out)
    return manifest.model_copy(
        update={
            "name": recipe.name,
            # Local paths may name people or machines.
            "recipe": recipe.model_dump(mode="json", exclude={"card_notes", "imagenet"})
            | {"seed": run.seed, "folds": run.folds},
            "data": {
                "history": [*earlier.get("history", []), history_entry(action, plan.trained)],
                "notes": "\n\n".join(filter(None, [recipe.card_notes, earlier.get("notes")])),
            },
            "training_images": trained_on,
            "calibration_images": tuple(sorted(set(held_out) - set(trained_on))),
        }
    )
