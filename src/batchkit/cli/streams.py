"""Standard output and standard error that fail in a known way.

A closed pipe or a lost terminal must not stop a run, so a failed write to standard error is dropped. One to standard
output raises OutputError, once; Typer and Rich would turn an OSError into exit status 1, which means something else.
"""

import io
import json
import os
import sys
from typing import Any, TextIO

from batchkit.errors import write_error


class _Descriptor(io.FileIO):
    """After its first failure it discards what it is given, so that the flush at exit is quiet."""

    failed = False
    raises = False

    def write(self, data: Any) -> int:
        if self.failed:
            return len(data)
        try:
            return super().write(data)
        except OSError as error:
            self.failed = True
            if self.raises:
                raise write_error("to standard output", error) from None
            return len(data)


def install() -> None:
    """Replace this process's two streams."""
    sys.stdout = _guarded(sys.stdout, raises=True)
    sys.stderr = _guarded(sys.stderr, raises=False)


def _guarded(stream: TextIO | None, *, raises: bool) -> TextIO:
    # A stream that was closed from the start, as by `>&-`, becomes one on which every write fails.
    number = stream.fileno() if stream else os.open(os.devnull, os.O_RDONLY)
    descriptor = _Descriptor(number, "w", closefd=False)
    descriptor.raises = raises
    return io.TextIOWrapper(
        io.BufferedWriter(descriptor),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",
        line_buffering=descriptor.isatty() or not raises,
    )


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def progress_is_unread() -> bool:
    """Whether a write to standard error has failed."""
    descriptor = getattr(getattr(sys.stderr, "buffer", None), "raw", None)
    return isinstance(descriptor, _Descriptor) and descriptor.failed
