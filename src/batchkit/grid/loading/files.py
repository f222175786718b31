"""Reading the user's files."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from batchkit.errors import GridError, Mistake

NOT_UTF8 = 'the file is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8")'


def refuse(path: Path | str, line: int | None, message: str) -> GridError:
    return GridError([Mistake(str(path), line, message)])


def too_large(path: Path, limit: int, *, unpacked: bool = False) -> GridError:
    message = f"the file is over the limit of {limit // 1_000_000} MB"
    return refuse(path, None, f"{message} once unpacked" if unpacked else message)


@contextmanager
def open_bytes(path: Path, limit: int) -> Iterator[io.BufferedIOBase]:
    """A file of at most `limit` bytes. One named `.gz` is unpacked, and the limit holds for what comes out."""
    try:
        if path.exists() and not path.is_file():
            raise refuse(path, None, "this is not a regular file")
        if path.stat().st_size > limit:
            raise too_large(path, limit)
        if path.suffix.lower() != ".gz":
            with path.open("rb") as file:
                yield file
            return
        with gzip.open(path) as unpacked:
            if unpacked.seek(limit + 1) > limit:  # Seeking unpacks without keeping anything.
                raise too_large(path, limit, unpacked=True)
            unpacked.seek(0)
            yield unpacked
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise refuse(path, None, f"the file is damaged, or is not gzip: {error}") from None
    except OSError as error:
        raise refuse(path, None, f"cannot read the file: {error.strerror or error}") from None


def read_lines(path: Path, limit: int) -> Iterator[str]:
    """The lines of a UTF-8 file, each with its line break."""
    with open_bytes(path, limit) as file:
        lines = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")  # type: ignore[type-var]
        for number, line in enumerate(lines, 1):
            try:
                line.encode()
            except UnicodeEncodeError:
                raise refuse(path, number, NOT_UTF8) from None
            if "\0" in line:
                raise refuse(path, None, "the file holds NUL characters, as UTF-16 does. Save it as UTF-8")
            yield line


def read_text(path: Path, limit: int) -> str:
    return "".join(read_lines(path, limit))
