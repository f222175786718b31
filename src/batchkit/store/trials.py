"""Trials: judges that are tried on some of a study's conversations, outside any revision.

A trial is stored like a revision, under a number below zero. Its new nodes have no replicates, which marks them as no
part of the study. Their calls are wanted only while the trial runs, and a revision that has the same nodes reuses them.
"""

from collections.abc import Iterable, Iterator, Mapping

from sqlalchemy import ColumnElement, bindparam, exists, func, select, update

from batchkit.domain.states import UNFINISHED
from batchkit.domain.studies import StudyRecord
from batchkit.grid.compile.graph import Block, Node, in_chunks
from batchkit.store import ids, known_nodes, transitions
from batchkit.store.known_nodes import KnownNode
from batchkit.store.revise import Reviser
from batchkit.store.tables import calls, nodes, revisions
from batchkit.store.transaction import Tx


def _in_study() -> ColumnElement[bool]:
    """Whether a call's node is one of the latest revision's."""
    return exists().where(nodes.c.id == calls.c.node_id, nodes.c.replicates > 0)


def _wanted(study_id: int) -> ColumnElement[bool]:
    return calls.c.id.between(*ids.calls(study_id)) & calls.c.wanted


def study_is_unfinished(tx: Tx, study_id: int) -> bool:
    """Whether the study itself, apart from any trial, has calls still to make."""
    query = select(calls.c.id).where(_wanted(study_id), calls.c.state.in_(list(UNFINISHED)), _in_study())
    return tx.scalar(query.limit(1)) is not None


def end(tx: Tx, study_id: int) -> None:
    """Want only the study's own calls again."""
    tx.run(update(calls).where(_wanted(study_id), ~_in_study()).values(wanted=False))
    transitions.recount(tx, study_id)


class TrialWriter(Reviser):
    """Writes one trial, inside a transaction that holds the study."""

    def __init__(self, tx: Tx, study: StudyRecord, existing: Mapping[str, str]) -> None:
        lowest = tx.scalar(select(func.min(revisions.c.number)).where(revisions.c.study_id == study.id))
        super().__init__(tx, study, min(lowest, 0) - 1, existing)

    def write_trial(self, blocks: Iterable[Block]) -> Iterator[list[int]]:
        tx, study_id = self._tx, self._study.id
        end(tx, study_id)
        for chunk in in_chunks(blocks):
            known = known_nodes.by_key(tx, study_id, {node.key for node in chunk.nodes})
            movable = self._write_chunk(chunk, known)
            new = {node.id for node in chunk.nodes if node.key not in known}
            tx.run(update(nodes).where(tx.among(nodes.c.id, new)).values(replicates=0))
            listed = [call for node in chunk.nodes for call in _calls_of(node)]
            tx.run(update(calls).where(tx.among(calls.c.id, listed), ~_in_study()).values(wanted=True))
            yield movable
        transitions.recount(tx, study_id)

    def _update_nodes(self, kept: list[Node], known: Mapping[bytes, KnownNode]) -> None:
        """Note which calls these nodes now have, and leave what the study wants of them as it is."""
        grown = [node for node in kept if not node.replicates_before and node.listed > known[node.key].stored]
        if grown:
            changes = [{"node": node.id, "stored": node.listed} for node in grown]
            self._tx.run(update(nodes).where(nodes.c.id == bindparam("node")), changes)


def _calls_of(node: Node) -> range:
    return ids.of_replicates(node.id, node.replicates_before, node.replicates)
