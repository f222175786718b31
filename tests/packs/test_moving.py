"""A study arrives whole, and nothing of it is bought twice."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from sqlalchemy import text

from batchkit import InputError, TrustError
from batchkit.store import ids, steps
from tests.cli.test_consent import ELSEWHERE, answer, with_endpoint
from tests.engine.test_several_answers import asked, assert_each_answer_kept_once, probed
from tests.lab import Lab, ladder
from tests.packs.helpers import STUDY, TABLES, every_row, members, packed, rezipped, with_value
from tests.released import stored
from tests.released.replies import reply
from tests.released.test_store import DAY, assert_finished_as_released

PINNED = Path(__file__).parent / "pinned"


def rate_the_sample(lab, study):
    sink = io.BytesIO()
    study.sample("warmth", sink)
    items = [row["id"] for row in csv.DictReader(io.StringIO(sink.getvalue().decode("utf-8-sig")))]
    ratings = "id,rating\n" + "".join(f"{item},{number % 4}\n" for number, item in enumerate(items))
    assert study.rate("warmth", lab.write(ratings, "ratings.csv")) == (4, 4)


@pytest.mark.parametrize(("source", "target"), [("postgresql", "sqlite"), ("sqlite", "postgresql")])
def test_a_study_reads_the_same_in_another_store_and_its_grid_buys_nothing(lab, another_lab, source, target):
    lab.sim.config.reply = reply
    here, there = another_lab(source, studies=1), another_lab(target, studies=2)
    rate_the_sample(here, here.run(STUDY / "first.yaml"))
    study = here.run(STUDY / "second.yaml")
    billed = lab.sim.ledger.requests

    copy = there.workspace.unpack(packed(study, lab.folder / "study.pack"))

    assert copy.id != study.id
    assert copy.status() == study.status()
    for revision in (1, 2):
        assert copy.report(revision=revision) == study.report(revision=revision)
    for table in TABLES:
        assert there.rows(copy, table) == here.rows(study, table) != []
    low, high = ids.serials(study.id)
    again = repr(members(packed(copy, lab.folder / "again.pack")))
    assert [number for number in re.findall(r"[\[,:](\d{9})[\],}]", again) if low <= int(number) <= high] == []

    grid = copy.write_grid(there.folder / "out")
    assert (there.plan(grid).revision, there.plan(grid).new_calls) == (2, 0)
    assert there.run(grid).status()["state"] == "done"
    assert lab.sim.ledger.requests == billed

    there.write(grid.read_text().replace("replicates: 2", "replicates: 3"), "out/grid.yaml")
    plan = there.plan(grid)
    assert plan.stored_calls == study.status()["calls"]["done"]
    assert there.run(grid).status()["conversations"] == study.status()["conversations"] * 3 // 2


def test_odd_text_and_bytes_arrive_exactly(lab, another_lab):
    lab.sim.config.reply = lambda request: "nul \0, escape \ufdd00, emoji \U0001f600, \r\n \u2028 \\u0000"
    study, there = lab.run(ladder(["anthropic", "google"])), another_lab("postgresql", studies=0)
    there.workspace.unpack(packed(study, lab.folder / "study.pack"))
    before, after = every_row(lab), every_row(there)
    assert "\0" in lab.rows(study)[0]["reply"]
    for table in ("replies", "attempts", "prompts", "calls", "nodes"):
        assert after[table] == before[table]


def test_a_pack_of_the_first_version_still_opens(lab):
    """The files in `pinned/` are never changed."""
    study = lab.workspace.unpack(PINNED / "version-1.pack")
    said = json.loads((PINNED / "version-1.json").read_text())
    assert (study.status()["calls"]["done"], study.status()["cost_usd"]) == (said["calls"], said["cost_usd"])
    assert [row["reply"] for row in lab.rows(study)] == said["replies"]
    assert [row["value"] for row in lab.rows(study, "measures")] == said["values"]
    assert lab.plan(study.write_grid(lab.folder / "out")).new_calls == 0


def test_a_released_store_packed_in_mid_flight_is_collected_and_finished_elsewhere(lab, another_lab):
    """It has batches running at four providers, and one whose create was never answered."""
    lab.sim.config.reply = reply
    url = f"sqlite:///{lab.folder / 'released.db'}"
    saved = stored.restore("sqlite", url, lab.sim)
    released = Lab(lab.sim, url, lab.folder)
    lab.clock.time = released.clock.time = saved["time"] + DAY
    there = another_lab()
    copy = there.workspace.unpack(packed(released.workspace.study("released"), lab.folder / "study.pack"))
    released.store.close()

    with pytest.raises(InputError, match="both stores will pay"):
        copy.resume()
    with pytest.raises(InputError, match="both stores will pay"):
        there.submit(STUDY / "second.yaml")
    copy.resume(take_over=True)
    there.drive()

    assert_finished_as_released(there, copy, saved)


def test_a_study_packed_after_any_step_is_finished_by_the_last_store_with_nothing_bought_twice(lab, another_lab):
    holder, study = lab, lab.submit(ladder(turns=2, replicates=3))
    stores = [another_lab(studies=1), another_lab(studies=0)]
    in_flight = 0
    for move in range(40):
        countdown = iter(range(2, -1, -1))
        holder.drive(until=lambda countdown=countdown: not next(countdown))
        if study.status()["state"] == "done":
            break
        in_flight += bool(study.status()["batches"])
        path = packed(study, lab.folder / "study.pack")
        with holder.store.write() as tx:
            tx.run(text("DELETE FROM steps"))  # That store is never used again.
        holder = stores[move % 2]
        study = holder.workspace.unpack(path, f"move{move}").resume(take_over=True)
    assert in_flight >= 2
    holder.assert_exact(study)
    holder.assert_own_histories(study)


def test_nothing_runs_an_unpacked_study_until_it_is_resumed_by_name(lab, another_lab, command):
    here = another_lab()
    study = here.submit(ladder())
    here.drive(until=lambda: study.status()["batches"])
    path = packed(study, lab.folder / "study.pack")
    requests = []
    lab.sim.config.after_request = lambda method, path: requests.append(path)

    assert "both pay" in " ".join(command("unpack", path).stdout.split())
    assert "Left alone" in command("resume").stderr
    command("report", "study")
    command("background", "study", status=3)
    for refused in ("cancel", "retry"):
        assert "does not run it" in command(refused, "study", status=2).stderr
    assert "--yes" in command("resume", "study", "--budget", 5, status=2).stderr
    assert "both stores will pay" in command("submit", lab.write(ladder(budget=5)), status=2).stderr
    with lab.store.read() as tx:
        assert steps.pending(tx) == []  # Which is all that a scheduler reads.
    assert requests == []

    command("resume", "study", "--yes")
    assert requests
    lab.assert_exact(lab.workspace.study("study"))


def test_a_paused_study_is_resumed_there_with_a_question_only_at_a_terminal(lab, another_lab, command, monkeypatch):
    study = another_lab().run(ladder(budget=0))
    command("unpack", packed(study, lab.folder / "study.pack"), "--as", "mine")
    with monkeypatch.context() as at_a_terminal:
        answer(at_a_terminal, "n\n")
        assert "ANTHROPIC_API_KEY is sent to" in command("resume", "mine", "--budget", 5, status=2).stderr
    assert lab.sim.ledger.requests == 0
    command("resume", "mine", "--budget", 5)
    lab.assert_exact(lab.workspace.study("mine"))


def test_a_packs_endpoint_gets_no_key_without_trust(lab, another_lab, command, monkeypatch):
    """Nothing runs here: with a broker named, `--detach` only records."""
    monkeypatch.setenv("BATCHKIT_BROKER_URL", "memory://")
    path = packed(another_lab().submit(with_endpoint(), trust=True), lab.folder / "study.pack")
    copy = lab.workspace.unpack(path)
    with pytest.raises(TrustError, match=ELSEWHERE):
        copy.resume(take_over=True)
    with pytest.raises(TrustError, match=ELSEWHERE):
        lab.submit(with_endpoint(), take_over=True)
    assert "--trust" in command("resume", "study", "--yes", "--detach", status=2).stderr
    assert not copy.is_mine()
    command("resume", "study", "--yes", "--trust", "--detach")
    assert copy.is_mine()


def test_trust_goes_by_where_calls_are_sent_and_not_by_what_the_grid_says(lab, another_lab):
    harmless = with_endpoint(url=lab.endpoint()["local"]["base_url"])
    files = members(packed(another_lab().submit(harmless), lab.folder / "study.pack"))
    endpoint = {"base_url": ELSEWHERE, "api_key_env": "ANTHROPIC_API_KEY", "batch": False, "concurrency": 8}
    lab.workspace.unpack(rezipped(with_value(files, "lanes", "endpoint", json.dumps(endpoint)), lab.folder / "edited"))
    with pytest.raises(TrustError, match=ELSEWHERE):
        lab.submit(harmless, take_over=True)


def test_a_pack_holds_no_key_and_no_user_name(lab):
    key = lab.environ["ANTHROPIC_API_KEY"] = "sk-ant-" + "k3Y" * 10
    lab.sim.config.reply = lambda request: f"Your key is {key}."
    study = lab.run(ladder(params={"max_tokens": 300, "extra": {"metadata": {"user_id": "PLACE"}}}))
    with lab.store.write() as tx:  # 0.1.0 stored whatever `extra` held.
        for table, column in (("revisions", "grid"), ("shapes", "spec")):
            tx.run(
                text(f"""UPDATE {table} SET {column} = replace({column}, 'user_id":"PLACE', 'password":"hunter2')""")
            )
        tx.run(text("UPDATE studies SET submitter = 'someone-private'"))
    assert all(secret in repr(every_row(lab)) for secret in (key, "hunter2"))
    content = b"".join(members(packed(study, lab.folder / "study.pack")).values()).decode()
    assert [secret for secret in (key, "hunter2", "someone-private") if secret in content] == []
    assert "hunter2" not in study.write_grid(lab.folder / "out").read_text()


def test_names(lab):
    real, rehearsal = lab.run(ladder(turns=1)), lab.submit(ladder(turns=1), simulate=True)
    real_pack, simulated_pack = packed(real, lab.folder / "real"), packed(rehearsal, lab.folder / "simulated")
    for name, message in ((None, "--as NAME"), ("a b", "cannot be used"), ("x.simulated", "is not simulated")):
        with pytest.raises(InputError, match=message):
            lab.workspace.unpack(real_pack, name)
    assert lab.workspace.unpack(simulated_pack, "copy").status()["simulated"]
    plan = lab.plan(lab.workspace.unpack(real_pack, "copy").write_grid(lab.folder / "out"))
    assert (plan.study, plan.new_calls, plan.abandoned_calls) == ("copy", 0, 0)
    assert [study.name for study in lab.workspace.studies()] == ["study", "study.simulated", "copy.simulated", "copy"]


def test_a_request_for_several_answers_is_collected_by_the_store_that_takes_it_over(lab, another_lab):
    lab.sim.config.batch_seconds = 60
    study = lab.submit(probed(replicates=2))
    lab.drive(until=lambda: lab.sim.batches)
    there = another_lab(studies=1)
    copy = there.workspace.unpack(packed(study, lab.folder / "study.pack"), "copy")
    copy.resume(take_over=True)
    there.clock.time = lab.clock.time = lab.clock.time + 61
    there.drive()
    assert asked(lab) == {8: 6}
    assert_each_answer_kept_once(there, copy, lab.sim.ledger.entries)
