"""Templates and expressions, compiled once, with the names that each one reads."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from jinja2 import TemplateError, TemplateSyntaxError, Undefined, UndefinedError, nodes
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from batchkit.grid import limits, sandbox
from batchkit.grid.values import ITSELF, Level

Kind = Literal["text", "pattern", "expression"]
EARLIER = ("replies", "measures")
_MARKUP = re.compile(r"\{[{%#]")


def _printable(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value


_TEXT = sandbox.Sandbox(_printable)
_PATTERN = sandbox.Sandbox(lambda value: re.escape(str(_printable(value))))


class TemplateMistake(Exception):
    """A template cannot be compiled or rendered."""


class MissingValue(TemplateMistake):
    """A template reads something that has no value."""


class Compiled:
    """`reads` maps each name to the attributes read of it, or to None when it is used whole."""

    def __init__(self, source: str, kind: Kind) -> None:
        self.source, self.kind = source, kind
        self.reads: dict[str, set[str] | None] = {}
        self.guarded = False  # Whether it tests for missing values itself.
        self._pieces: list[str | tuple[str, str | None]] | None = None
        self.literal = kind != "expression" and not _MARKUP.search(source)
        if self.literal:
            return
        environment = _PATTERN if kind == "pattern" else _TEXT
        try:
            tree = _Flatten().visit(_expression(source) if kind == "expression" else environment.parse(source))
            self._survey(tree)
            self._pieces = _pieces(tree) if kind == "text" else None
            self._template = environment.from_string(sandbox.Restrict().visit(tree).set_environment(environment))
        except TemplateError as error:
            hint = "" if kind == "expression" else " To send braces as they are, put them in {% raw %}...{% endraw %}."
            raise TemplateMistake(f"{str(error.message).rstrip('.')}.{hint}") from None
        except (RecursionError, SyntaxError, MemoryError, ValueError):
            raise TemplateMistake("this is nested too deeply, or holds too long a number") from None

    def _survey(self, tree: nodes.Template) -> None:
        own = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"} | {"range"}
        own |= {"loop"} if tree.find(nodes.For) else set()
        methods = {id(call.node) for call in tree.find_all(nodes.Call)}
        for parent in (tree, *tree.find_all(nodes.Node)):
            self.guarded |= getattr(parent, "name", None) in ("defined", "undefined", "default", "d")
            for child in parent.iter_child_nodes():
                if not isinstance(child, nodes.Name) or child.name in own:
                    continue
                attributes = self.reads.setdefault(child.name, set())
                named = isinstance(parent, nodes.Getattr) and id(parent) not in methods
                if not (named or isinstance(parent, nodes.Output | nodes.Compare | nodes.Operand)):
                    self.reads[child.name] = None
                elif attributes is not None:
                    attributes.add(getattr(parent, "attr", ITSELF))

    def __call__(self, context: Mapping[str, Any]) -> Any:
        if self.literal:
            return self.source
        if self._pieces and (text := _joined(self._pieces, context)) is not None:
            return text
        sandbox.begin()
        try:
            return self._evaluate(context) if self.kind == "expression" else self._render(context)
        except UndefinedError as error:
            raise MissingValue(error.message) from None
        except (TemplateError, ArithmeticError, TypeError, ValueError, LookupError, AttributeError) as error:
            raise TemplateMistake(str(error)) from None

    def _render(self, context: Mapping[str, Any]) -> str:
        parts = []
        for part in self._template.generate(context):
            sandbox.spend(len(part))
            parts.append(part)
        return "".join(parts)

    def _evaluate(self, context: Mapping[str, Any]) -> Any:
        scope = self._template.new_context(dict(context))
        for _ in self._template.root_render_func(scope):
            pass
        result = scope.vars["result"]
        if isinstance(result, Undefined):
            result._fail_with_undefined_error()
        return result


@lru_cache(maxsize=65536)
def compiled(source: str, kind: Kind = "text") -> Compiled:
    return Compiled(source, kind)


def _expression(source: str) -> nodes.Template:
    bare = re.fullmatch(r"\s*\{\{(.*)\}\}\s*", source, re.DOTALL)
    parser = Parser(_TEXT, bare[1] if bare else source, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        hint = " (to compare, use ==)" if parser.stream.current.value == "=" else ""
        raise TemplateSyntaxError(f"unexpected `{parser.stream.current.value}`{hint}", 1)
    return nodes.Template([nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)], lineno=1)


class _Flatten(NodeTransformer):
    """Rewrites `x["a"]` as `x.a`, and `replies.jab[2]` as the one attribute `jab[2]`."""

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        inner, key = node.node, node.arg.value if isinstance(node.arg, nodes.Const) else None
        if isinstance(key, str):
            return nodes.Getattr(inner, key, "load", lineno=node.lineno)
        earlier = isinstance(inner, nodes.Getattr) and getattr(inner.node, "name", None) in EARLIER
        if isinstance(key, int) and isinstance(inner, nodes.Getattr) and earlier:
            return nodes.Getattr(inner.node, f"{inner.attr}[{key}]", "load", lineno=node.lineno)
        return node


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


def _joined(pieces: list[str | tuple[str, str | None]], context: Mapping[str, Any]) -> str | None:
    """None where anything is unusual, which leaves the answer or the error to Jinja."""
    parts = []
    size = 0
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
            continue
        value = context.get(piece[0])
        if piece[1] is not None:
            value = value.variables.get(piece[1]) if type(value) is Level else None
        if not isinstance(value, str):
            return None
        size += len(value)
        parts.append(value)
    return "".join(parts) if size <= limits.TEMPLATE_CHARACTERS else None
