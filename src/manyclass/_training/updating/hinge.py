"""The least change to sparse weights that fits new rows under the sparse hinge loss.

The old rows' duals stay as they are, inside the old weights. Those of the new rows and the
stand-ins are found by coordinate ascent, for each row's labels and its best few other classes.
A stand-in costs nothing at the old weights, so it only resists changes.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.rows import Rows
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._numerics.jit import kernel, read_only
from manyclass._runtime.fit_info import Scales
from manyclass._runtime.sparse_scorer import with_intercept
from manyclass._solvers.working_set.data import LabelLists
from manyclass._solvers.working_set.index import InvertedIndex

_SEARCHES = 2
_RIVALS = 12  # That a search lists for a row, beyond its labels.
_NEARNESS = 0.7  # A class is listed from this share of the threshold, as it may soon pass it.
_MANY_WEIGHTS, _SEARCHED_SHARE = 10**6, 0.25  # Of more, a search reads only the largest.
_SWEEPS, _EPOCHS = 2, 2
_NEGLIGIBLE = 3e-4  # A change is dropped if it moves a score by less, at a feature's usual value.


class Problem(NamedTuple):
    rows: Matrix  # CSR: the new rows and then the stand-ins, without the intercept's feature.
    labels: Matrix  # An indicator of all those rows' classes.
    n_new: int
    new_classes: Integers
    row_weights: Floats
    scales: Scales
    loss: SparseHinge
    C: float


def updated(weights: Matrix, intercept: Floats, problem: Problem) -> tuple[Matrix, Floats]:
    rows, scales, (n_rows, n_classes) = problem.rows, problem.scales, problem.labels.shape
    packed = rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype("f4")
    by_class, work = weights.tocsc(), np.zeros(rows.shape[1])
    old = by_class.indptr.astype(np.int64), by_class.indices.astype(np.int32)
    squares = scales.features.astype(np.float64) ** 2
    lengths, costs = rows.multiply(rows) @ squares, problem.C * problem.row_weights
    couplings = problem.loss.competition / costs
    of_labels = np.sort(_keys(problem.labels.tocoo(), n_rows))
    keys, duals, found = of_labels, np.zeros(len(of_labels)), (weights, intercept)
    for search in range(_SEARCHES + 1):
        if search:
            kept, values = keys[duals != 0], duals[duals != 0]
            keys = np.unique(np.r_[kept, of_labels, _rivals(*found, problem)])
            duals = np.zeros(len(keys))
            duals[keys.searchsorted(kept)] = values
        classes, members = np.divmod(keys, n_rows)
        starts, scores = (
            classes.searchsorted(np.arange(n_classes + 1)),
            intercept[classes].astype("f8"),
        )
        _add_scores(
            *old, by_class.data.astype("f4", copy=False), *packed, starts, members, work, scores
        )
        is_label = np.isin(keys, of_labels, assume_unique=True)
        signs = np.where(is_label, 1.0, -1.0)
        needs = np.where(is_label, 1.0, problem.loss.threshold) - scores
        needs[(members >= problem.n_new) & (signs * needs > 0)] = 0
        softness = 1 / (costs[members] * np.where(is_label, scales.labels[classes], 1.0))
        pairs = members, signs, needs, softness, duals
        of_rows = lengths, couplings, np.bincount(members, duals, n_rows).astype(np.float64)
        for _ in range(_SWEEPS if search else 1):
            _sweep(*packed, squares, scales.intercepts**2, starts, *pairs, *of_rows, work)
        is_active = duals != 0
        active = duals[is_active], (classes[is_active], members[is_active])
        found = _changed(
            weights, intercept, sparse.csr_matrix(active, (n_classes, n_rows)), problem
        )
    return found


def _keys(pairs: Matrix, n_rows: int) -> Integers:
    """They sort by class, and then by row."""
    return pairs.col.astype(np.int64) * n_rows + pairs.row


def _rivals(weights: Matrix, intercept: Floats, problem: Problem) -> Integers:
    """A rough search will do, since no gap rests on it. Stand-ins meet only the new classes."""
    n_rows, n_new = problem.rows.shape[0], problem.n_new
    weights, new = with_intercept(weights, intercept).astype(np.float32), problem.new_classes
    if weights.nnz > _MANY_WEIGHTS:
        sizes = np.abs(weights.data)
        weights.data[sizes < np.quantile(sizes[:: len(sizes) // 10**5], 1 - _SEARCHED_SHARE)] = 0
        weights.eliminate_zeros()
    found = _near(weights, problem.rows[:n_new], problem.labels[:n_new], problem.loss)
    keys = _keys(found, n_rows)
    if len(new) and n_rows > n_new:
        none = problem.labels[n_new:][:, new]
        found = _near(weights[:, new], problem.rows[n_new:], none, problem.loss)
        keys = np.r_[keys, new[found.col] * n_rows + n_new + found.row]
    return keys


def _near(weights: Matrix, rows: Matrix, labels: Matrix, loss: SparseHinge) -> Matrix:
    """Each row's best wrong classes that come near the threshold."""
    own = labels.indptr.astype(np.int64), labels.indices.astype(np.int32)
    floors = np.full(rows.shape[0], _NEARNESS * loss.threshold)
    limits = np.full(rows.shape[0], min(_RIVALS, weights.shape[1]))
    index, lists = InvertedIndex(weights.sorted_indices()), LabelLists(*map(read_only, own))
    return index.rivals(Rows(rows, intercept=True), lists, floors, limits, 1).tocoo()


def _changed(
    weights: Matrix, intercept: Floats, duals: Matrix, problem: Problem
) -> tuple[Matrix, Floats]:
    rows, scales = problem.rows, problem.scales
    change = duals.astype(np.float32) @ rows.astype(np.float32, copy=False)
    change.data *= (scales.features**2)[change.indices]
    usual = np.sqrt(np.mean(rows.data**2)) if rows.nnz else 1.0
    change.data[np.abs(change.data) * usual < _NEGLIGIBLE] = 0
    change.eliminate_zeros()
    shifts = scales.intercepts**2 * np.ravel(duals.sum(axis=1))
    return weights + change.T.tocsr(), (intercept + shifts).astype(intercept.dtype)


@kernel
def _add_scores(
    class_starts: Integers,
    class_features: Integers,
    weights: Floats,
    row_starts: Integers,
    features: Integers,
    values: Floats,
    starts: Integers,
    members: Integers,
    work: Floats,
    scores: Floats,
) -> None:
    for number in range(len(starts) - 1):
        if starts[number] == starts[number + 1]:
            continue
        for t in range(class_starts[number], class_starts[number + 1]):
            work[class_features[t]] = weights[t]
        for pair in range(starts[number], starts[number + 1]):
            score = 0.0
            for t in range(row_starts[members[pair]], row_starts[members[pair] + 1]):
                score += work[features[t]] * values[t]
            scores[pair] += score
        for t in range(class_starts[number], class_starts[number + 1]):
            work[class_features[t]] = 0


@kernel
def _sweep(
    row_starts: Integers,
    features: Integers,
    values: Floats,
    squares: Floats,
    intercept_squares: Floats,
    starts: Integers,
    members: Integers,
    signs: Floats,
    needs: Floats,
    softness: Floats,
    duals: Floats,
    lengths: Floats,
    couplings: Floats,
    sums: Floats,
    change: Floats,
) -> None:
    """Each class in turn. A first pass only builds its change from the duals that it has."""
    for number in range(len(starts) - 1):
        shift = 0.0
        for epoch in range(_EPOCHS + 1):
            for pair in range(starts[number], starts[number + 1]):
                row, step = members[pair], duals[pair]
                if epoch:
                    dual, score = duals[pair], shift
                    for t in range(row_starts[row], row_starts[row + 1]):
                        score += change[features[t]] * values[t]
                    curvature = lengths[row] + intercept_squares[number] + softness[pair]
                    step = (needs[pair] - score - dual * softness[pair]) / curvature
                    coupling = couplings[row]
                    step += coupling * max(-sums[row] - step, 0.0) / (curvature + coupling)
                    if signs[pair] * (dual + step) < 0:
                        step = -dual
                    duals[pair] += step
                    sums[row] += step
                if step != 0:
                    shift += step * intercept_squares[number]
                    for t in range(row_starts[row], row_starts[row + 1]):
                        change[features[t]] += step * values[t] * squares[features[t]]
        for pair in range(starts[number], starts[number + 1]):
            for t in range(row_starts[members[pair]], row_starts[members[pair] + 1]):
                change[features[t]] = 0
