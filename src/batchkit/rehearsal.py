"""The simulator as a child process, for `--simulate`."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from batchkit.errors import BatchkitError
from batchkit.jsonio import dumps

_CONFIG = {"record": False, "batch_seconds": 0.05, "any_model": True, "repeatable": True}


@contextmanager
def simulator(seed: int = 0) -> Iterator[str]:
    """Yields its URL. It ends with this process, however that ends, and Ctrl-C does not reach it first."""
    command = [
        sys.executable,
        "-P",
        "-m",
        "batchkit.simulator",
        "--until-stdin-closes",
        "--config",
        dumps(_CONFIG | {"seed": seed}).decode(),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        assert child.stdout
        url = child.stdout.readline().strip()
        if not url:
            raise BatchkitError("The simulator did not start.")
        yield url
