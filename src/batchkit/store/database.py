"""Opening the store, and the transactions that everything else runs in."""

import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, exc, inspect, make_url, select, text

from batchkit.errors import DamagedStoreError, InputError, StoreAccessError, StoreError
from batchkit.store import postgres, sqlite, tables
from batchkit.store.tables.creating import VERSION_TABLE, create
from batchkit.store.transaction import Tx
from batchkit.store.write_gate import WriteGate

FORMAT = "0018"  # The newest migration.
_MIGRATION_LOCK = 0x6261746368
# SQLite's names for errors, and PostgreSQL's codes.
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")
_NO_RIGHTS = ("SQLITE_READONLY", "SQLITE_PERM", "42501", "3F000", "25006")


class Store:
    """A database of studies. Make one in the process that uses it: connections do not survive a fork.

    `read_only` says that this process cannot write to it, and `write` then raises StoreAccessError.
    `clock` stands in for this machine's clock.
    """

    def __init__(self, url: str, clock: Callable[[], float] | None = None) -> None:
        self.url = _parsed(url)
        self.postgres = self.url.get_backend_name() == "postgresql"
        self.read_only = False
        self._clock = clock
        self._server_clock = postgres.ServerClock()
        self._gate = WriteGate()
        self._written = threading.Event()
        # SQLite has one writer. Threads queue here, which is fairer and quicker than its own sleep and retry.
        self._writer: AbstractContextManager[Any] = nullcontext() if self.postgres else threading.RLock()
        self._file = None if self.postgres else Path(str(self.url.database))
        self.engine = self._open()
        weakref.finalize(self, _close, self.engine, None if self.read_only else self._file, self._written)
        with self.read() as tx:
            version = _format(tx)
        if self.read_only and (version != FORMAT or (self._file and sqlite.has_stray_log(self._file))):
            self._switch_to_copy(version)
        elif version != FORMAT:
            self._migrate()

    def _open(self) -> Engine:
        """Make the engine, and find out whether the store is read-only."""
        if self._file:
            sqlite.create(self._file)
            self.read_only = sqlite.is_read_only(self._file)
            return sqlite.reading_engine(self._file) if self.read_only else sqlite.writing_engine(self._file)
        self.engine = postgres.engine(self.url)
        with self.read() as tx:
            self.read_only = postgres.is_read_only(tx.connection)
        return self.engine

    def now(self) -> float:
        """The time, in seconds since 1970. On PostgreSQL it is the server's."""
        if self.postgres and self._server_clock.has_jumped():
            with suppress(StoreError), self._translated(), self.engine.connect() as connection:
                self._server_clock.keep_up(connection)
        return self._time()

    def _time(self) -> float:
        return (self._clock or time.time)() + self._server_clock.ahead

    def checkpoint(self) -> None:
        """Make a SQLite store's own file hold all that is committed, so that a copy of it is whole."""
        if self._file and not self.read_only:
            sqlite.checkpoint(self._file, wait=self._written.is_set())

    def close(self) -> None:
        """Close the connections, and leave a SQLite store as one file. This also happens when the program ends."""
        _close(self.engine, None if self.read_only else self._file, self._written)

    def require_writable(self) -> None:
        if self.read_only:
            raise StoreAccessError(f"Cannot write to {self}: it is read-only for this user.")

    @contextmanager
    def read(self) -> Iterator[Tx]:
        """One consistent view, which blocks no writer."""
        with self._unchanged(), self._translated(), self.engine.connect() as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if self.postgres else "BEGIN")
            yield self._transaction(connection)

    @contextmanager
    def write(self, study_id: int | None = None) -> Iterator[Tx]:
        """Writes to one study's graph take turns: name the study for any of those. Send no request inside."""
        self.require_writable()
        with self._translated(), self._gate.writing(), self._writer, self.engine.connect() as connection:
            if not self.postgres:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif study_id is not None:
                studies = tables.studies
                connection.execute(select(studies.c.id).where(studies.c.id == study_id).with_for_update(key_share=True))
            else:
                connection.begin()
            tx = self._transaction(connection)
            yield tx
            tx.flush()
            connection.commit()
            self._written.set()

    def between_writes(self) -> AbstractContextManager[None]:
        """A stretch during which no thread of this process is inside a write.

        Enter it outside any write. A signal handler may interrupt one, so it should leave this to another thread.
        """
        return self._gate.closed()

    def _transaction(self, connection: Connection) -> Tx:
        if self.postgres:
            self._server_clock.keep_up(connection)
        return Tx(connection, self._time())

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """An idle, read-only file is read without locks. So what was read is refused if its owner wrote meanwhile."""
        file = self._file
        if not (self.read_only and file) or sqlite.has_shared_log(file):
            yield
            return
        before = file.stat().st_mtime_ns
        try:
            yield
        except DamagedStoreError:
            if file.stat().st_mtime_ns == before:
                raise
        if file.stat().st_mtime_ns != before:
            raise StoreError(f"Cannot use {self}: it changed while it was being read.")

    def evict_frozen(self, seconds: float) -> None:
        """End the connections of frozen processes whose locks hold others up. Their transactions roll back."""
        if self.postgres:
            frozen = text(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = :name AND usename = current_user AND wait_event_type = 'Client' "
                "AND xact_start IS NOT NULL AND state_change < now() - make_interval(secs => :seconds) "
                "AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')"
            )
            with self.write() as tx:
                tx.run(frozen, {"name": postgres.APPLICATION, "seconds": seconds})

    def _migrate(self) -> None:
        """Create the schema, or bring it to the current format."""
        with self.write() as tx:
            if self.postgres:
                tx.run(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            version = _format(tx)
            if not version and (taken := set(inspect(tx.connection).get_table_names()) & set(tables.metadata.tables)):
                raise InputError(f"{self} already has a table `{min(taken)}` that is not batchkit's. Use another.")
            if version or self.postgres:
                from batchkit.store import upgrading  # Alembic is slow to import.

                self._refuse_newer(version)
                upgrading.upgrade(tx.connection)
            else:
                create(tx.connection, FORMAT)

    def _refuse_newer(self, version: str | None) -> None:
        from batchkit.store import upgrading

        if version and not upgrading.is_known(version):
            raise InputError(f"{self} was written by a newer batchkit (format {version}). Upgrade batchkit.")

    def _switch_to_copy(self, version: str | None) -> None:
        """Read from a private, temporary copy, which can be upgraded although the store itself cannot."""
        from batchkit.store import upgrading

        self._refuse_newer(version)
        try:
            folder = tempfile.TemporaryDirectory(prefix="batchkit-")
            weakref.finalize(self, folder.cleanup)
            copy = Path(folder.name) / "copy.db"
            with self.read() as tx:
                if self._file and not sqlite.has_shared_log(self._file):
                    upgrading.copy_files(self._file, copy)
                elif version:
                    upgrading.copy_rows(tx.connection, version, copy)
        except OSError as error:
            raise StoreError(f"Cannot make a temporary copy of {self}: {error.strerror}.") from None
        Store(f"sqlite:///{copy}").close()
        self.engine.dispose()
        self.postgres, self._file, self.engine = False, copy, sqlite.reading_engine(copy)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Turn the errors that are no fault of the code into a StoreError that names their cause."""
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (exc.DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
            reason = str(cause).strip().partition("\n")[0]
            if reason.startswith("Could not decode to UTF-8"):  # The rest of it quotes the garbled text.
                raise DamagedStoreError(f"Cannot use {self}: it holds garbled text.") from error
            message = f"Cannot use {self}: {reason}."
            if code.startswith(_DAMAGE):
                raise DamagedStoreError(message) from error
            if code.startswith(_NO_RIGHTS):
                raise StoreAccessError(message) from error
            outages = (driver.OperationalError, driver.InterfaceError, driver.InternalError)
            if isinstance(cause, outages) or type(cause) is sqlite3.DatabaseError:
                raise StoreError(message) from error
            raise

    def __str__(self) -> str:
        if self.url.get_backend_name() == "sqlite":
            return f"the database {self.url.database}"
        return f"the database {self.url.set(query={}).render_as_string(hide_password=True)}"


def _close(engine: Engine, file: Path | None, written: threading.Event) -> None:
    engine.dispose()
    # The last connection to close removes the log. One that is left means that another is open, such as a dashboard's.
    if file and sqlite.side_file(file, "wal").exists():
        sqlite.checkpoint(file, wait=written.is_set())
    written.clear()


def _format(tx: Tx) -> str | None:
    if not inspect(tx.connection).has_table(VERSION_TABLE):
        return None
    version: str | None = tx.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return version


def _parsed(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise InputError("BATCHKIT_DATABASE_URL must look like sqlite:///study.db or postgresql://host/name.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("BATCHKIT_DATABASE_URL must name a SQLite file or a PostgreSQL database.")
    return url.set(drivername="sqlite", database=str(Path(str(url.database)).expanduser().resolve()))
