"""Engines that can be killed or frozen at every commit boundary and around every provider request."""

from collections import Counter
from contextlib import contextmanager, suppress

import pytest
from sqlalchemy import select

from batchkit.engine.core import Engine
from batchkit.store import ids, studies, tables, transitions
from batchkit.store.database import Store


class Killed(BaseException):
    pass


class MortalStore(Store):
    """Once its process is dead it refuses everything, so that no clean-up code gets to run."""

    dead = False

    def at(self, point):
        """Called at each point where a process may die."""

    def _live(self, point=None):
        if point and not self.dead:
            self.at(point)
        if self.dead:
            raise Killed

    @contextmanager
    def read(self):
        self._live()
        with super().read() as tx:
            yield tx

    @contextmanager
    def write(self, study_id=None):
        self._live()
        with super().write(study_id) as tx:
            yield tx
            self._live("before commit")
        self._live("after commit")


def mortal(lab, name):
    return Engine(MortalStore(lab.settings.database_url, lab.clock), lab.settings, owner=name)


def attempt(action):
    with suppress(Killed):
        action()


TOOL = """
    import pathlib, time, uuid
    def draw(arguments):
        folder = pathlib.Path({folder!r})
        mood = (folder / "mood").read_text()
        time.sleep(60 if mood == "hangs" else 0)
        assert mood != "raises"
        with (folder / "drawn").open("a") as log:
            print(result := uuid.uuid4().hex, file=log)
        return result
"""


def python_tool(lab):
    """The grid's keys for a tool whose every result is new, and which the simulator calls whenever it may."""
    lab.write(TOOL.format(folder=str(lab.folder)), "tool.py")
    lab.write("works", "mood")
    lab.sim.config.tool_call_rate = 1
    return {"tools": {"draw": {"description": "Draws a lot.", "python": "tool.py:draw"}}, "tool_rounds": 1}


def audit_tools(lab, study, entries):
    """No model was ever sent a result other than the one that is stored. Returns the stored results."""
    with lab.store.read() as tx:
        own = tables.tool_results.c.call_id.between(*ids.calls(study.id))
        stored = {row.text for row in tx.all(select(tables.tool_results).where(own))}
    sent = [text for entry in entries for role, text in entry.messages if role == "tool"]
    assert sent
    assert all(any(result in text for result in stored) for text in sent)
    return stored


def audit(lab, study, entries):
    """Checks a study against what the provider billed for it. Returns the live replies that a kill cut off."""
    with lab.store.read() as tx:
        own = tables.attempts.c.call_id.between(*ids.calls(study.id))
        attempts = tx.all(select(tables.attempts, tables.batches.c.tier).join(
            tables.batches, tables.batches.c.id == tables.attempts.c.batch_id).where(own))  # fmt: skip
        replies = tx.all(select(tables.replies).where(tables.replies.c.call_id.between(*ids.calls(study.id))))
        links = select(tables.nodes.c.id, tables.nodes.c.replaced_id).where(tables.nodes.c.replaced_id.is_not(None))
        replacing = {node_id for link in tx.all(links) for node_id in link}
    bought = [row for row in attempts if row.outcome in ("ok", "duplicate")]
    answers = Counter(entry.response_id for entry in entries)  # One response may hold several.
    answered = [row for row in attempts if row.raw and "fewer answers" not in (row.error or "")]
    kept = {key: rows for key in answers if (rows := [row for row in answered if f'"{key}"'.encode() in row.raw])}
    lost = [entry for entry in entries if entry.response_id not in kept]
    assert all(len(rows) == answers[key] for key, rows in kept.items()), "a reply was stored twice, or left out"
    assert set(bought) <= set().union(*kept.values()), "a reply was stored that was never billed"
    assert [entry for entry in lost if entry.batch_id] == [], "a batch's reply was lost"

    # Only a live call that was cut off may be paid for again, and then the store says that its cost is unknown.
    assert len(lost) <= sum(row.outcome == "unknown" and row.tier != "batch" for row in attempts)
    in_batches = Counter((row.call_id, row.step) for row in bought if row.tier == "batch")
    assert set(in_batches.values()) <= {1}, "a call was billed in two batches"
    standing = sorted((row.call_id, row.step) for row in bought if row.outcome == "ok")
    paid = {(row.batch_id, row.text) for row in replies if (row.call_id, row.step) in standing}
    taken_over = [
        row for row in replies if ids.node_of(row.call_id) in replacing and (row.call_id, row.step) not in standing
    ]
    assert all((row.batch_id, row.text) in paid for row in taken_over), "a reply came from nowhere"
    assert standing == sorted((row.call_id, row.step) for row in replies if row.batch_id and row not in taken_over)
    status = study.status()
    priced = {key for key, rows in kept.items() if rows[0].cost_usd is not None}
    costed = sum(entry.cost_usd for entry in entries if entry.response_id in priced)
    assert status["known_cost_usd"] == pytest.approx(costed)
    assert costed + status["uncertain_usd"] >= sum(entry.cost_usd for entry in entries) - 1e-12

    with lab.store.write(study.id) as tx:
        counted = sorted(studies.counts(tx, study.id))
        transitions.recount(tx, study.id)
        assert counted == sorted(studies.counts(tx, study.id))
    return lost
