"""The compiled half of a sparse model's predictions."""

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import is_sparse
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._numerics.jit import kernel, read_only
from manyclass._numerics.simd import item, put
from manyclass._solvers.working_set import search
from manyclass._solvers.working_set.data import LabelLists
from manyclass._solvers.working_set.index import InvertedIndex

_LONGEST_QUICK_ROW = 4096
_NO_LABELS = LabelLists(read_only(np.zeros(2, np.int64)), read_only(np.zeros(0, np.int32)))
_NO_CEILINGS, _NO_FLOOR = np.empty((1, 0)), np.full(1, -np.inf)


class Searcher:
    """An inverted index, with workspaces to spare: making one takes longer than a row's search."""

    def __init__(self, weights: Matrix) -> None:
        self._index = InvertedIndex(weights)
        self._spare: list[search.Workspace] = []  # Each thread takes its own.

    def best(self, rows: Matrix, k: int) -> tuple[Integers, Floats]:
        index = self._index
        is_quick = rows.shape == (1, index.n_features - 1) and is_sparse(rows)
        if is_quick and (length := rows.indptr[1]) <= _LONGEST_QUICK_ROW:
            try:
                work = self._spare.pop()
            except IndexError:
                work = search.new_workspace(index.n_classes, _LONGEST_QUICK_ROW)
            values = read_only(np.ascontiguousarray(rows.data))
            columns = read_only(np.ascontiguousarray(rows.indices, np.int32))
            row = Packed(values, columns, read_only(np.array([0, length], np.int64)), False, 1.0)
            k, count = min(k, index.n_classes), np.empty(1, np.int64)
            classes, scores = np.empty(k, np.int32), np.empty(k)
            wanted = _NO_LABELS, _NO_CEILINGS, _NO_FLOOR, np.array([k], np.int64)
            search.find_best(index.postings, row, 0, *wanted, work, count, classes, scores)
            self._spare.append(work)
            if count[0] == k:  # Or the scores overflow, which the usual way reports.
                return classes[None], scores[None]
        return index.top_k(Rows(rows, intercept=True), k)


def all_scores(weights: Matrix, rows: Matrix) -> Floats:
    """The product of two CSR matrices as an array, in float64."""
    found = np.zeros((rows.shape[0], weights.shape[1]))
    entries = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data.astype(float)
    postings = read_only(weights.indptr), read_only(weights.indices), read_only(weights.data)
    _add_scores(*entries, *postings, found)
    return found


@kernel
def _add_scores(
    row_starts: Integers,
    features: Integers,
    values: Floats,
    starts: Integers,
    classes: Integers,
    weights: Floats,
    out: Floats,
) -> None:
    for row in range(len(out)):
        scores = out[row]
        for t in range(row_starts[row], row_starts[row + 1]):
            value = values[t]
            for p in range(starts[features[t]], starts[features[t] + 1]):
                at = item(classes, p)
                put(scores, at, item(scores, at) + value * item(weights, p))
