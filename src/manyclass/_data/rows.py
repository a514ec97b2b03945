"""A feature matrix with a constant last column, behind the few products that solvers need."""

from functools import cached_property

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data import kernels
from manyclass._numerics.jit import read_only

# Below this share of non-zeros, a CSR copy is smaller than the dense matrix, and faster.
_SPARSE_SHARE = 0.35
# Dense products go to BLAS from this many classes; with fewer, its packing costs too much.
BLAS_CLASSES = 48


class Rows:
    """Dense or CSR rows of float32 or float64. Products take padded weights, in float64."""

    def __init__(self, matrix: Matrix, *, intercept: bool) -> None:
        self.n_rows: int = matrix.shape[0]
        self.n_features: int = matrix.shape[1] + 1
        self.is_dense = not sparse.issparse(matrix)
        self.bias = float(intercept)
        if self.is_dense:
            self.matrix: Matrix = np.ascontiguousarray(matrix)
            values = self.matrix.reshape(-1)
            columns = np.arange(matrix.shape[1])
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

    @property
    def n_entries(self) -> int:
        """How many numbers a pass reads, the constant column included."""
        return len(self.packed.values) + self.n_rows

    @cached_property
    def squared_norms(self) -> Floats:
        """The squared length of each row."""
        return self.row_squares(self._ones)

    def row_squares(self, factors: Floats) -> Floats:
        """``(X * X) @ factors``."""
        out = np.empty(self.n_rows)
        kernels.row_squares(self.packed, factors, out)
        return out

    def column_squares(self, factors: Floats) -> Floats:
        """``factors @ (X * X)``."""
        out = np.zeros(self.n_features)
        kernels.column_squares(self.packed, factors, out)
        return out

    def scores(self, span: slice, weights: Floats, out: Floats) -> None:
        """``out = X[span] @ weights``."""
        if self._uses_blas(weights):
            np.matmul(self.take(span), weights, out=out)
        else:
            kernels.score_rows(self.packed, span.start, weights, out)

    def add_transpose(self, span: slice, factors: Floats, source: Floats, out: Floats) -> None:
        """``out += X[span].T @ (factors[:, None] * source)``."""
        if self._uses_blas(out):
            out += (self.take(span) * factors[:, None]).T @ source
        else:
            kernels.add_rows(self.packed, span.start, self._ones, factors, source, out)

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

    def _uses_blas(self, weights: Floats) -> bool:
        return self.is_dense and weights.shape[1] >= BLAS_CLASSES


def compact(matrix: Matrix) -> Matrix:
    """The same numbers as CSR if a large dense ``matrix`` is mostly zeros, else ``matrix``."""
    if sparse.issparse(matrix) or matrix.size < 2**20 or matrix.shape[1] < 32:
        return matrix
    sample = matrix[:: max(1, len(matrix) // 500)]
    share = np.count_nonzero(sample) / sample.size
    if share > _SPARSE_SHARE:
        return matrix
    matrix = np.ascontiguousarray(matrix)
    room = int((1.1 * share + 0.01) * matrix.size) + matrix.shape[1]
    values, columns = np.empty(room, matrix.dtype), np.empty(room, np.int32)
    starts = np.zeros(len(matrix) + 1, np.int64)
    if kernels.compress_rows(read_only(matrix), values, columns, starts) < len(matrix):
        return matrix  # The sample misled us.
    return sparse.csr_matrix((values[: starts[-1]], columns[: starts[-1]], starts), matrix.shape)
