"""Making the node of an actor's message."""

from dataclasses import replace
from functools import lru_cache, partial

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.sides import Side, joined
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.graph import Node, Prompt, digest
from batchkit.grid.compile.paths import Conditions, ScriptPath
from batchkit.grid.compile.references import References
from batchkit.grid.compile.targets import Targets
from batchkit.grid.compile.variables import Context
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.turns import ByActor


class ActorMaker:
    def __init__(self, binder: Binder, targets: Targets, references: References) -> None:
        self._binder, self._targets, self._references = binder, targets, references

    def node(self, given: ByActor, where: Where, path: ScriptPath, context: Context, conditions: Conditions) -> Node:
        """The message that would come next on a path. The caller adds it to the block."""
        quotes = conditions.positions()
        follows = quotes.setdefault(path.turns[-1].node, len(quotes)) if path.turns else None
        system = self._system(given.by, context)
        instruction: Side = ""
        if given.prompt:
            find = self._references.finder(path, context, quotes)
            instruction = joined(self._binder.late.pieces(given.prompt, (*where, "prompt"), context, find))
        if isinstance(instruction, str):
            instruction = instruction.strip()
        if isinstance(instruction, str) and not conditions.templates:
            prompt = _plain_prompt(system, instruction, follows)
        else:
            prompt = Prompt(Actor(system, instruction, follows, conditions.templates))
        if self._binder.blanks.factor:
            source = self._binder.design.grid.actors[given.by].system
            template = self._binder.mistakes.compiled(source, ("actors", given.by, "system"))
            fill = partial(self._refilled, given.by, prompt.spec)
            prompt = self._binder.blanks.noted(prompt, [template], context, fill)

        target = self._targets.actor(given.by, path.model, context)
        # A message that opens the conversation follows no turn that would tell two entries for one model apart.
        subject = b"" if quotes else self._targets.signature(path.model)
        needed_keys = [need.key for need in (*quotes, path.gate) if need]
        parts = (b"actor", path.identity, prompt.key, target.key, subject, *needed_keys)
        node = Node(parts, digest(*parts), Actor.kind, prompt, target, quotes=tuple(quotes), gate=path.gate)
        node.turn = len(path.turns) + 1
        if conditions.templates:
            node.certainty = "conditional"
        return node

    def _refilled(self, name: str, spec: Actor, context: Context) -> Prompt[Actor]:
        return Prompt(replace(spec, system=self._system(name, context)))

    def _system(self, name: str, context: Context) -> str:
        source = self._binder.design.grid.actors[name].system
        text = self._binder.renderer.recurring_text(source, ("actors", name, "system"), context)
        return text if text.strip() else ""


@lru_cache(maxsize=16)
def _plain_prompt(system: str, instruction: str, follows: int | None) -> Prompt[Actor]:
    """The passes of a loop mostly have the same prompt, which is hashed once."""
    return Prompt(Actor(system, instruction, follows))
