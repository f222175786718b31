"""Rows that share a stencil are planned and stored exactly as if each had been expanded."""

import json
import subprocess
import sys
from unittest import mock

import pytest
from sqlalchemy import text

from batchkit.errors import GridError
from batchkit.grid.compile import row_factor
from batchkit.grid.compile.expand import blocks_and_rows
from batchkit.grid.compile.stencil import Row
from tests.grid.odd_grids import odd_grid

GPT, CLAUDE = "openai/gpt-5.4-mini", "anthropic/claude-sonnet-4-6"
ASK = {"id": "ask", "user": "Retell this: {{ item.text }}"}
RUBRIC = "Judge with care.\n" * 600
LOOP = {"repeat": 4, "until": "measures.left", "turns": [{"id": "chat", "user": {"by": "customer"}}]}


def judged(prompt, **more):
    return {"judge": {"models": [GPT, CLAUDE], "prompt": prompt, "answer": "boolean", **more}}


STENCILLED = {
    "two models, two factors, replicates": {
        "models": [GPT, CLAUDE, {"id": GPT, "as": "short", "params": {"max_tokens": 99}}],
        "factors": {"before": ["a", "b"], "item": "items.csv", "after": {"x": {"say": "Hi."}, "y": {"say": "Yo."}}},
        "existing": {"item": "r3"},
        "replicates": 3,
        "system": "{{ after.say }}",
        "turns": [ASK, {"user": "{{ item.note | upper }} {{ before }} {{ item }}"}, {"user": "{{ replies.ask }}"}],
    },
    "a loop with an actor, and a turn after it": {
        "system": "You know: {{ item.note }}",
        "actors": {"customer": {"model": CLAUDE, "system": RUBRIC + "{{ item.text }}"}},
        "turns": [ASK, LOOP, {"user": "About {{ item.text }}: rate it."}],
        "measures": {"left": {"of": "chat", "match": "BYE", "part": "user"}},
    },
    "branches, probes, judges and a rule that reads the row": {
        "turns": [
            ASK,
            {"branch": "tone", "arms": {"warm": [{"user": "{{ item.text }} {{ tone }}"}], "curt": [{"user": "No."}]}},
            {"user": "{{ item.text }}?", "assistant": "Yes.", "when": "measures.kind"},
        ],
        "probes": {"mood": {"user": "Happy?", "options": ["yes", "no"], "after": "each", "samples": 3}},
        "measures": {
            "kind": judged(RUBRIC + "{{ reply }}", repeats=3),
            "true": judged("{{ item.text }} {{ transcript }} {{ replies.ask }}"),
            "calm": judged("{{ item.note }} {{ reply }}") | {"when": "kind or tone == 'warm'"},
            "right": {"of": "ask", "number": {"min": 0, "max": 99}, "equals": "{{ item.n }}"},
            "late": {"count": ["sorry"], "when": "item.n == 11"},
            "never": {"count": ["sorry"], "when": "item.n == 500"},
        },
    },
    "a long system prompt that few rows share, and that some lack": {
        "models": [CLAUDE],
        "replicates": 40,
        "system": "{% if item.note %}" + RUBRIC + "{{ item.note }}{% endif %}",
        "turns": [{"each": ["a", "bb"], "as": "word", "user": "{{ word }} {{ item.text }}"}],
    },
    "rows, cells and arms that are excluded": {
        "models": [GPT, CLAUDE],
        "budget": 2,
        "exclude": ["item.n == 0", {"item": "r4", "model": GPT}, "item.n == 7 and tone == 'curt'"],
        "turns": [ASK, {"branch": "tone", "arms": {"warm": [{"user": "Yes."}], "curt": [{"user": "No."}]}}],
    },
    "a row that asks the same on both sides of a restart": {
        "turns": [
            {"id": "ask", "user": "{{ item.text }}"},
            {"restart": True},
            {"user": "same"},
            {"user": "{{ replies.ask }}"},
        ],
    },
    "conditions, parameters and lists that read the row": {
        "turns": [
            ASK | {"params": {"max_tokens": "{{ 100 if item.n % 2 else 200 }}"}},
            {"user": "More.", "when": "item.n > 5"},
            {"each": "range(item.note | length)", "as": "k", "user": "{{ k }}: {{ item.text }}"},
        ],
        "probes": {"mood": {"user": "Happy?", "when": f"item.note == 'a' and model == '{GPT}'"}},
    },
    "a condition on a measure of a measure of the row": {
        "turns": [ASK, {"user": "Sure?", "when": "measures.wrong"}],
        "measures": {
            "right": {"of": "ask", "choice": ["a", "b"], "equals": "{{ item.note[:1] or 'b' }}", "when": "item.n > 3"},
            "wrong": {"value": "not right"},
        },
    },
    "probes, scripted replies and late texts that read the row": {
        "models": [GPT, CLAUDE],
        "turns": [
            {"user": "Hello.", "assistant": "{{ item.text }}"},
            ASK,
            {"user": "{{ replies.ask }} or {{ item.text }}?"},
            {"user": "{{ replies.ask if item.n != 20 else item.text }}"},
        ],
        "probes": {"true": {"user": "Is {{ item.text }} so?", "options": ["yes", "no"], "after": "each", "samples": 3}},
    },
    "a comparison": {
        "models": [GPT, CLAUDE],
        "factors": {"item": "items.csv", "side": ["a", "b"]},
        "turns": [ASK],
        "comparisons": {
            "best": {"among": ["model", "side"], "judges": [CLAUDE], "prompt": "{{ item.text }} {{ a }} {{ b }}"}
        },
    },
    "variables that read the row": {
        "models": [{"id": GPT, "vars": {"who": "{{ item.text }}!"}}, {"id": CLAUDE, "vars": {"who": "Me."}}],
        "factors": {"item": "items.csv", "v": {"a": {"t": "{{ model.who }}?"}, "b": {"t": "{{ item.n }}."}}},
        "system": "{{ v.t }}",
        "turns": [{"user": "{{ v.t | upper }} {{ model.who }}"}, {"user": "More.", "when": "v == 'a'"}],
        "measures": {
            "true": judged("{{ v.t }} {{ reply }}", system="{{ item.note }}"),
            "said": {"count": ["{{ v.t }}"]},
        },
    },
    "levels that the grid lists": {
        "factors": {"item": {f"r{n}": {"text": "Go." * n + "!", "odd": n % 2} for n in range(30)}},
        "turns": [ASK, {"user": "{{ item }}", "when": "item.odd"}],
    },
    "a sample": {
        "factors": {"before": ["a", "b"], "item": "items.csv", "after": ["x", "y"]},
        "sample": {"cells": 100},
        "turns": [ASK, {"user": "{{ before }} {{ after }}"}],
    },
    "a sample that has other sides of a comparison in each row": {
        "factors": {"item": "items.csv", "side": ["a", "b"]},
        "sample": {"cells": 45},
        "turns": [ASK],
        "comparisons": {"best": {"among": ["side"], "judges": [CLAUDE], "prompt": "{{ a }} {{ b }}"}},
    },
    "draws": {
        "replicates": 3,
        "draws": {"word": {"pick": ["a", "b"]}, "order": {"shuffle": ["x", "y"]}},
        "turns": [ASK, {"user": "{{ word }} {{ item.text }}"}, {"each": "order"}],
    },
    "options that are shuffled for each row": {
        "models": [GPT, CLAUDE],
        "replicates": 2,
        "exclude": ["item.n == 20", "item.n == 7 and tone == 'curt'"],
        "draws": {
            "order": {"shuffle": "[] if item.n == 20 else [item.text, item.n, 'None.']"},
            "hint": {"pick": "order"},
            "word": {"pick": ["a", "b"]},
        },
        "system": "{{ word }}",
        "turns": [
            {"id": "ask", "user": "{% for option in order %}{{ loop.index }}. {{ option }}\n{% endfor %}"},
            {"branch": "tone", "arms": {"warm": [{"user": "Or {{ hint }}?"}], "curt": [{"user": "No."}]}},
        ],
        "measures": {"true": judged("{{ order | tojson }} {{ reply }}"), "said": {"count": ["{{ hint }}"]}},
    },
}
NOT_STENCILLED = {
    "a parameter that differs in each row": {"turns": [ASK | {"params": {"max_tokens": "{{ item.n + 100 }}"}}]},
    "a condition on any column": {"turns": [ASK, {"user": "More.", "when": "item[model] is defined"}]},
    "a condition on a draw from the row": {
        "draws": {"word": {"pick": "item.text.split()"}},
        "turns": [ASK, {"user": "More.", "when": "word == 'No.'"}],
    },
    "two probes that ask the same in one row": {
        "turns": [{"user": "Hi."}, {"branch": "tone", "arms": {"warm": [{"user": "Yes."}], "curt": [{"user": "No."}]}}],
        "probes": {"mood": {"user": "{{ item.text if tone == 'warm' else item.text | trim }}", "after": "each"}},
    },
    "a variable that reads a branch": {
        "factors": {"item": "items.csv", "v": {"a": {"t": "{{ item.text }} {{ tone }}"}}},
        "turns": [{"branch": "tone", "arms": {"warm": [{"user": "{{ v.t }}"}]}}],
    },
    "a condition on a variable": {
        "factors": {"item": "items.csv", "v": {"a": {"t": "{{ item.n }}"}}},
        "turns": [ASK, {"user": "More.", "when": "v.t > 5"}],
    },
    "an element that reads the row": {"turns": [{"each": ["{{ item.text }}", "b"]}]},
    "a copy": {"turns": [ASK, {"restart": True}, {"copy": "ask"}, {"user": "Again."}]},
    "a turn that a restart drops": {"turns": [{"user": "{{ item.text }}"}, {"restart": True}, {"user": "same"}]},
    "a model that is listed twice": {"models": [GPT, {"id": GPT, "as": "twin"}], "turns": [ASK]},
}


def with_items(lab, body, count=36, **columns):
    rows = [
        {"id": f"r{n}", "text": "é" * (n * 7 % 12) + f"No. {n}", "note": "ab"[: n % 3], "n": n} for n in range(count)
    ]
    rows[6]["text"] = "same"
    rows[9] |= columns
    lab.write("id,text,note,n\n" + "".join(",".join(map(str, row.values())) + "\n" for row in rows), "items.csv")
    return {"name": "study", "models": [GPT], "factors": {"item": "items.csv"}} | body


def in_full():
    """Within this, every row is expanded."""
    return mock.patch.object(row_factor, "FEWEST_ROWS", sys.maxsize)


def stencilled_rows(lab, grid):
    return sum(isinstance(part, Row) for part in blocks_and_rows(lab.design(grid), {}, with_keys=True))


def stored(lab, study):
    """Every record of a study's graph, with the texts of prompts in place of their ids. The study is then deleted."""
    first = study.id << 26
    with lab.workspace.store.read() as tx:

        def records(table, order):
            return [dict(row._mapping) for row in tx.all(text(f"SELECT * FROM {table} ORDER BY {order}"))]

        prompts = {row["id"]: (row["text"], row["detail"]) for row in records("prompts", "id")}
        shapes = {row["id"]: row["spec"] for row in records("shapes", "id")}
        lanes = {row["id"]: row["model"] for row in records("lanes", "id")}
        serials = ("id", "node_id", "parent_id", "gate_id", "quoted_id", "cell_id", "other_cell_id", "replaced_id")
        readable = dict.fromkeys(serials, lambda n: n - first)
        readable |= {"prompt_id": prompts.get, "preamble_id": prompts.get, "shape_id": shapes.get, "lane_id": lanes.get}
        readable |= {"study_id": bool, "quotes": lambda listed: [n - first for n in json.loads(listed)]}
        found = {"conversations": records("revisions", "1")[0]["conversations"]}
        for table in ("nodes", "quotes", "cells", "places", "calls", "tallies"):
            read = readable | {"id": lambda n: n - (first << 20)} if table == "calls" else readable
            rows = records(table, "1, 2, 3" if table == "tallies" else "1, 2")
            found[table] = [{k: read[k](v) if v and k in read else v for k, v in row.items()} for row in rows]
    study.cancel().delete()
    return found


@pytest.mark.parametrize("body", STENCILLED.values(), ids=STENCILLED)
def test_a_stencil_changes_neither_the_plan_nor_the_store(lab, body):
    grid = with_items(lab, body)
    assert stencilled_rows(lab, grid) >= 12
    by_stencil = outcome(lab, grid)
    with in_full():
        assert stencilled_rows(lab, grid) == 0
        assert outcome(lab, grid) == by_stencil


FORK = [ASK, {"branch": "tone", "arms": {"warm": [{"user": "Yes."}], "curt": [{"user": "No."}]}}]
ALIKE_AT_FIRST = "{{ 'x' if item.n < 9 or tone == 'warm' else 'y' }}"
ALIKE_LATER = "{{ 'x' if item.n > 9 or tone == 'warm' else 'y' }}"
ASKED_BY_ARM = {
    "a judge's system prompt": {"measures": {"kind": judged("{{ reply }}", system=ALIKE_AT_FIRST)}},
    "two judges": {
        "measures": {
            "one": judged("{{ reply }}", system="{{ item.n > 9 }}") | {"when": "tone == 'warm'"},
            "other": judged("{{ reply }}", system="False") | {"when": "tone == 'curt'"},
        }
    },
    "a probe": {"probes": {"mood": {"user": ALIKE_LATER, "after": "each"}}},
}


@pytest.mark.parametrize("body", ASKED_BY_ARM.values(), ids=ASKED_BY_ARM)
def test_arms_share_a_call_in_just_the_rows_where_they_ask_the_same(lab, body):
    grid = with_items(lab, {"turns": FORK} | body, count=14)
    by_stencil = outcome(lab, grid)
    with in_full():
        assert outcome(lab, grid) == by_stencil


def outcome(lab, *grids, **options):
    """The last grid's plan, with its amounts rounded, and the records stored after all; or else the mistakes."""
    plans = []
    try:
        for grid in grids:
            study = lab.submit(grid, approve=plans.append, **options)
    except GridError as error:
        return str(error)
    plan = json.loads(json.dumps(plans[-1].as_dict()), parse_float=lambda number: round(float(number), 9))
    return plan, stored(lab, study)


@pytest.mark.parametrize("seed", [4, 5, 7, 8, 9, 11, 12])
def test_untidy_rows_give_the_same_plan_records_and_mistakes(lab, seed):
    grid = odd_grid(seed, lab.folder)
    by_stencil = outcome(lab, grid)
    with in_full():
        assert outcome(lab, grid) == by_stencil


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a loop with an actor, and a turn after it", {}),
        ("branches, probes, judges and a rule that reads the row", {}),
        ("a comparison", {"pilot": 9}),
        ("options that are shuffled for each row", {"pilot": 9}),
    ],
)
def test_a_stencil_changes_no_revision_and_no_pilot(lab, name, options):
    grid = with_items(lab, STENCILLED[name], count=12)
    revised = grid | {"replicates": 2, "measures": grid.get("measures", {}) | {"new": judged("Good? {{ reply }}")}}
    by_stencil = outcome(lab, grid, revised, **options)
    with in_full():
        assert outcome(lab, grid, revised, **options) == by_stencil


@pytest.mark.parametrize("first", ["Short.", RUBRIC], ids=["short", "long"])
def test_the_saving_on_samples_is_expected_of_each_row_by_its_own_length(lab, first):
    texts = [first, first + "!", "Short.", *(RUBRIC * (n % 3) + "Go." for n in range(9))]
    lab.write("".join(json.dumps({"text": each}) + "\n" for each in texts), "items.jsonl")
    probes = {name: {"user": f"Your {name}?", "options": ["yes", "no"]} for name in ("mood", "trust")}
    grid = {"name": "study", "models": [CLAUDE], "replicates": 5, "factors": {"item": "items.jsonl"}}
    grid |= {"turns": [ASK], "probes": probes}
    assert stencilled_rows(lab, grid) == 10
    by_stencil = lab.plan(grid)
    with in_full():
        assert lab.plan(grid).expected_usd == pytest.approx(by_stencil.expected_usd)


def test_keys_are_the_same_in_every_process(lab):
    """Each process orders the elements of a set in its own way."""
    program = """if True:
        import json, sys
        from batchkit import build
        from batchkit.grid.compile.expand import blocks
        for grid in json.loads(sys.argv[1]):
            print(*(node.key.hex() for block in blocks(build(grid)) for node in block.nodes))
    """
    typed = "{{ reply }} {{ item.meta | tojson }} {{ item.n | tojson }} {{ item.note }} {{ item.text }}"
    grids = [odd_grid(seed, lab.folder) for seed in (0, 5, 9, 8)]  # All read the rows of the last.
    grids = [grid | {"comparisons": {}} for grid in grids]
    grids[0]["measures"]["typed"] = judged(typed)
    command = [sys.executable, "-c", program, json.dumps(grids).replace(json.dumps(RUBRIC)[1:-1], "Judge.")]
    printed = {
        subprocess.check_output(command, cwd=lab.folder, env=lab.process_environment(PYTHONHASHSEED=seed))
        for seed in "123"
    }
    assert [len(each.splitlines()) for each in printed] == [len(grids)]


def test_a_plan_does_not_load_polars(lab):
    path = lab.write(with_items(lab, STENCILLED["branches, probes, judges and a rule that reads the row"]))
    imports = lab.cli("plan", path, PYTHONPROFILEIMPORTTIME="1").stderr
    assert "sqlalchemy" in imports
    assert "polars" not in imports


def test_stencilled_rows_run_and_are_not_bought_again(each_lab):
    grid = with_items(each_lab, STENCILLED["a loop with an actor, and a turn after it"], count=12)
    study = each_lab.run(grid)
    each_lab.assert_exact(study)
    again = each_lab.plan(grid)
    assert (again.new_calls, again.stored_calls) == (0, len(each_lab.sim.ledger.entries))


@pytest.mark.parametrize("body", NOT_STENCILLED.values(), ids=NOT_STENCILLED)
def test_rows_that_may_shape_the_graph_are_each_expanded(lab, body):
    assert stencilled_rows(lab, with_items(lab, body)) == 0


def test_a_broken_template_in_one_of_many_listed_levels_is_found(lab):
    levels = {f"r{n}": {"text": "Go."} for n in range(12)} | {"last": {"text": "Go {{ on"}}
    with pytest.raises(GridError, match="unexpected end of template"):
        lab.plan({"name": "study", "models": [GPT], "factors": {"item": levels}, "turns": [ASK]})


@pytest.mark.parametrize(
    ("body", "columns", "message"),
    [
        ({"turns": [{"user": "{{ item.text }}"}]}, {"text": " "}, "comes out empty for item = r9"),
        ({"turns": [{"user": "{{ 10 // (item.n - 9) }}."}]}, {}, "zero"),
        (
            {"turns": [ASK], "measures": {"right": {"number": {"min": 0, "max": 9}, "equals": "{{ item.n }}"}}},
            {"n": "many"},
            "`many`, which is not a number",
        ),
        (
            {"draws": {"word": {"pick": "item.text.split()"}}, "turns": [{"user": "{{ word }}"}]},
            {"text": " "},
            "nothing to draw .for item = r9",
        ),
        (
            {
                "draws": {"key": {"pick": "[item.n]"}},
                "turns": [ASK],
                "measures": {"right": {"number": {"min": 0, "max": 9}, "equals": "{{ key }}"}},
            },
            {"n": "many"},
            "`many`, which is not a number",
        ),
    ],
)
def test_a_mistake_in_one_row_is_found(lab, body, columns, message):
    with pytest.raises(GridError, match=message):
        lab.plan(with_items(lab, body, **columns))
