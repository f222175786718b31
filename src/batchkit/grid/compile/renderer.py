"""Rendering the templates and conditions that read no reply. After a mistake, which is noted, the result is empty."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, TypeVar

from batchkit.expr.templates import Compiled, Kind, TemplateMistake, compiled
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.variables import Context, TemplateVariables, is_pending, reads_pending
from batchkit.grid.loading.source import Where

T = TypeVar("T")
_CACHED = 200
_NOT_RENDERED = "this works on a variable that cannot be rendered yet; such a variable can only be inserted as it is"


class Renderer:
    def __init__(self, branches: Iterable[str], mistakes: Mistakes, variables: TemplateVariables) -> None:
        self._mistakes, self._variables = mistakes, variables
        self._no_branch = dict.fromkeys(branches)
        self._cache: dict[tuple[Hashable, ...], tuple[Any, list[object]]] = {}

    def with_branches(self, context: Context) -> Context:
        """The context of an expression. There, a branch that this conversation never takes equals no level."""
        return self._no_branch | context

    def value(self, source: str, where: Where, context: Context, kind: Kind = "expression") -> Any:
        """What a template or an expression gives. Text may still hold variables that are pending."""
        try:
            template = compiled(source, kind)
            if template.literal:
                return source
            if self._variables.deferred and template.computed:
                context = self._variables.ready_for(template, context)
                if any(reads_pending(context.get(name), read) for name, read in template.computed.items()):
                    raise TemplateMistake(_NOT_RENDERED)
            return template(self.with_branches(context) if kind == "expression" else context)
        except TemplateMistake as error:
            self._mistakes.note(where, str(error))
            return None

    def elements(self, source: str, where: Where, context: Context) -> object:
        """What an `each` goes through. Its elements are rendered one by one, where they are used."""
        try:
            template = compiled(source, "expression")
            return template(self.with_branches(self._variables.ready_for(template, context)))
        except TemplateMistake as error:
            self._mistakes.note(where, str(error))
            return None

    def holds(self, source: str | None, where: Where, context: Context) -> bool:
        """Whether a condition is true. No condition is a true one."""
        if source is None:
            return True
        template = self._mistakes.compiled(source, where, "expression")
        names = template.reads if template else ()
        return self.cached((where, source), names, context, lambda: bool(self.value(source, where, context)))

    def text(self, source: str, where: Where, context: Context, kind: Kind = "text") -> str:
        """A template's whole text."""
        text: str = self.value(source, where, context, kind) or ""
        return self.render_pending(text, context) if is_pending(text) else text

    def recurring_text(self, source: str, where: Where, context: Context) -> str:
        """As `text`, for a template that many nodes of a cell use."""
        template = self._mistakes.compiled(source, where)
        names = (*template.reads, *template.local) if template else ()
        return self.cached((where, source), names, context, lambda: self.text(source, where, context))

    def words(self, sources: list[str], where: Where, context: Context) -> list[str]:
        """The text of each template, stripped. Those that come out empty are left out."""
        words = [self.text(source, where, context).strip() for source in sources]
        return [word for word in words if word]

    def render_pending(self, value: Any, context: Context) -> Any:
        """Plain data, with every variable in it rendered. One that cannot be is a mistake."""
        if isinstance(value, dict):
            return {key: self.render_pending(item, context) for key, item in value.items()}
        if isinstance(value, list):
            return [self.render_pending(item, context) for item in value]
        if isinstance(value, str) and is_pending(value):
            pieces = self._variables.expand(value, lambda source, at: self.value(source, at, context, "text") or "")
            return "".join(map(str, pieces))
        return value

    def cached(self, what: Hashable, names: Collection[str], context: Context, make: Callable[[], T]) -> T:
        """`make()`, or what it gave before for `what` when these names had the very same values."""
        if self._variables.deferred and not context.keys().isdisjoint(names):  # Such a variable may read any name.
            what, names = (what, *context), context
        values = list(map(context.get, names))
        key = (what, *map(id, values))
        known = self._cache.get(key)
        if known is None:
            if len(self._cache) > _CACHED:
                self._cache.clear()
            known = self._cache[key] = (make(), values)  # The values are held, so that their ids are not used again.
        result: T = known[0]
        return result


def quick_text(template: Compiled, context: Context) -> str | None:
    """The text of a template that only inserts values which are ready. None leaves it to `Renderer.text`."""
    text = template.inserted(context)
    return None if text is None or text.isspace() or is_pending(text) else text
