"""What an expression means. Jinja's parser gives a tree, `build` turns it into terms, and a term gives a value.

Every expression is evaluated here: a `when`, each `{{ }}` of a template, a derived measure, an analysis and a filter.
An operation that cannot be worked out gives a missing value, so that `and`, `or` and `default` treat it like any other.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from jinja2 import TemplateError, TemplateSyntaxError, Undefined, UndefinedError, nodes

from batchkit.expr.missing import (
    NOT_TAKEN,
    PENDING,
    UNDEFINED,
    Missing,
    any_of,
    both,
    either,
    first_missing,
    is_false,
    is_true,
    negated,
)
from batchkit.expr.sandbox import SANDBOX, OverLimit, Placeholder, PlaceholderUsed, as_text

Lookup = Callable[[str, str | None], Any]  # From a name, and perhaps one attribute of it, to a value or a Missing.
ERRORS = (TemplateError, ArithmeticError, TypeError, ValueError, LookupError, AttributeError, AssertionError)

_LIST_FILTERS = ("list", "map", "select", "reject", "selectattr", "rejectattr", "sort", "unique", "reverse", "join")
_OWN_FILTERS = ("counted", "metered", "read")  # The sandbox adds them to keep its limits. They take no arguments.
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gteq": operator.ge,
    "lt": operator.lt,
    "lteq": operator.le,
    "in": lambda item, container: _contains(container, item),
    "notin": lambda item, container: negated(_contains(container, item)),
}


class Term(Protocol):
    """A part of an expression."""

    @property
    def operands(self) -> Sequence["Term"]: ...

    def evaluate(self, lookup: Lookup) -> Any: ...


@dataclass(frozen=True)
class Constant:
    value: Any
    operands = ()

    def evaluate(self, lookup: Lookup) -> Any:
        return self.value


@dataclass(frozen=True)
class Read:
    """A name such as `rating`, or a name with one attribute, such as `item.topic`."""

    name: str
    attribute: str | None = None
    operands = ()

    def evaluate(self, lookup: Lookup) -> Any:
        return lookup(self.name, self.attribute)


@dataclass(frozen=True)
class Operation:
    """A function of its operands' values. Unless it `takes_missing`, it is missing when any of them is."""

    function: Callable[..., Any]
    operands: Sequence[Term]
    takes_missing: bool = False

    def evaluate(self, lookup: Lookup) -> Any:
        values = [operand.evaluate(lookup) for operand in self.operands]
        if self.takes_missing:
            return _attempt(self.function, *values)
        return first_missing(values) or _attempt(self.function, *values)


@dataclass(frozen=True)
class Arithmetic(Operation):
    """An operation such as `a + b`."""

    symbol: str = ""


class Default(Operation):
    """`value | default(other)`. Its operands are the value, `*arguments`, `**keywords`, and then `other`."""


class Counted(Operation):
    """Its first operand, unchanged. The sandbox adds it to count that value's size against the limits."""


class Presence(Operation):
    """`value is defined`, or `value is undefined`."""


@dataclass(frozen=True)
class Connective:
    """`and` or `or`. The right side is not evaluated where the left side `settles` it."""

    combine: Callable[[Any, Any], Any]
    settles: Callable[[Any], bool]
    operands: tuple[Term, Term]

    def evaluate(self, lookup: Lookup) -> Any:
        left = _as_condition(self.operands[0].evaluate(lookup))
        if self.settles(left) or _is_misspelled(left):
            return left
        return self.join(left, self.operands[1].evaluate(lookup))

    def join(self, left: Any, right: Any) -> Any:
        """The result, from the values of both sides."""
        left, known_right = _as_condition(left), _as_condition(right)
        result = self.combine(left, known_right)
        return right if result is known_right else result


@dataclass(frozen=True)
class Conditional:
    """`yes if test else no`."""

    operands: tuple[Term, Term, Term]

    def evaluate(self, lookup: Lookup) -> Any:
        test, yes, no = self.operands
        held = _as_condition(test.evaluate(lookup))
        if isinstance(held, Missing):
            return held
        return yes.evaluate(lookup) if held else no.evaluate(lookup)


@dataclass(frozen=True)
class Relation:
    """`a < b`, or a chain such as `a < b <= c`, which means `a < b and b <= c`."""

    tests: Sequence[Callable[[Any, Any], Any]]
    operands: Sequence[Term]

    def evaluate(self, lookup: Lookup) -> Any:
        result: Any = True
        left = self.operands[0].evaluate(lookup)
        for test, operand in zip(self.tests, self.operands[1:], strict=True):
            right = operand.evaluate(lookup)
            result = both(result, first_missing((left, right)) or _attempt(test, left, right))
            if is_false(result):
                break
            left = right
        return result


def reads(term: Term) -> list[Read]:
    """What a term looks up, each once."""
    if isinstance(term, Read):
        return [term]
    return list(dict.fromkeys(read for operand in term.operands for read in reads(operand)))


class Member(NamedTuple):
    """A part of what a name's attribute holds, such as `pick.p.A`."""

    owner: Read
    key: str


def member_of(term: Term) -> Member | None:
    """The member that a term stands for, if it is one."""
    match term:
        case Operation(operands=[Read() as owner, Constant(value=key)]):
            return Member(owner, str(key)) if term.function in (SANDBOX.getattr, SANDBOX.getitem) else None
    return None


def members(term: Term) -> list[Member]:
    """Every member that a term looks up."""
    member = member_of(term)
    return [member] if member else [found for operand in term.operands for found in members(operand)]


def settled(value: Any) -> Any:
    """A term's result, with any of Jinja's undefined objects turned into the missing value that it stands for."""
    return _attempt(value._fail_with_undefined_error) if isinstance(value, Undefined) else value


def build(node: nodes.Node, *, in_text: bool = False) -> Term:
    """The term for a parsed expression that `sandbox.Restrict` has passed.

    An `if` with no `else` adds nothing to a text or a list, which `in_text` says that the node is part of. Anywhere
    else it is not taken.
    """
    part = partial(build, in_text=in_text)
    match node:
        case nodes.Const():
            return Constant(node.value)
        case nodes.Name():
            return Read(node.name)
        case nodes.Getattr(node=nodes.Name() as owner):
            return Read(owner.name, node.attr)
        case nodes.Getattr():
            return Operation(SANDBOX.getattr, [part(node.node), Constant(node.attr)])
        case nodes.Getitem(arg=nodes.Slice() as bounds):
            limits = [part(bound) if bound else Constant(None) for bound in (bounds.start, bounds.stop, bounds.step)]
            return Operation(lambda value, *ends: value[slice(*ends)], [part(node.node), *limits])
        case nodes.Getitem():
            return Operation(SANDBOX.getitem, [part(node.node), part(node.arg)])
        case nodes.And():
            return Connective(both, is_false, (part(node.left), part(node.right)))
        case nodes.Or():
            return Connective(either, is_true, (part(node.left), part(node.right)))
        case nodes.Not():
            return Operation(operator.not_, [part(node.node)])
        case nodes.Neg() | nodes.Pos():
            return Operation(operator.neg if isinstance(node, nodes.Neg) else operator.pos, [part(node.node)])
        case nodes.BinExpr():
            function = partial(SANDBOX.call_binop, None, node.operator)
            return Arithmetic(function, [part(node.left), part(node.right)], symbol=node.operator)
        case nodes.Compare():
            sides = [node.expr, *(each.expr for each in node.ops)]
            return Relation([_COMPARISONS[each.op] for each in node.ops], [part(side) for side in sides])
        case nodes.CondExpr():
            otherwise = part(node.expr2) if node.expr2 else Constant(Undefined() if in_text else NOT_TAKEN)
            return Conditional((part(node.test), part(node.expr1), otherwise))
        case nodes.Concat():
            pieces = [build(piece, in_text=True) for piece in node.nodes]
            return Operation(lambda *values: "".join(str(as_text(value)) for value in values), pieces)
        case nodes.List() | nodes.Tuple():
            members = [build(member, in_text=True) for member in node.items]
            return Operation(partial(_collect, list if isinstance(node, nodes.List) else tuple), members, True)
        case nodes.Dict():
            sides = [side for pair in node.items for side in (pair.key, pair.value)]
            return Operation(partial(_collect, _paired), [build(side, in_text=True) for side in sides], True)
        case nodes.Filter() | nodes.Test():
            return _applied(node, part)
    raise TemplateSyntaxError("this cannot be used in an expression", node.lineno)


def _applied(node: nodes.Filter | nodes.Test, part: Callable[[nodes.Node], Term]) -> Term:
    """A filter or a test, with its arguments."""
    assert node.node is not None
    if isinstance(node, nodes.Filter) and node.name in _OWN_FILTERS:  # Most terms have some, so they go a short way.
        kind = Counted if node.name == "counted" else Operation
        return kind(SANDBOX.filters[node.name], [part(node.node)])
    apply = SANDBOX.apply_filter if isinstance(node, nodes.Filter) else SANDBOX.apply_test
    keywords = [str(keyword.key) for keyword in node.kwargs]
    operands = [
        build(node.node, in_text=True) if node.name in _LIST_FILTERS else part(node.node),
        part(node.dyn_args) if node.dyn_args else Constant(()),
        part(node.dyn_kwargs) if node.dyn_kwargs else Constant({}),
        *(part(keyword.value) for keyword in node.kwargs),
        *(part(argument) for argument in node.args),
    ]

    def call(value: Any, starred: Iterable[Any], double_starred: dict[str, Any], *given: Any) -> Any:
        named = dict(zip(keywords, given, strict=False), **double_starred)
        return apply(node.name, value, [*given[len(keywords) :], *starred], named)

    def call_on_missing(value: Any, *others: Any) -> Any:
        return PENDING if value is PENDING else call(*map(placeheld, (value, *others)))

    if node.name in ("default", "d"):
        return Default(call_on_missing, operands, takes_missing=True)
    if node.name in ("defined", "undefined"):
        return Presence(call_on_missing, operands, takes_missing=True)
    return Operation(call, operands)


def placeheld(value: Any) -> Any:
    """A value as Jinja's own filters and statements can take it."""
    return Placeholder(value) if isinstance(value, Missing) else value


def _collect(kind: Callable[[Iterator[Any]], Any], *members: Any) -> Any:
    """A list may hold readings that have no value, and what then needs one of them is missing. It holds no error."""
    absent = [member for member in members if isinstance(member, Missing)]
    failed = [member for member in absent if member in (PENDING, UNDEFINED)]
    return first_missing(failed) or kind(map(placeheld, members))


def _paired(sides: Iterator[Any]) -> dict[Any, Any]:
    return dict(zip(sides, sides, strict=True))


def _contains(container: Any, item: Any) -> Any:
    if isinstance(container, list | tuple) and any(isinstance(member, Placeholder) for member in container):
        return any_of(_attempt(operator.eq, member, item) for member in container)
    return item in container


def _attempt(function: Callable[..., Any], *values: Any) -> Any:
    """The function's result, or the missing value that says why there is none."""
    try:
        result = function(*values)
    except OverLimit:
        raise
    except PlaceholderUsed as used:
        return used.missing
    except ERRORS as error:
        return Missing(UNDEFINED.reason, error)
    if isinstance(result, Placeholder):
        return result.missing
    if isinstance(result, complex) or (isinstance(result, float) and not math.isfinite(result)):
        return Missing(UNDEFINED.reason, ArithmeticError(f"{result} is not a number that can be used"))
    return result


def _as_condition(value: Any) -> Any:
    """The value, or a missing one if it is a variable that is not there."""
    if isinstance(value, Undefined) and isinstance(failure := _attempt(bool, value), Missing):
        return failure
    return value


def _is_misspelled(value: Any) -> bool:
    """Whether a value is missing because the grid lacks a name. That is a mistake to report, which nothing settles."""
    return isinstance(value, Missing) and isinstance(value.error, UndefinedError)
