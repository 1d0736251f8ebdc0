"""Write the reviewed and graded images and a labels file for training, with no header data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from PIL import Image, PngImagePlugin
from sqlalchemy import select

from laserscar_pacs.db import audit, grades, marks, patient_index, site, studies, tables
from laserscar_pacs.db.reviews import rows_of_study
from laserscar_pacs.db.search.filters import Filters, conditions
from laserscar_pacs.db.standing import StandingImage
from laserscar_pacs.db.states import StudyState
from laserscar_pacs.db.tables import GRADE_STANDS, IN_TEST_SET, StudyRow, masked_readings, reviews
from laserscar_pacs.db.tables import studies as studies_table
from laserscar_pacs.errors import InputError, StorageError
from laserscar_pacs.imaging.field import only_the_field
from laserscar_pacs.jobs.analysis.grades.locked_set import describe_locked
from laserscar_pacs.jobs.lifecycle.export_labels import ExportedLabel, label_image
from laserscar_pacs.jobs.lifecycle.pseudonyms import Pseudonyms
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.evidence import picture_of
from laserscar_pacs.jobs.pipeline.study_triage import triage_study
from laserscar_pacs.measure.lock import LOCK_FILE, LOCK_FILE_HEADING, LOCKED_PICTURE, patient_mark
from laserscar_pacs.model.bundle import fingerprint
from laserscar_pacs.rules.reviewing import ReviewRole
from laserscar_pacs.rules.triage import EyeVerdict, Level
from laserscar_pacs.support.progress import track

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
    "test_set",
    "widefield",
)
LONGEST_SIDE = 1536
EXPORTED = "exported"
NO_PIXELS = "their pixels are gone"
_NOT_IN_A_NAME = re.compile(r"^\W+|[;\t\r\n]")  # a spreadsheet could start a formula there
LOCKED = "they are of the locked test set (studies)"
_CLEARED_MASKED = select(masked_readings.c.laterality).filter_by(verdict=EyeVerdict.ABSENT)


class LabelledImage(NamedTuple):
    """A stored image with its label, and the names that an export gives it."""

    study: StudyRow
    image: StandingImage
    label: ExportedLabel
    patient: str
    visit: str
    name: str

    @property
    def camera(self) -> str:
        return _NOT_IN_A_NAME.sub(" ", self.image.receipt.camera).strip() or "unnamed"


def export_dataset(
    node: Node, folder: Path, filters: Filters, actor: str, *, test_set: bool = False
) -> Counter[str]:
    """Write the images and labels. Returns the counts of those exported, and left out by reason.

    The locked test set is left out, unless `test_set` asks for it alone. Its lock goes along.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and is not an empty folder")
    counts: Counter[str] = Counter({EXPORTED: 0})
    images = labelled_images(node, filters, counts, test_set=test_set)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / "images").mkdir()
        rows = []
        for each in images:
            row = _export(node, each, folder, locked=test_set)
            counts[EXPORTED if row else NO_PIXELS] += 1
            rows += [row] if row else []
        with node.database.read() as tx:
            locked = sorted(describe_locked(node, tx).marks)
        if locked:
            lines = "".join(f"{mark}\n" for mark in locked)
            (folder / LOCK_FILE).write_text(LOCK_FILE_HEADING + lines, encoding="utf-8")
        with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS, *sorted(rows)])  # the order hides the dates
    except OSError as error:
        raise StorageError(f"cannot export to {folder}: {error}") from None
    with node.database.write() as tx:
        audit.record(tx, audit.Action.DATASET_EXPORTED, None, actor, images=counts[EXPORTED])
    return counts


def labelled_images(
    node: Node,
    filters: Filters,
    left_out: Counter[str],
    *,
    test_set: bool = False,
    only_graded: bool = False,
) -> Iterator[LabelledImage]:
    """Return the images that have a label, and count the others in `left_out`, by reason."""
    with node.database.read() as tx:
        own = studies_table.c
        graded = own.id.in_(select(tables.grades.c.study_id).where(GRADE_STANDS))
        seen = own.id.in_(select(reviews.c.study_id)) | own.id.in_(
            _CLEARED_MASKED.with_only_columns(masked_readings.c.study_id)
        )
        labelled = graded if only_graded else graded | seen
        wanted = select(own.id, IN_TEST_SET).where(labelled)
        wanted = wanted.where(own.state != StudyState.HELD, *conditions(tx, Level.STUDY, filters))
        found, names = tx.tuples(wanted), Pseudonyms(site.key_for(tx, "pseudonyms"))
        # All who may be one person get one name, so that training never splits them.
        groups = patient_index.group_studies(tx, node.matcher, [each for each, _ in found])
        first = studies.by_id(tx, set(groups.values()))
        patients = {each: names.patient(first[group]) for each, group in groups.items()}
    study_ids = [study_id for study_id, locked in found if locked == test_set]
    if not study_ids:
        where = f" {'in' if test_set else 'outside'} the locked test set" if found else ""
        raise InputError(f"no {'' if only_graded else 'reviewed or '}graded study{where} matches")
    if not test_set and (locked_out := len(found) - len(study_ids)):
        left_out[LOCKED] = locked_out
    return chain.from_iterable(
        _images_of(node, each, patients[each], names, left_out, only_graded)
        for each in track(study_ids, "Reading the labelled studies")
    )


def _images_of(
    node: Node,
    study_id: int,
    patient: str,
    names: Pseudonyms,
    left_out: Counter[str],
    only_graded: bool,
) -> Iterator[LabelledImage]:
    with node.database.read() as tx:
        if not (study := studies.find(tx, study_id)):
            return
        judgement = triage_study(node, tx, study, study.model_hash)
        counted = [row for row in rows_of_study(tx, study_id) if row.role != ReviewRole.NOTED]
        latest = {key: row for row in counted for key in row.images}
        given = grades.standing(tx, studies_table.c.id == study_id)
        cleared_masked = set(tx.scalars(_CLEARED_MASKED.filter_by(study_id=study_id)))
    visit = names.of("study", study.study_instance_uid)
    for image in judgement.reported_images:
        grade = given.get((study_id, image.side))
        if only_graded and not grade:
            continue
        label = label_image(
            judgement,
            image,
            latest.get(image.key),
            grade,
            cleared_masked=image.side in cleared_masked,
        )
        if isinstance(label, str):
            left_out[label] += 1
        else:
            yield LabelledImage(study, image, label, patient, visit, names.of("image", image.key))


def _export(
    node: Node, found: LabelledImage, folder: Path, *, locked: bool
) -> tuple[str | int, ...] | None:
    """Write an image, and return its row of the labels file; None if its pixels are gone."""
    image, label = found.image, found.label
    if not (picture := picture_of(node, image, LONGEST_SIDE)):
        return None
    content, name = _only_the_retina(picture, locked), f"images/{found.name}.png"
    with node.database.write() as tx:
        for mark in (fingerprint(content), patient_mark(found.patient)):
            marks.add(tx, found.study.id, mark)
    (folder / name).write_bytes(content)
    about = found.patient, found.visit, image.side, found.camera, label.by, int(found.study.sampled)
    flags = int(locked), int(image.is_widefield)
    return name, label.laser, *about, label.quality, label.kind, *flags


def _only_the_retina(picture: Image.Image, locked: bool) -> bytes:
    """Return a PNG of the field alone. A locked one says so, wherever it is copied to."""
    file, text = io.BytesIO(), PngImagePlugin.PngInfo()
    if locked:
        text.add_text(LOCKED_PICTURE, "only for measuring")
    only_the_field(picture).save(file, "PNG", compress_level=1, pnginfo=text)
    return file.getvalue()
