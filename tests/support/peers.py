"""Real DICOM peers on loopback: a scriptable archive made of pynetdicom, and Orthanc."""

import json
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, AllStoragePresentationContexts, build_context, build_role, evt
from pynetdicom.sop_class import (
    StorageCommitmentPushModel,
    StorageCommitmentPushModelInstance,
    Verification,
)

from laserscar_pacs.config import Destination
from laserscar_pacs.net.tls import server_context

PATIENCE = 120  # seconds; only a failing test waits this long

# Below the range from which the kernel picks ports for outgoing connections and for port 0.
TEST_PORTS = range(20_000, 32_000)
PORTS_A_BLOCK = 100


def _own_ports():
    """Each test process claims a block by holding its first number as a UDP port until it exits."""
    for first in TEST_PORTS[::PORTS_A_BLOCK]:
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind(("127.0.0.1", first))
            except OSError:
                continue
            claim.detach()
        yield from range(first, first + PORTS_A_BLOCK)


_ports = _own_ports()


def free_port():
    """It stays free however late it is bound, and no other test process is given it."""
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is left for tests")


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def wait_until(condition, timeout=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Pacs:
    """An archive in this process. `status`, `abort`, `stall` and `commitment` may be changed
    while it runs.

    status: the answer to each C-STORE; an object counts as received if it is a success or warning.
    abort: abort the association instead of answering.
    stall: give no answer until this is unset or the archive stops.
    commitment: "same" answers on the asking association; a (port, AE title) is called back;
        "silent" accepts the request and never answers; a number refuses it with that status;
        None at the start does not offer the service.
    """

    def __init__(
        self,
        port=0,
        ae_title="PACS",
        *,
        refuse_classes=(),
        syntaxes=(ExplicitVRLittleEndian, ImplicitVRLittleEndian),
        callers=(),
        tls=None,
        max_pdu=16382,
        status=0,
        abort=False,
        stall=False,
        commitment=None,
    ):
        self.port, self.ae_title = port, ae_title
        self.status, self.abort, self.stall, self.commitment = status, abort, stall, commitment
        self.received = []  # Part 10 bytes
        self.attempts = []  # the same, with those that were not accepted
        self.failure_reason = None  # set it to fail every commitment
        self.commitment_requests = []
        self.commitment_statuses = []  # what was said to each of our answers
        self._held, self._threads, self._sockets = set(), [], []
        self._tls = tls and server_context(tls)
        self._ae = AE(ae_title)
        self._ae.require_called_aet = True
        self._ae.require_calling_aet = list(callers)
        self._ae.maximum_associations = 64
        self._ae.maximum_pdu_size = max_pdu
        self._syntaxes = list(syntaxes)
        self._classes = {context.abstract_syntax for context in AllStoragePresentationContexts}
        self._classes |= {StorageCommitmentPushModel} if commitment else set()
        self._classes = (self._classes | {Verification}) - set(refuse_classes)

    def __enter__(self):
        self._server = self._ae.start_server(
            ("127.0.0.1", self.port),
            block=False,
            ssl_context=self._tls,
            contexts=[build_context(Verification)],
            evt_handlers=self._handlers(),
        )
        self.port = self._server.server_address[1]
        return self

    def __exit__(self, *_):
        self.stall = False
        for thread in self._threads:
            thread.join()
        self._server.shutdown()
        for association in self._server.active_associations:
            association.abort()
        for connection in self._sockets:  # pynetdicom leaks those that the peer has reset
            connection.close()

    def destination(self, **overrides):
        own = {"name": "pacs", "ae_title": self.ae_title, "host": "127.0.0.1", "port": self.port}
        return Destination(**own | overrides)

    def wait_for(self, count, timeout=PATIENCE):
        wait_until(lambda: len(self.received) >= count, timeout)
        return list(self.received)

    def _handlers(self):
        return [
            (evt.EVT_CONN_OPEN, self._connected),
            (evt.EVT_REQUESTED, self._offer),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_N_ACTION, self._commit),
            (evt.EVT_PDU_SENT, self._sent),
        ]

    def _connected(self, event):
        self._sockets.append(event.assoc.dul.socket.socket)
        self._sockets[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _offer(self, event):
        """Only what was asked for, since pynetdicom copies every context for each connection."""
        asked = {context.abstract_syntax for context in event.assoc.requestor.requested_contexts}
        event.assoc.acceptor.supported_contexts = [
            build_context(sop_class, self._syntaxes) for sop_class in asked & self._classes
        ]

    def _store(self, event):
        content, status, abort = event.encoded_dataset(), self.status, self.abort
        self.attempts.append(content)
        if self.stall:
            wait_until(lambda: not self.stall, timeout=3600)
        if abort:
            event.assoc.abort()
        elif status == 0 or status >> 12 == 0xB:
            self._held.add(event.request.AffectedSOPInstanceUID)
            self.received.append(content)
        answer = Dataset()
        answer.Status = status
        if status:
            answer.ErrorComment = "no room for Doe^Jane"  # free text that must not be repeated
        return answer

    def _commit(self, event):
        self.commitment_requests.append(event.action_information)
        if isinstance(self.commitment, int):
            return self.commitment, None
        event.assoc.commitment_request = event.action_information
        return 0, None

    def _sent(self, event):
        """Answer only once the acceptance of the request has gone out."""
        request = vars(event.assoc).pop("commitment_request", None)
        if request and self.commitment != "silent":
            thread = threading.Thread(target=self._answer, args=[event.assoc, request])
            self._threads.append(thread)
            thread.start()

    def _answer(self, association, request):
        if self.commitment != "same":
            port, called = self.commitment
            association = AE(self.ae_title).associate(
                "127.0.0.1",
                port,
                [build_context(StorageCommitmentPushModel)],
                ae_title=called,
                ext_neg=[build_role(StorageCommitmentPushModel, scp_role=True)],
                evt_handlers=[(evt.EVT_CONN_OPEN, self._connected)],
            )
        if not association.is_established:
            return
        report = Dataset()
        report.TransactionUID = request.TransactionUID
        for item in request.ReferencedSOPSequence:
            keyword = "ReferencedSOPSequence"
            if self.failure_reason or item.ReferencedSOPInstanceUID not in self._held:
                keyword, item.FailureReason = "FailedSOPSequence", self.failure_reason or 0x0112
            setattr(report, keyword, [*report.get(keyword, []), item])
        status, _ = association.send_n_event_report(
            report,
            2 if "FailedSOPSequence" in report else 1,
            StorageCommitmentPushModel,
            StorageCommitmentPushModelInstance,
        )
        self.commitment_statuses.append(status.get("Status"))
        if association.is_requestor:
            association.release()


class Orthanc:
    """A real Orthanc with DICOMweb. `program` is the fixture of that name.

    Orthanc 1.10 cannot be bound to one address. So HTTP is refused to other hosts, and DICOM to
    all but the listed modalities at their listed address: LASERSCAR on loopback, unless
    `extra_config` has its own DicomModalities.
    """

    ae_title = "ORTHANC"

    def __init__(self, program, folder, extra_config=None):
        self._program = program("Orthanc")
        plugin = Path(self._program).parents[1] / "share/orthanc/plugins/libOrthancDicomWeb.so"
        if not plugin.exists():
            pytest.skip("needs Orthanc's DICOMweb plugin")
        self.port, self.http_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        folder.mkdir(parents=True, exist_ok=True)
        self.log, self._config = folder / "orthanc.log", folder / "orthanc.json"
        config = {
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "Plugins": [str(plugin)],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
            "HttpPort": self.http_port,
            "HttpThreadsCount": 4,
            "RemoteAccessAllowed": False,
            "DicomAet": self.ae_title,
            "DicomPort": self.port,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomModalities": {"node": ["LASERSCAR", "127.0.0.1", free_port()]},
        }
        self._config.write_text(json.dumps(config | (extra_config or {})))
        self._http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def __enter__(self):
        with self.log.open("wb") as log:
            self._process = subprocess.Popen([self._program, self._config], stdout=log, stderr=log)
        self.pid = self._process.pid
        try:
            wait_until(self._started)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def destination(self, **overrides):
        own = {"name": "orthanc", "ae_title": self.ae_title, "host": "127.0.0.1", "port": self.port}
        return Destination(**own | overrides)

    def web_destination(self, **overrides):
        return Destination(**{"name": "orthanc-web", "url": f"{self.url}/dicom-web"} | overrides)

    def rest(self, path, body=None, method=None):
        """GET, or POST if there is a body (bytes, or anything JSON). Returns JSON or bytes."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, body, method=method)
        with self._http.open(request, timeout=PATIENCE) as response:
            is_json = "json" in response.headers.get_content_type()
            return json.load(response) if is_json else response.read()

    def know(self, name, ae_title, port):
        """Add a modality on loopback, or move one."""
        self.rest(f"/modalities/{name}", [ae_title, "127.0.0.1", port], "PUT")

    def _started(self):
        log = self.log.read_text(errors="replace")
        assert self._process.poll() is None, log
        return "Orthanc has started" in log
