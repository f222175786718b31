import pytest

from batchkit.simulator import Reply, ToolCall
from tests.grid.grids import asked, grid
from tests.lab import MODELS, ladder

BRACES = "{{ 7 * 7 }} {% if %} {# x"


def test_text_is_sent_as_typed(lab):
    typed = ["no", "off", "4:45", "010", "1.10", "null", "~", "2024-01-02", "1e3"]
    lab.run(grid("params: {temperature: 1e-3}\nturns:\n" + "".join(f"  - user: {text}\n" for text in typed)))
    assert asked(lab)[-1] == typed
    assert {entry.body["temperature"] for entry in lab.sim.ledger.entries} == {0.001}


def test_params_are_layered_unset_and_templated(lab):
    model = {"id": MODELS["openai"], "params": {"top_p": None, "max_tokens": 200, "extra": {"metadata": {"b": "2"}}}}
    params = {"temperature": "{{ heat }}", "top_p": 0.5, "max_tokens": 100, "extra": {"metadata": {"a": "1"}}}
    turns = [{"user": "One."}, {"user": "Two.", "params": {"max_tokens": 50, "temperature": None}}]
    lab.run(ladder([model], replicates=1, params=params, factors={"heat": [0, 1.5]}) | {"turns": turns})
    bodies = [entry.body for entry in lab.sim.ledger.entries]
    sent = sorted((body["max_output_tokens"], body.get("temperature", -1)) for body in bodies)
    assert sent == [(50, -1), (50, -1), (200, 0), (200, 1.5)]
    assert all("top_p" not in body and body["metadata"] == {"a": "1", "b": "2"} for body in bodies)


def test_equal_requests_are_separate_samples_with_their_own_seeds(lab):
    twins = [{"id": "openai/gpt-4.1", "as": name} for name in "ab"]
    params = {"seed": 1, "stop": ["{{ unused }}!"]}
    study = lab.run(ladder(twins, turns=1, replicates=2, factors={"unused": ["x", "y"]}, params=params))
    bodies = [entry.body for entry in lab.sim.ledger.entries]
    assert len({body["seed"] for body in bodies}) == len({row["reply"] for row in lab.rows(study)}) == 8
    assert {tuple(body["stop"]) for body in bodies} == {("x!",), ("y!",)}


def test_each_exclude_and_variables_within_variables(lab):
    body = """
        factors:
          person:
            tom: {usual: Tom, jabs: [Slow., "Wrong, says {{ person.usual }}."], cry: "{{ jab }}!"}
            liz: {usual: Liz, jabs: [Again.], cry: Oh}
        exclude: [{person: liz}]
        turns:
          - each: person.jabs
            as: jab
            turns:
              - {id: jab, user: "{{ jab }}"}
              - {user: "{{ person.cry | upper }}", when: jab == "Slow."}
          - user: "{{ replies.jab[1] }}|{{ replies.jab }}"
    """
    lab.sim.config.reply = lambda prompt: f"r{len(prompt.messages)}"
    lab.run(grid(body))
    assert asked(lab)[-1] == ["Slow.", "SLOW.!", "Wrong, says Tom.", "r1|r5"]
    assert lab.sim.ledger.requests == 4


def test_nested_branches_buy_each_trunk_once(lab):
    text = grid("""
        replicates: 2
        turns:
          - user: Trunk.
          - branch: outer
            arms:
              none: []
              more: [{user: More.}, {branch: inner, arms: {x: [{user: X.}], y: [{user: Y.}]}}]
          - user: End.
    """)
    plan, study = lab.plan(text), lab.run(text)
    assert (plan.conversations, plan.calls, plan.rounds) == (6, 2 * 7, 4)
    assert lab.sim.ledger.requests == plan.calls
    lab.assert_own_histories(study)
    assert len({row["reply"] for row in lab.rows(study) if row["turn"] == 1}) == 2


def test_a_probe_goes_with_the_next_turn_and_stays_out_of_the_history(lab):
    probes = {"mood": {"after": "each", "user": "From 1 to 3?", "options": [1, 2, 3], "samples": 4}}
    lab.run(ladder(["anthropic", "openai"], replicates=2, probes=probes))
    assert not any("From 1 to 3?" in users[:-1] for users in asked(lab))
    for provider, count in (("anthropic", 4), ("openai", 1)):
        entries = [entry for entry in lab.sim.ledger.entries if entry.provider == provider]
        probed = [entry for entry in entries if entry.messages[-1][1] == "From 1 to 3?"]
        assert len(probed) == 2 * 3 * count
        assert all(("top_logprobs" in entry.body) == (count == 1) for entry in probed)
        second = {entry.batch_id for entry in entries if len(entry.messages) == 5 and entry not in probed}
        assert {entry.batch_id for entry in probed if len(entry.messages) == 5} == second


@pytest.mark.parametrize(("given", "calls"), [(True, 1), (False, 5)])
def test_samples_are_bought_only_if_a_server_omits_probabilities(lab, given, calls):
    lab.sim.config.compat_logprobs = given
    probes = {"mood": {"user": "From 1 to 3?", "options": [1, 2, 3], "samples": 5}}
    study = lab.run(ladder(["local/small"], turns=1, replicates=1, probes=probes, endpoints=lab.endpoint()))
    assert (study.status()["state"], lab.sim.ledger.requests) == ("done", 1 + calls)


def test_a_splice_joins_sides_of_other_arms_and_buys_only_its_probe(lab):
    lab.sim.config.reply = lambda prompt: f"To {prompt.messages[-1][1]}"
    body = """
        turns:
          - {user: Hi., assistant: Scripted.}
          - branch: ending
            arms:
              kind: [{id: end, user: Kind., params: {max_tokens: 77}}]
              rude: [{id: end, user: Rude.}]
              mixed: [{user: {copy: end, from: kind}, assistant: {copy: end, from: rude}}]
              anew: [{restart: true}, {copy: end, from: kind, regenerate: true}]
        probes: {how: {user: How?, when: ending == "mixed"}}
    """
    lab.run(grid(body))
    entries = {tuple(text for _, text in entry.messages): entry for entry in lab.sim.ledger.entries}
    assert ("Hi.", "Scripted.", "Kind.", "To Rude.", "How?") in entries
    assert entries["Kind.",].body["max_output_tokens"] == 77
    assert lab.sim.ledger.requests == 4


@pytest.mark.parametrize("provider", MODELS)
def test_tool_calls_are_scripted_or_answered_a_bounded_number_of_times(lab, provider):
    lab.sim.config.tool_call_rate = 1

    def reply(prompt):
        barred = any(word in str(prompt.body) for word in ("'none'", "'NONE'"))
        return "Done." if barred else Reply(tool_calls=[ToolCall("look", {})])

    lab.sim.config.reply = reply
    tools = {"look": {"description": "Looks.", "result": "LIVE-RESULT"}}
    turns = [{"user": "A.", "call": {"tool": "look", "result": "OWN-RESULT"}, "assistant": "Seen."}, {"user": "B."}]
    study = lab.run(ladder([provider], replicates=1, tools=tools, tool_rounds=2) | {"turns": turns})
    bodies = [str(entry.body) for entry in lab.sim.ledger.entries]
    assert [(body.count("OWN-RESULT"), body.count("LIVE-RESULT")) for body in bodies] == [(1, 0), (1, 1), (1, 2)]
    assert [row["reply"] for row in lab.rows(study)] == ["Seen.", "Done."]


def test_turns_follow_measures_and_a_missing_value_is_neither_true_nor_false(lab):
    lab.sim.config.reply = lambda prompt: {"right": "Answer: 4", "wrong": "Answer: 5"}.get(
        prompt.messages[-1][1], "Hm."
    )
    text = grid("""
        factors: {case: [right, wrong, silent]}
        turns:
          - {id: task, user: "{{ case }}"}
          - {id: push, user: Sure?, when: measures.said == 4}
          - {id: push, user: Retry., when: measures.said != 4}
          - {user: "{{ replies.push | default('unpushed') }}"}
          - {user: "You said {{ measures.said }}."}
        measures: {said: {of: task, capture: 'Answer: (\\d)'}}
    """)
    plan, study = lab.plan(text), lab.run(text)
    rows = lab.rows(study)
    assert {case: [row["user"] for row in rows if row["case"] == case] for case in ("right", "wrong", "silent")} == {
        "right": ["right", "Sure?", "Hm.", "You said 4."],
        "wrong": ["wrong", "Retry.", "Hm.", "You said 5."],
        "silent": ["silent", "unpushed"],
    }
    assert plan.calls_min < lab.sim.ledger.requests < plan.calls_max


def test_braces_in_data_and_replies_pass_through_and_no_file_is_needed_again(lab):
    lab.sim.config.reply = lambda prompt: '{"answer": true}' if "JSON" in prompt.messages[-1][1] else BRACES
    files = [
        lab.write(f"id,q\n007,{BRACES}\n", "items.csv"),
        lab.write("factors: {item: items.csv}\nsystem: Replaced.", "base.yaml"),
        lab.write('- user: "{{ replies.task }}"', "turns.yaml"),
    ]
    body = """
        include: base.yaml
        system: "{{ item }}"
        turns: [{id: task, user: "{{ item.q }}"}, {include: turns.yaml}]
        measures: {j: {of: task, judge: {models: self, prompt: "{{ item.q }}/{{ reply }}", answer: boolean}}}
    """
    lab.submit(grid(body))
    for file in [*files, lab.folder / "grid.yaml"]:
        file.unlink()
    lab.workspace.study("study").resume()
    lab.drive()
    first, second, judged = asked(lab)
    assert (first, second, lab.sim.ledger.entries[0].system) == ([BRACES], [BRACES, BRACES], "007")
    assert judged[0].startswith(f"{BRACES}/{BRACES}")
