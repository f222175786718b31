"""Stored readings are a cache: they spare reading a reply twice, and no result depends on them."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import delete, func, select, update

from batchkit.measures import cache, rules
from batchkit.store import frames
from batchkit.store.tables import readings
from tests.lab import MODELS, ladder

RATING = {"number": {"min": 1, "max": 7}}


def echo(prompt):
    return prompt.messages[-1][1]


def grid(**more):
    """The ratings 2, 4 and 9, of which the last is out of range."""
    turns = [{"user": "{{ said }}"}]
    base = ladder(replicates=1, factors={"said": ["2", "4", "9"]}, measures={"rating": RATING})
    return base | {"turns": turns, "analyses": {"all": {"mean": "rating"}}} | more


def mean(study):
    (row,) = study.report()["analyses"][0]["rows"]
    return row["estimate"], row["n"]


def run(lab, statement):
    with lab.store.write() as tx:
        tx.run(statement)


def blocks(lab, *conditions):
    with lab.store.read() as tx:
        return tx.scalar(select(func.count()).select_from(readings).where(*conditions))


@pytest.fixture
def read(monkeypatch):
    """The replies that a rule has read since this list was last cleared."""
    replies, apply = [], rules.Reader.read

    def noting(reader, said):
        replies.append(said.reply)
        return apply(reader, said)

    monkeypatch.setattr(rules.Reader, "read", noting)
    return replies


def test_a_revision_takes_over_the_places_of_the_last_only_if_they_are_the_same(each_lab, monkeypatch):
    each_lab.sim.config.reply = echo
    asked, places_of = [], frames.places_of
    monkeypatch.setattr(frames, "places_of", lambda tx, cells: asked.append(cells) or places_of(tx, cells))
    assert mean(each_lab.run(grid())) == (3, 2)
    assert mean(each_lab.run(grid(analyses={"twice": {"mean": "rating * 2"}}))) == (6, 2)
    assert len(asked) == 1
    assert mean(each_lab.run(grid(factors={"said": ["2", "4", "6"]}))) == (4, 3)
    assert mean(each_lab.run(grid(factors={"said": ["2", "4", "6"]}, turns=[{"user": "{{ said }}"}] * 2))) == (4, 6)
    assert len(asked) == 3


def test_a_later_report_loads_neither_the_engine_nor_the_price_list(lab):
    lab.sim.config.reply = echo
    study = lab.run(grid(factors={"said": ["Hard to say."]}))
    (note,) = [note for note in study.report()["notes"] if "for about $" in note]
    code = "import batchkit, sys; print(batchkit.Workspace().study(sys.argv[1]).report()['notes'], *sys.modules)"
    environ = os.environ | {"BATCHKIT_DATABASE_URL": str(lab.store.url)}
    printed = subprocess.check_output([sys.executable, "-c", code, study.name], env=environ, text=True)
    assert note.rpartition("`")[2] in printed
    assert {"genai_prices", "scipy", "batchkit.engine", "batchkit.providers.clients"}.isdisjoint(printed.split())


def test_a_reply_is_read_once_by_each_rule(each_lab, read):
    lab = each_lab
    lab.sim.config.reply = echo
    study = lab.run(grid())
    assert mean(study) == mean(study) == (3, 2)
    assert study.count("rating > 3") == 1
    assert [row["value"] for row in lab.rows(study, "measures")] == [2, 4, None]
    assert sorted(read) == ["2", "4", "9"]

    read.clear()
    study = lab.run(grid(factors={"said": ["2", "4", "9", "6"]}))
    assert (mean(study), read) == ((4, 3), ["6"])

    read.clear()
    study = lab.run(grid(measures={"rating": {"number": {"min": 1, "max": 10}}}))
    assert (mean(study), len(read)) == ((5, 3), 3)
    assert study.report(revision=1)["analyses"][0]["rows"][0]["estimate"] == 3


def test_a_rule_that_changes_with_a_levels_variable_reads_again(lab):
    lab.sim.config.reply = lambda prompt: "Tom and Tom met Liz."
    counts = []
    for name in ("Tom", "Liz"):
        measures = {"rating": {"count": "{{ said.name }}"}}
        counts.append(mean(lab.run(grid(factors={"said": {"hello": {"name": name}}}, measures=measures))))
    assert (counts, lab.sim.ledger.requests) == ([(2, 1), (1, 1)], 1)


@pytest.mark.parametrize("statement", [delete(readings), update(readings).values(data=b"damaged")])
def test_deleting_or_damaging_them_loses_nothing(each_lab, read, statement):
    each_lab.sim.config.reply = echo
    study = each_lab.run(grid())
    assert mean(study) == (3, 2)
    stored = blocks(each_lab)
    run(each_lab, statement)
    assert mean(study) == mean(study) == (3, 2)
    assert (len(read), blocks(each_lab)) == (6, stored)


def test_those_of_other_readers_are_replaced(lab, read, monkeypatch):
    lab.sim.config.reply = echo
    study = lab.run(grid())
    mean(study)
    stored = blocks(lab)
    monkeypatch.setattr(cache, "READER_VERSION", cache.READER_VERSION + 1)
    assert mean(study) == mean(study) == (3, 2)
    assert (len(read), blocks(lab)) == (6, stored)


def test_a_busy_store_still_reports(lab):
    lab.sim.config.reply = echo
    study = lab.run(grid())
    with closing(sqlite3.connect(lab.folder / "store.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert mean(study) == (3, 2)
    assert blocks(lab) == 0


def test_reading_a_study_at_every_step_leaves_the_figures_of_reading_it_once(lab, monkeypatch):
    """The judge's first answers cannot be read, so none may be kept as its verdict."""
    asked = set()
    monkeypatch.setattr(cache, "_MOST_SMALL_BLOCKS", 1)

    def reply(prompt):
        text = prompt.messages[0][1]
        if not text.startswith("Judge"):
            return str(len(prompt.messages))
        if text not in asked:
            asked.add(text)
            return "Hmm."
        return '{"answer": true}'

    lab.sim.config.reply = reply
    judge = {"models": [MODELS["openai"]], "prompt": "Judge {{ reply }}", "answer": "boolean"}
    measures = {"length": {"number": {}}, "fine": {"judge": judge}}
    analyses = {"length": {"mean": "length"}, "fine": {"rate": "fine"}}
    study = lab.submit(ladder(turns=5, replicates=1, measures=measures, analyses=analyses))
    lab.drive(until=lambda: study.count("length > 0 and fine") < 0)
    rows = [table["rows"][0] for table in study.report()["analyses"]]
    assert [(row["estimate"], row["n"], row["missing"]) for row in rows] == [(5, 5, {}), (1, 5, {})]
    assert len(asked) == 5
    assert blocks(lab, readings.c.rule.startswith("number")) <= 3  # Small blocks were merged.


def test_a_function_that_is_edited_reads_again(lab):
    lab.sim.config.reply = echo
    path = {
        "PYTHONPATH": f"{lab.folder}:{lab.process_environment().get('PYTHONPATH', '')}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    lab.install_function("scaled", "def measure(reply, **_):\n    return int(reply)")
    lab.cli("submit", lab.write(grid(measures={"rating": {"python": "scaled"}})), "--yes", **path)
    assert "5.00" in lab.cli("report", "study", **path).stdout
    lab.install_function("scaled", "def measure(reply, **_):\n    return 10 * int(reply)")
    assert "50.00" in lab.cli("report", "study", **path).stdout
