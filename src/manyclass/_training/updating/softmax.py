"""The least change to dense weights that fits new rows, and keeps the stand-ins' probabilities.

It minimises |change|^2 / 2 + C sum_i v_i KL(target_i, softmax(scores_i + offsets)). The old rows'
gradient balanced the old weights, so the distance from those takes the place of both. With several
labels a row, each class has a sigmoid of its own.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from manyclass._core.arrays import Floats, Matrix, dense

_BLOCK_CELLS = 2**21
_PAIRS = 5
_MOST_STEPS = 300
_LEAST_GAIN = 1e-3  # A share of the objective, for each of the last few steps.
_WATCHED_STEPS = 3
_CURVATURE = 0.2  # About a row's, summed over the classes. It only scales the steps.


class Problem(NamedTuple):
    rows: Matrix  # The new rows and then the stand-ins. The last feature is the intercept's.
    labels: Matrix  # An indicator of the new rows' classes.
    row_weights: Floats
    offsets: Floats  # For each class: they make up for its share of these rows.
    is_old: np.ndarray  # Which classes the stand-ins may have.
    C: float
    is_exclusive: bool


def change_of(weights: Floats, problem: Problem) -> Floats:
    """In the precision of the rows."""
    rows, dtype = problem.rows, problem.rows.dtype
    is_sparse = sparse.issparse(rows)
    used = np.unique(rows.indices) if is_sparse else np.arange(rows.shape[1])
    rows, start = rows[:, used] if is_sparse else rows, weights[used].astype(dtype)
    costs, offsets = (problem.C * problem.row_weights).astype(dtype), problem.offsets.astype(dtype)
    blocks = [(span, rows[span]) for span in _spans(problem)]
    # The targets enter only through their product with the rows, so none is kept.
    pull, constant = np.zeros_like(start), 0.0
    for span, block in blocks:
        scores = block @ start + offsets
        targets = _targets(problem, span, scores)
        pull += block.T @ (costs[span, None] * targets)
        entropies = special.entr(targets) + (
            0 if problem.is_exclusive else special.entr(1 - targets)
        )
        constant += costs[span] @ (targets * scores + entropies).sum(1, np.float64)
    squares = (rows.multiply(rows) if is_sparse else rows**2).T @ costs
    units = (1 + _CURVATURE / weights.shape[1] * squares[:, None]) ** -0.5

    def objective(point: Floats) -> tuple[float, Floats]:
        change = point * units
        value = np.einsum("ij,ij->i", change, change / 2 - pull).sum(dtype=np.float64) - constant
        current, gradient = start + change, change - pull
        for span, block in blocks:
            totals, chances = _link(block @ current + offsets, problem.is_exclusive)
            value += costs[span] @ totals.astype(np.float64)
            chances *= costs[span, None]
            gradient += block.T @ chances
        return float(value), np.multiply(gradient, units, out=gradient)

    found = np.zeros(weights.shape, dtype)
    found[used] = _minimum(objective, np.zeros_like(start)) * units
    return found


def _spans(problem: Problem) -> Iterator[slice]:
    """None holds both new rows and stand-ins."""
    (n_new, n_classes), n_rows = problem.labels.shape, problem.rows.shape[0]
    size = max(256, _BLOCK_CELLS // n_classes)
    for first, last in ((0, n_new), (n_new, n_rows)):
        yield from (slice(start, min(start + size, last)) for start in range(first, last, size))


def _targets(problem: Problem, span: slice, scores: Floats) -> Floats:
    if span.start < problem.labels.shape[0]:
        return dense(problem.labels[span]).astype(scores.dtype)
    return _link(np.where(problem.is_old, scores, -np.inf), problem.is_exclusive)[1]


def _link(scores: Floats, is_exclusive: bool) -> tuple[Floats, Floats]:
    """Each row's log normaliser, and its probabilities. It may overwrite the scores."""
    if not is_exclusive:
        return np.logaddexp(0, scores).sum(axis=1), special.expit(scores)
    scores -= (tops := scores.max(axis=1, keepdims=True))
    terms = np.exp(np.maximum(scores, -60, out=scores), out=scores)  # Denormals are slow.
    terms /= (totals := terms.sum(axis=1, keepdims=True))
    return (tops + np.log(totals))[:, 0], terms


def _minimum(objective: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """By L-BFGS. SciPy's works in float64, and its own steps take longer than the objective."""
    value, gradient = objective(point)
    pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_PAIRS)
    values, scale = [value], 1 / (float(np.linalg.norm(gradient)) or 1.0)
    for _ in range(_MOST_STEPS):
        step, shares = -gradient, []
        for move, change, product in reversed(pairs):
            shares.append(np.vdot(move, step) / product)
            step -= shares[-1] * change
        step *= scale
        for (move, change, product), share in zip(pairs, reversed(shares), strict=True):
            step += (share - np.vdot(change, step) / product) * move
        for _ in range(20):
            value, next_gradient = objective(point + step)
            if value <= values[-1] + 1e-4 * np.vdot(gradient, step):
                break
            step /= 3
        else:
            break
        point, change, gradient = point + step, next_gradient - gradient, next_gradient
        values.append(value)
        gains = -np.diff(values[-_WATCHED_STEPS - 1 :])
        is_done = len(gains) == _WATCHED_STEPS and gains.mean() <= _LEAST_GAIN * abs(value)
        if is_done or not (product := float(np.vdot(step, change))) > 0:
            break
        pairs.append((step, change, product))
        scale = product / float(np.vdot(change, change))
    return point
