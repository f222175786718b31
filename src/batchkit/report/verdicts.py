"""A hypothesis's verdict, with the reason for one that is inconclusive."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

from batchkit.grid.schema.analyses import Hypothesis
from batchkit.measures.revision import Revision
from batchkit.report import wording
from batchkit.report.shapes import CaptionedTable, Estimated, ShownVerdict
from batchkit.stats import decisions
from batchkit.stats.decisions import Obstacle
from batchkit.stats.evidence import Evidence
from batchkit.units import counted

_NO_ROW: Estimated = {
    "estimate": None,
    "low": None,
    "high": None,
    "n": 0,
    "units": 0,
    "method": None,
    "missing": {},
    "unit": None,
    "where": "false",
}


class Tested(NamedTuple):
    """A verdict, and its evidence if there was enough to test it."""

    verdict: ShownVerdict
    evidence: Evidence | None


class Recount(NamedTuple):
    """A hypothesis's evidence with so many `hidden` values counted as missing, or with so many `copies` left out."""

    evidence: Evidence
    hidden: int = 0
    copies: int = 0


def tested(
    spec: Hypothesis, table: CaptionedTable, evidence: Evidence | None, recounts: Iterable[Recount], revision: Revision
) -> Tested:
    """Decide a hypothesis from its table, which has one row at most. Its verdict must also hold on each recount."""
    row = _NO_ROW
    if table["rows"]:
        row = cast(Estimated, {name: value for name, value in table["rows"][0].items() if name != "group"})
    is_pending = bool(revision.pilot or row["missing"].keys() & {"pending", "unrated"})
    undecided = "pending" if is_pending else "no_data"
    wanted = " and ".join(f"{name.replace('_', ' ')} {bound:g}" for name, bound in spec.bounds.items())
    fields = {
        "title": spec.title or spec.label,
        "verdict": undecided,
        "by_estimate": undecided,
        "reason": None,
        "replicates_needed": None,
        "survives_correction": None,
        "claim": f"{table['of']}: {wanted}",
        "claim_in_words": wording.claim(table, spec.bounds),
        "bounds": spec.bounds,
        **row,
        "share": table["share"],
        "left_out": table["left_out"],
        "notes": table["notes"],
        "definition": spec.model_dump(mode="json", exclude_unset=True),
    }
    verdict = cast(ShownVerdict, fields)
    if is_pending or row["estimate"] is None or evidence is None:
        return Tested(verdict, None)
    decision = decisions.decide(evidence, spec.bounds)
    verdict["verdict"], verdict["by_estimate"] = decision.verdict, decision.by_estimate
    if decision.obstacle:
        _explain(verdict, decision.obstacle, evidence, revision)
    for recount in recounts:
        _check(verdict, recount, revision)
        if recount.evidence.estimate().estimate is not None:
            evidence = recount.evidence
    return Tested(verdict, evidence)


def _check(verdict: ShownVerdict, recount: Recount, revision: Revision) -> None:
    """Make a verdict inconclusive if a recount does not bear it out."""
    evidence = recount.evidence
    decision = None if evidence.estimate().estimate is None else decisions.decide(evidence, verdict["bounds"])
    hides = f"It fills in or filters out {counted(recount.hidden, 'missing value')}."
    if recount.hidden:
        verdict["notes"].append(f"{hides} The verdict allows for whatever values they could have had.")
    if decision and decision.verdict == verdict["by_estimate"]:
        return
    if recount.copies and verdict["verdict"] == "inconclusive" and verdict["unit"] != "conversation":
        return  # Its reason stands: it needs more items, whatever the replicates.
    verdict["verdict"], verdict["replicates_needed"] = "inconclusive", None
    if recount.copies:
        verdict["reason"] = (
            f"It does not hold without the {counted(recount.copies, 'value')} from replicates that are word for word "
            "copies of another. More copies would not settle it: vary the prompts, or raise the temperature."
        )
    elif decision and decision.obstacle:
        _explain(verdict, decision.obstacle, evidence, revision)
        verdict["reason"] = f"{hides} {verdict['reason']}"
    else:
        verdict["reason"] = f"{hides} The values that were read do not bear it out."


def _explain(verdict: ShownVerdict, obstacle: Obstacle, evidence: Evidence, revision: Revision) -> None:
    """Say why a verdict is inconclusive, and what would settle it."""
    growth = decisions.growth_needed(evidence, verdict["bounds"])
    if growth and verdict["unit"] == "conversation":
        verdict["replicates_needed"] = _grown(revision.grid.replicates, growth)
    verdict["reason"] = f"{_why(obstacle, verdict, evidence)} {_remedy(verdict, growth)}"


def correct(family: Sequence[Tested]) -> None:
    """Mark each pass and fail by whether it survives a correction for how many hypotheses were tested."""
    members = [(verdict, evidence) for verdict, evidence in family if evidence]
    survivors = decisions.surviving([(evidence, verdict["bounds"]) for verdict, evidence in members])
    for (verdict, _), survives in zip(members, survivors, strict=True):
        if verdict["verdict"] != "inconclusive":
            verdict["survives_correction"] = survives


def _why(obstacle: Obstacle, verdict: ShownVerdict, evidence: Evidence) -> str:
    missing = counted(evidence.missing, "missing value")
    if obstacle is Obstacle.MISSING:
        low, high = evidence.reach()
        if math.isinf(high - low):
            return f"The {missing} could carry the estimate across the bound, since the scale lacks an end."
        ends = wording.span(low, high, verdict["share"], "sides" in verdict)
        return f"The {missing} could put the estimate anywhere from {ends}."
    if obstacle is Obstacle.INTERVAL_IF_MISSING:
        return f"With the {missing} at the worst, the interval would reach across the bound."
    if obstacle is Obstacle.INTERVAL:
        return "The interval reaches across the bound."
    if _has_one_unit(verdict):
        return f"One {verdict['unit']} gives no interval."
    return "The values vary too little to give an interval. A `number` with a `min` and a `max` always has one."


def _remedy(verdict: ShownVerdict, growth: float | None) -> str:
    if growth is None and _has_one_unit(verdict):
        return "There are too few values to tell how many replicates would settle it."
    if growth is None:
        return "More replicates with the same results would not settle it."
    if needed := verdict["replicates_needed"]:
        return f"About {needed:,} replicates in all would settle it, if the estimate holds."
    needed = _grown(verdict["units"], growth)
    return f"About {needed:,} levels of `{verdict['unit']}` in all would settle it, if the estimate holds."


def _has_one_unit(verdict: ShownVerdict) -> bool:
    return verdict["units"] < 2 or any(side["units"] < 2 for side in verdict.get("sides", []))


def _grown(count: int, growth: float) -> int:
    """A larger count, rounded up to two figures."""
    needed = max(math.ceil(count * growth), count + 1)
    step = int(10 ** max(len(str(needed)) - 2, 0))
    return math.ceil(needed / step) * step
