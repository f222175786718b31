"""Each form of messages gives the same conversation, and any row can be read."""

import csv
import json
import sys

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchkit import GridError, build
from batchkit.domain.calls.imported import Imported
from batchkit.domain.messages import Message, Speaker, as_transcript
from batchkit.engine.graph.continuing import continued
from batchkit.grid.compile.expand import blocks
from batchkit.grid.importing.conversations import conversation
from tests.importing.chats import call, chat, say

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

INSPECT_MESSAGES = [
    say("system", "Be brief."),
    say("user", "attachment://q"),
    say("assistant", "", tool_calls=[{"id": "c1", "function": "add", "arguments": {"x": 1}}]),
    say("tool", "2", tool_call_id="c1", function="add"),
    say("assistant", [{"type": "reasoning", "reasoning": "Hm, 9."}, {"type": "text", "text": "It is 2"}]),
]
SAMPLE = {
    "id": 7,
    "epoch": 1,
    "messages": INSPECT_MESSAGES,
    "attachments": {"q": "Add."},
    "output": {"choices": [{"message": {}, "stop_reason": "max_tokens"}]},
    "scores": {"match": {"value": "C"}},
    "metadata": {"topic": "sums", "model": "toy"},
}
FORMS = {
    "openai": {
        "messages": [
            say("developer", "Be brief."),
            say("user", [{"type": "text", "text": "Add."}]),
            say("assistant", None, tool_calls=[call(arguments='{"x":1}')]),
            say("tool", "2", tool_call_id="c1"),
            say("assistant", "It is 2", reasoning_content="Hm, 9.", finish_reason="length"),
        ]
    },
    "responses": {
        "messages": [
            say("system", "Be brief."),
            say("user", [{"type": "input_text", "text": "Add."}]),
            {"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"x":1}'},
            {"type": "function_call_output", "call_id": "c1", "output": "2"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm, 9."}]},
            say("assistant", [{"type": "output_text", "text": "It is 2"}], status="incomplete"),
        ]
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "stop_reason": "max_tokens",
        "messages": [
            say("user", "Add."),
            say("assistant", [{"type": "tool_use", "id": "c1", "name": "add", "input": {"x": 1}}]),
            say("user", [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "2"}]}]),
            say(
                "assistant",
                [
                    {"type": "redacted_thinking", "data": "xyz"},
                    {"type": "thinking", "thinking": "Hm, 9.", "signature": "s"},
                    {"type": "text", "text": "It is 2"},
                ],
            ),
        ],
    },
    "sharegpt": {
        "system": "Be brief.",
        "finish_reason": "length",
        "conversations": [
            {"from": "human", "value": "Add."},
            {"from": "function_call", "value": '{"name": "add", "arguments": {"x": 1}}'},
            {"from": "observation", "value": "2"},
            {"from": "gpt", "value": "<think>Hm, 9.</think>\n\nIt is 2"},
        ],
    },
}


def only_conversation(path):
    design = build({"name": "audit", "transcripts": path.name}, path.parent)
    (level,) = design.level_names("source")
    read = design.imported_rows.conversation(level)
    (turn,) = read.turns
    assert (read.system, turn.reply, turn.reasoning, turn.finish) == ("Be brief.", "It is 2", "Hm, 9.", "length")
    said = 'User: Add.\n\nTool call: add({"x":1})\n\nTool result: 2\n\nAssistant: It is 2'
    assert as_transcript(turn.messages) == said
    assert design.imported.notes == []
    return design


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_each_form_gives_the_same_conversation(form, suffix, tmp_path):
    row, path = FORMS[form] | {"model": "old"}, tmp_path / f"chats.{suffix}"
    with path.open("w", newline="") as file:
        if suffix == "csv" and form != "anthropic":
            csv.writer(file).writerows([row, [v if isinstance(v, str) else json.dumps(v) for v in row.values()]])
        elif suffix == "csv":
            csv.writer(file).writerows([row, ["Be brief.", "max_tokens", json.dumps(row["messages"]), "old"]])
        else:
            json.dump([row] if suffix == "json" else row, file)
    only_conversation(path)


@pytest.mark.parametrize("form", ["deflate", "zstd", "json", "json with NaN"])
def test_an_inspect_log(form, tmp_path):
    header = {"version": 2, "eval": {"model": "openai/gpt-4o"}, "results": float("nan") if "NaN" in form else 1}
    path = tmp_path / ("log.json" if "json" in form else "log.eval")
    if "json" in form:
        path.write_text(json.dumps(header | {"samples": [SAMPLE]}))
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD if form == "zstd" else zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("samples/7_epoch_1.json", json.dumps(SAMPLE))
            archive.writestr("_journal/start.json", json.dumps(header))
    design = only_conversation(path)
    assert design.level_names("model") == ["openai/gpt-4o"]
    assert (
        design.tables["source"]["7"].items() >= {"topic": "sums", "score_match": "C", "metadata_model": "toy"}.items()
    )
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(GridError, match="not an Inspect log that can be read"):
        build({"name": "audit", "transcripts": path.name}, tmp_path)


def test_a_csv_file_from_pandas_with_capitals_in_its_header(tmp_path):
    row = {"ID": "a", "Model": "old", "Messages": FORMS["openai"]["messages"]}
    pandas.DataFrame([row]).to_csv(tmp_path / "chats.csv", index=False)
    design = only_conversation(tmp_path / "chats.csv")
    assert (design.level_names("source"), design.level_names("model")) == (["a"], ["old"])


@pytest.mark.parametrize("messages", ["[" * 2000 + "]" * 2000, "[{'role': {1}}]", chat("Hi") * 20_001], ids=range(3))
def test_a_row_that_is_too_deep_or_too_long_is_left_out(messages):
    read = conversation({"messages": messages}, None, "old")
    assert (read.turns, ["left out" in oddity.value for oddity in read.oddities]) == ([], [True])


def test_the_stored_form_of_a_turn_is_pinned():
    (turn,) = conversation(FORMS["openai"], None, "old").turns
    made = ["c1", "add", '{"x":1}']
    then = [
        ["assistant", {"call": made}],
        ["tool", {"call": made, "result": "2"}],
        ["assistant", {"reasoning": "Hm, 9."}, "It is 2"],
    ]
    assert (type(turn), turn.stored()) == (Imported, ("Add.", {"then": then, "finish": "length"}))


def test_a_tag_that_the_prompt_asked_for_stays_in_the_reply():
    row = {"messages": chat("Explain in <reasoning> tags.", "<reasoning>So.</reasoning> 4")}
    assert conversation(row, None, "old").turns[0].reply == "<reasoning>So.</reasoning> 4"


WORDS = st.sampled_from(
    ["", " ", "a", "add", "text", "tool_use", "tool_result", "thinking", "refusal", "{}", "<think>"]
)
FIELDS = [
    "content",
    "type",
    "text",
    "tool_calls",
    "function",
    "name",
    "id",
    "input",
    "tool_call_id",
    "refusal",
    "error",
]
VALUES = st.recursive(
    WORDS | st.none() | st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
    max_leaves=5,
)
ROLES = st.sampled_from(["user", "assistant", "system", "tool", "function_call", "narrator", None])
ITEMS = st.builds(lambda role, rest: rest | {"role": role}, ROLES, st.dictionaries(st.sampled_from(FIELDS), VALUES))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(ITEMS | st.sampled_from(FORMS["openai"]["messages"]), max_size=6))
def test_any_messages_are_stored_whole_and_can_be_continued(items):
    turns = conversation({"messages": items}, None, "old").turns
    for turn in turns:
        assert type(turn).from_stored(*json.loads(json.dumps(turn.stored()))) == turn
    said = [message for turn in turns for message in turn.messages]
    sent = continued(said, [Message.of_text(Speaker.USER, "Go on.")], ["add"])
    roles = "".join(message.speaker[0] for message in sent)
    assert roles.replace("at", "") == "ua" * roles.count("u", 1) + "u"
    assert all(message.text.strip() or message.tool_calls or message.tool_results for message in sent)


def test_the_keys_of_imported_turns_are_pinned(tmp_path):
    """A judge's key is made from these, so a change here would buy every verdict again."""
    rows = [FORMS["openai"] | {"id": "a", "model": "old"}, FORMS["sharegpt"] | {"language": "en"}]
    (tmp_path / "chats.json").write_text(json.dumps(rows))
    design = build({"name": "audit", "transcripts": "chats.json"}, tmp_path)
    keys = [node.key.hex() for block in blocks(design) for node in block.nodes]
    assert keys == ["8d4efbd0051f991ed1d3fa15eeb13688", "78311a069dcddc30988bfca438fe8f94"]


TEXTS = st.sampled_from(["Hi.", "Hi.", "Hi.", "é\n", " ", "", "<think>Hm.</think>Yes."])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    roles=st.lists(st.sampled_from([("user", "assistant"), ("Human", "gpt"), ("system",), ("user",)]), max_size=3),
    texts=st.lists(TEXTS, min_size=6, max_size=6),
    columns=st.sampled_from([{}, {"system": "Be brief."}, {"finish": "max_tokens"}, {"finish": ["scripted", "stop"]}]),
)
def test_a_field_that_means_nothing_changes_no_conversation(roles, texts, columns):
    """Messages with only a role and a text are read by a quicker way."""
    messages = [say(role, text) for role, text in zip(sum(roles, ()), texts, strict=False)]
    plain = conversation(columns | {"messages": messages}, "messages", "m")
    assert plain == conversation(columns | {"messages": [each | {"x": 1} for each in messages]}, "messages", "m")
