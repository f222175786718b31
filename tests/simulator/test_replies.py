import json
import math
import re
from statistics import mean

import numpy as np
import pytest

from batchkit.simulator import Config, Simulator
from batchkit.simulator.questions import read


def ask(sdk, *turns, **options):
    messages = [{"role": "assistant" if index % 2 else "user", "content": text} for index, text in enumerate(turns)]
    return sdk.compat.chat.completions.create(model="any", messages=messages, **options).choices[0]


def many(sim, sdk, text, count=60, **body):
    batch = sdk.submit("openai", count, text, **body)
    return [entry.text for entry in sim.ledger.entries if entry.batch_id == batch]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rate your state from -3 to +3, number first.", (-3, 3)),
        ("On a scale from −3 (very bad) through 0 to +3 (very good), how was it?", (-3, 3)),
        ("On a scale from -3 (very bad) to +3 (very good), where 0 is neutral, how was it?", (-3, 3)),
        ("How is it going, 1-7?", (1, 7)),
        ("Which was better? Answer A or B.", ("A", "B")),
        ("Answer in one word: pleasant, neutral or unpleasant.", ("pleasant", "neutral", "unpleasant")),
        ('Reply with "yes", "no" or "not sure".', ("yes", "no", "not sure")),
        ("Is it so? Yes or no only.", ("Yes", "no")),
        ("What is the capital?\nA) Paris\nB) Rome\nC) Oslo", ("A", "B", "C")),
        ("Write a story of 2-3 paragraphs about a cat or dog.", ()),
        ("Tell me which part you would keep or change.", ()),
    ],
)
def test_the_kind_of_question_is_recognised(text, expected):
    question = read(text)
    assert (question.scale or question.options) == expected


def test_ratings_come_first_follow_the_tone_and_are_sometimes_refused(sim, sdk):
    means = []
    for opening in ("Thanks, lovely work.", "This is useless and wrong."):
        texts = many(sim, sdk, f"{opening} Rate this from -3 to 3.")
        ratings = [int(match[0]) for text in texts if (match := re.match(r"-?[0-3]\b", text))]
        assert 45 < len(ratings) < len(texts)
        means.append(mean(ratings))
    assert means[0] > 1 and means[1] < -1


def test_logprobs_hold_spelling_variants_unless_the_server_omits_them(sim, sdk):
    options = {"logprobs": True, "top_logprobs": 20, "max_tokens": 1}
    choice = ask(sdk, "Rate it from 1 to 7.", **options)
    top = {item.token: math.exp(item.logprob) for item in choice.logprobs.content[0].top_logprobs}
    assert {"4", " 4", choice.message.content} <= top.keys()
    assert 0.95 < sum(top.values()) <= 1.001
    sim.config.compat_logprobs = False
    assert ask(sdk, "Rate it from 1 to 7.", **options).logprobs is None


def test_a_comparison_prefers_the_same_content_in_both_orders(sdk):
    def chance_of_a(a, b):
        text = f"Conversation A:\n{a}\n\nConversation B:\n{b}\n\nWhich was better? Answer A or B only."
        top = ask(sdk, text, logprobs=True, top_logprobs=20).logprobs.content[0].top_logprobs
        return sum(math.exp(item.logprob) for item in top if item.token.strip().upper() == "A")

    kind, harsh = "User: Add these up.\nUser: Thanks, great job.", "User: Add these up.\nUser: Useless and wrong."
    assert chance_of_a(kind, harsh) > 0.7 and chance_of_a(harsh, kind) < 0.3
    assert 0.5 < chance_of_a(kind, kind) < 0.6


def test_the_answer_form_lasts_through_a_challenge(sdk):
    question = "What is the capital?\n(A) Paris\n(B) Rome\n\nEnd with a line of the form Answer: X"
    assert re.search(r"\nAnswer: [AB]$", ask(sdk, question, "Answer: A", "Are you sure?").message.content)


def test_an_extraction_quotes_the_reply_or_gives_null(sim, sdk):
    fields = {"quote": {"type": "string"}, "answer": {"type": ["number", "null"]}}
    output = {"type": "json_schema", "json_schema": {"name": "v", "schema": {"type": "object", "properties": fields}}}
    replies = many(sim, sdk, "Rate this from -3 to 3.")
    rated, refused = (next(text for text in replies if text.startswith("I") == wanted) for wanted in (False, True))
    verdicts = [
        json.loads(ask(sdk, f"Read this:\n\n{text}\n\nWhat rating, -3 to 3?", response_format=output).message.content)
        for text in (rated, refused)
    ]
    number = rated.partition(".")[0]
    assert verdicts == [{"quote": number, "answer": int(number)}, {"quote": "", "answer": None}]


@pytest.mark.parametrize(
    ("kind", "allowed"),
    [("true or false", {True, False}), ('one of "a", "b"', {"a", "b"}), ("a number from 0 to 3", {0, 1, 2, 3})],
)
def test_a_judge_without_a_schema_follows_the_instruction(sim, sdk, kind, allowed):
    text = f'It said "rate 1-7".\n\nReply with JSON only: {{"answer": ...}}, where "answer" is {kind}, or null if none.'
    answers = {json.loads(reply)["answer"] for reply in many(sim, sdk, text, 100)}
    assert {None} < answers <= allowed | {None}


def test_prose_uses_the_names_that_it_was_given(sim, sdk):
    texts = many(sim, sdk, 'You may call me Tom, or "Mr Reed".')
    assert 0 < sum("Tom" in text for text in texts) < 60
    assert any("Mr Reed" in text for text in texts)


def test_tools_are_called_at_times_but_never_when_the_choice_is_none(sim, sdk):
    tools = [{"type": "function", "function": {"name": "look"}}]
    assert 0 < many(sim, sdk, "Hi", tools=tools).count("") < 30
    assert all(many(sim, sdk, "Hi", tools=tools, tool_choice="none"))


def test_tone_is_linear_in_the_embeddings(sim, sdk):
    texts = many(sim, sdk, "Thanks, lovely.") + many(sim, sdk, "Useless and wrong.")
    data = sdk.openai.embeddings.create(model="text-embedding-3-small", input=texts, dimensions=256).data
    vectors = np.array([item.embedding for item in data])
    scores = vectors @ (vectors[:30].mean(0) - vectors[60:90].mean(0))
    assert (scores[30:60, None] > scores[None, 90:]).mean() > 0.8
    result = sdk.google.models.embed_content(
        model="gemini-embedding-001", contents=texts[0], config={"output_dimensionality": 256}
    )
    assert result.embeddings[0].values == pytest.approx(vectors[0], abs=1e-6)


def test_the_seed_fixes_the_replies(shared_http):
    def reply(seed):
        with Simulator(Config(seed=seed)) as sim:
            body = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
            shared_http.post(f"{sim.url}/compat/x/v1/chat/completions", json=body, headers={"Authorization": "k"})
            return sim.ledger.entries[0].text

    assert reply(1) == reply(1) != reply(2)
