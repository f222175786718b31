"""A store in a SQLite file: making it, reading it without write access, and leaving it whole."""

import os
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import URL, Engine, NullPool, create_engine, event

from batchkit import private_files
from batchkit.errors import StoreAccessError

_CHECKPOINT_SECONDS = 2
_BUSY_SECONDS = 3600
# Closing any descriptor of a file drops this process's locks on it, so no thread may connect while it is being made.
_creating = threading.Lock()

# Without an adapter, the driver searches for one for each blob and NULL, which takes longer than the insert.
# Adapters hold for the whole process, so these change no value, and replace none that the program has registered.
_ALWAYS_NONE = dict[None, None]().get  # Several times quicker to call than a function of ours.
sqlite3.adapters.setdefault((bytes, sqlite3.PrepareProtocol), bytes)
sqlite3.adapters.setdefault((type(None), sqlite3.PrepareProtocol), _ALWAYS_NONE)


def side_file(path: Path, ending: str) -> Path:
    """The write-ahead log (`wal`) or its index (`shm`). SQLite gives both the mode of the store."""
    return path.with_name(f"{path.name}-{ending}")


def create(path: Path) -> None:
    """Make an empty file for its owner alone, unless there is one."""
    try:
        with _creating:
            private_files.make_folder(path.parent)
            if not path.exists():
                path.touch(private_files.FILE_MODE)
    except OSError as error:
        raise StoreAccessError(f"Cannot make the database {path}: {error.strerror}.") from None
    if not os.access(path, os.R_OK):
        raise StoreAccessError(f"Cannot use the database {path}: this user may not read it.")


def is_read_only(path: Path) -> bool:
    """Whether writing is impossible. It needs the folder too, for the log."""
    return not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))


def writing_engine(path: Path) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # FULL, because an intent must outlive a power cut.
        connection.executescript("PRAGMA page_size = 16384; PRAGMA synchronous = FULL; PRAGMA cache_size = -16000")
        connection.execute("PRAGMA journal_size_limit = 67108864")
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            _start_wal(connection)

    return engine


def _start_wal(connection: sqlite3.Connection) -> None:
    """Switch to the write-ahead log. This one statement does not wait for others who are opening a new file too."""
    from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_random

    locked = retry_if_exception_message("database is locked")
    retrying = Retrying(retry=locked, stop=stop_after_delay(60), wait=wait_random(0, 0.05), reraise=True)
    retrying(connection.execute, "PRAGMA journal_mode = WAL")


def reading_engine(path: Path) -> Engine:
    """An engine that makes no file beside the store. Each read connects anew, and so sees its owner's latest writes."""
    return create_engine("sqlite://", creator=lambda: _connect_to_read(path), poolclass=NullPool, hide_parameters=True)


def _connect_to_read(path: Path) -> sqlite3.Connection:
    # With no log to share, SQLite would make one. `immutable` prevents that, at the price of taking no locks.
    options = "mode=ro" if has_shared_log(path) else "mode=ro&immutable=1"
    return sqlite3.connect(
        f"{path.as_uri()}?{options}", uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def has_shared_log(path: Path) -> bool:
    """Whether the log and its index are both there, as they are while a process has the store open."""
    return side_file(path, "wal").exists() and side_file(path, "shm").exists()


def has_stray_log(path: Path) -> bool:
    """Whether there is a log without its index, which SQLite can only read by writing a new index."""
    return side_file(path, "wal").exists() and not side_file(path, "shm").exists()


def checkpoint(path: Path, *, wait: bool) -> None:
    """Move the log's contents into the store's own file. With `wait`, give other processes a moment to allow it.

    Nothing is lost if this cannot be done now: the log stays, and the next process to end moves it.
    """
    address = f"{path.as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True, timeout=_CHECKPOINT_SECONDS)) as database:
        database.execute(f"PRAGMA wal_checkpoint({'TRUNCATE' if wait else 'PASSIVE'})")
