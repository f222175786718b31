"""What is expected to be saved on the text that a plan's calls share, by a cache or by several answers at once."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.calls.preamble import Preamble
from batchkit.domain.calls.probe import Probe
from batchkit.domain.calls.spec import CallSpec
from batchkit.domain.lanes import CacheHits, Sharing
from batchkit.engine.policies import caching, prefixes
from batchkit.grid.compile.graph import BYTES_PER_TOKEN, Node, Prompt, Target, size_of
from batchkit.grid.compile.stencil import NodeInRows
from batchkit.providers.families.traits import Caching

LEAST_SHARED_BYTES = 2048  # No model caches less.
_MOST_HEADS = 10_000  # That are told apart. Any others are taken to be shared with no call.
_SHORT = 10  # A short probe's request is so many times as long as its question.


@dataclass(slots=True)
class _Alike:
    """Nodes that ask the same, one after another: the samples of a question, or the repeats of a verdict."""

    first: NodeInRows
    calls: int  # Of each.
    nodes: int = 1


class _Request(NamedTuple):
    """The size of a request that several nodes make."""

    alike: int
    head_tokens: int  # 0 unless its head is cached by itself.
    fixed_tokens: int
    replies: int
    carried: int

    def tokens(self, reply: float) -> float:
        return self.fixed_tokens + min(self.replies * reply, self.carried)


@dataclass(slots=True)
class SharedTokens:
    """The input that some calls mark for the cache, or that requests for several answers do not send again."""

    calls: int = 0  # That mark any.
    prefixes: float = 0.0
    samples: float = 0.0
    readable: float = 0.0  # Of both, what an earlier call has written.
    saved: float = 0.0  # The tokens whose price that should save,
    most_saved: float = 0.0  # and would if the cache nearly always hit.
    needs_trial: bool = False

    @property
    def sharing(self) -> Sharing:
        return "sample" if self.samples else "prefix"


@dataclass(slots=True)
class SharedText:
    """The text that one group's calls share. The engine decides later, from the calls that are ready together."""

    rules: Caching | None
    most_answers: int
    _heads: Counter[tuple[int, int]] = field(default_factory=Counter)  # By a head's hash and tokens, its calls.
    _wholes: Counter[_Request] = field(default_factory=Counter)  # Their calls.
    _run: list[_Alike] = field(default_factory=list)  # The latest nodes, which are about one reply.
    _first: Node | None = None  # Of those in the earliest round.

    def add(self, rows: NodeInRows, calls: int) -> None:
        """Add a node that has so many calls in each row."""
        node = rows.node
        if not calls:
            return
        if self.rules:
            self._add_heads(rows, calls)
            if self._first is None or node.round < self._first.round:
                self._first = node
        if KINDS[node.kind].writes_prose:
            return
        if self._run:
            latest = self._run[-1].first.node
            has_same_quotes = latest.quotes == node.quotes
            if latest.parent is not node.parent or not (has_same_quotes or node.kind == Probe.kind):
                self.end_run()
            elif has_same_quotes and latest.prompt is node.prompt:
                self._run[-1].nodes += 1
                return
        self._run.append(_Alike(rows, calls))

    def end_run(self) -> None:
        """Count the latest nodes. Those that are added next share no request with them."""
        run, self._run = self._run, []
        if not run or (len(run) == 1 and run[0].nodes == 1):
            return
        for row in range(len(run[0].first.added_bytes)):
            opening, nodes = run[0], run[0].nodes
            for alike in run[1:]:
                if self._is_like(opening.first, alike.first, row):
                    nodes += alike.nodes
                else:
                    self._count_request(opening, nodes, row)
                    opening, nodes = alike, alike.nodes
            self._count_request(opening, nodes, row)

    def tokens(self, hits: Mapping[Sharing, CacheHits], reply: float) -> SharedTokens:
        """`hits` is what the lane has measured, and `reply` the size of each reply that a call sends."""
        self.end_run()
        if self.rules is None:
            unsent = sum(
                calls * request.tokens(reply) * (1 - math.ceil(request.alike / self.most_answers) / request.alike)
                for request, calls in self._wholes.items()
            )
            return SharedTokens(samples=unsent, saved=unsent, most_saved=unsent)
        marked = self._marked(self.rules, reply)
        measured = hits.get(marked.sharing, CacheHits(0, 0))
        marked.needs_trial = measured.offered < caching.EVIDENCE
        cannot_afford_trial = marked.needs_trial and marked.calls < prefixes.fewest_for_trial(self.rules)
        return SharedTokens() if cannot_afford_trial or prefixes.has_failed(self.rules, measured) else marked

    def waiting_for_trial(self, marked: SharedTokens, output_cost: float) -> Node | None:
        """The first of the nodes whose calls will wait for a trial of the cache, if any will.

        `output_cost` is what each call's reply should cost, in tokens of input.
        """
        first = self._first
        if self.rules is None or first is None or not marked.needs_trial:
            return None
        if not prefixes.ends_here(first.kind, first.parent is not None, first.later_turns):
            return None
        tokens = marked.prefixes + marked.samples
        return first if prefixes.worth_a_wait(self.rules, tokens, tokens + marked.calls * output_cost) else None

    def _marked(self, rules: Caching, reply: float) -> SharedTokens:
        marked = SharedTokens()
        for (_, tokens), calls in self._heads.items():
            if prefixes.expected_gain(rules, calls):
                marked.calls += calls
                marked.prefixes += calls * tokens
                marked.readable += (calls - 1) * tokens
        for request, calls in self._wholes.items():
            size = request.tokens(reply)
            if size >= rules.minimum and prefixes.expected_gain(rules, request.alike):
                beyond_heads = calls * max(size - request.head_tokens, 0)
                marked.calls += 0 if request.head_tokens else calls
                marked.samples += beyond_heads
                marked.readable += beyond_heads * (request.alike - 1) / request.alike
        if whole := marked.prefixes + marked.samples:
            marked.saved = whole * caching.gain(rules, caching.ASSUMED * marked.readable / whole)
            marked.most_saved = whole * caching.gain(rules, prefixes.HOPED * marked.readable / whole)
        return marked

    def _is_like(self, first: NodeInRows, later: NodeInRows, row: int) -> bool:
        """Whether two nodes ask the same in a row. To a cache, so do short probes of one long conversation."""
        node = later.node
        is_short = _SHORT * later.prompt_in(row).size < node.fixed + later.added_bytes[row]
        if self.rules and node.kind == Probe.kind and is_short:
            return True
        return first.prompt_in(row).key == later.prompt_in(row).key and first.node.quotes == node.quotes

    def _count_request(self, opening: _Alike, nodes: int, row: int) -> None:
        """Count the request that so many nodes make in a row."""
        if nodes == 1:
            return
        first, node = opening.first, opening.first.node
        # A probe has no head, so no row's preamble matters here.
        _, head_tokens = self._cached_head(node.kind, first.prompt_in(row), node.preamble)
        fixed_tokens = (node.fixed + first.added_bytes[row]) // BYTES_PER_TOKEN
        self._wholes[_Request(nodes, head_tokens, fixed_tokens, node.replies, node.carried)] += nodes * opening.calls

    def _add_heads(self, rows: NodeInRows, calls: int) -> None:
        node = rows.node
        if KINDS[node.kind].sends_history:
            heads = [self._cached_head(node.kind, node.prompt, own) for own in rows.preambles or (node.preamble,)]
        else:
            heads = [self._cached_head(node.kind, own, None) for own in rows.prompts or [node.prompt]]
        rows_with_each = len(rows.added_bytes) // len(heads)
        for head in heads:
            if head[1] and (head in self._heads or len(self._heads) < _MOST_HEADS):
                self._heads[head] += calls * rows_with_each

    def _cached_head(self, kind: str, prompt: Prompt[CallSpec], preamble: Prompt[Preamble] | None) -> tuple[int, int]:
        """As `_head_of`, with no tokens unless it can be cached."""
        head = _head_of(kind, prompt, preamble)
        return head if self.rules and head[1] >= self.rules.minimum else (0, 0)


def shared_text(target: Target) -> SharedText | None:
    """None if calls to this target can save nothing on what they share."""
    rules = target.model.prefix_caching
    most_answers = target.model.most_answers(target.route.api, target.shape) if target.batched else 1
    return SharedText(rules, most_answers) if rules or most_answers > 1 else None


def _head_of(kind: str, prompt: Prompt[CallSpec], preamble: Prompt[Preamble] | None) -> tuple[int, int]:
    """The hash and the tokens of a node's head. A probe's is its conversation, which is counted with its samples."""
    if not KINDS[kind].sends_history:
        return _head_of_question(prompt)
    if preamble is None or kind == Probe.kind:
        return 0, 0
    return hash(preamble.key), size_of(preamble.spec.text) // BYTES_PER_TOKEN


@lru_cache(maxsize=64)
def _head_of_question(prompt: Prompt[CallSpec]) -> tuple[int, int]:
    head = prompt.spec.head()
    return hash(head), sum(map(size_of, head)) // BYTES_PER_TOKEN
