"""Scores from sparse weights of very many classes, summed in float64.

NumPy alone scores a few rows. Compiled code takes over where it repays Numba's start, and finds a
row's best classes through an inverted index, without scoring the others.
"""

import sys
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Matrix
from manyclass._core.csr import Csr, as_scipy, is_sparse
from manyclass._core.deferred import sparse
from manyclass._prediction.ranking import Best

_COMPILED = "manyclass._solvers.working_set.answers"
_MANY_SCORES = 3 * 10**7  # NumPy takes as long over these as Numba takes to start.
_MANY_CLASSES = 1000
_DENSE_SHARE = 1 / 4  # With more weights than this, dense rows take a matrix product.


class SparseScorer:
    def __init__(self, weights: Matrix, intercept: Floats) -> None:
        self._weights, self._intercept = weights, intercept
        self._n_asked = 0
        self._indexed: tuple[Any, bytes] | None = None

    def compiles_for(self, n_rows: int) -> bool:
        """Whether to use compiled code for these rows. Many small batches add up to a large one."""
        self._n_asked += n_rows * len(self._intercept)
        return _COMPILED in sys.modules or (self._n_asked >= _MANY_SCORES and _has_numba())

    def prepare(self) -> None:
        """For a long life: start the compiled code now, and not in the middle of some request."""
        if len(self._intercept) >= _MANY_CLASSES and _has_numba():
            self.best(Csr.of_dense(np.zeros((1, self._weights.shape[0]), np.float32)), 1)

    def best(self, rows: Matrix, k: int) -> Best:
        """Always by compiled code."""
        return Best(*self._searcher().best(rows, k))

    def scores(self, rows: Matrix, *, is_compiled: bool) -> Floats:
        """A new array of rows x classes, without the intercept."""
        weights, n_classes = self._weights, len(self._intercept)
        if not is_sparse(rows):
            if weights.nnz >= _DENSE_SHARE * weights.shape[0] * n_classes:
                return rows @ self._dense
            rows = Csr.of_dense(rows)
        if is_compiled:
            return _compiled().all_scores(weights, rows)
        found, values = np.zeros((rows.shape[0], n_classes)), rows.data.astype(np.float64)
        starts, stops = weights.indptr[rows.indices], weights.indptr[1:][rows.indices]
        for row, (begin, end) in enumerate(pairwise(rows.indptr.tolist())):
            if lists := list(map(slice, starts[begin:end].tolist(), stops[begin:end].tolist())):
                terms = values[begin:end].repeat(stops[begin:end] - starts[begin:end])
                terms *= np.concatenate([weights.data[each] for each in lists])
                classes = np.concatenate([weights.indices[each] for each in lists], dtype=np.intp)
                found[row] = np.bincount(classes, terms, n_classes)
        return found

    @cached_property
    def _dense(self) -> Floats:
        return self._weights.toarray().astype(np.float64)

    def _searcher(self) -> Any:
        """It holds a copy of the intercept, which a user may have edited in place since."""
        intercept = self._intercept.tobytes()
        if self._indexed is None or self._indexed[1] != intercept:
            weights = with_intercept(self._weights, self._intercept)
            self._indexed = _compiled().Searcher(weights), intercept
        return self._indexed[0]


def with_intercept(weights: Matrix, intercept: Floats) -> Matrix:
    """One SciPy matrix, in which the intercept is the last feature."""
    return sparse.vstack([as_scipy(weights), sparse.csr_matrix(intercept)], "csr")


@cache
def _has_numba() -> bool:
    try:
        return all(map(find_spec, ("numba", "scipy", "sklearn")))
    except ImportError:
        return False


def _compiled() -> Any:
    from manyclass._solvers.working_set import answers

    return answers
