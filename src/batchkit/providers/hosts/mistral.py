"""Mistral.

The sources are the `mistralai` SDK, 3.14, for the discount genai-prices, and for several answers to one request
https://docs.mistral.ai/guides/sampling.
"""

import re

from batchkit.providers.families.traits import Models, TraitRule
from batchkit.providers.hosts.host import Batches, Host, ParameterNames


def _tool_call_id(call_id: str) -> str:
    """Mistral takes nine letters and digits, so a scripted call's id loses its underscore."""
    return re.sub(r"^call_(?=\d{4}$)", "call0", call_id)


MISTRAL = Host(
    "mistral",
    "https://api.mistral.ai/v1",
    url_variable="MISTRAL_BASE_URL",
    key_variables=("MISTRAL_API_KEY",),
    client="batchkit.providers.clients.mistral:Mistral",
    names=ParameterNames(
        seed="random_seed", dimensions="output_dimension", tool_call_id=_tool_call_id, prefill_flag="prefix"
    ),
    batches=Batches(discount=0.5),
    rules=(TraitRule(Models(), prefill="yes"), TraitRule(Models(unless="large"), most_answers=8)),
    repeats_prefill=True,
    price_list="mistral",
)
