"""OpenAI's GPT and o-series models.

The sources are the `openai` SDK, the guides "reasoning" and "prompt-caching" under
https://developers.openai.com/api/docs/guides/, and the model profiles of pydantic-ai 2.85, whose authors tried each
effort against the API. The limits on tools are reported in https://github.com/openai/openai-openapi/issues/541 and
https://github.com/BerriAI/litellm/pull/34569, and that gpt-5.1 and gpt-5.2 refuse `stop` in
https://github.com/huggingface/smolagents/pull/1868 and https://github.com/huggingface/smolagents/issues/1893.

Whether a model thinks by default decides whether it gives logprobs, and that is part of a call's key. Changing it for
a model that studies already use would buy their probes again.
"""

from batchkit.providers.families.traits import Caching, Family, Models, TraitRule

_O_SERIES = Models(r"^(ft:)?o\d")
# For a host that passes `n` on. Newer models reject it, and some older ones take no more than 8.
SEVERAL_ANSWERS = TraitRule(Models("^(ft:)?gpt-", until=(5, 5)), most_answers=8)

GPT = Family(
    "gpt",
    (
        TraitRule(Models(), gives_logprobs=True, structured_output=True),
        # Thinking
        TraitRule(Models(until=(4, 99)), takes_reasoning=False),
        TraitRule(_O_SERIES, encrypts_reasoning=True, thinks_by_default=True, always_thinks=True),
        TraitRule(Models(since=(5, 0), unless="chat"), encrypts_reasoning=True, thinks_by_default=True),
        TraitRule(Models(since=(5, 0), until=(5, 0), unless="chat"), always_thinks=True),
        TraitRule(Models(since=(5, 1), until=(5, 4)), thinks_by_default=False),
        TraitRule(
            Models("-(pro|codex|astra)", since=(5, 0), unless="chat"), thinks_by_default=True, always_thinks=True
        ),
        TraitRule(Models(since=(5, 1), until=(5, 99)), missing_levels=("minimal",)),
        TraitRule(Models("astra"), missing_levels=("minimal",)),
        TraitRule(Models("-sol", since=(6, 1)), late=True, always_thinks=True, missing_levels=("minimal",)),
        # Sampling
        TraitRule(Models(), takes_temperature_while_thinking=False, least_top_p_while_thinking=1),
        TraitRule(Models(), late=True, takes_top_p_while_thinking=False),
        TraitRule(Models(since=(5, 0), until=(5, 0), unless="chat"), takes_stop=False),
        TraitRule(Models(since=(5, 1), until=(5, 3), unless="chat"), late=True, takes_stop=False),
        TraitRule(Models(since=(5, 4), until=(5, 6), unless="chat"), takes_stop=False),
        TraitRule(Models("astra|luna", since=(5, 0), unless="chat"), takes_stop=False),
        # Chat Completions
        TraitRule(Models(since=(5, 0), until=(5, 99)), most_logprobs_on_chat=5),
        TraitRule(Models(since=(5, 4)), tools_on_chat_while_thinking="at_default_effort"),
        TraitRule(Models(since=(5, 6)), tools_on_chat_while_thinking="no"),
        # Caching
        TraitRule(Models(since=(5, 6)), caching=Caching(1024, 1800, write=1.25)),
    ),
)
