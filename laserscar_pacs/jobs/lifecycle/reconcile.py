"""Compare recent studies with the archive's, and fetch what is missing as live work."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

from laserscar_pacs.config import Destination
from laserscar_pacs.config.archive import archive_to_reconcile, choose_archive
from laserscar_pacs.db import audit, corrections, studies
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import Origin
from laserscar_pacs.db.tables import ReconciliationRow
from laserscar_pacs.db.tables import reconciliations as reconciliations_table
from laserscar_pacs.db.work import backfills, leases, reconciliations
from laserscar_pacs.db.work.backfills import Exclusion
from laserscar_pacs.dicom.network.archive import Archive
from laserscar_pacs.dicom.network.search import Found, Search
from laserscar_pacs.errors import ConflictError, InputError, LaserscarError, RetrievalError
from laserscar_pacs.jobs.lifecycle.backfill import check_ready, search_archive
from laserscar_pacs.jobs.lifecycle.fetch import (
    FAILURES_IN_A_ROW,
    ImageCounts,
    StudyFetch,
    fetch_study,
    is_erased,
    open_archive,
)
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.captions import counted
from laserscar_pacs.support.logs import describe
from laserscar_pacs.support.progress import track
from laserscar_pacs.support.schedule import due_night

log = logging.getLogger(__name__)

RETRY_MINUTES = (0.5, 1, 2, 5, 15, 30, 60)  # after each failure in a row
PAUSE = timedelta(minutes=5)  # so that a sender who is refused all day does not busy the archive


class Reconciler:
    """Runs the comparisons of one listener. The first is due at once, since it has been down."""

    def __init__(self, node: Node, stopping: threading.Event) -> None:
        self._node, self._stopping = node, stopping
        self._listening_since: datetime | None = None

    def run_if_due(self) -> None:
        node = self._node
        try:
            peer = archive_to_reconcile(node.settings.reconciliation, node.settings.destinations)
        except InputError:  # `status` and `doctor` show it
            return
        if not peer:
            return
        with node.database.read() as tx:
            self._listening_since = min(self._listening_since or tx.now, tx.now)
            is_due = not reconciliations.is_running(tx) and self._is_due(tx, self._listening_since)
        if is_due:
            with suppress(ConflictError):  # another machine was quicker
                _reconcile(node, peer, None, self._stopping)

    def _is_due(self, tx: Transaction, listening_since: datetime) -> bool:
        settings, last = self._node.settings.reconciliation, reconciliations.latest(tx)
        if not (last and last.finished_at and listening_since <= last.started_at <= tx.now):
            return True
        rested = tx.now - last.finished_at
        failures = reconciliations.failures_in_a_row(tx, len(RETRY_MINUTES))
        return bool(
            reconciliations.was_cut_off(tx)
            or reconciliations.receiving_resumed(tx, last)
            or due_night(settings.cron, settings.timezone, last.finished_at, tx.now)
            or (failures and rested >= timedelta(minutes=RETRY_MINUTES[failures - 1]))
            or (rested >= PAUSE and reconciliations.may_have_missed(tx, last))
        )


def reconcile_now(node: Node, since: date | None = None) -> ReconciliationRow:
    """Compare at once, and return the result. `since` may move the first study date back."""
    settings = node.settings.reconciliation
    peer = choose_archive(node.settings.destinations, settings.archive, "reconciliation.archive")
    check_ready(node, settings.method, 'set reconciliation.method = "get"')
    _reconcile(node, peer, since, threading.Event())
    with node.database.read() as tx:
        result = reconciliations.latest(tx)
    assert result
    return result


def give_up(node: Node, study_instance_uids: Sequence[str], actor: str) -> None:
    """Stop trying to fetch studies that the last comparison left incomplete."""
    with node.database.write() as tx:
        last = reconciliations.latest(tx)
        for uid in study_instance_uids:
            if not last or uid not in last.missing:
                raise InputError("that is not a study that `laserscar status` lists as not fetched")
            if not backfills.is_excluded(tx, uid):
                backfills.exclude(tx, uid, Exclusion.GIVEN_UP)
            study_id = studies.find_id(tx, uid)
            audit.record(tx, audit.Action.FETCH_GIVEN_UP, study_id, actor, study=uid)


@dataclass
class Tally:
    """The result of a comparison so far."""

    missing: dict[str, str]  # it starts as the last comparison's, so that a failure forgets none
    compared: dict[str, StudyFetch] = field(default_factory=dict)
    only_here: int | None = None  # known when every study has been compared
    error: str | None = None

    def add(self, uid: str, fetch: StudyFetch | None) -> None:
        self.missing.pop(uid, None)
        if fetch and (fetch.after.in_archive or fetch.fault):
            self.compared[uid] = fetch
        if fetch and fetch.fault:
            absent, images = fetch.after.missing, counted(fetch.after.in_archive, "image")
            what = f"lacks {absent} of {images}" if absent else "may lack images"
            self.missing[uid] = f"the node {what}, and could not fetch them: {fetch.fault}"

    def columns(self) -> dict[str, object]:
        fetches = self.compared.values()
        came = [each.came for each in fetches]
        images = sum((each.after for each in fetches), ImageCounts())
        result = {"missing": self.missing, "error": self.error}
        fetched = {"studies_fetched": sum(map(bool, came)), "images_fetched": sum(came)}
        counts = {
            "studies_in_archive": len(fetches),
            "studies_here": sum(not each.fault for each in fetches),
            "images_in_archive": images.in_archive,
            "images_here": images.here,
            "studies_only_here": self.only_here,
        }
        return {**result, **fetched, **({} if self.only_here is None else counts)}


def _reconcile(
    node: Node, peer: Destination, since: date | None, stopping: threading.Event
) -> None:
    settings = node.settings.reconciliation
    with node.database.write() as tx:
        recent, in_service = _first_days(node, tx)
        since = min(since or date.max, max(recent, in_service))
        if not (token := reconciliations.begin(tx, peer.name, since)):
            raise ConflictError(
                "the node is comparing now: `laserscar status` will show the result"
            )
        last = reconciliations.latest(tx)
    tally = Tally(dict(last.missing) if last else {})
    archive = open_archive(node, peer, settings.modalities, settings.method, settings.only)
    with leases.renewing(
        node.database, reconciliations_table, token, reconciliations.LEASE_SECONDS
    ):
        try:
            with archive, _interrupting(archive, stopping):
                _compare(node, archive, since, min(since, recent), tally)
        except Exception as error:  # whatever failed, it must not pass for "nothing is missing"
            if not stopping.is_set():
                log.warning("could not reconcile", extra={"archive": peer.name}, exc_info=True)
            tally.error = describe(error)
    with node.database.write() as tx:
        if stopping.is_set():
            leases.release(tx, reconciliations_table, token)
        else:
            reconciliations.finish(tx, token, **tally.columns())


def _first_days(node: Node, tx: Transaction) -> tuple[date, date]:
    """Return the first day that counts as recent, and the first that is the node's to report."""
    settings = node.settings.reconciliation
    # From the last comparison that worked, so that an outage of any length is covered.
    last = reconciliations.latest(tx, reconciliations.SUCCEEDED)
    recent = min(last.started_at if last else tx.now, tx.now) - timedelta(settings.days)
    in_service = reconciliations.in_service_since(tx, node.settings.mode)
    zone = settings.timezone
    return recent.astimezone(zone).date(), in_service.astimezone(zone).date()


@contextmanager
def _interrupting(archive: Archive, stopping: threading.Event) -> Iterator[None]:
    """Break off when the node stops, since an archive may take minutes over one answer."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            if stopping.is_set():
                archive.interrupt()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _compare(node: Node, archive: Archive, since: date, received_since: date, tally: Tally) -> None:
    zone = node.settings.reconciliation.timezone
    with node.database.read() as tx:
        received = reconciliations.received_since(
            tx, datetime.combine(received_since, time(), zone).astimezone()
        )
        tomorrow = tx.now.astimezone(zone).date() + timedelta(1)
    plan = search_archive(archive, [Search(since, tomorrow)])
    # A study with no date matches every search in some archives, however old it is.
    found = {each.study_instance_uid: each for each in plan.studies if each.day}
    failures, failed_before = 0, set(tally.missing)  # old faults must not hold up other studies
    # The others were uploaded late, or have a wrong date, or were left incomplete before.
    for uid in track(dict.fromkeys([*found, *tally.missing, *received]), "Comparing studies"):
        study = found.get(uid) or _find(archive, uid)
        fetch = _complete(node, archive, study) if study else None
        tally.add(uid, fetch)
        failures = failures + 1 if fetch and fetch.fault and uid not in failed_before else 0
        if fetch and failures == FAILURES_IN_A_ROW:
            raise RetrievalError(f"{failures} studies in a row failed: {fetch.fault}")
    if names := archive.unanswered:
        raise LaserscarError(f"the archive gives no {names[0]}, so `only` can match nothing")
    with node.database.read() as tx:
        tally.only_here = sum(
            is_reported and uid not in tally.compared and not backfills.is_excluded(tx, uid)
            for uid, is_reported in received.items()
        )
    if plan.searches_cut_short:
        tally.error = "the archive cuts its answers short, so it may hold more studies"
    elif tally.only_here and not tally.compared:
        tally.error = "the archive shows none of the studies that the node has received lately"


def _find(archive: Archive, uid: str) -> Found | None:
    answer = archive.find_studies(Search(study_instance_uid=uid))
    return next((each for each in answer.studies if each.study_instance_uid == uid), None)


def _complete(node: Node, archive: Archive, study: Found) -> StudyFetch | None:
    """Fetch what is missing of a study. None if the node should not have the study."""
    uid, mode = study.study_instance_uid, node.settings.mode
    with node.database.read() as tx:
        here = studies.by_uid(tx, uid)
        is_withdrawn = here and corrections.is_withdrawn(tx, here.id)
        is_excluded = backfills.is_excluded(tx, uid) or is_erased(tx, study)
        if not study.is_wanted or is_withdrawn or is_excluded:
            return None
    try:
        fetch = fetch_study(node, archive, study, sends=True, is_live=True)
    except RetrievalError as error:
        return StudyFetch(ImageCounts(), ImageCounts(), str(error))
    if here and here.origin == Origin.BACKFILL and fetch.after.here:
        with node.database.write() as tx:  # it should have been routed here, so it is due a report
            backfills.make_live(tx, uid, mode)
    if came := fetch.came:
        with node.database.write() as tx:
            audit.record(tx, audit.Action.RECONCILED, studies.find_id(tx, uid), images=came)
        log.warning("fetched images that had not arrived", extra={"study": uid, "images": came})
    return fetch
