"""Give a run's bundle its gate: a newly trained one, or that of the bundle it started from."""

import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from laserscar_pacs.model.bundle import Bundle, shipped_bundle, write_manifest
from laserscar_pacs.model.export import export_gate
from laserscar_pacs.model.gate import Gate, Opinion
from laserscar_pacs.model.manifest import COVERAGE_FILE, GATE_FILE, CoverageFile, GateLimits
from laserscar_pacs.model.networks.gate import CoverageHeads, GateNetwork
from laserscar_pacs.model.networks.members import load_weights
from laserscar_pacs.model.regate import borrow_coverage, has_trunk_of
from laserscar_pacs.support.hashing import file_sha256
from laserscar_pacs.support.progress import track
from laserscar_training.data.examples import Example
from laserscar_training.data.labels import Label, Width
from laserscar_training.evaluation.publish import fingerprints, gate_history_entry
from laserscar_training.fitting.run import Run
from laserscar_training.fitting.starts import imagenet_gate
from laserscar_training.gate.coverage_training import can_train_coverage, train_coverage
from laserscar_training.gate.loss_points import HeldOut
from laserscar_training.gate.training import shortage, train_gate
from laserscar_training.gate.widefield_scale import examples_for_scale, fit_scale, tile_logits


class GateLessons(NamedTuple):
    """Which heads of the gate a run trains."""

    quality: bool
    fields: bool


def gate_lessons(run: Run, labels: Sequence[Label]) -> GateLessons:
    wanted = run.recipe.gate.steps > 0
    return GateLessons(wanted and not shortage(labels), wanted and can_train_coverage(labels))


def start_gate(run: Run) -> GateNetwork:
    """Return the gate's first weights."""
    if run.recipe.gate.start == "imagenet":
        return imagenet_gate(run.recipe.imagenet.get("gate"))
    return load_weights(GateNetwork(), run.gate_source.read(GATE_FILE))


def add_gate(
    run: Run, scars: Bundle, examples: Sequence[Example], held_out: Sequence[HeldOut], device: str
) -> tuple[Bundle, list[Example], tuple[str, ...]]:
    """Rewrite `scars`, a calibrated bundle in the work folder, with its gate.

    Also returns the examples as a gate judges them, out of fold where it was trained on them, and
    the fingerprints that that gate had seen before.
    """
    lessons = gate_lessons(run, [example.label for example in examples])
    bundle = _changed(scars, **run.gate_source.give_gate(scars.path, scars.manifest.data))
    seen_before = bundle.manifest.gate_images
    quality: dict[int, tuple[Opinion, GateLimits]] = {}
    fields: dict[int, Opinion] = {}
    if lessons.quality:
        ordinary = [example for example in examples if example.label.width is Width.ORDINARY]
        bundle, quality = _with_quality_heads(run, bundle, ordinary, held_out, device)
        seen_before = seen_before if run.recipe.gate.start == "bundle" else ()
    if lessons.fields:
        bundle, fields = _with_coverage_heads(run, bundle, examples)
    if wide := examples_for_scale(bundle, examples):
        laser = [example.label.laser for example in wide]
        scale = fit_scale(tile_logits(bundle, wide, device), laser, bundle.manifest)
        marks = fingerprints(wide, bundle.manifest.calibration_images)
        bundle = _changed(bundle, widefield=scale, calibration_images=marks)

    gate, record, inspected = Gate(bundle), bundle.manifest.gate, []
    for example in track(examples, "Inspecting photographs", len(examples)):
        unseen, limits = quality.get(example.label.row, ({}, record.limits))
        opinion = {**gate.look(example.gate_crop()), **unseen, **fields.get(example.label.row, {})}
        found = gate.consider(
            example.photograph(), opinion, record.model_copy(update={"limits": limits})
        )
        inspected.append(example.inspected(found))
    return bundle, inspected, seen_before


def _with_quality_heads(
    run: Run, bundle: Bundle, examples: Sequence[Example], held_out: Sequence[HeldOut], device: str
) -> tuple[Bundle, dict[int, tuple[Opinion, GateLimits]]]:
    """Train the heads for kind, sight and side. Also returns what each row gets out of fold."""
    recipe, work, source = run.recipe.gate, run.work / "gate", run.gate_source
    gate = train_gate(examples, start_gate(run), held_out, recipe, work, run.seed, device)
    for file in gate.record.files:
        shutil.copyfile(work / file, bundle.path / file)
    record = borrow_coverage(bundle.path, gate.record, source)
    goes_on = recipe.start == "bundle"
    history = source.manifest.data.get("gate", {}).get("history", [])
    kept = [each for each in history if goes_on or (record.coverage and each.get("tells_fields"))]
    start = f"that of {source.name}" if goes_on else "the imagenet start"
    entry = gate_history_entry(f"The gate ({', '.join(gate.heads)}), from {start}", examples)
    about = {"loss_points": gate.loss_points, "history": [*kept, entry]}
    marks = fingerprints(examples, source.manifest.gate_images if goes_on or kept else ())
    data = bundle.manifest.data | {"gate": about}
    return _changed(bundle, gate=record, gate_images=marks, data=data), gate.out_of_fold


def _with_coverage_heads(
    run: Run, bundle: Bundle, examples: Sequence[Example]
) -> tuple[Bundle, dict[int, Opinion]]:
    """Train the heads that tell fields. Also returns each row's opinion out of fold."""
    manifest, weights, work = bundle.manifest, bundle.read(GATE_FILE), run.work / "gate"
    source = run.gate_source if run.gate_source.manifest.gate.tells_fields else shipped_bundle()
    goes_on = run.recipe.gate.start == "bundle" and has_trunk_of(weights, source)
    start = load_weights(CoverageHeads(), source.read(COVERAGE_FILE)) if goes_on else None
    trunk = load_weights(GateNetwork(), weights).trunk
    opinions = train_coverage(examples, trunk, start, run.recipe.gate, work, run.seed)
    file = shutil.copyfile(work / COVERAGE_FILE, bundle.path / COVERAGE_FILE)
    parts = {
        "coverage": CoverageFile(sha256=file_sha256(file)),
        "graph_sha256": export_gate(bundle.path, tells_fields=True),
    }
    action = f"width), from that of {source.name}" if start else "width, landmarks), newly trained"
    entry = gate_history_entry(f"The gate ({action}", examples) | {"tells_fields": True}
    about = manifest.data.get("gate", {})
    about = about | {"history": [*about.get("history", []), entry]}
    marks = {*manifest.gate_images, *(source.manifest.gate_images if start else ())}
    return _changed(
        bundle,
        gate=manifest.gate.model_copy(update=parts),
        gate_images=fingerprints(examples, marks),
        data=manifest.data | {"gate": about},
    ), opinions


def _changed(bundle: Bundle, **changes: Any) -> Bundle:
    return write_manifest(bundle.path, bundle.manifest.model_copy(update=changes))
