"""The rows of a comparison's `ranking`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from batchkit.report.observations import GroupSample
from batchkit.report.shapes import Figures


def ranked(sample: GroupSample, labels: Sequence[str], baseline: str | None) -> list[tuple[str, Figures]]:
    """Each label's strength, strongest first. Each of the sample's values is two labels and the first one's score."""
    from batchkit.stats.ranking import Games, strengths  # Loads SciPy, which few reports need.

    numbers = {label: number for number, label in enumerate(labels)}
    games = Games(
        np.array([numbers[first] for first, _, _ in sample.values], dtype=np.intp),
        np.array([numbers[second] for _, second, _ in sample.values], dtype=np.intp),
        np.array([score for _, _, score in sample.values], dtype=float),
        sample.units,
    )
    found = strengths(games, len(labels), numbers.get(baseline or ""))
    played = Counter([*games.first.tolist(), *games.second.tolist()])
    rows: list[tuple[str, Figures]] = []
    for label, number in numbers.items():
        strength = found[number] if played[number] else None
        estimate, low, high = strength or (None, None, None)
        units = len(np.unique(games.unit[(games.first == number) | (games.second == number)]))
        figures: Figures = {
            "estimate": estimate,
            "low": low,
            "high": high,
            "n": played[number],
            "units": units,
            "method": "bradley-terry",
            "missing": {},
        }
        rows.append((label, figures))
    return sorted(rows, key=lambda row: (row[1]["estimate"] is None, -(row[1]["estimate"] or 0)))
