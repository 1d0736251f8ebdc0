"""A study's page, its photographs, and the reviews that are made on it."""

import io
import threading
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Path, Request, Response
from fastapi.responses import RedirectResponse

from laserscar_pacs.db import audit, reviews, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.registry import get as get_model
from laserscar_pacs.db.search import events, worklist
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import StudyRow
from laserscar_pacs.dicom.objects.summary import next_step
from laserscar_pacs.errors import ConflictError
from laserscar_pacs.jobs.corrections.review import Shown, review
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.accounts import User
from laserscar_pacs.jobs.pipeline.evidence import picture_of, suspected_scars
from laserscar_pacs.jobs.pipeline.image_triage import triage_images
from laserscar_pacs.jobs.pipeline.study_triage import triage_study
from laserscar_pacs.rules.identity import same_patient
from laserscar_pacs.rules.triage import EyeVerdict, Pathway, Side
from laserscar_pacs.web.access import FROM_OUR_FORM, Field, Grader, TheNode, Viewer
from laserscar_pacs.web.render import render

router = APIRouter(prefix="/studies/{uid}")

ON_SCREEN, ZOOMED = 1400, 4096
_decoding = threading.Semaphore(2)  # a large photograph takes hundreds of megabytes


@router.get("")
def show_study(
    request: Request, node: TheNode, user: Viewer, uid: str, pathway: Pathway | None = None
) -> Response:
    return _page(request, node, user, uid, pathway)


@router.get("/images/{receipt}/{frame}")
def show_image(
    node: TheNode,
    user: Viewer,
    uid: str,
    receipt: Annotated[int, Path(le=2**62)],
    frame: int,
    full: bool = False,
) -> Response:
    with node.database.read() as tx:
        study = _study(tx, uid)
        images = triage_images(node, tx, study.id, study.model_hash)
    image = next((i for i in images if (i.receipt.id, i.frame) == (receipt, frame)), None)
    with _decoding:
        picture = picture_of(node, image, ZOOMED if full else ON_SCREEN) if image else None
    if not picture:
        raise HTTPException(404, "That photograph cannot be shown.")
    with node.database.write() as tx:
        audit.record(tx, audit.Action.VIEWED, study.id, user.name, object=receipt)
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=95, subsampling=0, comment=b"")
    return Response(file.getvalue(), media_type="image/jpeg")


@router.post("/reviews", dependencies=FROM_OUR_FORM)
def add_review(
    request: Request,
    node: TheNode,
    user: Grader,
    uid: str,
    side: Annotated[Side, Form()],
    verdict: Annotated[EyeVerdict, Form()],
    shown: Annotated[list[str], Form()],
    last_review: Annotated[int, Form()],
    image: Field = "",
    pathway: Pathway | None = None,
) -> Response:
    try:
        seen = Shown(shown, last_review)
        review(node, uid, side, verdict, user.name, image=image or None, shown=seen)
    except ConflictError as error:
        return _page(request, node, user, uid, pathway, conflict=str(error))
    return RedirectResponse(f"{_address(uid, pathway)}#after-{'image-' * bool(image)}{side}", 303)


@router.get("/next")
def next_study(node: TheNode, _: Viewer, uid: str, pathway: Pathway | None = None) -> Response:
    with node.database.read() as tx:
        following = worklist.next_waiting(tx, _study(tx, uid), pathway)
    return RedirectResponse(_address(following, pathway), 303)


def _address(uid: str | None, pathway: Pathway | None) -> str:
    return (f"/studies/{uid}" if uid else "/") + (f"?pathway={pathway}" if pathway else "")


def _study(tx: Transaction, uid: str) -> StudyRow:
    if study_id := studies.find_id(tx, uid):
        return studies.get(tx, study_id)
    raise HTTPException(404, "There is no such study.")


def _page(
    request: Request,
    node: Node,
    user: User,
    uid: str,
    pathway: Pathway | None,
    conflict: str | None = None,
) -> Response:
    """Judged afresh, so that a review shows at once, before its report is made."""
    with node.database.read() as tx:
        study = _study(tx, uid)
        last_review = reviews.newest_id(tx, study.id)  # first: a newer one must cause a conflict
        judgement = triage_study(node, tx, study, study.model_hash)
        patient = studies.load_header(study.header)
        visits = [
            visit
            for visit in reversed(studies.of_patients(tx, [study.patient_id]))
            if visit.id != study.id
            and same_patient(patient, studies.load_header(visit.header), node.default_issuer)
        ]
        values = {
            "outlines": {i.key: suspected_scars(tx, i) for i in judgement.reported_images},
            "visit_eyes": worklist.eyes_of(tx, (each.id for each in visits)),
            "events": list(events.find(tx, Filters(study=uid))),
            "model": get_model(tx, study.model_hash),
        }
    with node.database.write() as tx:
        audit.record(tx, audit.Action.VIEWED, study.id, user.name, visits=[v.id for v in visits])
    return render(
        request,
        "study.html",
        409 if conflict else 200,
        study=study,
        patient=patient,
        judgement=judgement,
        held=study.state == StudyState.HELD,
        next_steps={side: next_step(judgement.finding, side) for side in Side},
        visits=visits,
        last_review=last_review,
        within=f"?pathway={pathway}" if pathway else "",
        conflict=conflict,
        **values,
    )
