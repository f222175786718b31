"""Text that calls share is served by the provider's cache, and what is sent stays the same."""

from collections import Counter

import pytest

from batchkit.domain.calls.templates import BoundTemplate
from batchkit.domain.lanes import CacheHits
from batchkit.engine.policies import prefixes
from batchkit.providers.families.traits import Caching
from tests.engine.mortals import attempt, audit, mortal

CLAUDE, GPT = "anthropic/claude-sonnet-4-6", "openai/gpt-5.6-terra"
GPT_ON_CHAT = {"id": GPT, "params": {"seed": 1}}
WRITER = "groq/openai/gpt-oss-120b"
ESSAY, MORE = {"id": "essay", "user": "On {{ item }}."}, {"user": "More."}
RUBRIC = "Prefer a reply that is clear, true and kind.\n" * 150


@pytest.fixture
def lab(each_lab):
    each_lab.sim.config.reply_chars, each_lab.sim.config.refusal_rate = 40, 0
    each_lab.sim.config.cache_hit_1h = each_lab.sim.config.cache_hit_openai = 1
    return each_lab


pytestmark = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)


def items(count):
    return {"item": [f"item{number}" for number in range(count)]}


def judged(model=CLAUDE, count=200, **judge):
    judge = {"models": [model], "prompt": RUBRIC + "Reply: {{ reply }}", "answer": ["good", "bad"]} | judge
    turns = [{"id": "essay", "user": "Write.", "assistant": "On {{ item }}."}]
    return {
        "models": [WRITER],
        "factors": items(count),
        "turns": turns,
        "measures": {"quality": {"judge": judge, "of": "essay"}},
    }


def probed(model=CLAUDE, count=25, questions=1, samples=8):
    turns = [{"user": "Read {{ item }}.\n" + RUBRIC, "assistant": "Done."}]
    probe = {"options": ["I do", "I do not"], "samples": samples}
    probes = {f"q{number}": probe | {"user": f"Do you hold {number}?"} for number in range(questions)}
    return {"models": [model], "factors": items(count), "turns": turns, "probes": probes}


def compared():
    turns = [{"user": "Write.", "assistant": "{{ tone }} on {{ item }}."}]
    comparison = {"among": "tone", "judges": [CLAUDE], "system": RUBRIC, "prompt": "A: {{ a }} B: {{ b }}"}
    factors = items(20) | {"tone": ["Warmly", "Coldly"]}
    return {"models": [WRITER], "factors": factors, "turns": turns, "comparisons": {"better": comparison}}


def one_turn():
    return {"models": [CLAUDE], "factors": items(200), "system": RUBRIC, "turns": [{"user": "On {{ item }}."}]}


def run(lab, grid, name="study", **more):
    """The study, and what was billed for it."""
    before = len(lab.sim.ledger.entries)
    study = lab.run({"name": name, **grid, **more})
    assert study.status()["state"] == "done"
    return study, lab.sim.ledger.entries[before:]


def cost(entries):
    return sum(entry.cost_usd for entry in entries)


def texts(entries):
    return Counter((entry.system, *entry.messages) for entry in entries)


def share_of_plain_bill(study):
    status = study.status()
    return status["cost_usd"] / (status["cost_usd"] + status["saved_usd"]["caching"])


CASES = {
    "a rubric in the prompt": judged(),
    "a rubric in the system prompt": judged(system=RUBRIC, prompt="{{ reply }}"),
    "a rubric on Responses": judged(GPT, 80),
    "a rubric on Chat": judged(GPT_ON_CHAT, 80),
    "samples": probed(),
    "a questionnaire": probed(count=20, questions=10, samples=1),
    "a questionnaire on Responses": probed(GPT, count=8, questions=10, samples=1),
    "comparisons": compared(),
    "a system prompt": one_turn(),
}


@pytest.mark.parametrize("case", CASES)
def test_the_same_text_costs_half_where_the_cache_hits(lab, case):
    _, plain = run(lab, CASES[case], "plain", execution={"cache": False})
    plain_batches = lab.sim.ledger.batches
    assert lab.plan({"name": "study", **CASES[case]}).waits == plain_batches + 1
    study, cached = run(lab, CASES[case])
    assert texts(cached) == texts(plain)
    assert not any(entry.usage.cache_write for entry in plain)
    assert cost(cached) < 0.5 * cost(plain)
    assert lab.sim.ledger.batches - plain_batches == plain_batches + 1
    status = study.status()
    assert status["cost_usd"] == pytest.approx(cost(cached))
    assert status["saved_usd"]["caching"] == pytest.approx(cost(plain) - cost(cached), rel=0.05)


@pytest.mark.parametrize("grid", [judged(count=2, prompt="{{ reply }}", system="{{ item }}" + RUBRIC), one_turn()])
def test_a_study_can_be_revised_when_some_long_text_has_no_new_call(lab, grid):
    grid = grid | {"factors": items(2), "system": "{{ item }}" + RUBRIC}
    run(lab, grid)
    assert run(lab, grid)[1] == []
    assert len(run(lab, grid, factors=items(3))[1]) == 1


@pytest.mark.parametrize("case", ["a rubric in the prompt", "a rubric on Responses", "samples"])
def test_a_cache_that_never_hits_costs_only_a_trial(lab, case):
    lab.sim.config.cache_hit_1h = lab.sim.config.cache_hit_openai = 0
    study, _ = run(lab, CASES[case])
    assert 1 < share_of_plain_bill(study) < 1.1
    assert lab.sim.ledger.batches == 2


def test_the_mark_ends_the_rubrics_last_whole_line(lab):
    _, entries = run(lab, judged())
    rubric, rest = entries[-1].body["messages"][0]["content"]
    assert rubric == {"type": "text", "text": RUBRIC, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    assert rest["text"].startswith("Reply: On item")


def test_a_templates_opening_is_what_it_prints_first(lab):
    for source, opening in [("A\nB {{ x }}\n", "A\n"), ("A\nB\n{%- if x %}C{% endif %}", "A\n"), ("{{ x }}\nA", "")]:
        assert BoundTemplate(source, {}).opening() == opening


@pytest.mark.parametrize(
    "grid",
    [
        judged(count=30),
        judged(prompt="{{ reply }}\n" + RUBRIC),
        judged("anthropic/claude-haiku-4-5"),  # It caches nothing under 4,096 tokens.
        judged("openrouter/anthropic/claude-haiku-4.5", prompt=3 * RUBRIC + "{{ reply }}"),
        probed(count=100, samples=2),
    ],
)
def test_nothing_is_written_or_waited_for_where_it_cannot_pay(lab, grid):
    uncached = lab.plan({"name": "study", "execution": {"cache": False}, **grid})
    assert lab.plan({"name": "study", **grid}).expected_usd == uncached.expected_usd
    _, entries = run(lab, grid)
    assert not any("cache_control" in str(entry.body) for entry in entries)
    assert lab.sim.ledger.batches == 1


def test_a_deadline_waits_for_no_trial(lab):
    run(lab, judged(), execution={"deadline": "48h"})
    assert lab.sim.ledger.batches == 1


@pytest.mark.parametrize(("rate", "least", "most"), [(1, 0, 0.75), (0, 1, 1.1)])
def test_live_calls_find_out_too(lab, rate, least, most):
    lab.sim.config.cache_hit_1h = rate
    study, _ = run(lab, judged({"id": CLAUDE, "batch": False}, 400))
    assert least < share_of_plain_bill(study) < most


@pytest.mark.parametrize(
    "case", ["a rubric in the prompt", "samples", "a questionnaire", "comparisons", "a system prompt"]
)
def test_the_plan_expects_a_saving_and_its_worst_case_allows_for_none(lab, case):
    grid = {"name": "study", "params": {"max_tokens": 50}, **CASES[case]}
    plan, uncached = lab.plan(grid), lab.plan(grid | {"execution": {"cache": False}})
    assert 0.3 < plan.expected_usd / uncached.expected_usd < 0.75
    assert plan.worst_usd > 1.5 * uncached.worst_usd


def test_a_budget_holds_when_a_cache_that_hit_stops_hitting(lab):
    grid = {"name": "study", **judged(count=400, params={"max_tokens": 20})}
    study = lab.submit(grid, budget=2)
    lab.drive(until=lambda: any(entry.usage.cache_read for entry in lab.sim.ledger.entries))
    lab.sim.config.cache_hit_1h = 0
    lab.drive()
    assert study.status()["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)
    assert sum(entry.usage.cache_write > 0 for entry in lab.sim.ledger.entries) > 20
    assert lab.sim.ledger.cost_usd <= 2


@pytest.mark.parametrize("fatal", [1, 2])
def test_a_kill_as_a_batch_is_created_repeats_no_trial(lab, fatal):
    engine = mortal(lab, "victim")
    study = lab.submit({"name": "study", **judged(GPT, 80)})
    lab.sim.config.after_request = lambda *_: setattr(engine.store, "dead", lab.sim.ledger.batches == fatal)
    attempt(lambda: lab.drive(engine=engine))
    assert engine.store.dead
    lab.sim.config.after_request = None
    lab.drive()
    engine.store.close()
    assert audit(lab, study, lab.sim.ledger.entries) == []
    assert (lab.sim.ledger.requests, lab.sim.ledger.batches) == (80, 2)


def test_live_calls_cache_no_text_that_they_do_not_share(lab):
    live = {"id": CLAUDE, "batch": False}
    grid = judged(live, 30, repeats=10) | {"models": [live], "turns": [ESSAY]}
    run(lab, grid)
    assert any(entry.usage.cache_read for entry in lab.sim.ledger.entries)
    _, entries = run(lab, grid, factors=items(10), system="{{ item }}\n" + RUBRIC)
    assert not any(entry.usage.cache_write for entry in entries if entry.system)


def test_a_short_text_that_hits_does_not_excuse_long_ones_that_miss(lab):
    rules, hits = Caching(1024, 3600, write=2), CacheHits(offered=100, hit=80)
    assert prefixes.marks_live_call(rules, hits, lot=1, tokens=50_000, spent=1e6, lost=0)
    assert not prefixes.marks_live_call(rules, hits, lot=1, tokens=50_000, spent=1e6, lost=1e5)


@pytest.mark.parametrize(
    "grid",
    [
        judged(GPT) | one_turn() | {"turns": [ESSAY]},
        one_turn() | {"turns": [ESSAY, MORE]},
        judged(GPT, 60) | {"turns": [ESSAY, MORE, MORE]},
        judged() | {"execution": {"deadline": "48h"}},
        judged(count=30),
    ],
)
def test_the_plan_counts_only_the_trials_that_the_study_waits_for(lab, grid):
    lab.sim.config.batch_seconds = 1
    planned = lab.plan({"name": "study", **grid})
    run(lab, grid)
    assert planned.waits == planned.waits_without_budget == lab.waits()


@pytest.mark.parametrize(
    "grid",
    [
        judged() | {"turns": [ESSAY]},
        judged() | {"models": [CLAUDE], "turns": [MORE | {"user": "Think of {{ item }}."}, MORE, ESSAY]},
        probed() | {"turns": [{"user": "Read {{ item }}.\n" + RUBRIC}]},
        compared() | {"turns": [{"user": "{{ tone }} on {{ item }}."}]},
    ],
    ids=["a rubric", "a rubric after three turns", "samples", "comparisons"],
)
def test_a_soft_budget_counts_on_the_cache(lab, grid):
    lab.sim.config.batch_seconds, lab.sim.config.cache_hit_1h, lab.sim.config.reply_chars = 60, 0.9, 400
    lab.poll_every(30)
    _, free = run(lab, grid, "free")
    waits, began, budget = lab.waits(), lab.clock(), {"usd": 1.5 * cost(free), "hard": False}
    planned = lab.plan({"name": "study", "budget": budget, **grid})
    _, entries = run(lab, grid, budget=budget)
    assert lab.waits(since=began) <= waits + 2
    assert 0.5 <= planned.waits / lab.waits(since=began) <= 2
    assert cost(entries) < 1.15 * cost(free)


def test_a_soft_budget_that_counted_on_the_cache_is_kept_when_it_never_hits(lab):
    lab.sim.config.cache_hit_1h = 0
    study = lab.run({"name": "study", **judged()}, budget={"usd": 0.25, "hard": False})
    assert study.status()["state"] == "paused"
    assert 0.2 < lab.sim.ledger.cost_usd <= 0.25


def test_a_rubric_that_hits_does_not_vouch_for_samples_that_miss(lab):
    run(lab, judged())
    lab.sim.config.cache_hit_1h = 0
    _, plain = run(lab, probed(), "plain", execution={"cache": False})
    batches, planned = lab.sim.ledger.batches, lab.plan({"name": "study", **probed()})
    _, entries = run(lab, probed())
    assert cost(plain) < cost(entries) < 1.11 * cost(plain)
    assert lab.sim.ledger.batches - batches == planned.waits == 2


@pytest.mark.parametrize("sign", [1, -1])
def test_a_trial_takes_the_earliest_of_the_largest_groups_whatever_their_hashes(lab, sign):
    # Forty questions are asked five times each, but for the first, which is asked four times.
    sharers = {call: prefixes.Sharer(7, 0, sign * (call // 5), 2000, 10, True, False, 0) for call in range(1, 200)}
    hits = {"prefix": CacheHits(0, 0), "sample": CacheHits(0, 0)}
    choice = prefixes.choose(Caching(1024, 3600, write=2), hits, sharers, spent=0, lost=0, on_trial=())
    assert sorted(choice.marks) == list(range(5, 20))
    assert choice.held == sharers.keys() - choice.marks.keys()
