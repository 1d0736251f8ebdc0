"""Run a real node between a sender and a receiver on loopback."""

import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pydicom import dcmread
from pydicom.errors import InvalidDicomError
from pydicom.uid import ComprehensiveSRStorage, ExplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.events import Event

from laserscar_pacs.config import (
    AdtSettings,
    Destination,
    ListenerSettings,
    LogSettings,
    Settings,
    WebSettings,
)
from laserscar_pacs.db import audit
from laserscar_pacs.db.search import results
from laserscar_pacs.db.search.filters import Filters
from laserscar_pacs.db.states import StudyState, UserRole
from laserscar_pacs.demo.studies import Shipment
from laserscar_pacs.destinations.protocol import SendOutcome
from laserscar_pacs.destinations.sender import send
from laserscar_pacs.dicom.objects.report_reader import ReportSummary, read_report
from laserscar_pacs.errors import LaserscarError
from laserscar_pacs.hl7v2 import mllp
from laserscar_pacs.hl7v2.acknowledgement import Acknowledgement, acknowledge
from laserscar_pacs.hl7v2.encoding import parse_header
from laserscar_pacs.jobs.node import Node, connect
from laserscar_pacs.jobs.operations.accounts import add_user
from laserscar_pacs.jobs.operations.status import read_status
from laserscar_pacs.rules.triage import Level
from laserscar_pacs.service import Role
from laserscar_pacs.service.supervisor import Supervisor
from laserscar_pacs.support.progress import step

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 120  # without any progress


@dataclass
class StudyOutcome:
    """What became of one of the demo's studies."""

    title: str
    report: ReportSummary | None = None
    notes: list[str] = field(default_factory=list)
    hl7_message: str = ""


@dataclass(frozen=True)
class Demo:
    """A demo's node while it runs, with what became of each study."""

    outcomes: list[StudyOutcome]
    node: Node
    supervisor: Supervisor

    def open_to_visitors(self) -> str:
        """Make an account for the review page, and say how to use it."""
        password = secrets.token_urlsafe(12)
        add_user(self.node, "demo", UserRole.ADMINISTRATOR, password, audit.NODE)
        address = f"http://{LOOPBACK}:{self.node.settings.web.port}/"
        return f"Open {address} and log in as demo, with the password {password}"


@contextmanager
def run_demo(
    site: Settings,
    shipments: Iterable[Shipment],
    folder: Path,
    say: Callable[[str], None],
    web: bool,
) -> Iterator[Demo]:
    """Run the demo, with the model, device and rules of `site`, but never its data or peers."""
    roles = [role for role in Role if web or role is not Role.WEB]
    messages: list[bytes] = []
    with (
        tempfile.TemporaryDirectory() as data_dir,
        _receiver(folder) as pacs,
        _hl7_receiver(messages) as engine,
        connect(_demo_settings(site, Path(data_dir), pacs, engine)) as node,
        Supervisor(node, roles) as supervisor,
    ):
        listener = node.settings.listener
        say(f"Starting a node on {LOOPBACK}:{listener.port}, with a PACS on port {pacs.port} ...")
        with step("Starting the node"):
            supervisor.start()
        to_node = Destination(
            name="node", ae_title=listener.ae_title, host=LOOPBACK, port=listener.port
        )
        outcomes: dict[str, StudyOutcome] = {}
        for shipment in shipments:
            say(f'Sending the study "{shipment.title}"')
            key = shipment.study_instance_uid or shipment.title
            outcomes.setdefault(key, StudyOutcome(shipment.title)).notes += _send(to_node, shipment)
        say("Waiting for the reports ...")
        with step("Scoring and reporting"):
            _wait_until_done(node, supervisor)
        _explain(node, folder, outcomes)
        _save_messages(messages, folder, outcomes)
        yield Demo(list(outcomes.values()), node, supervisor)


def _demo_settings(site: Settings, data_dir: Path, *destinations: Destination) -> Settings:
    with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
        port, web_port = one.getsockname()[1], other.getsockname()[1]
    return Settings(
        data_dir=data_dir,
        listener=ListenerSettings(port=port),
        web=WebSettings(port=web_port),
        worker=site.worker.model_copy(update={"cron": None, "interval_seconds": 0.5}),
        triage=site.triage.model_copy(update={"study_quiet_seconds": 2}),
        log=LogSettings(level="warning"),
        destinations=destinations,
    )


@contextmanager
def _receiver(folder: Path) -> Iterator[Destination]:
    def save(event: Event) -> int:
        report = folder / f"report-{len(list(folder.iterdir())) + 1}.dcm"
        report.write_bytes(event.encoded_dataset())
        return 0

    pacs = AE("PACS")
    pacs.add_supported_context(ComprehensiveSRStorage, ExplicitVRLittleEndian)
    server = pacs.start_server((LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, save)])
    assert server
    try:
        yield Destination(
            name="pacs", ae_title="PACS", host=LOOPBACK, port=server.server_address[1]
        )
    finally:
        pacs.shutdown()


@contextmanager
def _hl7_receiver(messages: list[bytes]) -> Iterator[Destination]:
    def keep(content: bytes) -> bytes:
        messages.append(content)
        return acknowledge(parse_header(content), Acknowledgement("AA"), datetime.now(UTC))

    with socket.create_server((LOOPBACK, 0)) as spare:
        port = spare.getsockname()[1]
    with mllp.listening(AdtSettings(port=port, allowed_senders=("*",)), keep):
        yield Destination(name="screening", kind="hl7", host=LOOPBACK, port=port)


def _save_messages(messages: list[bytes], folder: Path, outcomes: dict[str, StudyOutcome]) -> None:
    for number, message in enumerate(messages, 1):
        (folder / f"result-{number}.hl7").write_bytes(message)
        for uid, outcome in outcomes.items():
            if f"|{uid}|" in message.decode():
                outcome.hl7_message = message.decode()


def _send(node: Destination, shipment: Shipment) -> list[str]:
    """Send a study to the node, and return what went wrong."""
    if shipment.fault:
        return [f"Not sent: {shipment.fault}."]
    try:
        sent = [send(node, "CAMERA", content) for content in shipment.objects]
    except (InvalidDicomError, AttributeError):
        return [f"Not sent: {shipment.title} has no complete DICOM file meta information."]
    return [
        f"Not accepted: {each.detail}." for each in sent if each.outcome is not SendOutcome.STORED
    ]


def _wait_until_done(node: Node, supervisor: Supervisor) -> None:
    left, deadline = None, 0.0
    while True:
        supervisor.watch()
        status = read_status(node)
        work = (status.queued_images, status.studies.get(StudyState.IN_PROGRESS), status.unsent)
        if not any(work):
            return
        if work != left:
            left, deadline = work, time.monotonic() + PATIENCE_SECONDS
        if time.monotonic() > deadline:
            causes = "; ".join(problem.detail for problem in status.problems)
            raise LaserscarError(
                f"the reports did not arrive in time: {causes or 'no cause is known'}"
            )
        time.sleep(0.2)


def _explain(node: Node, folder: Path, outcomes: dict[str, StudyOutcome]) -> None:
    """Note each study's verdicts, as read from the reports that the PACS received."""
    received = {file: read_report(dcmread(file)) for file in folder.iterdir()}
    by_revision = sorted(received.items(), key=lambda each: each[1].revision)
    latest = {report.study_instance_uid: (file, report) for file, report in by_revision}
    held = {problem.study_instance_uid: problem.detail for problem in read_status(node).problems}
    for uid, outcome in outcomes.items():
        with node.database.read() as tx:
            for image in results.rows(tx, Level.IMAGE, Filters(study=uid)):
                score = "" if image["probability"] is None else f" (p = {image['probability']:.3f})"
                outcome.notes.append(f"{image['laterality']}: {image['reason']}{score}")
        if uid in held:
            outcome.notes.append(f"Held: {held[uid]}.")
        elif uid in latest:
            file, outcome.report = latest[uid]
            outcome.notes += [outcome.report.sentence, f"Saved as {file}"]
