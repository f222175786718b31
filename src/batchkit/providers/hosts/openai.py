"""OpenAI's own API."""

from batchkit.jsonio import Json
from batchkit.providers.families.gpt import GPT, SEVERAL_ANSWERS
from batchkit.providers.families.retirements import GPT_RETIREMENTS
from batchkit.providers.families.traits import Models, TraitRule
from batchkit.providers.hosts.host import Batches, Host, ParameterNames

_LEAST_CAP_ON_RESPONSES = 16
_FIELDS_OF_CHAT_ALONE = {
    "frequency_penalty", "presence_penalty", "logit_bias", "response_format", "verbosity", "prediction", "seed", "stop",
    "logprobs", "reasoning_effort",
}  # fmt: skip


def _api(params: Json) -> str:
    """Responses, unless only Chat Completions can carry the parameters."""
    if "seed" in params or "stop" in params or _FIELDS_OF_CHAT_ALONE & set(params.get("extra", ())):
        return "chat"
    if params.get("max_tokens", _LEAST_CAP_ON_RESPONSES) < _LEAST_CAP_ON_RESPONSES:
        return "chat"
    return "responses"


OPENAI = Host(
    "openai",
    "https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    key_prefixes=("sk-proj-", "sk-svcacct-", "sk-admin-"),
    client="batchkit.providers.clients.openai:OpenAI",
    api=_api,
    embeds_in_base64=True,
    names=ParameterNames(cap="max_completion_tokens"),
    batches=Batches(discount=0.5),
    family=GPT,
    rules=(TraitRule(Models(), most_stops=4), SEVERAL_ANSWERS),
    retirements=GPT_RETIREMENTS,
    logprobs="by_family",
    price_list="openai",
    flex="where_listed",
)
