"""Tables of the programme's own grades and the locked test set."""

from datetime import datetime

from sqlalchemy import exists, select, true, union

from laserscar_pacs.db.schema.columns import NumberedRow, TableRow, column, table
from laserscar_pacs.db.schema.correction_tables import patient_entries
from laserscar_pacs.db.schema.study_tables import studies


class GradeImportRow(NumberedRow):
    """One run of `grades import` that stored something."""

    actor: str
    imported_at: datetime
    undone_at: datetime | None
    correction: int | None  # the one that keeps its lasered eyes that fitted no study


grade_imports = table("grade_imports", GradeImportRow)


class GradeRow(TableRow):
    """The programme's grade of one eye at one visit, as one import gave it."""

    study_id: int = column(refers_to="studies.id", primary_key=True)
    laterality: str = column(primary_key=True)
    import_id: int = column(refers_to="grade_imports.id", primary_key=True, index=True)
    grade: str
    is_exact: bool = column(server_default=true())  # false if its row fitted the study only loosely


grades = table("grades", GradeRow)

_later = grades.alias("later")
_UNDONE = select(grade_imports.c.id).where(grade_imports.c.undone_at.is_not(None)).correlate(None)
# An eye's grade is that of the latest import that names it and was not undone.
GRADE_STANDS = grades.c.import_id.not_in(_UNDONE) & ~exists().where(
    _later.c.study_id == grades.c.study_id,
    _later.c.laterality == grades.c.laterality,
    _later.c.import_id > grades.c.import_id,
    _later.c.import_id.not_in(_UNDONE),
)


class LockedStudyRow(TableRow):
    """A study that locks its patient, so that a lock follows a merge and goes with an erasure."""

    study_id: int = column(refers_to="studies.id", primary_key=True)
    locked_at: datetime


locked_studies = table("locked_studies", LockedStudyRow)

_own, _locked = (patient_entries.alias(name).c for name in ("own_entry", "locked_entry"))
# Wider than the matcher: a patient who may be a locked one must not be trained on.
_MAY_BE_ONE = (
    (_locked.key == studies.c.patient_key)
    | ((_locked.born == _own.born) & (_own.born != ""))
    | ((_locked.name_key == _own.name_key) & (_own.name_key != ""))
    | ((_locked.born == _own.born) & (_locked.name_key == _own.name_key))
)
IN_TEST_SET = studies.c.id.in_(select(locked_studies.c.study_id).correlate(None)) | (
    exists()
    .where(_own.study_id == studies.c.id, ~_own.is_placeholder)
    .where(_locked.key == _own.key, _locked.study_id == locked_studies.c.study_id, _MAY_BE_ONE)
    .correlate(studies)
)

# The same as a condition for a search, which starts from the few locked studies.
_LOCKED_IDS = select(locked_studies.c.study_id).correlate(None)
_LOCKED_KEYS = select(_locked.key).where(_locked.study_id.in_(_LOCKED_IDS)).correlate(None)
_UNDER_LOCKED_KEYS = select(_own.study_id).where(_own.key.in_(_LOCKED_KEYS)).correlate(None)
LOCKED_STUDIES = studies.c.id.in_(union(_LOCKED_IDS, _UNDER_LOCKED_KEYS)) & IN_TEST_SET
