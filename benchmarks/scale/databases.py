"""A PostgreSQL server that keeps its files, and a quick way to fill either database."""

import os
import shutil
from pathlib import Path

from sqlalchemy import func, select, text

from laserscar_pacs.db import tables
from tests.support.postgres import Postgres


class KeptPostgres(Postgres):
    """A PostgreSQL server with its default settings, whose files stay in a folder."""

    def __init__(self, folder):
        super().__init__(durable=True)
        self.folder = folder

    def __enter__(self):
        if not self.folder.exists():
            self.folder.mkdir(mode=0o700, parents=True)
            if self._user:
                shutil.chown(self.folder, self._user)
            self._run("initdb", "-U", "laserscar", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "-w", "-t", "600", "-m", "fast")

    def database(self, name, *, is_new):
        if is_new:
            self._execute(f"DROP DATABASE IF EXISTS {name}")
            self._execute(f"CREATE DATABASE {name}")
        return f"postgresql+psycopg://laserscar@127.0.0.1:{self.port}/{name}"

    def cpu_seconds(self):
        """Return the processor time of the server, with that of its living and ended children."""
        pid = (self.folder / "postmaster.pid").read_text().split()[0]
        ticks = 0
        for each in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
            try:
                fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
            except OSError:  # it has just ended
                continue
            ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")


def load(database, batches):
    """Store rows as fast as the database can: unchecked, and with the indexes made afterwards."""
    every = tables.metadata.tables.values()
    indexes = [index for table in every for index in table.indexes]
    with database.engine.connect() as connection:
        run, cursor = connection.exec_driver_sql, connection.connection.cursor()
        if database.file:
            quick = ("journal_mode=OFF", "synchronous=OFF", "foreign_keys=OFF", "secure_delete=OFF")
            for pragma in (*quick, "cache_size=-1000000"):
                run(f"PRAGMA {pragma}")
            run("BEGIN")
        else:
            run("SET session_replication_role = replica; SET timezone = 'UTC'")
            run("SET maintenance_work_mem = '1GB'")
        for index in indexes:
            index.drop(connection)
        for batch in batches:
            for (name, *columns), rows in batch.items():
                target = f"{name} ({', '.join(columns)})"
                if database.file:
                    cursor.executemany(
                        f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows
                    )
                    continue
                with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
        for index in indexes:
            index.create(connection)
        for table in (each for each in every if "id" in each.c and not database.file):
            sequence = func.pg_get_serial_sequence(table.name, "id")
            connection.execute(select(func.setval(sequence, func.max(table.c.id))))
        connection.commit()
        if not database.file:  # as autovacuum would have
            connection.execution_options(isolation_level="AUTOCOMMIT").execute(
                text("VACUUM ANALYZE")
            )
    database.close()  # so that no later work has these settings
