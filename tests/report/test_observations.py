"""What counts as one observation, and that no figure depends on how a study is cut into chunks."""

import pytest

from batchkit.measures import cache, conversations, scorer
from tests.lab import MODELS, ladder

ARMS = {"branch": "arm", "arms": {"a": [], "b": [], "c": []}}


def echo(prompt):
    return prompt.messages[-1][1]


def figures(study):
    return [(table["rows"][0]["estimate"], table["rows"][0]["n"]) for table in study.report()["analyses"]]


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ("{{ {'a': '1', 'b': '1.', 'c': '7'}[arm] }}", (3, 12)),  # Three probes, of which two give the same value.
        ("4", (4, 4)),  # One probe, which the three arms share.
    ],
)
def test_arms_that_share_a_turn_have_an_observation_for_each_call_that_is_read(lab, wording, expected):
    lab.sim.config.reply = echo
    grid = ladder(replicates=4) | {"turns": [{"user": "Hello."}, ARMS]}
    grid["probes"] = {"mood": {"user": wording}}
    grid["measures"] = {"felt": {"of": "mood", "number": {}}, "same": {"value": "felt + 0"}, "final": {"last": "felt"}}
    grid["analyses"] = {name: {"mean": name} for name in grid["measures"]}
    assert figures(lab.run(grid)) == [expected] * 3


def test_a_shared_turn_that_each_arm_reads_by_its_own_rule_counts_for_each(lab):
    lab.sim.config.reply = lambda prompt: "a b c c c c c c c"
    grid = ladder(replicates=4, measures={"own": {"count": "{{ arm }}"}}, analyses={"own": {"mean": "own"}})
    assert figures(lab.run(grid | {"turns": [{"user": "Hello."}, ARMS]})) == [(3, 12)]


def test_no_result_depends_on_the_size_of_chunks(lab, monkeypatch):
    arms = {"branch": "arm", "arms": {"kind": [{"user": "Thanks."}], "rude": [{"user": "Bad."}]}}
    judge = {"models": [MODELS["openai"]], "prompt": "Warm? {{ reply }}", "answer": "boolean"}
    grid = ladder(replicates=2, factors={"topic": ["tides"]})
    grid["turns"] = [{"user": "Rate {{ topic }} from 1 to 7."}, arms]
    grid["measures"] = {"rating": {"number": {}}, "warm": {"judge": judge}, "ever_warm": {"ever": "warm"}}
    grid["comparisons"] = {
        "better": {"among": "arm", "judges": [MODELS["openai"]], "prompt": "{{ a }} {{ b }} A or B?"}
    }
    study = lab.run(grid)

    def results():
        tables = [lab.rows(study, name) for name in ("turns", "chats", "measures", "comparisons")]
        report = study.report()
        return report["analyses"], report["quality"], list(study.transcripts()), tables

    for name in ("_CELLS", "_FIRST_STREAMED_CELLS", "_CALLS", "_FIRST_STREAMED_CALLS", "_MOST_STREAMED_CALLS"):
        monkeypatch.setattr(scorer, name, 1)
    monkeypatch.setattr(scorer, "_FEWEST_CONVERSATIONS", 1)
    monkeypatch.setattr(conversations, "_CALLS_IN_A_PART", 1)
    monkeypatch.setattr(cache, "_BLOCK", 2)
    in_pieces = results()
    monkeypatch.undo()
    assert results() == in_pieces
    assert [len(rows) for rows in in_pieces[-1]] == [8, 4, 20, 2]


def test_rows_by_a_column_of_numbers_are_in_their_order(lab):
    lab.write("id,dose\na,10\nb,2\nc,none\nd,-1\ne,2.5\n", "items.csv")
    grid = ladder(turns=1, replicates=1, factors={"item": "items.csv"}, measures={"a": {"count": ["a"]}})
    (table,) = lab.run(grid | {"analyses": {"a": {"mean": "a", "by": ["item.dose"]}}}).report()["analyses"]
    assert [row["group"]["item.dose"] for row in table["rows"]] == ["-1", "2", "2.5", "10", "none"]
