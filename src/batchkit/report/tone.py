"""The table of how well an embedding measure's classifier tells its two kinds of turn apart."""

from collections import Counter

from batchkit.expr import writing
from batchkit.grid.schema.analyses import Analysis
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.scorer import Scorer
from batchkit.report import estimates
from batchkit.report.shapes import Table, TableRow, row_of
from batchkit.stats import intervals
from batchkit.stats.intervals import Estimate


class ToneTable:
    """Every AUC is on conversations that the classifier never saw."""

    def __init__(self, scorer: Scorer, name: str) -> None:
        self.scorer, self.name, self.names = scorer, name, {name}
        self.spec = Analysis(tone=name)

    def add(self, readings: ConversationReadings) -> None:
        """The classifier makes a pass of its own."""

    def table(self) -> Table:
        found = self.scorer.fit(self.name).assessment
        labelled = " or ".join(f"({source})" for source in self.scorer.revision.grid.measures[self.name].expressions)
        folds = [auc for auc in found.fold_aucs if auc is not None]
        spread = intervals.mean(folds, range(len(folds)))
        low, high = (None if bound is None else min(max(bound, 0), 1) for bound in (spread.low, spread.high))
        five_fold = Estimate(spread.estimate, low, high, found.labelled, found.units, "t over folds")
        within_turn = Estimate(found.auc_within_turn, None, None, found.labelled, found.units, "pooled")
        rows = [
            _row("five-fold", five_fold, labelled, found.missing),
            _row("within turn", within_turn, labelled, found.missing),
        ]
        for turn, auc, count in found.turns:
            where = writing.all_of([labelled, f"turn == {turn}"])
            rows.append(_row(f"turn {turn}", Estimate(auc, None, None, count, count, "pooled"), where, {}))
        return {
            "kind": "tone",
            "of": f"AUC of the probe {self.name}",
            "figure": "intervals",
            "by": ["auc"],
            "difference": None,
            "share": False,
            "rows": rows,
            "left_out": [],
            "notes": [],
        }


def _row(label: str, estimate: Estimate, where: str, missing: dict[str, int]) -> TableRow:
    figures = estimates.figures(estimate, Counter(missing))
    return row_of({"auc": label}, figures, "conversation", where)
