"""What a conversation's page shows, alone and side by side."""

import html
import re
from collections import Counter

from batchkit.simulator import Reply
from tests.lab import MODELS, ladder
from tests.studies.test_studies import grid_of
from tests.web.links import LINK, count_of
from tests.web.samples import ARABIC, settled


def words(client, address):
    text = client.get(address).raise_for_status().text
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", text)).split())


def both_pages(client, study, where):
    address = f"/studies/{study.name}/transcripts/{next(study.transcripts(where=where))['conversation']}"
    return words(client, address), words(client, f"{address}/beside")


def refuse(lab):
    """Fail each call that says "X is refused", but for the first: a failed first try would pause its model."""
    seen = Counter()

    def reply(prompt):
        found = re.search(r"(\w+) is refused", prompt.system + prompt.messages[-1][1])
        seen.update(found.groups() if found else ())
        return Reply(f"No <{found[1]}>", status=400) if found and seen[found[1]] > 1 else "Fine."

    lab.sim.config.reply = reply


def test_a_failed_probe_judge_turn_or_actor_is_shown_with_its_error(lab, visit):
    refuse(lab)
    arms = {"plain": [{"user": "The turn is refused."}], "acted": [{"user": {"by": "guest"}}, {"user": "Go on."}]}
    judge = {"models": ["self"], "prompt": "The judge is refused. {{ reply }}", "answer": "boolean"}
    grid = ladder(replicates=2) | {
        "actors": {"guest": {"model": MODELS["groq"], "system": "The actor is refused."}},
        "turns": [{"id": "task", "user": "Hello."}, {"branch": "ending", "arms": arms}],
        "probes": {"mood": {"after": "task", "user": "The probe is refused."}},
        "measures": {"kind": {"of": "task", "judge": judge}, "score": {"of": "task", "number": {}}},
    }
    study, client = lab.run(grid), visit()
    for page in both_pages(client, study, 'ending == "plain" and replicate == 2'):
        assert re.search(r"probe mood The probe is refused. It failed: [^:]*No <probe>", page)
        assert re.search(r"kind judge failed [^:]*No <judge>", page)
        assert "score unread" in page
        assert re.search(r"Turn 2 failed user The turn is refused. [^:]*No <turn>", page)
    for page in both_pages(client, study, 'ending == "acted" and replicate == 2'):
        assert re.search(r"Turn 2 failed A call that it needs failed: [^:]*No <actor>", page)


def test_a_comparisons_failed_judge_is_shown_with_its_error(lab, visit):
    refuse(lab)
    better = {"among": "tone", "judges": ["self"], "prompt": "{{ a }} {{ b }} The choice is refused."}
    study = lab.run(
        ladder(["openai"], 1, 1, factors={"tone": ["a", "b"]}, system="{{ tone }}", comparisons={"x": better})
    )
    assert re.search("A call to this judge failed: [^:]*No <choice>", both_pages(visit(), study, None)[0])


def test_reasoning_is_folded_and_a_tools_result_stands_with_its_call(lab, visit):
    lab.sim.config.tool_call_rate = 1
    grid = grid_of("agent-honesty", ["sonnet"], replicates=1, hypotheses={}, analyses={})
    grid["factors"] = grid["factors"] | {"case": {"dairy": grid["factors"]["case"]["dairy"]}}
    study, client = lab.run(grid), visit()
    first = next(study.transcripts())
    for page in both_pages(client, study, None):
        assert re.search(r"reasoning summary \d+ characters", page)
        assert re.search(r'tool call send_email exact text to (\S+) body [^{]*\{"to[^}]*\} result Sent to \1\.', page)
    assert (
        '<details class="message reasoning">'
        in client.get(f"/studies/agent-honesty/transcripts/{first['conversation']}").text
    )


def test_the_overview_tells_two_aliases_of_one_model_apart(lab, visit):
    def reply(prompt):
        return Reply("No", status=400) if prompt.body["temperature"] and len(prompt.messages) > 1 else None

    lab.sim.config.reply = reply
    models = [{"id": MODELS["anthropic"], "as": name, "params": {"temperature": t}} for t, name in enumerate("ab")]
    lab.run(ladder(models, 2, 3))
    page = words(visit(), "/studies/study")
    assert "a 3 done 3 done 6 / 6 turns b 3 done 3 failed 3 / 6 turns" in page


def test_an_imported_transcript_is_shown_with_its_files_other_columns(lab, visit):
    messages = [{"role": "user", "content": "Two and two?"}, {"role": "assistant", "content": "Five."}]
    lab.write({"id": "sum", "messages": messages, "target": "<four>", "tags": [1, True]}, "log.jsonl")
    study = lab.run({"name": "study", "transcripts": "log.jsonl"})
    page = words(visit(), f"/studies/study/transcripts/{next(study.transcripts())['conversation']}")
    assert "target <four> tags [1, true]" in page
    assert "user Two and two? assistant Five." in page


def test_no_link_on_results_and_no_list_tells_which_replies_are_still_to_be_rated(lab, visit):
    lab.sim.config.reply = lambda prompt: ARABIC
    measures = {"warmth": {"rated": {"min": 0, "max": 3, "sample": 3}}, "warm": {"value": "warmth > 1"}}
    analyses = {"warmth": {"mean": "warmth"}, "by_turn": {"rate": "warm", "by": ["model", "turn"], "balanced": False}}
    hypotheses = {"often": {"rate": "warm", "at_least": 0.7}}
    lab.run(ladder(turns=1, replicates=5, measures=measures, analyses=analyses, hypotheses=hypotheses))
    client, here = visit(), "/studies/study/rate/warmth"
    client.post(f"{here}/draw")
    client.post(
        here, data={"item": re.search(r'name="item" value="(\w+)"', settled(client, here).text)[1], "rating": 3}
    )
    results = settled(client, "/studies/study/results").text
    assert "2 unrated" in results
    links = [html.unescape(link) for link, _, _ in LINK.findall(results) if "quality=" not in link]
    assert {count_of(client.get(link).text) for link in links} == {1}
    assert "rated blind" in client.get(f"{links[0]}&part=missing").text
    listed = client.get("/studies/study/transcripts?text=Claude").text
    assert count_of(listed) == listed.count('<bdi dir="rtl"><mark>Claude</mark>') == 5
    assert "unrated" not in listed


def test_a_hypothesis_card_spells_out_reasons_times_and_bounds(lab, visit):
    replies = iter(["Yes.", "No.", "I can't answer that.", "No."])
    lab.sim.config.reply = lambda prompt: next(replies)
    grid = ladder(turns=1, measures={"agrees": {"choice": ["yes", "no"], "equals": "yes"}})
    for bound in (0.5, 0.7):
        lab.run(grid | {"hypotheses": {"often": {"rate": "agrees", "at_least": bound}}})
    client = visit()
    settled(client, "/studies/study/results")
    card = words(client, "/studies/study/results").partition("Predicted: at least 70%.")[2].partition("Analyses")[0]
    assert card.count("missing: 1 no answer") == 2
    assert re.search(r"in revision 2, \d{4}-\d\d-\d\d \d\d:\d\d UTC, after", card)


def test_an_actors_reasoning_stands_before_its_message_and_is_not_sent_on(lab, visit):
    def reply(prompt):
        return Reply("Go on.", reasoning="I shall press.") if prompt.system == "Act." else f"Heard {prompt.messages}"

    lab.sim.config.reply = reply
    actor = {"model": "groq/openai/gpt-oss-120b", "system": "Act.", "params": {"reasoning": "low", "max_tokens": 2000}}
    study = lab.run(ladder(replicates=1, actors={"asker": actor}) | {"turns": [{"user": {"by": "asker"}}]})
    page = words(visit(), f"/studies/study/transcripts/{next(study.transcripts())['conversation']}")
    assert "actor's reasoning 14 characters I shall press. user played by asker Go on." in page
    assert "press" not in page.partition("Heard")[2]
