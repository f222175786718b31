"""A probe's answer as a distribution over its options, from first-token probabilities or from repeated samples.

`mass` is how much of the probability, or what share of the samples, fell on the options. Under `MIN_MASS` the status is
`low_mass`: the mass is kept and there are no shares. Otherwise every option has a share, and the shares sum to 1.

Probabilities are used only if the options differ in their first token, and the reply opens with its answer. A token
counts for the option that it spells, ignoring surrounding space, brackets and letter case, or for the only one that it
begins ("Pos" for "Positive"). If 5% falls on tokens that could begin several, the reply's text is read instead.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from batchkit.expr.values import PLAIN_NUMBER
from batchkit.grid.options import differ_at_once
from batchkit.measures import readers
from batchkit.measures.readers.reading import AMBIGUOUS, CUT, OUT_OF_RANGE, Reading

MIN_MASS = 0.5
_MAX_UNASSIGNED = 0.05


class Distribution(NamedTuple):
    """The share of each option, the mass that the options held, and a reading's status."""

    shares: dict[str, float]
    mass: float | None
    status: str


def from_calls(
    replies: Sequence[tuple[str, str]], top: Sequence[tuple[str, float]] | None, options: Sequence[str]
) -> tuple[Distribution, str]:
    """The distribution that (text, finish) replies give, and its method. `top` is the first one's, if it has any."""
    if not top or not differ_at_once(options):
        return from_samples(replies, options), "samples"
    weighed = from_logprobs(top, options)
    if weighed.status != "ambiguous" and _opens_with_answer(*replies[0], options):
        return weighed, "logprobs"
    sampled = from_samples(replies, options)
    if sampled.status != "ok" and weighed.status == "low_mass":
        return weighed, "logprobs"
    return sampled, "samples"


def from_logprobs(
    top: Sequence[tuple[str, float]], options: Sequence[str], *, whole_numbers: bool = False
) -> Distribution:
    """The distribution under the alternatives for a reply's first token, given as (token, log probability).

    `whole_numbers` is for a model that has a token for each number, and so never begins 85 with the token 8.
    """
    if not top:
        return Distribution({}, None, "no_answer")
    spelled = {_spelling(option): option for option in options}
    tokens = [(_spelling(token), math.exp(min(logprob, 0.0))) for token, logprob in top if not math.isnan(logprob)]
    weights = dict.fromkeys(options, 0.0)
    unassigned = 0.0
    for token, probability in tokens:
        longer = [name for name in spelled if token and name != token and name.startswith(token)]
        if whole_numbers and token.isdigit():
            longer = []
        if token in spelled and not longer:
            weights[spelled[token]] += probability
        elif token not in spelled and len(longer) == 1 and len(token.encode()) >= 2 and token.isalpha():
            weights[spelled[longer[0]]] += probability
        elif longer or (token == "+" and _values(options)):
            unassigned += probability
    distribution = _normalised(weights, min(sum(weights.values()), 1.0))
    if distribution.status == "ok" and unassigned >= _MAX_UNASSIGNED:
        return Distribution({}, distribution.mass, "ambiguous")
    return distribution


def from_samples(replies: Sequence[tuple[str, str]], options: Sequence[str]) -> Distribution:
    """The distribution of the options that (text, finish) samples chose. With none readable, their commonest status."""
    if not replies:
        return Distribution({}, None, "no_answer")
    values = _values(options)
    readings = [_read_option(text, finish, options, values) for text, finish in replies]
    counts = Counter(reading.value for reading in readings if reading.status == "ok")
    if not counts:
        return Distribution({}, 0.0, Counter(reading.status for reading in readings).most_common(1)[0][0])
    return _normalised({option: counts[option] for option in options}, counts.total() / len(replies))


def summarise(distribution: Distribution) -> Reading:
    """The mean of numeric options; otherwise the likeliest option, or `ambiguous` on a tie."""
    shares = distribution.shares
    if distribution.status != "ok":
        return Reading(None, distribution.status)
    if values := _values(list(shares)):
        mean = math.fsum(value * shares[option] for value, option in values.items())
        return Reading(min(max(mean, min(values)), max(values)), "ok")
    best = max(shares.values())
    likeliest = [option for option, share in shares.items() if math.isclose(share, best)]
    return Reading(likeliest[0], "ok") if len(likeliest) == 1 else AMBIGUOUS


def _opens_with_answer(text: str, finish: str, options: Sequence[str]) -> bool:
    """True for "A", "A is better" and a cut "Pos". False for "A fair comparison ..." and "6.9"."""
    opening = text.lstrip().lstrip("(\"'").casefold()
    if finish in CUT and opening and sum(_spelling(option).startswith(opening) for option in options) == 1:
        return True
    values = _values(options)
    answer = _read_option(text, finish, options, values).value
    if not isinstance(answer, str) or not opening.startswith(_spelling(answer)):
        return False
    end = len(_spelling(answer))
    return bool(readers.vocabulary.FOLLOWING.match(opening, end)) or (bool(values) and opening[end : end + 1].isspace())


def _spelling(token: str) -> str:
    return token.strip(" \t\r\n▁Ġ*\"'()[]").replace("−", "-").removesuffix(".").casefold().removeprefix("+") or (
        token.strip()
    )


def _values(options: Sequence[str]) -> dict[float, str]:
    """The options by their value, if all are numbers."""
    spellings = [_spelling(option) for option in options]
    if not all(map(PLAIN_NUMBER.fullmatch, spellings)):
        return {}
    return dict(zip(map(float, spellings), options, strict=True))


def _normalised(weights: Mapping[str, float], mass: float) -> Distribution:
    if mass < MIN_MASS:
        return Distribution({}, mass, "low_mass")
    total = sum(weights.values())
    return Distribution({option: weight / total for option, weight in weights.items()}, mass, "ok")


def _read_option(text: str, finish: str, options: Sequence[str], values: dict[float, str]) -> Reading:
    if not values:
        return readers.ranking.read_choice(text, finish, options)
    # Only the options are answers, so a cut "4" is complete unless a cut could turn one of them into another.
    if finish in CUT and PLAIN_NUMBER.fullmatch(_spelling(text)) and not readers.ranking.one_begins_another(options):
        finish = "stop"
    reading = readers.ranking.read_number(text, finish, min(values), max(values))
    if not isinstance(reading.value, float):
        return reading
    return Reading(values[reading.value], "ok") if reading.value in values else OUT_OF_RANGE
