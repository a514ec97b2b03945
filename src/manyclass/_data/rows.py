"""A feature matrix with a constant last column, behind the few products that solvers need."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import is_sparse
from manyclass._data import dense_kernels, kernels
from manyclass._numerics.jit import read_only
from manyclass._numerics.simd import padded, padded_copy, padded_width, padded_zeros
from manyclass._numerics.threads import map_spans

# Below this share of non-zeros, a CSR copy is smaller than the dense matrix, and faster.
_SPARSE_SHARE = 0.35


class Rows:
    """Dense or CSR rows of float32 or float64. Products are in float64, and padded."""

    def __init__(self, matrix: Matrix, *, intercept: bool) -> None:
        self.n_rows: int = matrix.shape[0]
        self.n_features: int = matrix.shape[1] + 1
        self.is_dense = not is_sparse(matrix)
        self.bias = float(intercept)
        self._kernels = dense_kernels if self.is_dense else kernels
        if self.is_dense:
            self.matrix: Matrix = np.ascontiguousarray(matrix)
            values = self.matrix.reshape(-1)
            columns = np.zeros(0)
            starts = np.arange(self.n_rows + 1, dtype=np.int64) * matrix.shape[1]
        else:
            self.matrix = matrix
            values, columns, starts = matrix.data, matrix.indices, matrix.indptr
        self.packed = kernels.Packed(
            read_only(np.ascontiguousarray(values)),
            read_only(np.ascontiguousarray(columns, np.int32)),
            read_only(np.ascontiguousarray(starts, np.int64)),
            self.is_dense,
            self.bias,
        )

    def __reduce__(self) -> Any:
        return partial(Rows, intercept=bool(self.bias)), (self.matrix,)

    @property
    def n_entries(self) -> int:
        """How many numbers a pass reads, the constant column included."""
        return len(self.packed.values) + self.n_rows

    @property
    def n_used_features(self) -> int:
        """Without the constant column, if that is zero."""
        return self.n_features - (not self.bias)

    @cached_property
    def squared_norms(self) -> Floats:
        """The squared length of each row."""
        return self.row_squares(self._ones)

    def row_squares(self, factors: Floats, n_threads: int = 1) -> Floats:
        """``(X * X) @ factors``."""
        out = np.empty(self.n_rows)

        def fill(span: slice) -> None:
            self._kernels.row_squares(self.packed, span.start, factors, out[span])

        map_spans(fill, self.n_rows, self.n_entries, n_threads)
        return out

    def column_squares(self, factors: Floats, n_threads: int = 1) -> Floats:
        """``factors @ (X * X)``."""

        def add_up(span: slice) -> Floats:
            out = np.zeros(self.n_features)
            self._kernels.column_squares(self.packed, span.start, factors[span], out)
            out[-1] = self.bias * factors[span].sum()
            return out

        return np.sum(map_spans(add_up, self.n_rows, self.n_entries, n_threads), axis=0)

    def laid_out(self, weights: Floats) -> Floats:
        """``weights`` as :meth:`scores` takes them. Those of sparse rows are too many to widen."""
        if self.is_dense or weights.dtype != np.float32:
            return padded_copy(weights, np.float64)
        return padded(weights)

    def scores(self, span: slice, weights: Floats, out: Floats) -> None:
        """``out = X[span] @ weights``."""
        if self.is_dense:
            dense_kernels.score_rows(self.packed, span.start, _batch(self.n_features), weights, out)
        else:
            kernels.score_rows(self.packed, span.start, weights, out)

    def add_transpose(
        self, span: slice, factors: Floats, source: Floats, out: Floats, n_threads: int = 1
    ) -> None:
        """``out += X[span].T @ (factors[:, None] * source)``. Threads take CSR rows by class."""
        if self.is_dense:
            batches = (_batch(self.n_features), _batch(out.shape[1]))
            dense_kernels.add_rows(self.packed, span.start, *batches, factors, source, out)
        else:
            step, starts = padded_width(1, out.dtype), self.packed.starts

            def add(vectors: slice) -> None:
                columns = (vectors.start * step, vectors.stop * step)
                kernels.add_rows(self.packed, span.start, self._ones, factors, source, columns, out)

            work = int(starts[span.stop] - starts[span.start]) * out.shape[1]
            map_spans(add, out.shape[1] // step, work, min(n_threads, out.shape[1] // (8 * step)))

    def take(self, which: slice | Integers, dtype: type = np.float64) -> Floats:
        """A dense copy of some rows, with the constant column."""
        chosen = self.matrix[which]
        taken: Floats = np.empty((chosen.shape[0], self.n_features), dtype)
        taken[:, :-1] = chosen if self.is_dense else chosen.toarray()
        taken[:, -1] = self.bias
        return taken

    def subset(self, which: Integers) -> "Rows":
        """A copy of some rows, in the same storage."""
        return Rows(self.matrix[which], intercept=bool(self.bias))

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(self.n_features)


def _batch(width: int) -> Floats:
    return padded_zeros(dense_kernels.ROWS_AT_ONCE, width, np.float64)


def is_thin(shape: tuple[int, int], share: float = 0.0) -> bool:
    """Whether a dense matrix with this share of non-zeros is worth a copy as CSR."""
    return shape[0] * shape[1] >= 2**20 and shape[1] >= 32 and share <= _SPARSE_SHARE


def compact(matrix: Matrix, *, counts_all: bool = False) -> Matrix:
    """The same numbers as CSR if a large dense ``matrix`` is mostly zeros, else ``matrix``.

    A sample of the rows decides, unless it ``counts_all``.
    """
    if sparse.issparse(matrix) or not is_thin(matrix.shape):
        return matrix
    sample = matrix if counts_all else matrix[:: max(1, len(matrix) // 500)]
    share = np.count_nonzero(sample) / sample.size
    if not is_thin(matrix.shape, share):
        return matrix
    matrix = np.ascontiguousarray(matrix)
    room = int((1.1 * share + 0.01) * matrix.size) + matrix.shape[1]
    values, columns = np.empty(room, matrix.dtype), np.empty(room, np.int32)
    starts = np.zeros(len(matrix) + 1, np.int64)
    if dense_kernels.compress_rows(read_only(matrix), values, columns, starts) < len(matrix):
        return matrix  # The sample misled us.
    return sparse.csr_matrix((values[: starts[-1]], columns[: starts[-1]], starts), matrix.shape)
