"""The traits of a model, and the tables of rules that give them."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, NamedTuple

Version = tuple[int, int]


class Caching(NamedTuple):
    """A prompt cache that charges for writes, so that using it is a decision."""

    minimum: int  # Tokens.
    lifetime: float  # Seconds.
    write: float  # Multiples of the input price.
    read: float = 0.1


@dataclass(frozen=True)
class Traits:
    """What one model does and accepts. The defaults are for an unknown model, which is left to its first call."""

    # Thinking
    thinks_by_default: bool = False
    always_thinks: bool = False
    takes_reasoning: bool = True
    takes_levels: bool = True
    missing_levels: tuple[str, ...] = ()
    takes_budget: bool = False  # Whether `reasoning` may be a number of tokens.
    least_budget: int | None = None  # If set, a budget must also be below the output cap.
    thinking_off: str = "disabled"  # The `thinking.type` that stands for `reasoning: none` in the Messages format.
    cap_bounds_thinking: bool = True
    encrypts_reasoning: bool = False
    hides_thinking: bool = False  # Its thinking blocks are empty, unless a summary is asked for.
    starts_inside_thinking: bool = False  # Its chat template writes the opening tag, so its replies lack one.

    # Sampling
    sampling: Literal["free", "fixed", "ignored"] = "free"  # "fixed" takes only a temperature and top_p of 1.
    highest_temperature: float | None = None
    takes_temperature_with_top_p: bool = True
    takes_temperature_while_thinking: bool = True
    least_top_p_while_thinking: float = 0.0
    takes_top_p_while_thinking: bool = True
    ignores_sampling_while_thinking: bool = False
    takes_seed: bool = True
    takes_stop: bool = True
    most_stops: int | None = None

    # Other features
    gives_logprobs: bool = False  # While it is not thinking. This is part of a call's key: see `HostedModel`.
    never_gives_logprobs: bool = False  # On any host, so they are not worth asking for.
    most_logprobs_on_chat: int | None = None
    tools_on_chat_while_thinking: Literal["yes", "at_default_effort", "no"] = "yes"
    structured_output: bool = False  # It is known to take a schema.
    rejects_schema: bool = False  # It is known not to.
    rejected_in_schema: tuple[str, ...] = ()  # Keywords of JSON Schema.
    prefill: Literal["no", "yes", "alone"] = "no"  # "alone" is without thinking, a schema or white space at its end.
    caching: Caching | None = None
    most_answers: int = 1  # To one request on Chat Completions, where its prompt is billed once.


class Models(NamedTuple):
    """The models that a rule is about: those that meet every condition given."""

    named: str = ""  # A regular expression that is found in the name.
    since: Version | None = None  # Both bounds are inclusive.
    until: Version | None = None
    unless: str | None = None  # A regular expression that is not found in the name.

    def include(self, model: str, version: Version | None) -> bool:
        if not re.search(self.named, model) or (self.unless and re.search(self.unless, model)):
            return False
        if self.since is None and self.until is None:
            return True
        return version is not None and (self.since or version) <= version <= (self.until or version)


class TraitRule:
    """Traits that some models have, by the names of the fields of `Traits`.

    A rule is `late` if it refuses something that a stored study may already use. Such a rule is held against new
    settings only, so that the study can still be submitted and revised.
    """

    def __init__(self, models: Models, *, late: bool = False, **traits: object) -> None:
        self.models, self.late, self.traits = models, late, traits


@dataclass(frozen=True, eq=False)
class Family:
    """A table of rules. Where two rules give the same trait, the later one holds."""

    prefix: str  # What a name starts with, before its version.
    rules: tuple[TraitRule, ...] = field(repr=False)

    def version(self, model: str) -> Version | None:
        """(4, 6) for claude-sonnet-4-6, (5, 4) for gpt-5.4-mini, (3, 1) for gemini-3.1-pro-preview."""
        pattern = rf"(?:ft:|models/)?{self.prefix}-(?:[a-z]+-)?(\d{{1,2}})(?:[.-](\d{{1,2}}))?(?!\d|b)"
        found = re.match(pattern, model)
        return (int(found[1]), int(found[2] or 0)) if found else None


@cache
def traits_of(family: Family, model: str, host_rules: tuple[TraitRule, ...] = (), *, late_rules: bool = True) -> Traits:
    """What the family's rules say of a model, and then the rules of the host that serves it."""
    traits, version = Traits(), family.version(model)
    for rule in family.rules + host_rules:
        if rule.models.include(model, version) and (late_rules or not rule.late):
            traits = replace(traits, **rule.traits)  # type: ignore[arg-type]
    return traits
