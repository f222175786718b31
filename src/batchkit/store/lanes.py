"""Lanes: whether each may send, and what it has learnt."""

from dataclasses import asdict

from sqlalchemy import bindparam, select, update

from batchkit.domain.lanes import CacheHits, Lane, LaneTotals, Pace, Queue, Sharing
from batchkit.domain.requests import Dialect
from batchkit.store import rows
from batchkit.store.tables import lanes
from batchkit.store.transaction import Row, Tx

_OF_STUDY = select(lanes).where(lanes.c.study_id == bindparam("study")).order_by(lanes.c.id)


def _record(row: Row) -> Lane:
    return Lane(
        id=row.id,
        study_id=row.study_id,
        provider=row.provider,
        model=row.model,
        api=row.api,
        endpoint=row.endpoint,
        price=row.price,
        live=row.live,
        account=row.account,
        served_model=row.served_model,
        dialect=Dialect(**row.dialect or {}),
        paused=row.paused,
        waiting=row.waiting,
        strikes=row.strikes,
        refusals=row.refusals,
        not_before=row.not_before,
        held_since=row.held_since,
        queue=Queue(row.queue_limit, row.queue_ceiling),
        batch_calls=row.batch_calls,
        live_width=row.live_width,
        live_seconds=row.live_seconds,
        excess_usd=row.excess_usd,
        pace=Pace(row.typical_seconds, row.stall_doublings),
        cache_hits=CacheHits(row.cache_offered, row.cache_hit),
        shared_hits={
            "prefix": CacheHits(row.prefix_offered, row.prefix_hit),
            "sample": CacheHits(row.sample_offered, row.sample_hit),
        },
        trials={"prefix": row.prefix_trial, "sample": row.sample_trial},
        batches=row.batches,
        totals=LaneTotals(
            cost_usd=row.cost_usd,
            unpriced=row.unpriced,
            saved_batching_usd=row.saved_batching_usd,
            saved_caching_usd=row.saved_caching_usd,
            saved_sharing_usd=row.saved_sharing_usd,
            history_dropped=row.history_dropped,
        ),
    )


def get(tx: Tx, lane_id: int) -> Lane:
    return _record(rows.get(tx, lanes, lane_id))


def of_study(tx: Tx, study_id: int) -> list[Lane]:
    return [_record(row) for row in tx.all(_OF_STUDY, study=study_id)]


def set_account(tx: Tx, lane_id: int, fingerprint: str | None) -> None:
    rows.change(tx, lanes, lane_id, account=fingerprint)


# Whether a lane may send.


def pause(tx: Tx, lane_id: int, message: str) -> None:
    rows.change(tx, lanes, lane_id, paused=message)


def pause_provider(tx: Tx, study_id: int, provider: str, message: str) -> None:
    tx.run(update(lanes).where(lanes.c.study_id == study_id, lanes.c.provider == provider).values(paused=message))


def restart_all(tx: Tx, study_id: int) -> None:
    """Lift every pause of a study's lanes, and forget their setbacks."""
    tx.run(update(lanes).where(lanes.c.study_id == study_id).values(paused=None, waiting=None, strikes=0, refusals=0))
    end_waits(tx, study_id)


def end_waits(tx: Tx, study_id: int) -> None:
    tx.run(update(lanes).where(lanes.c.study_id == study_id).values(not_before=0, held_since=None))


def back_off(tx: Tx, lane_id: int, until: float, reason: str, *, refused: bool) -> None:
    """Count a setback, and send nothing before `until`."""
    counted = rows.increased(strikes=1, refusals=int(refused))
    rows.change(tx, lanes, lane_id, not_before=until, waiting=reason, **counted)


def delay(tx: Tx, lane_id: int, until: float) -> None:
    """Send nothing before `until`, though nothing is wrong."""
    rows.change(tx, lanes, lane_id, not_before=until)


def count_refusal(tx: Tx, lane_id: int) -> None:
    rows.increase(tx, lanes, lane_id, refusals=1)


def forget_setbacks(tx: Tx, lane_id: int) -> None:
    rows.change(tx, lanes, lane_id, strikes=0, refusals=0)


def set_waiting(tx: Tx, lane_id: int, reason: str | None) -> None:
    rows.change(tx, lanes, lane_id, waiting=reason)


def clear_waiting_unless_backed_off(tx: Tx, lane_id: int) -> None:
    rows.change(tx, lanes, lane_id, lanes.c.not_before <= tx.now, waiting=None)


def start_holding(tx: Tx, lane_id: int) -> None:
    rows.change(tx, lanes, lane_id, held_since=tx.now)


def stop_holding(tx: Tx, lane_id: int) -> None:
    rows.change(tx, lanes, lane_id, held_since=None, waiting=None)


# What a lane has learnt.


def set_dialect(tx: Tx, lane_id: int, dialect: Dialect) -> None:
    rows.change(tx, lanes, lane_id, dialect=dialect._asdict())


def set_queue(tx: Tx, lane_id: int, queue: Queue) -> None:
    rows.change(tx, lanes, lane_id, queue_limit=queue.limit, queue_ceiling=queue.ceiling)


def set_batch_calls(tx: Tx, lane_id: int, most: int | None) -> None:
    rows.change(tx, lanes, lane_id, batch_calls=most)


def set_live_width(tx: Tx, lane_id: int, width: int) -> None:
    rows.change(tx, lanes, lane_id, live_width=width)


def live_calls_answered(tx: Tx, lane_id: int, typical_seconds: float) -> None:
    rows.change(tx, lanes, lane_id, live_seconds=typical_seconds, waiting=None)


def raise_excess(tx: Tx, lane_id: int, usd: float) -> None:
    rows.change(tx, lanes, lane_id, lanes.c.excess_usd < usd, excess_usd=usd)


def batch_ended(tx: Tx, lane_id: int, pace: Pace) -> None:
    rows.change(tx, lanes, lane_id, waiting=None, **pace._asdict())


# What a lane has bought.


def count_batch(tx: Tx, lane_id: int) -> None:
    rows.increase(tx, lanes, lane_id, batches=1)


def add_cost(tx: Tx, lane_id: int, usd: float) -> None:
    rows.increase(tx, lanes, lane_id, cost_usd=usd)


def set_shared_hits(tx: Tx, lane_id: int, sharing: Sharing, hits: CacheHits) -> None:
    rows.change(tx, lanes, lane_id, **{f"{sharing}_offered": hits.offered, f"{sharing}_hit": hits.hit})


def set_trial(tx: Tx, lane_id: int, sharing: Sharing, label: str) -> None:
    rows.change(tx, lanes, lane_id, **{f"{sharing}_trial": label})


def add_replies(tx: Tx, lane_id: int, bought: LaneTotals, served_model: str | None, cache_hits: CacheHits) -> None:
    """Add what some replies cost. They show that the lane works, so its setbacks are forgotten."""
    rows.change(
        tx,
        lanes,
        lane_id,
        strikes=0,
        refusals=0,
        served_model=served_model,
        cache_offered=cache_hits.offered,
        cache_hit=cache_hits.hit,
        **rows.increased(**asdict(bought)),
    )
