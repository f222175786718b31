"""A rule measure with its templates rendered for one cell, as `measures.rules.Reader` takes it.

A turn whose text or condition reads a measure stores this form, so it is part of that turn's key.
"""

import re

from batchkit.grid.compile.late_templates import LateTemplates
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.renderer import Renderer
from batchkit.grid.compile.variables import Context
from batchkit.grid.design import Design
from batchkit.grid.schema.measures import Measure
from batchkit.jsonio import Json

_NUMERIC_KEY = re.compile(r"[-+−]?[$€£]?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d{1,3})?")


class Rules:
    def __init__(self, design: Design, mistakes: Mistakes, renderer: Renderer, late: LateTemplates) -> None:
        self._design, self._mistakes, self._renderer, self._late = design, mistakes, renderer, late
        self._reads: dict[str, tuple[str, ...]] = {}  # The names that each measure's templates read.

    def rule(self, name: str, measure: Measure, context: Context) -> Json:
        if name not in self._reads:
            self._reads[name] = self._names_read(name, measure)
        return self._renderer.cached(name, self._reads[name], context, lambda: self._render(name, measure, context))

    def _names_read(self, name: str, measure: Measure) -> tuple[str, ...]:
        compile_at = self._mistakes.compiled
        sources = [*measure.templates, measure.equals]
        templates = [compile_at(source, ("measures", name, measure.kind)) for source in sources if source]
        if measure.unless_prompted:
            templates.append(compile_at(measure.unless_prompted, ("measures", name, "unless_prompted"), "expression"))
        if measure.where:
            templates.append(compile_at(measure.where, ("measures", name, "where"), "expression"))
        return tuple(read for template in templates if template for read in (*template.reads, *template.local))

    def _render(self, name: str, measure: Measure, context: Context) -> Json:
        """A setting that the measure does not give is left out, which keeps the keys of the calls that read it."""
        rule = self._render_kind(name, measure, context)
        if measure.part != "reply":
            rule["part"] = measure.part
        if measure.truncated:
            rule["truncated"] = measure.truncated
        if measure.where:
            where = ("measures", name, "where")
            rule["where"] = self._late.bind(measure.where, where, context, "expression", ["arguments"]).stored()
        if measure.equals:
            where = ("measures", name, "equals")
            rule["equals"] = self._renderer.text(measure.equals, where, context)
            if objection := _objection_to_key(rule):
                self._mistakes.note(where, f"`equals` comes out as `{rule['equals']}`, which is not {objection}")
        return rule

    def _render_kind(self, name: str, measure: Measure, context: Context) -> Json:
        kind, renderer = measure.kind, self._renderer
        where = ("measures", name, kind)
        if measure.number is not None:
            return {kind: [measure.number.min, measure.number.max]}
        if function := self._design.function(measure.python):
            return {kind: function.name, "file": function.digest, "arguments": measure.arguments}
        if measure.python:
            return {kind: measure.python, "arguments": measure.arguments}
        if pattern := measure.match or measure.capture:
            rule: Json = {kind: renderer.text(pattern, where, context, "pattern")}
            try:
                re.compile(rule[kind])
            except (re.error, OverflowError, RecursionError) as error:
                self._mistakes.note(where, f"not a valid regular expression: {error}")
            return rule
        given = getattr(measure, kind)
        if isinstance(given, str):
            return {kind: renderer.text(given, where, context)}
        if not isinstance(given, list):
            return {kind: measure.model_dump(mode="json")[kind]}
        rule = {kind: renderer.words(given, where, context)}
        if measure.unless_prompted:
            names = {"yes": True, "no": False} | context
            place = ("measures", name, "unless_prompted")
            rule["unless_prompted"] = renderer.holds(measure.unless_prompted, place, names)
        return rule


def _objection_to_key(rule: Json) -> str | None:
    """What `equals` would have to be, if no reading could ever be equal to it."""
    key = rule["equals"].strip().casefold()
    if "number" in rule and not _NUMERIC_KEY.fullmatch(key):
        return "a number"
    if "choice" in rule and key not in map(str.casefold, rule["choice"]):
        return f"one of {', '.join(rule['choice'])}"
    return None
