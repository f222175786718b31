"""A grid's names, values and expressions in words, by its labels where it has them."""

from collections.abc import Sequence
from contextlib import suppress

from jinja2 import nodes
from jinja2.parser import Parser

from batchkit.expr.expressions import expression
from batchkit.expr.sandbox import SANDBOX
from batchkit.expr.values import number
from batchkit.grid.schema.grid import Grid
from batchkit.measures.revision import RevisionCell
from batchkit.report import wording
from batchkit.report.selection import PAIRWISE

_LONGEST = 400  # Characters. A longer expression is summed up by the names that it reads.
_RELATIONS = {
    "eq": "is",
    "ne": "is not",
    "gt": "is above",
    "gteq": "is at least",
    "lt": "is below",
    "lteq": "is at most",
    "in": "is",
    "notin": "is not",
}
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "divided by"}
_TESTS = {"defined": True, "undefined": False, "none": False}  # Whether each says that there is a value.
_METHODS = {"startswith": "begins with", "endswith": "ends with"}
_OF_MEASURE = {
    "status": "Status of {}",
    "label": "Word given in place of {}",
    "mass": "Probability on the options of {}",
}


class NoWords(Exception):
    """An expression is too involved to be read out."""


class Labels:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def given(self, name: str) -> str:
        """The label that the grid gives a name such as `rating` or `item.topic`, if any."""
        measure, entry = self._grid.measures.get(name), self._grid.labels.get(name)
        return (measure.label if measure else "") or (entry.label if entry else "")

    def heading(self, name: str) -> str:
        """A name's label, or else the name that filters know it by."""
        return self.given(name) or name

    def heading_of_table(self, name: str, *, is_hypothesis: bool) -> str:
        """The title or label of an analysis or a hypothesis, or else its name with spaces."""
        spec = (self._grid.hypotheses if is_hypothesis else self._grid.analyses).get(name.removesuffix(PAIRWISE))
        return (spec and (spec.title or spec.label)) or self.given(name) or name.replace("_", " ")

    def level(self, name: str, value: object) -> str:
        """A factor and one of its levels."""
        return wording.with_level(self.given(name), name, self.value(name, value))

    def levels(self, names: Sequence[str], cell: RevisionCell) -> str:
        """A cell's levels of some factors, leaving out any branch that it does not reach."""
        return " / ".join(self.value(name, level) for name in names if (level := cell.level(name)) is not None)

    def title(self, name: str) -> str:
        """A name's label, or else the name spelled as words."""
        if given := self.given(name):
            return given
        owner, _, attribute = name.rpartition(".")
        if not owner:
            return "Turn" if name == "id" else wording.spelled(name)
        measure = self._grid.measures.get(owner.partition(".")[0])
        if owner.endswith(".p"):
            return f"Probability of {attribute} in {self.title(owner.removesuffix('.p'))}"
        if attribute in _OF_MEASURE and (measure or owner in self._grid.probes):
            return _OF_MEASURE[attribute].format(self.title(owner))
        if measure:  # One criterion, or one judge.
            return f"{self.title(owner)} ({attribute.replace('_', ' ')})"
        return f"{self.title(owner)} {attribute.replace('_', ' ')}"

    def values(self, name: str) -> dict[str, str]:
        """The words that the grid gives to a name's values, by each value as a table shows it."""
        entry = self._grid.labels.get(name)
        given = entry.values if entry else {}
        numbers = {wording.plain(found): text for key, text in given.items() if (found := number(key)) is not None}
        return numbers | given

    def value(self, name: str, value: object) -> str:
        return wording.named(self.values(name), value)

    def quantity(self, source: str) -> str | None:
        """What an expression stands for, as in "Rating is above 0". None if it cannot be read out."""
        with suppress(NoWords):
            if len(phrase := self._phrase(_parsed(source))) <= _LONGEST:
                return phrase
        return None

    def condition(self, source: str) -> str:
        """An expression that is taken for true or false, as a clause."""
        with suppress(NoWords):
            if len(clause := self._clause(_parsed(source))) <= _LONGEST:
                return clause
        return f"a condition on {self.read_by(source)} holds"

    def read_by(self, source: str) -> str:
        """What an expression reads."""
        return _listed([self.title(name) for name in sorted(expression(source).names)] or ["nothing"], "and")

    def _phrase(self, node: nodes.Node) -> str:
        if name := _name(node):
            return self.title(name)
        match node:
            case nodes.Const():
                return wording.plain(node.value)
            case nodes.Neg():
                return f"−{self._operand(node.node)}"
            case nodes.BinExpr() if node.operator in _OPERATORS:
                return f"{self._operand(node.left)} {_OPERATORS[node.operator]} {self._operand(node.right)}"
        return self._clause(node)

    def _operand(self, node: nodes.Node) -> str:
        is_simple = _name(node) or isinstance(node, nodes.Const | nodes.Neg)
        return self._phrase(node) if is_simple else f"({self._phrase(node)})"

    def _clause(self, node: nodes.Node, holds: bool = True) -> str:
        if name := _name(node):
            return f"“{self.title(name)}” is {wording.label(holds)}"
        match node:
            case nodes.Not():
                return self._clause(node.node, not holds)
            case nodes.Test(node=nodes.Getattr(attr="label") as word) if node.name in _TESTS:
                answer = "a word" if _TESTS[node.name] == holds else "no word"
                return f"{answer} was given in place of “{self._phrase(word.node)}”"
            case nodes.Test(node=nodes.Node() as tested) if node.name in _TESTS:
                return f"{self._phrase(tested)} has {'a' if _TESTS[node.name] == holds else 'no'} value"
            case _ if not holds:
                return f"it is not so that {self._part(node, None)}"
            case nodes.And() | nodes.Or():
                return f"{self._part(node.left, node)} {node.operator} {self._part(node.right, node)}"
            case nodes.Compare():
                lefts = [node.expr, *(each.expr for each in node.ops)]
                return " and ".join(map(self._relation, lefts, node.ops))
            case nodes.Call(node=nodes.Getattr() as method, args=[nodes.Const() as text]) if method.attr in _METHODS:
                return f"{self._phrase(method.node)} {_METHODS[method.attr]} “{text.value}”"
        raise NoWords

    def _part(self, node: nodes.Node, whole: nodes.Node | None) -> str:
        """A clause, in brackets where `and` and `or` could be misread."""
        is_mixed = isinstance(node, nodes.And | nodes.Or) and type(node) is not type(whole)
        return f"({self._clause(node)})" if is_mixed else self._clause(node)

    def _relation(self, left: nodes.Node, right: nodes.Operand) -> str:
        name = _name(left) or ""
        is_measure = name.partition(".")[0] in self._grid.measures
        subject = f"“{self.title(name)}”" if is_measure and " " in self.title(name) else self._phrase(left)

        def side(node: nodes.Node) -> str:
            if not (isinstance(node, nodes.Const) and isinstance(node.value, str)):
                return self._phrase(node)
            return node.value.replace("_", " ") if name.endswith(".status") else self.value(name, node.value)

        if isinstance(right.expr, nodes.List | nodes.Tuple):
            return f"{subject} {_RELATIONS[right.op]} {_listed([side(item) for item in right.expr.items], 'or')}"
        if right.op in ("in", "notin"):
            return f"{subject} {_RELATIONS[right.op]} in {self._phrase(right.expr)}"
        return f"{subject} {_RELATIONS[right.op]} {side(right.expr)}"


def _parsed(source: str) -> nodes.Node:
    return Parser(SANDBOX, source, state="variable").parse_expression()


def _name(node: nodes.Node) -> str | None:
    """The name that a node stands for, with its attributes: `item.topic`."""
    match node:
        case nodes.Name():
            return node.name
        case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
            owner = _name(node.node)
            return f"{owner}.{key}" if owner else None
    return None


def _listed(texts: Sequence[str], joiner: str) -> str:
    return f"{', '.join(texts[:-1])} {joiner} {texts[-1]}" if len(texts) > 1 else "".join(texts)
