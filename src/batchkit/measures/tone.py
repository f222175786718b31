"""The tone probe: an L2 logistic regression on embeddings, always scored on rows that it was not trained on.

The objective is scikit-learn's `LogisticRegression(C=c)`, with a free intercept and the embeddings as they are.

- `auc` is the mean over folds, which keep each conversation whole. `auc_within_turn` compares only rows of one fold and
  one turn number, so a probe that has merely learnt how late a turn is gets 0.5.
- Each group's rows, labelled or not, are scored by a probe trained on the other groups. `z` measures that score against
  the mean and standard deviation of the group's own negative rows.
- What cannot be computed is None or NaN: a probe whose training rows lack a class, or too small a baseline.

All the probes are fitted as one problem, so that a pass over the matrix serves them all. They share only a change of
variables, which speeds the search and moves no optimum.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.model_selection import StratifiedGroupKFold
from threadpoolctl import threadpool_limits

from batchkit.stats.auc import auc

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
Mask = NDArray[np.bool_]

POSITIVE, NEGATIVE, UNLABELLED = 1, -1, 0

_CHUNK = 4096
# Numbers in the matrix. With fewer, threads mostly wait for each other, and on a busy machine take ten times as long.
_WORTH_THREADS = 20_000_000
_limiting = threading.Lock()
_STEPS_PER_ROUND = 20
_ROUNDS = 50
# In the search's variables, a gradient of 1 is about one standard error away from the optimum.
_TOLERANCE = 1e-3


class Tone(NamedTuple):
    """How well the probe separates the labels, and each row's held-out score (log odds) and z-score."""

    auc: float | None
    fold_aucs: list[float | None]
    auc_within_turn: float | None
    auc_by_turn: dict[int, float | None]
    scores: Floats
    z: Floats


def probe_tone(
    embeddings: ArrayLike,
    labels: ArrayLike,
    conversations: ArrayLike,
    groups: ArrayLike,
    turns: ArrayLike,
    *,
    c: float = 1.0,
    folds: int = 5,
    min_baseline: int = 10,
    seed: int = 0,
) -> Tone:
    """Fit and score the probe. A row has an embedding, a label (1, -1, or 0 for none), and its place in the study."""
    matrix = np.asarray(embeddings, dtype=np.float32)
    label, conversation, group, turn = map(np.asarray, (labels, conversations, groups, turns))
    if matrix.ndim != 2 or any(column.shape != (len(matrix),) for column in (label, conversation, group, turn)):
        raise ValueError("the tone probe needs a matrix, and a label, conversation, group and turn for each row")
    if label.dtype == bool or not np.isin(label, (POSITIVE, NEGATIVE, UNLABELLED)).all():
        raise ValueError("a tone label is 1, -1, or 0 for an unlabelled row")
    if not np.isfinite(matrix.sum()):
        raise ValueError("an embedding holds a number that is not finite")
    if c <= 0 or folds < 2:
        raise ValueError("the tone probe needs a positive c and at least 2 folds")

    labelled = label != UNLABELLED
    positive = label[labelled] == POSITIVE
    fold = _assign_folds(positive, conversation[labelled], folds, seed)
    names, group = np.unique(group, return_inverse=True)
    training = np.hstack([fold[:, None] != np.arange(folds), group[labelled][:, None] != np.arange(len(names))])
    with _on_one_thread() if matrix.size < _WORTH_THREADS else nullcontext():
        logits = _train_and_score(matrix, labelled, positive, training, c)

    out_of_fold = logits[np.flatnonzero(labelled), fold]
    fold_aucs = [auc(positive[fold == k], out_of_fold[fold == k]) for k in range(folds)]
    by_turn = {}
    for number in np.unique(turn[labelled]):
        strata = [(fold == k) & (turn[labelled] == number) for k in range(folds)]
        by_turn[int(number)] = _pooled(
            [(auc(positive[s], out_of_fold[s]), int(positive[s].sum() * (~positive[s]).sum())) for s in strata]
        )
    scores = logits[np.arange(len(matrix)), folds + group]
    return Tone(
        _pooled([(value, 1) for value in fold_aucs])[0],
        fold_aucs,
        _pooled(list(by_turn.values()))[0],
        {number: value for number, (value, _) in by_turn.items()},
        scores,
        _z_scores(scores, group, label == NEGATIVE, min_baseline),
    )


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """The limit holds for the whole process. Fits take turns, or one could put back another's limit for good."""
    with _limiting, threadpool_limits(1):
        yield


def _assign_folds(positive: Mask, conversations: NDArray[Any], folds: int, seed: int) -> NDArray[np.intp]:
    names, codes = np.unique(conversations, return_inverse=True)
    if len(names) < folds or np.bincount(positive, minlength=2).min() < folds:
        return codes % folds
    fold = np.zeros(len(codes), dtype=np.intp)
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    for k, (_, test) in enumerate(splitter.split(codes, positive, codes)):
        fold[test] = k
    return fold


def _pooled(parts: Sequence[tuple[float | None, int]]) -> tuple[float | None, int]:
    """The weighted mean of the values that exist, and their weight."""
    known = [(value, weight) for value, weight in parts if value is not None]
    total = sum(weight for _, weight in known)
    return (sum(value * weight for value, weight in known) / total if total else None), total


def _z_scores(scores: Floats, group: NDArray[np.intp], negative: Mask, min_baseline: int) -> Floats:
    z = np.full(len(scores), np.nan)
    for code in np.unique(group):
        rows = group == code
        baseline = scores[rows & negative]
        # Identical embeddings differ in score by rounding alone.
        if len(baseline) >= max(min_baseline, 2) and np.ptp(baseline) > 1e-5:
            z[rows] = (scores[rows] - baseline.mean()) / baseline.std(ddof=1)
    return z


def _train_and_score(matrix: Matrix, labelled: Mask, positive: Mask, training: Mask, c: float) -> Floats:
    """Every row's log odds under every probe. A column of `training` marks the labelled rows that one probe sees."""
    logits = np.full((len(matrix), training.shape[1]), np.nan)
    usable = training[positive].any(axis=0) & training[~positive].any(axis=0)
    if usable.any():
        rows = matrix[labelled]
        # The intercept is free, so centring changes no probe. It keeps single precision accurate.
        centre = rows.mean(axis=0)
        rows -= centre
        weights = _fit(rows, positive, training[:, usable], c)
        for start in range(0, len(matrix), _CHUNK):
            logits[start : start + _CHUNK, usable] = _logits(matrix[start : start + _CHUNK] - centre, weights)
    return logits


def _logits(rows: Matrix, weights: Floats) -> Floats:
    return np.asarray(rows @ weights[:-1].astype(np.float32) + weights[-1])


def _fit(rows: Matrix, positive: Mask, training: Mask, c: float) -> Floats:
    """A column of weights for each probe, the intercept last."""
    sign = np.where(positive, 1.0, -1.0)[:, None]
    penalty = np.append(np.full(rows.shape[1], 1 / c), 0.0)[:, None]
    weights = np.zeros((len(penalty), training.shape[1]))
    share = training[positive].sum(axis=0) / training.sum(axis=0)
    weights[-1] = np.log(share / (1 - share))

    def objective(flat: Floats, factor: Floats) -> tuple[float, Floats]:
        trial = solve_triangular(factor, flat.reshape(weights.shape), check_finite=False)
        margins = sign * _logits(rows, trial)
        slopes = -sign * expit(-margins) * training
        gradient = np.vstack([(slopes.T.astype(np.float32) @ rows).T, slopes.sum(axis=0)]) + penalty * trial
        loss = np.logaddexp(0, -margins).sum(where=training) + (penalty * trial * trial).sum() / 2
        return float(loss), solve_triangular(factor, gradient, trans="T", check_finite=False).ravel()

    options = {"maxiter": _STEPS_PER_ROUND, "gtol": _TOLERANCE, "ftol": 0, "maxls": 8}
    curvature = _curvature(rows, weights, training)
    for _ in range(_ROUNDS):
        factor = _hessian_factor(rows, curvature, c)
        result = minimize(objective, (factor @ weights).ravel(), (factor,), "L-BFGS-B", jac=True, options=options)
        weights = solve_triangular(factor, result.x.reshape(weights.shape))
        assumed, curvature = curvature, _curvature(rows, weights, training)
        # The search may stall just short of the tolerance, on the rounding of single precision.
        reached = np.abs(result.jac).max() <= _TOLERANCE * (1 if result.nit == _STEPS_PER_ROUND else 20)
        # A small gradient means little if the loss has become much flatter than the variables assume.
        if reached and curvature.sum() > assumed.sum() / 3:
            return np.asarray(weights)
    raise ValueError("the tone probe did not converge; use a smaller c")


def _curvature(rows: Matrix, weights: Floats, training: Mask) -> Floats:
    """Each row's weight in the Hessian, averaged over the probes."""
    chance = expit(_logits(rows, weights))
    return np.asarray((chance * (1 - chance) * training).mean(axis=1))


def _hessian_factor(rows: Matrix, curvature: Floats, c: float) -> Floats:
    """The Cholesky factor of the probes' mean Hessian, in whose variables the problem is nearly round."""
    root = np.sqrt(curvature).astype(np.float32)[:, None]
    hessian = np.diag(np.append(np.full(rows.shape[1], 1 / c), 0.0))
    for start in range(0, len(rows), _CHUNK):
        scale = root[start : start + _CHUNK]
        block = np.hstack([rows[start : start + _CHUNK] * scale, scale])
        hessian += block.T @ block
    # The margin keeps the matrix positive despite rounding.
    hessian[np.diag_indices_from(hessian)] *= 1.001
    return np.asarray(cholesky(hessian))
