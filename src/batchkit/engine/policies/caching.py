"""Whether to write a prompt to a cache that charges for writes."""

from batchkit.domain.lanes import CacheHits
from batchkit.providers.families.traits import Caching

EVIDENCE = 10  # Calls that could have hit, before the measured rate is believed.
ASSUMED = 0.8  # The hit rate until then.
_MEMORY = 200
_LONG = 8  # With this many turns to come, finding out that nothing hits costs little beside the whole.
_TRIAL = 8  # Of shorter conversations, one replicate in this many finds out for the rest.


def with_more(hits: CacheHits, offered: int, hit: float) -> CacheHits:
    kept = min(1, _MEMORY / max(hits.offered, 1))
    return CacheHits(hits.offered * kept + offered, hits.hit * kept + hit)


def gain(rules: Caching, rate: float) -> float:
    """The share of a token's price that is saved at this hit rate, where each miss is a write."""
    return rate * (1 - rules.read) - (1 - rate) * (rules.write - 1)


def pays(
    rules: Caching, hits: CacheHits, round_seconds: float | None, later_turns: int, inherited: bool, replicate: int
) -> bool:
    """`later_turns` counts the later turns that will send this prompt again. `inherited`: its parent's is cached."""
    if round_seconds is not None and round_seconds > rules.lifetime:
        return False
    measured = hits.offered >= EVIDENCE
    rate = hits.hit / hits.offered if measured else ASSUMED
    saved = gain(rules, rate)
    if saved <= 0 or inherited:
        return saved > 0
    return later_turns * saved > rules.write - 1 and (measured or later_turns >= _LONG or replicate % _TRIAL == 2)
