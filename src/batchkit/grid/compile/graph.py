"""What a grid expands to. A node is one place in a cell's graph; a call is a node for one replicate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Generic, Literal, NamedTuple, TypeVar

from batchkit.domain.calls.preamble import Preamble
from batchkit.domain.calls.spec import CallSpec
from batchkit.domain.requests import Endpoint, GivenPrice, Route, Shape, Tier
from batchkit.jsonio import canonical
from batchkit.providers import registry
from batchkit.providers.models import HostedModel

# Whether a call will be made: `conditional` if that depends on a reply, and `fallback` if only to make up for another.
Certainty = Literal["sure", "conditional", "fallback"]
Spec = TypeVar("Spec", bound=CallSpec | Preamble, covariant=True)
MESSAGE_OVERHEAD = 16  # Tokens that a provider may add around a message.
TOOL_OVERHEAD = 800  # Tokens of the hidden prompt that providers add for tools or a schema.
BYTES_PER_TOKEN = 4  # In ordinary text.
_CHUNK_NODES = 5_000
_HASH = blake2b(digest_size=16)  # Copying one is quicker than making one.


def digest(*parts: bytes) -> bytes:
    """A key made of these parts. Keys are a stored format: changing how they are made would buy every study again."""
    state = _HASH.copy()
    state.update(b"".join(parts))
    return state.digest()


def size_of(text: str) -> int:
    """A text's length in bytes, which no tokenizer's count exceeds."""
    return len(text) if text.isascii() else len(text.encode())


class Prompt(Generic[Spec]):
    """What a node asks, or its preamble, together with the stored form of that, its key and its size in bytes."""

    __slots__ = ("detail", "key", "size", "spec", "text")

    def __init__(self, spec: Spec) -> None:
        text, detail = spec.stored()
        self.spec, self.text, self.detail = spec, text, detail or None
        body = canonical([text, self.detail])
        self.key = digest(body)
        self.size = MESSAGE_OVERHEAD + (len(body) if detail else size_of(text))


@dataclass(frozen=True, eq=False)
class Target:
    """A model with its resolved parameters."""

    route: Route
    shape: Shape
    key: bytes
    endpoint: Endpoint | None
    price: GivenPrice | None
    live: bool = False  # Its host has batches, but its calls go live.

    @property
    def model(self) -> HostedModel:
        return registry.model(self.route.provider, self.route.model, self.endpoint, self.price)

    @property
    def tier(self) -> Tier:
        return self.model.usual_tier(live=self.live)

    @cached_property
    def batched(self) -> bool:
        return self.tier == "batch"


@dataclass(slots=True, eq=False)
class Node:
    """One place in the graph. It has one call for each replicate."""

    parts: tuple[bytes, ...]  # What its key is the hash of, unless another node had that key first. An import has none.
    key: bytes
    kind: str  # That of its spec.
    prompt: Prompt[CallSpec]
    target: Target | None = None  # None if nothing is bought.
    preamble: Prompt[Preamble] | None = None
    parent: "Node | None" = None  # Whose history this continues.
    quotes: tuple["Node", ...] = ()  # Whose replies this reads; the prompt refers to them by position.
    turn: int = 0
    certainty: Certainty = "sure"  # Given that its gate lets it through.
    gate: "Node | None" = None  # In a loop's later passes, the check that decides whether its pass takes place.
    steps: int = 1  # The most requests it may take, for tool calls or an unreadable verdict.
    # The size of its request:
    fixed: int = 0  # The bytes that are known now.
    replies: int = 0  # How many replies it holds.
    carried: int = 0  # The most tokens that those can come to.
    round: int = 0  # The round of batches that it goes in.
    # Known once its block is complete:
    replicates: int = 0
    replicates_before: int = 0  # As its cells have it.
    held_back: int = 0  # Further replicates that its cells list, and that a pilot leaves unbought.
    uses: int = 0  # Cells that list it.
    height: int = 0  # Rounds from here to the end, this one included.
    later_turns: int = 0  # The most calls in a row that send its history again.
    depth: int = 0  # How many gates it is behind.
    exits: tuple["Node", ...] = ()  # The gates of the loops that it waits for, any of which may end the wait.
    after_loop: bool = False  # Its size counts every pass of a loop that may end early.
    other_arms: tuple["Node", ...] = ()  # The verdicts that ask the same, under the `when` of another arm.
    id: int = 0  # In the store.

    @property
    def listed(self) -> int:
        """The replicates that get a call, bought or not."""
        return self.replicates + self.held_back

    def among_first(self, last: int) -> int:
        """How many of its replicates have a number up to `last`."""
        return max(min(last - self.replicates_before, self.replicates), 0)

    @property
    def needs(self) -> tuple["Node", ...]:
        needs = (self.parent, *self.quotes) if self.parent else self.quotes
        return (*needs, self.gate) if self.gate else needs

    def is_sure_behind(self, gate: "Node | None") -> bool:
        """Whether its call is made in every conversation that gets through this gate."""
        if self.certainty != "sure":
            return False
        if self.gate is None:
            return True
        while gate and gate is not self.gate:
            gate = gate.gate
        return gate is not None


class Place(NamedTuple):
    """Where a node stands in a cell's conversation."""

    kind: str  # That of its node, but `turn` for any turn, or `forgotten` for one before a restart.
    name: str | None  # The turn's id, or the name of the probe, measure or comparison.
    turn: int
    node: Node
    judge: str | None = None
    repeat: int = 1
    wording: str | None = None
    other: "Cell | None" = None  # For a comparison, the cell shown second.


@dataclass(slots=True, eq=False)
class Cell:
    """A model at one level of every factor and branch. Its replicates are conversations.

    Under `draws` replicates differ, so each is a `Cell` of its own, under the same name and in a block of its own.
    Where they ask the same, their nodes have the same key.
    """

    model: str
    factors: dict[str, str]
    places: list[Place] = field(default_factory=list)
    replicates: int = 0
    replicates_before: int = 0  # Its own are numbered on from here.
    drawn: dict[str, str] = field(default_factory=dict)  # The level of each draw.
    id: int = 0

    def among_first(self, last: int) -> int:
        """How many of its replicates have a number up to `last`."""
        return max(min(last - self.replicates_before, self.replicates), 0)

    @property
    def name(self) -> str:
        return cell_name(self.model, self.factors)


def cell_name(model: str, factors: dict[str, str]) -> str:
    return "c" + digest(canonical([model, factors])).hex()[:12]


class Block(NamedTuple):
    """Cells that share no call with other cells, and their nodes, each after those that it needs."""

    cells: list[Cell]
    nodes: list[Node]


def in_chunks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Small blocks joined into ones that are worth a query."""
    chunk = Block([], [])
    for block in blocks:
        chunk.cells.extend(block.cells)
        chunk.nodes.extend(block.nodes)
        if len(chunk.nodes) >= _CHUNK_NODES:
            yield chunk
            chunk = Block([], [])
    yield chunk
