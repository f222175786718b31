"""The errors that reach a user. Each message names the cause, and the remedy where there is one."""

import errno
from collections.abc import Iterable
from typing import NamedTuple

_DISK_TROUBLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class BatchkitError(Exception):
    """Base of every error that batchkit raises on purpose."""

    exit_status = 2
    advice = ""  # What to do about any error of this kind.


class InputError(BatchkitError):
    """A file, argument or setting is wrong. Nothing was stored or sent."""


class TrustError(InputError):
    """A grid asks for something that needs the user's trust, which was not given. Nothing was stored or sent."""


class PackError(InputError):
    """A pack is damaged. The message says how, as the end of a sentence."""


class StoreError(BatchkitError):
    """The database or the disk cannot be used now. The study can be resumed once it can."""

    exit_status = 3
    advice = "Nothing recorded is lost, and batches keep running. Once this is mended, run the command again."


class StoreAccessError(StoreError):
    """The store is read-only, or this user lacks the rights to it."""

    advice = "Get the rights to it, or name another store in BATCHKIT_DATABASE_URL."


class DamagedStoreError(StoreError):
    """The store is corrupt, or is no database at all."""

    advice = (
        "It is damaged or is not a store, so replies in it may be lost. Keep a copy of it, and restore a backup. "
        "Submitting to a new store would buy every call again."
    )


class OutputError(BatchkitError):
    """A command's result could not be written out, as on a full disk."""

    exit_status = 3


class ClosedOutputError(OutputError):
    """Whatever read a command's output has stopped, as `head` does."""

    exit_status = 141


def write_error(place: object, error: OSError) -> BatchkitError:
    """The error to show when a result cannot be written to that place."""
    message = f"Cannot write {place}: {error.strerror or error}."
    if error.errno == errno.EPIPE:
        return ClosedOutputError(message)
    return OutputError(message) if error.errno in _DISK_TROUBLE else InputError(message)


class Mistake(NamedTuple):
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}"


class GridError(InputError):
    """Every mistake found in a grid."""

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = sorted(set(mistakes), key=lambda m: (m.file, m.line or 0, m.message))
        super().__init__("\n".join(map(str, self.mistakes)))
