"""From a labels file to a calibrated, measured bundle."""

import shutil
from collections.abc import Sequence

from laserscar_pacs.errors import InputError
from laserscar_pacs.model.bundle import Bundle
from laserscar_training.data.examples import Example, list_examples
from laserscar_training.data.labels import Label
from laserscar_training.data.locked import NO_LOCK, Lock
from laserscar_training.dry_run import Preview
from laserscar_training.evaluation.figures import Evaluation
from laserscar_training.evaluation.publish import prepare_folder, require_no_bundle
from laserscar_training.fitting.cluster import Cluster
from laserscar_training.fitting.finish import finish, finish_gate_only
from laserscar_training.fitting.forecast import forecast
from laserscar_training.fitting.gating import gate_lessons, start_gate
from laserscar_training.fitting.plan import TrainingPlan, make_plan
from laserscar_training.fitting.run import Run
from laserscar_training.gate.coverage_training import can_train_coverage
from laserscar_training.gate.training import shortage
from laserscar_training.progress import say


def preview(
    run: Run, labels: Sequence[Label], cluster: Cluster, lock: Lock, *, gate_only: bool
) -> Preview:
    """Make every check that needs no pixels, so that a run which must fail does so at once."""
    require_no_bundle(run.out)
    examples = lock.free(list_examples(labels))
    labels = [example.label for example in examples]
    plan = None
    if gate_only:
        _require_gate_labels(labels)
    else:
        plan = _plan(run, examples)
        run.check_starts()
    lessons = gate_lessons(run, labels)
    if lessons.quality:
        start_gate(run)
    elif (too_few := shortage(labels)) and any(label.quality for label in labels):
        say(f"The gate's heads for quality are left as they are: {too_few}.")
    gate = any(lessons)
    return Preview(examples, plan, forecast(run, labels, cluster, scars=not gate_only, gate=gate))


def train(
    run: Run,
    labels: Sequence[Label],
    cluster: Cluster,
    baseline: Bundle | None = None,
    lock: Lock = NO_LOCK,
) -> tuple[Bundle, Evaluation] | None:
    """Train the scar networks, and the gate if the labels grade quality.

    Only the leading process gets the result. A run with folds is compared with `baseline`.
    """
    checked = preview(run, labels, cluster, lock, gate_only=False)
    say(checked.forecast)
    prepared = _prepare(run, labels, checked.examples, lock) if cluster.leads else None
    plan = cluster.gather(prepared)[0]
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

    result = finish(run, plan, str(cluster.device), baseline)
    shutil.rmtree(run.work)
    return result


def train_gate_only(
    run: Run, labels: Sequence[Label], cluster: Cluster, lock: Lock = NO_LOCK
) -> tuple[Bundle, Evaluation] | None:
    """Give `run.base` a newly trained gate, and leave its scar networks and thresholds alone."""
    checked = preview(run, labels, cluster, lock, gate_only=True)
    if not cluster.leads:
        return None
    say(checked.forecast)
    prepare_folder(run.out)
    with run.crops_folder() as folder:
        size = run.recipe.preprocessing.input_size
        examples = lock.decode_free(labels, checked.examples, size, folder)
        _require_gate_labels([example.label for example in examples])
        run.claim_folder(examples)
    result = finish_gate_only(run, examples, str(cluster.device))
    shutil.rmtree(run.work)
    return result


def _prepare(
    run: Run, labels: Sequence[Label], kept: Sequence[Example], lock: Lock
) -> TrainingPlan:
    prepare_folder(run.out)
    with run.crops_folder() as folder:
        examples = lock.decode_free(labels, kept, run.recipe.preprocessing.input_size, folder)
        plan = _plan(run, examples)
        run.claim_folder(examples)
    run.check_exports()
    return plan


def _plan(run: Run, examples: Sequence[Example]) -> TrainingPlan:
    trained_on = run.base.manifest.training_images if run.base else ()
    return make_plan(examples, run.recipe, run.folds, run.seed, trained_on)


def _require_gate_labels(labels: Sequence[Label]) -> None:
    if (too_few := shortage(labels)) and not can_train_coverage(labels):
        raise InputError(too_few)
