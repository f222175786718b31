"""Making the nodes of a judged measure, and of a rule's fallback."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from batchkit.domain.calls.judge import ALSO_JUDGED, ASKS, JUDGED, Judge
from batchkit.domain.calls.templates import BoundTemplate, Earlier
from batchkit.expr.templates import EARLIER, Compiled, compiled
from batchkit.grid import conditions, verdicts
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.graph import Node, Place, Prompt, Target
from batchkit.grid.compile.paths import PlannedTurn, Quotes, ScriptPath
from batchkit.grid.compile.recipes import Recipes
from batchkit.grid.compile.references import References
from batchkit.grid.compile.side_calls import SideCalls
from batchkit.grid.compile.targets import Targets
from batchkit.grid.compile.variables import Context
from batchkit.grid.schema import measures as schema
from batchkit.grid.schema.fields import Params
from batchkit.jsonio import Json, canonical

_FALLBACK = BoundTemplate(verdicts.FALLBACK_PROMPT, {})


class Judged(NamedTuple):
    """What a judge is asked about."""

    path: ScriptPath
    turn: PlannedTurn
    node: Node  # The turn's, or that of a probe which follows it.
    whole_since: int | None = None  # As in `Judge`.


class _Panel(NamedTuple):
    """What a measure's verdicts have in common, on all the turns that have one context."""

    context: Context
    prompt: Prompt[Judge]
    reads_turns: bool  # In its prompt or its `when`, so that each verdict has a prompt of its own.
    is_conditional: bool
    targets: list[tuple[str, Target]]  # With the label of each judge.


class JudgeMaker:
    """In each method, `recipes` gives the writer of recipes for a call with these quotes."""

    def __init__(self, binder: Binder, targets: Targets, references: References) -> None:
        self._binder, self._targets, self._references = binder, targets, references
        self._measures = binder.design.grid.measures
        self._forms = {name: verdicts.form(each.judge) for name, each in self._measures.items() if each.judge}
        self._asked: dict[str, Json] = {
            name: {"schema": form.schema(), "probabilities": form.weighted, "brief": form.is_brief}
            for name, form in self._forms.items()
        }
        self._reads: dict[str, list[str]] = {}  # The names that each judge's templates read.
        self._panels: dict[str, _Panel] = {}  # The latest of each measure.
        self._conditional = {
            name for name, each in self._measures.items() if conditions.depends_on_replies(each, binder.design)
        }

    def verdicts(
        self, name: str, judged: Judged, side_calls: SideCalls, recipes: Callable[[Quotes], Recipes]
    ) -> list[Place]:
        """A place for each judge and repeat."""
        measure, path = self._measures[name], judged.path
        judge = measure.judge
        assert judge
        quotes = {judged.node: 0}
        is_whole = judged.whole_since is not None
        context = path.context
        if judged.turn.elements and not is_whole and self._may_read(name, judge, judged.turn.elements):
            context = context | judged.turn.elements
        panel = self._panels.get(name)
        if panel is None or panel.context is not context:
            panel = self._panels[name] = self._panel(name, judge, path, context)
        prompt, is_conditional = panel.prompt, panel.is_conditional
        if is_whole or panel.reads_turns:
            writer = recipes(quotes)
            template = self._with_earlier(name, prompt.spec.prompt, judged, writer, quotes)
            when = writer.condition(measure, judged.turn) if name in self._conditional else None
            prompt = Prompt(replace(prompt.spec, prompt=template, when=when, whole_since=judged.whole_since))
            is_conditional = bool(when or prompt.spec.reads_reasoning or judged.whole_since)
        if self._binder.blanks.factor:
            fill = partial(self._refilled, name, judge, prompt.spec)
            prompt = self._binder.blanks.noted(prompt, self._templates(name, judge), context, fill)
        places = []
        for label, target in panel.targets:
            for repeat in range(judge.repeats):
                node = side_calls.node(prompt, target, None, tuple(quotes), repeat)
                node.steps = ASKS
                if is_conditional:
                    node.certainty = "conditional"
                places.append(Place("judge", name, judged.node.turn, node, label, repeat + 1))
        return places

    def _panel(self, name: str, judge: schema.JudgeSection, path: ScriptPath, context: Context) -> _Panel:
        prompt = self._prompt(name, judge, context)
        reads_turns = name in self._conditional or any(map(prompt.spec.prompt.reads, EARLIER))
        params = (("measures", name, "judge", "params"), judge.params)
        targets = [
            (model.label, self._targets.judge(model, path.model, params, path.context, **self._asked[name]))
            for model in judge.models
        ]
        return _Panel(context, prompt, reads_turns, prompt.spec.reads_reasoning, targets)

    def fallback(
        self, name: str, judged: Judged, side_calls: SideCalls, recipes: Callable[[Quotes], Recipes]
    ) -> list[Place]:
        """The place of a verdict that is bought only if the rule leaves the reply unread."""
        measure, path = self._measures[name], judged.path
        model = measure.fallback
        assert model
        form = verdicts.fallback_form(self._binder.rule(name, measure, path.context))
        quotes = {judged.node: 0}
        prompt = Prompt(Judge(_FALLBACK, form, when=recipes(quotes).unread(name, judged.turn)))
        # A choice's labels may differ between cells, and the schema with them.
        params = (("measures", name, "fallback", canonical(form.stored()).decode()), Params())
        target = self._targets.judge(model, path.model, params, path.context, schema=form.schema())
        node = side_calls.node(prompt, target, None, tuple(quotes))
        node.steps, node.certainty = ASKS, "fallback"
        return [Place("judge", name, judged.node.turn, node, model.label)]

    def _refilled(self, name: str, judge: schema.JudgeSection, like: Judge, context: Context) -> Prompt[Judge]:
        """The same verdict, with what its templates read of another cell."""
        bound = self._bound(name, judge.prompt, context)
        if like.prompt.earlier:
            bound = replace(bound, earlier=like.prompt.earlier)
        system = judge.system and self._system(name, judge, context)
        return Prompt(Judge(bound, like.form, system, like.when, like.whole_since))

    def _system(self, name: str, judge: schema.JudgeSection, context: Context) -> str:
        return self._binder.renderer.text(judge.system, ("measures", name, "judge", "system"), context)

    def _bound(self, name: str, source: str, context: Context) -> BoundTemplate:
        left_open = [*JUDGED, *[each for each in ALSO_JUDGED if each not in context]]
        return self._binder.late.bind(source, ("measures", name, "judge", "prompt"), context, left_open=left_open)

    def _prompt(self, name: str, judge: schema.JudgeSection, context: Context) -> Prompt[Judge]:
        """A judge's prompt, with what it reads of the cell."""
        binder, where = self._binder, ("measures", name, "judge", "prompt")

        def make() -> Prompt[Judge]:
            bound = self._bound(name, judge.prompt, context)
            return Prompt(Judge(bound, self._forms[name], self._system(name, judge, context)))

        return binder.renderer.cached(where, self._names_read(name, judge), context, make)

    def _templates(self, name: str, judge: schema.JudgeSection) -> list[Compiled | None]:
        compile_at, where = self._binder.mistakes.compiled, ("measures", name, "judge")
        return [compile_at(judge.prompt, (*where, "prompt")), compile_at(judge.system, (*where, "system"))]

    def _names_read(self, name: str, judge: schema.JudgeSection) -> list[str]:
        if name not in self._reads:
            templates = self._templates(name, judge)
            self._reads[name] = [read for each in templates if each for read in (*each.reads, *each.local)]
        return self._reads[name]

    def _may_read(self, name: str, judge: schema.JudgeSection, elements: Context) -> bool:
        """Whether a judge may read an element of an `each`, itself or through a variable that is a template."""
        return bool(self._binder.variables.deferred) or not elements.keys().isdisjoint(self._names_read(name, judge))

    def _with_earlier(
        self, name: str, template: BoundTemplate, judged: Judged, writer: Recipes, quotes: Quotes
    ) -> BoundTemplate:
        """A prompt with the replies and measures that it reads, as they stand at the judged turn."""
        parsed = compiled(template.source)
        if parsed.reads.keys().isdisjoint(EARLIER):
            return template
        where = ("measures", name, "judge", "prompt")
        gate = judged.node.gate if judged.whole_since is None else None
        so_far = replace(judged.path, turns=judged.path.turns[: judged.turn.node.turn], gate=gate)
        found = {each: writer.latest(each, gate, judged.turn) for each in sorted(parsed.reads.get("measures") or ())}
        for each, recipe in found.items():
            self._references.expect_measure(each, bool(recipe), where)
        recipes = {each: recipe for each, recipe in found.items() if recipe}
        return replace(template, earlier=Earlier(self._references.replies(so_far, quotes, parsed, where), {}, recipes))
