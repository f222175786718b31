"""What a plan says of models that are retired, about to be, answered by others, or unknown."""

import inspect
import re
from datetime import UTC, date, datetime

import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from openai.types.shared import chat_model

from batchkit.engine import control
from batchkit.engine.planning import proposal
from batchkit.errors import GridError
from tests.lab import ladder
from tests.providers.samples import hosted

OPUS = "anthropic/claude-opus-4-5"  # It retires on 2027-01-22.


def set_day(lab, day):
    lab.clock.time = datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()


def test_the_dates_are_those_that_the_sdks_list():
    for model, written in DEPRECATED_MODELS.items():
        day = datetime.strptime(re.sub(r"(\d)[a-z]{2},", r"\1,", written), "%B %d, %Y").date()
        assert hosted("anthropic", model).retirement.day == day
    notices = re.findall(r'- ("[^:]+):\s+Announced\s+shutdown\s+date:\s+([\d-]+)', inspect.getsource(chat_model))
    assert notices
    for names, day in notices:
        for model in re.findall(r'"([^"]+)"', names):
            assert "audio" in model or hosted("openai", model).retirement.day == date.fromisoformat(day)


def test_a_model_is_warned_of_before_it_retires_and_refused_after(lab):
    set_day(lab, "2026-11-01")
    assert lab.plan(ladder([OPUS])).notes == []
    assert "retires on 2027-01-22" in lab.plan(ladder([OPUS], turns=50)).notes[0]
    set_day(lab, "2027-01-21")
    assert "retires on 2027-01-22" in lab.plan(ladder([OPUS])).notes[0]
    set_day(lab, "2027-01-22")
    with pytest.raises(GridError, match="was retired on 2027-01-22"):
        lab.submit(ladder([OPUS]))
    assert "was retired on 2027-01-22" in lab.plan(ladder([OPUS]), simulate=True).notes[0]


def test_a_study_outlives_its_model_but_gets_no_new_calls_to_it(lab):
    set_day(lab, "2026-11-01")
    lab.run(ladder([OPUS], 1, 2))
    set_day(lab, "2027-02-01")
    revised = ladder([OPUS, "groq"], 1, 2)
    assert "stored replies are kept" in lab.plan(revised).notes[0]
    lab.assert_exact(lab.run(revised))
    with pytest.raises(GridError, match="takes no new calls"):
        lab.plan(ladder([OPUS], 1, 3))


def test_an_unfinished_study_can_be_submitted_again_after_its_model_retires(lab):
    set_day(lab, "2026-11-01")
    lab.submit(ladder([OPUS], 2, 2))
    set_day(lab, "2027-02-01")
    assert "4 unsent calls will be rejected" in lab.plan(ladder([OPUS], 2, 2)).notes[0]


def test_a_plan_says_first_that_another_model_will_answer(lab):
    set_day(lab, "2027-01-02")
    notes = lab.plan(ladder(["google/gemini-3.5-flash", "google/gemini-2.5-pro"])).notes
    assert notes[0].startswith("google/gemini-2.5-pro is answered by another model, gemini-3.8-flash")


def test_a_stored_setting_that_is_found_to_be_ignored_is_a_note_and_a_new_one_is_refused(lab):
    grid = ladder(["google/gemini-3.5-flash"], 1, 2, params={"temperature": 0.5})
    with lab.store.read() as tx:  # Stored without a plan, as it was before the rule was known.
        offer = proposal.propose(tx, lab.design(grid), simulate=False, budget=None, pilot=None)
    control.submit(lab.store, offer, {})
    lab.drive()
    assert "silently ignores temperature" in lab.plan(grid | {"replicates": 3}).notes[0]
    with pytest.raises(GridError, match="silently ignores temperature"):
        lab.plan(grid | {"params": {"temperature": 0.9}})


def test_a_rehearsal_takes_any_model_and_notes_those_that_it_does_not_know(lab):
    names = ["openai/ft:gpt-5.4-mini:lab::a1", "openai/nova", "anthropic/claude-epic", "google/tuned/x", "groq/new/x"]
    priced = [{"id": name, "price": {"input": 1, "output": 2}} for name in names]
    grid = lab.write(ladder(priced, 1, 2, params={"reasoning": "high"}))
    output = lab.cli("submit", grid, "--simulate", "--yes")
    assert "openai/nova is not a known model" in output.stdout + output.stderr
    assert lab.workspace.study("study.simulated").status()["calls"]["done"] == 10
