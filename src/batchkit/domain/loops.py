"""What the store says of a study's loops. A node's depth is the number of gates that it is behind."""

from typing import NamedTuple


class GateCount(NamedTuple):
    """The wanted calls of gates that are alike in these ways."""

    depth: int
    part: int  # Their replicate or their rank, if they are split by one.
    state: str
    calls: int


class LaterNodes(NamedTuple):
    """The wanted nodes of one shape and kind that are behind so many gates, with the sums of their sizes."""

    depth: int
    shape_id: int | None
    kind: str
    certainty: str
    steps: int
    nodes: int
    fixed: int
    replies: int
    carried: int
    largest: int
