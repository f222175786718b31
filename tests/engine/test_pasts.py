"""The turns that a process keeps in memory change nothing in what it sends."""

from collections import Counter

import pytest

from batchkit.engine.graph.pasts import Room
from batchkit.jsonio import canonical
from batchkit.simulator import Reply, ToolCall
from tests.lab import ladder

pytestmark = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)
LONG = " and so on," * 600  # Enough for a provider to cache.
TURNS = [
    {"user": "Begin."},
    {"id": "second", "user": "Look it up."},
    {"user": "This is skipped.", "when": "'never' in replies.second"},
    {"user": "Said for you.", "assistant": "As you wish."},
    {"user": "You said {{ replies.second[:12] }}."},
    {"user": "Go on."},
    {"branch": "tone", "arms": {"warm": [{"user": "Lovely."}], "curt": [{"user": "No."}]}},
    {"user": "Look it up."},
    {"user": "End."},
]


def reply(prompt):
    if prompt.messages[-1] == ("user", "Look it up."):
        return Reply("Looking.", tool_calls=[ToolCall("lookup", {"key": "é"})])
    return Reply(f'Reply {len(prompt.messages)}: "é"\n{LONG}', reasoning="A thought.")


def without_ids(value):
    """The simulator gives each reply's parts ids and signatures of their own."""
    if isinstance(value, list):
        return list(map(without_ids, value))
    if isinstance(value, dict):
        random = ("id", "_id", "ignature", "encrypted_content")
        return {name: without_ids(own) for name, own in value.items() if not name.endswith(random)}
    return value


def requests_of(lab, name, provider, room):
    lab.engine.room_for_pasts = room
    before = len(lab.sim.ledger.entries)
    grid = ladder([provider], replicates=1, name=name) | {
        "params": {"max_tokens": 3000},
        "turns": TURNS,
        "tools": {"lookup": {"description": "Looks a key up.", "result": "Found."}},
        "probes": {"mood": {"user": "Are you well?", "options": ["I am", "I am not"], "samples": 3}},
    }
    assert lab.run(grid).status()["state"] == "done"
    return Counter(canonical(without_ids(entry.body)) for entry in lab.sim.ledger.entries[before:])


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google", "mistral", "together"])
def test_requests_are_the_same_whether_earlier_turns_are_in_memory_or_not(lab, provider):
    lab.sim.config.reply = reply
    from_the_store = requests_of(lab, "none", provider, None)
    assert from_the_store.total() > 12
    assert requests_of(lab, "all", provider, Room()) == from_the_store
    assert requests_of(lab, "some", provider, Room(8_000)) == from_the_store


def test_earlier_turns_stay_within_their_room_and_leave_it_when_they_are_done_with(lab):
    lab.sim.config.reply = lambda prompt: "x" * 1_000
    room = lab.engine.room_for_pasts = Room(20_000)
    left = []
    study = lab.submit(ladder(turns=6, replicates=30))
    lab.drive(until=lambda: left.append(room.bytes))
    assert -6_000 < min(left) <= 0
    assert left[-1] == 20_000
    lab.assert_exact(study)
    lab.assert_own_histories(study)
