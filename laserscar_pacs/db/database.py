"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from copy import copy
from datetime import datetime
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    Connection,
    CursorResult,
    Engine,
    Executable,
    Insert,
    Table,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
)

from laserscar_pacs.config import Settings
from laserscar_pacs.db.schema.columns import UtcDateTime
from laserscar_pacs.errors import DatabaseError, SettingsError

SQLITE_FILE = "laserscar.db"
OLDEST_SQLITE = (3, 35)
NEWER_SQLITE = "use PostgreSQL, or a Python with a newer SQLite, such as conda-forge's"

Clock = Callable[[], datetime]
Typed = TypeVar("Typed")

_NOW = {
    "sqlite": select(func.strftime("%Y-%m-%d %H:%M:%f000", "now", type_=UtcDateTime)),
    "postgresql": select(func.clock_timestamp(type_=UtcDateTime)),
}


class Transaction:
    """An open transaction, and the ways to query it.

    `values` fill a statement's bindparams. Building a statement costs more than running it, so
    those that every image needs are built once.
    """

    def __init__(self, connection: Connection, clock: Clock | None) -> None:
        self.connection = connection
        self.is_postgresql = connection.dialect.name == "postgresql"
        self.locked_studies: set[int] = set()
        self._shared_names: set[str] = set()
        self._clock = clock

    @cached_property
    def now(self) -> datetime:
        """The database's clock, so that several machines agree."""
        if self._clock:
            return self._clock()
        return self.connection.execute(_NOW[self.connection.dialect.name]).scalar_one()

    def execute(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def rows(self, kind: type[Typed], query: Executable, /, **values: Any) -> list[Typed]:
        """Return each row as a `kind`, whose fields are the query's columns."""
        result = self.execute(query, **values)
        names = tuple(result.keys())  # three times as fast as the result's own mappings
        return [kind(**dict(zip(names, row, strict=True))) for row in result.all()]

    def row(self, kind: type[Typed], query: Executable, /, **values: Any) -> Typed | None:
        return next(iter(self.rows(kind, query, **values)), None)

    def one(self, kind: type[Typed], query: Executable, /, **values: Any) -> Typed:
        return kind(**self.execute(query, **values).mappings().one())

    def tuples(self, query: Executable, /, **values: Any) -> list[tuple[Any, ...]]:
        """Return each row as a plain tuple, to unpack beside the query that lists its columns."""
        return list(map(tuple, self.execute(query, **values).all()))

    def any(self, query: Executable, /, **values: Any) -> bool:
        """Return whether the query finds a row."""
        return self.execute(query, **values).first() is not None

    def scalar(self, query: Executable, /, **values: Any) -> Any:
        return self.execute(query, **values).scalar()

    def scalars(self, query: Executable, /, **values: Any) -> list[Any]:
        """Return the first column of each row."""
        return list(self.execute(query, **values).scalars())

    def rows_among(self, kind: type[Typed], query: Executable, keys: Iterable[Any]) -> list[Typed]:
        """Return `rows` for any number of keys, which fill the query's bindparam "values"."""
        return [row for part in in_batches(keys) for row in self.rows(kind, query, values=part)]

    def insert(self, table: Table, **values: Any) -> Any:
        """Insert one row, and return its key."""
        key = self.connection.execute(_insert(table), values).inserted_primary_key
        return key and key[0]

    def insert_many(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(_insert(table), rows)

    def insert_if_new(self, table: Table, **values: Any) -> None:
        self.execute(_insert_if_new(table, self.is_postgresql), **values)

    def lock_name(self, name: str) -> None:
        """Serialise writers on something that has no row yet. SQLite has one writer anyway."""
        if self.is_postgresql:
            self.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))

    def share_name(self, name: str) -> None:
        """Keep out whoever calls `lock_name` with this name, but not others who share it."""
        if self.is_postgresql and name not in self._shared_names:
            self._shared_names.add(name)
            self.execute(select(func.pg_advisory_xact_lock_shared(zlib.crc32(name.encode()))))


def in_batches(values: Iterable[Typed]) -> Iterator[list[Typed]]:
    """Split values into lists that are short enough for an `IN` on any database."""
    rest = iter(values)
    while batch := list(islice(rest, 5000)):
        yield batch


@cache
def _insert(table: Table) -> Insert:
    return table.insert()


@cache
def _insert_if_new(table: Table, is_postgresql: bool) -> Insert:
    from sqlalchemy.dialects import postgresql, sqlite

    insert = postgresql.insert(table) if is_postgresql else sqlite.insert(table)
    return insert.on_conflict_do_nothing()


class Database:
    """The connections to SQLite or PostgreSQL. `clock` replaces the database's own, for tests."""

    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        url = _url(settings)
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or url.set(query={}))  # str() masks the password
        self.engine = _sqlite_engine(url) if self.file else _postgresql_engine(url)
        self._clock = clock
        # SQLite's own waiting is a sleep loop, which starves some of twenty threads.
        self._write_turn = threading.Lock() if self.file else nullcontext()
        self._first_step: Callable[[Transaction], None] | None = None

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction("BEGIN")

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        with self._write_turn, self._transaction("BEGIN IMMEDIATE") as transaction:
            if self._first_step:
                self._first_step(transaction)
            yield transaction
        self._first_step = None

    def beginning_with(self, step: Callable[[Transaction], None]) -> "Database":
        """Return the same connections for one job, whose first write to commit begins with `step`.

        So a caller can put its own check, and its own row, into the transaction of any job.
        """
        guarded = copy(self)
        guarded._first_step = step
        return guarded

    def scrub(self) -> bool:
        """Empty SQLite's log, which holds deleted rows. False if a reader still needs it."""
        with self._impatient(0.2) as connection:  # writers wait meanwhile
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def is_locked(self) -> bool:
        """Return whether something holds SQLite's write lock for longer than a node would."""
        if not self.file:
            return False
        with self._impatient(2) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def _impatient(self, seconds: float) -> AbstractContextManager[sqlite3.Connection]:
        return closing(sqlite3.connect(str(self.file), timeout=seconds, isolation_level=None))

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Transaction]:
        with self.naming_errors(), self.engine.begin() as connection:
            if self.file:
                connection.exec_driver_sql(sqlite_begin)
            yield Transaction(connection, self._clock)

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn the driver's errors into a DatabaseError that quotes no row."""
        try:
            yield
        except exc.DBAPIError as error:
            # Lines after the first can quote a row.
            cause = str(error.orig).partition("\n")[0]
            raise DatabaseError(f"database {self.name}: {cause}") from None
        except exc.TimeoutError:
            raise DatabaseError(f"database {self.name}: every connection is busy") from None


def _url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))
    try:
        url = make_url(settings.database_url.get_secret_value().strip())
    except (exc.ArgumentError, ValueError):
        raise SettingsError("setting database_url: not a database URL") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise SettingsError("setting database_url: only PostgreSQL or a SQLite file is supported")


def has_wal_reset_fault(version: tuple[int, ...]) -> bool:
    """Return whether this SQLite can, very rarely, lose a commit that meets a checkpoint."""
    backported = (3, 44, 6) <= version < (3, 45) or (3, 50, 7) <= version < (3, 51)
    return version < (3, 51, 3) and not backported


def _sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise DatabaseError(f"SQLite {sqlite3.sqlite_version} is older than 3.35: {NEWER_SQLITE}")
    engine = create_engine(
        url,
        hide_parameters=True,
        max_overflow=-1,
        connect_args={"timeout": 30, "isolation_level": None},  # we begin transactions ourselves
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    # Without these, a server that vanished would hang a role for many minutes.
    patience = {"connect_timeout": "5", "keepalives_idle": "15", "tcp_user_timeout": "30000"}
    try:
        engine = create_engine(
            url.set(query=patience | dict(url.query)),
            hide_parameters=True,
            pool_pre_ping=True,
            connect_args={"prepare_threshold": None},  # a pooler gives each transaction any session
        )
    except ImportError:
        raise SettingsError(
            "PostgreSQL needs the postgres extra: pip install '.[postgres]' in the checkout"
        ) from None

    @event.listens_for(engine, "connect", insert=True)
    def require_utf_8(connection: Any, _: object) -> None:
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise DatabaseError(
                f"database {url.database} is in {encoding}, which cannot hold every name: "
                "create it with ENCODING 'UTF8'"
            )

    @event.listens_for(engine, "connect")
    def turn_jit_off(connection: Any, _: object) -> None:
        # On a large site, compiling the worklist's query takes much longer than running it.
        connection.execute("SET jit = off")
        connection.commit()

    return engine
