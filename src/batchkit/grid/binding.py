"""Rendering templates for a cell. What reads a reply is bound instead: stored with its inputs, to render later."""

import re
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from batchkit.errors import Mistake
from batchkit.grid.design import Design
from batchkit.grid.measures import Measure
from batchkit.grid.source import Where
from batchkit.grid.subjects import Model
from batchkit.grid.templates import EARLIER, Compiled, Kind, MissingValue, TemplateMistake, compiled
from batchkit.grid.values import ITSELF, Level, freeze
from batchkit.jsonio import Json, dumps

Context = dict[str, Any]
Resolve = Callable[[Where, str, str], Any]  # (where, "replies" or "measures", name) to a reference, or None.
Parts = list[str | Json]  # Literal text and bound templates, in order.

# Stands for a variable that cannot be rendered until it is used. No input can hold it, since it is random.
_MARK = f"\0{secrets.randbits(64):020d}:"
_MARKED = re.compile(f"{_MARK}(\\d+)\0")


class _NeedsReply(Exception):
    pass


class _NotYet:
    def __getattr__(self, name: str) -> Any:
        raise _NeedsReply


_NOT_YET = dict.fromkeys(EARLIER, _NotYet())


class Binder:
    """Notes each mistake once for its place, and carries on, so that all are reported together."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.mistakes: dict[Where, Mistake] = {}
        self._no_branch = dict.fromkeys(design.branches)
        self._deferred: list[tuple[Where, str]] = []
        self._levels: dict[tuple[str, str], tuple[Level, bool]] = {}

    def note(self, where: Where, message: str) -> None:
        if where not in self.mistakes:
            self.mistakes[where] = self.design.source.mistake(where, message)

    def context(self, model: Model, factors: Mapping[str, str]) -> Context:
        """The names that a cell's templates see."""
        context: Context = {}
        unfinished = []
        for name, level in (("model", model.label), *factors.items()):
            if name in self.design.tables:  # Text from a data file is never a template.
                context[name] = Level(level, self.design.tables[name][level])
                continue
            if (name, level) not in self._levels:
                self._levels[name, level] = self._level(name, level, model)
            context[name], marked = self._levels[name, level]
            if marked:
                unfinished.append(name)
        for _ in range(8 if unfinished else 0):  # Variables may refer to variables.
            before = [context[name] for name in unfinished]
            for name, level in zip(unfinished, before, strict=True):
                context[name] = Level(self.settle(str(level), context), self.settle(level.variables, context))
            after = (context[name] for name in unfinished)
            if all(a == b and a.variables == b.variables for a, b in zip(before, after, strict=True)):
                break
        return context

    def _level(self, name: str, level: str, model: Model) -> tuple[Level, bool]:
        count = len(self._deferred)
        if name == "model":
            where: Where = ("models", self.design.grid.models.index(model), "vars")
            made = Level(level, {"id": model.id} | self.mark(model.vars, where))
        else:
            variables = self.design.levels[name][level] if name in self.design.levels else {}
            made = Level(self.mark(level, ("factors", name)), self.mark(variables, ("factors", name, level)))
        return made, len(self._deferred) > count

    def mark(self, value: Any, where: Where) -> Any:
        """Variables from the grid file, with each template replaced by a marker."""
        if isinstance(value, dict):
            return {key: self.mark(item, (*where, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mark(item, (*where, index)) for index, item in enumerate(value)]
        template = self._compiled(value, where, "text") if isinstance(value, str) else None
        if template is None or template.literal:
            return value
        self._deferred.append((where, value))
        return f"{_MARK}{len(self._deferred) - 1}\0"

    def settle(self, value: Any, context: Context) -> Any:
        """`value`, with each marker replaced by its text if that can be rendered now."""
        if isinstance(value, dict):
            return {key: self.settle(item, context) for key, item in value.items()}
        if isinstance(value, list):
            return [self.settle(item, context) for item in value]
        if not (isinstance(value, str) and (marker := _MARKED.fullmatch(value))):
            return value
        template = compiled(self._deferred[int(marker[1])][1])
        if any(
            name not in context or _holds_marker(freeze(context[name], read)) for name, read in template.reads.items()
        ):
            return value
        try:
            return template(context)
        except TemplateMistake:
            return value  # The mistake is reported if the variable is used.

    def _compiled(self, source: str, where: Where, kind: Kind) -> Compiled | None:
        try:
            return compiled(source, kind)
        except TemplateMistake as error:
            self.note(where, str(error))
            return None

    def value(self, source: str, where: Where, context: Context, kind: Kind = "expression") -> Any:
        """What a template or expression gives now. None after a mistake."""
        try:
            # In a condition, a branch that this conversation never takes equals no level.
            return compiled(source, kind)(self._no_branch | context if kind == "expression" else context)
        except TemplateMistake as error:
            self.note(where, str(error))
            return None

    def holds(self, source: str | None, where: Where, context: Context) -> bool:
        return source is None or bool(self.value(source, where, context))

    def text(self, source: str, where: Where, context: Context, kind: Kind = "text") -> str:
        parts = self.expand(self.value(source, where, context, kind) or "", where, context, None)
        return "".join(map(str, parts))

    def parts(self, source: str, where: Where, context: Context, resolve: Resolve | None, depth: int = 0) -> Parts:
        """A turn's text, which may quote earlier replies."""
        result = self.early(source, where, context, resolve, "text")
        return [result] if isinstance(result, dict) else self.expand(result or "", where, context, resolve, depth)

    def expand(self, text: str, where: Where, context: Context, resolve: Resolve | None, depth: int = 0) -> Parts:
        """Text, with its markers rendered where they are used."""
        if _MARK not in text:
            return [text]
        parts: Parts = []
        for index, piece in enumerate(_MARKED.split(text)):
            if index % 2 == 0:
                parts.append(piece)
            elif depth > 8 or self.mistakes.get(self._deferred[int(piece)][0]):
                self.note(self._deferred[int(piece)][0], "this variable refers to itself")
            else:
                place, source = self._deferred[int(piece)]
                parts += self.parts(source, place, context, resolve, depth + 1)
        return parts

    def early(self, source: str, where: Where, context: Context, resolve: Resolve | None, kind: Kind) -> Any:
        """The result, if it can be had without a reply; otherwise the bound template, which is a dict."""
        template = self._compiled(source, where, kind)
        if template is None:
            return None
        if resolve is None or template.reads.keys().isdisjoint(EARLIER):
            result = self.value(source, where, context, kind)
        else:
            try:
                result = self.value(source, where, context | _NOT_YET, kind)
            except _NeedsReply:
                bound = self.bind(source, where, context, kind)
                for space in EARLIER:
                    found = {name: resolve(where, space, name) for name in sorted(template.reads.get(space) or ())}
                    bound[space] = {name: reference for name, reference in found.items() if reference is not None}
                return bound
        return bool(result) if kind == "expression" else result

    def bind(
        self, source: str, where: Where, context: Context, kind: Kind = "text", later: tuple[str, ...] = ()
    ) -> Json:
        """A template with just those values that it reads, so that editing others buys nothing again."""
        template = compiled(source, kind)
        names = self._no_branch | context if kind == "expression" else context
        frozen = {}
        for name, attributes in template.reads.items():
            if name in (*EARLIER, *later):
                continue
            if not template.guarded:
                for attribute in attributes or [ITSELF]:
                    try:
                        compiled(f"{name}[{attribute!r}]" if attribute else name, "expression")(names)
                    except MissingValue as error:
                        self.note(where, str(error))
            if name in names:
                frozen[name] = freeze(names[name], attributes)
        if _holds_marker(frozen):
            self.note(where, "this reads a reply, and also a variable that cannot be rendered before the study starts")
        return {"source": source, "context": frozen}

    def rule(self, name: str, measure: Measure, context: Context) -> Json:
        """A rule measure with its templates rendered, as `scoring.rules.apply` takes it."""
        kind = measure.kind
        where = ("measures", name, kind)
        if measure.number is not None:
            return {kind: [measure.number.min, measure.number.max]}
        if measure.python:
            return {kind: measure.python, "arguments": measure.arguments}
        if pattern := measure.match or measure.capture:
            rule: Json = {kind: self.text(pattern, where, context, "pattern")}
            try:
                re.compile(rule[kind])
            except (re.error, OverflowError, RecursionError) as error:
                self.note(where, f"not a valid regular expression: {error}")
            if measure.equals:
                rule["equals"] = self.text(measure.equals, ("measures", name, "equals"), context)
            return rule
        rule = {kind: self.words(measure.count or measure.choice or [], where, context)}
        if measure.unless_prompted:
            names = {"yes": True, "no": False} | context
            rule["unless_prompted"] = self.holds(measure.unless_prompted, ("measures", name, "unless_prompted"), names)
        return rule

    def words(self, sources: list[str], where: Where, context: Context) -> list[str]:
        return [word for source in sources if (word := self.text(source, where, context).strip())]


def _holds_marker(value: object) -> bool:
    return _MARK[1:].encode() in dumps(value)
