"""Mistakes that the schema cannot see: references to nothing, and names that collide."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from batchkit.domain.calls.judge import ALSO_JUDGED, JUDGED
from batchkit.domain.calls.shown import PARTS
from batchkit.errors import Mistake
from batchkit.expr.templates import EARLIER, Compiled, Kind, TemplateMistake, compiled
from batchkit.expr.turn_names import turn_name
from batchkit.expr.values import ITSELF
from batchkit.grid import conditions, limits
from batchkit.grid.checks.analyses import check_analyses
from batchkit.grid.checks.headers import check_headers
from batchkit.grid.checks.secrets import check_secrets
from batchkit.grid.checks.transcripts import check_transcripts
from batchkit.grid.conditions import OF_TURN, inputs, measure_names, unknown_levels
from batchkit.grid.design import Design, walk
from batchkit.grid.loading.data import is_named_by_content
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.measures import BY_CONVERSATION, ComparisonSection, Measure
from batchkit.grid.schema.models import Model
from batchkit.grid.schema.turns import Borrowed, ByActor, ScriptItem
from batchkit.providers.registry import HOSTS, RESERVED_NAMES
from batchkit.suggestions import suggest

# Names that templates and expressions already use.
RESERVED = frozenset((*EARLIER, *OF_TURN, "model", "replicate", "conversation", "user", "reply", "transcript"))


def check(design: Design) -> Iterator[Mistake]:
    checker = Checker(design)
    checker.run()
    checker.found += check_analyses(design)
    checker.found += check_headers(design)
    checker.found += check_transcripts(design.grid)
    checker.found += check_secrets(design.grid)
    return (design.source.mistake(where, message) for where, message in checker.found)


class Checker:
    def __init__(self, design: Design) -> None:
        self.design, self.grid = design, design.grid
        self.found: list[tuple[Where, str]] = []
        self.crossed = {"model", *self.grid.factors, *self.grid.draws}
        self.factors = {*self.crossed, *design.branches}
        self.ids = design.turn_ids
        self.elements = {turn.element for _, turn in walk(self.grid.turns) if turn.element}
        self.measures = measure_names(design)
        self._read_by_calls: list[tuple[Where, str]] = []

    def note(self, where: Where, message: str) -> None:
        self.found.append((where, message))

    def refer(self, where: Where, what: str, name: str, known: Collection[str]) -> bool:
        if name not in known:
            self.note(where, f"there is no {what} `{name}`.{suggest(name, known)}")
        return name in known

    def distinct(self, where: Where, names: Iterable[str], remedy: str = "") -> None:
        for name, count in Counter(names).items():
            if count > 1:
                self.note(where, f"`{name}` is listed {count} times{remedy}")

    def template(self, where: Where, source: str | None, names: Collection[str], kind: Kind = "text") -> Compiled:
        try:
            template = compiled(source or "", kind if source else "text")
        except TemplateMistake as error:
            self.note(where, str(error))
            return compiled("")
        for name in template.reads:
            if name not in names:
                self.note(where, f"`{name}` is not defined here.{self._about_unknown(name, names, kind)}")
        for name in sorted(template.used_as_text):
            table = self.design.tables.get(name, {})
            if is_named_by_content(table):
                columns = ", ".join(next(iter(table.values())))
                self.note(where, f"`{name}` is a whole row: name a column, as in {name}.NAME. It has: {columns}")
        self.found += [(where, message) for message in unknown_levels(template.compared, self.design, rendered=True)]
        return template

    def _about_unknown(self, name: str, names: Collection[str], kind: Kind) -> str:
        """Advice on a name that a template reads, and that is not among those that it may."""
        if name in self.measures and "measures" in names:
            return f" It is a measure, which is read here as `measures.{name}`."
        for what, known in (("measure", self.measures), ("draw", self.grid.draws), ("branch", self.design.branches)):
            if name in known:
                return f" It is a {what}, and this can read only: {', '.join(sorted(names)) or 'no name'}."
        hint = f' If it is a level, quote it: "{name}".' if kind == "expression" else ""
        return hint + suggest(name, sorted(names))

    def levels(self, where: Where, factor: str, levels: Iterable[str]) -> None:
        if self.refer(where, "factor", factor, sorted(self.factors - self.grid.draws.keys())):
            ids = [model.id for model in self.grid.models] if factor == "model" else []
            named = [(factor, level) for level in levels if level not in ids]
            self.found += [(where, message) for message in unknown_levels(named, self.design)]

    def run(self) -> None:
        grid = self.grid
        self._names()
        self._models(("models",), [] if grid.only_imports else grid.models, judges=False)
        for index, rule in enumerate(grid.exclude):
            if isinstance(rule, str):
                self.template(("exclude", index), rule, self.factors - grid.draws.keys(), "expression")
                continue
            for factor, levels in rule.items():
                self.levels(("exclude", index, factor), factor, levels)
        for index, (name, draw) in enumerate(grid.draws.items()):
            if isinstance(draw.candidates, str):
                known = {*grid.factors, *list(grid.draws)[:index]}
                self.template(("draws", name, draw.kind), draw.candidates, known, "expression")
        for factor, level in grid.existing.items():
            self.levels(("existing", factor), factor, [level])
        self.template(("system",), grid.system, self.crossed)
        for name, tool in grid.tools.items():
            self.template(("tools", name, "description"), tool.description, self.crossed)
            self.template(("tools", name, "result"), tool.result, {*self.crossed, "arguments"})
            self.template(("tools", name, "when"), tool.when, self.crossed, "expression")
        for name, actor in grid.actors.items():
            self._models(("actors", name, "model"), [actor.model], judges=True)
            self.template(("actors", name, "system"), actor.system, self.factors | self.elements)
        self._script(grid.turns, ("turns",), {*self.crossed, *EARLIER}, set())
        for name, probe in grid.probes.items():
            self.template(("probes", name, "user"), probe.user, self.factors | self.elements)
            self.template(("probes", name, "when"), probe.when, self.factors, "expression")
            for after in probe.after:
                self._turn_name(("probes", name, "after"), after, ["each", "last"])
        for name, measure in grid.measures.items():
            self._measure(("measures", name), measure)
        self._no_cycle()
        for name, comparison in grid.comparisons.items():
            self._comparison(("comparisons", name), comparison)

    def _names(self) -> None:
        grid = self.grid
        if grid.name.endswith(".simulated"):
            self.note(("name",), "names that end in .simulated are kept for --simulate")
        for name in grid.endpoints.keys() & {*RESERVED_NAMES, "self"}:
            self.note(("endpoints", name), f"`{name}` is built in; give the endpoint another name")
        branches = [((*where, "branch"), turn.branch) for where, turn in walk(grid.turns) if turn.branch]
        taken = {*RESERVED, *(("a", "b") if grid.comparisons else ())}
        for where, name in [*((("factors", name), name) for name in grid.factors), *branches]:
            if name in taken or (where[0] == "turns" and name in grid.factors):
                self.note(where, f"the name `{name}` is already in use; give this factor another")
        for name in grid.draws.keys() & {*taken, *self.design.factor_names}:
            self.note(("draws", name), f"the name `{name}` is already in use; give this draw another")
        for name in self.measures:
            asking = (where for where, turn in walk(grid.turns) if turn.id == name and turn.options)
            place = ("measures", name) if name in grid.measures else next(asking, ("probes", name))
            if name in self.factors or name in ("turn", "replicate", "conversation") or self.measures.count(name) > 1:
                self.note(place, f"the name `{name}` is already in use; give this measure another")
        for name in grid.probes.keys() & set(self.ids):
            self.note(("probes", name), f"`{name}` is also a turn's id; give the probe another name")
        for name, given in grid.factors.items():
            self.distinct(("factors", name), given if isinstance(given, list) else ())
        cells = math.prod(map(len, self.design.levels.values()))
        models = 1 if grid.only_imports else len(grid.models)
        count = grid.replicates * models * (min(cells, grid.sample.cells) if grid.sample else cells)
        if count > limits.CALLS:
            self.note(
                ("factors",), f"{count:,} conversations are over the limit of {limits.CALLS:,} calls. See `sample`"
            )

    def _models(self, where: Where, models: list[Model], *, judges: bool) -> None:
        self.distinct(where, [model.label for model in models], "; tell them apart with `as`")
        aliases = {"self", *self.design.level_names("model")} if judges and not self.grid.only_imports else set()
        for index, model in enumerate(models):
            provider, _, name = model.id.partition("/")
            if model.id in aliases:
                continue
            if not name:
                example = f"such as anthropic/claude-haiku-4-5.{suggest(model.id, sorted(aliases))}"
                self.note((*where, index), f"`{model.id}` must be written provider/model, {example}")
            elif provider == "gemini" and provider not in self.grid.endpoints:
                self.note((*where, index), f"there is no provider `gemini`. Did you mean `google/{name}`?")
            else:
                self.refer((*where, index), "provider or endpoint", provider, [*HOSTS, *self.grid.endpoints])

    def _turn_name(self, where: Where, name: str, also: Iterable[str] = ()) -> None:
        self.refer(where, "turn with the id", turn_name(name).id, [*self.ids, *also])

    def _script(self, turns: list[ScriptItem], base: Where, names: set[str], inside: set[str]) -> None:
        """`names` gains each branch as the script reaches it. `inside` holds the branches around these turns."""
        self.distinct(base, [turn.id for turn in turns if turn.id and not turn.when], " as an id")
        for index, turn in enumerate(turns):
            where = (*base, index)
            if isinstance(turn.each, str):
                self.template((*where, "each"), turn.each, names - set(EARLIER), "expression")
            if turn.element in names:
                self.note((*where, "as"), f"the name `{turn.element}` is already in use")
            local = names | {turn.element} if turn.element else names
            fixed = local - set(EARLIER)
            self._earlier((*where, "when"), turn.when, fixed if turn.branch or turn.restart else local, "expression")
            for key, side in (("user", turn.user), ("assistant", turn.assistant)):
                if isinstance(side, Borrowed):
                    self._copy((*where, key), [side.source], side.arm, fixed)
                elif isinstance(side, ByActor):
                    self.refer((*where, key, "by"), "actor", side.by, self.grid.actors)
                    self._earlier((*where, key, "prompt"), side.prompt, local, "text")
                else:
                    self._earlier((*where, key), side, local, "text")
            if turn.repeat:
                self._loop(where, turn, local)
            self._copy(where, turn.copies or [], turn.arm, fixed)
            self.template((*where, "prefill"), turn.prefill, fixed)
            if (
                turn.id in self.design.options.keys() - self.grid.probes
                and turn.options != self.design.options[turn.id]
            ):
                self.note(where, f"the turns called `{turn.id}` are one measure, so they need the same `options`")
            if turn.call:
                self.refer((*where, "call", "tool"), "tool", turn.call.tool, self.grid.tools)
                self.template((*where, "call", "result"), turn.call.result, fixed)
            self._script(turn.turns or [], (*where, "turns"), local, inside)
            if turn.branch in inside:
                self.note((*where, "branch"), f"`{turn.branch}` is already the name of a branch around this one")
            if turn.branch:
                local.add(turn.branch)
                for arm, inner in (turn.arms or {}).items():
                    self._script(inner, (*where, "arms", arm), local, inside | {turn.branch})
            names |= local & self.factors

    def _loop(self, where: Where, loop: ScriptItem, names: set[str]) -> None:
        self._earlier((*where, "until"), loop.until, names, "expression")
        for place, inner in walk(loop.turns or [], (*where, "turns")):
            if inner.branch:
                self.note(place, "a conversation branches once on each name: put the loop inside each arm")
            if inner.restart and loop.until:
                self.note(place, "`restart` cannot depend on a reply, so it cannot be in a loop that has `until`")

    def _copy(self, where: Where, sources: list[str], arm: str | None, names: set[str]) -> None:
        for source in sources:
            if self.template((*where, "copy"), source, names).literal:
                self._turn_name((*where, "copy"), source)
        if arm and self.template((*where, "from"), arm, names).literal:
            self.refer((*where, "from"), "arm", arm, [name for arms in self.design.branches.values() for name in arms])

    def _earlier(self, where: Where, source: str | None, names: set[str], kind: Kind) -> Compiled:
        template = self.template(where, source, names, kind)
        for name in template.reads.keys() & set(EARLIER) & names:
            for reference in template.reads[name] or [ITSELF]:
                head, _, attribute = reference.partition(".")
                if reference == ITSELF:
                    self.note(where, f"`{name}` needs a name after it, as in {name}.NAME")
                elif name == "replies":
                    self._turn_name(where, reference)
                elif self.refer(where, "measure", turn_name(head).id, self.measures):
                    self._read_while_running(where, turn_name(head).id, {attribute})
        return template

    def _read_while_running(self, where: Where, name: str, attributes: set[str]) -> None:
        """Check a measure that a call reads before it is sent."""
        self.found += [(where, message) for message in conditions.wrong_attributes(name, attributes, self.design)]
        self._read_by_calls.append((where, name))

    def _none_too_late(self) -> None:
        for where, name in self._read_by_calls:
            for needed in sorted(conditions.needs(self.grid, [name]) & self.grid.measures.keys()):
                if self.grid.measures[needed].kind in ("embedding", "rated"):
                    self.note(where, f"`{needed}` has no value until the study has run, so no call can depend on it")

    def _measure(self, where: Where, measure: Measure) -> None:
        if measure.of:
            whole = ["conversation"] if measure.judge and not measure.judge.extract else []
            self._turn_name((*where, "of"), measure.of, [*self.grid.probes, *whole])
        if measure.models and measure.of in self.grid.probes and self.grid.probes[measure.of].options:
            self.note((*where, "of"), f"the probe `{measure.of}` has options, so it is a measure already")
        self._when((*where, "when"), measure)
        self.template((*where, "unless_prompted"), measure.unless_prompted, {*self.factors, "yes", "no"}, "expression")
        self.template((*where, "equals"), measure.equals, self.factors)
        self.template((*where, "where"), measure.where, {*self.factors, "arguments"}, "expression")
        if measure.called and "{" not in measure.called and not self.grid.transcripts:
            self.refer((*where, "called"), "tool", measure.called, self.grid.tools)
        is_pattern = measure.match or measure.capture
        for source in measure.templates:
            self.template((*where, measure.kind), source, self.factors, "pattern" if is_pattern else "text")
        for place, expression in _expressions(where, measure):
            self.template(place, expression, {*self.factors, *self.measures, *OF_TURN}, "expression")
        if measure.fallback:
            self._models((*where, "fallback"), [measure.fallback], judges=True)
        if judge := measure.judge:
            self._models((*where, "judge", "models"), judge.models, judges=True)
            place = (*where, "judge", "prompt")
            self.template((*where, "judge", "system"), judge.system, self.factors)
            names = {*self.factors, *self.elements, *JUDGED, *ALSO_JUDGED, *EARLIER}
            reads = self._earlier(place, judge.prompt, names, "text").reads
            self._parts(place, "transcript", reads.get("transcript"))
            shown = {"reply", "user", "transcript", "replies", *({"reasoning"} - self.factors)}
            if not reads.keys() & shown and not any(place == at for at, _ in self.found):
                self.note(place, "the judge would never see the reply: add {{ reply }} or {{ transcript }}")
        if embedding := measure.embedding:
            self._models((*where, "embedding", "model"), [embedding.model], judges=False)
            provider = embedding.model.id.partition("/")[0]
            if provider in HOSTS and provider not in self.grid.endpoints and not HOSTS[provider].embedding_api:
                others = ", ".join(host.name for host in HOSTS.values() if host.embedding_api)
                self.note((*where, "embedding", "model"), f"embeddings come from {others} or an endpoint")
            self.refer((*where, "embedding", "hold_out"), "factor", embedding.hold_out, sorted(self.factors))
            for word in embedding.mask or ():
                self.template((*where, "embedding", "mask"), word, self.factors)

    def _when(self, where: Where, measure: Measure) -> None:
        names = self.factors if measure.embedding or measure.rated else {*self.factors, *self.measures, *OF_TURN}
        reads = self.template(where, measure.when, names, "expression").reads
        for name in reads.keys() & set(self.measures) & names:
            attributes = reads[name] or {ITSELF}
            if measure.models:
                self._read_while_running(where, name, attributes)
            else:
                self.found += [(where, each) for each in conditions.wrong_attributes(name, attributes, self.design)]
        if measure.when:
            self.found += [(where, each) for each in conditions.labels_as_conditions(measure.when, self.design)]

    def _parts(self, where: Where, name: str, attributes: set[str] | None) -> None:
        """Check the attributes that a prompt reads of a transcript."""
        for attribute in sorted((attributes or set()) - {ITSELF, *PARTS}):
            self.note(where, f"`{name}` has no `{attribute}`.{suggest(attribute, PARTS)}")

    def _no_cycle(self) -> None:
        if any(where[0] == "measures" for where, _ in self.found):
            return
        try:
            TopologicalSorter({name: inputs(measure) for name, measure in self.grid.measures.items()}).prepare()
        except CycleError as error:
            self.note(("measures", error.args[1][0]), f"measures depend on each other: {' -> '.join(error.args[1])}")
        else:
            self._none_too_late()

    def _comparison(self, where: Where, comparison: ComparisonSection) -> None:
        for factor in comparison.among:
            self.levels((*where, "among"), factor, (comparison.levels or ()) if len(comparison.among) == 1 else ())
        if comparison.levels and len(comparison.among) > 1:
            self.note((*where, "levels"), "`levels` narrows one factor; with several, use `when`")
        baseline = self.design.baseline(comparison)
        if baseline and len(comparison.among) == 1:
            self.levels((*where, "against"), comparison.among[0], [baseline])
        if baseline and comparison.levels and baseline not in comparison.levels:
            self.note((*where, "against"), f"`{baseline}` must be one of the `levels`")
        if comparison.of:
            self._turn_name((*where, "of"), comparison.of)
        self.template((*where, "system"), comparison.system, self.factors - set(comparison.among))
        self._models((*where, "judges"), comparison.judges, judges=True)
        if "model" in comparison.among and any(judge.id == "self" for judge in comparison.judges):
            self.note((*where, "judges"), "`self` names no one model when models are compared")
        self.template((*where, "when"), comparison.when, self.factors, "expression")
        for wording, prompt in comparison.wordings.items():
            place = (*where, "prompt", wording)
            reads = self.template(place, prompt, {*self.design.shared_by_pair(comparison.among), "a", "b"}).reads
            for side in ("a", "b"):
                self._parts(place, side, reads.get(side))
            if not reads.keys() >= {"a", "b"} and not any(place == at for at, _ in self.found):
                self.note(place, "the prompt must show both conversations, as {{ a }} and {{ b }}")


def _expressions(where: Where, measure: Measure) -> Iterator[tuple[Where, str]]:
    """`Measure.expressions`, each with its place in the file."""
    if measure.embedding:
        yield (*where, "embedding", "positive"), measure.embedding.positive
        yield (*where, "embedding", "negative"), measure.embedding.negative
    elif measure.recovery:
        yield (*where, "recovery", "after"), measure.recovery.after
        yield (*where, "recovery", "to"), measure.recovery.to
    elif measure.kind in ("value", *BY_CONVERSATION):
        yield (*where, measure.kind), getattr(measure, measure.kind)
