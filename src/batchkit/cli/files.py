"""Where a command's result goes."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from batchkit.cli.terminal import safe
from batchkit.errors import InputError


@contextmanager
def replaced(path: Path) -> Iterator[IO[bytes]]:
    """An existing file is replaced only once the new one is whole."""
    target = path.resolve()
    draft = target if target.exists() and not target.is_file() else target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        if draft != target:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft != target:
            draft.unlink(missing_ok=True)


@contextmanager
def standard_output(*, text: bool) -> Iterator[IO[bytes]]:
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif text:
        held = io.BytesIO()
        yield held
        print(safe(held.getvalue().decode()), end="")
    else:
        raise InputError("This format is not text. Name a file with -o.")
