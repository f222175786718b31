"""The way in to a design's templates."""

from batchkit.grid import conditions
from batchkit.grid.compile.blanks import Blanks
from batchkit.grid.compile.contexts import Contexts
from batchkit.grid.compile.late_templates import LateTemplates
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.renderer import Renderer
from batchkit.grid.compile.rules import Rules
from batchkit.grid.compile.variables import Context, TemplateVariables
from batchkit.grid.design import Design
from batchkit.grid.schema.measures import Measure

__all__ = ["Binder", "Context"]


class Binder:
    """Binds a design's templates to its cells. It only puts together the parts that do so."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.mistakes = Mistakes(design.source)
        self.variables = TemplateVariables(self.mistakes)
        self.contexts = Contexts(design, self.variables, self.mistakes)
        self.renderer = Renderer(design.branches, self.mistakes, self.variables)
        self.late = LateTemplates(self.mistakes, self.variables, self.renderer)
        self.blanks = Blanks()
        # What reading a study's replies needs:
        self.context = self.contexts.of_cell
        self.holds = self.renderer.holds
        self.words = self.renderer.words
        self.rule = Rules(design, self.mistakes, self.renderer, self.late).rule

    def applies(self, name: str, measure: Measure, context: Context) -> bool:
        """Whether a measure's `when` holds in a cell, or may once there are replies."""
        if measure.when and conditions.depends_on_replies(measure, self.design):
            return conditions.may_hold(measure.when, self.renderer.with_branches(context))
        return self.holds(measure.when, ("measures", name, "when"), context)
