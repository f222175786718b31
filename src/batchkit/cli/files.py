"""Writing a command's result to standard output."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from batchkit.cli.terminal import safe
from batchkit.errors import InputError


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
