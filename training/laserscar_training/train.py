"""From a labels file to a calibrated, measured bundle."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from laserscar_pacs.inference.bundle import Bundle
from laserscar_training.cluster import Cluster
from laserscar_training.comparison import baseline_contenders
from laserscar_training.evaluation import Evaluation, evaluate_outcomes
from laserscar_training.examples import Example, prepare_examples
from laserscar_training.labels import read_labels
from laserscar_training.outcomes import (
    Outcome,
    Rule,
    Scored,
    fit_rule,
    judge_across_folds,
    score_examples,
    share_out,
)
from laserscar_training.plan import Plan, make_plan
from laserscar_training.progress import say
from laserscar_training.publish import fingerprints, history_entry, prepare_folder, publish
from laserscar_training.run import Run
from laserscar_training.starts import start_network


def train(
    run: Run, labels_file: Path, cluster: Cluster, baseline: Bundle | None = None
) -> tuple[Bundle, Evaluation] | None:
    """Only the leading process gets the result. A run with folds is compared with `baseline`."""
    labels = read_labels(labels_file)
    for trainee in run.trainees("all"):  # learn of a missing start now, not hours in
        start_network(trainee.architecture, run.recipe, trainee.start)
    plan = None
    if cluster.leads:
        prepare_folder(run.out)
        with run.crops_folder() as folder:
            examples = prepare_examples(labels, run.recipe.preprocessing.input_size, folder)
            trained_on = run.base.manifest.training_images if run.base else ()
            plan = make_plan(examples, run.recipe, run.folds, run.seed, trained_on)
            run.claim_folder(examples)
    plan = cluster.gather(plan)[0]
    assert plan

    for round_ in plan.rounds:
        lasered = sum(example.label.laser for example in round_.train)
        say(
            f"Round {round_.name}: training on {len(round_.train):,} images ({lasered:,} lasered) "
            f"on {cluster.device}, with {len(round_.held_out):,} held out"
        )
        run.train_round(round_, cluster)
    if not cluster.leads:
        return None

    device = str(cluster.device)
    held_out = [
        score_examples(run.assemble(round_.name, [round_]), round_.held_out, device)
        for round_ in plan.rounds
        if round_.held_out
    ]
    result = deliver(run, plan, held_out, device, baseline)
    shutil.rmtree(run.work)
    return result


def deliver(
    run: Run, plan: Plan, held_out: Sequence[Sequence[Scored]], device: str, baseline: Bundle | None
) -> tuple[Bundle, Evaluation]:
    """Calibrate the trained networks on their held-out scores, measure them and write them out."""
    recipe, base = run.recipe, run.base.manifest if run.base else None
    rounds = [round_ for round_ in plan.rounds if round_.delivered]
    networks = run.assemble("delivered", rounds)
    pooled = [image for fold in held_out for image in fold]
    rule = fit_rule(pooled, recipe.targets, recipe.calibrate)
    outcomes, method = _measure(run, plan, held_out, networks, rule, device)

    notes, contenders = list(plan.notes), {}
    if plan.folds and baseline:
        folds = [[image.example for image in fold] for fold in held_out]
        contenders = baseline_contenders(baseline, folds, recipe.targets, device, run.work / "base")
        if contenders:
            rows = {outcome.example.label.row for outcome in contenders["recalibrated"]}
            own = [outcome for outcome in outcomes if outcome.example.label.row in rows]
            contenders["fine-tuned" if base else "newly trained"] = own
        else:
            notes.append(f"No comparison with {baseline.name}: it was trained on these images.")

    trained = _distinct([example for round_ in rounds for example in round_.train])
    action = f"Fine-tuned from {base.name}" if base else f"Trained from the {recipe.start} start"
    earlier = base.data if base else {}
    manifest = networks.manifest.model_copy(
        update={
            "name": recipe.name,
            "calibration": rule.calibration,
            "thresholds": rule.thresholds,
            # Local paths may name people or machines.
            "recipe": recipe.model_dump(mode="json", exclude={"card_notes", "imagenet"})
            | {"seed": run.seed, "folds": run.folds},
            "data": {
                "history": [*earlier.get("history", []), history_entry(action, trained)],
                "notes": "\n\n".join(filter(None, [recipe.card_notes, earlier.get("notes")])),
            },
            "training_images": fingerprints(trained, base.training_images if base else ()),
            "calibration_images": () if plan.folds else fingerprints(i.example for i in pooled),
        }
    )
    evaluation = evaluate_outcomes(outcomes, method, notes, contenders)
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


def _distinct(examples: Sequence[Example]) -> list[Example]:
    return list({example.label.row: example for example in examples}.values())
