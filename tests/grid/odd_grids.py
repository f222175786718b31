"""Seeded grids over data files whose rows are as untidy as real ones."""

import json
import random

GPT, CLAUDE, GEMINI = "openai/gpt-5.4-mini", "anthropic/claude-sonnet-4-6", "google/gemini-3.1-flash-lite"
LONG = "Judge with care.\n" * 600
TEXTS = [
    *("same", "same", 'say "hi"', "C:\\new\\", "a\0b", "{{ item.n }} {% if %}", "👩‍🔬", "\u202eשלום", "two\r\nlines"),
    *("\x0000000000000000000001:0\0", 0, 1.50, True, "x" * 1_200, "Read this. " * 900, "Or this. " * 2_000),
]
NOTES = ["", " ", None, "a", "a", 7, "é\0", LONG]
MISTAKES = [{"text": ""}, {"text": None}, {"text": ["a"]}, {"note": {"a": 1}}, {"n": "many"}, {"tags": 3}]
USERS = [
    "{{ item.text }}",
    "same",
    "{{ item.note }} and {{ item.text | upper }}",
    "{% if item.n > 4 %}{{ item.text }}{% else %}same{% endif %}",
    "{% for tag in item.tags %}{{ loop.index }}. {{ tag }}\n{% endfor %}Pick.",
    "{{ item.meta | tojson }} {{ item.rare | default('none') }} {{ model }}",
    "{{ item[side.column] }}?",
    "{{ item }} {{ 100 // (item.n + 1) }}",
]
SYSTEMS = ["", "Be brief.", LONG, "{{ item.note }}", LONG + "{{ item.note }}", "{{ item.text }} {{ side }}"]
JUDGES = [LONG + "{{ reply }}", "{{ item.text }} {{ transcript }}", LONG + "{{ item.meta | tojson }} {{ replies.ask }}"]
EXCLUSIONS = ["item.note | trim == ''", "item.n == 3 and side == 'a'", {"item": "r0"}, "item.n > 6 and tone == 'curt'"]
SHAPING_TURNS = [
    {"user": "More.", "when": "item.n > 4"},
    {"user": "More.", "when": "item.rare is defined and side == 'a'"},
    {"user": "{{ item.text }}", "params": {"max_tokens": "{{ 50 if item.note else 90 }}"}},
    {"user": "Sure?", "assistant": "{{ item.text }}"},
    {"user": "{{ replies.ask if item.n % 4 else 'So:' }} {{ item.note }}"},
    {"user": "Sure?", "when": "measures.rating > item.tags | length"},
    {"each": "item.tags"},
]
DESIGNS = [
    {},
    {"sample": {"cells": 9}},
    {"draws": {"word": {"pick": ["a", "b"]}}, "system": "{{ word }} {{ item.note }}"},
    {"probes": {"so": {"user": "{{ item[side.column] }}?", "options": ["yes", "no"], "after": "each", "samples": 2}}},
    {
        "comparisons": {
            "best": {"among": ["side"], "judges": [CLAUDE], "prompt": LONG + "{{ item.note }} {{ a }} {{ b }}"}
        }
    },
]


def odd_grid(seed, folder):
    """A grid, whose data files are written into the folder. Some have a mistake in a row."""
    rng = random.Random(seed)
    _write(folder / "items.jsonl", _rows(rng))
    _write(folder / "sides.jsonl", [{"id": "a", "column": "text"}, {"id": "b", "column": "note"}][: rng.randint(1, 2)])
    _write(folder / "keys.jsonl", [{"id": f"r{n}", "key": n % 3} for n in range(11)])
    item = rng.choice(["items.jsonl", {"file": "items.jsonl", "join": [{"file": "keys.jsonl"}]}])
    grid = {
        "name": "study",
        "models": rng.sample([GPT, CLAUDE, GEMINI], rng.randint(1, 2)),
        "factors": dict(rng.sample([("item", item), ("side", "sides.jsonl")], 2)),
        "replicates": rng.choice([1, 1, 3]),
        "system": rng.choice(SYSTEMS),
        "actors": {"customer": {"model": CLAUDE, "system": rng.choice(SYSTEMS[1:])}},
        "turns": [{"id": "ask", "user": rng.choice(USERS)}, *(_turn(rng) for _ in range(rng.randint(0, 2)))],
        "measures": {"rating": {"of": "ask", "number": {"min": 0, "max": 99}}},
        "exclude": rng.sample(EXCLUSIONS[:3], rng.choice([0, 0, 1])),
        "probes": {},
    }
    if rng.random() < 0.4:
        grid["turns"].append({"branch": "tone", "arms": {"warm": [_turn(rng)], "curt": [{"user": "No."}]}})
        grid["exclude"] += rng.choice([[], EXCLUSIONS[3:]])
    for name in ("mood", "trust")[: rng.randint(0, 2)]:
        asked = {"user": f"Your {name}?" * rng.choice([1, 60]), "options": ["yes", "no"], "samples": rng.choice([1, 6])}
        grid["probes"][name] = asked | {"after": rng.choice(["each", "last"])}
    for name in ("kind", "true")[: rng.randint(0, 2)]:
        judge = {"models": [rng.choice([GPT, CLAUDE])], "prompt": rng.choice(JUDGES), "answer": "boolean"}
        where = rng.choice([{}, {"of": "ask"}, {"of": "conversation"}, {"when": "rating > 3"}])
        if "branch" in grid["turns"][-1] and "when" in where:
            where = {"when": "rating > 3 or tone == 'warm'"}
        grid["measures"][name] = {"judge": judge | {"repeats": rng.choice([1, 5])}, **where}
    if rng.random() < 0.4:
        grid["measures"]["right"] = {"of": "ask", "number": {"min": 0, "max": 99}, "equals": "{{ item.n }}"}
    if rng.random() < 0.3:
        grid["tools"] = {"look": {"description": "Looks.", "result": rng.choice(["{{ side }}", "{{ item.text }}"])}}
    grid |= rng.choice([{}, {"budget": 3}, {"existing": {"item": "r5"}}])
    grid["turns"] += rng.sample(SHAPING_TURNS, rng.randint(0, 2))
    if rng.random() < 0.4:
        grid["factors"]["v"] = {"a": {"say": rng.choice(USERS)}, "b": {"say": "{{ item.note }}"}}
        grid["turns"].append({"user": rng.choice(["{{ v.say }}!", "{{ v.say | length }} {{ replies.ask }}"])})
    return grid | rng.choice(DESIGNS)


def _turn(rng):
    user = rng.choice(USERS)
    return rng.choice(
        [
            {"user": user},
            {"user": user, "assistant": "Yes."},
            {"user": user, "when": "measures.rating > 3"},
            {"user": user + "{{ word }}", "each": ["", "b"], "as": "word"},
            {"user": user, "repeat": 2, "until": "'x' in replies.ask"},
            {"repeat": 2, "until": "measures.rating > 3", "turns": [{"user": {"by": "customer"}}]},
            {"user": "You said: {{ replies.ask }}"},
            {"turns": [{"restart": True}, {"id": "ask", "user": user + "{{ replies.ask }}"}]},
        ]
    )


def _rows(rng):
    rows = []
    for n in range(11):
        text, note = rng.choice(TEXTS), rng.choice(NOTES)
        row = {"id": f"r{n}", "text": text, "note": note, "n": n, "tags": rng.sample(TEXTS[:9], n % 3)}
        rows.append(row | {"meta": {"a": [note, n]}} | rng.choice([{}, {"rare": text}]))
    if rng.random() < 0.3:
        rows[rng.randrange(3, 11)] |= rng.choice(MISTAKES)
    return rows


def _write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
