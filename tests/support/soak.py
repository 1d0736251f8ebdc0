"""Use every way in and out of a node while its processes are killed, then account for all."""

import hashlib
import json
import random
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from types import SimpleNamespace

import hl7
from pydicom import dcmread

from laserscar_pacs.config import Destination
from laserscar_pacs.destinations.protocol import Outcome
from laserscar_pacs.destinations.sender import send
from laserscar_pacs.hl7v2 import mllp
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.jobs.operations.verify import verify_store
from tests.support.live import LiveNode, is_running
from tests.support.network import data_set_of, part10
from tests.support.peers import PATIENCE, Pacs, free_port, wait_until
from tests.support.site import photograph, study
from tests.support.systems import Engine, FhirServer, Webhook, merge_message

PROCESSES = ("listener", "watcher", "web", "scorer", "reporter")
VICTIMS = (*PROCESSES, "supervisor")
SIDES = "RRLL"


@dataclass(frozen=True)
class Account:
    acknowledged: int
    kills: dict
    reports: int
    repeated_deliveries: int  # the same bytes again, after a kill hid the answer: harmless
    faults: dict  # each count must be 0


@contextmanager
def hospital(folder, bundle, database_url):
    """Gives a running node with every kind of source and destination, and its peers."""
    (share := folder / "share").mkdir()
    with Pacs() as pacs, Engine() as engine, FhirServer() as fhir, Webhook(folder) as hook:
        others = [engine.destination(), fhir.destination(create_patients=True), hook.destination()]
        with LiveNode(
            folder,
            bundle,
            roles=("listener", "worker", "web"),
            database_url=database_url,
            destinations=[pacs.destination(), *others],
            folders=[{"path": share, "interval_seconds": 0.3, "settle_seconds": 0.2}],
            adt={"port": free_port(), "allowed_senders": ["PAS"]},
            web={"stow_tokens": ["camera"]},
        ) as node:
            token = folder / "token"
            token.write_text(f"Bearer {accounts.add_token(node.node, 'camera', 'test')}")
            url = f"http://127.0.0.1:{node.settings.web.port}/dicomweb"
            stow = Destination(name="node", url=url, authorization_file=token)
            peers = {"pacs": pacs, "engine": engine, "fhir": fhir, "hook": hook}
            yield SimpleNamespace(node=node, stow=stow, share=share, **peers)


def soak(site, images, kills, seed, patience=2 * PATIENCE):
    rng, sent, node = random.Random(seed), {}, site.node
    victims = [VICTIMS[number % len(VICTIMS)] for number in range(kills)]
    rng.shuffle(victims)
    moments = sorted(rng.randrange(1, images) for _ in victims)

    def camera():
        for number in range(images):
            # Without a pace, every image would be in before the second kill.
            wait_until(lambda number=number: number <= limit, patience)
            if number % len(SIDES) == 0:
                header = study(f"OLD{number}")
                _merge(node, number, patience)
            dataset = photograph(header, SIDES[number % len(SIDES)])
            _send(site, content := part10(dataset), number, patience)
            sent[dataset.SOPInstanceUID] = hashlib.sha256(data_set_of(content)).digest()

    limit = 0
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(camera)
        for victim, moment in zip(victims, moments, strict=True):
            limit = moment + 8
            wait_until(lambda moment=moment: len(sent) >= moment or sending.done(), patience)
            _wait_until_all_work(node, patience)
            limit += 8
            time.sleep(rng.uniform(0, 0.7))
            _kill(node, victim)
        limit = images
        sending.result()
    shared = [(len(list(site.share.iterdir())),)]
    wait_until(
        lambda: node.sql("SELECT count(*) FROM folder_files WHERE is_done") == shared, patience
    )
    wait_until(node.is_idle, patience)
    return _account(site, sent, Counter(victims))


def _merge(node, number, patience):
    """Announce that a patient has another ID, until that is acknowledged."""

    def is_accepted():
        address = "127.0.0.1", node.settings.adt.port
        with suppress(OSError), socket.create_connection(address, patience) as connection:
            message = merge_message(f"OLD{number}", f"P{number}", number=number)
            return b"MSA|AA" in mllp.exchange(connection, message.encode())

    wait_until(is_accepted, patience)


def _send(site, content, number, patience):
    """By C-STORE, STOW-RS and the folder in turn."""
    if number % 3 == 0:
        site.node.send(content)
    elif number % 3 == 1:
        wait_until(lambda: send(site.stow, "CAMERA", content).outcome is Outcome.STORED, patience)
    else:
        (site.share / f"{number}.dcm").write_bytes(content)


def _wait_until_all_work(node, patience):
    """A process that is killed while it starts has nothing in hand to lose."""

    def beating():
        return {each["pid"] for each in node.status().processes}

    wait_until(lambda: len(set(node.children().values()) & beating()) == len(PROCESSES), patience)


def _kill(node, victim):
    if victim != "supervisor":
        return node.kill(victim)
    orphans = node.children().values()
    node.stop(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, orphans)))
    return node.start()


def _account(site, sent, kills):
    node, pacs = site.node, site.pacs
    kept = {
        uid: hashlib.sha256(data_set_of(node.node.store.path(path).read_bytes())).digest()
        for uid, path in node.sql("SELECT sop_instance_uid, path FROM objects WHERE path <> ''")
    }
    reports = [dcmread(BytesIO(content)) for content in set(pacs.received)]
    revisions = Counter((each.StudyInstanceUID, each.InstanceNumber) for each in reports)
    latest = {r.StudyInstanceUID: r for r in sorted(reports, key=lambda r: r.InstanceNumber)}
    cited = {uid: _cited(report) for uid, report in latest.items()}
    repeats = Counter((each.StudyInstanceUID, frozenset(_cited(each))) for each in reports)
    scored = Counter(node.sql("SELECT object_id FROM scores"))
    standing = dict(node.sql("SELECT study_instance_uid, revision FROM study_results"))
    faults = {
        "acknowledged images lost": sum(kept.get(uid) != digest for uid, digest in sent.items()),
        "images filed twice": node.sql("SELECT count(*) FROM receipts")[0][0] - len(kept),
        "images scored twice": sum(count > 1 for count in scored.values()),
        "images blamed for a kill": len(node.sql("SELECT 1 FROM scores WHERE defect_kind <> ''")),
        "images in no delivered report": len(sent.keys() - set().union(*cited.values())),
        "reports doubled": sum(n - 1 for n in (*revisions.values(), *repeats.values())),
        "studies stuck": len(node.sql("SELECT 1 FROM study_results WHERE delivery <> 'delivered'")),
        "files missing or damaged": sum(each.kind != "orphan" for each in verify_store(node.node)),
        "merges lost": len(node.sql("SELECT 1 FROM studies WHERE patient_id LIKE 'OLD%'")),
        "merges doubled": len(node.sql("SELECT 1 FROM corrections")) - len(standing),
        "FHIR patients doubled": len(site.fhir.patients) - len(standing),
    }
    for name, last in _last_revisions(site).items():
        faults[f"studies whose last {name} is stale"] = len(standing.items() - last.items())
    return Account(len(sent), dict(kills), len(reports), len(pacs.received) - len(reports), faults)


def _last_revisions(site):
    """The revision of each study that each system was sent last."""
    observations = (hl7.parse(each).segments("OBX") for each in site.engine.received)
    posted = (json.loads(body) for _, body in site.hook.received)
    reports = (each for each in site.fhir.resources.values() if "conclusion" in each)
    return {
        "HL7 message": {str(each[-1][5]): int(str(each[-2][5])) for each in observations},
        "webhook": {each["study_instance_uid"]: each["revision"] for each in posted},
        "FHIR report": {
            each["imagingStudy"][0]["identifier"]["value"].removeprefix("urn:oid:"): int(
                each["conclusion"].partition("Revision ")[2].partition(".")[0]
            )
            for each in reports
        },
    }


def _cited(report):
    return {
        image.ReferencedSOPInstanceUID
        for evidence in report.CurrentRequestedProcedureEvidenceSequence
        for series in evidence.ReferencedSeriesSequence
        for image in series.ReferencedSOPSequence
    }
