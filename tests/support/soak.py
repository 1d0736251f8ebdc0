"""Send studies to a node while its processes are killed, then account for every image."""

import hashlib
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO

from pydicom import dcmread

from laserscar_pacs.jobs.operations.verify import verify_store
from tests.support.live import is_running
from tests.support.network import data_set_of, part10
from tests.support.peers import PATIENCE, wait_until
from tests.support.site import photograph, study

VICTIMS = ("listener", "scorer", "reporter", "supervisor")
SIDES = "RRLL"


@dataclass(frozen=True)
class Account:
    acknowledged: int
    kills: dict
    reports: int
    repeated_deliveries: int  # the same bytes again, after a kill hid the answer: harmless
    faults: dict  # each count must be 0


def soak(node, pacs, images, kills, seed, patience=2 * PATIENCE):
    rng, sent = random.Random(seed), {}
    victims = [VICTIMS[number % len(VICTIMS)] for number in range(kills)]
    rng.shuffle(victims)
    moments = sorted(rng.randrange(1, images) for _ in victims)

    def camera():
        for number in range(images):
            if number % len(SIDES) == 0:
                header = study(f"P{number}")
            dataset = photograph(header, SIDES[number % len(SIDES)])
            content = part10(dataset)
            # Without a pace, every image would be in before the second kill.
            wait_until(lambda number=number: number <= limit, patience)
            node.send(content)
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
    wait_until(node.is_idle, patience)
    return _account(node, pacs, sent, Counter(victims))


def _wait_until_all_work(node, patience):
    """A process that is killed while it starts has nothing in hand to lose."""

    def beating():
        return {each["pid"] for each in node.status().processes}

    wait_until(lambda: len(set(node.children().values()) & beating()) == 3, patience)


def _kill(node, victim):
    if victim != "supervisor":
        return node.kill(victim)
    orphans = node.children().values()
    node.stop(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, orphans)))
    return node.start()


def _account(node, pacs, sent, kills):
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
    faults = {
        "acknowledged images lost": sum(kept.get(uid) != digest for uid, digest in sent.items()),
        "images filed twice": node.sql("SELECT count(*) FROM receipts")[0][0] - len(kept),
        "images scored twice": sum(count > 1 for count in scored.values()),
        "images blamed for a kill": len(node.sql("SELECT 1 FROM scores WHERE defect_kind <> ''")),
        "images in no delivered report": len(sent.keys() - set().union(*cited.values())),
        "reports doubled": sum(n - 1 for n in (*revisions.values(), *repeats.values())),
        "studies stuck": len(node.sql("SELECT 1 FROM study_results WHERE delivery <> 'delivered'")),
        "files missing or damaged": sum(each.kind != "orphan" for each in verify_store(node.node)),
    }
    return Account(len(sent), dict(kills), len(reports), len(pacs.received) - len(reports), faults)


def _cited(report):
    return {
        image.ReferencedSOPInstanceUID
        for evidence in report.CurrentRequestedProcedureEvidenceSequence
        for series in evidence.ReferencedSeriesSequence
        for image in series.ReferencedSOPSequence
    }
