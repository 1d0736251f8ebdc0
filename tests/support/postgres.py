"""A real PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.peers import free_port


class Postgres:
    """`durable=False` turns syncing off, which only a power cut could notice."""

    def __init__(self, durable=False, environment=()):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        control = shutil.which("pg_ctl") or (debian and debian[-1])
        if not control:
            pytest.skip("needs a PostgreSQL server (pg_ctl)")
        self.bin = Path(control).resolve().parent
        self.port = free_port()
        self._durable, self._environment = durable, dict(environment)
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="laserscar-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "laserscar", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''" + ("" if self._durable else " -F")
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self.folder / "server.log")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self, options=""):
        name = f"test_{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} {options}")
        return f"postgresql+psycopg://laserscar@127.0.0.1:{self.port}/{name}"

    def drop(self, url):
        """Quick while its files have not reached the disk."""
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        url = f"postgresql://laserscar@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self.bin / program, "-D", self.folder, *arguments]
        options = {"user": self._user, "cwd": "/", "env": os.environ | self._environment}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
