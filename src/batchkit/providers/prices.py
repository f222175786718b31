"""Prices, in USD for each token. Looked up once for a model, since genai-prices is slow to ask for each call."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from batchkit.domain.requests import GivenPrice, Tier, Usage
from batchkit.providers.hosts.host import Host

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_PRICE_STEP = 1800  # Seconds. Prices change on the hour or the half hour.
_SATURDAY = 5


class Rates(NamedTuple):
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


@dataclass(frozen=True)
class Price:
    bands: tuple[tuple[int, Rates], ...]  # Rates for prompts longer than so many tokens, longest first.
    assumed: bool = False  # The batch rate is unlisted, and taken from the discount that the host states.

    def rates(self, input_tokens: float) -> Rates:
        for start, rates in self.bands:
            if input_tokens > start:
                return rates
        return self.bands[-1][1]

    def cost(self, usage: Usage, joint_input: int | None = None) -> float:
        """For a share of a request's usage, `joint_input` is the length of its whole prompt, which sets the rates."""
        rates = self.rates(joint_input or usage.input)
        return (
            (usage.input - usage.cache_read - usage.cache_write) * rates.input
            + usage.cache_read * rates.cache_read
            + (usage.cache_write - usage.cache_write_1h) * rates.cache_write
            + usage.cache_write_1h * rates.cache_write_1h
            + usage.output * rates.output
        )

    def plain(self, input_tokens: float, output_tokens: float) -> float:
        """The cost with no cache."""
        rates = self.rates(input_tokens)
        return input_tokens * rates.input + output_tokens * rates.output

    def worst_rates(self, input_tokens: float, *, writes: bool) -> tuple[float, float]:
        """For input and output, if nothing is read from the cache and, with `writes`, all is written to it."""
        rates = self.rates(input_tokens)
        return max(rates.input, rates.cache_write, rates.cache_write_1h) if writes else rates.input, rates.output

    def worst(self, input_tokens: float, output_tokens: float, *, writes: bool) -> float:
        input_rate, output_rate = self.worst_rates(input_tokens, writes=writes)
        return input_tokens * input_rate + output_tokens * output_rate

    def scaled(self, factor: float) -> "Price":
        return Price(tuple((start, Rates(*(r * factor for r in rates))) for start, rates in self.bands))

    @cached_property
    def free(self) -> bool:
        return not any(any(rates) for _, rates in self.bands)


_FREE = Price(((0, Rates(0, 0, 0, 0, 0)),))


def given(host: Host, price: GivenPrice, tier: Tier, *, charges_for_writes: bool) -> Price:
    """A price that a grid gives. `charges_for_writes` is for a model whose prompt cache costs extra to write to."""
    rate = price["input"]
    written = (1.25 * rate, 2 * rate) if charges_for_writes else (rate, rate)
    rates = Rates(rate, price["output"], price.get("cached_input", rate), *written)
    standard = Price(((0, rates),)).scaled(1e-6)
    if tier == "standard":
        return standard
    return _discounted(host, standard, price.get("batch_discount", _stated_discount(host)))


def listed(host: Host, model: str, tier: Tier, at: float | None = None) -> Price | None:
    """The price in genai-prices for a call made `at` a time, or else today's highest. None if it is not listed."""
    if host.is_free and host.is_free(model):
        return _FREE
    if host.price_list is None:
        return None
    if at is None:
        return _highest(host, model, tier, datetime.now(UTC).date())
    when = datetime.fromtimestamp(at - at % _PRICE_STEP, UTC)
    if host.off_peak_weekends and when.weekday() >= _SATURDAY:  # The library knows no weekends.
        when = when.replace(hour=12)
    return _listed(host, model, tier, when)


def listed_apart(host: Host, model: str) -> "ModelInfo | None":
    """The entry for a model's batches, on a host that lists them as a model of their own."""
    suffix = host.batches.price_suffix if host.batches else None
    if suffix is None:
        return None
    model = host.listed_name(model)
    standard = _entry(host, model)
    entry = _entry(host, (standard.id if standard else model) + suffix)
    return entry if entry and entry.id.endswith(suffix) else None  # Some entries match any name that starts as theirs.


def context_window(host: Host, model: str) -> int | None:
    """The most tokens that a call and its reply can hold, where that is listed."""
    entry = _entry(host, host.listed_name(model)) if host.price_list else None
    return entry.context_window if entry else None


@lru_cache(maxsize=1024)
def _entry(host: Host, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, host.price_list, None)[1]
    except LookupError:
        return None


@lru_cache(maxsize=1024)
def _highest(host: Host, model: str, tier: Tier, day: date) -> Price | None:
    by_hour = [_listed(host, model, tier, datetime.combine(day, time(hour, 1), UTC)) for hour in range(24)]
    return max(filter(None, by_hour), key=lambda price: price.plain(1, 1), default=None)


@lru_cache(maxsize=1024)
def _listed(host: Host, model: str, tier: Tier, when: datetime) -> Price | None:
    if tier == "batch" and (of_batches := listed_apart(host, model)):
        return _convert(of_batches.get_prices(when))
    entry = _entry(host, host.listed_name(model))
    if entry is None:
        return None
    standard = _convert(entry.get_prices(when))
    if tier == "standard" or standard is None:
        return standard
    context = {"processing": "batch"} if tier == "batch" else {"service_tier": "flex"}
    reduced = _convert(entry.get_prices(when, context))
    if reduced != standard:
        return reduced
    # Where it lists no such rate, the library silently answers with the standard one.
    discount = _stated_discount(host)
    return replace(_discounted(host, standard, discount), assumed=discount > 0)


def _stated_discount(host: Host) -> float:
    return host.batches.discount if host.batches else 0.0


def _discounted(host: Host, standard: Price, discount: float) -> Price:
    if host.batches and not host.batches.discounts_cache_reads:
        standard = Price(tuple((start, rates._replace(cache_read=rates.input)) for start, rates in standard.bands))
    return standard.scaled(1 - discount)


def _convert(listed: "ModelPrice") -> Price | None:
    from genai_prices.types import TieredPrices

    if listed.input_mtok is None:
        return None
    values = [getattr(listed, f"{name}_mtok") for name in Rates._fields]
    starts = {0} | {tier.start for value in values if isinstance(value, TieredPrices) for tier in value.tiers}

    def rate(name: str, start: int, otherwise: float) -> float:
        value = getattr(listed, f"{name}_mtok")
        if isinstance(value, TieredPrices):
            value = next((tier.price for tier in reversed(value.tiers) if tier.start <= start), value.base)
        return otherwise if value is None else float(value) / 1e6

    def rates(start: int) -> Rates:
        plain = rate("input", start, 0)
        read, write = rate("cache_read", start, plain), rate("cache_write", start, plain)
        return Rates(plain, rate("output", start, 0), read, write, rate("cache_write_1h", start, write))

    return Price(tuple((start, rates(start)) for start in sorted(starts, reverse=True)))
