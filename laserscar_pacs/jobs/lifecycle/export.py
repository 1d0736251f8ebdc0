"""Write the reviewed images and a labels file for `laserscar train`, with no header data."""

import csv
import hmac
import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw
from sqlalchemy import select

from laserscar_pacs.db import audit, exports, site, studies
from laserscar_pacs.db.reviews import rows_of_study
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import ReviewReason, StudyState
from laserscar_pacs.db.tables import ReviewRow, reviews
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.errors import InputError, StorageError
from laserscar_pacs.imaging.field import find_field
from laserscar_pacs.inference.bundle import fingerprint
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.evidence import picture_of
from laserscar_pacs.jobs.pipeline.study_triage import Judgement, triage_study
from laserscar_pacs.rules.reviewing import Decider
from laserscar_pacs.rules.triage import EyeVerdict, ImageVerdict, Level

COLUMNS = (
    "file",
    "laser",
    "patient",
    "study",
    "eye",
    "source",
    "label_by",
    "sampled",
    "quality",
    "kind",
)
LONGEST_SIDE = 1536
EXPORTED = "exported"


class Label(NamedTuple):
    """What is known of an image, as the labels file spells it. Empty means not known."""

    laser: str = ""
    quality: str = ""
    kind: str = "fundus"
    by: str = "person"


def export_dataset(node: Node, folder: Path, filters: Filters, actor: str) -> Counter[str]:
    """Write the images and labels. Returns the counts of those exported, and left out by reason."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is not an empty folder")
    with node.database.read() as tx:
        own = studies_table.c
        wanted = select(own.id).where(own.id.in_(select(reviews.c.study_id)))
        wanted = wanted.where(own.state != StudyState.HELD, *conditions(tx, Level.STUDY, filters))
        study_ids, key = tx.execute(wanted).scalars().all(), site.key_for(tx, "pseudonyms")
    if not study_ids:
        raise InputError("no reviewed study matches")
    counts: Counter[str] = Counter({EXPORTED: 0})
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / "images").mkdir()
        rows = [row for each in study_ids for row in _export(node, each, folder, key, counts)]
        with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS, *sorted(rows)])  # the order hides the dates
    except OSError as error:
        raise StorageError(f"cannot export to {folder}: {error}") from None
    with node.database.write() as tx:
        audit.record(tx, audit.Action.DATASET_EXPORTED, None, actor, images=counts[EXPORTED])
    return counts


def _export(
    node: Node, study_id: int, folder: Path, key: bytes, counts: Counter[str]
) -> Iterator[tuple[str | int, ...]]:
    def pseudonym(kind: str, *parts: str) -> str:
        return f"{kind}-{hmac.digest(key, repr((kind, parts)).encode(), 'sha256').hex()[:16]}"

    with node.database.read() as tx:
        if not (study := studies.find(tx, study_id)):
            return
        judgement = triage_study(node, tx, study, study.model_hash)
        latest = {key: row for row in rows_of_study(tx, study_id) for key in row.images}
    uid = study.study_instance_uid
    for image in judgement.reported_images:
        label = _label(judgement, image, latest.get(image.key))
        if isinstance(label, str):
            counts[label] += 1
            continue
        if not (picture := picture_of(node, image, LONGEST_SIDE)):
            counts["their pixels are gone"] += 1
            continue
        content, name = _only_the_retina(picture), f"images/{pseudonym('image', image.key)}.png"
        with node.database.write() as tx:
            exports.add(tx, study_id, fingerprint(content))
        (folder / name).write_bytes(content)
        counts[EXPORTED] += 1
        patient = pseudonym("patient", study.issuer, study.patient_id or uid)
        camera = pseudonym("camera", image.receipt.camera)
        visit = pseudonym("study", uid)
        about = patient, visit, image.side, camera, label.by, int(study.sampled)
        yield name, label.laser, *about, label.quality, label.kind


def _label(judgement: Judgement, image: StandingImage, review: ReviewRow | None) -> Label | str:
    """Return an image's label, given its latest review, or else why it has none."""
    assert image.finding and image.model_finding
    verdict, by_person = image.finding.verdict, image.decided_by is Decider.PERSON
    if by_person and verdict is ImageVerdict.PRESENT:
        return Label("1")  # scars show through poor quality too
    if by_person and verdict is ImageVerdict.ABSENT:
        # An eye may have been cleared by another of its images.
        passed = image.model_finding.verdict is not ImageVerdict.UNGRADABLE
        seen_alone = review and review.verdict == EyeVerdict.ABSENT and len(review.images) == 1
        return Label("0", "usable") if passed or seen_alone else "they are ungradable"
    if review and review.verdict == EyeVerdict.UNDETERMINED:
        if review.reason == ReviewReason.OTHER:
            return "they could not be judged, for another reason than their quality"
        is_retina = review.reason != ReviewReason.NOT_RETINA
        return Label(quality="reject") if is_retina else Label(kind="other")
    if ImageVerdict.UNGRADABLE in (verdict, image.model_finding.verdict):
        return "they are ungradable"
    confirmed = (image.side, EyeVerdict.PRESENT, Decider.PERSON)
    if confirmed not in [(eye.side, eye.verdict, eye.decided_by) for eye in judgement.eyes]:
        return "nobody reviewed them"
    # A person saw scars in this eye, and only the model says that they are in this image.
    in_this = verdict is ImageVerdict.PRESENT
    return Label("1", by="model") if in_this else "only their eye was marked"


def _only_the_retina(picture: Image.Image) -> bytes:
    """Return a PNG of the field alone, since a camera may print a name in a corner."""
    inside = Image.new("1", picture.size)
    outline = [(x * picture.width, y * picture.height) for x, y in find_field(picture).outline]
    ImageDraw.Draw(inside).polygon(outline, fill=1)
    clean, file = Image.new("RGB", picture.size), io.BytesIO()
    clean.paste(picture, mask=inside)
    clean.save(file, "PNG", compress_level=1)
    return file.getvalue()
