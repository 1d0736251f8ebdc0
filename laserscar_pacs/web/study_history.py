"""A study's history, with each correction said in words."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from laserscar_pacs.db import corrections
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.search import events
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.states import CorrectionKind
from laserscar_pacs.db.tables import CorrectionRow, StudyRow
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.web.study_facts import EYE_NAMES

_DEEDS: dict[str, str] = {
    CorrectionKind.SET_SIDE: "set an image to {eye}",
    CorrectionKind.MOVE: "moved the study from patient {source} to patient {target}",
    CorrectionKind.WITHDRAW: "withdrew the study",
    CorrectionKind.KEEP: "resolved the held study by setting aside the images that contradicted "
    "another",
    CorrectionKind.PATIENT_OF: "resolved the held study by giving every image to one patient",
    CorrectionKind.REJECT: "sent a rejection note, which withdraws the images that it names",
}


@dataclass(frozen=True)
class CorrectionEntry:
    """A correction, as the history on a study's page lists it among the other events."""

    event: ClassVar[str] = "correction"
    row: CorrectionRow

    @property
    def at(self) -> datetime:
        return self.row.made_at

    @property
    def deed(self) -> str:
        """What its maker did, as the rest of a sentence that begins with their name."""
        return _DEEDS.get(self.row.kind, "corrected the study").format(
            eye=EYE_NAMES[Side(self.row.laterality or Side.UNKNOWN)],
            source=self.row.source_id or "(no ID)",
            target=self.row.target_id,
        )


def read_history(tx: Transaction, study: StudyRow) -> list[events.Event | CorrectionEntry]:
    """Return all that has happened to a study, oldest first."""
    found = events.find(tx, Filters(study=study.study_instance_uid))
    history: list[events.Event | CorrectionEntry] = [
        *(each for each in found if each.event != CorrectionEntry.event),
        *map(CorrectionEntry, corrections.ever_made(tx, study.id)),
    ]
    return sorted(history, key=lambda each: each.at)
