"""The ways in which a case reaches a site: a command, a browser, the web API and Python."""

import csv
import json
import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from unittest import mock

from benchmarks.scale import programme
from benchmarks.scale.sites import SECOND_MODEL, today
from laserscar_pacs import api
from laserscar_pacs.db import registry, sample
from laserscar_pacs.dicom.objects.wrap import wrap_photograph
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.rules.triage import Side
from laserscar_pacs.web.server import serving
from tests.support.photographs import healthy_eye
from tests.support.site import DOUBTFUL, SCARRED, photograph, study
from tests.support.web import PASSWORD, Visitor

SHEET_ROWS = 5000


class Bench(ExitStack):
    """One open site. `bench[name]` is the value of `{name}` in a case."""

    def __init__(self, site, postgres=None):
        super().__init__()
        self.site, self.node, self.postgres = site, site.node, postgres
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(dir=site.folder)))
        self.enter_context(mock.patch.dict(os.environ, site.environment()))

    def __getitem__(self, name):
        return getattr(self, name)

    def one(self, query):
        return self.site.sql(query)[0][0]

    def command(self, line, *, codes=(0,), stdin=""):
        """Run a command in this process, where the libraries are loaded already."""
        ran = self.site.run(*shlex.split(line), stdin=stdin)
        assert ran.code in codes, f"{line}: {ran.err or ran.out}"
        return ran

    def program(self, line):
        """Run a command as its user does, in a new process."""
        command = [sys.executable, "-m", "laserscar_pacs", *shlex.split(line)]
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
        assert not ran.returncode, f"{line}: {ran.stderr or ran.stdout}"

    def get(self, path):
        answer = self.browser.get(path)
        assert answer.status_code < 400, f"{path}: {answer.text}"
        return answer

    def form(self, path, page, **fields):
        """Open a page, and return the work of sending one of its forms."""
        shown = self.get(page)

        def send():
            answer = self.browser.submit(path, shown, **fields)
            assert answer.is_redirect, f"{path}: {answer.text}"
            last = "SELECT CAST(outcome AS TEXT) FROM sent_forms ORDER BY sent_at DESC LIMIT 1"
            outcome = json.loads(self.one(last))
            assert outcome["worked"], f"{path}: {outcome['text']}"

        return send

    def sheet(self, *rows):
        file = self.scratch / f"{self.fresh}.csv"
        with file.open("w", newline="") as stream:
            csv.writer(stream).writerows(rows)
        return file

    def visit(self, patient_id=None, **attributes):
        return self.site.visit(patient_id or self.fresh, today(), left=DOUBTFUL, **attributes)

    @property
    def fresh(self):
        """A name that nothing on the site has."""
        return f"N{uuid.uuid4().hex[:10].upper()}"

    @property
    def file(self):
        return self.scratch / self.fresh

    @property
    def active(self):
        with self.site.database.read() as tx:
            return registry.active_hash(tx)

    @property
    def last_correction(self):
        return self.one("SELECT max(id) FROM corrections")

    @cached_property
    def address(self):
        self.enter_context(serving(self.node))
        return f"http://127.0.0.1:{self.site.settings.web.port}"

    @cached_property
    def browser(self):
        """An administrator's browser, which also has a token for the web API."""
        name = self.fresh
        bearer = {"Authorization": f"Bearer {accounts.add_token(self.node, name, 'benchmark')}"}
        self.callback(accounts.revoke_token, self.node, name, "benchmark")
        browser = self.enter_context(Visitor(self.address, headers=bearer))
        browser.timeout = 3600
        browser.log_in("admin", PASSWORD)
        return browser

    @cached_property
    def results(self):
        return self.enter_context(api.open_results())

    @cached_property
    def _middle(self):
        """A study from the middle of the archive."""
        columns = "study_instance_uid, patient_id, accession_number, photographed_on"
        where = f"id >= {self.site.images // 8} AND origin = 'live'"
        return self.site.sql(f"SELECT {columns} FROM studies WHERE {where} ORDER BY id LIMIT 1")[0]

    uid = property(lambda self: self._middle[0])
    patient = property(lambda self: self._middle[1])
    accession = property(lambda self: self._middle[2])
    day = property(lambda self: str(self._middle[3]))
    month = property(lambda _: f"{datetime.now(UTC) - timedelta(40):%Y-%m}")
    camera = " ".join(programme.CAMERAS[0])
    new_camera = " ".join(programme.CAMERAS[-1])
    second_model, frame = SECOND_MODEL, 1

    @cached_property
    def photo(self):
        """A photograph of 8 megapixels, as a JPEG DICOM file."""
        header = study(self.fresh, study_date=today())
        dataset = wrap_photograph(healthy_eye(2860), header, Side.LEFT, jpeg=True)
        dataset.save_as(file := self.scratch / "photograph.dcm", enforce_file_format=True)
        return file

    @cached_property
    def _just_taken(self):
        """A scarred photograph that a camera has just sent: its study, receipt and camera."""
        header = study(self.fresh, study_date=today(), study_time=f"{datetime.now():%H%M%S}")  # noqa: DTZ005
        self.site.settle(photograph(header, "R", SCARRED, ManufacturerModelName="Live"))
        newest = "SELECT object_id, camera FROM receipts ORDER BY object_id DESC LIMIT 1"
        return header.study_instance_uid, *self.site.sql(newest)[0]

    live_uid = property(lambda self: self._just_taken[0])
    receipt = property(lambda self: self._just_taken[1])
    live_camera = property(lambda self: self._just_taken[2])

    @property
    def token(self):
        """An eye that waits for the administrator's masked reading."""
        with self.site.database.read() as tx:
            if token := sample.next_for(tx, "admin"):
                return token
        self.command("sample draw 20")
        return self.token

    @cached_property
    def number(self):
        """The number of a stored site report."""
        if not self.site.count("site_reports"):
            self.command(
                f"report go-live --since {self.day} --until {self.day} --output {self.file}.html"
            )
        return self.one("SELECT max(id) FROM site_reports")

    @cached_property
    def sheet_studies(self):
        """Studies for a sheet, from all over the archive: accession, patient and header."""
        step = max(1, self.site.images // 4 // SHEET_ROWS)
        query = f"SELECT accession_number, patient_id, header FROM studies WHERE id % {step} = 0"
        return self.site.sql(f"{query} AND state = 'reported' ORDER BY id LIMIT {SHEET_ROWS}")
