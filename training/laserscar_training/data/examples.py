"""Decode each labelled photograph once, and keep its crop on disk for the run."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from laserscar_pacs.config import WorkerSettings
from laserscar_pacs.errors import InputError
from laserscar_pacs.imaging.field import Field, Pixels, cut_square
from laserscar_pacs.imaging.photograph import Photograph, read_photographs
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.imaging.sketch import sketch
from laserscar_pacs.imaging.tint import with_usual_tint
from laserscar_pacs.measure.lock import LOCKED_PICTURE, patient_mark
from laserscar_pacs.model.bundle import fingerprint
from laserscar_pacs.model.gate import Inspection
from laserscar_pacs.rules.coverage import Coverage
from laserscar_pacs.rules.triage import Defect, Side
from laserscar_pacs.support.hashing import FINGERPRINT_LENGTH, file_sha256
from laserscar_pacs.support.progress import track
from laserscar_pacs.support.sheets.reader import refuse
from laserscar_training.data.labels import Label

HEADER_BYTES = 4096  # an exported picture says within these that it is locked


@dataclass(frozen=True)
class Example:
    """A labelled photograph, decoded once, whose crops are kept on disk."""

    label: Label
    defect: Defect | None  # set, like `side` and `coverage`, once a gate has inspected it
    file_fingerprint: str
    pixel_fingerprint: str  # the same for one picture under another header or lossless format
    crop_file: Path
    mask_file: Path | None  # only for a lasered image whose mask marks something
    gate_crop_file: Path = Path()
    simple_defect: Defect | None = None
    suspicion: Defect | None = None
    side: Side | None = None
    sketch: str = ""  # nearly the same for a re-encoded copy
    field: Field | None = None
    widefield: bool = False  # its header says so
    coverage: Coverage | None = None
    retinted: bool = False

    @property
    def fingerprints(self) -> set[str]:
        """The marks by which a bundle or a lock knows this picture, or its patient."""
        patient = patient_mark(self.label.patient)
        return {self.file_fingerprint, self.pixel_fingerprint, self.sketch, patient} - {""}

    def crop(self) -> Pixels:
        crop: Pixels = np.load(self.crop_file)
        return with_usual_tint(crop) if self.retinted else crop

    def gate_crop(self) -> Pixels:
        crop: Pixels = np.load(self.gate_crop_file)
        return crop

    def photograph(self) -> Photograph:
        """Return what the gate needs of it, and what scoring it as widefield needs."""
        return Photograph(
            1,
            None,
            self.field,
            self.simple_defect,
            self.gate_crop(),
            self.suspicion,
            widefield=self.widefield,
            path=self.label.path,
        )

    def inspected(self, found: Inspection) -> "Example":
        """Return the example with what a gate found in it."""
        return replace(self, **vars(found))

    def mask(self) -> Pixels:
        """Return the mask: 255 on scars, and 0 elsewhere."""
        assert self.mask_file
        mask: Pixels = np.load(self.mask_file)
        return mask


def list_examples(labels: Sequence[Label]) -> list[Example]:
    """Return examples without pixels, for the checks that come before decoding.

    A file's own hash stands in for that of its picture.
    """
    return _for_each(labels, _list, "Checking files")


def prepare_examples(labels: Sequence[Label], size: int, folder: Path) -> list[Example]:
    """Decode and crop each file. Raises InputError with all that cannot be used, by row."""
    folder.mkdir(parents=True, exist_ok=True)
    return _for_each(labels, lambda label: _prepare(label, size, folder), "Reading photographs")


def _for_each(
    labels: Sequence[Label], make: Callable[[Label], Example], title: str
) -> list[Example]:
    def attempt(label: Label) -> Example | str:
        try:
            return make(label)
        except InputError as error:
            return f"row {label.row}: {error}"

    with ThreadPoolExecutor(WorkerSettings().thread_count) as pool:
        results = list(track(pool.map(attempt, labels), title, len(labels)))
    refuse("some images cannot be used", [result for result in results if isinstance(result, str)])
    return [result for result in results if isinstance(result, Example)]


def _list(label: Label) -> Example:
    try:
        mark = file_sha256(label.path)[:FINGERPRINT_LENGTH]
        with label.path.open("rb") as file:
            is_locked = LOCKED_PICTURE.encode() in file.read(HEADER_BYTES)
    except OSError as error:
        raise InputError(f"{label.name!r} cannot be read: {error.strerror}") from error
    label = replace(label, in_test_set=label.in_test_set or is_locked)
    return Example(label, None, mark, mark, Path(), None)


def _prepare(label: Label, size: int, folder: Path) -> Example:
    try:
        photograph, *more = islice(read_photographs(label.path, size), 2)
        file_hash = file_sha256(label.path)
    except OSError as error:
        raise InputError(f"{label.name!r} cannot be read: {error.strerror}") from error
    if photograph.crop is None or photograph.gate_crop is None or photograph.field is None:
        reason = photograph.defect.reason if photograph.defect else "it holds no photograph"
        raise InputError(f"{label.name!r} cannot be decoded: {reason}")
    if more:
        raise InputError(f"{label.name!r} has several frames, and a label is for one photograph")

    crop_file, mask_file = folder / f"{label.row}.npy", None
    np.save(crop_file, photograph.crop)
    gate_crop_file = crop_file if size == GATE_SIZE else folder / f"{label.row}-gate.npy"
    if gate_crop_file != crop_file:
        np.save(gate_crop_file, photograph.gate_crop)
    if label.mask and label.laser:
        mask = _read_mask(label.mask, photograph.field, size)
        if mask.any():
            mask_file = folder / f"{label.row}-mask.npy"
            np.save(mask_file, mask)
    return Example(
        label,
        None,
        file_hash[:FINGERPRINT_LENGTH],
        fingerprint(photograph.crop.tobytes()),
        crop_file,
        mask_file,
        gate_crop_file,
        photograph.defect,
        photograph.suspicion,
        sketch=sketch(photograph.gate_crop),
        field=photograph.field,
        widefield=photograph.widefield,
    )


def _read_mask(path: Path, field: Field, size: int) -> Pixels:
    try:
        with Image.open(path) as file:
            levels = np.asarray(file.convert("L"))
    except OSError as error:
        raise InputError(f"the mask {path.name!r} is not a readable picture") from error
    marked = Image.fromarray(levels > levels.max() / 2).convert("L")
    return np.where(np.asarray(cut_square(marked, field, size)) > 127, 255, 0).astype(np.uint8)
