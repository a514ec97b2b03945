"""A linear model's scores, in blocks, so that memory does not grow as rows x classes."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._core.errors import InputError
from manyclass._prediction.factors import dense

_BLOCK_CELLS = 2**18


Where = Callable[[int], str]  # From a row's number to its place, for messages.


def row_of_X(row: int) -> str:
    return f"X, row {row} (counted from 0)"


def score_blocks(
    matrix: Matrix,
    factors: Sequence[Matrix],
    intercept: Floats,
    where: Where = row_of_X,
    expand: Callable[[Matrix], Floats] | None = None,
) -> Iterator[Floats]:
    """``expand(matrix) @ factors[0] @ ... + intercept``, in blocks of rows; at least one block."""
    n_rows = matrix.shape[0]
    n_inputs = 0 if sparse.issparse(matrix) and not expand else factors[0].shape[0]
    size = max(256 if expand else 64, _BLOCK_CELLS // max(len(intercept), n_inputs))
    for start in range(0, max(n_rows, 1), size):
        scores = matrix if n_rows <= size else matrix[start : start + size]
        with np.errstate(all="ignore"):
            # The rows take the weights' precision: the reverse would copy the weights each time.
            scores = expand(scores) if expand else scores.astype(factors[0].dtype, copy=False)
            for factor in factors:
                scores = scores @ factor
            scores = np.ascontiguousarray(dense(scores))
            scores += intercept
        if not np.isfinite(scores).all():
            row = start + int(np.isfinite(scores).all(axis=1).argmin())
            raise InputError(
                f"{where(row)}: the scores are not finite. Scale the row like the training rows."
            )
        yield scores


def gather(blocks: Iterator[Floats], n_rows: int, reduce: Callable[[Floats], Array]) -> Array:
    """Stack ``reduce(block)`` over all blocks, without holding the result twice."""
    first = reduce(next(blocks))
    if len(first) == n_rows:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[: len(first)], filled = first, len(first)
    for block in blocks:
        result[filled : filled + len(block)] = reduce(block)
        filled += len(block)
    return result
