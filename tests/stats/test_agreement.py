from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from batchkit.stats.agreement import confusion, krippendorff_alpha, weighted_alpha
from batchkit.stats.auc import auc, weighted_auc


@pytest.mark.parametrize(
    ("level", "distance"), [("nominal", lambda a, b: a != b), ("interval", lambda a, b: (a - b) ** 2)]
)
def test_alpha_equals_its_definition_over_pairs(level, distance):
    items = [[1, 1, None], [2, 3, 3], [4, float("nan"), None], [4, 4, 1, 2], [], [0, 0]]
    rated = [[1, 1], [2, 3, 3], [4, 4, 1, 2], [0, 0]]

    def disagreement(values):
        return sum(distance(a, b) for a, b in permutations(values, 2)) / (len(values) - 1)

    expected = 1 - sum(map(disagreement, rated)) / disagreement([value for item in rated for value in item])
    assert krippendorff_alpha(items, level) == pytest.approx(expected)


def test_alpha_is_one_for_agreement_and_undefined_without_variation():
    assert krippendorff_alpha([["a", "a"], ["b", "b"]]) == 1
    assert krippendorff_alpha([[True, True], [True, True]]) is None
    assert krippendorff_alpha([[1, None], [None, 2]]) is None


def test_a_confusion_table_counts_missing_values_apart():
    table = confusion([0, 0, 2, None, 2], [0, 2, 2, 0, float("nan")])
    assert table == ([0, 2], [[1, 1], [0, 1]], 3, 2, 2 / 3)
    assert confusion([None], ["a"]).agreement is None


def test_auc_counts_a_tie_as_half_and_needs_both_classes():
    assert auc([True, True, False, False, None], [2, 1, 1, 0, 9]) == 0.875
    assert auc([True, True, False], [1, 2, np.nan]) is None
    assert auc([], []) is None


@pytest.mark.parametrize("seed", range(5))
def test_a_weighted_auc_is_scikit_learns(seed):
    chance = np.random.default_rng(seed)
    labels, scores, weights = (chance.integers(most, size=60) for most in (2, 9, 4))
    assert weighted_auc(labels, scores)(weights) == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    assert weighted_auc(labels, scores)(weights * labels) is None


@pytest.mark.parametrize("level", ["nominal", "interval"])
def test_an_item_with_a_weight_counts_as_so_many_copies(level):
    items, weights = [(1, 1), (2, 3, 3), (4, None), (1, 1), (0, 5), (2, 2)], [2, 3, 1, 1, 0, 4]
    copies = [item for item, times in zip(items, weights, strict=True) for _ in range(times)]
    alpha = weighted_alpha(items, level)
    assert alpha(np.array(weights)) == pytest.approx(krippendorff_alpha(copies, level))
    assert alpha(np.array([2, 0, 1, 1, 0, 0])) is None
