"""The part of Jinja that grids may use. It reaches no file or variable, and runs in bounded time and memory."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, TemplateSyntaxError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from batchkit.grid import limits
from batchkit.grid.values import Level, Text, number, wrap
from batchkit.suggestions import suggest

_FILTERS = (
    "abs", "capitalize", "count", "d", "default", "dictsort", "first", "float", "indent", "int", "items", "join",
    "last", "length", "list", "lower", "map", "max", "min", "reject", "rejectattr", "replace", "reverse", "round",
    "select", "selectattr", "sort", "string", "sum", "title", "tojson", "trim", "truncate", "unique", "upper",
    "wordcount",
)  # fmt: skip
_METHODS = {
    "items",
    "keys",
    "values",
    "lower",
    "upper",
    "strip",
    "lstrip",
    "rstrip",
    "title",
    "capitalize",
    "split",
    "startswith",
    "endswith",
}
_STATEMENTS = (nodes.Output, nodes.If, nodes.For, nodes.Assign)
_spent: ContextVar[list[int]] = ContextVar("spent")  # Loop passes and characters, in the rendering under way.


class Missing(StrictUndefined):
    """An undefined name. Strict also inside a list, where Jinja would print the word Undefined."""

    __repr__ = StrictUndefined._fail_with_undefined_error


def begin() -> None:
    _spent.set([0, 0])


def spend(characters: int) -> None:
    spent = _spent.get()
    spent[1] += characters
    if spent[1] > limits.TEMPLATE_CHARACTERS:
        raise TemplateRuntimeError(f"the template makes more than {limits.TEMPLATE_CHARACTERS:,} characters")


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
    spend(_weight(value))
    return value


def _metered(items: Iterable[Any]) -> Iterator[Any]:
    spent = _spent.get()
    for item in items:
        spent[0] += 1
        if spent[0] > limits.TEMPLATE_LOOPS:
            raise TemplateRuntimeError(f"the template loops more than {limits.TEMPLATE_LOOPS:,} times")
        yield wrap(item)


def _growth(name: str, value: Any, arguments: list[Any]) -> int:
    """The most that a filter can add, known before it runs."""
    if name == "replace" and arguments:
        return str(value).count(str(arguments[0])) * max(len(str(argument)) for argument in arguments)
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
        spend(_growth(name, value, [*args[position + 1 :], *kwargs.values()]))
        return function(*args[:position], value, *args[position + 1 :], **kwargs)

    return guarded


def _converter(kind: type) -> Callable[..., Any]:
    def convert(value: Any, default: Any = None) -> Any:
        # Jinja's own filters answer 0 for text that is no number.
        found = number(value if isinstance(value, int | float) else str(value))
        if found is None and default is None:
            raise TemplateRuntimeError(f"{str(value)[:40]!r} is not a number")
        return default if found is None else kind(found)

    return convert


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "-", "*", "/", "//", "%", "**"))

    def __init__(self, finalize: Callable[[Any], Any] | None = None) -> None:
        super().__init__(undefined=Missing, keep_trailing_newline=True, optimized=False, finalize=finalize)
        self.globals = {"range": self.globals["range"]}
        self.filters = {name: self.filters[name] for name in _FILTERS}
        for name in ("replace", "join", "indent", "round", "tojson"):
            self.filters[name] = _guarded(name, self.filters[name])
        self.filters |= {"int": _converter(int), "float": _converter(float)}
        self.filters |= {"counted": _counted, "metered": _metered, "method": _method}
        self.policies = self.policies | {"json.dumps_kwargs": {"sort_keys": True, "ensure_ascii": False}}

    def getattr(self, obj: Any, attribute: str) -> Any:
        fields = obj.variables if isinstance(obj, Level) else obj
        if isinstance(fields, dict):  # A column named `title` or `items` is the column, never a method.
            if attribute in fields:
                return wrap(fields[attribute])
            owner = f"`{obj}`" if isinstance(obj, Level) else "this mapping"
            return self.undefined(f"{owner} has no `{attribute}`.{suggest(attribute, fields)}")
        if isinstance(obj, str | list):
            return self.undefined(f"`{str(obj)[:40]}` has no variables, so no `{attribute}`")
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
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
    if isinstance(value, dict):
        return list(getattr(value, name)())
    return getattr(str(value), name)(*arguments)


class Restrict(NodeTransformer):
    """Refuses what a grid may not do, and has loops and growing values counted."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if isinstance(node, nodes.Stmt) and not isinstance(node, _STATEMENTS):
            raise TemplateSyntaxError("templates may use only `if`, `for` and `set`", node.lineno)
        if isinstance(node, nodes.Filter) and node.name not in _FILTERS:
            raise TemplateSyntaxError(f"there is no filter `{node.name}`.{suggest(node.name, _FILTERS)}", node.lineno)
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("metered", node.iter)
        if isinstance(node, nodes.Call):
            node = self._call(node)
        grows = isinstance(node, nodes.Concat | nodes.Filter | nodes.List | nodes.Dict)
        if isinstance(node, nodes.Expr) and (grows or (isinstance(node, nodes.Tuple) and node.ctx == "load")):
            return _through("counted", node)
        return node

    def _call(self, node: nodes.Call) -> nodes.Expr:
        callee = node.node
        if isinstance(callee, nodes.Name) and callee.name == "range":
            return _through("list", _through("metered", node))
        if isinstance(callee, nodes.Getattr) and callee.attr in _METHODS:
            return _through("method", callee.node, nodes.Const(callee.attr), *node.args)
        raise TemplateSyntaxError("templates cannot call this; use a filter, such as `| upper`", node.lineno)


def _through(name: str, node: nodes.Node, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None, lineno=node.lineno)
