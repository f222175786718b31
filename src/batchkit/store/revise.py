"""Storing a revision: insert the nodes and calls whose keys are missing, and mark which are wanted."""

from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from sqlalchemy import Update, bindparam, select, update

from batchkit.domain.calls.imported import IMPORTED_KINDS, ImportedContext
from batchkit.domain.calls.preamble import Preamble
from batchkit.domain.calls.spec import CallSpec
from batchkit.domain.states import CallState
from batchkit.domain.studies import StudyRecord
from batchkit.grid.compile.graph import Block, Cell, Node, Prompt, size_of
from batchkit.grid.compile.stencil import StencilledRows, with_blocks_in_chunks
from batchkit.store import ids, known_nodes, loops, replacing, transitions
from batchkit.store.graph_rows import CallRow, CellRow, NewRows, NodeRow, PlaceRow, PromptRow, QuoteRow
from batchkit.store.known_nodes import KnownNode
from batchkit.store.ranks import Shuffler
from batchkit.store.replies import NewReply
from batchkit.store.stencilled import RowWriter
from batchkit.store.tables import calls, nodes
from batchkit.store.target_shapes import TargetShapes
from batchkit.store.transaction import Among, Tx

_CHUNK = 5_000
_WAITING_CALL_ROWS = 20_000
_KEPT_PROMPTS = 100_000


class Reviser:
    """Writes one revision, inside a transaction that holds the study."""

    def __init__(
        self, tx: Tx, study: StudyRecord, number: int, existing: Mapping[str, str], *, has_draws: bool = False
    ) -> None:
        self.number = number
        self.conversations = 0
        self._tx, self._study = tx, study
        self._rows = NewRows(tx, study.id, study.name)
        self._shapes = TargetShapes(tx, study.id)
        self._prompt_ids: dict[bytes, int] = {}  # By key.
        self._returning: dict[int, int] = {}  # By stored node, another that had its place in the last revision.
        self._has_draws = has_draws
        self._shuffler = Shuffler(tx, study.id, existing)
        self._shuffles: dict[Node, int] = {}  # Of the chunk that is being written.
        self._wanted_calls = array("q")  # Under `draws`, where a node's wanted replicates are not its first ones.

    def write(self, parts: Iterable[Block | StencilledRows]) -> Iterator[list[int]]:
        """Store the graph. Yields, chunk by chunk, the new calls that wait for nothing new, and so may move on."""
        is_first = self._study.revision == 0
        of_study = nodes.c.id.between(*ids.serials(self._study.id))
        self._tx.run(update(nodes).where(of_study, nodes.c.replicates > 0).values(replicates=0))
        row_writer = RowWriter(self._tx, self._rows, self._prompt_id, self._shuffler)
        for chunk in with_blocks_in_chunks(parts):
            if isinstance(chunk, StencilledRows):
                row_writer.add(chunk.rows)
                self.conversations += sum(cell.replicates for row in chunk.rows for cell in row.stencil.cells)
                continue
            known = {}
            if self._has_draws or not is_first:  # Under `draws`, a key recurs within one revision.
                known = known_nodes.by_key(self._tx, self._study.id, {node.key for node in chunk.nodes})
            movable = self._write_chunk(chunk, known)
            for start in range(0, len(movable), _CHUNK):
                yield movable[start : start + _CHUNK]
        if not is_first:
            replacing.relink(self._tx, self._study.id, self._returning)
            self._mark_wanted()

    def _write_chunk(self, chunk: Block, known: Mapping[bytes, KnownNode]) -> list[int]:
        movable: list[int] = []
        moved: dict[int, list[int]] = defaultdict(list)  # The nodes that change lane, by their new shape.
        existing = known_nodes.existing(self._tx, _perhaps_stored(chunk.nodes, known))
        added: dict[bytes, int] = {}  # The ids of the new nodes, by key.
        widened: set[int] = set()  # The stored gates that have new nodes behind them.
        self._shuffles = self._shuffler.of_nodes(chunk)
        study = self._study
        replaced = (
            replacing.replaced_nodes(self._tx, study.id, study.revision, chunk.cells, known) if study.revision else {}
        )
        for node in chunk.nodes:
            shape_id = self._shapes.shape_id(node.target) if node.target else None
            stored = 0
            if before := known.get(node.key):
                node.id, stored = before.id, before.stored
                if replaced.get(node, node.id) != node.id:
                    self._returning[node.id] = replaced[node]
                if node.target and before.shape_id:
                    shape_id = self._shapes.kept_shape_id(before.shape_id, node.target)
                    if shape_id != before.shape_id:
                        moved[shape_id].append(node.id)
            elif node.key in added:
                node.id = added[node.key]
            else:
                self._add_node(node, shape_id, replaced.get(node))
                added[node.key] = node.id
                if node.gate and node.gate.key in known:
                    widened.add(node.gate.id)
            if self._has_draws:
                self._wanted_calls.extend(ids.of_replicates(node.id, node.replicates_before, node.replicates))
            if node.gate:  # Its calls get their rows when their pass begins.
                continue
            new: Sequence[int] = _beyond(node, node.id, stored)
            if existing:
                new = [call_id for call_id in new if call_id not in existing]
            if isinstance(node.prompt.spec, ImportedContext):
                self._add_imported(node, node.prompt.spec, new)
            elif new:
                must_wait = node.parent or node.quotes or node.prompt.detail
                self._add_calls(node, new, shape_id, CallState.WAITING if must_wait else CallState.READY)
                if must_wait:
                    movable += _movable(node, new, known, existing)
        self._rows.quotes += _links_between_arms(chunk.nodes, added)
        self._update_nodes([node for node in chunk.nodes if node.key in known], known)
        self._add_cells(chunk.cells)
        self._rows.insert()
        for shape_id, node_ids in moved.items():
            self._change_lane(node_ids, shape_id)
        return movable + loops.open_passes(self._tx, loops.done_calls(self._tx, widened))

    def _add_node(self, node: Node, shape_id: int | None, replaced_id: int | None) -> None:
        node.id = next(self._rows.node_ids)
        quoted_ids = [quote.id for quote in node.quotes]
        awaited_ids = {*quoted_ids, *[gate.id for gate in node.exits]}
        self._rows.quotes += [QuoteRow(awaited_id, node.id) for awaited_id in awaited_ids]
        row = NodeRow(
            id=node.id,
            study_id=self._study.id,
            key=node.key,
            kind=node.kind,
            shape_id=shape_id,
            parent_id=node.parent.id if node.parent else None,
            quotes=quoted_ids or None,
            prompt_id=self._prompt_id(node.prompt),
            preamble_id=self._prompt_id(node.preamble) if node.preamble else None,
            detailed=node.prompt.detail is not None,
            turn=node.turn,
            odds=node.certainty,
            steps=node.steps,
            fixed=node.fixed,
            replies=node.replies,
            carried=node.carried,
            stored=0 if node.replicates_before else node.listed,
            replicates=node.replicates,
            uses=node.uses,
            height=node.height,
            heirs=node.later_turns,
            gate_id=node.gate.id if node.gate else None,
            depth=node.depth,
            after_loop=node.after_loop,
            replaced_id=replaced_id,
        )
        self._rows.nodes.append(row)

    def _prompt_id(self, prompt: Prompt[CallSpec | Preamble]) -> int:
        if prompt.key not in self._prompt_ids:
            if len(self._prompt_ids) > _KEPT_PROMPTS:
                self._prompt_ids.clear()
            prompt_id = self._prompt_ids[prompt.key] = next(self._rows.prompt_ids)
            self._rows.prompts.append(PromptRow(prompt_id, prompt.text, prompt.detail))
        return self._prompt_ids[prompt.key]

    def _add_calls(self, node: Node, call_ids: Sequence[int], shape_id: int | None, state: CallState) -> None:
        """Add these calls of a node. Those that a pilot holds back are marked unwanted at the end."""
        turn = node.turn if node.prompt.spec.is_turn else 0
        shuffle = self._shuffles[node]
        lane_id = None
        if shape_id is not None:
            lane_id = self._shapes.lane_of[shape_id]
            self._tx.tally[shape_id, turn, state] += len(call_ids)
        rows = self._rows.calls
        first, stored_state = ids.call(node.id, 0), str(state)
        for call_id in call_ids:
            replicate = call_id - first
            rank = ids.rank(replicate, shuffle)
            rows.append(CallRow(call_id, node.id, replicate, lane_id, shape_id, turn, rank, stored_state))
            if len(rows) >= _WAITING_CALL_ROWS:
                self._rows.insert()

    def _add_imported(self, node: Node, turn: ImportedContext, new: Sequence[int]) -> None:
        """Add the calls of an imported turn, already answered."""
        self._add_calls(node, new, None, CallState.DONE if turn.reply.strip() else CallState.SILENT)
        for call_id in new:
            size, thought, tool_calls = size_of(turn.reply), turn.reasoning, turn.tool_calls
            reply = NewReply(call_id, 0, None, turn.finish, turn.reply, size, reasoning=thought, tool_calls=tool_calls)
            self._rows.replies.append(reply)

    def _update_nodes(self, kept: list[Node], known: Mapping[bytes, KnownNode]) -> None:
        """Store what this revision wants of the nodes that the study had already."""
        wanted = {}
        for node in kept:
            stored = max(known[node.key].stored, 0 if node.replicates_before else node.listed)
            wanted[node.id] = (stored, node.replicates, node.uses, node.height, node.later_turns)
        alike = defaultdict(list)
        for node_id, values in wanted.items():
            alike[values].append(node_id)
        names = ("stored", "replicates", "uses", "height", "heirs")
        changes = [(node_ids, dict(zip(names, values, strict=True))) for values, node_ids in alike.items()]
        self._tx.change_each(_update_of_nodes, changes)

    def _add_cells(self, cells: list[Cell]) -> None:
        for cell in cells:  # All get their ids first, since a comparison names another cell.
            cell.id = next(self._rows.cell_ids)
            self.conversations += cell.replicates
            levels = cell.factors | cell.drawn if cell.drawn else cell.factors
            replicates = (cell.replicates, cell.replicates_before)
            row = CellRow(cell.id, self._study.id, self.number, cell.name, cell.model, levels, *replicates)
            self._rows.cells.append(row)
        for cell in cells:
            self._add_places(cell)

    def _add_places(self, cell: Cell) -> None:
        for position, place in enumerate(cell.places):
            if place.other and not place.other.replicates:
                continue
            row = PlaceRow(
                cell_id=cell.id,
                position=position,
                kind=place.kind,
                name=place.name,
                turn=place.turn,
                node_id=place.node.id,
                shared=place.node.uses > 1,
                judge=place.judge,
                repeat=place.repeat,
                wording=place.wording,
                other_cell_id=place.other.id if place.other else None,
            )
            self._rows.places.append(row)

    def _change_lane(self, node_ids: list[int], shape_id: int) -> None:
        """Move nodes and their calls to a shape in another lane. An edit to `batch` does this, and changes no key."""
        tx = self._tx
        tx.run(update(nodes).where(tx.among(nodes.c.id, node_ids)).values(shape_id=shape_id))
        of_node = calls.c.id.between(bindparam("low"), bindparam("high"))
        ranges = [{"low": ids.call(node_id, 0), "high": ids.call(node_id + 1, 0) - 1} for node_id in node_ids]
        tx.run(update(calls).where(of_node).values(shape_id=shape_id, lane_id=self._shapes.lane_of[shape_id]), ranges)

    def _mark_wanted(self) -> None:
        """Mark as wanted just those calls whose replicate their node now wants."""
        tx, of_study = self._tx, calls.c.id.between(*ids.calls(self._study.id))
        if self._has_draws:
            tx.run(update(calls).where(of_study, calls.c.wanted).values(wanted=False))
            for start in range(0, len(self._wanted_calls), _CHUNK):
                chosen = tx.among(calls.c.id, self._wanted_calls[start : start + _CHUNK])
                tx.run(update(calls).where(chosen).values(wanted=True))
        else:
            replicates = select(nodes.c.replicates).where(nodes.c.id == calls.c.node_id).scalar_subquery()
            is_wrong = calls.c.wanted != (calls.c.replicate <= replicates)
            tx.run(update(calls).where(of_study, is_wrong).values(wanted=~calls.c.wanted))
        transitions.recount(self._tx, self._study.id)


def _update_of_nodes(among: Among) -> Update:
    return update(nodes).where(among(nodes.c.id))


def _links_between_arms(listed: list[Node], added: Container[bytes]) -> set[QuoteRow]:
    """The new rows by which arms' verdicts that ask the same wait for each other."""
    return {
        QuoteRow(other.id, node.id)
        for node in listed
        for other in node.other_arms
        if node.key in added or other.key in added
    }


def _beyond(node: Node, node_id: int, stored: int) -> range:
    """The calls that a node lists, less those of the first `stored` replicates."""
    return ids.of_replicates(node_id, node.replicates_before, node.listed)[max(stored - node.replicates_before, 0) :]


def _perhaps_stored(listed: list[Node], known: Mapping[bytes, KnownNode]) -> Iterator[int]:
    """The calls of known nodes that the store is not sure to have."""
    for node in listed if known else ():
        if before := known.get(node.key):
            yield from _beyond(node, before.id, before.stored)


def _movable(node: Node, new: Sequence[int], known: Mapping[bytes, KnownNode], existing: set[int]) -> Sequence[int]:
    """Those of a node's new, waiting calls that must be looked at now: each needs no call, or one that was there.

    One that needs only new calls is looked at when those settle.
    """
    if not node.needs or any(need.kind in IMPORTED_KINDS for need in node.needs):  # Those are answered from the start.
        return new
    needs = [known[need.key] for need in (*node.needs, *node.exits) if need.key in known] if known else []
    if not needs:
        return ()
    return [
        call_id
        for call_id in new
        if any(ids.replicate_of(call_id) <= need.stored or ids.beside(call_id, need.id) in existing for need in needs)
    ]
