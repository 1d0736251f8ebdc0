"""The site on which the manual's examples run, with the patients and files that each page names."""

import json
import shutil
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import openpyxl
from scipy.special import logit

from laserscar_pacs.db import settings_history
from laserscar_pacs.db.tables import heartbeats
from laserscar_pacs.demo import pictures
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.jobs.operations.problems import PROCESSES
from laserscar_pacs.jobs.sources.adt import answer_message
from laserscar_pacs.model.ensemble import Ensemble, Score, calibrated
from laserscar_pacs.rules.triage import Side
from tests.support.archive import FaultyArchive
from tests.support.bundles import write_tiny_bundle
from tests.support.command import laserscar
from tests.support.peers import free_port
from tests.support.photographs import encode
from tests.support.site import (
    CLEAR,
    DOUBTFUL,
    SCARRED,
    painted,
    simple_checks,
    study,
)
from tests.support.systems import merge_message

CAMERA = {"Manufacturer": "Topcon", "ManufacturerModelName": "NW400", "DeviceSerialNumber": "881"}


class Example(ExitStack):
    """A live site with three visits. A method named after a page adds what that page needs."""

    def __init__(self, site, pacs, monkeypatch):
        super().__init__()
        self.site, self.pacs, self._monkeypatch = site, pacs, monkeypatch
        self.folder = site.folder
        self.variables = {
            "SUDO_USER": "ann",
            "LASERSCAR_LISTENER__PORT": str(free_port()),
            "LASERSCAR_WEB__PORT": str(free_port()),
            "LASERSCAR_RECONCILIATION__ENABLED": "false",
            "LASERSCAR_WORKER__DEVICE": "cpu",
        }
        self.before, self.more_options = {}, {}  # by a command's first word
        monkeypatch.chdir(self.folder)

    def prepare(self, page):
        self.site.override = None
        self.site.send_to(self.pacs)
        self.visit(1, "1234567", left=SCARRED)
        self.visit(2, "2345678", right=DOUBTFUL, patient_name="Roe^Mary", birth_date="19551120")
        self.visit(3, "3456789", patient_name="Poe^Anne", birth_date="19720714")
        getattr(self, f"for_{page.replace('-', '_')}", lambda: None)()

    def run(self, arguments):
        """Run a command that must succeed, let the node do its work, and return the output."""
        if arguments == ["serve"]:  # it runs until it is stopped; tests/service starts a real one
            return ""
        self.before.get(arguments[0], lambda: None)()
        words = [f"{self.folder}{word}" if word[0] == "/" else word for word in arguments]
        environment = self.site.environment() | self.variables
        more = self.more_options.get(arguments[0], [])
        ran = laserscar("--no-progress", *words, *more, env=environment, stdin="twelve letters\n")
        assert ran.code == 0, f"{arguments}\n{ran.out}{ran.err}"
        if arguments[0] not in ("restore", "release", "db"):
            self.site.settle()
        return (ran.err + ran.out).replace(str(self.folder), "")

    def photographs(self, number, patient_id, right=CLEAR, left=CLEAR, **attributes):
        header = study(patient_id, accession_number=f"A{100 + number}", **attributes)
        header = replace(header, study_instance_uid=f"2.25.{100 + number}")
        eyes = []
        for place, (side, score) in enumerate([(Side.RIGHT, right), (Side.LEFT, left)], 1):
            picture = painted(score).rotate((2 * number + place) * 37)  # no two are alike
            eyes.append(wrap_photograph(picture, header, side))
            eyes[-1].update(CAMERA | {"SOPInstanceUID": f"{header.study_instance_uid}.{place}"})
            eyes[-1].file_meta.MediaStorageSOPInstanceUID = eyes[-1].SOPInstanceUID
        return eyes

    def visit(self, *arguments, **attributes):
        self.site.settle(*self.photographs(*arguments, **attributes))

    def review(self, grader, *arguments):
        environment = self.site.environment() | {"SUDO_USER": grader}
        assert laserscar("studies", "review", *arguments, env=environment).code == 0

    def write_grades(self, more_treated, more_others):
        """Add graded visits, and write grades.xlsx."""
        book = openpyxl.Workbook()
        rows = [
            ("accession", "right", "left"),
            ("A101", "R0M0", "R3SM0P"),
            ("A102", "R1M0", "R0M0"),
        ]
        for number in range(10, 10 + more_treated + more_others):
            treated = number < 10 + more_treated
            score = SCARRED if treated else CLEAR
            left = DOUBTFUL if number == 10 else score
            self.site.receive(*self.photographs(number, f"50000{number}", score, left))
            rows.append((f"A{100 + number}", *["R3SM0P" if treated else "R0M0"] * 2))
        self.site.settle()
        for row in rows:
            book.active.append(row)
        book.save("grades.xlsx")

    def read_painted_scores(self):
        """Make the commands that load a model read the painted probabilities, as the site does."""

        def score(ensemble, crops):
            manifest, middle = ensemble.bundle.manifest, ensemble.bundle.input_size // 2
            logits = [float(logit(int(crop[middle, middle, 1]) / 200)) for crop in crops]
            count, empty = len(manifest.members), np.zeros((4, 4), np.float16)
            return [
                Score(p, (p,) * count, empty, raw, "test", (raw,) * count)
                for raw in logits
                for p in [calibrated(manifest.calibration, raw)]
            ]

        self._monkeypatch.setattr(Ensemble, "score", score)
        self._monkeypatch.setattr(Ensemble, "inspect", lambda _, all_: [*map(simple_checks, all_)])

    def for_quickstart(self):
        (self.folder / "photographs").mkdir()
        eye = pictures.healthy_eye()
        eye.save("photographs/healthy.jpg", quality=95)
        pictures.with_simulated_scars(eye).save("photographs/scarred.jpg", quality=95)

    def for_go_live(self):
        limits = {"min_lasered_not_absent": 0.95, "max_needs_a_person": 0.15}
        self.variables |= {"LASERSCAR_MODE": "silent", "LASERSCAR_ACCEPTANCE": json.dumps(limits)}
        self.write_grades(8, 8)
        self.read_painted_scores()

    def for_accuracy(self):
        self.write_grades(4, 8)

    def for_operate(self):
        self.site.settle(*self.photographs(1, "7654321", SCARRED)[:1])
        self.before["status"] = self.beat

    def beat(self):
        with self.site.database.write() as tx:
            for pid, process in enumerate(PROCESSES):
                tx.insert(
                    heartbeats, process=process, host="node", pid=pid, seen_at=datetime.now(UTC)
                )

    def for_security(self):
        self.review("gail", "2.25.101", "L", "present")

    def for_backup(self):
        self.before["restore"] = lambda: shutil.move("data", "data-before")

    def for_patients(self):
        (self.folder / "treated.csv").write_text("patient,eye\n1234567,L\n4567890,both\n")
        self.visit(4, "TEMP99")
        mixed = self.photographs(5, "5678901")[0], self.photographs(5, "6789012")[1]
        self.site.settle(*mixed)
        self.visit(6, "07890123", left=SCARRED, study_date="20250301")
        self.visit(7, "7890123")

    def for_fetch(self):
        archive = self.enter_context(FaultyArchive())
        archive.objects += self.photographs(4, "4567890", study_date=f"{datetime.now(UTC):%Y%m%d}")
        archive.objects += self.photographs(5, "1234567", study_date="20250301")
        self.site.restart(destinations=[archive.destination().model_copy(update={"name": "pacs"})])
        with self.site.database.write() as tx:
            settings_history.record_settings(tx, self.site.settings)
        self.variables["LASERSCAR_RECONCILIATION__METHOD"] = "get"
        self.variables["LASERSCAR_RECONCILIATION__ENABLED"] = "true"

    def for_folders(self):
        share = self.folder / "mnt/camera"
        (share / "1234567").mkdir(parents=True)
        (share / "1234567/2026-03-01_OD.jpg").write_bytes(encode(painted(CLEAR)))
        (share / "1234567/notes.txt").write_text("dilated")
        folder = {"path": str(share), "pattern": "{patient}/{date}_{side}*"}
        self.variables["LASERSCAR_FOLDERS"] = json.dumps([folder])

    def for_hl7(self):
        self.site.restart(adt={"allowed_senders": ["PAS"]})
        self.visit(4, "TEMP99", birth_date="19600201")
        ids = "TEMP99^^^HOSP^MR", "1234567^^^HOSP^MR"
        for number, event in enumerate(["A40", "A44"], 17):
            answer_message(self.site.node, merge_message(*ids, event, number=number).encode())

    def for_review(self):
        self.review("gail", "2.25.102", "R", "present")
        for grader in ("hugh", "ida"):
            self.review(grader, "2.25.102", "R", "absent", "--why", "these are drusen")

    def for_change_model(self):
        self.write_grades(10, 2)
        self.site.do("grades", "import", "grades.xlsx")
        write_tiny_bundle(self.folder / "ours-1", 1, name="ours-1")
        self.read_painted_scores()

    def for_retrain(self):
        self.write_grades(10, 10)
        self.site.do("grades", "import", "grades.xlsx")
        self.read_painted_scores()
        # The site's tiny model stands in for the shipped one, which would train for minutes.
        self.more_options = {
            "evaluate": ["--model", "tiny-0"],
            "calibrate": ["--model", "tiny-0"],
            "train": ["--from", "tiny-0", "--recipe", "rehearsal", "--steps", "2", "--folds", "2"],
        }
