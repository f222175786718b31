"""Whatever the dashboard keeps from one request to the next, it shows what a process that kept nothing would."""

import re
import threading

from sqlalchemy import text
from starlette.testclient import TestClient

from batchkit.api.browser import Browser
from batchkit.simulator import Reply
from batchkit.web.app import create
from batchkit.web.background import Background
from tests.lab import ladder, wait_for
from tests.web.conftest import ORIGIN
from tests.web.samples import grid, settled

HOME = "/studies/study"
GRID = ladder(turns=2, replicates=3, factors={"kind": ["good", "bad"]}, system="Be {{ kind }}.") | {
    "measures": {"rating": {"number": {"min": 1, "max": 7}}, "warmth": {"rated": {"min": 0, "max": 3, "sample": 2}}},
    "analyses": {"rating": {"mean": "rating"}, "warmth": {"mean": "warmth"}},
}


def shown(client, study):
    """Results, once they are up to date, and the lines of a list."""

    def results():
        page = settled(client, f"{HOME}/results").raise_for_status().text
        return "being worked out" not in page and page

    body = wait_for(results).partition('<div id="live"')[2].partition("</div>")[2]
    listed = client.get(f"{HOME}/transcripts?where=rating > 2&sort=rating").raise_for_status().text
    return re.sub(r"\d\d:\d\d UTC", "", body), listed, study.report()["provenance"]["models"]


def test_refreshed_pages_equal_those_made_from_nothing(lab, visit):
    def reply(prompt):
        if "bad" in prompt.system and len(prompt.messages) > 1:
            return Reply("No.", status=400)
        return "2" if len(prompt.messages) == 1 else "6"

    lab.sim.config.reply = reply
    study, client, seen = lab.submit(GRID), visit(), []

    def check(replies, mean):
        """The stored readings are put back afterwards, so that each refresh builds on all the earlier ones."""
        refreshed = shown(client, study)
        with lab.store.write(study.id) as tx:
            tx.run(text("UPDATE readings SET rule = 'aside ' || rule"))
        assert refreshed == shown(visit(), study)
        with lab.store.write(study.id) as tx:
            tx.run(text("DELETE FROM readings WHERE rule NOT LIKE 'aside %'"))
            tx.run(text("UPDATE readings SET rule = substr(rule, 7)"))
        assert sum(model["replies"] for model in refreshed[2]) == replies
        assert study.report()["analyses"][0]["rows"][0]["estimate"] == mean
        assert refreshed[0] not in seen
        seen.append(refreshed[0])

    lab.drive(until=lambda: study.status()["calls"]["done"] >= 6)
    check(6, 2)
    lab.drive()
    check(9, 30 / 9)
    lab.sim.config.reply = lambda prompt: "4"
    study.retry()
    lab.drive()
    check(12, 42 / 12)
    lab.run(GRID | {"replicates": 4})
    check(16, 58 / 16)
    client.post(f"{HOME}/rate/warmth/draw")
    settled(client, f"{HOME}/rate/warmth")
    item = Browser(study).sample("warmth")[0].item
    client.post(f"{HOME}/rate/warmth", data={"item": item, "rating": "3"}).raise_for_status()
    check(16, 58 / 16)


def test_a_late_reply_to_a_closed_batch_is_counted(each_lab):
    lab = each_lab
    study = lab.run(ladder(turns=2))

    def replies():
        return sum(model["replies"] for model in study.report()["provenance"]["models"])

    def record(outcome, change):
        with lab.store.write(study.id) as tx:
            call, batch = tx.one(text("SELECT call_id, batch_id FROM attempts ORDER BY call_id"))
            tx.run(text(f"UPDATE attempts SET outcome = '{outcome}' WHERE call_id = {call} AND batch_id = {batch}"))
            tx.run(text(f"UPDATE batches SET answered = answered + {change} WHERE id = {batch}"))

    record("expired", -1)
    assert replies() == replies() == 7
    record("ok", 1)
    assert replies() == replies() == 8


def test_a_sample_is_drawn_while_results_are_still_being_worked_out(lab):
    study, released = lab.run(grid()), threading.Event()
    app = create(lab.workspace)
    app.state.site.background = Background(lambda work: released.wait())
    client = TestClient(app, base_url=ORIGIN, headers={"Origin": ORIGIN})
    try:
        assert client.get(f"{HOME}/results").status_code == 202
        client.post(f"{HOME}/rate/warmth/draw")
        settled(client, f"{HOME}/rate/warmth")
        assert len(Browser(study).sample("warmth")) == 3
    finally:
        released.set()
