"""What each of the processes runs. Only the scorer loads networks."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial

from laserscar_pacs.config import Settings
from laserscar_pacs.db.search import changes
from laserscar_pacs.db.work import heartbeats, outbox, queue, uptime
from laserscar_pacs.errors import DatabaseError
from laserscar_pacs.jobs.node import Node, connect
from laserscar_pacs.model.allocator import reuse_freed_memory
from laserscar_pacs.support.logs import describe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """Work that a process repeats on a timer."""

    work: Callable[[], object]
    interval_seconds: float
    delay_seconds: float = 0  # before its first run
    wake: threading.Event = field(default_factory=threading.Event)  # cuts its wait short


@dataclass(frozen=True)
class Part:
    """What one process does. Each of its `jobs` is repeated in a thread of its own."""

    jobs: dict[str, Job] = field(default_factory=dict)
    notice: Callable[[], str | None] = lambda: None


def run(
    name: str, settings: Settings, announce: Callable[[], None], stopping: threading.Event
) -> None:
    parts = {
        "listener": _listener,
        "scorer": _scorer,
        "reporter": _reporter,
        "watcher": _watcher,
        "web": _web,
    }
    with connect(settings) as node, parts[name](node, stopping) as part:
        failures: dict[str, str] = {}

        def beat() -> None:
            notices = [part.notice(), *(f"{job}: {why}" for job, why in failures.copy().items())]
            with node.database.write() as tx:
                heartbeats.beat(tx, name, "; ".join(filter(None, notices)) or None)
                uptime.note_running(tx, name)

        _attempt("sweep", node.store.sweep, {})
        _attempt("heartbeat", beat, {})
        announce()
        with _repeating(part, failures):
            beat_failures: dict[str, str] = {}
            while not stopping.wait(heartbeats.INTERVAL_SECONDS):
                _attempt("heartbeat", beat, beat_failures)
        with suppress(DatabaseError), node.database.write() as tx:
            heartbeats.forget(tx, os.getpid())


@contextmanager
def _repeating(part: Part, failures: dict[str, str]) -> Iterator[None]:
    """Repeat each job in a thread. Waits go by elapsed time, so setting the clock stalls none."""
    done = threading.Event()

    def repeat(name: str, job: Job) -> None:
        job.wake.wait(job.delay_seconds)
        while True:
            job.wake.clear()
            if done.is_set():
                return
            _attempt(name, job.work, failures)
            job.wake.wait(job.interval_seconds)

    threads = [threading.Thread(target=repeat, args=each) for each in part.jobs.items()]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for job in part.jobs.values():
            job.wake.set()
        for thread in threads:
            thread.join()


def _attempt(name: str, job: Callable[[], object], failures: dict[str, str]) -> None:
    """Run a job once, catching any error. A lasting fault is logged once, and kept on show."""
    try:
        job()
    except Exception as error:
        if failures.get(name) != describe(error):
            log.exception("a job failed, and will be tried again", extra={"job": name})
        failures[name] = describe(error)
    else:
        if failures.pop(name, None):
            log.info("a job works again", extra={"job": name})


@contextmanager
def _listener(node: Node, stopping: threading.Event) -> Iterator[Part]:
    from laserscar_pacs.dicom.network.listener import Listener
    from laserscar_pacs.jobs.lifecycle.reconcile import Reconciler
    from laserscar_pacs.jobs.pipeline.ingest import Intake

    reuse_freed_memory()
    sys.setswitchinterval(1e-4)  # or each statement of a transaction waits for a header to be read
    with node.store.workspace() as incoming:
        listener = Listener(node.settings, incoming, Intake(node))
        listener.start()
        try:
            with _hearing_merges(node):
                yield Part({"reconcile": Job(Reconciler(node, stopping).run_if_due, 10)})
        finally:
            listener.stop()


def _hearing_merges(node: Node) -> AbstractContextManager[None]:
    if not node.settings.adt:
        return nullcontext()
    from laserscar_pacs.hl7v2 import mllp
    from laserscar_pacs.jobs.sources.adt import answer_message

    return mllp.listening(node.settings.adt, partial(answer_message, node))


@contextmanager
def _watcher(node: Node, stopping: threading.Event) -> Iterator[Part]:
    from laserscar_pacs.jobs.sources.watch import Watcher

    yield Part(
        {
            f"watch {each.name}": Job(
                Watcher(node, each, stopping.is_set).scan, each.interval_seconds
            )
            for each in node.settings.folders
        }
    )


@contextmanager
def _scorer(node: Node, stopping: threading.Event) -> Iterator[Part]:
    from laserscar_pacs.jobs.pipeline.score import Scorer

    scorer = Scorer(node, stopping.is_set)
    scorer.load_active_model()
    with node.database.write() as tx:
        queue.retry_now(tx)

    def end_if_stuck() -> None:
        if scorer.stuck:
            log.error("a batch is taking far too long, so the scorer ends")
            giving_up = threading.Thread(target=scorer.give_up, daemon=True)  # it may hang too
            giving_up.start()
            giving_up.join(30)
            os._exit(1)

    score = Job(scorer.run, node.settings.worker.interval_seconds)
    yield Part({"score": score, "watchdog": Job(end_if_stuck, 10)}, lambda: scorer.notice)


@contextmanager
def _reporter(node: Node, stopping: threading.Event) -> Iterator[Part]:
    from laserscar_pacs.jobs.analysis.acceptance import measure_if_due
    from laserscar_pacs.jobs.analysis.site_report.keep import make_scheduled
    from laserscar_pacs.jobs.analysis.site_report.requested import make_requested
    from laserscar_pacs.jobs.delivery.contact import check_if_due
    from laserscar_pacs.jobs.delivery.deliver import deliver
    from laserscar_pacs.jobs.lifecycle.rescore import start_nightly
    from laserscar_pacs.jobs.lifecycle.rescore_steps import advance_runs
    from laserscar_pacs.jobs.operations.erasures import finish_erasures
    from laserscar_pacs.jobs.operations.purge import purge
    from laserscar_pacs.jobs.pipeline.report import report_ready_studies

    if any("pdf" in each.content for each in node.settings.destinations):
        from laserscar_pacs.dicom.objects.pdf import load_font

        load_font(node.settings.report.font)  # a wrong one stops the start
    with node.database.write() as tx:
        outbox.retry_now(tx)
    deliveries = {
        f"deliver to {each.name}": Job(partial(deliver, node, each, stopping.is_set), 0.5)
        for each in node.settings.destinations
    }
    # Not at once, since a peer that shares a power cut with the node may start more slowly.
    checks = {
        f"check {each.name}": Job(partial(check_if_due, node, each), 20, delay_seconds=20)
        for each in node.settings.destinations
    }

    def report() -> None:
        if report_ready_studies(node, stopping.is_set):
            for job in deliveries.values():
                job.wake.set()

    yield Part(
        deliveries
        | checks
        | {
            "report": Job(report, 0.25),
            "start the night's rescoring": Job(partial(start_nightly, node), 15),
            "rescore": Job(partial(advance_runs, node, stopping.is_set), 2),
            "number changes": Job(partial(changes.stamp, node.database), 30),
            "finish erasures": Job(partial(finish_erasures, node), 5),
            "measure the model": Job(partial(measure_if_due, node), 30),
            "the monthly report": Job(partial(make_scheduled, node, stopping.is_set), 60),
            "requested reports": Job(partial(make_requested, node, stopping.is_set), 1),
            "retention": Job(partial(purge, node, stopping.is_set), 60),
        }
    )


@contextmanager
def _web(node: Node, stopping: threading.Event) -> Iterator[Part]:
    from laserscar_pacs.web.server import serving

    with serving(node) as thread:

        def end_if_dead() -> None:
            if not thread.is_alive():
                stopping.set()  # so that the supervisor starts another

        yield Part({"watchdog": Job(end_if_dead, 10)})
