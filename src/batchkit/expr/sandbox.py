"""The part of Jinja that grids may use. It reaches no file or variable, and runs in bounded time and memory."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, cast

from jinja2 import StrictUndefined, TemplateRuntimeError, TemplateSyntaxError, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.tests import TESTS
from jinja2.visitor import NodeTransformer

from batchkit.expr import limits
from batchkit.expr.missing import Missing
from batchkit.expr.typed import native
from batchkit.expr.values import Level, Text, number, wrap
from batchkit.suggestions import suggest

_FILTERS = (
    "abs", "capitalize", "count", "d", "default", "dictsort", "first", "float", "indent", "int", "items", "join",
    "last", "length", "list", "lower", "map", "max", "min", "reject", "rejectattr", "replace", "reverse", "round",
    "select", "selectattr", "sort", "string", "sum", "title", "tojson", "trim", "truncate", "unique", "upper",
    "wordcount",
)  # fmt: skip
_METHODS = (
    "items", "keys", "values", "lower", "upper", "strip", "lstrip", "rstrip", "title", "capitalize", "split",
    "startswith", "endswith",
)  # fmt: skip
_SEARCHES = ("select", "reject", "selectattr", "rejectattr", "trim")  # Each element is set against their arguments.
_OF_TEXT = ("capitalize", "lower", "replace", "string", "title", "trim", "truncate", "upper")
_GLANCES = ("count", "d", "default", "first", "last", "length")  # Their time does not grow with their input.
_LOOP = ("index", "index0", "revindex", "revindex0", "first", "last", "length", "previtem", "nextitem")
_STATEMENTS = (nodes.Output, nodes.If, nodes.For, nodes.Assign)
_spent: ContextVar[list[int]] = ContextVar("spent")  # Loop passes and characters, in the rendering under way.
_lists_are_text = ContextVar("lists_are_text", default=False)


class UnknownName(StrictUndefined):
    """An undefined name. Strict also inside a list, where Jinja would print the word Undefined."""

    __repr__ = StrictUndefined._fail_with_undefined_error

    @property
    def _undefined_message(self) -> str:
        """Made only if it is shown, since a suggestion takes time."""
        owner, name = self._undefined_obj, str(self._undefined_name)
        fields = owner.variables if isinstance(owner, Level) else owner
        if self._undefined_hint:
            return self._undefined_hint
        if isinstance(fields, dict):
            holder = f"the level `{owner}` has no" if isinstance(owner, Level) else "there is no"
            return f"{holder} `{name}`.{suggest(name, fields)}"
        if isinstance(owner, str | list | tuple | int | float):
            return f"`{str(owner)[:40]}` has no `{name}`"
        return f"`{name}` is not defined here"


class PlaceholderUsed(TemplateRuntimeError):
    """Something needed the value that a `Placeholder` lacks."""

    def __init__(self, missing: Missing, message: str | None = None) -> None:
        super().__init__(message)
        self.missing = missing


class Placeholder(StrictUndefined):
    """A missing value, in the form in which Jinja's filters and statements can hold it."""

    __slots__ = ("missing",)
    __repr__ = StrictUndefined._fail_with_undefined_error

    def __init__(self, missing: Missing) -> None:
        super().__init__(missing.reason, exc=cast(type[TemplateRuntimeError], partial(PlaceholderUsed, missing)))
        self.missing = missing


class OverLimit(TemplateRuntimeError):
    """A template takes too much time or memory."""


class NotText(TemplateRuntimeError):
    """A list or a mapping is used as text, which would send Python's spelling of it."""


class NeedsReply(Exception):
    """A template has come to an attribute of something `Unready`."""


class Unready:
    """Stands for the replies while there are none."""


def begin() -> None:
    """Start counting towards the limits, for one rendering."""
    _spent.set([0, 0])


def spend(characters: int) -> None:
    """Count characters towards the limit."""
    spent = _spent.get()
    spent[1] += characters
    if spent[1] > limits.TEMPLATE_CHARACTERS:
        raise OverLimit(f"the template makes more than {limits.TEMPLATE_CHARACTERS:,} characters")


@contextmanager
def lists_as_text() -> Iterator[None]:
    """Let a list or a mapping be text, as Python spells it."""
    token = _lists_are_text.set(True)
    try:
        yield
    finally:
        _lists_are_text.reset(token)


def as_text(value: Any) -> Any:
    """A value that is about to become text. Raises NotText."""
    if _lists_are_text.get():
        return value
    if isinstance(value, list | tuple):
        advice = 'Pick from it with [0], or write it out with `| join(", ")` or `| tojson`'
        raise NotText(f"a list is used as text: {_glimpse(value)}. {advice}")
    if isinstance(value, dict):
        raise NotText(f"a mapping is used as text: {_glimpse(value)}. Pick from it with .NAME, or use `| tojson`")
    return value


def _glimpse(value: Any) -> str:
    text = json.dumps(native(value), ensure_ascii=False, default=str)
    return text if len(text) <= 60 else f"{text[:60]}..."


def _weight(value: Any, room: int = limits.TEMPLATE_CHARACTERS) -> int:
    """About how long a value is when printed. Counting stops once it is past `room`."""
    if isinstance(value, str):
        return len(value)
    if isinstance(value, int):
        return value.bit_length() ** 2 // 4096  # Arithmetic on long integers takes quadratic time.
    total = 0
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        total += 16 + _weight(item, room - total)
        if total > room:
            break
    return total


def _counted(value: Any) -> Any:
    value = list(value) if isinstance(value, Iterator) else value  # An iterator would print as its address.
    spend(_weight(value))
    return value


def _read(value: Any) -> Any:
    """Going through a value takes time, even if nothing comes of it."""
    spend(_weight(value) // 4)
    return value


def _range(*bounds: Any) -> list[int]:
    return list(_metered(range(*map(_INT, bounds))))


def _sum(values: Iterable[Any]) -> Any:
    return sum(map(_FLOAT, values))


def _metered(items: Iterable[Any]) -> Iterator[Any]:
    spent = _spent.get()
    for item in items:
        spent[0] += 1
        if spent[0] > limits.TEMPLATE_LOOPS:
            raise OverLimit(f"the template loops more than {limits.TEMPLATE_LOOPS:,} times")
        yield wrap(item)


def _growth(name: str, value: Any, arguments: list[Any]) -> int:
    """The most that a filter can add, known before it runs."""
    if name == "replace" and arguments:
        return str(value).count(str(arguments[0])) * max(len(str(argument)) for argument in arguments)
    if name in _SEARCHES:
        return len(value) * _weight(arguments) // 64
    widest = max((abs(a) if isinstance(a, int) else len(str(a)) for a in arguments), default=0)
    if name == "join":
        return len(value) * widest
    if name == "round":
        return widest**2
    return (str(value).count("\n") + 1 if name == "indent" else _weight(value)) * widest


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    position = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        value = list(args[position]) if name == "join" else args[position]
        if name == "join" and len(args) < position + 3 and "attribute" not in kwargs:
            value = list(map(as_text, value))
        spend(_growth(name, value, [*args[position + 1 :], *kwargs.values()]))
        return function(*args[:position], value, *args[position + 1 :], **kwargs)

    return guarded


def _prepared(function: Callable[..., Any], prepare: Callable[[Any], Any]) -> Callable[..., Any]:
    """A filter whose input goes through `prepare` first."""
    position = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def prepared(*args: Any, **kwargs: Any) -> Any:
        return function(*args[:position], prepare(args[position]), *args[position + 1 :], **kwargs)

    return prepared


def _converter(kind: type) -> Callable[..., Any]:
    def convert(value: Any, default: Any = None) -> Any:
        # Jinja's own filters answer 0 for text that is no number.
        found = number(value if isinstance(value, int | float) else str(value))
        if found is None and default is None:
            raise TemplateRuntimeError(f"`{str(value)[:40]}` is not a number")
        return default if found is None else kind(found)

    return convert


_INT, _FLOAT = _converter(int), _converter(float)


class Sandbox(ImmutableSandboxedEnvironment):
    """The filters, tests, arithmetic and attributes that an expression may use."""

    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "%", "**"))

    def __init__(self, finalize: Callable[[Any], Any] | None = None) -> None:
        super().__init__(undefined=UnknownName, keep_trailing_newline=True, optimized=False, finalize=finalize)
        self.globals = {}
        self.filters = {name: self.filters[name] for name in _FILTERS}
        for name in ("replace", "join", "indent", "round", "tojson", *_SEARCHES):
            self.filters[name] = _guarded(name, self.filters[name])
        for name in _OF_TEXT:
            self.filters[name] = _prepared(self.filters[name], as_text)
        self.filters["tojson"] = _prepared(self.filters["tojson"], native)
        self.filters |= {"int": _INT, "float": _FLOAT, "sum": _sum}
        self.filters |= {"counted": _counted, "metered": _metered, "method": _method, "read": _read, "range": _range}
        self.tests |= {  # Jinja's own apply `%` to text, which formats it.
            "odd": lambda value: _FLOAT(value) % 2 == 1,
            "even": lambda value: _FLOAT(value) % 2 == 0,
            "divisibleby": lambda value, by: _FLOAT(value) % _FLOAT(by) == 0,
        }
        self.policies = self.policies | {"json.dumps_kwargs": {"sort_keys": True, "ensure_ascii": False}}
        self._context = self.from_string("").new_context()  # Filters such as `map` find other filters through it.

    def apply_filter(self, name: str, value: Any, arguments: list[Any], named: dict[str, Any]) -> Any:
        return self.call_filter(name, value, arguments, named, self._context)

    def apply_test(self, name: str, value: Any, arguments: list[Any], named: dict[str, Any]) -> Any:
        return self.call_test(name, value, arguments, named, self._context)

    def getattr(self, obj: Any, attribute: str) -> Any:
        fields = obj.variables if isinstance(obj, Level) else obj
        # A column named `title` or `items` is the column: no Python attribute is ever looked up.
        if isinstance(fields, dict) and attribute in fields:
            return _read(wrap(fields[attribute])) if type(fields[attribute]) is list else wrap(fields[attribute])
        if isinstance(obj, Unready):
            raise NeedsReply
        if isinstance(obj, UnknownName) or (isinstance(obj, LoopContext) and attribute in _LOOP):
            return obj if isinstance(obj, UnknownName) else getattr(obj, attribute)
        return self.undefined(obj=obj, name=attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, str) and isinstance(obj, list) and isinstance(index := number(argument), int):
            argument = index
        if isinstance(argument, str) or isinstance(obj, dict):
            return self.getattr(obj, str(argument))
        return wrap(super().getitem(obj, argument))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        a, b = (number(side) if isinstance(side, Text | int | float) else None for side in (left, right))
        if a is not None and b is not None:
            left, right = (float(a), b) if operator == "**" and abs(b) > 64 else (a, b)
        elif operator == "%" and isinstance(left, str):
            raise TemplateRuntimeError("`%` does not format text here; use {{ }} or ~")
        elif operator == "*" and (a is not None or b is not None):
            left, right = (right, a) if b is None else (left, b)
            spend(max(_weight(left), 1) * max(int(right), 0))
        return _counted(super().call_binop(context, operator, left, right))


def _method(value: Any, name: str, *arguments: Any) -> Any:
    if name not in _METHODS:  # `map` can name this filter, with arguments of its own.
        raise TemplateRuntimeError(f"templates cannot call `{name}`")
    spend(_weight(value) * (16 + _weight(arguments)) // 64)
    if isinstance(value, dict):
        return list(getattr(value, name)())
    return getattr(str(as_text(value)), name)(*arguments)


SANDBOX = Sandbox()


class Restrict(NodeTransformer):
    """Refuses what a grid may not do, and has loops and growing values counted."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if isinstance(node, nodes.Stmt) and not isinstance(node, _STATEMENTS):
            raise TemplateSyntaxError("templates may use only `if`, `for` and `set`", node.lineno)
        if isinstance(node, nodes.Filter) and node.name not in _FILTERS:
            raise TemplateSyntaxError(f"there is no filter `{node.name}`.{suggest(node.name, _FILTERS)}", node.lineno)
        if isinstance(node, nodes.Name) and node.name == "self":
            raise TemplateSyntaxError("`self` is not defined here", node.lineno)
        if isinstance(node, nodes.Test) and node.name not in TESTS:
            raise TemplateSyntaxError(f"there is no test `{node.name}`.{suggest(node.name, TESTS)}", node.lineno)
        node = super().generic_visit(node)
        if isinstance(node, nodes.Compare | nodes.Operand):
            node.expr = _through("read", node.expr)
        if isinstance(node, nodes.Filter | nodes.Test) and node.node and node.name not in _GLANCES:
            node.node = _through("read", node.node)
        if isinstance(node, nodes.For):
            node.iter = _through("metered", node.iter)
        if isinstance(node, nodes.Call):
            node = self._call(node)
        grows = isinstance(node, nodes.Concat | nodes.Filter | nodes.List | nodes.Dict | nodes.Getitem)
        if isinstance(node, nodes.Expr) and (grows or (isinstance(node, nodes.Tuple) and node.ctx == "load")):
            return _through("counted", node)
        return node

    def _call(self, node: nodes.Call) -> nodes.Expr:
        callee = node.node
        if node.kwargs or node.dyn_args or node.dyn_kwargs:
            raise TemplateSyntaxError("give the arguments here one by one, without names", node.lineno)
        if isinstance(callee, nodes.Name) and callee.name == "range" and node.args:
            return _through("range", *node.args)
        if isinstance(callee, nodes.Getattr) and callee.attr in _METHODS:
            return _through("method", callee.node, nodes.Const(callee.attr), *node.args)
        raise TemplateSyntaxError("templates cannot call this; use a filter, such as `| upper`", node.lineno)


def _through(name: str, node: nodes.Node, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None, lineno=node.lineno)
