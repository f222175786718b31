"""Replies that are the same in every run, in whatever order the requests arrive."""

from array import array
from hashlib import blake2b

from batchkit.simulator.calls import Prompt

_COUNTERS = 2**20  # Requests share them, so that memory does not grow with the study.
_SERIALS = 65**4  # Those whose marks have four syllables at most.


class Serials:
    """Numbers a reply by what its request says, and by how often that has been asked."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._asked = array("I", [0]) * _COUNTERS

    def next(self, prompt: Prompt) -> int:
        request = _hash((self._seed, prompt.model, prompt.system, prompt.messages))
        self._asked[request % _COUNTERS] += 1
        return _hash((request, self._asked[request % _COUNTERS])) % _SERIALS


def _hash(value: object) -> int:
    return int.from_bytes(blake2b(repr(value).encode(), digest_size=8).digest())
