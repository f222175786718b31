"""Beginning each conversation with its transcript, in a grid that has `transcripts`."""

from collections import defaultdict
from collections.abc import Iterator

from batchkit.domain.calls.imported import Imported, ImportedContext
from batchkit.domain.calls.preamble import Preamble
from batchkit.grid.compile.graph import Node, Prompt, digest
from batchkit.grid.compile.paths import PlannedTurn, ScriptPath
from batchkit.grid.importing.conversations import SCRIPTED
from batchkit.grid.importing.imports import Rows
from batchkit.grid.schema.grid import Grid
from batchkit.grid.schema.models import Model
from batchkit.grid.schema.transcripts import IMPORTED_TURN, SOURCE


class ImportedTurns:
    def __init__(self, grid: Grid, rows: Rows) -> None:
        self._grid, self._rows = grid, rows
        self._models = {model.label: model for model in grid.models}
        self._partners: dict[bytes, list[str]] = defaultdict(list)  # Levels by their pairing, if models are compared.
        self._given: set[tuple[object, ...]] = set()
        compared = {factor for comparison in grid.comparisons.values() for factor in comparison.among}
        if grid.only_imports and "model" in compared and SOURCE not in compared:
            for level, entry in sorted(rows.entries.items(), key=lambda item: (item[1].model, item[1].identity)):
                self._partners[entry.pairing].append(level)

    def identity(self, factors: dict[str, str]) -> dict[str, str]:
        """A cell's levels as keys see them. A row's name may change when the file is extended, so it is not used."""
        return factors | {SOURCE: self._rows.entries[factors[SOURCE]].identity}

    def pairing(self, level: str) -> str:
        return self._rows.entries[level].pairing.hex()

    def own_cells(self, factors: dict[str, str]) -> Iterator[tuple[Model, dict[str, str]]]:
        """A row under the model that it names. Rows that are compared all come with the first of them."""
        levels = [factors[SOURCE]]
        if self._partners:
            pairing = self._rows.entries[factors[SOURCE]].pairing
            group = (pairing, *(level for name, level in factors.items() if name != SOURCE))
            levels = [] if group in self._given else self._partners[pairing]
            self._given.add(group)
        for level in levels:
            yield self._models[self._rows.entries[level].model], factors | {SOURCE: level}

    def begin(self, path: ScriptPath, signature: bytes, nodes: dict[bytes, Node]) -> None:
        """Put its transcript on an empty path, and the nodes in `nodes`. `signature` is of the model's parameters."""
        conversation = self._rows.conversation(path.factors[SOURCE])
        if conversation.system:
            own = path.preamble.spec if path.preamble else Preamble()
            text = "\n\n".join(filter(None, (conversation.system, own.text)))
            path.preamble = Prompt(Preamble(text, own.tools, own.tool_rounds))
        key = digest(signature, path.preamble.key if path.preamble else b"")
        parent = None
        for number, turn in enumerate(conversation.turns, 1):
            prompt = Prompt(turn if self._grid.only_imports else _as_context(turn))
            key = digest(prompt.spec.kind.encode(), path.identity, key, prompt.key)
            while key in nodes:  # The same model, listed twice.
                key = digest(b"twin", key)
            parent = nodes[key] = Node((), key, prompt.spec.kind, prompt, None, path.preamble, parent, (), number)
            path.turns.append(PlannedTurn(IMPORTED_TURN, parent, {}, (("transcripts", "params"), {})))


def _as_context(turn: ImportedContext) -> ImportedContext:
    """A turn as part of a conversation that another model continues, whose reply it is not."""
    if not isinstance(turn, Imported):
        return turn
    return ImportedContext.of(turn.messages, SCRIPTED if turn.finish == "stop" else turn.finish)
