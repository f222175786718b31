"""Batches that go missing. The other provider faults need only one database, and are in tests/providers."""

from dataclasses import replace

from batchkit.simulator import Every, Faults
from tests.lab import MODELS, ladder


def test_a_lost_create_is_found_late_on_a_far_page_among_strangers_of_its_size(lab):
    config = lab.sim.config
    config.page_size, config.batch_seconds = 1, 0.1
    config.faults = Faults(stranger_at_create=Every(1), list_delay=0.3, create_accepted_500=Every(2))
    config.faults.create_accepted_dropped = Every(1)  # The creates that get no 500 get no answer.
    study = lab.submit(ladder([*MODELS, "anthropic/claude-sonnet-4-6"], turns=1, execution={"max_attempts": 1}))
    lab.drive(until=lambda: len(lab.sim.batches) == 5)
    for provider in (*MODELS, *MODELS):
        lab.sim.add_stranger(provider, 3)
    lab.drive()
    lab.assert_exact(study)
    assert [batch.size for batch in lab.sim.batches] == [3] * 5
    assert len({row["batch"] for row in lab.rows(study, "calls") if row["tier"] == "batch"}) == 5
    assert lab.sim.cancels == []
    assert not any(batch.deleted for batch in lab.sim.strangers)


def stranded(lab, mishap):
    study = lab.submit(ladder(MODELS, turns=1))
    lab.drive(until=lambda: len(lab.sim.batches) == 4)
    mishap()
    lab.engine.settings = replace(lab.settings, poll_seconds=1)  # Fewer polls until its patience ends.
    lab.drive()
    report = study.status()
    assert (report["state"], len(report["batches"]), len(lab.sim.batches)) == ("paused", 4, 4)
    assert ["batchkit settle study" in reason for reason in report["waiting_for"]] == [True] * 4
    return study, report["batches"]


def test_deleted_results_are_bought_again_only_when_the_user_settles_them(lab):
    study, batches = stranded(lab, lambda: setattr(lab.sim.config.faults, "results_deleted", True))
    assert all("expired" in batch["problem"] for batch in batches)
    lab.sim.config.faults = Faults()
    for batch in batches:
        study.settle(batch["id"])
    lab.drive()
    assert (study.status()["state"], len(lab.rows(study)), lab.sim.ledger.requests) == ("done", 16, 16 + 12)
    assert [row["cost_usd"] for row in lab.rows(study, "calls") if row["outcome"] == "unknown"] == [None] * 12


def test_batches_sent_with_another_key_are_collected_once_it_is_back(lab):
    others = {name: "another-account" for name in lab.environ if name.endswith("_KEY")}
    study, batches = stranded(lab, lambda: lab.environ.update(others))
    assert all("another key" in batch["problem"] for batch in batches)
    lab.environ.update(lab.sim.env())
    study.resume()
    lab.drive()
    lab.assert_exact(study)
