"""What all processes have asked of one endpoint's server. An address here has no slash at its end."""

from sqlalchemy import Executable, and_, bindparam, select, text, update

from batchkit.domain.states import BatchState
from batchkit.store import tables
from batchkit.store.tables import batches, lanes, servers, steps, studies
from batchkit.store.transaction import Among, Tx

_ITS_SENDER = and_(steps.c.kind == "send", steps.c.target == batches.c.lane_id)
_LIVE_CALLS = (
    select(batches.c.id, batches.c.lane_id)
    .select_from(batches.join(lanes).join(studies, studies.c.id == lanes.c.study_id).join(steps, _ITS_SENDER))
    .where(text(tables.OPEN), batches.c.state == BatchState.LIVE, ~studies.c.simulated)
    .where(steps.c.owner.is_not(None), steps.c.lease_until > bindparam("now"))
)
_LOCK = text(
    "INSERT INTO servers (address, next_call_at) VALUES (:address, 0) "
    "ON CONFLICT (address) DO UPDATE SET address = excluded.address"
)


def lock(tx: Tx, address: str) -> None:
    """Keep other processes from starting calls there until the transaction ends."""
    tx.run(_LOCK, {"address": address})


def next_call_at(tx: Tx, address: str) -> float:
    return float(tx.scalar(select(servers.c.next_call_at).where(servers.c.address == address)) or 0)


def set_next_call_at(tx: Tx, address: str, at: float) -> None:
    tx.run(update(servers).where(servers.c.address == address).values(next_call_at=at))


def live_calls(tx: Tx, address: str) -> set[int]:
    """The open live calls, by batch. Those of a process that has died stop counting when its lease runs out."""
    found = list(tx.wide(_LIVE_CALLS, now=tx.now))
    endpoints = tx.run_about(_select_endpoints, {lane_id for _, lane_id in found})
    there = {lane.id for lane in endpoints if lane.endpoint and lane.endpoint["base_url"].rstrip("/") == address}
    return {batch_id for batch_id, lane_id in found if lane_id in there}


def _select_endpoints(among: Among) -> Executable:
    return select(lanes.c.id, lanes.c.endpoint).where(among(lanes.c.id))
