"""What the providers would bill."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

from batchkit.jsonio import Json
from batchkit.simulator.calls import ToolCall, Usage

Rates = tuple[float, float, float, float, float]  # USD for 1M tokens: input, read, write, 1-hour write, output
Tariff = list[tuple[int, Rates]]  # the rates for prompts longer than a threshold, highest threshold first


def tariff_at(provider: str, model: str, tier: str, now: float) -> Tariff | None:
    """The prices of a call that finishes now. None if the provider has no such model."""
    if provider == "deepseek":  # Its prices change on the hour, and are off-peak all weekend.
        when = datetime.fromtimestamp(now - now % 3600 + 1800, UTC)
        return tariff(provider, model, tier, when if when.weekday() < 5 else when.replace(hour=12))
    if provider == "openrouter" and tier == "batch":  # It lists batch prices as a model of their own.
        return tariff(provider, f"{model.removesuffix(':batch')}:batch", "standard")
    return tariff(provider, model, tier)


@cache
def tariff(provider: str, model: str, tier: str, when: datetime | None = None) -> Tariff | None:
    """None if the provider has no such model."""
    import genai_prices  # Loading it takes longer than starting the server.

    context = {"batch": {"processing": "batch"}, "flex": {"service_tier": "flex"}}.get(tier)
    try:
        usage = genai_prices.Usage(input_tokens=1)
        listed_as = "x-ai" if provider == "xai" else provider
        match = genai_prices.calc_price(
            usage, model, provider_id=listed_as, price_context=context, genai_request_timestamp=when
        )
    except LookupError:
        return None
    if model.endswith(":batch") and not match.model.id.endswith(":batch"):  # It matched on the start of the name.
        return None
    price = match.model_price
    write = _first(price.cache_write_mtok, price.input_mtok)
    columns = (
        price.input_mtok,
        _first(price.cache_read_mtok, price.input_mtok),
        write,
        _first(price.cache_write_1h_mtok, write),
        price.output_mtok,
    )
    starts = {-1} | {step.start for column in columns for step in getattr(column, "tiers", ())}
    found: list[Any] = [(start, tuple(_rate(c, start) for c in columns)) for start in sorted(starts, reverse=True)]
    if tier == "standard" or found != tariff(provider, model, "standard"):
        return found
    # The library has no variant for this tier, and has answered with the standard price.
    if tier == "flex":
        return found if provider == "groq" else tariff(provider, model, "batch")
    halved: list[Any] = [(start, tuple(rate / 2 for rate in rates)) for start, rates in found]
    return halved


def _first(price: Any, fallback: Any) -> Any:
    return fallback if price is None else price


def _rate(price: Any, start: int) -> float:
    reached = [step.price for step in getattr(price, "tiers", ()) if step.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)


def flat_tariff(price: tuple[float, float], tier: str) -> Tariff:
    given, written = (rate / 2 if tier == "batch" else rate for rate in price)
    return [(-1, (given, given, given, given, written))]


def cost(prices: Tariff, usage: Usage) -> float:
    given, read, write, write_1h, output = next(rates for start, rates in prices if usage.input > start)
    return (
        (usage.input - usage.cache_read - usage.cache_write) * given
        + usage.cache_read * read
        + (usage.cache_write - usage.cache_write_1h) * write
        + usage.cache_write_1h * write_1h
        + usage.output * output
    ) / 1e6


@dataclass(slots=True)
class Entry:
    """One billed answer. Of a request's several answers, the first has the tokens of the prompt."""

    response_id: str
    provider: str
    model: str
    batch_id: str | None
    custom_id: str | None
    tier: str
    usage: Usage
    cost_usd: float
    text: str
    finish: str
    system: str
    messages: list[tuple[str, str]]
    body: Json
    headers: dict[str, str]
    reasoning: str
    tool_calls: Sequence[ToolCall]
    route: str | None
    time: float


@dataclass(slots=True)
class Ledger:
    entries: list[Entry] = field(default_factory=list)
    by_model: dict[str, Json] = field(default_factory=dict)
    by_batch: dict[str, Json] = field(default_factory=dict)
    batches: int = 0

    @property
    def requests(self) -> int:
        return sum(totals["requests"] for totals in self.by_model.values())

    @property
    def cost_usd(self) -> float:
        return float(sum(totals["cost_usd"] for totals in self.by_model.values()))

    def count(self, provider: str, model: str, batch_id: str | None, usage: Usage, cost_usd: float) -> None:
        _add(self.by_model, f"{provider}/{model}", usage, cost_usd)
        if batch_id:
            _add(self.by_batch, batch_id, usage, cost_usd)

    def totals(self) -> Json:
        return {
            "requests": self.requests,
            "cost_usd": self.cost_usd,
            "batches": self.batches,
            "by_model": self.by_model,
        }


def _add(table: dict[str, Json], name: str, usage: Usage, cost_usd: float) -> None:
    if name not in table:
        columns = ("requests", "cost_usd", "input_tokens", "output_tokens", "cache_read", "cache_write")
        table[name] = dict.fromkeys(columns, 0)
    totals = table[name]
    totals["requests"] += 1
    totals["cost_usd"] += cost_usd
    totals["input_tokens"] += usage.input
    totals["output_tokens"] += usage.output
    totals["cache_read"] += usage.cache_read
    totals["cache_write"] += usage.cache_write
