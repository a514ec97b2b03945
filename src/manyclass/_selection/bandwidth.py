"""Choose the RBF kernel's gamma, on a sample small enough to factorise several times.

Each gamma is scored by the best validation log loss along a path in C, under the multinomial loss:
the width that suits the data depends little on the loss. It does depend on how close the rows
lie, so the sample's width is narrowed as far as nearest neighbours are nearer in the whole fit.
"""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from manyclass._core.arrays import Integers, Matrix
from manyclass._data.base import column_variances
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._features.kernel_features import exact_features
from manyclass._features.kernels import Kernel
from manyclass._losses.logistic import Logistic
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._selection.aims import Scorer
from manyclass._selection.base import FitContext
from manyclass._selection.path import tune
from manyclass._selection.splits import HeldOut, Validation
from manyclass._solvers.auto import Auto

_log = logging.getLogger("manyclass.tuning")

_SAMPLE, _LEAST_SAMPLE, _SCORED = 3000, 500, 1500
_MOST_CROWDING = 4.0
_TIME_SHARE = 0.3
_FOLDS = 4
_FEWEST_CLASSES = 40
_LEAST_GAIN = 0.01
_MOST_DOUBLINGS = 10


def plain_gamma(data: Dataset) -> float:
    return 1 / (float(column_variances(data).sum()) or 1.0)


def choose_gamma(data: Dataset, kernel: Kernel, n_landmarks: int, context: FitContext) -> float:
    """Double or halve, from one over the features' total variance, while that gains 1%."""
    first = plain_gamma(data)
    folds = context.validation.folds(data, context.rng, _FOLDS)
    size = min(_SAMPLE, max(n_landmarks, _LEAST_SAMPLE))
    if not folds:
        return first
    rest, spared = folds[0]
    assert isinstance(rest, Dataset)
    assert isinstance(spared, HeldOut)
    if (split := _split_sample(rest, spared, size, context.rng)) is None:
        return first
    training, held_out = split
    classes, labels = np.unique(training.labels, return_inverse=True)
    held_out = held_out._replace(labels=np.searchsorted(classes, held_out.labels))
    context = replace(context.with_time_share(_TIME_SHARE), scorer=Scorer(), has_units=False)

    @cache
    def log_loss(doublings: int) -> float:
        trial = replace(kernel, gamma=first * 2.0**doublings)
        _log.info("tuning: trying gamma = %.3g", trial.gamma)
        mapped = exact_features(trial, training.matrix, np.arange(len(labels)))
        sample = Dataset(
            Rows(mapped.features, intercept=bool(data.rows.bias)),
            labels[mapped.order].astype(np.int32),
            training.row_weights[mapped.order],
            len(classes),
            data.n_threads,
        )
        features = mapped.features_of(trial, training.matrix, held_out.matrix)
        validation = Validation(held_out._replace(matrix=features))
        problem = Problem(sample, Logistic(), BlockNorm(2), Penalty(1.0))
        path = tune(problem, Auto(), replace(context, validation=validation)).path
        return float(min(row["log_loss"] for row in path))

    best, direction = 0, 1 if log_loss(1) < log_loss(0) else -1
    while abs(best) < _MOST_DOUBLINGS and not context.is_late:
        gain = 1 - log_loss(best + direction) / log_loss(best)
        best += direction * (gain > 0)
        if not gain >= _LEAST_GAIN:
            break
    crowding = _crowding(rest, training, held_out, n_landmarks, context.rng)
    return first * 2.0**best * crowding


def _split_sample(
    data: Dataset, held_out: HeldOut, size: int, rng: np.random.Generator
) -> tuple[HeldOut, HeldOut] | None:
    """At most ``size`` rows to train on, and rows of their classes to score."""
    rows = _sample(data, size, rng)
    scorable = np.flatnonzero(np.isin(held_out.labels, data.labels[rows]))
    if not len(scorable) or len(np.unique(data.labels[rows])) < 2:
        return None
    scored = np.sort(rng.permutation(scorable)[:_SCORED])
    return HeldOut.all_of(data).take(rows), held_out.take(scored)


def _crowding(
    data: Dataset, sample: HeldOut, held_out: HeldOut, n_landmarks: int, rng: np.random.Generator
) -> float:
    """The mean squared distance to the nearest sampled row, over that to the nearest landmark."""
    used = np.flatnonzero(data.row_weights > 0)
    if min(len(used), n_landmarks) <= len(sample.labels):
        return 1.0
    landmarks = data.rows.matrix[rng.permutation(used)[:n_landmarks]]
    sampled, whole = (
        nearest_squared_distance(held_out.matrix, rows) for rows in (sample.matrix, landmarks)
    )
    return min(max(sampled / whole, 1.0), _MOST_CROWDING) if whole > 0 else 1.0


def nearest_squared_distance(probes: Matrix, rows: Matrix) -> float:
    """Its mean over the probes."""
    return float(np.mean(pairwise_distances_argmin_min(probes.astype(rows.dtype), rows)[1] ** 2))


def _sample(data: Dataset, size: int, rng: np.random.Generator) -> Integers:
    """With many classes it takes only some, so that a class's rows stay as close as they are."""
    used = np.flatnonzero(data.row_weights > 0)
    classes = rng.permutation(np.unique(data.labels[used]))
    needed = int(np.searchsorted(np.cumsum(np.bincount(data.labels[used])[classes]), size)) + 1
    rows = used[np.isin(data.labels[used], classes[: max(needed, _FEWEST_CLASSES)])]
    return np.sort(rng.permutation(rows)[:size])
