"""Turns a second through the cluster with 1 and 2 workers, and the CPU time that each turn costs each part.

    python -m benchmarks.cluster [--studies 4] [--conversations 1000] [--turns 10]

It starts its own PostgreSQL (with fsync on), Redis and simulator. The simulator finishes a batch at once, so nothing
waits on a provider. A first, unmeasured study loads each worker's SDK, and the clock runs from the moment that the
stored studies can move until the last is done. A worker can add speed only if it has a core of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from batchkit import Settings, Workspace, build
from batchkit.store.workers import alive as living
from tests.lab import ladder, wait_for
from tests.servers import Postgres, Redis

POLL = 0.1


def cpu_seconds(pid):
    """Of a process and its children, ended or not."""
    parent = psutil.Process(pid)
    while True:
        try:
            return sum(sum(process.cpu_times()[:4]) for process in (parent, *parent.children()))
        except psutil.NoSuchProcess:
            continue  # Its time has now passed to the parent.


def start(stack, environment, *arguments, **streams):
    process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *arguments], env=environment, **streams))
    stack.callback(process.terminate)
    return process


def finish(studies):
    for study in studies:
        while (status := study.status())["state"] == "running":
            time.sleep(0.25)
        assert (status["state"], status["failures"]) == ("done", []), status
    return sum(study.status()["calls"]["done"] for study in studies)


def measure(postgres, broker, workers, args):
    with ExitStack() as stack:
        environment = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME")}
        config = json.dumps({"record": False})
        simulator = start(stack, environment, "batchkit.simulator", "--config", config, stdout=subprocess.PIPE)
        settings = Settings(postgres.new_database(), broker.url, simulator.stdout.readline().decode().strip())
        environment |= {
            "BATCHKIT_DATABASE_URL": settings.database_url,
            "BATCHKIT_BROKER_URL": settings.broker_url,
            "BATCHKIT_SIMULATOR_URL": settings.simulator_url,
            "BATCHKIT_POLL_SECONDS": str(POLL),
        }
        workspace = stack.enter_context(Workspace(settings))

        def service(role):
            return start(stack, environment, "batchkit", role, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def alive():
            with workspace.store.read() as tx:
                return len(living(tx))

        def submit(name, turns, conversations):
            return workspace.submit(build(ladder(["openai"], turns, conversations, name=name)), simulate=True)

        crew = [service("worker") for _ in range(workers)]
        wait_for(lambda: alive() == workers)
        scheduler = service("scheduler")
        finish([submit(f"warm{number}", 3, 5) for number in range(4)])
        scheduler.terminate()
        scheduler.wait()

        database = int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0])
        before_storing = cpu_seconds(database)
        studies = [submit(f"study{number}", args.turns, args.conversations) for number in range(args.studies)]
        storing = cpu_seconds(database) - before_storing
        scheduler = service("scheduler")
        wait_for(lambda: alive() == workers + 1)
        parts = {
            "postgres": [database],
            "workers": [worker.pid for worker in crew],
            "scheduler": [scheduler.pid],
            "redis": [broker.process.pid],
            "simulator": [simulator.pid],
        }

        def used():
            return {part: sum(map(cpu_seconds, pids)) for part, pids in parts.items()}

        before, began = used(), time.monotonic()
        turns = finish(studies)
        seconds, after = time.monotonic() - began, used()
    assert turns == args.studies * args.conversations * args.turns
    each = {part: 1000 * (after[part] - before[part]) / turns for part in parts}
    return {
        "workers": workers,
        "turns": turns,
        "turns_per_second": round(turns / seconds),
        "cpu_ms_per_turn": {part: round(ms, 4) for part, ms in each.items()},
        "postgres_ms_per_turn_to_store_the_grid": round(1000 * storing / turns, 4),
        "turns_per_second_that_fill_a_postgres_core": round(1000 / each["postgres"]),
        "busy_workers_that_fill_a_postgres_core": round(each["workers"] / each["postgres"], 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=4, help="one study's writes take turns, so use several")
    parser.add_argument("--conversations", type=int, default=1000, help="in each study, and so in each batch")
    parser.add_argument("--turns", type=int, default=10)
    args = parser.parse_args()
    with Postgres() as postgres, Redis() as broker:
        postgres.stop("fast")
        postgres.start(durable=True)
        results = [measure(postgres, broker, workers, args) for workers in (1, 2)]
    speedup = round(results[1]["turns_per_second"] / results[0]["turns_per_second"], 2)
    print(json.dumps({"cores": os.cpu_count(), "runs": results, "two_workers_over_one": speedup}, indent=2))


if __name__ == "__main__":
    main()
