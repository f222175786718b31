"""The errors that reach a user. Each message names the cause, and the remedy where there is one."""

from collections.abc import Iterable
from typing import NamedTuple


class BatchkitError(Exception):
    """Base of every error that batchkit raises on purpose."""

    exit_status = 2


class InputError(BatchkitError):
    """A file, argument or setting is wrong. Nothing was stored or sent."""


class StoreError(BatchkitError):
    """The database or the disk cannot be used now. The study can be resumed once it can."""

    exit_status = 3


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
