"""The gap on problems that are built to defeat the pruning and the rounding."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from working_set import twins

from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._solvers.working_set.data import LabelSetData, label_sets
from manyclass._solvers.working_set.mining import Wanted
from manyclass._solvers.working_set.objective import SparseProblem, default_problem
from manyclass._solvers.working_set.postings import STRIP
from manyclass._solvers.working_set.priors import Scales
from manyclass._solvers.working_set.transpose import from_matrix


def wide_problem(is_dense, competition, rng):
    """Signed rows, and common and rare features, with labels at the edges of strips."""
    n_rows, n_features, n_classes = 30, 40, 128 * STRIP + 21
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.3)
    X[0], X[1] = 0, 30 * X[1]
    Y = rng.random((n_rows, n_classes)) < 2 / n_classes
    Y[2, [0, STRIP - 1, STRIP, n_classes - 1]], Y[3], Y[4, :300] = True, False, True
    X = X.astype(np.float32)
    rows = Rows(X if is_dense else sparse.csr_matrix(X), intercept=True)
    row_weights = 10 ** rng.uniform(-3, 3, n_rows) * (np.arange(n_rows) % 9 != 8)
    label_weights = 10 ** rng.uniform(-2, 2, n_classes)
    data = LabelSetData(rows, label_sets(Y, n_classes), row_weights, label_weights)
    scales = Scales(rng.uniform(0.5, 2, n_features), rng.uniform(0.05, 1, n_classes))
    return SparseProblem(data, SparseHinge(0.25, competition), 100.0, scales)


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("competition", [0.0, 4.0])
@pytest.mark.parametrize("size", [0.03, 1.0])
def test_no_rival_escapes_whatever_shifts_are_guessed(is_dense, competition, size):
    rng = np.random.default_rng(0)
    problem = wide_problem(is_dense, competition, rng)
    shape = problem.data.weights_shape
    shares = np.append(0.8 ** np.arange(shape[0] - 1), 1)[:, None]
    weights = (size * rng.standard_t(3, shape) * (rng.random(shape) < shares)).astype(np.float32)
    expected, limits = twins.primal(problem, weights), np.full(30, 5)
    for guess in (0, 0.02, 0.5, 1e9, np.inf, np.nan):
        for nearness in (0.85, 1.0):
            wanted = Wanted(limits, nearness, np.full(30, float(guess)))
            point, _ = problem.point_and_rivals(from_matrix(weights, 1), wanted)
            assert problem.posed(point.value) == pytest.approx(expected, rel=1e-12)


def offset(X, rng):
    return X + 30


def uneven_columns(X, rng):
    return X * 10 ** rng.uniform(-4, 2, X.shape[1])


def uneven_rows(X, rng):
    return -X * 10 ** rng.uniform(-3, 1.5, (len(X), 1))


def all_alike(X, rng):
    return np.ones_like(X)


def too_small_for_float32_weights(X, rng):
    return X * 1e-42


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize(
    "change", [offset, uneven_columns, uneven_rows, all_alike, too_small_for_float32_weights]
)
def test_the_gap_holds_the_conic_optimum_at_any_stop(change, is_dense):
    rng, data = np.random.default_rng(0), twins.small_problem(n_labels=1 + is_dense).data
    X = change(data.rows.matrix.toarray(), rng).astype(np.float32)
    rows = Rows(X if is_dense else sparse.csr_matrix(X), intercept=True)
    row_weights = data.row_weights * 10 ** rng.uniform(-2, 1, len(X))
    problem = default_problem(replace(data, rows=rows, row_weights=row_weights), 2.0)
    optimum = twins.conic_optimum(problem)
    for max_iter in (1, 4, 20):
        solution = twins.fitted(problem, 1e-6, max_iter=max_iter)
        assert solution.point.weights.dtype == np.float32
        value = twins.primal(problem, solution.point.weights.toarray())
        assert problem.posed(solution.point.value) == pytest.approx(value, rel=1e-11)
        assert problem.posed(solution.lower) <= optimum * (1 + 1e-9)
        assert value / optimum - 1 <= solution.gap + 1e-9
