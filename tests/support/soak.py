"""Use every way in and out of a node through kills, clock jumps and outages, then check it all."""

import hashlib
import json
import os
import random
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from itertools import cycle, islice, zip_longest
from types import SimpleNamespace

import hl7
from pydicom import dcmread
from pydicom.uid import generate_uid

from laserscar_pacs.config import Destination
from laserscar_pacs.db.work import reconciliations
from laserscar_pacs.destinations.protocol import SendOutcome
from laserscar_pacs.destinations.sender import send
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.hl7v2 import mllp
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.jobs.operations.verify import verify_store
from laserscar_pacs.rules.triage import Side
from tests.support.live import FAR_HOUR, LiveNode, is_running
from tests.support.network import data_set_of, part10
from tests.support.peers import PATIENCE, free_port
from tests.support.photographs import healthy_eye
from tests.support.searchable_pacs import SearchablePacs
from tests.support.site import study
from tests.support.systems import Engine, FhirServer, Webhook, merge_message

PROCESSES = ("listener", "watcher", "web", "scorer", "reporter")
VICTIMS = (*PROCESSES, "supervisor")
PEERS = ("pacs", "engine", "fhir", "hook")
# In seconds. They add up to 60 days, so that old studies stop being compared with the PACS.
JUMPS = (-3600, 86_400, -20, 120, -40 * 86_400, 3600, -120, -86_400, 20, 100 * 86_400)
PICTURE_WIDTH = 256  # the smallest that the node will judge
ROUND = 120  # images, after which the camera lets the node catch up
FOLDER_ROUND = 10 * ROUND  # and after which it clears its folder
ARCHIVED = 16  # of so many studies, one goes only to the PACS, and another's left eye does


@dataclass(frozen=True)
class Account:
    """What a soak sent and suffered, and what went wrong."""

    acknowledged: int  # by the node or by the PACS
    only_to_pacs: int  # of those, the images that the node had to find and fetch
    comparisons: int  # with the PACS, that came to an end
    suffered: dict  # how often each kind of fault was brought about
    reports: int
    repeated_deliveries: int  # the same bytes again, after a fault hid the answer: harmless
    faults: dict  # each count must be 0


class Calendar:
    """The node's clock, and the date on the photographs, which follows it forward but not back."""

    def __init__(self, clock):
        self._clock, self._furthest = clock, 0
        self.lock = threading.Lock()  # so that no jump comes between a date and its upload

    def jump(self, seconds):
        with self.lock:
            self._clock.seconds.value += seconds
            self._furthest = max(self._furthest, self._clock.seconds.value)

    def catch_up(self):
        if self._clock:
            self._clock.seconds.value = self._furthest

    def today(self):
        return f"{datetime.fromtimestamp(time.time() + self._furthest, UTC):%Y%m%d}"


@contextmanager
def hospital(folder, bundle, database_url, clock=None):
    """Gives a running node with every kind of source and destination, and its peers."""
    (share := folder / "share").mkdir()
    peers = {
        "pacs": SearchablePacs(free_port()),
        "engine": Engine(),
        "fhir": FhirServer(),
        "hook": Webhook(folder),
    }
    with ExitStack() as stack:
        switches = {name: stack.enter_context(ExitStack()) for name in peers}
        pacs, engine, fhir, hook = (switches[name].enter_context(peers[name]) for name in PEERS)
        others = [engine.destination(), fhir.destination(create_patients=True), hook.destination()]
        with LiveNode(
            folder,
            bundle,
            roles=("listener", "worker", "web"),
            environment=clock.environment if clock else {},
            database_url=database_url,
            destinations=[pacs.destination(folder_pictures=False), *others],
            folders=[{"path": share, "interval_seconds": 0.3, "settle_seconds": 0.2}],
            adt={"port": free_port(), "allowed_senders": ["PAS"]},
            web={"stow_tokens": ["camera"]},
            reconciliation={"days": 2, "cron": f"0 {FAR_HOUR} * * *", "timezone": "UTC"},
        ) as node:
            pacs.node_port = node.port
            token = folder / "token"
            token.write_text(f"Bearer {accounts.add_token(node.node, 'camera', 'test')}")
            url = f"http://127.0.0.1:{node.settings.web.port}/dicomweb"
            stow = Destination(name="node", url=url, authorization_file=token)
            yield SimpleNamespace(
                node=node,
                stow=stow,
                share=share,
                calendar=Calendar(clock),
                switches=switches,
                enough=threading.Event(),
                **peers,
            )


def soak(
    site, images, kills, seed, patience=2 * PATIENCE, *, jumps=0, outages=0, per_eye=2, tell=None
):
    """`patience` is the longest wait for any one step. `tell` hears of each fault.

    Once `site.enough` is set, nothing more is sent, and what was is accounted for.
    """
    rng, node, suffered = random.Random(seed), site.node, Counter()
    wait = partial(_wait, patience=patience)
    camera = Camera(site, wait, per_eye)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(camera.send, images)
        try:
            plan = _plan(site, rng, wait, images, kills, jumps, outages)
            next_moments = [moment for moment, *_ in plan[1:]]
            for (moment, name, fault), then in zip_longest(plan, next_moments, fillvalue=images):
                # Without a pace, every image would be in before the second fault.
                camera.limit = max(camera.limit, moment + 8)
                wait(lambda moment=moment: len(camera.sent) >= moment or sending.done())
                if sending.done():
                    sending.result()
                if site.enough.is_set() and not name.startswith("start"):
                    continue
                if name.startswith("kill"):
                    wait(partial(_all_work, node), interval=0.1)
                    camera.limit = max(moment + 16, then)  # so that the kill meets work in hand
                    time.sleep(rng.uniform(0, 0.7))
                fault()
                suffered[name] += 1
                if tell:
                    tell(f"{len(camera.sent)} images: {name}")
            camera.limit = images
            sending.result()
        except BaseException:
            camera.is_off = True
            raise
    camera.clear_folder()
    _compare_once_more(site, wait)
    wait(node.is_idle, interval=0.5)
    return _account(site, camera, suffered)


def _compare_once_more(site, wait):
    """A site would wait for the night's comparison. A listener that starts makes one at once."""
    node = site.node
    site.calendar.catch_up()
    [(newest,)] = node.sql("SELECT coalesce(max(id), 0) FROM reconciliations")
    wait(partial(_all_work, node), interval=0.1)
    os.kill(node.children()["listener"], signal.SIGTERM)  # a kill would leave its lease behind
    later = f"SELECT 1 FROM reconciliations WHERE id > {newest} AND finished_at IS NOT NULL"
    wait(lambda: node.sql(later), interval=0.2)


def _plan(site, rng, wait, images, kills, jumps, outages):
    """Each fault in turn: the number of images before it, its name, and what brings it about."""

    def moments(count):
        return sorted(rng.randrange(1, images) for _ in range(count))

    def restart(switch, peer):
        switch.close()
        switch.enter_context(peer)

    victims = list(islice(cycle(VICTIMS), kills))
    rng.shuffle(victims)
    plan = [
        (moment, f"kill the {victim}", partial(_kill, site.node, victim, wait))
        for moment, victim in zip(moments(kills), victims, strict=True)
    ]
    plan += [
        (moment, f"move the clock by {seconds:+} s", partial(site.calendar.jump, seconds))
        for moment, seconds in zip(moments(jumps), cycle(JUMPS))
    ]
    for number, name in zip(range(outages), cycle(PEERS)):
        start, end = ((number * images + each) // outages for each in moments(2))
        switch, peer = site.switches[name], getattr(site, name)
        plan.append((start, f"stop the {name}", switch.close))
        plan.append((end, f"start the {name}", partial(restart, switch, peer)))
    return sorted(plan, key=lambda each: each[0])


def _wait(condition, patience, interval=0.02):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, f"stuck for {patience} s"
        time.sleep(interval)


class Camera:
    """Sends studies of both eyes, each after a merge, and repeats what is not acknowledged."""

    def __init__(self, site, wait, per_eye):
        self.sent = {}  # the hash of each image's data set, by its UID
        self.limit, self.is_off, self.only_to_pacs = 0, False, 0
        self._site, self._node, self._shared = site, site.node, 0
        self._sides = "R" * per_eye + "L" * per_eye
        self._wait = lambda condition, **how: wait(lambda: self.is_off or condition(), **how)
        self._pictures = {
            side: wrap_photograph(healthy_eye(PICTURE_WIDTH), study(), Side(side), jpeg=True)
            for side in "RL"
        }

    def send(self, images):
        for number in range(images):
            self._wait(lambda number=number: number <= self.limit)
            if self.is_off or self._site.enough.is_set():
                return
            if number % FOLDER_ROUND == 0:
                self.clear_folder()
            if number % ROUND == 0:
                self._wait(self._node_keeps_up, interval=0.1)
            visit, place = divmod(number, len(self._sides))
            if place == 0:
                self._wait(partial(self._merge, number), interval=0.1)
                count = min(len(self._sides), images - number)
                photographs = self._photograph(number, count, visit % ARCHIVED)
            uid, content, is_for_node = photographs[place]
            if is_for_node:
                self._wait(partial(self._offer, content, number), interval=0.1)
                self._note(uid, content)

    def _photograph(self, number, count, kind):
        """Take a study's photographs, and give the PACS all of them if the node will miss any."""
        header, taken = study(f"OLD{number}"), []
        missed = {0: "RL", ARCHIVED // 2: "L"}.get(kind, "")
        with self._site.calendar.lock:
            for dataset in self._pictures.values():
                dataset.PatientID = header.patient_id
                dataset.AccessionNumber = header.accession_number
                dataset.StudyInstanceUID = header.study_instance_uid
                dataset.StudyDate = self._site.calendar.today()
                dataset.StudyTime = time.strftime("%H%M%S", time.gmtime(number))
                dataset.SeriesInstanceUID = generate_uid()
            for side in self._sides[:count]:
                dataset, uid = self._pictures[side], generate_uid()
                dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = uid
                taken.append((uid, content := part10(dataset), side not in missed))
                if missed:
                    self._site.pacs.hold(content)
                    self.only_to_pacs += side in missed
                    self._note(uid, content)
        return taken

    def _note(self, uid, content):
        self.sent[uid] = hashlib.sha256(data_set_of(content)).digest()

    def clear_folder(self):
        """Once the node says that it has taken in every file."""
        done = "SELECT count(*) FROM folder_files WHERE is_done"
        self._wait(lambda: self._node.sql(done) == [(self._shared,)], interval=0.1)
        (self._site.share / ".keep").touch()  # or the empty folder would be a problem
        for file in self._site.share.glob("*.dcm"):
            file.unlink()

    def _node_keeps_up(self):
        """Otherwise the faults would be over while most of the work still lay ahead."""
        [(behind,)] = self._node.sql("SELECT count(*) FROM studies WHERE state = 'in_progress'")
        return behind * len(self._sides) <= 2 * ROUND

    def _merge(self, number):
        """Announce that a patient has another ID, and return whether that was acknowledged."""
        address = "127.0.0.1", self._node.settings.adt.port
        with suppress(OSError), socket.create_connection(address, PATIENCE) as connection:
            message = merge_message(f"OLD{number}", f"P{number}", number=number)
            mllp.write(connection, message.encode())
            return b"MSA|AA" in next(mllp.read(connection), b"")
        return False

    def _offer(self, content, number):
        """By C-STORE, STOW-RS and the folder in turn. Return whether it was acknowledged."""
        if number % 3 == 0:
            return self._node.offer(content).outcome is SendOutcome.STORED
        if number % 3 == 1:
            return send(self._site.stow, "CAMERA", content).outcome is SendOutcome.STORED
        (self._site.share / f"{number}.dcm").write_bytes(content)
        self._shared += 1
        return True


def _all_work(node):
    """A process that is killed while it starts has nothing in hand to lose."""
    beating = {pid for (pid,) in node.sql("SELECT pid FROM heartbeats")}
    return len(set(node.children().values()) & beating) == len(PROCESSES)


def _kill(node, victim, wait):
    if victim != "supervisor":
        return node.kill(victim)
    orphans = node.children().values()
    node.stop(signal.SIGKILL)
    wait(lambda: not any(map(is_running, orphans)))
    return node.start()


def _account(site, camera, suffered):
    node, pacs, sent = site.node, site.pacs, camera.sent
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
    with node.node.database.read() as tx:
        compared = reconciliations.latest(tx)
    faults = {
        "acknowledged images lost": sum(kept.get(uid) != digest for uid, digest in sent.items()),
        "images filed twice": node.sql("SELECT count(*) FROM receipts")[0][0] - len(kept),
        "images scored twice": sum(count > 1 for count in scored.values()),
        "images blamed for a kill": len(node.sql("SELECT 1 FROM scores WHERE defect_kind <> ''")),
        "images in no delivered report": len(sent.keys() - set().union(*cited.values())),
        "reports doubled": sum(n - 1 for n in (*revisions.values(), *repeats.values())),
        "studies stuck": len(node.sql("SELECT 1 FROM study_results WHERE delivery <> 'delivered'")),
        "files missing or damaged": sum(each.kind != "orphan" for each in verify_store(node.node)),
        "studies that the node says it lacks": len(compared.missing),
        "merges lost": len(node.sql("SELECT 1 FROM studies WHERE patient_id LIKE 'OLD%'")),
        "merges doubled": len(node.sql("SELECT 1 FROM corrections")) - len(standing),
        "FHIR patients doubled": len(site.fhir.patients) - len(standing),
    }
    for name, last in _last_revisions(site).items():
        faults[f"studies whose last {name} is stale"] = len(standing.items() - last.items())
    [(comparisons,)] = node.sql("SELECT count(finished_at) FROM reconciliations")
    again = len(pacs.received) - len(reports)
    return Account(
        len(sent), camera.only_to_pacs, comparisons, dict(suffered), len(reports), again, faults
    )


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
