"""The pages on which an administrator says whether two patients are one person or two."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from laserscar_pacs.db import audit, corrections, patient_index, patient_pairs, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.db.tables import PatientPairRow, StudyRow
from laserscar_pacs.jobs.corrections import pairs, waiting_merges
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.rules.header import spoken_name, written_date
from laserscar_pacs.rules.matching import Likeness
from laserscar_pacs.rules.merges import Merge, MergeDoubt
from laserscar_pacs.rules.names import CHECKSUM
from laserscar_pacs.rules.patient import Patient
from laserscar_pacs.web import outcomes
from laserscar_pacs.web.access import Administrator, TheNode
from laserscar_pacs.web.facts import Facts, ShownFact
from laserscar_pacs.web.fields import NumberField
from laserscar_pacs.web.forms import PageAction, action
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.render import render
from laserscar_pacs.web.study_facts import study_at

router = APIRouter(prefix="/operations")

MERGES_SHOWN = 20


@dataclass(frozen=True)
class PairedPatient:
    """One of two patients who may be one, with the visits that are surely theirs."""

    patient: Patient
    visits: list[StudyRow]

    @property
    def name(self) -> str:
        """The name, unless the node keeps only its checksums."""
        return "" if self.patient.name.startswith(CHECKSUM) else spoken_name(self.patient.name)

    @property
    def born(self) -> str:
        return " or ".join(map(written_date, self.patient.birth_dates))

    @property
    def title(self) -> str:
        """All that tells the two apart, for a button."""
        own = self.patient
        details = filter(None, [own.patient_id, own.issuer, self.born and f"born {self.born}"])
        return f"{self.name or '(no name)'} ({', '.join(details)})"


@router.get("/pairs/{uid}")
def show_pairs(request: Request, node: TheNode, user: Administrator, uid: str) -> Response:
    """Show the listed pairs that a study's patient may be in."""
    with node.database.read() as tx:
        related = patient_index.related_studies(tx, [study_at(tx, uid).id])
        listed = [
            (row, _facts(row), [_paired(node, tx, each) for each in patient_pairs.patients_of(row)])
            for row in patient_pairs.listed(tx)
            if row.study_id in related
        ]
    if not listed:
        if not outcomes.peek(request):
            text = "No pair of patients is listed for that study now."
            outcomes.leave(request, FormOutcome(text, study_instance_uid=uid))
        return RedirectResponse("/operations", 303)
    _note_shown(node, user.name, (each for *_, both in listed for each in both))
    return render(request, "operations/pairs.html", uid=uid, listed=listed)


@action(
    router,
    "/pairs/{uid}",
    UserRole.ADMINISTRATOR,
    page="/operations/pairs/{uid}",
    failure="The patients were not joined or parted",
)
def settle_pair(
    uid: str, pair: NumberField, decision: Annotated[Literal["first", "other", "part"], Form()]
) -> PageAction:
    """Join a pair under its first or its other patient, or part it."""

    def do(node: Node, actor: str) -> FormOutcome:
        if decision == "part":
            done, number = "Parted", pairs.part(node, pair, actor)
        else:
            done, number = "Joined", pairs.join(node, pair, actor, keep_other=decision == "other")
        return FormOutcome(_recorded(done, number), study_instance_uid=uid)

    return PageAction(
        lambda _, tx: _facts(patient_pairs.find(tx, pair)), do, lambda _, tx: corrections.lock(tx)
    )


@router.get("/merges")
def show_merges(request: Request, node: TheNode, user: Administrator) -> Response:
    """Show the oldest merges from the HL7 feed that wait for a person."""
    with node.database.read() as tx:
        listed = [
            (
                merge.number,
                MergeDoubt(row.doubt or "").caption,
                _merge_facts(merge),
                [_paired(node, tx, each) for each in (merge.source, merge.target)],
            )
            for row, merge in islice(waiting_merges.waiting(tx), MERGES_SHOWN)
        ]
    if not listed:
        return RedirectResponse("/operations", 303)
    _note_shown(node, user.name, (each for *_, both in listed for each in both))
    return render(request, "operations/merges.html", listed=listed)


@action(
    router,
    "/merges",
    UserRole.ADMINISTRATOR,
    page="/operations/merges",
    failure="The merge was not approved or dismissed",
)
def settle_merge(
    merge: NumberField, decision: Annotated[Literal["approve", "dismiss"], Form()]
) -> PageAction:
    """Approve a waiting merge, or dismiss it."""

    def facts(_: Node, tx: Transaction) -> Facts:
        waiting = (each for _, each in waiting_merges.waiting(tx) if each.number == merge)
        return _merge_facts(next(waiting, None))

    def do(node: Node, actor: str) -> FormOutcome:
        if decision == "approve":
            return FormOutcome(_recorded("Merged", waiting_merges.approve(node, merge, actor)))
        waiting_merges.dismiss(node, merge, actor)
        return FormOutcome(f"Merge {merge} is dismissed, and the two patients stay as they are.")

    return PageAction(facts, do, lambda _, tx: corrections.lock(tx))


def _recorded(done: str, number: int) -> str:
    return f"{done}, as correction {number}. `laserscar corrections undo {number}` undoes it."


def _note_shown(node: Node, actor: str, patients: Iterable[PairedPatient]) -> None:
    shown = sorted({visit.id for each in patients for visit in each.visits})
    with node.database.write() as tx:
        audit.record(tx, audit.Action.LISTED, None, actor, studies=shown)


def _merge_facts(merge: Merge | None) -> Facts:
    return {"merge": ShownFact(repr(merge), "that merge has been decided, or has changed")}


def _facts(row: PatientPairRow | None) -> Facts:
    shown = row and (row.id, row.patient, row.other)
    return {"pair": ShownFact(shown, "that pair has been decided, or has changed")}


def _paired(node: Node, tx: Transaction, patient: Patient) -> PairedPatient:
    found = patient_index.find(tx, node.matcher, patient)
    own = {
        each.study_id for each in found if each.study_id and each.match.likeness is Likeness.SAME
    }
    return PairedPatient(patient, studies.oldest_first(tx, own)[::-1])
