"""Following a script for one model and one combination of factors, forking at each branch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from batchkit.errors import GridError
from batchkit.grid import limits
from batchkit.grid.binding import Binder, Context, Parts
from batchkit.grid.graph import Node, Prompt, digest
from batchkit.grid.source import Where
from batchkit.grid.subjects import Model
from batchkit.grid.targets import Targets
from batchkit.grid.turns import Borrowed, ScriptedCall, Turn
from batchkit.grid.values import Level, wrap
from batchkit.jsonio import Json, canonical, dumps

_INDEXED = re.compile(r"(.*)\[(\d+)\]")


class Said(NamedTuple):
    """A turn of a conversation."""

    id: str | None
    node: Node
    elements: Context  # What the `each` around it had reached.


@dataclass(slots=True)
class Path:
    """A conversation so far."""

    model: Model
    factors: dict[str, str]
    context: Context
    preamble: Prompt | None
    identity: bytes = b""
    turns: list[Said] = field(default_factory=list)
    forgotten: tuple[Said, ...] = ()  # The turns before the last `restart`, which can still be copied.


class Guard(NamedTuple):
    """A `when` that reads replies, with the nodes that its references index."""

    bound: tuple[Json, ...] = ()
    quotes: tuple[Node, ...] = ()


def named(turns: list[Said] | tuple[Said, ...], name: str) -> list[Said]:
    """`jab` names every turn with that id, and `jab[2]` the second of them."""
    if indexed := _INDEXED.fullmatch(name):
        return [said for said in turns if said.id == indexed[1]][int(indexed[2]) - 1 : int(indexed[2])]
    return [said for said in turns if said.id == name]


class Script:
    def __init__(self, binder: Binder, targets: Targets, existing: Mapping[str, str]) -> None:
        self.binder, self.targets, self.existing = binder, targets, existing
        self.grid = binder.design.grid
        self.nodes: dict[bytes, Node] = {}  # Of the block under way.
        self.work = 0
        self.reached: dict[tuple[Where, str], bool] = {}  # Whether a reference found its turn in any conversation.
        self._arms: dict[str, list[Path]] = {}
        self._prompts: dict[str, Prompt] = {}
        self._marked: dict[Where, Any] = {}
        self._preamble: Prompt | None = None

    def conversations(self, model: Model, factors: dict[str, str]) -> list[Path]:
        if self._excluded(model, factors):
            return []
        context = self.binder.context(model, factors)
        path = Path(model, factors, context, self._opening(context), self._identity(model, factors))
        self._arms = {}
        return self._run(self.grid.turns, ("turns",), [path], {}, Guard())

    def _excluded(self, model: Model, factors: dict[str, str]) -> bool:
        return any(
            all(
                model.label in levels or model.id in levels if name == "model" else factors.get(name) in levels
                for name, levels in rule.items()
            )
            for rule in self.grid.exclude
        )

    def _identity(self, model: Model, factors: dict[str, str]) -> bytes:
        """What makes a sample its own. A level that stored data belongs to is left out, as it was then."""
        kept = {name: level for name, level in factors.items() if self.existing.get(name) != level}
        return digest(canonical([model.id, kept]))

    def _opening(self, context: Context) -> Prompt | None:
        text = self.binder.text(self.grid.system, ("system",), context) if self.grid.system else ""
        tools = [
            {
                "name": name,
                "description": self.binder.text(tool.description, ("tools", name, "description"), context),
                "parameters": tool.parameters,
                "result": self.binder.text(tool.result, ("tools", name, "result"), context),
            }
            for name, tool in self.grid.tools.items()
            if self.binder.holds(tool.when, ("tools", name, "when"), context)
        ]
        if not (text.strip() or tools):
            return None
        detail = {"tools": tools, "rounds": self.grid.tool_rounds} if tools else None
        if not (self._preamble and self._preamble.text == text and self._preamble.detail == detail):
            self._preamble = Prompt(text if text.strip() else "", detail)
        return self._preamble

    def _run(self, turns: list[Turn], base: Where, paths: list[Path], elements: Context, guard: Guard) -> list[Path]:
        for index, turn in enumerate(turns):
            where = (*base, index)
            step = self._item if turn.each is None else self._each
            paths = [after for path in paths for after in step(turn, where, path, elements, guard)]
        return paths

    def _each(self, turn: Turn, where: Where, path: Path, elements: Context, guard: Guard) -> list[Path]:
        context = path.context | elements
        if isinstance(turn.each, str):
            values = self.binder.value(turn.each, (*where, "each"), context)
        else:
            values = self._variables(turn.each, (*where, "each"), context)
        if not isinstance(values, list | tuple):
            self.binder.note((*where, "each"), f"`{turn.each}` is not a list")
            return [path]
        paths = [path]
        for value in values:
            inner = elements | {turn.element or "": wrap(value)}
            paths = [after for path in paths for after in self._item(turn, where, path, inner, guard)]
        return paths

    def _variables(self, value: Any, where: Where, context: Context) -> Any:
        if where not in self._marked:
            self._marked[where] = self.binder.mark(value, where)
        return self.binder.settle(self._marked[where], context)

    def _item(self, turn: Turn, where: Where, path: Path, elements: Context, guard: Guard) -> list[Path]:
        self.spend(1, where)
        context = path.context | elements if elements else path.context
        if turn.when is not None:
            quotes = list(guard.quotes)
            resolve = self._resolver(path, context, quotes)
            condition = self.binder.early(turn.when, (*where, "when"), context, resolve, "expression")
            if not condition:
                return [path]
            if isinstance(condition, dict):
                guard = Guard((*guard.bound, condition), tuple(quotes))
        if turn.turns is not None:
            return self._run(turn.turns, (*where, "turns"), [path], elements, guard)
        if turn.branch:
            return self._branch(turn, turn.branch, where, path, elements, guard)
        if turn.restart:
            if guard.bound:
                self.binder.note(where, "`restart` cannot depend on a reply")
            path.forgotten, path.turns = tuple(path.turns) or path.forgotten, []
        elif turn.copies:
            for said in [s for name in turn.copies for s in self._sources(name, turn.arm, where, path, context)]:
                self._say(turn, where, path, said.elements, guard, said)
        else:
            self._say(turn, where, path, elements, guard, None)
        return [path]

    def spend(self, work: int, where: Where) -> None:
        self.work += work
        if self.work > limits.BLOCK_TURNS:
            message = f"one combination of factors expands to more than {limits.BLOCK_TURNS:,} turns"
            raise GridError([self.binder.design.source.mistake(where, message)])

    def _branch(self, turn: Turn, name: str, where: Where, path: Path, elements: Context, guard: Guard) -> list[Path]:
        if name in path.factors:
            self.binder.note((*where, "branch"), f"this conversation has already branched on `{name}`")
            return [path]
        paths = []
        for arm, turns in (turn.arms or {}).items():
            factors = path.factors | {name: arm}
            if self._excluded(path.model, factors):
                continue
            self.spend(1 + len(path.turns) // 8, where)
            context, identity = path.context | {name: Level(arm, {})}, self._identity(path.model, factors)
            fork = replace(path, factors=factors, context=context, identity=identity, turns=list(path.turns))
            ends = self._run(turns, (*where, "arms", arm), [fork], elements, guard)
            self._arms.setdefault(arm, []).extend(replace(end, turns=list(end.turns)) for end in ends)
            paths += ends
        return paths

    def _sources(self, name: str, arm: str | None, where: Where, path: Path, context: Context) -> list[Said]:
        """The turns that a `copy` names."""
        name = self.binder.text(name, (*where, "copy"), context)
        if arm is None:
            found = [named(path.forgotten, name) or named(path.turns, name)]
        else:
            arm = self.binder.text(arm, (*where, "from"), context)
            ends = [end for end in self._arms.get(arm, []) if named(end.turns, name)] or self._arms.get(arm, [])
            if not ends:
                self.binder.note(where, f"the arm `{arm}` must come before this one, and not be excluded")
                return []
            # Under an outer branch the arm exists several times: take the one on this conversation's side.
            shared = [len(end.factors.items() & path.factors.items()) for end in ends]
            found = [named(end.turns, name) for end, count in zip(ends, shared, strict=True) if count == max(shared)]
        if not found[0]:
            self.binder.note(where, f"no turn `{name}` comes before this" + (f" in the arm `{arm}`" if arm else ""))
        elif any([s.node for s in other] != [s.node for s in found[0]] for other in found):
            self.binder.note(where, f"`{name}` is a different turn in each inner arm of `{arm}`; name one of those")
        return found[0]

    def _resolver(self, path: Path, context: Context, quotes: list[Node]) -> Any:
        def resolve(where: Where, space: str, name: str) -> Any:
            turns = path.turns or list(path.forgotten)
            plain, bracket, index = name.partition("[")
            measure = self.grid.measures.get(plain) if space == "measures" else None
            if space == "replies":
                found = named(turns, name) or named(path.forgotten, name)
            elif measure is None:
                found = []
            else:
                of = named(turns, measure.of) if measure.of else [s for s in turns if s.node.kind == "turn"]
                found = of[int(index[:-1]) - 1 : int(index[:-1])] if bracket else of
            key = (where, f"{space}.{name}")
            self.reached[key] = self.reached.get(key, False) or bool(found)
            if not found or (measure and not self.binder.holds(measure.when, ("measures", plain, "when"), context)):
                return None
            position = _position(quotes, found[-1].node)
            return [position, self.binder.rule(plain, measure, context)] if measure else position

        return resolve

    def _side(self, side: str | Borrowed, where: Where, path: Path, context: Context, quotes: list[Node]) -> Any:
        """One side of a turn: its text, or how to make it once the replies that it needs are in."""
        if isinstance(side, str):
            return _joined(self.binder.parts(side, where, context, self._resolver(path, context, quotes)))
        found = self._sources(side.source, side.arm, where, path, context)
        if len(found) > 1:
            self.binder.note(where, f"`{side.source}` names {len(found)} turns; pick one, as in `{side.source}[1]`")
        return _copied(str(where[-1]), found[0].node, quotes) if found else "?"

    def _say(self, turn: Turn, where: Where, path: Path, elements: Context, guard: Guard, copy: Said | None) -> None:
        context = path.context | elements if elements else path.context
        quotes = list(guard.quotes)
        detail: Json = {"when": list(guard.bound)} if guard.bound else {}
        user: str | Json | Parts
        if copy:
            user = _copied("user", copy.node, quotes)
            if not turn.regenerate:
                detail["assistant"] = _copied("assistant", copy.node, quotes)
            if call := (copy.node.prompt.detail or {}).get("call"):
                detail["call"] = call
        elif turn.user is None:
            element = elements[turn.element or ""]
            if not isinstance(element, str):
                self.binder.note(where, "these elements are not text: name them with `as`, and give `user` or `turns`")
            user = _joined(self.binder.expand(str(element), where, context, self._resolver(path, context, quotes)))
        else:
            user = self._side(turn.user, (*where, "user"), path, context, quotes)
        if turn.assistant is not None:
            detail["assistant"] = self._side(turn.assistant, (*where, "assistant"), path, context, quotes)
        if turn.call:
            detail["call"] = self._call(turn.call, (*where, "call"), path, context)
        for side, text in (("user", user), ("assistant", detail.get("assistant"))):
            if isinstance(text, str) and not text.strip():
                levels = ", ".join(f"{name} = {level}" for name, level in path.factors.items())
                self.binder.note((*where, side), f"`{side}` comes out empty" + (f" for {levels}" if levels else ""))
        if not isinstance(user, str):
            detail["user"], user = user, ""
        node = self._node(turn, where, path, context, self._prompt(user, detail), tuple(quotes))
        copied = [side for side in (detail.get("user"), detail.get("assistant")) if isinstance(side, dict)]
        if guard.bound or any(quotes[side["copy"]].odds != "sure" for side in copied):
            node.odds = "conditional"
        path.turns.append(Said(copy.id if copy else turn.id, node, elements))
        if len(path.turns) > limits.TURNS:
            message = f"a conversation has more than {limits.TURNS:,} turns"
            raise GridError([self.binder.design.source.mistake(where, message)])

    def _prompt(self, text: str, detail: Json) -> Prompt:
        if detail:
            return Prompt(text, detail)
        if text not in self._prompts:
            if len(self._prompts) > 10_000:
                self._prompts.clear()
            self._prompts[text] = Prompt(text)
        return self._prompts[text]

    def _call(self, call: ScriptedCall, where: Where, path: Path, context: Context) -> Json:
        tools = (path.preamble.detail or {}).get("tools", []) if path.preamble else []
        result = next((tool["result"] for tool in tools if tool["name"] == call.tool), None)
        if result is None:
            self.binder.note(where, f"the tool `{call.tool}` is not offered in every conversation that calls it")
        if call.result:
            result = self.binder.text(call.result, (*where, "result"), context)
        arguments = self._variables(call.arguments, (*where, "arguments"), context)
        self.binder.expand("".join(_strings(arguments)), where, context, None)  # Reports what did not render.
        return {"name": call.tool, "arguments": dumps(arguments).decode(), "result": result}

    def _node(
        self, turn: Turn, where: Where, path: Path, context: Context, prompt: Prompt, quotes: tuple[Node, ...]
    ) -> Node:
        parent = path.turns[-1].node if path.turns else None
        tools = bool(path.preamble and path.preamble.detail)
        if prompt.detail and "assistant" in prompt.detail:
            target, asked = None, digest(canonical(path.model.params))
        else:
            target = self.targets.subject(path.model, ((*where, "params"), turn.params), context, tools=tools)
            asked = target.key
        start = parent.key if parent else path.preamble.key if path.preamble else bytes(16)
        key = digest(b"turn", path.identity, start, prompt.key, asked, *[quote.key for quote in quotes])
        while key in self.nodes:  # The same model listed twice: its samples are still independent.
            key = digest(b"twin", key)
        node = Node(key, "turn" if target else "scripted", prompt, target, path.preamble, parent, quotes)
        node.turn = len(path.turns) + 1
        node.steps = 1 + self.grid.tool_rounds if tools and target else 1
        self.nodes[key] = node
        return node


def _position(quotes: list[Node], node: Node) -> int:
    if node not in quotes:
        quotes.append(node)
    return quotes.index(node)


def _copied(side: str, node: Node, quotes: list[Node]) -> str | Json:
    """The text itself where it is known and sure to be said; otherwise a reference to the turn."""
    detail = node.prompt.detail or {}
    text = detail.get(side, node.prompt.text if side == "user" else None)
    return text if isinstance(text, str) and node.odds == "sure" else {"copy": _position(quotes, node)}


def _joined(parts: Parts) -> str | Parts:
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return parts if any(isinstance(part, dict) for part in parts) else "".join(map(str, parts))


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _strings(item)]
    return [value] if isinstance(value, str) else []
