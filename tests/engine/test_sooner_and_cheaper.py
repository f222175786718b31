"""Stall rescue, deadlines and caching. Times are read from the test's own clock, so they are exact."""

import pytest

from batchkit.simulator import Config, Every
from tests.lab import ladder

pytestmark = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)


@pytest.fixture
def timed(lab):
    lab.engine.settings = type(lab.settings)(lab.settings.database_url, poll_seconds=0.2, environ=lab.environ)

    def run(grid, **options):
        began = lab.clock()
        return lab.run(grid, **options), lab.clock() - began

    return run


@pytest.mark.parametrize("provider", ["anthropic", "openai", "groq"])
def test_a_stalled_batch_is_rescued_without_using_an_attempt(lab, timed, provider):
    lab.sim.config.batch_seconds, lab.sim.config.faults = 1, Config.stalls().faults
    study, seconds = timed(ladder([provider], 10, 50, execution={"stall_after": "2s", "max_attempts": 1}))
    lab.assert_exact(study)
    assert len(lab.sim.cancels) >= 2
    assert seconds < 20


def test_rescue_is_on_by_default_but_leaves_gemini_alone(lab, timed):
    faults = lab.sim.config.faults
    lab.sim.config.batch_seconds, faults.stall, faults.stall_seconds = 1, Every(3), 60
    lab.assert_exact(timed(ladder(["google", "openai"], 4, 30))[0])
    providers = {batch.id: batch.provider for batch in lab.sim.batches}
    assert {providers[cancelled] for cancelled in lab.sim.cancels} == {"openai"}


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_provider_that_is_merely_slow_is_not_thrashed(lab, timed, provider):
    lab.sim.config.batch_seconds = 5
    study, seconds = timed(ladder([provider], 10, 50, execution={"stall_after": "2s"}))
    lab.assert_exact(study)
    assert len(lab.sim.cancels) <= 1
    assert seconds < 1.15 * 50


@pytest.mark.parametrize(("provider", "tier"), [("anthropic", "standard"), ("openai", "flex"), ("google", "flex")])
def test_a_deadline_moves_only_the_last_rounds_to_live_calls(lab, timed, provider, tier):
    lab.sim.config.batch_seconds = 10
    study, seconds = timed(ladder([provider], 8, 5, execution={"deadline": "60s"}))
    lab.assert_exact(study)
    tiers = [entry.tier for entry in lab.sim.ledger.entries[1:]]
    assert seconds < 60
    assert 15 <= tiers.count("batch") <= 25
    assert set(tiers[tiers.count("batch") :]) == {tier}


def test_a_deadline_that_fits_changes_nothing_and_status_gives_the_end(lab, timed):
    lab.sim.config.batch_seconds = 10
    study = lab.submit(ladder(["openai"], 4, 5, execution={"deadline": "1h"}))
    lab.drive(
        until=lambda: study.status()["finish_at"] and study.status()["calls"]["in_flight"] and len(lab.sim.batches) == 2
    )
    expected = study.status()["finish_at"]
    lab.drive()
    assert lab.clock() == pytest.approx(expected, abs=2)
    assert [entry.tier for entry in lab.sim.ledger.entries].count("batch") == 19


def test_a_deadline_calls_back_a_batch_that_would_miss_it(lab, timed):
    lab.sim.config.batch_seconds = 1000
    lab.sim.config.faults.flex_shed = Every(1)
    study, seconds = timed(ladder(["openai"], 3, 5, execution={"deadline": "30s"}))
    lab.assert_exact(study)
    assert (len(lab.sim.cancels), seconds < 30) == (1, True)


def test_a_deadline_does_not_outrank_the_budget(lab, timed):
    lab.sim.config.batch_seconds, lab.sim.config.run_to_cap = 10, True
    grid = ladder(["anthropic"], 6, 5, execution={"cache": False})
    budget = lab.plan(grid).worst_usd
    lab.assert_exact(timed(grid | {"execution": {"cache": False, "deadline": "20s"}}, budget=budget)[0])
    assert lab.sim.ledger.cost_usd <= budget


def caching_case(lab, model, turns=13, replicates=40):
    lab.sim.config.reply_chars = 800
    study = lab.run(ladder([model], turns, replicates, system="Keep to the style guide. " * 176))
    lab.assert_exact(study)
    status = study.status()
    return status["cost_usd"] / (status["cost_usd"] + status["saved_usd"]["caching"])


def test_caching_is_kept_while_it_hits(lab):
    assert caching_case(lab, "anthropic/claude-sonnet-4-6") < 0.62


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-6", "openai/gpt-5.6-terra"])
@pytest.mark.parametrize("turns", [5, 13])
def test_caching_stops_when_it_loses(lab, model, turns):
    lab.sim.config.cache_hit_1h = lab.sim.config.cache_hit_openai = 0
    assert 1 < caching_case(lab, model, turns) < 1.1
    assert not any(entry.usage.cache_write for entry in lab.sim.ledger.entries[-40:])


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-6", "openai/gpt-5.6-terra"])
def test_a_prompt_that_nothing_will_read_is_never_written(lab, model):
    system = "Write for {{ reader }}. " + "Keep to the style guide. " * 176
    lab.assert_exact(lab.run(ladder([model], 1, 1, system=system, factors={"reader": list(map(str, range(40)))})))
    assert not any(entry.usage.cache_write for entry in lab.sim.ledger.entries)


def test_rounds_that_outlast_the_cache_stop_the_writes(lab):
    lab.engine.settings = type(lab.settings)(lab.settings.database_url, poll_seconds=600, environ=lab.environ)
    lab.sim.config.batch_seconds = 2 * 3600
    caching_case(lab, "anthropic/claude-sonnet-4-6", replicates=3)
    assert not any(entry.usage.cache_write for entry in lab.sim.ledger.entries[4:])
