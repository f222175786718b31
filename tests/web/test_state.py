"""Every page, and `batchkit status`, say whether a study is moving."""

import html
import re
import signal

from batchkit import Settings
from batchkit.cli import views
from batchkit.cluster.heartbeat import Heartbeat
from tests.lab import ladder, wait_for


def assert_everywhere(client, study, state, why=""):
    assert f"study {state}:" in views.headline(study.status()).plain
    assert f">{state}<" in client.get("/").text
    one = f"transcripts/{next(study.transcripts())['conversation']}"
    for path in ("", "/transcripts", f"/{one}", "/rate", "/standing"):
        text = html.unescape(client.get(f"/studies/study{path}").raise_for_status().text)
        assert f">{state}<" in text, path
        assert why in re.sub("<[^>]+>", "", text), path


def test_a_study_is_running_then_late_then_unattended(lab, visit):
    lab.sim.config.batch_seconds = 600
    lab.poll_every(30)
    study, client = lab.submit(ladder(execution={"rescue": False})), visit()
    lab.drive(until=lambda: study.status()["finish_at"])
    lab.sim.config.batch_seconds = 100_000
    assert_everywhere(client, study, "running")
    assert "to go." in client.get("/studies/study").text
    lab.drive(until=lambda: study.status()["activity"] == "late", limit=400)
    assert_everywhere(client, study, "running late", "It was expected to finish by")
    assert "to go." not in client.get("/studies/study").text
    lab.clock.time += 60
    assert_everywhere(client, study, "not running", "No process is working on it.")
    assert study.status()["state"] == "running"


def test_a_paused_study_says_why(lab, visit):
    study = lab.submit(ladder(), budget=1)
    study.resume(budget=0.000001)
    lab.drive()
    assert_everywhere(visit(), study, "paused", "covers no more")


def test_a_runner_that_is_suspended_or_killed_between_polls_is_missed_at_once(lab):
    lab.sim.config.batch_seconds = 3_600
    study = lab.submit(ladder())
    with lab.start("resume", "study", BATCHKIT_POLL_SECONDS="600") as runner:
        try:
            wait_for(lambda: any(batch["provider_id"] for batch in study.status()["batches"]))
            assert study.status()["activity"] == "running"
            assert lab.workspace.processes() == []
            for number, activity in ((signal.SIGSTOP, "unattended"), (signal.SIGCONT, "running")):
                runner.send_signal(number)
                wait_for(lambda: study.status()["activity"] == activity, 8)  # noqa: B023
        finally:
            runner.kill()
    assert study.status()["activity"] == "unattended"


def test_a_cluster_attends_only_with_a_scheduler_and_a_worker_that_take_the_work(lab):
    study = lab.submit(ladder())
    lab.workspace.settings = Settings(lab.settings.database_url, "redis://127.0.0.1:1", lease_seconds=1_000)

    def standing():
        return study.status()["activity"], " ".join(study.status()["waiting_for"])

    with Heartbeat(lab.store, lab.workspace.settings, "box/1", "scheduler"):
        assert standing() == ("unattended", "No worker is alive. Start one with `batchkit worker`.")
        with Heartbeat(lab.store, lab.workspace.settings, "box/2", "worker", lambda: ["any", "anthropic"]):
            assert standing() == ("running", "")
            lab.clock.time += 400
            assert standing()[0] == "unattended"
            assert "no worker has taken them" in standing()[1]
