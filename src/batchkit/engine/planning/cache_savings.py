"""What a provider's cache is expected to save on the text that a plan's calls share."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.calls.probe import Probe
from batchkit.domain.calls.spec import CallSpec
from batchkit.domain.lanes import CacheHits
from batchkit.engine.policies import caching, prefixes
from batchkit.grid.compile.graph import BYTES_PER_TOKEN, Node, Prompt, size_of
from batchkit.providers.families.traits import Caching

LEAST_SHARED_BYTES = 2048  # No model caches less.
_MOST_HEADS = 10_000  # That are told apart. Any others are taken to be shared with no call.


@dataclass(slots=True)
class _Alike:
    """Nodes that ask the same, one after another: the samples of a question, or the repeats of a verdict."""

    first: Node
    calls: int  # Of each.
    nodes: int = 1


class _Request(NamedTuple):
    """The size of a request that several nodes make."""

    alike: int
    head_tokens: int  # 0 unless its head is cached by itself.
    fixed_tokens: int
    replies: int
    carried: int


@dataclass(slots=True)
class SharedText:
    """The text that one group's calls share. The engine decides later, from the calls that are ready together."""

    rules: Caching
    _heads: Counter[tuple[int, int]] = field(default_factory=Counter)  # By a head's hash and tokens, its calls.
    _wholes: Counter[_Request] = field(default_factory=Counter)  # Their calls.
    _latest: _Alike | None = None

    def add(self, node: Node, calls: int) -> None:
        head = _head_of(node)
        if head[1] >= self.rules.minimum and (head in self._heads or len(self._heads) < _MOST_HEADS):
            self._heads[head] += calls
        if KINDS[node.kind].writes_prose or not calls:
            return
        latest = self._latest
        if latest and _ask_the_same(latest.first, node):
            latest.nodes += 1
            return
        self._count_latest()
        self._latest = _Alike(node, calls)

    def saved_tokens(self, hits: CacheHits, reply: float) -> float:
        """The saving, in tokens of input. `reply` is the size of each reply that a call sends."""
        self._count_latest()
        rules = self.rules
        saved, marked = 0.0, 0
        for (_, tokens), calls in self._heads.items():
            gain = prefixes.expected_gain(rules, calls)
            saved += calls * tokens * gain
            marked += calls if gain else 0
        for (alike, head_tokens, fixed_tokens, replies, carried), calls in self._wholes.items():
            size = fixed_tokens + min(replies * reply, carried)
            if size >= rules.minimum:
                saved += calls * max(size - head_tokens, 0) * prefixes.expected_gain(rules, alike)
                marked += 0 if head_tokens else calls
        if hits.offered >= caching.EVIDENCE:
            return 0.0 if prefixes.has_failed(rules, hits) else saved
        return saved if marked >= prefixes.fewest_for_trial(rules) else 0.0

    def _count_latest(self) -> None:
        latest, self._latest = self._latest, None
        if latest is None or not prefixes.expected_gain(self.rules, latest.nodes):
            return
        node = latest.first
        _, head_tokens = _head_of(node)
        counted = head_tokens if head_tokens >= self.rules.minimum else 0
        key = _Request(latest.nodes, counted, node.fixed // BYTES_PER_TOKEN, node.replies, node.carried)
        self._wholes[key] += latest.nodes * latest.calls


def _ask_the_same(one: Node, other: Node) -> bool:
    return one.prompt.key == other.prompt.key and one.parent is other.parent and one.quotes == other.quotes


def _head_of(node: Node) -> tuple[int, int]:
    """The hash and the tokens of a node's head. A probe's is its conversation, which is counted with its samples."""
    if not KINDS[node.kind].sends_history:
        return _head_of_question(node.prompt)
    if node.preamble is None or node.kind == Probe.kind:
        return 0, 0
    return hash(node.preamble.key), size_of(node.preamble.spec.text) // BYTES_PER_TOKEN


@lru_cache(maxsize=64)
def _head_of_question(prompt: Prompt[CallSpec]) -> tuple[int, int]:
    head = prompt.spec.head()
    return hash(head), sum(map(size_of, head)) // BYTES_PER_TOKEN
