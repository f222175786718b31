import re

import pytest

from batchkit.cluster.heartbeat import Heartbeat
from batchkit.simulator import Reply
from tests.lab import ladder
from tests.web.samples import grid, settled


@pytest.fixture
def lab(each_lab):
    return each_lab


def section(text, heading):
    """The words of the card under a heading."""
    card = text.partition(f"<h2>{heading}</h2>")[2].partition("</section>")[0]
    return " ".join(re.sub(r"<[^>]+>", " ", card).split())


def test_the_overview_lists_batches_in_flight_failures_and_workers(lab, visit):
    lab.sim.config.reply = lambda prompt: Reply("No <b>way", status=400) if "rude" in str(prompt.messages) else None
    turns = [{"user": "Hello."}, {"user": "Be {{ tone }}."}, {"user": "Go on."}]
    study = lab.submit(ladder(factors={"tone": ["kind", "rude"]}, replicates=3) | {"turns": turns})
    lab.drive(until=lambda: (status := study.status())["failures"] and any(b["provider_id"] for b in status["batches"]))
    (batch,) = study.status()["batches"]
    with Heartbeat(lab.store, lab.settings, "box/2", "scheduler"):
        lab.clock.time += 7_200
        worker = Heartbeat(lab.store, lab.settings, "box/1", "worker", lambda: ["anthropic"])
        worker.record_progress(12)
        worker.record_failure("The <disk> is full.")
        with worker:
            text = visit().get("/studies/study").raise_for_status().text
    row = f"claude-haiku-4-5 2h {batch['calls']} - running none yet {batch['id']} {batch['provider_id']}"
    assert section(text, "Batches in flight").endswith(row)
    assert re.match(
        r"[123] calls? to anthropic/claude-haiku-4-5: .*No &lt;b&gt;way", section(text, "Failures, by cause")
    )
    assert re.search(r"box/1 worker alive anthropic 0 .* ago 12 1", section(text, "Workers"))
    assert "box/1: Last error: The &lt;disk&gt; is full." in section(text, "Workers")
    assert "box/2 scheduler" in section(text, "Workers")


@pytest.mark.parametrize("each_lab", ["postgresql"], indirect=True)
def test_every_page_reads_from_postgresql(lab, visit):
    lab.sim.config.reply = lambda prompt: "A <plain> reply."
    study, client = lab.run(grid()), visit()
    one = f"transcripts/{next(study.transcripts())['conversation']}"
    assert "/studies/study" in client.get("/").raise_for_status().text
    assert "0 of 3 rated" in client.get("/studies/study/rate").text
    client.post("/studies/study/rate/warmth/draw")
    for path in ("transcripts?text=PLAIN&where=not marked", one, f"{one}/beside", "rate/warmth"):
        assert "reply." in settled(client, f"/studies/study/{path}").raise_for_status().text, path
    item = re.search(r'name="item" value="(\w+)"', client.get("/studies/study/rate/warmth").text)[1]
    assert "2 left" in client.post("/studies/study/rate/warmth", data={"item": item, "rating": "3"}).text
    for path in ("results", "files/report.html"):
        assert "3.00" in settled(client, f"/studies/study/{path}").raise_for_status().text, path
