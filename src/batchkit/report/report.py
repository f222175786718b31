"""A study's report, as plain data. docs/analyses.md describes its shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.metadata import version

from batchkit.grid.schema.grid import Grid
from batchkit.measures.revision import Revision
from batchkit.measures.scorer import scoring
from batchkit.providers.names import substituted
from batchkit.report import captions, hypotheses
from batchkit.report.analyses import Analyses
from batchkit.report.hypotheses import dated
from batchkit.report.labels import Labels
from batchkit.report.selection import PAIRWISE, Number, Section, Selection
from batchkit.report.served import served_models
from batchkit.report.shapes import AnalysisReport, Provenance, Quality, Report, ServedModel, TableRow
from batchkit.store import lanes, revisions
from batchkit.store.database import Store
from batchkit.units import counted

_CHOSEN_BY_BUDGET = (
    "A budget is holding conversations back, so those that are finished may not be a random sample. The last of the "
    "money goes to whatever still fits, which favours cheap models, short prompts and short conversations."
)


def report(store: Store, study_id: int, number: int | None) -> Report:
    """The report of a revision, by default the latest."""
    with scoring(store, study_id, number) as scorer:
        revision, grid, pilot = scorer.revision, scorer.revision.grid, scorer.revision.pilot
        work = Analyses(scorer)
        asked = {name: work.table(spec) for name, spec in grid.analyses.items()} or dict(work.default_tables())
        tested = {name: work.table(spec) for name, spec in grid.hypotheses.items()}
        work.fill([*asked.values(), *tested.values()])
        verdicts = {name: work.test(grid.hypotheses[name], table) for name, table in tested.items()}
        analyses: list[AnalysisReport] = [
            captions.headed(name, work.result(table), grid) for name, table in asked.items()
        ]
        for analysis in analyses:
            _add_selections(analysis["name"], analysis["rows"])
            if pairwise := analysis.get("pairwise"):
                _add_selections(analysis["name"] + PAIRWISE, pairwise["rows"])
        quality, origins = work.quality.table(work.unread.counts()), _provenance(revision)
        waiting = any(row["running"] for row in quality["rows"]) or any(
            "pending" in row["missing"] for table in analyses for row in table["rows"]
        )
        served = _in_use(revision, origins["models"])
        warnings = [
            *_substitutions(served),
            *_varied_routes(served),
            *_dropped_history(quality),
            *work.quality.copies.warnings(),
        ]
        if waiting and revision.study.allowance.last_rank is not None:
            warnings.append(_CHOSEN_BY_BUDGET)
        notes = [*warnings, *(revision.design.imported.notes if revision.design.imported else ())]
        notes += work.unread.notes()
        if pilot:
            notes.append(f"This is a pilot of {pilot:,} conversations, so no hypothesis is decided.")
        if waiting:
            notes.append("The study is not finished, so these figures will change.")
        decided = hypotheses.with_history(scorer, verdicts)
        return {
            "study": revision.study.name,
            "simulated": revision.study.simulated,
            "revision": revision.number,
            "pilot": pilot,
            "complete": not (waiting or pilot),
            "hypotheses": decided,
            "hypotheses_tested": sum(each["by_estimate"] in ("pass", "fail") for each in decided),
            "warnings": warnings,
            "notes": [*notes, *work.sampling_notes(revision.measures), *_judges_that_are_subjects(grid)],
            "analyses": analyses,
            "quality": quality,
            "provenance": origins,
        }


def _add_selections(name: str, rows: list[TableRow]) -> None:
    for row in rows:
        row["selection"] = Selection(number=Number(Section.ANALYSIS, name, row["group"])).query()


def _in_use(revision: Revision, served: list[ServedModel]) -> list[ServedModel]:
    """The replies that a revision's own models had given by then."""
    grid = revision.grid
    models = [*grid.models, *(judge for comparison in grid.comparisons.values() for judge in comparison.judges)]
    for measure in grid.measures.values():
        models += [] if measure.embedding else measure.models
    models += [actor.model for actor in grid.actors.values()]
    in_use = {model.id for model in models}
    return [row for row in served if row["requested"] in in_use and row["revision"] <= revision.number]


def _substitutions(served: list[ServedModel]) -> Iterator[str]:
    """A warning for each model whose calls another model answered."""
    replies: Counter[tuple[str, str]] = Counter()
    for row in served:
        requested = row["requested"]
        if row["served"] and substituted(requested.partition("/")[2], row["served"]):
            replies[requested, row["served"]] += row["replies"]
    for (requested, answering), count in replies.items():
        yield (
            f"This study asked for {requested}, but {counted(count, 'reply', 'replies')} came from another model, "
            f"{answering}. Its figures describe the model that answered."
        )


def _varied_routes(served: list[ServedModel]) -> Iterator[str]:
    """A warning for each model whose host passed its calls on to more than one provider."""
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    for row in served:
        if row["served_by"]:
            replies[row["requested"]][row["served_by"]] += row["replies"]
    for model, by_provider in replies.items():
        if len(by_provider) > 1:
            shares = ", ".join(f"{name} ({counted(n, 'reply', 'replies')})" for name, n in by_provider.most_common())
            yield (
                f"The provider that served {model} varied: {shares}. Providers may run a model differently. "
                "To keep to one, set `params: {extra: {provider: {only: [NAME]}}}` on the model."
            )


def _dropped_history(quality: Quality) -> Iterator[str]:
    """A warning for each model whose server seems to have left out the start of some conversations."""
    turns: Counter[str] = Counter()
    for row in quality["rows"]:
        turns[str(row["group"]["model"])] += row["history_dropped"]
    for model, count in turns.items():
        if count:
            yield (
                f"The server of {model} seems to have dropped earlier history in {counted(count, 'turn')}: it counted "
                "no more input tokens as the conversation grew. Those replies are in the figures, though the model may "
                "not have seen the whole conversation."
            )


def _judges_that_are_subjects(grid: Grid) -> Iterator[str]:
    subjects = {"self", *(name for model in grid.models for name in (model.id, model.label))}
    judges = {name: measure.judge.models for name, measure in grid.measures.items() if measure.judge}
    # In a comparison, `self` is the point of the question.
    judges |= {name: [m for m in each.judges if m.id != "self"] for name, each in grid.comparisons.items()}
    for name, models in judges.items():
        if both := [model.label for model in models if model.id in subjects]:
            yield f"{Labels(grid).heading(name)} is judged by a model that is also a subject: {', '.join(both)}."


def _provenance(revision: Revision) -> Provenance:
    tx, study = revision.tx, revision.study
    totals = [lane.totals for lane in lanes.of_study(tx, study.id)]
    return {
        "version": version("batchkit"),
        "reported_at": dated(tx.now),
        "cost_usd": None if any(total.unpriced for total in totals) else sum(total.cost_usd for total in totals),
        "revisions": [
            {
                "revision": row.number,
                "at": dated(row.created_at),
                "version": row.version,
                "digest": row.digest.hex(),
                "conversations": row.conversations,
                "pilot": row.pilot,
                "replies_before": row.answered_before,
            }
            for row in revisions.history(tx, study.id)
        ],
        "models": [
            {
                "requested": f"{provider}/{model}",
                "served": served,
                "served_by": served_by,
                "revision": number,
                "replies": count,
                "first_at": dated(first),
                "last_at": dated(last),
            }
            for provider, model, served, served_by, number, count, first, last in served_models(revision)
        ],
        "grid": revisions.get(tx, study, revision.number).grid,
    }
