"""Weights that are held as a product of matrices, of which any may be sparse."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.memory import available_bytes, fits_in_memory, format_bytes


def dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def product(factors: Sequence[Matrix]) -> Floats:
    """As one dense matrix. A lone dense factor is not copied."""
    *front, result = factors
    if front or sparse.issparse(result):
        n_rows, n_columns = factors[0].shape[0], result.shape[1]
        if not fits_in_memory(n_bytes := n_rows * n_columns * result.dtype.itemsize):
            raise MemoryError(
                f"As one dense matrix of {n_rows:,} x {n_columns:,}, the weights take "
                f"{format_bytes(n_bytes)}, and {format_bytes(available_bytes())} is available. "
                "Predictions and hold-out certificates do not need that matrix."
            )
    for factor in reversed(front):
        result = factor @ result
    return dense(result)


def used_rows(factors: Sequence[Matrix]) -> Array:
    """Which rows of the product are not plainly zero."""
    is_used = np.ones(factors[-1].shape[1], bool)
    for factor in reversed(factors):
        is_used = (factor != 0) @ is_used
    return is_used


def count_nonzero(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix.data if sparse.issparse(matrix) else matrix))
