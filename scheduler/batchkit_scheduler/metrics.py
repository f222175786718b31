"""Serves Prometheus metrics. Each scrape reads the store, so any scheduler gives the figures of the whole cluster."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, cast

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from batchkit.cluster import health
from batchkit.engine.status.summary import status
from batchkit.errors import InputError, StoreError
from batchkit.settings import Settings
from batchkit.store import batches, steps, studies, workers
from batchkit.store.database import Store
from batchkit.store.transaction import Tx

_METRICS = {  # The meaning and the labels of each.
    "store_up": ("1 if the store could be read. If not, no other metric is given.", ()),
    "alarms": ("How many alarms `batchkit health` would print.", ()),
    "study_state": ("1 for the state that a study is in.", ("study", "state")),
    "calls": ("Calls by state.", ("study", "state")),
    "open_batches": ("Batches in flight.", ("study",)),
    "oldest_batch_age_seconds": ("The age of the oldest batch in flight.", ("study",)),
    "retries_total": ("Attempts that ended with no reply. Each is retried unless its call has failed.", ("study",)),
    "spent_usd": ("The cost of the replies that have a price.", ("study", "simulated")),
    "unpriced_replies": ("Replies whose cost is unknown, and so not in the spend.", ("study",)),
    "reserved_usd": ("The worst case of what is in flight or may have been billed.", ("study",)),
    "budget_usd": ("The budget, if there is one.", ("study",)),
    "budget_hard": ("1 if the budget is a hard cap, and 0 if it is soft.", ("study",)),
    "due_steps": ("Steps that wait for a worker.", ("needs",)),
    "oldest_due_step_seconds": ("How long the oldest of them has waited.", ("needs",)),
    "processes": ("Processes that are alive.", ("role",)),
    "steps_total": ("Steps that a worker has finished, or a scheduler has queued.", ("role", "name")),
    "failures_total": ("Steps or passes that ended in an error.", ("role", "name")),
}


class _Sample(NamedTuple):
    metric: str
    labels: tuple[str, ...]
    value: float


class _StoreCollector(Collector):
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    def collect(self) -> Iterator[Metric]:
        """Read the store, and give every metric with its samples."""
        try:
            with self._store.read() as tx:
                samples = [_Sample("store_up", (), 1), *_study_samples(tx), *_cluster_samples(tx, self._settings)]
        except StoreError:
            samples = [_Sample("store_up", (), 0)]
        for name, (meaning, labels) in _METRICS.items():
            family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = family_type(f"batchkit_{name}", meaning, labels=labels)
            for sample in samples:
                if sample.metric == name:
                    family.add_metric(sample.labels, sample.value)
            yield family


def _study_samples(tx: Tx) -> Iterator[_Sample]:
    unanswered = batches.unanswered_by_study(tx)
    for study in studies.every(tx):
        report = status(tx, study)
        name = study.name
        yield _Sample("study_state", (name, report["state"]), 1)
        for state, count in cast(dict[str, int], report["calls"]).items():
            if state != "total":
                yield _Sample("calls", (name, state), count)
        yield _Sample("open_batches", (name,), len(report["batches"]))
        if report["batches"]:
            oldest = max(batch["age_seconds"] for batch in report["batches"])
            yield _Sample("oldest_batch_age_seconds", (name,), oldest)
        yield _Sample("retries_total", (name,), unanswered.get(study.id, 0))
        yield _Sample("spent_usd", (name, str(study.simulated).lower()), report["known_cost_usd"])
        yield _Sample("unpriced_replies", (name,), report["unpriced_replies"])
        yield _Sample("reserved_usd", (name,), report["reserved_usd"] + report["uncertain_usd"])
        if study.budget_usd is not None:
            yield _Sample("budget_usd", (name,), study.budget_usd)
            yield _Sample("budget_hard", (name,), not study.soft_budget)


def _cluster_samples(tx: Tx, settings: Settings) -> Iterator[_Sample]:
    yield _Sample("alarms", (), len(health.alarms(tx, settings)))
    pending = steps.pending(tx)
    due = Counter(step.needs for step in pending if step.due)
    for needs, seconds in health.longest_waits(pending, tx.now).items():
        yield _Sample("due_steps", (needs,), due[needs])
        yield _Sample("oldest_due_step_seconds", (needs,), seconds)
    alive = workers.alive(tx)
    for role in health.ROLES:
        yield _Sample("processes", (role,), sum(process.role == role for process in alive))
    for process in alive:
        yield _Sample("steps_total", (process.role, process.name), process.steps_done)
        yield _Sample("failures_total", (process.role, process.name), process.failures)


def serve(store: Store, settings: Settings, host: str, port: int) -> None:
    """Serve /metrics from a thread, for as long as the process lasts."""
    registry = CollectorRegistry()
    registry.register(_StoreCollector(store, settings))
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
