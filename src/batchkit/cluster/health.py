"""Who is alive, and whether work is moving. A process that answers but gets nothing done is not healthy."""

from collections.abc import Iterator, Sequence

from batchkit.jsonio import Json
from batchkit.settings import Settings
from batchkit.store import steps, studies, workers
from batchkit.store.transaction import Row, Tx
from batchkit.units import duration


def patience(settings: Settings) -> float:
    """How long work may stand still before that is an alarm. It outlasts the takeover of a dead worker's steps."""
    return max(10 * settings.poll_seconds, 2 * settings.lease_seconds)


def waits(pending: Sequence[Row], now: float) -> dict[str, float]:
    """For each need, how long its oldest due step has waited."""
    due = sorted((step for step in pending if step.due), key=steps.due_since, reverse=True)
    return {step.needs: now - steps.due_since(step) for step in due}


def processes(tx: Tx, settings: Settings) -> list[Json]:
    """What `batchkit workers` shows."""
    pending, names = steps.pending(tx), {study.id: study.name for study in studies.every(tx)}
    waited = waits(pending, tx.now)
    return [
        {
            "name": row.name,
            "role": row.role,
            "alive": row.alive_until > tx.now,
            "serves": row.serves,
            "started_at": row.started_at,
            "progress_at": row.progress_at,
            "steps_done": row.steps_done,
            "failures": row.failures,
            "last_error": row.last_error,
            "problem": _problem(row, waited, tx.now, patience(settings)),
            "steps": [
                {"id": step.id, "kind": step.kind, "target": step.target, "study": names.get(step.study_id)}
                for step in pending
                if step.owner == row.name
            ],
        }
        for row in workers.every(tx)
    ]


def _problem(process: Row, waited: dict[str, float], now: float, limit: float) -> str | None:
    if process.alive_until <= now:
        return None
    idle = now - (process.progress_at or process.started_at)
    if idle > limit and process.role == "scheduler":
        return f"It has not completed a pass for {duration(idle)}."
    if idle > limit and any(waited.get(need, 0) > limit for need in process.serves):
        return f"It has finished no step for {duration(idle)}, though steps that it serves are due."
    trouble: str | None = process.trouble
    return trouble


def alarms(tx: Tx, settings: Settings, host: str | None = None) -> list[str]:
    """What is wrong with the cluster, or only with the processes on one host."""
    alive = [process for process in processes(tx, settings) if process["alive"]]
    if host is None:
        general = list(_of_cluster(alive, waits(steps.pending(tx), tx.now), patience(settings)))
    else:
        alive = [process for process in alive if process["name"].startswith(f"{host}/")]
        general = [] if alive else [f"No scheduler or worker is alive on {host}."]
    return general + [f"The {p['role']} {p['name']}: {p['problem']}" for p in alive if p["problem"]]


def _of_cluster(alive: list[Json], waited: dict[str, float], limit: float) -> Iterator[str]:
    for role in ("scheduler", "worker"):
        if not any(process["role"] == role for process in alive):
            yield f"No {role} is alive."
    served = {need for process in alive for need in process["serves"]}
    for need, seconds in sorted(waited.items()):
        # Without a simulator in the cluster, a rehearsal belongs to the laptop that began it.
        if seconds > limit and (need in served or need != steps.SIMULATOR):
            cause = "" if need in served else ", and no worker that is alive serves it"
            yield f"A step that needs `{need}` has been due for {duration(seconds)}{cause}."
