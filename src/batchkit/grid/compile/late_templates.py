"""Binding the templates that read replies: each is stored with its inputs from the cell, and rendered later."""

from collections.abc import Collection
from dataclasses import replace
from typing import Protocol

from batchkit.domain.calls.sides import Piece
from batchkit.domain.calls.templates import BoundTemplate, Earlier
from batchkit.expr.sandbox import NeedsReply, NotText, Unready, as_text
from batchkit.expr.templates import EARLIER, Compiled, Kind, TemplateMistake, compiled
from batchkit.expr.typed import typed_places
from batchkit.expr.values import ITSELF, freeze
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.renderer import Renderer
from batchkit.grid.compile.variables import Context, TemplateVariables, holds_pending
from batchkit.grid.loading.source import Where

_NO_REPLIES_YET = dict.fromkeys(EARLIER, Unready())
_TOO_LATE = "this reads a reply, and also a variable that cannot be rendered before the study starts"


class FindEarlier(Protocol):
    def __call__(self, template: Compiled, where: Where, /) -> Earlier:
        """The turns that a template means by each `replies.NAME` and `measures.NAME`."""


class LateTemplates:
    def __init__(self, mistakes: Mistakes, variables: TemplateVariables, renderer: Renderer) -> None:
        self._mistakes, self._variables, self._renderer = mistakes, variables, renderer

    def condition(self, source: str, where: Where, context: Context, find: FindEarlier) -> bool | BoundTemplate:
        """Whether a turn's `when` holds, or the bound condition if that depends on a reply."""
        template = self._mistakes.compiled(source, where, "expression")
        if template is None:
            return False
        if template.reads.keys().isdisjoint(EARLIER):
            return self._renderer.holds(source, where, context)
        result = self._now_or_bound(template, where, context, find)
        return result if isinstance(result, BoundTemplate) else bool(result)

    def pieces(self, source: str, where: Where, context: Context, find: FindEarlier) -> list[Piece]:
        """A turn's text, in pieces: text where it is known, and bound templates where it reads replies."""
        piece = self._piece(source, where, context, find)
        return self.expand(piece, context, find) if isinstance(piece, str) else [piece]

    def expand(self, text: str, context: Context, find: FindEarlier) -> list[Piece]:
        """As `pieces`, for a text that is no template but may hold pending variables."""
        return self._variables.expand(text, lambda source, where: self._piece(source, where, context, find))

    def _piece(self, source: str, where: Where, context: Context, find: FindEarlier) -> Piece:
        template = self._mistakes.compiled(source, where)
        if template is None:
            return ""
        if template.reads.keys().isdisjoint(EARLIER):
            result = self._renderer.value(source, where, context, "text")
        else:
            result = self._now_or_bound(template, where, context, find)
        return result if isinstance(result, str | BoundTemplate) else ""

    def _now_or_bound(self, template: Compiled, where: Where, context: Context, find: FindEarlier) -> object:
        """A template's result, if in this cell it reaches no reply after all. Otherwise the bound template."""

        def attempt() -> object:
            try:
                result = self._renderer.value(template.source, where, context | _NO_REPLIES_YET, template.kind)
            except NeedsReply:
                return self.bind(template.source, where, context, template.kind)
            return bool(result) if template.kind == "expression" else result

        names = (*template.reads, *template.local)
        result = self._renderer.cached((where, template.source), names, context, attempt)
        return replace(result, earlier=find(template, where)) if isinstance(result, BoundTemplate) else result

    def bind(
        self, source: str, where: Where, context: Context, kind: Kind = "text", left_open: Collection[str] = ()
    ) -> BoundTemplate:
        """A template with just those values that it reads, so that editing others buys nothing again."""
        template = self._mistakes.compiled(source, where, kind) or compiled("")
        context = self._variables.ready_for(template, context)
        if kind == "expression":
            context = self._renderer.with_branches(context)
        frozen = {name: freeze(context[name], None) for name in template.local if name in context}
        for name, attributes in template.reads.items():
            if name in EARLIER or name in left_open:
                continue
            if name in context:
                frozen[name] = freeze(context[name], attributes)
            if not template.guarded:
                self._require(name, attributes, where, context)
        if self._variables.deferred and holds_pending(frozen):
            self._mistakes.note(where, _TOO_LATE)
        for value in template.printed_values({name: context[name] for name in frozen}):
            try:
                as_text(value)
            except NotText as error:  # Now, before money is spent.
                self._mistakes.note(where, str(error))
        if "tojson" in template.source:  # Nothing else can tell the number 1 from the text `1`.
            for own in frozen.values():
                if places := typed_places(own):
                    own["typed"] = places
        return BoundTemplate(template.source, frozen)

    def _require(self, name: str, attributes: set[str] | None, where: Where, context: Context) -> None:
        """Note now, before money is spent, the mistake that reading these attributes would give later."""
        for attribute in sorted(attributes or [ITSELF]):
            if name in context and (attribute == ITSELF or attribute in getattr(context[name], "variables", ())):
                continue
            expression = name if attribute == ITSELF else f"{name}[{attribute!r}]"
            try:
                compiled(expression, "expression")(context)
            except TemplateMistake as error:
                self._mistakes.note(where, str(error))
