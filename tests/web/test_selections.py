"""A number, a failure and a filter each name an exact set, which the list counts and previous and next walk through."""

import html
import re

import pytest

from batchkit.api import Filter, InputError, Selection, searches
from batchkit.grid import literals
from batchkit.measures import scorer
from batchkit.measures.readers.reading import STATUSES
from batchkit.simulator import Reply
from batchkit.web import selections
from tests.lab import MODELS, ladder
from tests.web.links import count_of, follow_every_link
from tests.web.samples import failing, settled

LIST = "/studies/study/transcripts"
RATINGS = {"a": ["2", "7"], "b": ["5", "Pass."], "c\nd": ["1", "3"]}  # By item, at each turn.


def lines(page):
    return [html.unescape(each) for each in re.findall(r'<a id="n-\d+" href="([^"]+)"', page)]


def link(page, pattern):
    return html.unescape(re.search(rf'href="([^"]+)"[^>]*>\s*{pattern}', page)[1])


def walked(client, address):
    """The addresses that "Next" leads through, from this one on."""
    visited = [address]
    while following := re.search(r'rel="next" href="([^"]+)"', client.get(visited[-1]).raise_for_status().text):
        visited.append(html.unescape(following[1]))
    return visited


@pytest.fixture
def rated(lab):
    lab.sim.config.reply = lambda prompt: RATINGS[prompt.messages[0][1][5:]][len(prompt.messages) // 2]
    grid = ladder(replicates=1, factors={"item": list(RATINGS)}, measures={"rating": {"number": {"min": 1, "max": 7}}})
    grid["analyses"] = {
        "all": {"mean": "rating"},
        "late": {"mean": "rating", "where": "turn == 2 and rating > 2"},
        "gap": {"mean": "rating", "difference": {"item": ["a", "b"]}},
    }
    return lab.run(grid | {"turns": [{"user": "Item {{ item }}"}, {"user": "Pass it 5 more."}]})


def test_a_number_lists_its_observations_and_next_walks_through_them(rated, visit):
    client = visit()
    results = settled(client, "/studies/study/results").text
    follow_every_link(rated, results)
    page = client.get(link(results, "3.60<")).text
    assert "<b>5 observations</b> in 3 conversations" in page
    assert re.findall(r"counted as <b>(?:<bdi[^>]*>)?(\d)", page) == ["2", "7", "5", "1", "3"]
    assert [each[-1] for each in lines(page)] == list("12112")  # The turn that each opens at.
    assert walked(client, lines(page)[0]) == lines(page)
    assert "3 of 5 observations" in client.get(lines(page)[2]).text

    (unread,) = lines(client.get(link(results, "1 reply<")).text)
    assert unread.endswith("#turn-2")
    assert [each.partition("?")[0] for each in lines(client.get(f"{LIST}?status=unread").text)] == [
        unread.partition("?")[0]
    ]


def test_lists_and_show_agree_on_a_filter_and_its_order(lab, rated, visit):
    client, items = visit(), {each["conversation"]: each["factors"]["item"] for each in rated.transcripts()}

    def listed(query):
        found = [items[re.search(r"c\w+-1", each)[0]] for each in lines(client.get(f"{LIST}?{query}").text)]
        assert found == [each["factors"]["item"] for each in rated.selected(Selection.from_address(query))]
        return found

    assert listed("sort=-rating") == ["a", "b", "c\nd"]
    assert listed("sort=rating") == ["c\nd", "a", "b"]
    assert listed("sort=-rating&where=turn == 1") == ["b", "a", "c\nd"]
    assert listed("text=pass") == list(RATINGS)
    assert listed("text=pass&in=replies") == ["b"]
    assert listed("text=7&in=messages") == []
    assert listed("by.item=c%0D%0Ad") == ["c\nd"]  # As a browser sends a line break.
    printed = lab.cli("show", "study", "--where", "turn == 1", "--sort", "-rating").stdout
    assert [items[name] for name in re.findall(r"c\w+-1", printed)] == ["b", "a", "c\nd"]

    first = lines(client.get(f"{LIST}?sort=rating").text)[0]
    assert len(walked(client, first)) == 3
    beside = walked(client, link(client.get(first).text, "item<"))
    assert [items[re.search(r"c\w+-1", each)[0]] for each in beside if "/beside?" in each] == ["c\nd", "a", "b"]


def test_a_search_that_runs_out_of_time_carries_on_without_gap_or_repeat(rated, visit, monkeypatch):
    monkeypatch.setattr(selections, "SEARCH_SECONDS", -1)
    monkeypatch.setattr(searches, "_CALLS_AT_ONCE", 0)
    monkeypatch.setattr(scorer, "_FIRST_STREAMED_CALLS", 1)
    monkeypatch.setattr(scorer, "_FEWEST_CONVERSATIONS", 1)
    client = visit()
    client.get(f"{LIST}?shown=0")  # Its conversations are kept, with no reply read yet.
    for query, count in (("where=rating > 2", 3), ("analysis=all&sort=-rating", 5)):
        pages = [client.get(f"{LIST}?{query}").text]
        while "Keep looking" in pages[-1]:
            pages.append(client.get(link(pages[-1], "Keep looking")).text)
        assert len(pages) > 2
        assert count_of(pages[-1]) == len(set(lines(pages[-1]))) == count
    assert re.findall(r"counted as <b>(?:<bdi[^>]*>)?(\d)", pages[-1]) == ["7", "5", "3", "2", "1"]


def test_a_line_has_the_values_of_the_turn_that_it_quotes(rated, visit):
    assert re.findall(r"rating <b>(\w+)", visit().get(LIST).text) == ["7", "unread", "3"]


def test_what_can_never_match_is_refused_in_filters_and_analyses(lab, rated, visit):
    client = visit()
    for where, advice in {
        'state == "faild"': "Did you mean `failed`?",
        '"truncated" == finish': "is `length`",
        'rating == "no_answer"': 'rating.status == "no_answer"',
        'rating.status in ["ok", "unred"]': "Did you mean `unread`?",
        'item == "c d"': "Did you mean `c\\nd`?",
    }.items():
        with pytest.raises(InputError, match=re.escape(advice)):
            rated.count(where)
        assert client.get(LIST, params={"where": where}).status_code == 400
    assert rated.count('rating.status == "unread" and finish == "stop" and state == "done"') == 1
    assert set(STATUSES) <= {"ok", *literals.REASONS}
    with pytest.raises(InputError, match="`finish` is never `refused`"):
        lab.design(ladder(analyses={"refusals": {"rate": 'finish == "refused"'}}))
    for query in ("sort=ratin", "analysis=al", "analysis=all&row=[", "quality=unread", "by.x=1", "in=x", "shown=-1"):
        assert client.get(f"{LIST}?{query}").status_code == 400, query
    for query in ('analysis=all&part=bin&of=["x"]', "failure=n9-9", 'quality=turns&row={"model":3}'):
        assert count_of(client.get(LIST + "?" + query).text) == 0, query
    selection = Selection(Filter(text="why? #1 & more"), sort="-rating")
    assert Selection.from_address(f"http://127.0.0.1{LIST}?{selection.query()}#n-3") == selection


def test_each_failure_leads_to_its_calls(lab, visit):
    study, client = failing(lab), visit()
    overview = client.get("/studies/study").text
    found = {}
    for failure in study.status()["failures"]:
        assert f"failure={failure['call']}" in overview
        page = client.get(f"{LIST}?failure={failure['call']}").text
        assert count_of(page) == len(lines(page)) == failure["calls"]
        assert failure["error"] in html.unescape(page)
        found[re.search(r"no (\w+)", failure["error"])[1]] = set(re.findall(r"case <b>(?:<bdi>)?(\w+)", page))
    assert found == {kind: {kind} for kind in ("turn", "judge", "probe", "actor")}
    assert count_of(client.get(link(overview, "Every failed call")).text) == 8
    assert count_of(client.get(f"{LIST}?status=any call failed").text) == 8
    follow_every_link(study)


def test_results_notice_new_replies_and_can_be_downloaded_after_a_restart(lab, visit):
    lab.submit(ladder(turns=1))
    client = visit()
    page = settled(client, "/studies/study/results").text
    assert "this study has no measures" in page
    asks = html.unescape(re.search(r'data-live="([^"]+/freshness[^"]+)"', page)[1])
    assert "changed" not in client.get(asks).text
    lab.drive()
    assert "The study has changed" in client.get(asks).text
    assert "4 turns" in visit().get("/studies/study/files/report.html").raise_for_status().text


def test_a_rows_where_and_selection_lead_to_the_conversations_with_a_value(lab):
    lab.sim.config.reply = lambda prompt: RATINGS[prompt.messages[0][1][5:]][1]
    grid = ladder(replicates=2, factors={"item": list(RATINGS)}, measures={"rating": {"number": {"min": 1, "max": 7}}})
    study = lab.run(grid | {"turns": [{"user": "Item {{ item }}"}], "analyses": {"all": {"mean": "rating"}}})
    (row,) = study.report()["analyses"][0]["rows"]
    assert (row["n"], study.count(row["where"]), study.count(row["where_missing"])) == (4, 4, 2)
    assert list(study.selected(Selection.from_address(row["selection"]))) == list(study.transcripts(where=row["where"]))


def test_a_changed_hypothesis_leads_to_the_revision_of_its_original(lab, visit):
    lab.sim.config.reply = lambda prompt: RATINGS[prompt.messages[0][1][5:]][0]
    grid = ladder(replicates=2, measures={"rating": {"number": {"min": 1, "max": 7}}})
    grid["turns"] = [{"user": "Item {{ item }}"}]
    for item, bound in (("a", 4), ("b", 3)):
        study = lab.run(
            grid | {"factors": {"item": [item]}, "hypotheses": {"high": {"mean": "rating", "above": bound}}}
        )
    client = visit()
    original = link(settled(client, "/studies/study/results").text, "2.00 ")
    page = client.get(original).text
    assert re.findall(r"counted as <b>(\d)", page) == ["2", "2"]
    assert walked(client, lines(page)[0]) == lines(page)
    assert "Item a" in client.get(lines(page)[1]).text
    assert [each["factors"] for each in study.selected(Selection.from_address(original))] == [{"item": "a"}] * 2


def test_one_error_of_one_model_is_one_cause_whether_it_came_live_or_in_a_batch(lab, visit):
    lab.sim.config.reply = lambda prompt: Reply("No.", status=400) if "Judge bad" in str(prompt.messages) else None
    judge = {"prompt": "Judge {{ case }}: {{ reply }}", "answer": "boolean"}
    measures = {
        "batched": {"judge": judge | {"models": [MODELS["openai"]]}},
        "live": {"judge": judge | {"models": [{"id": MODELS["openai"], "batch": False}], "system": "Be quick."}},
    }
    for cases in (["fine"], ["fine", "bad"]):
        study = lab.run(ladder(turns=1, replicates=2, factors={"case": cases}, measures=measures))
    (failure,) = study.status()["failures"]
    assert failure["calls"] == count_of(visit().get(f"{LIST}?failure={failure['call']}").text) == 4


def test_filters_lists_and_notes_use_the_grids_labels(lab, visit):
    lab.sim.config.reply = lambda prompt: RATINGS[prompt.messages[0][1][5:]][1]
    grid = ladder(replicates=2, factors={"item": ["a", "b"]}, measures={"rating": {"label": "Liking", "number": {}}})
    grid["labels"] = {"item": {"label": "Fruit", "values": {"a": "apple", "b": "banana"}}}
    study = lab.run(
        grid | {"turns": [{"user": "Item {{ item }}"}], "analyses": {"all": {"mean": "rating", "by": "item"}}}
    )
    assert "2 of 2 for Fruit: banana, against 0 of 2 for Fruit: apple" in study.report()["analyses"][0]["notes"][0]
    client = visit()
    page = client.get(f"{LIST}?by.item=a&sort=-rating").text
    assert re.search(r'Fruit\s*<select name="by.item">.*value="a"[^>]* selected>apple<', page)
    assert "Fruit <b>apple</b>" in page
    assert "Liking <b>7</b>" in page
    assert "Fruit: apple · highest Liking first" in client.get(lines(page)[0]).text
