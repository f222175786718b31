"""A store that the released code wrote opens whole, and nothing in it is bought again. These tests stay for good.

Its study is in `study/`. The first revision is finished and rated. The second has a batch in flight at each provider,
and one more at Anthropic whose create was never answered.
"""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from sqlalchemy import text

from tests.lab import Lab
from tests.released import stored
from tests.released.replies import reply

FIRST, SECOND = stored.HERE / "study/first.yaml", stored.HERE / "study/second.yaml"
DAY = 86_400
SIMULATED_MASS = ("mass", "mass_a_first", "mass_a_second")  # Of a new reply, these are the simulator's choice.


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, sim, tmp_path):
    """A lab on the released store, a day after its last write; its study; and what the released code said of it."""
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else f"sqlite:///{tmp_path / 'store.db'}"
    sim.config.reply = reply
    saved = stored.restore(request.param, url, sim)
    lab = Lab(sim, url, tmp_path)
    lab.clock.time = saved["time"] + DAY
    yield lab, lab.workspace.study("released"), saved
    lab.store.close()


def assert_same_rows(rows, released_rows, ignored=()):
    """Compare the columns that the released code had. Later versions may add more."""
    assert released_rows
    assert len(rows) == len(released_rows)
    for row, released_row in zip(rows, released_rows, strict=True):
        expected = {column: value for column, value in released_row.items() if column not in ignored}
        assert {column: row[column] for column in expected} == pytest.approx(expected)


def test_it_opens_whole(released):
    lab, study, saved = released
    for revision, tables in saved["exports"].items():
        for table, rows in tables.items():
            assert_same_rows(lab.rows(study, table, revision=int(revision)), rows)

    status, before = study.status(), saved["status"]
    for name in ("state", "revision", "conversations", "budget_usd", "cost_usd", "reserved_usd"):
        assert status[name] == pytest.approx(before[name])
    assert before["calls"].items() <= status["calls"].items()
    assert [batch["state"] for batch in status["batches"]] == [batch["state"] for batch in before["batches"]]


def test_a_budget_would_admit_no_turn_of_it_before_the_turn_that_it_follows(released):
    lab, _, _ = released
    query = text(
        "SELECT calls.rank - earlier.rank FROM calls JOIN nodes ON nodes.id = calls.node_id "
        "JOIN calls earlier ON earlier.node_id = nodes.parent_id AND earlier.replicate = calls.replicate"
    )
    with lab.store.read() as tx:
        gaps = tx.run(query).scalars().all()
    assert min(gaps) == 0


def test_resuming_it_collects_the_batches_in_flight_and_buys_only_the_rest(released):
    lab, study, saved = released
    assert lab.sim.ledger.requests == saved["status"]["calls"]["in_flight"]

    study.resume()
    lab.drive()

    assert_finished_as_released(lab, study, saved)
    assert [file.name for file in lab.sim.files if file.uploaded] == []


def test_submitting_its_grid_again_buys_nothing_again(released):
    lab, study, saved = released
    calls = saved["status"]["calls"]
    plan = lab.plan(SECOND)
    assert (plan.revision, plan.in_flight_calls, plan.abandoned_calls) == (2, calls["in_flight"], 0)
    assert plan.stored_calls == calls["done"]

    lab.run(SECOND)
    assert_finished_as_released(lab, study, saved)

    billed = lab.sim.ledger.requests
    for grid in (SECOND, FIRST):
        assert lab.plan(grid).new_calls == 0
        assert lab.run(grid).status()["state"] == "done"
    assert lab.sim.ledger.requests == billed


def assert_finished_as_released(lab, study, saved):
    """The study has the results that the released code came to, and only what the store lacked was billed."""
    status = study.status()
    assert (status["state"], status["failures"], status["uncertain_usd"]) == ("done", [], 0)
    for table in ("turns", "probes", "measures", "comparisons"):
        assert_same_rows(lab.rows(study, table), saved["finished"][table], ignored=SIMULATED_MASS)

    stored_before = answered(saved["exports"]["2"]["calls"])
    needed = answered(saved["finished"]["calls"])
    assert answered(lab.rows(study, "calls")) == needed
    assert lab.sim.ledger.requests == needed.total() - stored_before.total()
    assert status["cost_usd"] == pytest.approx(saved["status"]["cost_usd"] + lab.sim.ledger.cost_usd)


def answered(attempts):
    return Counter((row["call"], row["step"]) for row in attempts if row["outcome"] == "ok")


@pytest.mark.parametrize("rated_on", [1, 2])
def test_its_ratings_stay_with_the_scale_that_they_were_given_on(sim, tmp_path, rated_on):
    """The release kept no question with a rating. Here the scale changed in revision 2, after or before the rating."""
    url = f"sqlite:///{tmp_path / 'store.db'}"
    stored.restore("sqlite", url, sim)
    with closing(sqlite3.connect(tmp_path / "store.db")) as database, database:
        rescale = "UPDATE revisions SET grid = json_set(grid, '$.measures.warmth.rated.max', 10) WHERE number = 2"
        database.execute(rescale)
        (since,) = database.execute("SELECT created_at FROM revisions WHERE number = ?", [rated_on]).fetchone()
        database.execute("UPDATE revisions SET created_at = created_at + 60 WHERE number > ?", [rated_on])
        database.execute("UPDATE ratings SET rated_at = ? WHERE value IS NOT NULL", [since + 1])
    lab = Lab(sim, url, tmp_path)
    study = lab.workspace.study("released")

    def given(revision):
        rows = lab.rows(study, "measures", revision=revision)
        return sum(row["measure"] == "warmth" and row["value"] is not None for row in rows)

    assert [given(1) > 0, given(2) > 0] == [rated_on == 1, rated_on == 2]
    lab.store.close()
