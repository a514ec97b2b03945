"""Measuring a sample. Sparse rows never become a dense features x features matrix."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from manyclass._bounds import checks
from manyclass._bounds.sample import Sample
from manyclass._core.arrays import Floats, Matrix
from manyclass._core.errors import InputError

EXACT_ORDER = 2048  # The largest matrix whose eigenvalues are computed.
_GRAM_BLOCK = 256
_BLOCK_CELLS = 2**20
_POWER_STEPS = 30
_ROUNDING = 1e-6  # Rows that were scaled to a length in float32 miss it by less than this.

Kernel = str | Callable[[Any, Any], Any] | None


class _Sizes(NamedTuple):
    squares: Floats  # Each row's squared length.
    top: float
    spectrum: Floats | None = None


def summarise(
    X: Any,
    n_classes: int,
    *,
    intercept: bool = False,
    kernel: Kernel = None,
    row_limit: float | None = None,
) -> Sample:
    """Measure dense or sparse rows.

    The spectrum is exact for dense rows with at most 2,048 features or rows. Otherwise an upper
    estimate of the top eigenvalue stands in for it, and the result says so.

    Parameters
    ----------
    intercept : bool
        Count a constant feature 1.
    kernel : callable or "precomputed", optional
        From two matrices of rows to their Gram matrix; or ``X`` is the Gram matrix itself.
    row_limit : float, optional
        A length that no row can ever exceed, without the constant feature.
    """
    matrix, bias = checks.rows(X), float(bool(intercept))
    n_rows, n_features = matrix.shape[0], matrix.shape[1] + int(bias)
    if kernel is None and sparse.issparse(matrix):
        sizes = _sparse_sizes(with_constant(matrix, intercept).astype(np.float64))
    elif kernel is None and n_features <= min(n_rows, EXACT_ORDER):
        sizes = _dense_sizes(matrix, intercept)
    else:
        sizes = _gram_sizes(gram_blocks(matrix, kernel, bias), n_rows)
    total, longest, limit = float(sizes.squares.sum()), math.sqrt(sizes.squares.max()), math.inf
    if row_limit is not None:
        limit = math.hypot(checks.number("row_limit", row_limit), bias) * (1 + _ROUNDING)
    return Sample(
        n_rows,
        n_classes,
        n_features if kernel is None else None,
        sum_of_squares=total,
        longest_row=longest,
        top_eigenvalue=min(sizes.top, total),
        eigenvalues=sizes.spectrum,
        row_limit=limit,
        is_kernel=kernel is not None,
        is_spectrum_exact=sizes.spectrum is not None,
    )


def with_constant(matrix: Matrix, intercept: bool) -> Matrix:
    if not intercept:
        return matrix
    ones = np.ones((matrix.shape[0], 1), matrix.dtype)
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_matrix(ones)], "csr")
    return np.hstack([matrix, ones])


def wide_blocks(matrix: Floats, intercept: bool) -> Iterator[Floats]:
    """Dense rows in float64, a few megabytes at a time."""
    size = max(256, _BLOCK_CELLS // matrix.shape[1])
    for start in range(0, len(matrix), size):
        yield with_constant(np.asarray(matrix[start : start + size], np.float64), intercept)


def gram_blocks(matrix: Matrix, kernel: Kernel, bias: float) -> Callable[[slice], Floats]:
    """From a span of rows to their Gram matrix."""
    if not (kernel is None or kernel == "precomputed" or callable(kernel)):
        raise InputError(f"kernel must be a function or 'precomputed', not {kernel!r}.")
    if kernel == "precomputed" and matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"X must be the rows' own square Gram matrix, not {matrix.shape}.")

    def gram(span: slice) -> Floats:
        if kernel == "precomputed":
            block = matrix[span, span]
        else:
            rows = matrix[span].astype(np.float64)
            block = kernel(rows, rows) if callable(kernel) else rows @ rows.T
        block = checks.floats("The kernel", block.toarray() if sparse.issparse(block) else block)
        size = len(range(matrix.shape[0])[span])
        is_sound = block.shape == (size, size) and np.isfinite(block).all()
        if not is_sound or np.abs(block - block.T).max() > 1e-5 * np.abs(block).max():
            raise InputError("The kernel must give the rows a finite, symmetric Gram matrix.")
        return block + bias

    return gram


def _dense_sizes(matrix: Floats, intercept: bool) -> _Sizes:
    squares, moments = [], np.zeros((matrix.shape[1] + intercept,) * 2)
    for block in wide_blocks(matrix, intercept):
        squares.append(np.einsum("ik,ik->i", block, block))
        moments += block.T @ block
    spectrum = _spectrum(moments)
    return _Sizes(np.concatenate(squares), spectrum.max(), spectrum)


def _gram_sizes(gram: Callable[[slice], Floats], n_rows: int) -> _Sizes:
    """The top eigenvalue of a sum over blocks of rows is at most the sum of the blocks' own."""
    size = n_rows if n_rows <= EXACT_ORDER else _GRAM_BLOCK
    squares, top = [], 0.0
    for start in range(0, n_rows, size):
        block = gram(slice(start, start + size))
        squares.append(block.diagonal().clip(min=0))
        spectrum = _spectrum(block)
        top += spectrum.max()
    return _Sizes(np.concatenate(squares), top, spectrum if size == n_rows else None)


def _sparse_sizes(matrix: Matrix) -> _Sizes:
    """For A = |X|'|X| and any positive v, no eigenvalue of X'X exceeds the largest (A v)_k / v_k.

    Power steps bring that down to the top eigenvalue of A, which is exact if X is not negative.
    """
    used, columns = np.unique(matrix.indices, return_inverse=True)
    shape = matrix.shape[0], max(len(used), 1)
    sizes = sparse.csr_matrix((np.abs(matrix.data), columns, matrix.indptr), shape)
    vector, top = np.ones(shape[1]), math.inf
    for _ in range(_POWER_STEPS):
        image = sizes.T @ (sizes @ vector)
        top = min(top, float((image / vector).max()))
        if top <= (1 + 1e-4) * (vector @ image) / (vector @ vector):
            break
        vector = np.maximum(image / image.max(), 1e-50)
    return _Sizes(sizes.power(2) @ np.ones(shape[1]), top * (1 + 1e-9))


def _spectrum(symmetric: Floats) -> Floats:
    values: Floats = linalg.eigvalsh(symmetric)[::-1]
    if values[-1] < -1e-4 * abs(values[0]):
        raise InputError("The kernel's Gram matrix has a negative eigenvalue. Use a proper kernel.")
    return values.clip(min=0)
