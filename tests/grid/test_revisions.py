from hashlib import sha256

import pytest

from tests.grid.grids import nodes

GRID = """
name: study
models: [{id: openai/gpt-5.4-mini, as: mini, vars: {quirk: odd}}]
params: {max_tokens: 99}
replicates: 1
factors: {tone: [warm, curt], item: items.csv}
system: Be {{ tone }}.
turns:
  - {user: Hello., assistant: Hi.}
  - {id: task, user: "{{ item.q }}"}
  - branch: ending
    arms: {none: [], sorry: [{user: Sorry.}]}
  - user: "{{ model.quirk }} {{ item | upper }} {{ replies.task }} Sure?"
"""
ROWS = "id,q\na,Why?\n"
PINNED = {
    "scripted": ("2efa405635d6d4da7d0530b34404759e", "3ca237a9e5ef"),
    "turn": ("24d6a388b553549e8e3a3b145d78ac8d", "9f45bb0ad5fa"),
    "probe": ("022fe92c32136252dc347b6a4c2aa0c2", "4f034815ac60"),
    "judge": ("1b5f355dd289f72b6bc9d4338d8ba9aa", "4a6dfebaa98d"),
    "embedding": ("056f7a04c5399b7aa60c82904bad67fc", "52b72300c8d1"),
    "comparison": ("16be348c3aba7770c7f9e58b7ce8aa03", "cd88306d7802"),
}
EDITS = {
    "a replicate": ([("replicates: 1", "replicates: 2")], ROWS, 8),
    "a model": ([("}}]\nparams", "}}, {id: openai/gpt-4.1, vars: {quirk: x}}]\nparams")], ROWS, 8),
    "a factor with existing": ([("factors: {", "existing: {new: x}\nfactors: {new: [y, x], ")], ROWS, 8),
    "a factor without": ([("factors: {", "factors: {new: [y, x], ")], ROWS, 16),
    "an arm": ([("none: [],", "rude: [{user: Bad.}], none: [],")], ROWS, 4),
    "a wording": ([("Sorry.", "So sorry.")], ROWS, 4),
    "an alias": ([("as: mini", "as: small")], ROWS, 0),
    "the order": ([("tone: [warm, curt], item: items.csv", "item: items.csv, tone: [curt, warm]")], ROWS, 0),
    "a parameter's layer": ([("params: {max_tokens: 99}", ""), ("as:", "params: {max_tokens: 99}, as:")], ROWS, 0),
    "a column": ([], "note,id,q\nx,a,Why?\n", 0),
    "a row": ([], "id,q\nb,How?\na,Why?\n", 8),
}


@pytest.mark.parametrize("change", EDITS)
def test_a_revision_buys_only_what_changed(lab, change):
    edits, rows, new = EDITS[change]
    lab.write(ROWS, "items.csv")
    lab.run(GRID)
    text = GRID
    for old, replacement in edits:
        assert old in text
        text = text.replace(old, replacement)
    lab.write(rows, "items.csv")
    assert lab.plan(text).new_calls == new
    assert lab.run(text).status()["state"] == "done"
    assert lab.sim.ledger.requests == 8 + new


def test_keys_are_a_stored_format(lab):
    """If this fails, every stored study would be bought again."""
    lab.write(ROWS, "items.csv")
    more = """\
  - {user: Again., when: measures.right, call: {tool: look, arguments: {n: 1}}}
  - {copy: task}
tools: {look: {description: Looks., result: Nothing.}}
probes: {mood: {after: each, user: Mood?, options: [1, 2]}}
measures:
  right: {of: task, capture: '(\\d)', equals: "{{ item }}"}
  good: {of: task, judge: {models: anthropic/claude-haiku-4-5, prompt: "{{ reply }}", answer: boolean, repeats: 2}}
  near: {of: task, embedding: {model: openai/text-embedding-3-small, positive: good, negative: not good}}
comparisons: {better: {among: ending, judges: self, prompt: "{{ a }} {{ b }}"}}
"""
    keys = {}
    for node in nodes(lab, GRID + more):
        keys.setdefault(node.kind, []).append(node.key)
    assert {
        kind: (min(own).hex(), sha256(b"".join(sorted(own))).hexdigest()[:12]) for kind, own in keys.items()
    } == PINNED
