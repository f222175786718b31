"""Making the node of one turn, and adding it to a path."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from batchkit.domain.calls.gate import Gate
from batchkit.domain.calls.preamble import Tool
from batchkit.domain.calls.sides import Acted, Composed, Copied, Side, joined
from batchkit.domain.calls.templates import BoundTemplate, Earlier
from batchkit.domain.calls.turn import Scripted, ScriptedToolCall, Turn
from batchkit.expr.templates import Compiled, TemplateMistake
from batchkit.grid import limits
from batchkit.grid.compile.actors import ActorMaker
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.entries import ScriptEntry
from batchkit.grid.compile.graph import TOOL_OVERHEAD, Node, Prompt, Target, digest
from batchkit.grid.compile.mistakes import WorkLimit
from batchkit.grid.compile.paths import Conditions, PlannedTurn, Quotes, ScriptPath
from batchkit.grid.compile.references import References, copied, spec_of
from batchkit.grid.compile.renderer import quick_text
from batchkit.grid.compile.targets import Targets
from batchkit.grid.compile.variables import Context, is_pending
from batchkit.grid.loading.source import Where
from batchkit.grid.options import differ_at_once
from batchkit.grid.schema.turns import Borrowed, ByActor, ScriptedCall
from batchkit.jsonio import Json, dumps
from batchkit.providers.families import forms

_NO_KEY = bytes(16)
_NOTHING_EARLIER = Earlier({}, {})
_KEPT_PROMPTS = 10_000


class TurnMaker:
    """In each method, `elements` holds what each `each` around the turn has reached."""

    def __init__(self, binder: Binder, targets: Targets, references: References, work: WorkLimit) -> None:
        self._binder, self._targets, self._references, self._work = binder, targets, references, work
        self._grid, self._mistakes = binder.design.grid, binder.mistakes
        self.nodes: dict[bytes, Node] = {}  # Of the block under way, by key.
        self._plain_prompts: dict[str, Prompt[Turn]] = {}
        self._actors = ActorMaker(binder, targets, references)
        self._deferred_arguments: dict[Where, Any] = {}
        self._by_probability = {name for name, options in binder.design.options.items() if differ_at_once(options)}

    def add_plain(self, entry: ScriptEntry, path: ScriptPath, elements: Context) -> None:
        """As `add`, but quicker, for an entry that has a `plain_template` or says its elements, under no condition."""
        context = path.context | elements if elements else path.context
        prompt = entry.literal_prompt
        if prompt is None:
            template = entry.plain_template
            text = quick_text(template, context) if template else _ready_text(context[entry.given.element or ""])
            if not text:
                self.add(entry, path, elements, Conditions())
                return
            prompt = self._plain_prompts.get(text) or self._prompt(Turn(text), entry.where)
        self._append(path, entry, prompt, context, elements, ())

    def add(self, entry: ScriptEntry, path: ScriptPath, elements: Context, conditions: Conditions) -> None:
        """Add the turn that an entry describes."""
        given, where = entry.given, entry.where
        context = path.context | elements
        user: Side
        if isinstance(given.user, ByActor):
            message = self._added(self._actors.node(given.user, (*where, "user"), path, context, conditions), where)
            conditions = Conditions()  # They are the actor's, with which the turn is skipped.
            user, quotes = Acted(0, given.user.by), {message: 0}
        else:
            quotes = conditions.positions()
            user = self._user(given.user, entry, path, context, quotes)
        assistant = tool_call = None
        if given.assistant is not None:
            assistant = self._references.side(given.assistant, "assistant", where, path, context, quotes)
        if given.call:
            tool_call = self._tool_call(given.call, (*where, "call"), path, context)
        kind = Turn if assistant is None else Scripted
        prefill = self._binder.renderer.text(given.prefill, (*where, "prefill"), context) if given.prefill else ""
        schema = _closed(given.reply_schema)
        spec = kind(user, conditions.templates, tool_call, assistant, prefill if prefill.strip() else "", schema)
        self._add_spec(spec, where, path, entry, elements, quotes)

    def add_copy(self, original: PlannedTurn, entry: ScriptEntry, path: ScriptPath, conditions: Conditions) -> None:
        """Add an earlier turn again, as a `copy` entry asks."""
        quotes = conditions.positions()
        user = copied("user", original.node, path, quotes)
        before = spec_of(original.node)
        tool_call = before.tool_call
        if entry.given.regenerate:
            spec = Turn(user, conditions.templates, tool_call, prefill=before.prefill, schema=before.schema)
        else:
            spec = Scripted(user, conditions.templates, tool_call, copied("assistant", original.node, path, quotes))
        self._add_spec(spec, entry.where, path, original, original.elements, quotes)

    def add_gate(self, gate: Gate, path: ScriptPath, quotes: Quotes, where: Where) -> None:
        """End a pass of a loop with its check, behind which the path goes on."""
        is_as_before = path.gate and path.gate.prompt.spec == gate  # Most passes of a loop are, and are hashed once.
        prompt = path.gate.prompt if path.gate and is_as_before else Prompt(gate)
        parent = path.turns[-1].node if path.turns else None
        needed_keys = [need.key for need in (parent, *quotes, path.gate) if need]
        parts = (b"gate", path.identity, prompt.key, *needed_keys)
        node = Node(parts, digest(*parts), gate.kind, prompt, parent=parent, quotes=tuple(quotes), gate=path.gate)
        node.turn = len(path.turns)
        path.gate = self._added(node, where)

    def _added(self, node: Node, where: Where) -> Node:
        """Add a node to the block. The same request from the same model listed twice is still another sample."""
        while node.key in self.nodes:
            node.key = digest(b"twin", node.key)
            self._work.add(1, where)
        self.nodes[node.key] = node
        return node

    def _user(
        self, user: str | Borrowed | None, entry: ScriptEntry, path: ScriptPath, context: Context, quotes: Quotes
    ) -> Side:
        given, references = entry.given, self._references
        if user is not None:
            return references.side(user, "user", entry.where, path, context, quotes)
        element = context[given.element or ""]  # An `each` with no `user` says its elements.
        if not isinstance(element, str):
            message = "these elements are not text: name them with `as`, and give `user` or `turns`"
            self._mistakes.note(entry.where, message)
        return joined(self._binder.late.expand(str(element), context, references.finder(path, context, quotes)))

    def _tool_call(self, call: ScriptedCall, where: Where, path: ScriptPath, context: Context) -> ScriptedToolCall:
        renderer, variables = self._binder.renderer, self._binder.variables
        tool = path.preamble.spec.tool(call.tool) if path.preamble else None
        if tool is None and call.tool in self._grid.tools:
            self._mistakes.note(where, f"the tool `{call.tool}` is not offered in every conversation that calls it")
        if where not in self._deferred_arguments:
            self._deferred_arguments[where] = variables.defer(call.arguments, (*where, "arguments"))
        arguments = renderer.render_pending(variables.render_ready(self._deferred_arguments[where], context), context)
        if call.result:
            result = renderer.text(call.result, (*where, "result"), context)
        else:
            result = self._result(tool, arguments, where) if tool else ""
        return ScriptedToolCall(call.tool, dumps(arguments).decode(), result)

    def _result(self, tool: Tool, arguments: Json, where: Where) -> str:
        """What a tool answers to a scripted call."""
        if tool.function:
            self._mistakes.note(
                where, f"`{tool.name}` runs Python, which planning never does. Give this call a `result`"
            )
        try:
            return tool.template.render(arguments=arguments) if tool.template else tool.result
        except TemplateMistake as error:
            self._mistakes.note(where, f"`{tool.name}` has no result for these arguments: {error}")
            return ""

    def _add_spec(
        self,
        spec: Turn,
        where: Where,
        path: ScriptPath,
        origin: ScriptEntry | PlannedTurn,
        elements: Context,
        quotes: Quotes,
    ) -> None:
        quoted = tuple(quotes)
        is_conditional = bool(spec.when)
        for name, side in (("user", spec.user), ("assistant", spec.assistant)):
            if isinstance(side, Copied | Acted) and not quoted[side.position].is_sure_behind(path.gate):
                is_conditional = True
            elif isinstance(side, str) and not side.strip():
                self._note_empty(name, where, path)
        node = self._append(path, origin, self._prompt(spec, where), path.context | elements, elements, quoted)
        if is_conditional:
            node.certainty = "conditional"

    def _check_form(self, spec: Turn, target: Target, where: Where) -> None:
        model = target.model
        for key, reason in forms.objections(model.traits, target.shape.params, spec.schema, spec.prefill):
            self._mistakes.note((*where, key, model.id), f"{model.id} {reason}")

    def _note_empty(self, side: str, where: Where, path: ScriptPath) -> None:
        if self._binder.variables.have_mistakes():  # It may be empty only because of one of those.
            return
        levels = ", ".join(f"{name} = {level}" for name, level in path.factors.items())
        self._mistakes.note((*where, side), f"`{side}` comes out empty" + (f" for {levels}" if levels else ""))

    def _prompt(self, spec: Turn, where: Where) -> Prompt[Turn]:
        """The prompt of a spec. Short plain ones are kept, so that a text which recurs is hashed once."""
        if isinstance(spec.user, Acted) and spec == Turn(spec.user):
            return _acted_prompt(spec.user)
        prompt = Prompt(spec)
        if prompt.size >= limits.TURN_BYTES:
            self._work.add(prompt.size // limits.TURN_BYTES, where)
        elif prompt.detail is None:
            if len(self._plain_prompts) > _KEPT_PROMPTS:
                self._plain_prompts.clear()
            return self._plain_prompts.setdefault(prompt.text, prompt)
        return prompt

    def _noted(self, prompt: Prompt[Turn], entry: ScriptEntry, context: Context) -> Prompt[Turn]:
        """The prompt for a node to have while a stencil is made."""
        blanks = self._binder.blanks
        sides = {name: template for name, template in entry.templates.items() if blanks.reads_row(template)}
        if prompt.detail is None and sides:
            fill = partial(self._refilled_text, sides["user"], (*entry.where, "user"))
        else:
            fill = partial(self._refilled, prompt.spec, sides, entry.where)
        return blanks.noted(prompt, sides.values(), context, fill)

    def _refilled_text(self, user: Compiled, where: Where, context: Context) -> Prompt[Turn] | None:
        """As `_refilled`, but quicker, for a turn that is only a user's text."""
        text = quick_text(user, context) or self._side_like("", user, where, context)
        return Prompt(Turn(text)) if text else None

    def _refilled(self, like: Turn, sides: dict[str, Compiled], where: Where, context: Context) -> Prompt[Turn] | None:
        """The same turn, with these sides as they come out in another context."""
        made: dict[str, Any] = {
            name: self._side_like(getattr(like, name), template, (*where, name), context)
            for name, template in sides.items()
        }
        return Prompt(replace(like, **made)) if all(made.values()) else None

    def _side_like(self, like: Side, template: Compiled, where: Where, context: Context) -> Side | None:
        """A side in another context. None if it is empty there, or if it reads replies in only one of the two."""
        bound = like.pieces[0] if isinstance(like, Composed) else None
        earlier = bound.earlier if isinstance(bound, BoundTemplate) else None
        side = joined(self._binder.late.pieces(template.source, where, context, lambda *_: earlier or _NOTHING_EARLIER))
        if isinstance(side, str):
            return side if side.strip() and not earlier else None
        return side if earlier else None

    def _append(
        self,
        path: ScriptPath,
        origin: ScriptEntry | PlannedTurn,
        prompt: Prompt[Turn],
        context: Context,
        elements: Context,
        quotes: tuple[Node, ...],
    ) -> Node:
        """Make a turn's node, with the id and the parameters of `origin`, and put it at the end of the path."""
        turns, preamble, params = path.turns, path.preamble, origin.params
        parent = turns[-1].node if turns else None
        if self._binder.blanks.factor and isinstance(origin, ScriptEntry):
            prompt = self._noted(prompt, origin, context)
        if prompt.spec.assistant is None:
            spec, probabilities = prompt.spec, origin.id in self._by_probability
            target = self._targets.subject(path.model, params, context, path.has_tools, probabilities, spec.schema)
            if spec.schema or spec.prefill:
                self._check_form(spec, target, params[0][:-1])
            target_key = target.key
        else:
            # An opening turn is where two entries for one model part, so even a scripted one has their parameters.
            target = None
            target_key = _NO_KEY if parent else self._targets.signature(path.model)
        before = parent or preamble
        parts: tuple[bytes, ...] = (b"turn", path.identity, before.key if before else _NO_KEY, prompt.key, target_key)
        if quotes or path.gate:
            parts += tuple([need.key for need in (*quotes, path.gate) if need])
        node = Node(parts, digest(*parts), prompt.spec.kind, prompt, target, preamble, parent, quotes, len(turns) + 1)
        node.gate = path.gate
        self._added(node, params[0])
        if path.has_tools and target:
            node.steps += self._grid.tool_rounds
            if preamble and preamble.spec.computes_results:
                node.carried += self._grid.tool_rounds * self._grid.execution.tool_result_bytes
        if prompt.spec.schema:
            node.carried += TOOL_OVERHEAD
        turns.append(PlannedTurn(origin.id, node, elements, params))
        if node.turn > limits.TURNS:
            raise self._mistakes.fatal(params[0][:-1], f"a conversation is over the limit of {limits.TURNS:,} turns")
        return node


def _ready_text(element: object) -> str | None:
    """An element of an `each`, if it can be sent as it is."""
    return str(element) if isinstance(element, str) and element.strip() and not is_pending(element) else None


@lru_cache(maxsize=16)
def _acted_prompt(user: Acted) -> Prompt[Turn]:
    return Prompt(Turn(user))


def _closed(schema: Any) -> Any:
    """A schema whose objects, unless they say otherwise, need all their properties and take no others.

    Providers enforce only such a one.
    """
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    if schema.get("type") == "object" and isinstance(schema.get("properties"), dict):
        closed.setdefault("required", list(schema["properties"]))
        closed.setdefault("additionalProperties", False)
    return closed
