"""Triage each quiet, scored study, and report it when what there is to say has changed."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from laserscar_pacs.db import audit, outbox, registry, reports, standing, studies
from laserscar_pacs.db.database import Record, Transaction
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import reports as reports_table
from laserscar_pacs.db.tables import standing_images
from laserscar_pacs.dicom.report import Encoded, build_report
from laserscar_pacs.dicom.report_content import Algorithm, Predecessor, ReportContent, ReportedImage
from laserscar_pacs.dicom.summary import summarise
from laserscar_pacs.errors import DatabaseError, LaserscarError
from laserscar_pacs.jobs.assess import assess_study, thresholds_for
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.logs import describe
from laserscar_pacs.triage import (
    ImageFinding,
    ImageVerdict,
    Pathway,
    Side,
    StudyFinding,
    judge_study,
)

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)
PAGE = 10
# A correction of any of these must reach the PACS, so it makes a revision.
_NAMING = ("patient_id", "issuer", "patient_name", "birth_date", "sex", "accession_number")


@dataclass(frozen=True)
class Draft:
    """Triage's answer for one version of a study. `content` is None when no report is due."""

    study: Record
    images: Sequence[StandingImage]
    finding: StudyFinding | None
    content: ReportContent | None


def report_ready_studies(node: Node, stopping: Callable[[], bool] = lambda: False) -> None:
    while not stopping():
        with node.database.read() as tx:
            ready = studies.ready_ids(tx, node.settings.triage.study_quiet_seconds, PAGE)
        for study_id in ready:
            try:
                _report(node, study_id)
            except DatabaseError:
                raise
            except Exception as error:  # noqa: BLE001 - one study must not hold up the rest
                _show_failure(node, study_id, error)
        if len(ready) < PAGE:
            return


def draft(node: Node, study_id: int) -> Draft | None:
    """None when the study has stopped being ready since it was picked."""
    with node.database.read() as tx:
        study = studies.get(tx, study_id)  # first, so that any later change outdates its version
        images = assess_study(node, tx, study_id, study.model_hash)
        if not studies.is_ready(tx, study, node.settings.triage.study_quiet_seconds):
            return None
        reported = _reported_images(images)
        finding = judge_study(
            [(image.side, image.finding) for image in reported],
            node.settings.triage.min_gradable_images,
        )
        return Draft(study, images, finding, _content(node, tx, study, reported, finding))


def commit(node: Node, draft: Draft, encoded: Encoded | None) -> bool:
    """False when the study has changed since the draft, or another worker has reported it."""
    study_id, finding = draft.study.id, draft.finding
    with node.database.write() as tx:
        studies.lock(tx, [study_id])
        study = studies.get(tx, study_id)
        if (study.version, study.state) != (draft.study.version, StudyState.IN_PROGRESS):
            return False
        standing.replace_images(tx, standing_images.c.study_id == study_id, draft.images)
        standing.replace_eyes(tx, study_id, finding.eyes if finding else [])
        studies.update(
            tx,
            study_id,
            state=StudyState.REPORTED if finding else StudyState.NO_PHOTOGRAPHS,
            state_since=tx.now,
            pathway=finding and finding.pathway,
            problem=None,
            retry_at=None,
        )
        if draft.content and encoded:
            _add_report(node, tx, study, draft.content, encoded)
        outbox.show_delivery(tx, study_id)
    return True


def _report(node: Node, study_id: int) -> None:
    drafted = draft(node, study_id)
    if not drafted:
        return
    content = drafted.content
    encoded = build_report(content, node.settings.report) if content else None
    if commit(node, drafted, encoded) and content and encoded:
        about = {
            "study": content.study.study_instance_uid,
            "revision": content.revision,
            "report": encoded.sop_instance_uid,
            "images": _uids(content.images),
        }
        log.info("reported", extra=about)


def _reported_images(images: Sequence[StandingImage]) -> list[ReportedImage]:
    frames = Counter(image.receipt.id for image in images)
    reported = []
    for image in images:
        receipt = image.receipt
        if image.finding is None:
            raise LaserscarError(f"image {receipt.sop_instance_uid} has no score")
        if image.finding.verdict is not ImageVerdict.SKIPPED:
            reported.append(
                ReportedImage(
                    receipt.sop_class_uid,
                    receipt.sop_instance_uid,
                    receipt.series_instance_uid,
                    image.frame if frames[receipt.id] > 1 else None,
                    image.side,
                    image.probability,
                    image.finding,
                )
            )
    return reported


def _content(
    node: Node,
    tx: Transaction,
    study: Record,
    images: Sequence[ReportedImage],
    finding: StudyFinding | None,
) -> ReportContent | None:
    previous = reports.latest(tx, study.id)
    if not finding:
        if not previous:
            return None
        images = _cited_images(previous.findings)
    model = registry.get(tx, study.model_hash)
    content = ReportContent(
        study=studies.load_header(study.header),
        images=images,
        finding=finding,
        algorithm=Algorithm(model.name, model.hash, thresholds_for(node, tx, model.hash)),
        revision=previous.revision + 1 if previous else 1,
        predecessors=[
            Predecessor(
                study.study_instance_uid, p.series_instance_uid, p.sop_class_uid, p.sop_instance_uid
            )
            for p in (reports.predecessors(tx, previous) if previous else [])
        ],
        created_at=tx.now,
        device_uid=reports.device_uid(tx),
    )
    return None if previous and previous.findings == _findings(content) else content


def _findings(content: ReportContent) -> dict[str, Any]:
    """What a revision is made for. Probabilities, reasons and the model are left out on purpose."""
    header = asdict(content.study)
    images = sorted(content.images, key=lambda image: (image.sop_instance_uid, image.frame or 1))
    return {
        "header": {name: header[name] for name in _NAMING},
        "eyes": {eye.side: eye.verdict for eye in content.finding.eyes} if content.finding else {},
        "images": [
            {
                "sop_class_uid": image.sop_class_uid,
                "sop_instance_uid": image.sop_instance_uid,
                "series_instance_uid": image.series_instance_uid,
                "frame": image.frame,
                "laterality": image.side,
                "verdict": image.finding.verdict,
            }
            for image in images
        ],
    }


def _cited_images(findings: dict[str, Any]) -> list[ReportedImage]:
    return [
        ReportedImage(
            image["sop_class_uid"],
            image["sop_instance_uid"],
            image["series_instance_uid"],
            image["frame"],
            Side(image["laterality"]),
            None,
            ImageFinding(ImageVerdict(image["verdict"]), "withdrawn"),
        )
        for image in findings["images"]
    ]


def _add_report(
    node: Node, tx: Transaction, study: Record, content: ReportContent, encoded: Encoded
) -> None:
    report_id = tx.insert(
        reports_table,
        study_id=study.id,
        revision=content.revision,
        pathway=content.finding.pathway if content.finding else Pathway.MANUAL_REVIEW,
        summary=summarise(content.finding),
        findings=_findings(content),
        model_hash=study.model_hash,
        created_at=tx.now,
    )
    object_id = reports.add_object(tx, study.id, report_id, **asdict(encoded))
    studies.update(tx, study.id, revision=content.revision, reported_at=tx.now)
    outbox.supersede(tx, study.id)
    if study.sends:
        destinations = [destination.name for destination in node.settings.destinations]
        outbox.add_report(tx, study.id, report_id, object_id, destinations)
    audit.record(
        tx,
        audit.Action.REPORT_CREATED,
        study.id,
        revision=content.revision,
        sop_instance_uid=encoded.sop_instance_uid,
    )


def _show_failure(node: Node, study_id: int, error: Exception) -> None:
    with node.database.write() as tx:
        studies.lock(tx, [study_id])
        study = studies.get(tx, study_id)
        log.error("could not report", extra={"study": study.study_instance_uid}, exc_info=error)
        if study.state == StudyState.IN_PROGRESS:
            studies.update(tx, study_id, problem=describe(error), retry_at=tx.now + RETRY_AFTER)


def _uids(images: Sequence[ReportedImage]) -> list[str]:
    return sorted({image.sop_instance_uid for image in images})
