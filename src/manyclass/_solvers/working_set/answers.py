"""The compiled half of a sparse model's predictions."""

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.rows import Rows
from manyclass._numerics.jit import kernel, read_only
from manyclass._numerics.simd import item, put
from manyclass._solvers.working_set.index import InvertedIndex

__all__ = ["InvertedIndex", "all_scores", "best_classes"]


def best_classes(index: InvertedIndex, rows: Matrix, k: int) -> tuple[Integers, Floats]:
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
