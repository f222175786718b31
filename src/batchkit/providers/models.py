"""A model on one host: what it accepts there, and what it costs. An unknown model is left to its first live call."""

from dataclasses import dataclass
from functools import cached_property

from batchkit.domain.requests import GivenPrice, Route, Shape, Tier
from batchkit.jsonio import Json
from batchkit.providers import prices
from batchkit.providers.families import by_name, objections
from batchkit.providers.families.objections import Objection
from batchkit.providers.families.retirements import Retirement
from batchkit.providers.families.traits import Caching, Traits, traits_of
from batchkit.providers.hosts.host import Host
from batchkit.providers.prices import Price

_ROOM_AFTER_THINKING = 4096
_LARGEST_WINDOW = 2_000_000  # Of any model whose cap does not bound its thinking.
_DEAREST_ROUTE = 2  # Times the listed price, which is often that of the cheapest provider.


@dataclass(frozen=True, eq=False)
class HostedModel:
    host: Host
    name: str
    given_price: GivenPrice | None = None

    @property
    def id(self) -> str:
        return f"{self.host.name}/{self.name}"

    @cached_property
    def traits(self) -> Traits:
        """Its family's rules, and then its host's."""
        return self._traits(late_rules=True)

    def _traits(self, *, late_rules: bool) -> Traits:
        name, family = self.name, self.host.family
        if family is None:
            name = by_name.makers_name(name)
            family = by_name.family_of(name)
        return traits_of(family, name, self.host.rules, late_rules=late_rules)

    @property
    def prefix_caching(self) -> Caching | None:
        """The rules of its cache, if a request can mark the text to cache. Only its maker is known to heed a mark."""
        return self.traits.caching if self.host.family else None

    @property
    def retirement(self) -> Retirement | None:
        """When the host stops serving it, if the host has said."""
        return self.host.retirements.get(self.name.removeprefix("models/"))

    def route(self, params: Json) -> Route:
        """The route whose API can carry these parameters."""
        return Route(self.host.name, self.name, self.host.api(params))

    def embedding_route(self) -> Route:
        return Route(self.host.name, self.name, self.host.embedding_api or "embeddings")

    def goes_live(self, route: Route, params: Json, *, batch: bool | None) -> bool:
        """Whether calls go live though the host has batches. `batch` is what the grid says of the model, if anything.

        Unless the grid asks for them, batches are used only where they are known to cost less.
        """
        batches = self.host.batches
        if batches is None:
            return False
        if not batches.carries(route.api, params):
            return True
        if batch is not None:
            return not batch
        if self.thinks_past_cap(params):  # A budget would hold so much for each call that batches would be tiny.
            return True
        if batches.discount or self.host.is_endpoint:
            return False
        return prices.listed_apart(self.host, self.name) is None and "batch_discount" not in (self.given_price or {})

    def takes_live_calls(self, *, live: bool) -> bool:
        """Whether a lane may make a first try live, or hurry for a deadline."""
        return live or not (self.host.batches and self.host.batches.excludes_live_calls)

    def usual_tier(self, *, live: bool) -> Tier:
        """How its calls go when no deadline presses. `live` is the lane's own choice."""
        return "batch" if self.host.batches and not live else "standard"

    def thinks(self, params: Json) -> bool:
        """Whether replies will spend tokens on thinking."""
        return objections.thinks(self.traits, params)

    def default_cap(self, params: Json) -> int:
        """The output cap when the user sets none. Thinking counts against it, so models that think get more."""
        if isinstance(params.get("reasoning"), int):
            return int(params["reasoning"]) + _ROOM_AFTER_THINKING
        plain, thinking = self.host.default_caps
        return thinking if self.thinks(params) else plain

    def thinks_past_cap(self, params: Json) -> bool:
        return not self.traits.cap_bounds_thinking and self.thinks(params)

    def most_output(self, shape: Shape) -> int:
        """The most tokens that a call can be billed for writing. Some thinking ends only with the context window."""
        if self.thinks_past_cap(shape.params):
            return prices.context_window(self.host, self.name) or _LARGEST_WINDOW
        return shape.cap

    def most_answers(self, api: str, shape: Shape | None = None) -> int:
        """How many samples one request can ask for. Under a `seed`, each sample has a seed of its own to send."""
        if api != "chat" or (shape and ("seed" in shape.params or "n" in shape.params.get("extra", ()))):
            return 1
        return self.traits.most_answers

    def asks_for_logprobs(self, params: Json) -> bool:
        """Whether a call that wants probabilities asks for logprobs.

        The answer is part of a call's key, so it must never change for a model that a stored study may use.
        """
        if self.traits.gives_logprobs:
            return not self.thinks(params)
        return self.host.logprobs == "if_given" and not self.traits.never_gives_logprobs

    @property
    def may_omit_logprobs(self) -> bool:
        """Whether a call that asks for logprobs needs samples to fall back on."""
        return self.host.logprobs == "if_given"

    def objections(self, params: Json, *, tools: bool = False, late_rules: bool = False) -> list[Objection]:
        """Each parameter that it is known to reject or silently ignore, and why.

        `late_rules` adds those that a stored study may already break, which only a plan can hold against the store.
        """
        tools_on_chat = tools and self.route(params).api == "chat"
        return list(objections.objections(self._traits(late_rules=late_rules), params, tools_on_chat=tools_on_chat))

    def price(self, tier: Tier, served: str | None = None, at: float | None = None) -> Price | None:
        """The price that the grid gives, or else the listed one. None when it is unknown.

        A retired id may be served, and billed, as its replacement, so the price of the model `served` comes first.
        Some prices change with the hour. Without the time `at` which a call was made, the day's highest is given.
        """
        if self.given_price:
            return prices.given(self.host, self.given_price, tier, charges_for_writes=bool(self.traits.caching))
        of_served = prices.listed(self.host, served, tier, at) if served else None
        return of_served or prices.listed(self.host, self.name, tier, at)

    def highest_price(self, tier: Tier, served: str | None = None) -> Price | None:
        """The price to hold money at. It is above the expected one where providers of several prices may serve a call.

        A live call can be kept to this price. A batch cannot, so it is held as if it had no discount.
        """
        if not self.host.routes:
            return self.price(tier, served)
        standard = self.price("standard", served)
        return standard.scaled(_DEAREST_ROUTE) if standard and tier != "batch" else standard

    @property
    def has_flex(self) -> bool:
        """Whether live calls can be had at the batch price."""
        if self.host.flex == "where_listed":
            listed = prices.listed(self.host, self.name, "flex")
            return listed is not None and not listed.assumed
        return self.host.flex == "always"
