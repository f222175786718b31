"""Making the nodes of a judged measure, and of a rule's fallback."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from batchkit.domain.calls.judge import ALSO_JUDGED, ASKS, JUDGED, Judge
from batchkit.domain.calls.templates import BoundTemplate, Earlier
from batchkit.expr.templates import EARLIER, compiled
from batchkit.grid import conditions, verdicts
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.graph import Node, Place, Prompt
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
        context = path.context if is_whole else path.context | judged.turn.elements
        prompt = self._prompt(name, judge, context)
        if is_whole or name in self._conditional or any(map(prompt.spec.prompt.reads, EARLIER)):
            writer = recipes(quotes)
            template = self._with_earlier(name, prompt.spec.prompt, judged, writer, quotes)
            when = writer.condition(measure, judged.turn) if name in self._conditional else None
            prompt = Prompt(replace(prompt.spec, prompt=template, when=when, whole_since=judged.whole_since))
        if self._binder.blanks.factor:
            source = self._binder.mistakes.compiled(judge.prompt, ("measures", name, "judge", "prompt"))
            prompt = self._binder.blanks.noted(prompt, [source], context, partial(self._refilled, name, prompt.spec))
        params = (("measures", name, "judge", "params"), judge.params)
        places = []
        for model in judge.models:
            target = self._targets.judge(model, path.model, params, path.context, **self._asked[name])
            for repeat in range(judge.repeats):
                node = side_calls.node(prompt, target, None, tuple(quotes), repeat)
                node.steps = ASKS
                if prompt.spec.when or prompt.spec.reads_reasoning or judged.whole_since:
                    node.certainty = "conditional"
                places.append(Place("judge", name, judged.node.turn, node, model.label, repeat + 1))
        return places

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

    def _refilled(self, name: str, like: Judge, context: Context) -> Prompt[Judge]:
        """The same verdict, with what its prompt reads of another cell."""
        bound = self._bound(name, like.prompt.source, context)
        return Prompt(replace(like, prompt=replace(bound, earlier=like.prompt.earlier)))

    def _bound(self, name: str, source: str, context: Context) -> BoundTemplate:
        left_open = [*JUDGED, *(each for each in ALSO_JUDGED if each not in context)]
        return self._binder.late.bind(source, ("measures", name, "judge", "prompt"), context, left_open=left_open)

    def _prompt(self, name: str, judge: schema.JudgeSection, context: Context) -> Prompt[Judge]:
        """A judge's prompt, with what it reads of the cell."""
        binder, where = self._binder, ("measures", name, "judge", "prompt")
        system_at = ("measures", name, "judge", "system")

        def make() -> Prompt[Judge]:
            bound = self._bound(name, judge.prompt, context)
            return Prompt(Judge(bound, self._forms[name], binder.renderer.text(judge.system, system_at, context)))

        if name not in self._reads:
            compile_at = binder.mistakes.compiled
            templates = [compile_at(judge.prompt, where), compile_at(judge.system, system_at)]
            self._reads[name] = [read for each in templates if each for read in (*each.reads, *each.local)]
        return binder.renderer.cached(where, self._reads[name], context, make)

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
