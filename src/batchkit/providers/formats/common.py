"""What several wire formats share."""

from batchkit.jsonio import Json, loads
from batchkit.providers.types import Request, ToolCall

TOP_LOGPROBS = 20


def renamed(request: Request, **names: str) -> Json:
    """The parameters that the user set, under this format's names."""
    params = request.shape.params
    return {native: params[ours] for ours, native in names.items() if ours in params}


def arguments(call: ToolCall) -> Json:
    """A tool call's arguments as an object, for formats that cannot carry malformed ones."""
    try:
        parsed = loads(call.arguments)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def first_token(tokens: list[Json] | None) -> list[tuple[str, float]] | None:
    """The alternatives for the first token, from either of OpenAI's formats."""
    top = tokens[0].get("top_logprobs") if tokens else None
    return [(entry["token"], entry["logprob"]) for entry in top] if top else None


def openai_options(request: Request) -> Json:
    """Caching and service tier, which Chat and Responses spell alike."""
    options: Json = {}
    if request.cache is False:
        options["prompt_cache_options"] = {"mode": "explicit"}
    if request.flex:
        options["service_tier"] = "flex"
    return options
