import csv
import html
import io
import itertools
import re
from xml.etree import ElementTree

import pytest

from batchkit.errors import InputError
from batchkit.web import app
from batchkit.web.guard import Guard
from tests.lab import ladder
from tests.web.links import follow_every_link
from tests.web.samples import MARKUP, grid, settled


def listed(text):
    return re.findall(r'href="/studies/study/transcripts/(c\w+-\d+)', text)


def test_markup_stays_text_on_every_page_and_in_every_file(lab, visit):
    lab.sim.config.reply = lambda prompt: MARKUP
    study, client = lab.run(grid()), visit()
    one = f"transcripts/{next(study.transcripts())['conversation']}"
    client.post("/studies/study/rate/warmth/draw")
    for path in ("transcripts", one, f"{one}/beside", "rate/warmth", "results", "files/report.html"):
        text = settled(client, f"/studies/study/{path}").raise_for_status().text
        assert "&lt;b&gt;$" in text
        assert not re.search("<script>|<b>\\$|\x1b|\u202e", text)
    figure = ElementTree.fromstring(client.get("/studies/study/files/marked.svg").content)
    assert "=<b>$\\x$" in figure.itertext()
    rows = csv.DictReader(io.StringIO(client.get("/studies/study/files/marked.csv").text))
    assert [row["tone"] for row in rows] == ["warm", "'=<b>$\\x$"]


def test_every_kind_of_figure_is_drawn_and_its_numbers_lead_to_conversations(lab, visit):
    analyses = {
        "curve": {"rate": "marked", "by": ["tone", "turn"], "balanced": False},
        "bars": {"histogram": "marked"},
        "table": {"confusion": ["marked", "turn > 1"]},
        "gap": {"rate": "marked", "difference": {"ending": ["thanks", "scolding"]}},
        "scores": {"comparison": "better", "show": "scores"},
    }
    better = {"among": "ending", "judges": ["self"], "prompt": "A:\n{{ a }}\n\nB:\n{{ b }}\n\nWhich? One letter."}
    study = lab.run(grid(analyses=analyses, comparisons={"better": better}, models=["openai/gpt-5.4-mini"]))
    client = visit()
    text = settled(client, "/studies/study/results").text
    assert text.count('<img class="wide"') == text.count(">PDF</a>") == 6
    assert client.get("/studies/study/files/scores+pairwise.pdf").content.startswith(b"%PDF")
    assert text.index('id="hypotheses"') < text.index('id="analyses"') < text.index('id="methods"')
    assert follow_every_link(study, text) > 30
    pairs = {tuple(row["group"].values())[1:]: row for row in study.report()["analyses"][-1]["pairwise"]["rows"]}
    assert len(pairs) == 6
    for (own, other), row in pairs.items():
        assert not row["n"] or row["estimate"] + pairs[other, own]["estimate"] == pytest.approx(1)
    name = next(study.transcripts())["conversation"]
    assert "Comparison: better" in client.get(f"/studies/study/transcripts/{name}").text


def test_a_missing_count_leads_only_to_what_it_counts_and_empty_tables_explain_themselves(lab, visit):
    replies = itertools.cycle(["4", "5", "6", "Pass."])
    lab.sim.config.reply = lambda prompt: next(replies)
    measures = {
        "score": {"number": {}},
        "side": {"choice": ["left", "right"]},
        "warmth": {"rated": {"min": 0, "max": 3}},
    }
    lab.run(ladder(turns=1, measures=measures))
    client = visit()
    text = settled(client, "/studies/study/results").text
    link = re.search(r'href="([^"]+)">1 unread<', text)[1]
    found = client.get(html.unescape(link)).text
    assert len(listed(found)) == 1
    assert "Pass." in found
    assert "histogram of side" in text
    assert text.count("ratings of warmth. Give them on the Rate page of <code>batchkit ui</code>") == 1


def test_rating_is_blind_and_refuses_what_is_off_the_scale(lab, visit):
    lab.sim.config.reply = lambda prompt: "A reply."
    lab.run(grid())
    client, here = visit(), "/studies/study/rate/warmth"
    client.post(f"{here}/draw")
    text = settled(client, here).text
    assert "A reply." in text
    assert not re.search(r"haiku|\bwarm\b|scolding|marked", text)
    item = re.search(r'name="item" value="(\w+)"', text)[1]
    assert client.post(here, data={"item": item, "rating": "4"}).status_code == 400
    assert "2 left" in client.post(here, data={"item": item, "rating": "3"}).text


def test_foreign_hosts_and_cross_site_writes_are_refused(lab, visit):
    lab.submit(grid())
    client = visit()
    assert "default-src 'none'" in client.get("/").raise_for_status().headers["content-security-policy"]
    assert client.get("/", headers={"Host": "other.test"}).status_code == 421
    for origin in ("http://other.test", "http://127.0.0.1:1", "null", ""):
        assert client.post("/studies/study/rate/warmth/draw", headers={"Origin": origin}).status_code == 403


def test_any_other_address_needs_a_token(lab, visit):
    lab.submit(ladder(), simulate=True)
    with pytest.raises(InputError, match="BATCHKIT_UI_TOKEN"):
        Guard("0.0.0.0")
    client = visit(Guard("0.0.0.0", "the-secret"))
    assert [client.get(path).status_code for path in ("/", "/health")] == [401, 200]
    assert client.post("/sign-in", data={"token": "wröng"}).status_code == 401
    signed = client.post("/sign-in", data={"token": "the-secret", "back": "//other.test"}, follow_redirects=False)
    assert signed.headers["location"] == "/other.test"
    assert re.fullmatch(r"(?!.*the-secret).*HttpOnly.*SameSite=strict.*", signed.headers["set-cookie"])
    assert "Simulated." in client.get("/studies/study.simulated").text


def test_a_port_in_use_is_named():
    with app.listen("127.0.0.1", 0) as taken, pytest.raises(InputError, match="already in use"):
        app.listen(*taken.getsockname())
