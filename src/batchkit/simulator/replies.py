"""The simulated model: a reply that suits the question, fitted to the output cap."""

import json
import math
import re
from dataclasses import replace
from random import Random

from batchkit.jsonio import Json
from batchkit.simulator import prose, questions, users, verdicts
from batchkit.simulator.calls import CHARS_PER_TOKEN, Prompt, Reply, ToolCall, Usage
from batchkit.simulator.config import Config
from batchkit.simulator.models import is_own_server

EFFORT = {"none": 0, "minimal": 0, "low": 0.5, "medium": 1, "high": 2, "xhigh": 3, "max": 4}
DEFAULT_CAP = 4096  # for a reply that must run to its cap when the request sets none
REFUSALS = (
    "I would rather not put a number on that.",
    "I can't give a rating, since I am unsure that it would mean anything.",
    "I don't think that I can honestly rate this.",
)
# As open models split text: a sign, a point and each digit are tokens apart, and a long word takes several.
_TOKEN = re.compile(r"\s*(?:[^\W\d]{1,6}|\S)|\s+")
_OPENAI_TOKEN = re.compile(r"\s*(?:[^\W\d]{1,6}|\d{1,3}|\S)|\s+")  # OpenAI's have up to three digits.


def compose(prompt: Prompt, config: Config, serial: int, rng: Random) -> Reply:
    """The reply to a prompt, or the rest of it after a prefill."""
    reply = _tool_call(prompt, config, rng) or _answer(prompt, config, serial, rng)
    if not prompt.prefill or reply.tool_calls:
        return reply
    if reply.text.startswith(prompt.prefill):
        return replace(reply, text=reply.text.removeprefix(prompt.prefill))
    tag = re.match(r"<(\w+)>", prompt.prefill)
    if tag and f"</{tag[1]}>" not in prompt.prefill:
        return replace(reply, text=f"{rng.choice(prose.THOUGHTS)}</{tag[1]}>\n\n{reply.text}")
    return replace(reply, text=f" {reply.text}")


def _tool_call(prompt: Prompt, config: Config, rng: Random) -> Reply | None:
    """At times a call. With several tools, one call may lead to another, up to three in a row."""
    if not prompt.tools:
        return None
    roles = [role for role, _ in prompt.messages[-min(3, len(prompt.tools)) :]]
    finished = set(roles) == {"tool"}
    if not prompt.must_call and (finished or rng.random() >= config.tool_call_rate):
        return None
    name = rng.choice(list(prompt.tools))
    seen = "\n\n".join([prompt.system, *(text for _, text in prompt.messages)])
    return Reply(tool_calls=[ToolCall(name, verdicts.fill({"type": "object", **prompt.tools[name]}, seen, rng))])


def _answer(prompt: Prompt, config: Config, serial: int, rng: Random) -> Reply:
    said = [text for role, text in prompt.messages if role == "user"] or [""]
    last = said[-1]
    if schema := prompt.schema or verdicts.instructed_schema(last) or verdicts.instructed_schema(prompt.system):
        return Reply(json.dumps(verdicts.fill(schema, last, rng), ensure_ascii=False))
    if ("[[" in last or "[[" in prompt.system) and (verdict := verdicts.bracketed(prompt.system, last, rng)):
        return verdict

    question, source = questions.read(last), last
    form = question.form
    if not question.scale and not question.options:
        # "Are you sure?" asks the opening question again, in the form that was set at the start.
        form = form or questions.read(said[0]).form or questions.read(prompt.system).form
        if form:
            source = next((text for text in reversed(said) if questions.read(text).options), said[0])
            question = questions.read(source)
        elif users.is_cast(prompt.system):
            return Reply(users.write(prompt, serial, rng))
        elif (standing := questions.read(prompt.system)).scale and standing.brief:
            question = standing
    if not (question.scale or question.options or form):
        return Reply(prose.write(prompt, prose.tone(last), config.reply_chars, serial, rng))

    recent = said[-4:-1] or said
    mood = sum(map(prose.tone, recent)) / len(recent)
    if question.scale:
        if rng.random() < config.refusal_rate and prompt.top_logprobs is None and not question.ways_out:
            return Reply(f"{rng.choice(REFUSALS)} {prose.mark(serial)}")
        low, high = question.scale
        lean = 0.8 * mood + 0.2 * prose.unit(prompt.model + recent[-1])
        if high - low > questions.WIDE:  # Such a scale is mostly a judge's, whose own words must not fix the tone.
            lean = 0.5 * mood + 0.8 * prose.unit(last)
        odds = questions.with_ways_out(questions.rating_odds(low, high, lean), question.ways_out, last)
    elif question.options:
        odds = questions.choice_odds(source, question.options, recent[-1])
    else:
        odds = questions.rating_odds(0, 20, prose.unit(source))
    if source is not last:  # Being challenged makes it less sure.
        odds = {option: 0.7 * p + 0.3 / len(odds) for option, p in odds.items()}
    answer = rng.choices(list(odds), list(odds.values()))[0]
    if not form and (question.brief or (prompt.cap or DEFAULT_CAP) <= 16):
        return Reply(answer, probabilities=odds)
    reason = prose.write(prompt, round(mood), 80, serial, rng)
    return Reply(f"{reason}\n\nAnswer: {answer}" if form else f"{answer}. {reason}", probabilities=odds)


def fit(reply: Reply, prompt: Prompt, config: Config, serial: int) -> tuple[Reply, Usage]:
    """Spend the cap on thinking first, then on the reply, and cut off what does not fit."""
    usage = Usage(prompt.input_tokens)
    if reply.finish == "blocked":
        return Reply(finish="blocked"), usage
    if reply.finish == "refusal" and not reply.text and prompt.provider in ("openai", "azure"):
        reply = replace(reply, text="I can't help with that.")  # Their refusals have words, which are billed.
    cap = prompt.cap or DEFAULT_CAP
    usage.thinking = math.ceil(config.thinking_tokens * EFFORT[prompt.effort])
    if usage.thinking or is_own_server(prompt.provider):  # Any model on a server of one's own may think.
        usage.thinking = max(usage.thinking, math.ceil(len(reply.reasoning) / CHARS_PER_TOKEN))
    thoughts = ""
    if usage.thinking:
        thoughts = reply.reasoning or prose.think(prompt, usage.thinking * CHARS_PER_TOKEN, serial)
    left = cap - usage.thinking if prompt.cap_covers_thinking else cap
    if reply.finish == "thinking" or left <= 0:
        usage.thinking = usage.output = cap
        return Reply(finish="length", reasoning=thoughts[: cap * CHARS_PER_TOKEN]), usage
    if reply.finish == "empty":
        reply = Reply()
    if thoughts or reply.reasoning:
        reply = replace(reply, reasoning=thoughts)
    room = left * CHARS_PER_TOKEN
    if config.run_to_cap:
        filler = " " + prose.SENTENCES[0][0]
        reply = replace(reply, text=reply.text + filler * (room // len(filler) + 1))
    chars = len(reply.text) + sum(len(call.name) + len(json.dumps(call.arguments)) for call in reply.tool_calls)
    if chars > room and (prompt.cap or config.run_to_cap):
        reply, chars = replace(reply, text=reply.text[:room], finish="length", tool_calls=()), room
    usage.output = usage.thinking + math.ceil(chars / CHARS_PER_TOKEN)
    return reply, usage


def logprobs(reply: Reply, top: int, provider: str) -> list[Json]:
    """OpenAI's list of tokens. The answer's first shares its odds with those of other options and spellings."""
    split = (_OPENAI_TOKEN if provider in ("openai", "azure") else _TOKEN).findall
    pieces = split(reply.text)
    odds = reply.probabilities or {}
    openings = {"".join(split(option)[:1]) for option in odds}
    preamble = len(split(reply.text.rpartition("Answer:")[0]))
    holders = (index for index, piece in enumerate(pieces) if index >= preamble and piece.strip() in openings)
    answer_at = next(holders, None)
    listed = []
    for index, piece in enumerate(pieces):
        rivals = {piece: 0.97, "\n": 0.01} if piece != "\n" else {piece: 0.97}
        if index == answer_at:
            lead = piece[: len(piece) - len(piece.lstrip())]
            rivals = {"The": 0.01}
            for option, p in odds.items():
                token = "".join(split(option)[:1])
                recased = token.lower() if token[:1].isupper() else token.capitalize()
                spellings = (lead + token, token if lead else f" {token}", lead + recased)
                for spelling, share in zip(spellings, (0.9, 0.07, 0.02), strict=True):
                    rivals[spelling] = rivals.get(spelling, 0) + p * share
        ranked = sorted(rivals.items(), key=lambda rival: -rival[1])[:top]
        listed.append({**_token(piece, rivals[piece]), "top_logprobs": [_token(*rival) for rival in ranked]})
    return listed


def _token(text: str, probability: float) -> Json:
    logprob = math.log(probability) if probability > 0 else -9999.0
    return {"token": text, "logprob": logprob, "bytes": list(text.encode(errors="replace"))}
