"""Writing a result to a file, without destroying one that cannot be made again."""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import IO

from batchkit.errors import InputError, write_error

Sink = IO[bytes] | str | Path  # An open binary file, or the path of one to write.
_SIDE_FILE = re.compile(r"(.+)-(wal|shm|journal)", re.IGNORECASE)


def refuse_store(path: Path) -> None:
    """Raise InputError if the path leads to a SQLite database, or to one of the files that SQLite keeps beside it."""
    target = Path(os.path.realpath(path))
    if _is_database(target):
        raise InputError(f"{path} is a database, and writing to it would destroy its contents. Name another file.")
    side_file = _SIDE_FILE.fullmatch(target.name)
    if side_file and _is_database(database := target.with_name(side_file[1])):
        raise InputError(f"{path} is part of the database {database}. Name another file.")


def _is_database(path: Path) -> bool:
    """SQLite is asked, because opening and closing an open store in any other way would drop this process's locks."""
    if not os.path.isfile(path):
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            return bool(database.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_CANTOPEN":
            raise InputError(f"{path} exists and cannot be read, so it may be a store. Name another file.") from None
        return error.sqlite_errorname != "SQLITE_NOTADB"


@contextmanager
def replaced(path: Path) -> Iterator[IO[bytes]]:
    """A file to write. An existing one is replaced only once the new one is whole, and a store never is."""
    refuse_store(path)
    try:
        if path.exists() and not path.is_file():  # A device or a pipe.
            with path.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        draft.unlink(missing_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise write_error(path, error) from None


def refuse_input(path: Path, inputs: Iterable[str]) -> None:
    """Raise InputError if the path leads to a grid, or to one of `inputs`, which are paths as a grid spells them.

    The store does not know the grid's folder, so any file whose path ends like an input is taken to be it.
    """
    if not os.path.isfile(path):
        return
    spellings = (PurePath(os.path.abspath(path)), PurePath(os.path.realpath(path)))
    if any(spelling.suffix.lower() in (".yaml", ".yml") for spelling in spellings):
        raise InputError(f"{path} may be a grid, and writing to it would destroy it. Name another file.")
    for given in inputs:
        ending = tuple(part for part in PurePath(os.path.normpath(given)).parts if part not in ("..", "~"))
        if any(spelling.parts[-len(ending) :] == ending for spelling in spellings):
            raise InputError(
                f"{path} has the name of a file that the study reads, so it is kept. Write somewhere else."
            )
