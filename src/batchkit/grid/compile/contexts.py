"""The names that a cell's templates see: its model, and its level of each factor."""

from collections.abc import Mapping

from batchkit.expr.values import Level, wrap
from batchkit.grid.compile.draws import Drawer
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.variables import DEEPEST, Context, TemplateVariables
from batchkit.grid.design import Design
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.models import Model

_UNRENDERED = "(unrendered)"  # In a context, its levels whose variables are templates, as the grid has them.


class Contexts:
    """Makes contexts. The same level is the same object in each, which is how `Renderer.cached` knows it again."""

    def __init__(self, design: Design, variables: TemplateVariables, mistakes: Mistakes) -> None:
        self._design, self._variables = design, variables
        self._levels: dict[tuple[str, str], tuple[Level, bool]] = {}  # Each with whether it holds a template.
        self._latest_rows: dict[str, tuple[str, Level]] = {}  # By factor, each with its name.
        self._drawers = {name: Drawer(name, draw, variables, mistakes) for name, draw in design.grid.draws.items()}
        self._arms: dict[str, Level] = {}

    def arm(self, name: str) -> Level:
        """An arm, as a level of its branch."""
        if name not in self._arms:
            self._arms[name] = Level(name, {})
        return self._arms[name]

    def row(self, factor: str, name: str) -> Level:
        """A level whose variables are no templates."""
        latest = self._latest_rows.get(factor)
        if latest is None or latest[0] != name:
            latest = self._latest_rows[factor] = (name, Level(name, self._design.levels[factor][name]))
        return latest[1]

    def of_cell(self, model: Model, factors: Mapping[str, str]) -> Context:
        """`factors` holds the cell's level of each factor, and those of branches and draws as far as it has any."""
        context, with_templates = self._unrendered(model, factors)
        for name, drawer in self._drawers.items():
            if name in factors:
                context[name] = drawer.value(context, factors[name])
                if self._variables.deferred:
                    with_templates.append(name)
        if with_templates:
            context[_UNRENDERED] = {name: context[name] for name in with_templates}
            self._render_variables(context, with_templates)
        return context

    def change_row(self, context: Context, factor: str, row: Level, drawn: Mapping[str, str]) -> None:
        """Give a context another row and these draws, and render the variables of the other levels anew."""
        context[factor] = row
        for name, level in drawn.items():
            context[name] = self._drawers[name].value(context, level)
        if unrendered := context.get(_UNRENDERED):
            context.update(unrendered)
            self._render_variables(context, list(unrendered))

    def draw(self, factors: Mapping[str, str], seed: bytes) -> dict[str, str]:
        """The level of each draw."""
        context, _ = self._unrendered(self._design.grid.models[0], factors)
        del context["model"]
        drawn = {}
        for name, drawer in self._drawers.items():
            drawn[name] = drawer.level(context, seed)
            context[name] = drawer.value(context, drawn[name])
        return drawn

    def _unrendered(self, model: Model, factors: Mapping[str, str]) -> tuple[Context, list[str]]:
        """A context without the draws, and the names in it whose variables are templates still to render."""
        context: Context = {}
        with_templates = []
        tables = self._design.tables
        for name, level in (("model", model.label), *factors.items()):
            if name in tables:  # Text from a data file is never a template.
                context[name] = self.row(name, level)
                continue
            if name in self._drawers:
                continue
            if (name, level) not in self._levels:
                self._levels[name, level] = self._level(name, level, model)
            context[name], has_template = self._levels[name, level]
            if has_template:
                with_templates.append(name)
        return context, with_templates

    def _level(self, name: str, level: str, model: Model) -> tuple[Level, bool]:
        design, defer = self._design, self._variables.defer
        deferred_before = len(self._variables.deferred)
        if name == "model":
            where: Where = ("models", design.grid.models.index(model), "vars")
            made = Level(level, {"id": model.id} | defer(model.vars, where))
        else:
            variables = design.levels[name][level] if name in design.levels else {}
            made = Level(defer(level, ("factors", name)), defer(variables, ("factors", name, level)))
        return made, len(self._variables.deferred) > deferred_before

    def _render_variables(self, context: Context, names: list[str]) -> None:
        """Render what can be of these levels. Variables may refer to variables, so it may take several passes."""
        for _ in range(DEEPEST):
            changed = False
            for name in names:
                before = context[name]
                after = context[name] = wrap(self._variables.render_ready(before, context))
                if after != before or (isinstance(after, Level) and after.variables != before.variables):
                    changed = True
            if not changed:
                return
