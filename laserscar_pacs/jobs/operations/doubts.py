"""The problems that are doubts about a patient or a side. Only a person can settle them."""

from collections.abc import Iterator
from shlex import quote

from sqlalchemy import select, true

from laserscar_pacs.db import patient_index
from laserscar_pacs.db.corrections import stands_on
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import CorrectionKind, ReceiptState, StudyState
from laserscar_pacs.db.studies import by_id
from laserscar_pacs.db.tables import corrections, objects, patient_pairs, receipts, studies
from laserscar_pacs.jobs.corrections.waiting_merges import waiting
from laserscar_pacs.jobs.operations.problem import Problem
from laserscar_pacs.rules.merges import MergeDoubt


def find_doubts(tx: Transaction) -> Iterator[Problem]:
    """Yield patients who may be one, waiting merges, shared IDs, and images with either side."""
    pair = patient_pairs.c
    pairs = select(pair.id, pair.other_is_imported, studies.c.study_instance_uid)
    for number, imported, uid in tx.tuples(
        pairs.join_from(patient_pairs, studies).order_by(pair.id)
    ):
        other = (
            "a patient in an imported list of treated eyes"
            if imported
            else "the patient of another visit"
        )
        detail = (
            f"its patient may be the same person as {other}. Until a person decides, scars in "
            "that history stop the node from clearing an eye"
        )
        remedy = (
            f"See pair {number} in `laserscar patients pairs`. If they are one person, run "
            f"`laserscar patients join {number}`. If not, run `laserscar patients part {number}`."
        )
        yield Problem("perhaps_same_patient", detail, remedy, uid)

    for row, _ in waiting(tx):
        detail = (
            f"a merge from the HL7 feed waits for a person: {MergeDoubt(row.doubt or '').caption}"
        )
        remedy = (
            f"See merge {row.id} in `laserscar patients merges`. If they are one person, run "
            f"`laserscar patients approve {row.id}`. If not, run `laserscar patients dismiss "
            f"{row.id}`."
        )
        yield Problem("merge_waiting", detail, remedy)

    for study in by_id(tx, patient_index.crowded_studies(tx)).values():
        detail = (
            f"more than {patient_index.CROWD} people share one of its patient's IDs, so the node "
            "finds their history only where the name or the birth date is the same too"
        )
        remedy = (
            "Configure the sender to give each patient their own ID. Add the shared ID to "
            "triage.placeholder_ids."
        )
        yield Problem("shared_id", detail, remedy, study.study_instance_uid)

    side_set = stands_on(objects.c.study_id, CorrectionKind.SET_SIDE).where(
        corrections.c.sop_instance_uid == objects.c.sop_instance_uid
    )
    disputed = (
        select(objects.c.sop_instance_uid, studies.c.study_instance_uid)
        .select_from(receipts.join(objects).join(studies))
        .where(receipts.c.side_disputed == true(), receipts.c.state == ReceiptState.CURRENT)
        .where(~side_set, studies.c.state != StudyState.WITHDRAWN)
    )
    for image, uid in tx.tuples(disputed):
        detail = (
            f"image {image} was sent as one eye, then the other, then the first again. Because of "
            "this conflict, its side is unknown"
        )
        yield Problem(
            "side_conflict",
            detail,
            "Look at the image, and set its side to R or L with: laserscar studies set-side "
            f"{quote(image)} SIDE",
            uid,
        )
