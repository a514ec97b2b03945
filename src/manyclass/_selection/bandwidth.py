"""Choose the RBF kernel's gamma, on a sample small enough to factorise several times.

Each gamma is scored by the best validation log loss along a path in C, under the multinomial loss:
the width that suits the data depends little on the loss.
"""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._features.kernels import Kernel, exact_features
from manyclass._losses.logistic import Logistic
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._selection.path import tune
from manyclass._selection.splits import validation_splits
from manyclass._solvers.auto import Auto

_log = logging.getLogger("manyclass.tuning")

_SAMPLE = 4000
_FOLDS = 4
_FEWEST_CLASSES = 40
_LEAST_GAIN = 0.01
_MOST_DOUBLINGS = 10


def choose_gamma(data: Dataset, kernel: Kernel, most_rows: int, rng: np.random.Generator) -> float:
    """Double or halve, from one over the features' total variance, while that gains 1%."""
    first = 1 / (float(data.column_variances.sum()) or 1.0)
    rows = _sample(data, min(_SAMPLE, most_rows), rng)
    classes, labels = np.unique(data.labels[rows], return_inverse=True)
    splits = validation_splits(labels, data.row_weights[rows], rng, _FOLDS)
    if not splits or len(classes) < 2:
        return first
    matrix = data.rows.matrix[rows]

    @cache
    def log_loss(doublings: int) -> float:
        gamma = first * 2.0**doublings
        _log.info("tuning: trying gamma = %.3g", gamma)
        mapped = exact_features(replace(kernel, gamma=gamma), matrix, np.arange(len(rows)))
        order, places = mapped.order, np.argsort(mapped.order)
        sample = Dataset(
            Rows(mapped.features, intercept=bool(data.rows.bias)),
            labels[order].astype(np.int32),
            data.row_weights[rows][order],
            len(classes),
            data.n_threads,
        )
        problem = Problem(sample, Logistic(), BlockNorm(2), Penalty(1.0))
        held_out: list[Integers] = [np.sort(places[split]) for split in splits]
        tuning = tune(problem, Auto(), held_out, 200, rng, has_units=False)[0]
        return min(trial.log_loss for trial in tuning.trials)

    best, direction = 0, 1 if log_loss(1) < log_loss(0) else -1
    while (
        abs(best) < _MOST_DOUBLINGS
        and (gain := 1 - log_loss(best + direction) / log_loss(best)) > 0
    ):
        best += direction
        if gain < _LEAST_GAIN:
            break
    return first * 2.0**best


def _sample(data: Dataset, size: int, rng: np.random.Generator) -> Integers:
    """With many classes it takes only some, so that a class's rows stay as close as they are."""
    used = np.flatnonzero(data.row_weights > 0)
    classes = rng.permutation(np.unique(data.labels[used]))
    needed = int(np.searchsorted(np.cumsum(np.bincount(data.labels[used])[classes]), size)) + 1
    rows = used[np.isin(data.labels[used], classes[: max(needed, _FEWEST_CLASSES)])]
    return np.sort(rng.permutation(rows)[:size])
