"""The scores that each row would get from a fit without it, approximately and from one fit.

One Newton step removes a row. With the Hessian cut to one block H per class, a row of weight w
whose loss has gradient g and curvature b in that class moves its score by

    w g h / (1 - w b h),    h = x' H^-1 x.

A class's block is built on the rows with the largest gradients; the others hardly move.
"""

import numpy as np
from scipy import linalg

from manyclass._core.arrays import Floats, Matrix, dense
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Curved
from manyclass._norms.block import BlockNorm, class_lengths
from manyclass._objective.problem import Problem
from manyclass._selection.splits import HeldOut
from manyclass._selection.temperature import Scored

_LEAST_GRADIENT = 1e-3  # Of the class's largest.
_WIDE = 1500  # Beyond this many features, a block is built on at most this many rows.
_CELLS = 2**24


def declines_leave_one_out(problem: Problem) -> str | None:
    if not problem.loss.is_smooth or problem.loss.sums_to_zero:
        return "it needs a smooth loss without the sum-to-zero constraint"
    if not isinstance(problem.data, Dataset):
        return "it needs all rows in memory"
    return None if isinstance(problem.norm, BlockNorm) else "it needs a block norm"


def leave_one_out_scores(problem: Problem, weights: Floats) -> list[Scored]:
    """``weights`` must be near the problem's optimum."""
    data, loss = problem.data, problem.loss
    assert isinstance(data, Dataset)
    assert isinstance(loss, Curved)
    n_features, n_classes = data.weights_shape
    moves = np.empty((data.rows.n_rows, n_classes), np.float32, order="F")
    slope = problem.tangent(weights, moves)[1].gradient
    # At the optimum, the regulariser pushes on each class as a ridge would.
    ridges = class_lengths(slope) / np.maximum(class_lengths(weights), 1e-150)
    curvatures = loss.curvatures(moves, data.labels)
    most_rows = _WIDE if n_features > _WIDE else _CELLS // n_features
    for j in range(n_classes):
        pushes = data.row_weights * moves[:, j]
        sizes = np.abs(pushes)
        rows = np.flatnonzero(sizes > _LEAST_GRADIENT * sizes.max())
        rows = np.sort(rows[np.argsort(-sizes[rows])[:most_rows]])
        moves[:, j] = 0
        if len(rows):
            bends = data.row_weights[rows] * curvatures[rows, j]
            h = _inverse_norms(data.rows.matrix[rows], data.rows.bias, bends, float(ridges[j]))
            moves[rows, j] = pushes[rows] * h / np.maximum(1 - bends * h, 1e-9)

    scored, done = HeldOut.all_of(data).scored(weights), 0
    for block in scored:
        block.scores[:] += moves[done : (done := done + len(block.labels))]
    return scored


def _inverse_norms(matrix: Matrix, bias: float, bends: Floats, ridge: float) -> Floats:
    """x' (X' diag(bends) X + ridge I)^-1 x for each row, through the smaller of two systems."""
    matrix, roots = matrix.astype(np.float64), np.sqrt(bends)
    if matrix.shape[1] < matrix.shape[0]:
        rows = np.column_stack([dense(matrix), np.full(len(bends), bias)])
        scaled = rows * roots[:, None]
        return _whitened_squares(scaled.T @ scaled, ridge, rows.T)[0]
    gram = dense(matrix @ matrix.T) + bias
    explained, ridge = _whitened_squares(
        gram * np.outer(roots, roots), ridge, gram * roots[:, None]
    )
    return np.maximum(gram.diagonal() - explained, 0) / ridge


def _whitened_squares(system: Floats, ridge: float, columns: Floats) -> tuple[Floats, float]:
    """Each column's v' (system + ridge I)^-1 v, and the ridge: a slack ball's needs raising."""
    ridge = max(ridge, 1e-10 * float(system.diagonal().max()), 1e-30)
    factor = linalg.cholesky(system + ridge * np.eye(len(system)), lower=True, check_finite=False)
    whitened = linalg.solve_triangular(factor, columns, lower=True, check_finite=False)
    return np.einsum("ki,ki->i", whitened, whitened), ridge
