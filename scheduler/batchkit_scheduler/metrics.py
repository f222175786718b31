"""Prometheus metrics. Each scrape reads the store, so any scheduler gives the figures of the whole cluster."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from batchkit.cluster import health
from batchkit.engine.status import status
from batchkit.errors import InputError, StoreError
from batchkit.settings import Settings
from batchkit.store import steps, studies, workers
from batchkit.store.database import Store
from batchkit.store.transaction import Tx

_METRICS = {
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
    "due_steps": ("Steps that wait for a worker.", ("needs",)),
    "oldest_due_step_seconds": ("How long the oldest of them has waited.", ("needs",)),
    "processes": ("Processes that are alive.", ("role",)),
    "steps_total": ("Steps that a worker has finished, or a scheduler has queued.", ("role", "name")),
    "failures_total": ("Steps or passes that ended in an error.", ("role", "name")),
}
Sample = tuple[str, tuple[str, ...], float]


class _StoreCollector(Collector):
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings

    def collect(self) -> Iterator[Metric]:
        try:
            with self.store.read() as tx:
                samples = [("store_up", (), 1.0), *_of_studies(tx), *_of_cluster(tx, self.settings)]
        except StoreError:
            samples = [("store_up", (), 0.0)]
        for name, (meaning, labels) in _METRICS.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"batchkit_{name}", meaning, labels=labels)
            for _, values, figure in (sample for sample in samples if sample[0] == name):
                family.add_metric(values, figure)
            yield family


def _of_studies(tx: Tx) -> Iterator[Sample]:
    unanswered = workers.unanswered(tx)
    for study in studies.every(tx):
        report, name = status(tx, study), study.name
        yield "study_state", (name, report["state"]), 1
        yield from (("calls", (name, state), count) for state, count in report["calls"].items() if state != "total")
        yield "open_batches", (name,), len(report["batches"])
        if report["batches"]:
            yield "oldest_batch_age_seconds", (name,), max(batch["age_seconds"] for batch in report["batches"])
        yield "retries_total", (name,), unanswered.get(study.id, 0)
        yield "spent_usd", (name, str(study.simulated).lower()), report["known_cost_usd"]
        yield "unpriced_replies", (name,), report["unpriced_replies"]
        yield "reserved_usd", (name,), report["reserved_usd"] + report["uncertain_usd"]
        if study.budget_usd is not None:
            yield "budget_usd", (name,), study.budget_usd


def _of_cluster(tx: Tx, settings: Settings) -> Iterator[Sample]:
    pending, alive = steps.pending(tx), steps.alive(tx)
    yield "alarms", (), len(health.alarms(tx, settings))
    due = Counter(step.needs for step in pending if step.due)
    for needs, seconds in health.waits(pending, tx.now).items():
        yield "due_steps", (needs,), due[needs]
        yield "oldest_due_step_seconds", (needs,), seconds
    for role in ("scheduler", "worker"):
        yield "processes", (role,), sum(process.role == role for process in alive)
    for process in alive:
        yield "steps_total", (process.role, process.name), process.steps_done
        yield "failures_total", (process.role, process.name), process.failures


def listen(store: Store, settings: Settings, host: str, port: int) -> None:
    """Serve /metrics from a thread, for as long as the process lasts."""
    registry = CollectorRegistry()
    registry.register(_StoreCollector(store, settings))
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
