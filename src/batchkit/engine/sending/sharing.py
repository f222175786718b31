"""Finding the text that a lane's calls share, so that the provider's cache can serve it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from batchkit.domain.batches import Batch
from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.calls.probe import Probe
from batchkit.domain.calls.spec import Head
from batchkit.domain.messages import Speaker
from batchkit.domain.requests import Shape
from batchkit.engine.graph.histories import Histories, History
from batchkit.engine.job import LaneJob
from batchkit.engine.policies import prefixes
from batchkit.engine.policies.estimates import MeanSizes
from batchkit.engine.policies.prefixes import Choice, Marks, Sharer
from batchkit.expr.templates import TemplateMistake
from batchkit.grid.compile.graph import BYTES_PER_TOKEN, size_of
from batchkit.providers.families.traits import Caching
from batchkit.providers.prices import Rates
from batchkit.providers.types import CacheMark
from batchkit.store import ids, shapes, sharing_nodes
from batchkit.store.calls import Ready, StoredNode
from batchkit.store.prompts import Prompts
from batchkit.store.transaction import Tx

ON_TRIAL = "A first batch is finding out whether the provider's prompt cache makes the rest cheaper."
_CHUNK = 200  # Prompts or requests that are in memory at a time.
_UNKNOWN_RATES = Rates(1, 5, 0, 0, 0)  # So dear that nothing spent seems to leave room for a trial.


class _Size(NamedTuple):
    head_tokens: int
    tokens: int


def for_batch(job: LaneJob, picks: Sequence[Ready], in_flight: Sequence[Batch]) -> Choice:
    """Which of these calls mark what they share, and which wait for a trial."""
    rules = _rules(job)
    if rules is None:
        return Choice({})
    sharers = job.runtime.bulk(_sharers, job, picks, rules)
    labels = {batch.label for batch in in_flight}
    on_trial = [sharing for sharing, label in job.lane.trials.items() if label in labels]
    choice = prefixes.choose(rules, job.lane.shared_hits, sharers, *_spent_and_lost(job), on_trial)
    return choice._replace(held=frozenset()) if job.study.deadline_at else choice


def for_live_call(job: LaneJob, pick: Ready, node: StoredNode, prompts: Prompts) -> Marks | None:
    """The marks of a live call. Its samples start together, too soon to read each other, so only its head is marked."""
    rules = _rules(job)
    if rules is None or node.kind == Probe.kind:
        return None
    head = _head(node, prompts)
    tokens = _tokens(head)
    if tokens < rules.minimum or not job.runtime.live_heads.is_shared(hash((node.shape_id, head)), pick.id):
        return None
    lot = pick.rank + ids.replicate_of(pick.id)  # A rank ends in a hash of the cell.
    marked = prefixes.marks_live_call(rules, job.lane.shared_hits["prefix"], lot, tokens, *_spent_and_lost(job))
    return Marks(head=True, whole=False, sharing="prefix", tokens=tokens) if marked else None


def end_of_head(node: StoredNode, prompts: Prompts, history: History) -> CacheMark | None:
    """Where the text ends that a call shares with calls that ask something else."""
    if node.kind == Probe.kind:
        return _end_of_conversation(history)
    head, first = _head(node, prompts), history.messages[0].text
    if history.system != head.system:
        return None
    # Providers refuse a block of nothing but white space.
    if head.opening.strip() and first.startswith(head.opening) and first[len(head.opening) :].strip():
        return CacheMark(0, len(head.opening))
    return CacheMark(None, len(head.system)) if head.system.strip() else None


def grid_sets_caching(shape: Shape) -> bool:
    extra = shape.params.get("extra", ())
    return "cache_control" in extra or "prompt_cache_options" in extra


def _rules(job: LaneJob) -> Caching | None:
    return job.model.prefix_caching if job.study.execution.cache else None


def _rates(job: LaneJob) -> Rates:
    price = job.model.price(job.usual_tier, job.lane.served_model)
    return price.rates(0) if price and price.rates(0).input else _UNKNOWN_RATES


def _spent_and_lost(job: LaneJob) -> tuple[float, float]:
    """What the lane has spent, and lost to the cache, in tokens of input."""
    totals, rate = job.lane.totals, _rates(job).input
    return totals.cost_usd / rate, max(-totals.saved_caching_usd, 0) / rate


def _head(node: StoredNode, prompts: Prompts) -> Head:
    return Head(prompts.preamble(node).text) if KINDS[node.kind].sends_history else prompts.spec(node).head()


def _tokens(texts: Sequence[str]) -> int:
    return sum(map(size_of, texts)) // BYTES_PER_TOKEN


def _end_of_conversation(history: History) -> CacheMark | None:
    """The end of the last user's message before a probe's own. OpenAI takes no mark on a reply."""
    for position in reversed(range(len(history.messages) - 1)):
        message = history.messages[position]
        if message.speaker is Speaker.USER and message.text.strip():
            return CacheMark(position, len(message.text))
    return None


def _sharers(job: LaneJob, picks: Sequence[Ready], rules: Caching) -> dict[int, Sharer]:
    """By call, what each shares. A clash of two hashes would cost no more than a miss."""
    with job.store.read() as tx:
        stored_shapes = shapes.of_study(tx, job.study.id)
        left_alone = {stored.id for stored in stored_shapes if grid_sets_caching(stored.shape)}
        node_ids = {ids.node_of(pick.id) for pick in picks if pick.shape_id not in left_alone}
        nodes = sharing_nodes.long_enough(tx, node_ids, rules.minimum)
        if not nodes:
            return {}
        node_of = {pick.id: node for pick in picks if (node := nodes.get(ids.node_of(pick.id)))}
        heads = dict(_heads(tx, [node for node in nodes.values() if node.kind != Probe.kind]))
        wholes = {call: _whole(call, node) for call, node in node_of.items()}
        sizes = dict(_sizes(tx, _to_measure(node_of, wholes, rules)))
    replies = MeanSizes.of(stored_shapes, 1).by_shape
    rates = _rates(job)
    planned = {
        (stored.id, kind): shared.sure_calls
        for stored in stored_shapes
        for kind, shared in stored.shared.items()
        if job.study.budget
    }
    sharers = {}
    for call, node in node_of.items():
        size = sizes.get(wholes[call], _Size(0, 0))
        if node.kind == Probe.kind:
            head, head_tokens = hash((node.shape_id, ids.beside(call, node.parent_id or 0))), size.head_tokens
        else:
            head, head_tokens = heads[node.id]
        reply = replies.get(node.shape_id or 0, 0) * rates.output / rates.input
        ends_here = prefixes.ends_here(node.kind, node.parent_id is not None, node.later_turns)
        sharers[call] = Sharer(
            head,
            head_tokens,
            wholes[call],
            size.tokens or head_tokens,
            reply,
            ends_here,
            node.kind == Probe.kind,
            planned.get((node.shape_id or 0, node.kind), 0),
        )
    return sharers


def _whole(call_id: int, node: StoredNode) -> int:
    """A number that is the same for the samples of one question, and the repeats of one verdict."""
    if KINDS[node.kind].writes_prose:
        return call_id
    return hash((node.shape_id, node.prompt_id, node.parent_id, *(node.quotes or ()), ids.replicate_of(call_id)))


def _to_measure(node_of: Mapping[int, StoredNode], wholes: Mapping[int, int], rules: Caching) -> dict[int, int]:
    """For each request whose size matters, by its `_whole`, one call that makes it."""
    alike = Counter(wholes.values())
    return {
        whole: call
        for call, whole in wholes.items()
        if node_of[call].kind == Probe.kind or prefixes.expected_gain(rules, alike[whole])
    }


def _heads(tx: Tx, nodes: Sequence[StoredNode]) -> Iterator[tuple[int, tuple[int, int]]]:
    """For each node's id, the hash of its head and its tokens."""
    for start in range(0, len(nodes), _CHUNK):
        chunk = nodes[start : start + _CHUNK]
        prompts = Prompts(tx, chunk)
        for node in chunk:
            head = _head(node, prompts)
            yield node.id, (hash((node.shape_id, head)), _tokens(head))


def _sizes(tx: Tx, calls: Mapping[int, int]) -> Iterator[tuple[int, _Size]]:
    """The size of each request, but for one that its conversation has cached already."""
    listed = list(calls.items())
    for start in range(0, len(listed), _CHUNK):
        chunk = listed[start : start + _CHUNK]
        histories = Histories(tx, [call for _, call in chunk])
        for whole, call in chunk:
            try:
                history = histories.of(call, ())
            except TemplateMistake:  # Packing reports it.
                continue
            if history.cached_tokens:
                continue
            end = _end_of_conversation(history)
            before = history.messages[: end.message + 1] if end and end.message is not None else []
            head_tokens = _tokens([history.system, *(message.text for message in before)]) if before else 0
            yield whole, _Size(head_tokens, history.prompt_bytes // BYTES_PER_TOKEN + history.reply_tokens)
