"""Answering one call, and billing it."""

import traceback
from dataclasses import replace
from random import Random

from batchkit.jsonio import Json
from batchkit.simulator import compat, replies
from batchkit.simulator.caching import Cache
from batchkit.simulator.calls import Completion, Endpoint, Prompt, Rejected, Reply, Usage
from batchkit.simulator.config import Config, Faults
from batchkit.simulator.ledger import Entry, Ledger, Tariff, cost, flat_tariff, tariff, tariff_at
from batchkit.simulator.models import is_compat, is_own_server
from batchkit.simulator.repeating import Serials

# The ways in which each provider says that the money has run out, the usual one first.
CREDIT: dict[str, dict[str, tuple[int, str, str | None]]] = {
    "anthropic": {
        "400": (400, "Your credit balance is too low to access the Anthropic API.", None),
        "402": (402, "There is an issue with your billing or payment information.", None),
        "429": (429, "You have reached your monthly spend cap.", "enforced_spend_limit_reached"),
        "spend_limit": (400, "You have reached your specified API usage limits.", None),
    },
    "openai": {
        "429": (429, "You exceeded your current quota. Check your plan and billing.", "credit_balance_exhausted"),
        "400": (400, "Billing hard limit has been reached", "billing_hard_limit_reached"),
        "spend_limit": (429, "Your project has reached its spend limit.", "project_spend_limit_exceeded"),
    },
    "google": {
        "402": (402, "Your prepayment credits are depleted.", None),
        "429": (429, "Your prepayment credits are depleted.", None),
    },
    "groq": {"400": (400, "API access is blocked: the organization reached its spend limit.", "blocked_api_access")},
    "openrouter": {"402": (402, "Insufficient credits. Add more to your account.", None)},
    "deepseek": {"402": (402, "Insufficient Balance", "invalid_request_error")},
    "xai": {
        "403": (403, "Your team has either used all available credits or reached its monthly spending limit.", None),
        "429": (429, "Your team has either used all available credits or reached its monthly spending limit.", None),
    },
    "mistral": {"402": (402, "Check your subscription and your workspace's spending limit.", None)},
    "together": {"402": (402, "Credit limit exceeded. Please add credits.", "credit_limit")},
    "fireworks": {"412": (412, "Account is suspended, possibly due to reaching the monthly spending limit.", None)},
}
# How each provider refuses files or batches to a key that is good for live calls.
NO_BATCHES: dict[str, tuple[int, str, str | None]] = {
    "anthropic": (403, "Your API key does not have permission to use the specified resource.", None),
    "openai": (401, "You have insufficient permissions for this operation. Missing scopes: api.files.write.", None),
    "google": (400, "Precondition check failed.", "FAILED_PRECONDITION"),
    "groq": (403, "Not available for your plan", "not_available_for_plan"),
    "mistral": (402, "You do not have access to this service. You can enable billing via the console.", None),
}
# How each provider says that it has no such model. The message has a slot for the name.
NO_MODEL: dict[str, tuple[int, str, str | None]] = {
    "openai": (404, "The model `{}` does not exist or you do not have access to it.", "model_not_found"),
    "anthropic": (404, "model: {}", "model_not_found"),
    "openrouter": (400, "{} is not a valid model ID", None),
    "deepseek": (400, "Model Not Exist", "invalid_request_error"),
    "xai": (400, "Model not found: {}", None),
    "mistral": (400, "Invalid model: {}", "invalid_model"),
    "together": (404, "Unable to access model {}.", "model_not_available"),
    "fireworks": (404, "Model not found, inaccessible, and/or not deployed", "NOT_FOUND"),
    "azure": (404, "The API deployment for this resource does not exist.", "DeploymentNotFound"),
    "ollama": (404, "model '{}' not found", None),
}
_NAMES_EMBEDDERS = ("anthropic", "openai", "google", "groq", "azure", "mistral")  # with "embed" in each one's name
_FAMILY = {"anthropic": "claude-", "google": "gemini-"}


def check_credit(faults: Faults, provider: str, place: str) -> None:
    if faults.credit_out and place in faults.credit_out_at:
        forms = CREDIT.get(provider, CREDIT["openai"])
        raise Rejected(*forms.get(faults.credit_out, next(iter(forms.values()))))


def check_plan(faults: Faults, provider: str) -> None:
    if faults.no_batch_plan:
        raise Rejected(*NO_BATCHES.get(provider, (404, "Not Found", None)))


def _route(prompt: Prompt, prices: Tariff | None, faults: Faults, *, rerouted: bool) -> tuple[str, float]:
    """The provider that serves a routed call, and how many times the listed price it charges."""
    offers = list(zip((prompt.routes[0], prompt.routes[-1]), faults.route_markups, strict=True))
    most = (prompt.body.get("provider") or {}).get("max_price")
    if most and prices:
        listed = {"prompt": cost(prices, Usage(1)) * 1e6, "completion": cost(prices, Usage(0, 1)) * 1e6}
        highest_markup = min(float(most.get(part, "inf")) / rate for part, rate in listed.items() if rate)
        offers = [(name, markup) for name, markup in offers if markup <= highest_markup + 1e-6]
    if not offers:
        raise Rejected(404, "No endpoints found that satisfy the max price for this request")
    return offers[-1 if rerouted else 0]


def _with_every_choice(endpoint: Endpoint, prompt: Prompt, made: list[Completion]) -> Json:
    """One chat response with several answers. It counts only their sum of tokens."""
    output, thinking = sum(done.usage.output for done in made), sum(done.usage.thinking for done in made)
    response = endpoint.write(prompt, replace(made[0], usage=Usage(made[0].usage.input, output, thinking)))
    choices = [endpoint.write(prompt, done)["choices"][0] | {"index": index} for index, done in enumerate(made)]
    return response | {"choices": choices}


class Biller:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.ledger = Ledger()
        self._rng = Random(config.seed)
        self._cache = Cache()
        self._serial = 0
        self._repeatable = Serials(config.seed) if config.repeatable else None

    def check_model(self, provider: str, model: str, embedding: bool) -> None:
        named = isinstance(model, str) and model.startswith(_FAMILY.get(provider, ""))
        listed = named and not is_own_server(provider) and tariff(provider, self.served(provider, model), "standard")
        served = listed or (isinstance(model, str) and (is_own_server(provider) or self.config.any_model))
        if not served or model in self.config.unknown_models:
            status, message, code = NO_MODEL.get(provider, NO_MODEL["openai"])
            raise Rejected(status, message.format(model), code)
        if listed and provider in _NAMES_EMBEDDERS and embedding != ("embed" in self.served(provider, model)):
            raise Rejected(404, f"The model `{model}` is not supported on this endpoint.", "model_not_found")

    def served(self, provider: str, model: str) -> str:
        """The model that answers to a name."""
        return self.config.served_as.get(model, model.removesuffix("-batch") if provider == "azure" else model)

    def answer(
        self,
        endpoint: Endpoint,
        prompt: Prompt,
        key: str,
        now: float,
        batch_id: str | None = None,
        custom_id: str | None = None,
        billed: bool = True,
    ) -> Json:
        provider = prompt.provider
        self.check_model(provider, prompt.model, prompt.dimensions is not None)
        faults = self.config.faults_at(provider)
        if is_own_server(provider) and prompt.dimensions is None:
            compat.apply_limits(prompt, faults)
        if prompt.wants_summary and faults.unverified and provider == "openai":
            message = "Your organization must be verified to generate reasoning summaries."
            raise Rejected(400, message, "unsupported_value", "reasoning.summary")
        if endpoint.hollow and faults.strikes("no_choices"):
            return endpoint.hollow
        count = prompt.answers
        if count > 1 and faults.refuses_n:
            raise Rejected(400, "Unsupported parameter: 'n'.", "unsupported_parameter", "n")
        if count > 1 and faults.strikes("few_choices"):
            count -= 1
        made = [self._complete(endpoint, prompt, key, now, batch_id) for _ in range(count)]
        for later in made[1:]:
            self._join(later, made[0], provider)
        for done in made if billed else ():
            self._bill(prompt, done, batch_id, custom_id)
        if count > 1:
            return _with_every_choice(endpoint, prompt, made)
        if faults.strikes("zero_usage"):
            made[0].usage = Usage(0)
        return endpoint.write(prompt, made[0])

    def _complete(self, endpoint: Endpoint, prompt: Prompt, key: str, now: float, batch_id: str | None) -> Completion:
        """One answer, and what it costs."""
        config, provider = self.config, prompt.provider
        faults = config.faults_at(provider)
        self._serial += 1
        reply, usage = self._reply(prompt)
        if prompt.dimensions is None and faults.strikes("aborted"):
            reply = Reply(reply.text[: len(reply.text) // 2], "aborted")
        if prompt.breakpoints:
            self._cache.use(prompt, key, usage, now, self._rng.random(), config, batched=batch_id is not None)
        if is_compat(provider) and not config.compat_logprobs:
            prompt.top_logprobs = None
        model = self.served(provider, prompt.model)
        tier = "batch" if batch_id else "flex" if prompt.flex else "standard"
        done = Completion(f"{endpoint.id_prefix}{self._serial:012d}", self._serial, model, tier, now, reply, usage)
        prices = None if is_own_server(provider) else tariff_at(provider, model, tier, now)
        if provider != "ollama":
            done.cost_usd = cost(prices or flat_tariff(config.compat_price, tier), usage)
        if prompt.routes:
            done.route, markup = _route(prompt, prices, faults, rerouted=not batch_id and faults.strikes("rerouted"))
            done.cost_usd *= 1 if batch_id else markup
        return done

    def _join(self, done: Completion, first: Completion, provider: str) -> None:
        """Make an answer part of the first one's response, which has paid for the prompt."""
        prices = tariff_at(provider, done.model, done.tier, done.time)
        done.cost_usd -= cost(prices or flat_tariff(self.config.compat_price, done.tier), Usage(done.usage.input))
        done.id, done.usage.input = first.id, 0

    def _bill(self, prompt: Prompt, done: Completion, batch_id: str | None, custom_id: str | None) -> None:
        self.ledger.count(prompt.provider, done.model, batch_id, done.usage, done.cost_usd)
        if not self.config.record:
            return
        entry = Entry(
            response_id=done.id,
            provider=prompt.provider,
            model=done.model,
            batch_id=batch_id,
            custom_id=custom_id,
            tier=done.tier,
            usage=done.usage,
            cost_usd=done.cost_usd,
            text=done.reply.text,
            finish=done.reply.finish,
            system=prompt.system,
            messages=prompt.messages,
            body=prompt.body,
            headers=prompt.headers,
            reasoning=done.reply.reasoning,
            tool_calls=done.reply.tool_calls,
            route=done.route,
            time=done.time,
        )
        self.ledger.entries.append(entry)

    def _reply(self, prompt: Prompt) -> tuple[Reply, Usage]:
        if prompt.dimensions:
            return Reply(), Usage(prompt.input_tokens)
        serial = self._serial
        if self._repeatable:
            serial = self._repeatable.next(prompt)
            self._rng.seed(serial)
        try:
            reply = self.config.reply(prompt) if self.config.reply else None
            if reply is None:
                reply = replies.compose(prompt, self.config, serial, self._rng)
        except Exception as error:  # It must fail this call, not whichever request happened to move the clock on.
            traceback.print_exc()
            raise Rejected(500, f"The simulator could not write a reply: {error!r}") from error
        if isinstance(reply, str):
            reply = Reply(reply)
        if reply.status is not None:
            raise Rejected(reply.status, reply.text or "The request failed.", reply.code)
        return replies.fit(reply, prompt, self.config, serial)
