import re

from batchkit.jsonio import dumps
from batchkit.simulator import Reply
from tests.lab import MODELS, ladder

CHAT = {"id": "openai/gpt-5.5", "params": {"seed": 1}}
THINKERS = [{"id": "anthropic/claude-sonnet-4-6", "params": {"reasoning": "low"}}, "openai/gpt-5.6-sol", "google"]


def test_any_character_is_stored_exported_and_continued_from(lab):
    lab.sim.config.reply = lambda _: "line\u2028nul\0half\ud83d end\r\n\x85\ufdd00"
    kept = "line\u2028nul\0half\ufffd end\r\n\x85\ufdd00"
    study = lab.run(ladder([*THINKERS, CHAT, "groq"], turns=2, replicates=2))
    lab.assert_exact(study)
    assert [row["reply"] for row in lab.rows(study)] == [kept] * 20
    assert [entry.messages[1] for entry in lab.sim.ledger.entries if entry.messages[1:]] == [("assistant", kept)] * 10


def test_replies_without_an_answer_are_kept_costed_and_never_bought_again(lab):
    texts = {"length": "Half a", "refusal": "", "blocked": "", "empty": "", "thinking": ""}
    lab.sim.config.reply = lambda prompt: Reply(texts[prompt.system], finish=prompt.system)
    grid = ladder([*THINKERS, CHAT, "groq"], turns=2, replicates=2, factors={"end": list(texts)}, system="{{ end }}")
    study = lab.run(grid)
    lab.assert_exact(study)
    seen = {}
    for row in lab.rows(study):
        seen.setdefault(row["end"], {}).setdefault(row["model"].partition("/")[0], set()).add(row["finish"])
    for end, finishes in {
        "length": ["length"] * 4,
        "thinking": ["length"] * 4,
        "empty": ["empty"] * 4,
        "refusal": ["refusal", "refusal", "blocked", "empty"],
        "blocked": ["refusal", "blocked", "blocked", "blocked"],
    }.items():
        assert seen[end] == {provider: {finish} for provider, finish in zip(MODELS, finishes, strict=True)}, end
    assert [row["reply"] for row in lab.rows(study) if row["end"] == "length"] == ["Half a"] * 20
    assert sum(row["thinking_tokens"] == row["output_tokens"] == 300 for row in lab.rows(study, "calls")) == 10

    billed = lab.sim.ledger.requests
    lab.run(grid).retry()
    lab.drive()
    assert lab.sim.ledger.requests == billed


def test_signatures_and_encrypted_reasoning_are_replayed_intact(lab):
    """The simulator rejects one that was altered, so it is enough to count them."""
    study = lab.run(ladder(THINKERS, turns=3, replicates=2))
    lab.assert_exact(study)
    lab.assert_own_histories(study)
    for entry in lab.sim.ledger.entries:
        sealed = re.findall(rb'"(?:signature|encrypted_content|thoughtSignature)":"([^"]+)"', dumps(entry.body))
        assert len(set(sealed)) == len(entry.messages) // 2


def test_a_paid_line_that_cannot_be_read_fails_with_an_unknown_cost(lab):
    lab.sim.config.faults.line_unreadable = 1
    study = lab.run(ladder(MODELS, turns=1, replicates=2))
    report = study.status()
    assert (report["state"], report["calls"]["failed"], lab.sim.ledger.requests) == ("done", 4, 8)
    assert report["cost_usd"] < lab.sim.ledger.cost_usd < report["cost_usd"] + report["uncertain_usd"]
    assert [row["cost_usd"] for row in lab.rows(study, "calls") if row["outcome"] == "unknown"] == [None] * 4
