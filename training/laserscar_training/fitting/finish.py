"""From a run's trained networks to a calibrated, measured bundle."""

from collections.abc import Sequence

from laserscar_pacs.inference.bundle import Bundle
from laserscar_pacs.inference.manifest import Manifest
from laserscar_training.evaluation.comparison import baseline_contenders
from laserscar_training.evaluation.figures import Evaluation, evaluate_outcomes
from laserscar_training.evaluation.outcomes import (
    Outcome,
    Rule,
    Scored,
    fit_rule,
    judge_across_folds,
    score_examples,
    share_out,
)
from laserscar_training.evaluation.publish import fingerprints, history_entry, publish
from laserscar_training.fitting.plan import Plan
from laserscar_training.fitting.run import Run


def finish(run: Run, plan: Plan, device: str, baseline: Bundle | None) -> tuple[Bundle, Evaluation]:
    """Calibrate the networks on their held-out scores, measure them and write them out."""
    held_out = [
        score_examples(run.assemble(round_.name, [round_]), round_.held_out, device)
        for round_ in plan.rounds
        if round_.held_out
    ]
    pooled = [image for fold in held_out for image in fold]
    rule = fit_rule(pooled, run.recipe.targets, run.recipe.calibrate)
    networks = run.assemble("delivered", plan.delivered_rounds)
    outcomes, method = _measure(run, plan, held_out, networks, rule, device)

    notes, contenders = list(plan.notes), {}
    if plan.folds and baseline:
        contenders = _contenders(run, plan, baseline, outcomes, device)
        if not contenders:
            notes.append(f"No comparison with {baseline.name}: it was trained on these images.")
    evaluation = evaluate_outcomes(outcomes, method, notes, contenders)
    manifest = _describe(networks.manifest, run, plan, rule)
    return publish(run.out, networks.path, manifest, evaluation, outcomes), evaluation


def _measure(
    run: Run,
    plan: Plan,
    held_out: Sequence[Sequence[Scored]],
    networks: Bundle,
    rule: Rule,
    device: str,
) -> tuple[list[Outcome], str]:
    """Outcomes of images that set neither the weights nor the rule that judged them."""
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
            method += " The same split chose when to stop, which flatters these figures."
    return judge_across_folds(held_out, recipe.targets, recipe.calibrate), method


def _contenders(
    run: Run, plan: Plan, baseline: Bundle, outcomes: Sequence[Outcome], device: str
) -> dict[str, list[Outcome]]:
    """The baseline and the new networks on the same images; empty if too few are new to both."""
    folds = [round_.held_out for round_ in plan.rounds if round_.held_out]
    contenders = baseline_contenders(baseline, folds, run.recipe.targets, device, run.work / "base")
    if contenders:
        rows = {outcome.example.label.row for outcome in contenders["recalibrated"]}
        own = [outcome for outcome in outcomes if outcome.example.label.row in rows]
        contenders["fine-tuned" if run.base else "newly trained"] = own
    return contenders


def _describe(manifest: Manifest, run: Run, plan: Plan, rule: Rule) -> Manifest:
    """Add the rule, and how the networks were made, to their bare manifest."""
    recipe, base = run.recipe, run.base.manifest if run.base else None
    action = f"Fine-tuned from {base.name}" if base else f"Trained from the {recipe.start} start"
    earlier = base.data if base else {}
    trained_on = fingerprints(plan.trained, base.training_images if base else ())
    held_out = fingerprints(example for round_ in plan.rounds for example in round_.held_out)
    return manifest.model_copy(
        update={
            "name": recipe.name,
            "calibration": rule.calibration,
            "thresholds": rule.thresholds,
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
