"""The combinations of levels that a grid runs: the factors' whole product, or a random sample of it.

A sample is the start of an endless, seeded run of random combinations, so a larger one holds every smaller one. How
that run is made is a stored format: changing it would buy other cells.
"""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from hashlib import blake2b, shake_128
from itertools import count, product

from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.exclusion import is_excluded
from batchkit.grid.schema.factors import SampleSection
from batchkit.jsonio import canonical

Levels = tuple[str, ...]  # A level of each factor, in the grid's order.

_LISTED = 100_000  # A product up to this size is listed, to see whether the sample is all of it.
_FIRST_TRIES, _MOST_TRIES = 50_000, 1_000_000
_BITS = 64
_CHANCES = struct.Struct(f">{_BITS}I")


class Combinations:
    """The combinations in groups. Those of one group differ only in the `inner` factors."""

    def __init__(self, binder: Binder, inner: list[str]) -> None:
        self._levels, self._inner = binder.design.levels, inner
        self.outer = [name for name in self._levels if name not in inner]
        self._sampled: dict[Levels, list[dict[str, str]]] | None = None
        self.groups = math.prod(len(self._levels[name]) for name in self.outer)
        if sample := binder.design.grid.sample:
            self._sampled = {}
            for levels in _sampled(binder, sample):
                factors = dict(zip(self._levels, levels, strict=True))
                self._sampled.setdefault(tuple(factors[name] for name in self.outer), []).append(factors)
            self.groups = len(self._sampled)

    def fixed(self) -> Iterable[Levels]:
        """For each group, its levels of the other factors."""
        return product(*(self._levels[name] for name in self.outer)) if self._sampled is None else self._sampled

    def within(self, fixed: Levels) -> Iterable[dict[str, str]]:
        if self._sampled is not None:
            return self._sampled[fixed]
        factors = dict(zip(self.outer, fixed, strict=True))
        return self._crossed(factors) if self._inner else (factors,)

    def sampled_within(self, fixed: Levels) -> tuple[Levels, ...]:
        """The levels of the inner factors that a sample has in a group. Empty where all groups have the same."""
        if self._sampled is None or not self._inner:
            return ()
        return tuple(tuple(factors[name] for name in self._inner) for factors in self._sampled[fixed])

    def _crossed(self, factors: dict[str, str]) -> Iterator[dict[str, str]]:
        for varied in product(*(self._levels[name] for name in self._inner)):
            levels = factors | dict(zip(self._inner, varied, strict=True))
            yield {name: levels[name] for name in self._levels}


def _sampled(binder: Binder, sample: SampleSection) -> list[Levels]:
    """The sample, in the grid's order. What is excluded for every model takes up no place in it."""
    factors = binder.design.levels

    def is_allowed(levels: Levels) -> bool:
        return not is_excluded(binder, None, dict(zip(factors, levels, strict=True)))

    size = math.prod(map(len, factors.values()))
    if size <= max(_LISTED, 2 * sample.cells):
        allowed = list(filter(is_allowed, product(*factors.values())))
        if len(allowed) <= sample.cells:
            return allowed
    urns = [_Urn(canonical([sample.seed, name]), levels) for name, levels in factors.items()]
    most_tries = _MOST_TRIES + 20 * sample.cells
    chosen: set[Levels] = set()
    for tries in count(1):
        levels = tuple(urn.level(tries) for urn in urns)
        if levels not in chosen and is_allowed(levels):
            chosen.add(levels)
        if len(chosen) == sample.cells:
            break
        if tries >= _FIRST_TRIES and len(chosen) * most_tries < sample.cells * tries:
            message = f"`exclude` leaves too few of the {size:,} combinations to find {sample.cells:,} at random"
            raise binder.mistakes.fatal(("sample",), f"{message}. List the wanted ones in a data file")
    places = [{level: place for place, level in enumerate(levels)} for levels in factors.values()]
    return sorted(chosen, key=lambda levels: [own[level] for own, level in zip(places, levels, strict=True)])


class _Urn:
    """Draws a factor's levels, each as likely as any other.

    It halves the levels again and again by the bits of their hashes, and takes each half by its share. So their order
    does not matter, and adding one changes few draws.
    """

    def __init__(self, seed: bytes, levels: Iterable[str]) -> None:
        self._seed = seed
        self._by_hash = {int.from_bytes(blake2b(name.encode(), digest_size=8).digest()): name for name in levels}
        self._hashes = sorted(self._by_hash)

    def level(self, draw: int) -> str:
        chances = _CHANCES.unpack(shake_128(self._seed + draw.to_bytes(8)).digest(_CHANCES.size))
        low, high, prefix = 0, len(self._hashes), 0
        for depth, chance in enumerate(chances, 1):
            if high - low == 1:
                break
            upper_half = prefix | 1 << (_BITS - depth)
            middle = bisect_left(self._hashes, upper_half, low, high)
            if chance * (high - low) >> 32 < middle - low:
                high = middle
            else:
                low, prefix = middle, upper_half
        return self._by_hash[self._hashes[low]]
