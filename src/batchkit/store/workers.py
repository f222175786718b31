"""The cluster's processes, and the runners that work without one."""

from dataclasses import asdict

from sqlalchemy import delete, select, update

from batchkit.domain.steps import ClusterProcess
from batchkit.store.tables import workers
from batchkit.store.transaction import Tx

KEEP_DEAD_SECONDS = 86400.0  # How long a process that died stays on record.


def report(tx: Tx, process: ClusterProcess) -> None:
    values = asdict(process)
    tx.run(tx.upsert(workers).values(values).on_conflict_do_update(index_elements=["name"], set_=values))


def every(tx: Tx) -> list[ClusterProcess]:
    """The schedulers and the workers."""
    query = select(workers).where(workers.c.role != "runner").order_by(workers.c.role, workers.c.started_at)
    return [ClusterProcess(**row._asdict()) for row in tx.all(query)]


def runners(tx: Tx, study_id: int) -> list[ClusterProcess]:
    """The runners that have taken a study up and not finished it, whether or not they are alive."""
    found = [ClusterProcess(**row._asdict()) for row in tx.all(select(workers).where(workers.c.role == "runner"))]
    return [runner for runner in found if str(study_id) in runner.serves]


def alive(tx: Tx) -> list[ClusterProcess]:
    """The processes that have been heard from lately."""
    return [process for process in every(tx) if process.alive_until > tx.now]


def lock(tx: Tx, name: str) -> None:
    """Lock one process's row until the transaction ends."""
    tx.run(select(workers.c.name).where(workers.c.name == name).with_for_update())


def lock_living(tx: Tx) -> list[ClusterProcess]:
    """Lock the rows of the living workers until the transaction ends, and return them as they then are."""
    living = select(workers).where(workers.c.role == "worker", workers.c.alive_until > tx.now)
    return [ClusterProcess(**row._asdict()) for row in tx.all(living.order_by(workers.c.name).with_for_update())]


def set_serves(tx: Tx, name: str, serves: list[str]) -> None:
    tx.run(update(workers).where(workers.c.name == name).values(serves=serves))


def leave(tx: Tx, name: str) -> None:
    tx.run(delete(workers).where(workers.c.name == name))


def forget(tx: Tx, dead_before: float) -> None:
    tx.run(delete(workers).where(workers.c.alive_until < dead_before))
