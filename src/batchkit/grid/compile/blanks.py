"""Noting what in one row's graph comes from that row, so that the graph can serve as a stencil for the next rows."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from batchkit.expr.templates import Compiled
from batchkit.grid.compile.graph import Node, Prompt
from batchkit.grid.compile.variables import Context
from batchkit.grid.schema.models import Model

Fill = Callable[[Context], Prompt[Any] | None]  # Makes a prompt. None means that the row must be expanded in full.


class Blank(NamedTuple):
    """A prompt that reads the row."""

    prompt: Prompt[Any]  # As the first row has it. No node has this very object unless it comes from here.
    context: Context
    fill: Fill


class Identity(NamedTuple):
    """A path's `identity`, and what it was made from."""

    key: bytes
    model: Model
    factors: dict[str, str]


class Exclusion(NamedTuple):
    """What `exclude` said of a cell, or of an arm."""

    model: Model
    factors: dict[str, str]
    is_excluded: bool


class Blanks:
    """While `factor` is set, the makers of nodes note here all that reads that factor's level."""

    def __init__(self) -> None:
        self.factor: str | None = None
        self._row_names: set[str] = set()  # That factor, and those whose variables may hold its text.
        self.prompts: dict[Hashable, Blank] = {}
        self.identities: list[Identity] = []
        self.exclusions: list[Exclusion] = []
        self.is_atypical = False  # Other rows may have a prompt or a node that this one lacks.

    def start(self, factor: str, carriers: Iterable[str]) -> None:
        self.factor, self._row_names, self.is_atypical = factor, {factor, *carriers}, False
        self.prompts, self.identities, self.exclusions = {}, [], []

    def stop(self) -> None:
        self.factor = None

    def reads_row(self, template: Compiled) -> bool:
        return not self._row_names.isdisjoint((*template.reads, *template.local))

    def noted(
        self, prompt: Prompt[Any], templates: Iterable[Compiled | None], context: Context, fill: Fill
    ) -> Prompt[Any]:
        """The prompt for a node to have, given the templates that it was made from."""
        reading = [template for template in templates if template and self.reads_row(template)]
        if not reading:
            return prompt
        names = [name for template in reading for name in (*template.reads, *template.local) if name != self.factor]
        key = (*reading, type(prompt.spec), prompt.key, *[id(context.get(name)) for name in names])
        if key not in self.prompts:
            self.prompts[key] = Blank(Prompt(prompt.spec), dict(context), fill)
        return self.prompts[key].prompt

    def note_samples(self, prompt: Prompt[Any], nodes: Iterable[Node]) -> None:
        """Note the nodes that were asked for with a prompt. No stencil can follow a blank into any other prompt."""
        others = {node.prompt for node in nodes} - {prompt}
        if others and any(blank.prompt is prompt or blank.prompt in others for blank in self.prompts.values()):
            self.is_atypical = True
