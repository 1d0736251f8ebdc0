"""Print the evidence for a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from laserscar_pacs.cli import output
from laserscar_pacs.support.captions import counted

if TYPE_CHECKING:
    from laserscar_pacs.jobs.analysis.acceptance import LimitReading
    from laserscar_pacs.jobs.analysis.candidate import ModelEvidence
    from laserscar_pacs.jobs.node import Node

MOST_LISTED = 20


def show_limits(readings: Sequence["LimitReading"]) -> None:
    print("Acceptance limits:" if readings else "No acceptance limit on a model is stated.")
    for each in readings:
        print(f"  {each.detail}")


def show_evidence(found: "ModelEvidence") -> None:
    from laserscar_pacs.jobs.analysis.site_report.limits import OF_ACCURACY

    print(output.printable(f"The evidence for {found.model}\n"))
    show_limits(found.limits)
    if found.other_limits:
        print(f"These limits measure the service, not a model: {', '.join(found.other_limits)}.")
    eyes = found.accuracy.needs_a_person.of
    print(f"\nCompared with the active model on {counted(eyes, 'graded or reviewed eye')}.")
    if eyes:
        columns = ("measure", f"active: {found.active}", f"new: {found.model}")
        pair = (found.active_accuracy, found.accuracy)
        cells = [(m.title, *(getattr(each, m.name) for each in pair)) for m in OF_ACCURACY]
        output.write_table(columns, (dict(zip(columns, row, strict=True)) for row in cells))
    if found.trained_on:
        print(
            f"Eyes left out, since the model was trained or calibrated on them: {found.trained_on}"
        )
    if found.lost:
        print(f"Lasered eyes that only the new model clears: {len(found.lost)}")
        shown = ("study_instance_uid", "side", "active_verdict")
        output.write_table(shown, map(vars, found.lost[:MOST_LISTED]))
    print(flush=True)


def show_grounds(node: "Node") -> None:
    """Say on what grounds the active model is active."""
    from laserscar_pacs.db import activations

    with node.database.read() as tx:
        last = activations.history(tx)[-1]
    if last.override:
        print(
            "The model is active by an override. The audit trail and the monthly report show this."
        )
        for objection in last.override.objections:
            print(f"  {objection}")
    elif last.on_evidence:
        print("The evidence allows it to be active.")
    elif node.settings.mode == "silent":
        print(
            "The node is silent, so no evidence was needed. To see the evidence, run `laserscar "
            "models evidence`."
        )
