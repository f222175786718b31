"""Turning ready calls into requests, each with its size and the most that it can cost."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.requests import Dialect, Tier
from batchkit.engine.graph.histories import Histories, History
from batchkit.engine.graph.pasts import Pasts
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import caching, prefixes
from batchkit.engine.policies.prefixes import Marks
from batchkit.engine.sending import sharing
from batchkit.expr.templates import TemplateMistake
from batchkit.grid.compile.graph import BYTES_PER_TOKEN, TOOL_OVERHEAD, size_of
from batchkit.jsonio import Json, dumps
from batchkit.providers import formats
from batchkit.providers.types import Request
from batchkit.store import calls, ids, shapes
from batchkit.store.calls import Ready, StoredNode
from batchkit.store.transaction import Tx

_CHUNK_TOKENS = 2_000_000


class Packed(NamedTuple):
    call: Ready
    body: Json
    tokens: int  # An estimate of its input.
    worst: float  # USD, and 0 where the price is unknown.
    offered: int  # Tokens that it could read from the cache, or one of `prefixes.OFFERED`.
    error: str | None = None  # Why it cannot be sent.
    reply_worst: float = 0.0  # The part of `worst` that is for its reply.
    kind: str = ""
    marks: Marks | None = None  # Of the text that it shares with other calls.

    def without_prompt(self) -> "Packed":
        """What one more answer to the same request adds."""
        return self._replace(tokens=0, worst=self.reply_worst, marks=None)


def pack(
    job: LaneJob,
    picks: Sequence[Ready],
    tier: Tier,
    dialect: Dialect | None = None,
    marks: Mapping[int, Marks] | None = None,
) -> Iterator[list[Packed]]:
    """The requests of these calls, in chunks of bounded size, however long the conversations are.

    `marks` says which calls of a batch mark the text that they share.
    """
    start, size = 0, 50
    while start < len(picks):
        job.abandon_if_stopping()
        chunk = job.runtime.bulk(
            _packed, job, picks[start : start + size], tier, dialect or job.lane.dialect, marks or {}
        )
        yield chunk
        start += size
        size = min(max(_CHUNK_TOKENS * len(chunk) // (1 + sum(packed.tokens for packed in chunk)), 1), 2_500)


def _packed(
    job: LaneJob, picks: Sequence[Ready], tier: Tier, dialect: Dialect, marks: Mapping[int, Marks]
) -> list[Packed]:
    with job.store.read() as tx:
        return Packer(job, tx, picks, tier, dialect, job.runtime.pasts(job.study, job.lane)).packed(marks)


class Packer:
    def __init__(
        self, job: LaneJob, tx: Tx, picks: Sequence[Ready], tier: Tier, dialect: Dialect, pasts: Pasts | None = None
    ) -> None:
        self.job = job
        self.lane, self.picks, self.tier, self.dialect = job.lane, picks, tier, dialect
        self.api, self.model = job.lane.api, job.model
        dearest: Tier = "batch" if tier == "batch" else "standard"  # A flex call may be served at the standard tier.
        self.price = self.model.highest_price(dearest, self.lane.served_model)
        keeps_to_price = self.model.host.routes and tier != "batch" and job.study.budget_usd is not None
        self.ceiling = self.price if keeps_to_price else None
        self.rules = self.model.traits.caching
        self.may_cache = job.study.execution.cache
        self.histories = Histories(tx, [pick.id for pick in picks], pasts)
        self.nodes = self.histories.exchanges.nodes
        stored = shapes.by_id(tx, {node.shape_id for node in self.nodes.values() if node.shape_id}).values()
        self.shapes = {row.id: row.shape for row in stored}
        # A reply is replayed in its own form only to the API that it came from.
        self.native_shapes = {row.id for row in stored if formats.FORMATS[row.api] == formats.FORMATS[self.api]}
        self.most_output = {shape_id: self.model.most_output(shape) for shape_id, shape in self.shapes.items()}
        seeded = {shape_id for shape_id, shape in self.shapes.items() if "seed" in shape.params}
        own_nodes = (self.nodes[ids.node_of(pick.id)] for pick in picks) if seeded else ()
        self.keys = calls.keys(tx, {node.id for node in own_nodes if node.shape_id in seeded})

    def packed(self, marks: Mapping[int, Marks]) -> list[Packed]:
        result = []
        for pick in self.picks:
            try:
                result.append(self._request(pick, marks.get(pick.id)))
            except TemplateMistake as error:
                result.append(Packed(pick, {}, 0, 0, 0, f"The prompt cannot be rendered: {error}"))
        return result

    def _request(self, pick: Ready, marks: Marks | None) -> Packed:
        node, prompts = self.nodes[ids.node_of(pick.id)], self.histories.exchanges.prompts
        shape_id = node.shape_id or 0  # The node's, since a revision may have moved the call since it was picked.
        shape, kind, on_offer = self.shapes[shape_id], KINDS[node.kind], prompts.preamble(node).tools
        tools = [tool.declaration() for tool in on_offer] if on_offer else None
        prefill = "" if pick.step else prompts.prefill(node)
        history = self.histories.of(pick.id, self.native_shapes)
        prompt_bytes = history.prompt_bytes + size_of(prefill) + (len(dumps(tools)) if tools else 0)
        likely_tokens = prompt_bytes // BYTES_PER_TOKEN + history.reply_tokens
        most_tokens = prompt_bytes + history.reply_tokens

        request = Request(self.model, self.api, shape, history.messages, history.system, dialect=self.dialect)
        request.earlier = history.earlier
        request.flex = self.tier == "flex"
        request.prefill = prefill
        request.ceiling = self.ceiling
        request.wants_reasoning = kind.sends_history
        if tools:
            request.tools = tools
            request.may_call_tools = kind.is_turn and pick.step + 1 < node.steps
        if "seed" in shape.params:
            request.seed = self._seed(pick, node, shape.params["seed"])
        extra = shape.params.get("extra", ())
        offered = 0
        if self.rules and most_tokens >= self.rules.minimum and not sharing.grid_sets_caching(shape):
            request.cache = likely_tokens >= 0.8 * self.rules.minimum and self._caches(pick, node, history)
            offered = history.cached_tokens if request.cache else 0
            if self.tier != "batch":
                marks = sharing.for_live_call(self.job, pick, node, prompts)
            if marks and marks.head:
                request.shared = sharing.end_of_head(node, prompts, history)
            if marks and not request.cache:
                request.cache, offered = marks.whole, prefixes.OFFERED[marks.sharing]

        if tools or shape.schema:
            most_tokens += TOOL_OVERHEAD
        if shape.schema and kind.is_turn:  # A judge's is small, and within that overhead.
            most_tokens += len(dumps(shape.schema))
        if extra:
            most_tokens += len(dumps(extra))
        writes_cache = bool(request.cache or request.shared or sharing.grid_sets_caching(shape))
        input_rate, output_rate = self.price.worst_rates(most_tokens, writes=writes_cache) if self.price else (0, 0)
        reply_worst = self.most_output[shape_id] * output_rate
        worst = most_tokens * input_rate + reply_worst
        marks = marks if offered in prefixes.SHARING_OF else None
        return Packed(pick, formats.write(request), likely_tokens, worst, offered, None, reply_worst, node.kind, marks)

    def _seed(self, pick: Ready, node: StoredNode, grid_seed: int) -> int:
        """A seed of 31 bits that is this request's own, so that replicates still differ."""
        sample = b"%d %d %d" % (grid_seed, ids.replicate_of(pick.id), pick.step)
        return int.from_bytes(blake2b(self.keys[node.id] + sample, digest_size=4).digest()) >> 1

    def _caches(self, pick: Ready, node: StoredNode, history: History) -> bool:
        """Whether it pays to write this request to the provider's cache."""
        assert self.rules
        if not self.may_cache:
            return False
        hits, round_seconds = self.lane.cache_hits, self.lane.pace.typical_seconds
        inherited = history.cached_tokens > 0
        return caching.pays(self.rules, hits, round_seconds, node.later_turns, inherited, ids.replicate_of(pick.id))
