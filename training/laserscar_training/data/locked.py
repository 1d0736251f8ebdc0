"""Keep a site's locked test set out of training and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from laserscar_pacs.errors import InputError
from laserscar_pacs.imaging.photograph import read_photographs
from laserscar_pacs.imaging.quality import GATE_SIZE
from laserscar_pacs.imaging.sketch import sketch
from laserscar_pacs.measure.lock import LOCK_FILE
from laserscar_pacs.measure.overlap import overlapping
from laserscar_pacs.rules.identity import id_key
from laserscar_pacs.support.progress import track
from laserscar_training.data.examples import Example, prepare_examples
from laserscar_training.data.labels import Label
from laserscar_training.data.splits import patient_groups
from laserscar_training.progress import say


@dataclass(frozen=True)
class Lock:
    """What the locked patients are known by: the keys of their IDs, and their marks."""

    patient_keys: frozenset[str] = frozenset()
    marks: frozenset[str] = frozenset()

    def with_lock_files(self, labels_file: Path, labels: Sequence[Label]) -> "Lock":
        """Add the lock beside the labels file, and that of each export whose images it lists."""
        folders = {labels_file.parent, *(label.path.parent / ".." for label in labels)}
        marks = set(self.marks)
        for file in sorted({(folder / LOCK_FILE).resolve() for folder in folders}):
            try:
                lines = file.read_text(encoding="utf-8-sig").splitlines() if file.exists() else []
                found = {line.partition("#")[0].strip() for line in lines} - {""}
                marks |= {bytes.fromhex(mark).hex() for mark in found}
            except (OSError, ValueError) as error:
                raise InputError(
                    f"the lock {file} cannot be read: replace it with the same file from a new "
                    "export"
                ) from error
        return replace(self, marks=frozenset(marks))

    def decode_free(
        self, labels: Sequence[Label], kept: Sequence[Example], size: int, folder: Path
    ) -> list[Example]:
        """Decode what `free` kept of `labels`, less each patient with a copy of a locked one."""
        decoded = prepare_examples([example.label for example in kept], size, folder)
        locked = left_out(labels, kept)
        sketches = {
            sketch(photograph.gate_crop)
            for label in track(locked, "Reading the locked photographs", len(locked))
            for photograph in read_photographs(label.path, GATE_SIZE)
            if photograph.gate_crop is not None
        }
        return replace(self, marks=self.marks | sketches).free(decoded)

    def free(self, examples: Sequence[Example]) -> list[Example]:
        """Leave out each patient who is marked as locked, or has one of its IDs or images."""
        locked = overlapping(dict(enumerate(each.fingerprints for each in examples)), self.marks)
        locked |= {
            index
            for index, label in enumerate(example.label for example in examples)
            if label.in_test_set or id_key(label.patient) in self.patient_keys
        }
        groups = (group for group in patient_groups(examples) if locked.isdisjoint(group))
        free = [examples[index] for index in sorted(index for group in groups for index in group)]
        if not free:
            raise InputError(
                "every image belongs to the locked test set, which is only for measuring"
            )
        if count := len(examples) - len(free):
            of = f"{count:,} of {len(examples):,}"
            say(f"Left out {of} images: they belong to the locked test set.")
        return free


NO_LOCK = Lock()


def left_out(labels: Sequence[Label], kept: Sequence[Example]) -> list[Label]:
    """Return the labels that `Lock.free` did not keep, each marked as locked."""
    rows = {example.label.row for example in kept}
    return [replace(label, in_test_set=True) for label in labels if label.row not in rows]
