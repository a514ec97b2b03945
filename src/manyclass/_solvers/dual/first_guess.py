"""Weights to start from when each row must find its likely classes among very many."""

import numpy as np
from scipy import optimize, sparse

from manyclass._core.arrays import Floats
from manyclass._data.dataset import Dataset
from manyclass._objective.problem import Problem

_SHRINKAGE = 3.0  # Added to each feature's variance, in units of their mean.
_SAMPLE_CELLS = 2**18


def nearest_means(problem: Problem, data: Dataset) -> Floats:
    """The rule of the nearest class mean, at the scale that suits the objective on a sample.

    ``data`` is the problem's on its principal axes, where features are taken to be independent.
    """
    X, row_weights, totals = data.rows.matrix, data.row_weights, data.class_totals
    members = (row_weights.astype(X.dtype), data.labels, np.arange(len(X) + 1))
    sums = (sparse.csc_matrix(members, (data.n_classes, len(X))) @ X).astype(np.float64)
    mean, column_squares = sums.sum(axis=0) / data.total_weight, data.squared_column_norms[:-1]
    means = np.where(totals[:, None] > 0, sums / np.maximum(totals, 1e-300)[:, None], mean)
    variances = np.maximum(column_squares - (sums * means).sum(axis=0), 0) / data.total_weight
    least = 1e-6 * column_squares.mean() / data.total_weight + 1e-300
    slopes = (means - mean) / (variances + _SHRINKAGE * variances.mean() + least)
    # Weights that give every row a score near 1 can stand for an intercept.
    constant = mean / (column_squares / data.total_weight + 100 * least)
    shape = slopes - np.outer((slopes * (means + mean)).sum(axis=1) / 2, constant)
    prior = np.outer(np.log(totals + totals[totals > 0].min()), constant)
    shape, prior = ((part - part.mean(axis=0)).T for part in (shape, prior))

    marks = np.linspace(0, data.total_weight, max(_SAMPLE_CELLS // data.n_classes, 64) + 2)[1:-1]
    rows = np.searchsorted(np.cumsum(row_weights), marks).clip(max=len(X) - 1)
    parts = [X[rows] @ part.astype(X.dtype) for part in (shape, prior)]
    for scores in parts:
        scores -= scores[np.arange(len(rows)), data.labels[rows], None]

    def objective(log_scale: float) -> float:
        scale = float(np.exp(log_scale))
        factors = (scale, min(1.0, 100 * scale))
        scores = factors[0] * parts[0] + factors[1] * parts[1]
        tops = scores.max(axis=1, keepdims=True)
        loss = np.mean(np.log(np.exp(np.maximum(scores - tops, -50)).sum(axis=1)) + tops[:, 0])
        size = problem.norm.value(factors[0] * shape + factors[1] * prior)
        return min(float(loss) * data.total_weight + problem.regulariser.value(size), 1e300 * scale)

    found = optimize.minimize_scalar(objective, bounds=(-14, 3), options={"xatol": 0.2})
    scale = float(np.exp(found.x))
    weights = np.vstack([scale * shape + min(1.0, 100 * scale) * prior, np.zeros(data.n_classes)])
    return weights if np.isfinite(weights).all() else np.zeros_like(weights)
