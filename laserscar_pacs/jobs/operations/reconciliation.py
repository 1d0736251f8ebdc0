"""What `status`, the operations page and `doctor` say about the comparison with the archive."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from shlex import quote

from laserscar_pacs.config.archive import archive_to_reconcile, possible_archives
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import ReconciliationRow
from laserscar_pacs.db.work import backfills, reconciliations
from laserscar_pacs.dicom.network.search import Search
from laserscar_pacs.errors import InputError, SettingsError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.problem import Problem
from laserscar_pacs.support.captions import counted, moment
from laserscar_pacs.support.schedule import due_night

OVERDUE_AFTER = timedelta(hours=3)


@dataclass(frozen=True)
class ReconciliationResult:
    """One comparison with the archive. The counts are None if it failed before its end."""

    archive: str
    at: datetime
    since: date
    studies_in_archive: int | None
    studies_here: int | None
    difference: int | None
    images_in_archive: int | None
    images_here: int | None
    studies_only_here: int | None
    studies_fetched: int
    images_fetched: int
    error: str | None

    @classmethod
    def of(cls, row: ReconciliationRow) -> "ReconciliationResult":
        there, here = row.studies_in_archive, row.studies_here
        return cls(
            archive=row.archive,
            at=row.finished_at or row.started_at,
            since=row.since,
            studies_in_archive=there,
            studies_here=here,
            difference=None if there is None or here is None else there - here,
            images_in_archive=row.images_in_archive,
            images_here=row.images_here,
            studies_only_here=row.studies_only_here,
            studies_fetched=row.studies_fetched,
            images_fetched=row.images_fetched,
            error=row.error,
        )

    @property
    def summary(self) -> str:
        text = f"{self.archive}, compared at {moment(self.at)}."
        if self.difference is not None:
            text += (
                f" Studies since {self.since} in the archive: {self.studies_in_archive}, "
                f"here: {self.studies_here}, difference: {self.difference}."
            )
        if self.images_fetched:
            of_studies = counted(self.studies_fetched, "study", "studies")
            text += f" Fetched {counted(self.images_fetched, 'image')} of {of_studies}."
        return f"{text} The comparison failed: {self.error}" if self.error else text


def last_reconciliation(tx: Transaction) -> ReconciliationResult | None:
    row = reconciliations.latest(tx)
    return ReconciliationResult.of(row) if row else None


def find_archive_problems(node: Node, tx: Transaction) -> Iterator[Problem]:
    """Yield the studies that could not be fetched, and any fault of the comparison itself."""
    settings, last = node.settings.reconciliation, reconciliations.latest(tx)
    for uid, why in last.missing.items() if last else ():
        if last and not backfills.is_excluded(tx, uid):
            detail = f"compared with {last.archive}, {why}"
            remedy = (
                "Fix the cause, and then run `laserscar reconcile`. If you cannot, have the study "
                f"graded by hand, and then run: laserscar reconcile --give-up {quote(uid)}"
            )
            yield Problem("not_fetched", detail, remedy, uid)
    try:
        if not archive_to_reconcile(settings, node.settings.destinations) or not last:
            return
    except InputError as error:
        yield Problem(
            "not_reconciled",
            "the settings do not say which destination is the PACS to compare with",
            str(error),
        )
        return
    if last.error:
        detail = (
            f"the comparison with {last.archive} failed, so studies may be missing: {last.error}"
        )
        remedy = (
            "Run `laserscar doctor`, and check the [reconciliation] settings. The node keeps "
            "trying."
        )
        yield Problem("not_reconciled", detail, remedy)
    elif due_night(
        settings.cron, settings.timezone, last.finished_at or tx.now, tx.now - OVERDUE_AFTER
    ):
        detail = f"nothing was compared with {last.archive} since {moment(last.started_at)}"
        remedy = "Check that a listener is running, and that its settings have [reconciliation]."
        yield Problem("not_reconciled", detail, remedy)


def advice_on_reconciling(node: Node) -> tuple[str, str] | None:
    """Return a warning and its fix, if a live node has an archive and does not compare with it."""
    settings = node.settings
    names = possible_archives(settings.destinations)
    if settings.reconciliation.enabled or settings.mode != "live" or not names:
        return None
    detail = f"the node is live, and cannot tell if {' or '.join(names)} has studies that it missed"
    return (
        detail,
        "Add a [reconciliation] table with enabled = true. See docs/administrator/fetch.md.",
    )


def try_archive(node: Node) -> str:
    """Search the archive as a comparison would, and fetch nothing. Raises unless that works."""
    from laserscar_pacs.jobs.lifecycle.fetch import open_archive

    settings, callers = node.settings.reconciliation, node.settings.listener.allowed_callers
    if not (peer := archive_to_reconcile(settings, node.settings.destinations)):
        return "there is no DICOM destination to compare with"
    if settings.method == "move" and callers and {"*", peer.ae_title}.isdisjoint(callers):
        raise SettingsError(f"C-MOVE needs {peer.ae_title} in listener.allowed_callers")
    with open_archive(node, peer, settings.modalities, settings.method) as archive:
        today = datetime.now(settings.timezone).date()
        archive.find_studies(Search(today, today, modality=settings.modalities[0]))
    return f"{peer.name} answers searches, and allows C-{settings.method.upper()}"
