"""Templates and expressions, compiled once, with the names that each one reads.

Jinja parses both, and runs a template's statements. The value of every expression comes from `terms`.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from typing import Any, Literal

from jinja2 import TemplateError, TemplateSyntaxError, UndefinedError, nodes
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from batchkit.expr import limits, sandbox, terms
from batchkit.expr.missing import NOT_TAKEN, Missing
from batchkit.expr.sandbox import SANDBOX
from batchkit.expr.turn_names import TurnName
from batchkit.expr.values import ITSELF, Level, fields_of

Kind = Literal["text", "pattern", "expression"]
EARLIER = ("replies", "measures")  # The names under which a turn reads earlier turns.
_MARKUP = re.compile(r"\{[{%#]")
_WORD = r"(?!(?:and|or|not|in|is|if|else)\b)\w+"
_NAME_WITH_SPACES = re.compile(rf"\b(\w+)\.(\w+ ({_WORD})(?: {_WORD})*)")  # Such as `item.Best Answer`.


def literal_start(source: str) -> str:
    """The text that a template prints before it has worked anything out."""
    markup = _MARKUP.search(source)
    if markup is None:
        return source
    text = source[: markup.start()]
    return text.rstrip() if source.startswith("-", markup.end()) else text


def _printable(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return sandbox.as_text(value)


def _look_up(context: Mapping[str, Any], name: str, attribute: str | None) -> Any:
    """The value of a name in a template's context, or of its attribute."""
    value = context[name] if name in context else SANDBOX.undefined(name=name)
    if isinstance(value, sandbox.Placeholder):
        return value.missing
    if attribute is None:
        return value
    if name in EARLIER and isinstance(value, dict) and attribute not in value:
        return Missing("no_answer", MissingValue(f"`{name}.{attribute}` is missing"))
    return SANDBOX.getattr(value, attribute)


def _evaluate_in_statement(term: terms.Term, names: tuple[str, ...], *values: Any) -> Any:
    """A term's value, given what its names stand for at that place in the template."""
    return terms.placeheld(term.evaluate(partial(_look_up, dict(zip(names, values, strict=True)))))


def _environment(finalize: Callable[[Any], Any]) -> sandbox.Sandbox:
    environment = sandbox.Sandbox(finalize)
    environment.filters["evaluate"] = _evaluate_in_statement
    return environment


_TEXT = _environment(_printable)
_PATTERN = _environment(lambda value: re.escape(str(_printable(value))))


class TemplateMistake(Exception):
    """A template cannot be compiled or rendered."""


class MissingValue(TemplateMistake):
    """A template reads something that has no value."""


class Compiled:
    """A template or an expression. Call it with a context to get its text or its value.

    `reads` maps each name to the attributes read of it, or to None when any may be.
    """

    term: terms.Term  # Of an expression.

    def __init__(self, source: str, kind: Kind) -> None:
        self.source, self.kind = source, kind
        self.reads: dict[str, set[str] | None] = {}
        self.attributes: dict[str, set[str]] = {}  # The attributes that it names, whatever else it may read.
        self.computed: dict[str, set[str] | None] = {}  # The part of `reads` that is not just printed.
        self._printed: list[tuple[str, list[object]]] = []  # Each name that is printed, with the keys that follow it.
        self.used_as_text: set[str] = set()  # Names that a text prints, filters, joins on or takes a letter of.
        self.local: set[str] = set()  # Names that it sets itself, and may read first.
        self.compared: list[tuple[str, str]] = []  # Each name and quoted text that it tests for equality.
        self.compared_attributes: list[tuple[str, str, str]] = []  # Likewise, each name, attribute and text.
        self.guarded = False  # Whether it tests for missing values itself.
        self._pieces: list[str | tuple[str, str | None]] | None = None
        self.literal = kind != "expression" and not _MARKUP.search(source)
        if self.literal:
            return
        environment = _PATTERN if kind == "pattern" else _TEXT
        try:
            tree = _Flatten().visit(_expression(source) if kind == "expression" else environment.parse(source))
            self._note_names(tree)
            self._pieces = _pieces(tree) if kind == "text" else None
            tree = sandbox.Restrict().visit(tree)
            if kind == "expression":
                self.term = terms.build(tree.body[0].node)
            else:
                hand_over = _HandOver()
                self._template = environment.from_string(hand_over.visit(tree).set_environment(environment))
                self._terms = hand_over.terms
        except TemplateError as error:
            raise TemplateMistake(_syntax_mistake(source, kind, str(error.message))) from None
        except (RecursionError, SyntaxError, MemoryError, ValueError):
            raise TemplateMistake(
                "this is nested too deeply, or holds a number or an escape that cannot be used"
            ) from None

    def _note_names(self, tree: nodes.Template) -> None:
        self.local = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        own = self.local | ({"loop"} if tree.find(nodes.For) else set())
        called = {id(call.node) for call in tree.find_all(nodes.Call)}
        outputs = [node for output in tree.find_all(nodes.Output) for node in output.nodes if self.kind == "text"]
        printed = set(map(id, outputs))
        self._printed = [path for path in map(_path, outputs) if path and path[0] not in own]
        for parent in (tree, *tree.find_all(nodes.Node)):
            self.guarded |= getattr(parent, "name", None) in ("defined", "undefined", "default", "d")
            tested = [each for each in _comparisons(parent) if each[0] not in own]
            self.compared += [(name, text) for name, part, text in tested if not part]
            self.compared_attributes += [each for each in tested if each[1]]
            for child in parent.iter_child_nodes():
                if isinstance(child, nodes.Const):
                    str(child.value).encode()  # Refuses half a surrogate pair, and a number too long to print.
                if not isinstance(child, nodes.Name) or child.name in own or id(child) in called:
                    continue
                named = isinstance(parent, nodes.Getattr) and id(parent) not in called
                attribute = getattr(parent, "attr", "") if named else ITSELF if _takes_text(parent, child) else None
                _record(self.reads, child.name, attribute)
                if attribute:
                    self.attributes.setdefault(child.name, set()).add(attribute)
                if self.kind == "text" and (id(child) in printed or _reworks_text(parent, child)):
                    self.used_as_text.add(child.name)
                if id(parent if named else child) not in printed and child.name not in EARLIER:
                    _record(self.computed, child.name, attribute)

    def printed_values(self, context: Mapping[str, Any]) -> list[Any]:
        """The values in the context, at any depth, that it prints as they are."""
        return [reduce(_part, keys, context[name]) for name, keys in self._printed if name in context]

    def inserted(self, context: Mapping[str, Any]) -> str | None:
        """The text, without Jinja. None where anything is unusual, which leaves the answer or the error to Jinja."""
        if self._pieces is None:
            return None
        text = ""
        for piece in self._pieces:
            if isinstance(piece, str):
                text += piece
                continue
            value = context.get(piece[0])
            if piece[1] is not None:
                value = value.variables.get(piece[1]) if type(value) is Level else None
            if not isinstance(value, str) or len(text) + len(value) > limits.TEMPLATE_CHARACTERS:
                return None
            text += value
        return text

    def __call__(self, context: Mapping[str, Any]) -> Any:
        if self.literal:
            return self.source
        if (text := self.inserted(context)) is not None:
            return text
        sandbox.begin()
        try:
            return self._value(context) if self.kind == "expression" else self._text(context)
        except UndefinedError as error:
            raise MissingValue(error.message) from None
        except sandbox.PlaceholderUsed as used:
            has_no_value = isinstance(used.missing.error, UndefinedError | MissingValue)
            raise (MissingValue if has_no_value else TemplateMistake)(_explained(used.missing)) from None
        except (*terms.ERRORS, RecursionError) as error:
            raise TemplateMistake(str(error)) from None

    def _value(self, context: Mapping[str, Any]) -> Any:
        value = terms.settled(self.term.evaluate(partial(_look_up, context)))
        if isinstance(value, Missing):
            raise MissingValue(_explained(value))
        return value

    def _text(self, context: Mapping[str, Any]) -> str:
        scope = self._template.new_context({**context, **self._terms}, shared=True)
        parts = []
        for part in self._template.root_render_func(scope):
            sandbox.spend(len(part))
            parts.append(part)
        return "".join(parts)


def _syntax_mistake(source: str, kind: Kind, message: str) -> str:
    """The parser's message, or a plainer one where it stopped at a space in the name of a column."""
    for spaced in _NAME_WITH_SPACES.finditer(source):
        factor, column, second_word = spaced.groups()
        if message.endswith((f"'{second_word}'", f"`{second_word}`")):
            return f"a name with spaces goes in brackets: write {factor}['{column}']."
    hint = "" if kind == "expression" else " To send braces as they are, put them in {% raw %}...{% endraw %}."
    return f"{message.rstrip('.')}.{hint}"


def _explained(missing: Missing) -> str:
    return "this has no value where its `if` is false; add an `else`" if missing is NOT_TAKEN else str(missing.error)


@lru_cache(maxsize=65536)
def compiled(source: str, kind: Kind = "text") -> Compiled:
    """Compile a template or an expression. Raises TemplateMistake."""
    return Compiled(source, kind)


def _path(node: nodes.Node) -> tuple[str, list[object]] | None:
    """The name and the keys of an expression such as `item.meta["choices"]`. None for any other."""
    keys: list[object] = []
    while not isinstance(node, nodes.Name):
        if isinstance(node, nodes.Getattr):
            keys.append(node.attr)
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
            keys.append(node.arg.value)
        else:
            return None
        node = node.node
    return node.name, keys[::-1]


def _part(value: Any, key: object) -> Any:
    """What a value has under a key, or None."""
    if isinstance(value, list) and isinstance(key, int):
        return value[key] if key < len(value) else None
    return fields_of(value).get(str(key))


def _record(reads: dict[str, set[str] | None], name: str, attribute: str | None) -> None:
    attributes = reads.setdefault(name, set())
    if attribute is None:
        reads[name] = None
    elif attributes is not None:
        attributes.add(attribute)


def _reworks_text(parent: nodes.Node, child: nodes.Name) -> bool:
    if isinstance(parent, nodes.Getitem):
        return isinstance(parent.arg, nodes.Const) and isinstance(parent.arg.value, int)
    return isinstance(parent, nodes.Filter | nodes.Concat) and _takes_text(parent, child)


def _takes_text(parent: nodes.Node, child: nodes.Name) -> bool:
    """Whether a level that is used here gives only its name, and none of its variables can be reached."""
    if isinstance(parent, nodes.Filter):
        return child is parent.node and parent.name not in ("default", "d")
    if isinstance(parent, nodes.CondExpr):
        return child is parent.test
    users = nodes.Output | nodes.Compare | nodes.Operand | nodes.Concat | nodes.If | nodes.Test | nodes.Getattr
    return isinstance(parent, users | nodes.UnaryExpr | nodes.BinExpr) and not isinstance(parent, nodes.And | nodes.Or)


def _comparisons(node: nodes.Node) -> list[tuple[str, str, str]]:
    """Each name, with any attribute, and the quoted text that a comparison tests it for."""
    if not isinstance(node, nodes.Compare):
        return []
    subject, test = node.expr, node.ops[0]
    listed = test.expr.items if isinstance(test.expr, nodes.List | nodes.Tuple) and test.op in ("in", "notin") else []
    others = [test.expr] if test.op in ("eq", "ne") else listed
    if isinstance(subject, nodes.Const) and test.op in ("eq", "ne"):
        subject, others = test.expr, [subject]
    if (path := _path(subject)) is None:
        return []
    texts = [other.value for other in others if isinstance(other, nodes.Const) and isinstance(other.value, str)]
    return [(path[0], ".".join(map(str, path[1])), text) for text in texts]


def unbraced(source: str) -> str:
    """An expression may be written inside {{ }}."""
    braced = re.fullmatch(r"\s*\{\{(.*)\}\}\s*", source, re.DOTALL)
    return braced[1] if braced else source


def _expression(source: str) -> nodes.Template:
    parser = Parser(SANDBOX, unbraced(source), state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        hint = " (to compare, use ==)" if parser.stream.current.value == "=" else ""
        raise TemplateSyntaxError(f"unexpected `{parser.stream.current.value}`{hint}", 1)
    return nodes.Template([nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)], lineno=1)


class _Flatten(NodeTransformer):
    """Rewrites `x["a"]` as `x.a`, and `replies.jab[2]` and `measures.quality.warm` as one attribute each."""

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        self.generic_visit(node)
        return _attribute_of(node.node, node.attr, node.lineno)

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        inner, key = node.node, node.arg.value if isinstance(node.arg, nodes.Const) else None
        if isinstance(key, str):
            return _attribute_of(inner, key, node.lineno)
        earlier = isinstance(inner, nodes.Getattr) and getattr(inner.node, "name", None) in EARLIER
        if type(key) is int and isinstance(inner, nodes.Getattr) and earlier:
            return nodes.Getattr(inner.node, str(TurnName(inner.attr, key)), "load", lineno=node.lineno)
        if earlier and not isinstance(node.arg, nodes.Slice):  # Jinja would pick one character of the reply.
            raise TemplateSyntaxError(
                "pick a turn with a plain number from 1; with none, the latest is read", node.lineno
            )
        return node


def _attribute_of(owner: nodes.Expr, attribute: str, line: int) -> nodes.Getattr:
    if isinstance(owner, nodes.Getattr) and getattr(owner.node, "name", None) == "measures":
        return nodes.Getattr(owner.node, f"{owner.attr}.{attribute}", "load", lineno=line)
    return nodes.Getattr(owner, attribute, "load", lineno=line)


class _HandOver(NodeTransformer):
    """Replaces each expression in a template's statements by a call of its term."""

    def __init__(self) -> None:
        self.terms: dict[str, terms.Term] = {}  # By a name that no template can spell by accident.

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        is_target = getattr(node, "ctx", "load") != "load" or isinstance(node, nodes.NSRef)
        if is_target or isinstance(node, nodes.TemplateData):
            return node
        if not isinstance(node, nodes.Expr):
            return super().generic_visit(node)
        label = f"_batchkit_term_{len(self.terms)}"
        term = self.terms[label] = terms.build(node, in_text=True)
        names = tuple(dict.fromkeys(read.name for read in terms.reads(term)))
        arguments = [nodes.Const(names), *(nodes.Name(name, "load") for name in names)]
        call = nodes.Filter(nodes.Name(label, "load"), "evaluate", arguments, [], None, None)
        return call.set_lineno(node.lineno)


def _pieces(tree: nodes.Template) -> list[str | tuple[str, str | None]] | None:
    """Most templates only insert `name` or `name.variable`, which needs a tenth of Jinja's time."""
    pieces: list[str | tuple[str, str | None]] = []
    for output in tree.body:
        for node in output.nodes if isinstance(output, nodes.Output) else [output]:
            if isinstance(node, nodes.TemplateData):
                pieces.append(node.data)
            elif isinstance(node, nodes.Name):
                pieces.append((node.name, None))
            elif isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
                pieces.append((node.node.name, node.attr))
            else:
                return None
    return pieces
