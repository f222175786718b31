"""What became of each hypothesis since it was frozen."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from batchkit.expr import writing
from batchkit.expr.expressions import Expression, expression, level_value
from batchkit.expr.missing import PENDING, Missing
from batchkit.expr.values import Level
from batchkit.grid import conditions
from batchkit.grid.compile.graph import digest
from batchkit.grid.design import Design, walk
from batchkit.grid.schema.analyses import Hypothesis
from batchkit.grid.schema.transcripts import SOURCE
from batchkit.jsonio import Json, canonical
from batchkit.measures.revision import Revision, load_design
from batchkit.measures.scorer import Scorer
from batchkit.report import shapes
from batchkit.report.analyses import Analyses
from batchkit.report.shapes import Change
from batchkit.report.verdicts import Tested, correct
from batchkit.store import revisions

_SCRIPT = ("system", "turns", "tools", "tool_rounds", "params", "replicates", "exclude")


@dataclass
class Record:
    """A hypothesis through the revisions. The original is how it stood when the first data arrived."""

    frozen_at: str
    original: int  # The last revision in which the original stood.
    parts: dict[str, bytes] | None
    change: str | None = None  # What happened to it after data arrived.
    history: list[Change] = field(default_factory=list)


def dated(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")


def with_history(scorer: Scorer, verdicts: dict[str, Tested]) -> list[shapes.HypothesisReport]:
    """Every hypothesis that data could have tested. An original is decided on the revision in which it last stood."""
    records = _records(scorer.revision)
    changed: dict[int, list[str]] = defaultdict(list)  # By the revision in which their originals last stood.
    for name, record in records.items():
        if record.change and record.history and record.original < scorer.revision.number:
            changed[record.original].append(name)
    originals: dict[str, Tested] = {}
    for number, names in changed.items():
        then = Analyses(scorer.of_revision(number))
        specs = then.revision.grid.hypotheses
        tables = {name: then.table(specs[name]) for name in names}
        then.fill(list(tables.values()))
        for name, table in tables.items():
            originals[name] = then.test(specs[name], table)
            originals[name].verdict["revision"] = number
    shown = originals | verdicts
    correct(list(shown.values()))
    return [
        {
            "name": name,
            **shown[name].verdict,
            "frozen_at": record.frozen_at,
            "change": record.change,
            "history": record.history,
            "original": originals[name].verdict if name in originals else None,
        }
        for name, record in records.items()
    ]


def _records(latest: Revision) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for revision in revisions.history(latest.tx, latest.study.id)[: latest.number]:
        if not (records or revision.grid.get("hypotheses")):
            continue
        number, at, late = revision.number, dated(revision.created_at), revision.answered_before > 0
        stated = _stated_in(latest, number) if revision.grid.get("hypotheses") else {}
        for name in list(dict.fromkeys([*records, *stated])):
            parts, record = stated.get(name), records.get(name)
            event: Change = {"revision": number, "at": at, "after_data": late, "change": "added", "parts": []}
            if record is None:
                record = records[name] = Record(at, number, parts, "added" if late else None)
                if number > 1:
                    record.history.append(event)
            elif parts != record.parts:
                before, now = record.parts or {}, parts or {}
                change = "removed" if parts is None else "edited" if before else "restored"
                differing = (
                    [part for part in before | now if before.get(part) != now.get(part)] if before and now else []
                )
                record.history.append({**event, "change": change, "parts": differing})
                record.parts = parts
                if late:
                    record.change = "edited" if change == "restored" else change
                elif parts is None:
                    del records[name]
                else:
                    record.frozen_at = at
            if record.change is None or (record.change == "added" and parts):
                record.original = number
    return records


def _stated_in(latest: Revision, number: int) -> dict[str, dict[str, bytes]]:
    """The parts of each hypothesis of a revision. They are kept with the readings, since they cover its data files."""
    stored_as = f"hypotheses of revision {number}"
    rows = latest.cache.whole(stored_as)
    if rows is None:
        design = latest.design if number == latest.number else load_design(latest.tx, latest.study.id, number)
        specs = design.grid.hypotheses.items()
        found = [(number, name, *part) for name, spec in specs for part in _parts(spec, design).items()]
        rows = pl.DataFrame(found, ["revision", "name", "part", "digest"], orient="row")
        latest.cache.add(stored_as, rows)
    stated: dict[str, dict[str, bytes]] = {}
    for _, name, part, own in rows.iter_rows():
        stated.setdefault(name, {})[part] = own
    return stated


def _parts(spec: Hypothesis, design: Design) -> dict[str, bytes]:
    """A digest of each thing that a hypothesis depends on. Models and levels that it filters out are not among them."""
    grid, whole = design.grid, design.grid.dump()
    sides = conditions.spelled(spec.difference, design) if spec.difference else None
    chosen = expression(writing.all_of([conditions.spelled(spec.where, design), spec.given, sides]))
    parts: Json = {"definition": spec.model_dump(mode="json", exclude={"title", "label"}, exclude_defaults=True)}
    parts |= grid.model_dump(mode="json", include=set(_SCRIPT), warnings=False)
    parts |= {name: whole[name] for name in ("sample", "draws") if getattr(grid, name)}
    read = {name for source in (*spec.expressions, chosen.source) for name in conditions.names(source)}
    for name in sorted(conditions.needs(grid, read | set(_in_script(design)))):
        if measure := grid.measures.get(name):
            parts[f"measure {name}"] = {key: part for key, part in whole["measures"][name].items() if key != "label"}
            if function := design.function(measure.python):
                parts[f"the Python file of {name}"] = function.digest
        probe = measure.of if measure else name
        if probe in grid.probes:
            parts[f"probe {probe}"] = whole["probes"][probe]
    for name, tool in grid.tools.items():
        if function := design.function(tool.python):
            parts[f"the Python file of the tool {name}"] = function.digest
    if spec.comparison:
        parts[f"comparison {spec.comparison}"] = whole["comparisons"][spec.comparison]
    parts["models"] = {
        model.label: model.model_dump(mode="json", exclude={"price"}, warnings=False)
        for model in grid.models
        if _may_select(chosen, "model", Level(model.label, {"id": model.id} | model.vars))
    }
    for factor, levels in design.levels.items():
        parts[f"factor {factor}"] = {k: v for k, v in levels.items() if _may_select(chosen, factor, Level(k, v))}
    if grid.transcripts and design.imported:
        parts["transcripts"] = {level: design.imported.contents.get(level) for level in parts[f"factor {SOURCE}"]}
        if spec.comparison:
            parts["pair_by"] = grid.transcripts.pair_by
    return {name: digest(canonical(part)) for name, part in parts.items()}


def _in_script(design: Design) -> Iterator[str]:
    """The measures that steer the conversation."""
    for _, turn in walk(design.grid.turns):
        texts = [
            text for text in (turn.when, turn.user, turn.assistant) if isinstance(text, str) and "measures" in text
        ]
        yield from (name for name in design.grid.measures if any(name in text for text in texts))


def _may_select(condition: Expression, factor: str, level: Level) -> bool:
    def get(name: str, attribute: str | None) -> Any:
        return level_value(level, attribute) if name == factor else PENDING

    held = condition.evaluate(get)
    return type(held) is Missing or bool(held)
