"""Running a program against a simulator in a process of its own, and measuring the whole of it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).parent.parent
POLL_SECONDS = 0.1
RUNS = 3  # Of each program, in turns, where a ratio is close to 1.
_ACCOUNTS = {
    "ANTHROPIC": ("ANTHROPIC_BASE_URL", "/anthropic"),
    "OPENAI": ("OPENAI_BASE_URL", "/openai/v1"),
    "GEMINI": ("GOOGLE_GEMINI_BASE_URL", "/google"),
    "GROQ": ("GROQ_BASE_URL", "/groq"),
}


@dataclass
class Measured:
    seconds: float
    cpu: float
    megabytes: float
    output: str


def middle(runs):
    """The run with the median CPU time."""
    in_order = sorted(runs, key=lambda run: run.cpu)
    return in_order[len(in_order) // 2]


class Bench:
    """A scratch folder and a simulator. Nothing of the user's own environment reaches the programs but PATH."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": str(ROOT / "src"),
            "BATCHKIT_DATABASE_URL": f"sqlite:///{folder / 'store.db'}",
            "BATCHKIT_POLL_SECONDS": str(POLL_SECONDS),
        }
        for name, (variable, path) in _ACCOUNTS.items():
            self.environ |= {f"{name}_API_KEY": "simulated-key", variable: url + path}

    def ledger(self):
        with build_opener(ProxyHandler({})).open(f"{self.url}/ledger") as response:
            return json.load(response)

    def write(self, name, value):
        (self.folder / name).write_text(value if isinstance(value, str) else json.dumps(value))
        return name

    def measure(self, *command, **variables):
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            began = time.monotonic()
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            with subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=self.environ | variables, **streams
            ) as run:
                _, status, usage = os.wait4(run.pid, 0)
            seconds = time.monotonic() - began
            out.seek(0)
            err.seek(0)
            output = out.read(1_000_000).decode(errors="replace")
            if status:
                raise RuntimeError(f"{command} failed:\n{output[-3000:]}\n{err.read().decode()[-3000:]}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1024)
        return Measured(seconds, usage.ru_utime + usage.ru_stime, megabytes, output)

    def batchkit(self, *arguments):
        return self.measure(sys.executable, "-m", "batchkit", *arguments)


@contextmanager
def bench(**config):
    """`config` is the simulator's."""
    command = [sys.executable, "-m", "batchkit.simulator", "--until-stdin-closes"]
    command += ["--config", json.dumps({"record": False, **config})]
    with (
        tempfile.TemporaryDirectory(prefix="batchkit-bench-") as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as simulator,
    ):
        yield Bench(Path(folder), simulator.stdout.readline().strip())


def print_table(headings, rows):
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
