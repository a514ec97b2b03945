"""Small problems, and the sparse hinge loss in plain NumPy and in CVXPY."""

import cvxpy as cp
import numpy as np
from scipy import optimize, sparse

from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._solvers.base import Start
from manyclass._solvers.driver import solve
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.method import WorkingSet
from manyclass._solvers.working_set.objective import SparseProblem
from manyclass._solvers.working_set.priors import Scales


def small_problem(*, is_dense=False, intercept=True, n_labels=1, competition=4.0, C=2.0, seed=0):
    """It has an empty row, twin rows, rows of weight zero and a class with no row."""
    rng = np.random.default_rng(seed)
    n_rows, n_features, n_classes = 40, 12, 21
    X = rng.normal(0.4, 0.5, (n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.3)
    X[0], X[1] = 0, X[2]
    if n_labels == 1:
        Y = np.eye(n_classes)[rng.integers(n_classes - 1, size=n_rows)]
    else:
        Y = rng.random((n_rows, n_classes)) < n_labels / n_classes
        Y[3:6], Y[:, -1] = False, False
    X = X.astype(np.float32)
    row_weights = rng.uniform(0.2, 3, n_rows) * (np.arange(n_rows) % 9 != 8)
    rows = Rows(X if is_dense else sparse.csr_matrix(X), intercept=intercept)
    label_weights = rng.uniform(0.5, 2, n_classes)
    data = LabelSetData(rows, label_sets(Y, n_classes), row_weights, label_weights)
    scales = Scales(rng.uniform(0.5, 2, n_features), rng.uniform(0.05, 1, n_classes))
    return SparseProblem(data, SparseHinge(0.25, competition), C, scales)


def documents(n_rows, n_classes, n_features, *, part=0, noise=0.0):
    """Each class owns four words. A row has two of them, and five from a Zipf law."""
    own = np.random.default_rng(0).integers(20, n_features, size=(n_classes, 4))
    rng = np.random.default_rng([1, part])
    y = rng.integers(n_classes, size=n_rows)
    common = (n_features ** rng.random((n_rows, 5))).astype(int) - 1
    words = np.column_stack([own[y[:, None], rng.integers(4, size=(n_rows, 2))], common])
    parts = np.full(words.size, 7**-0.5, np.float32), words.ravel(), 7 * np.arange(n_rows + 1)
    X = sparse.csr_matrix(parts, shape=(n_rows, n_features))
    X.sum_duplicates()
    return X, np.where(rng.random(n_rows) < noise, rng.integers(n_classes, size=n_rows), y)


def fitted(problem, tol, start=None, max_iter=300):
    rng = np.random.default_rng(0)
    settings = {"tol": tol, "max_iter": max_iter, "rng": rng, "keep_state": True}
    return solve(problem, WorkingSet(), start or Start(), **settings)


def dense_parts(problem):
    """The rows with their constant, the indicator, and each weight's scale."""
    data, scales = problem.data, problem.scales
    spread = np.vstack([np.tile(scales.features[:, None], data.n_classes), scales.intercepts])
    return data.rows.take(slice(None)), data.labels.toarray(), spread


def row_loss(scores, is_label, loss, label_weights=1.0):
    def at(shift):
        own = label_weights * np.maximum(1 + shift - scores, 0) ** 2
        rival = np.maximum(scores - loss.threshold - shift, 0) ** 2
        return (np.where(is_label, own, rival).sum() + shift**2 / (loss.competition or 1)) / 2

    def slope(shift):
        own = label_weights * np.maximum(1 + shift - scores, 0)
        rival = np.maximum(scores - loss.threshold - shift, 0)
        return np.where(is_label, own, -rival).sum() + shift / loss.competition

    if not loss.competition or slope(0) >= 0:
        return at(0)
    return at(optimize.brentq(slope, 0, scores.max() + 1))


def primal(problem, weights):
    (X, Y, spread), data = dense_parts(problem), problem.data
    losses = [
        row_loss(z, y, problem.loss, data.label_weights)
        for z, y in zip(X @ weights, Y, strict=True)
    ]
    return ((weights / spread) ** 2).sum() / 2 + problem.C * data.row_weights @ losses


def dual_terms(problem, duals):
    """The linear and the quadratic part of the dual objective, at feasible rows x classes duals."""
    (X, Y, spread), data = dense_parts(problem), problem.data
    row_costs = problem.C * np.where(data.row_weights > 0, data.row_weights, 1)
    costs = row_costs[:, None] * np.where(Y, data.label_weights, 1)
    excess = problem.loss.competition * np.minimum(duals.sum(axis=1), 0) ** 2 / row_costs
    squares = ((X.T @ duals * spread) ** 2).sum() + (duals**2 / costs).sum() + excess.sum()
    return (duals * np.where(Y, 1, problem.loss.threshold)).sum(), squares / 2


def conic_optimum(problem):
    (X, Y, spread), data, loss = dense_parts(problem), problem.data, problem.loss
    used = data.row_weights > 0
    X, Y, row_weights = X[used], Y[used], data.row_weights[used]
    scaled, shifts = cp.Variable(spread.shape), cp.Variable((len(X), 1), nonneg=True)
    lowered = X @ cp.multiply(spread, scaled) - shifts @ np.full(
        (1, data.n_classes), loss.competition**0.5
    )
    residuals = cp.Variable(Y.shape)
    limits = [
        residuals >= cp.multiply(np.where(Y, 1, -1), np.where(Y, 1, loss.threshold) - lowered)
    ]
    costs = problem.C * row_weights[:, None] * np.where(Y, data.label_weights, 1)
    total = cp.sum_squares(scaled) + cp.sum(cp.multiply(costs, cp.square(residuals)))
    total += problem.C * row_weights @ cp.square(shifts[:, 0])
    posed = cp.Problem(cp.Minimize(total / 2), limits)
    return posed.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
