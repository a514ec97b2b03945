"""Measuring a sample. Sparse rows never become a dense features x features matrix."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from manyclass._bounds.sample import Sample
from manyclass._core import checks
from manyclass._core.arrays import Floats, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._data.base import Data, Shard, total

EXACT_ORDER = 2048  # The largest matrix whose eigenvalues are computed.
_GRAM_BLOCK = 256
_BLOCK_CELLS = 2**20
_POWER_STEPS = 30
_ROUNDING = 1e-6  # Rows that were scaled to a length in float32 miss it by less than this.

Kernel = str | Callable[[Any, Any], Any] | None


class _Sizes(NamedTuple):
    sum_of_squares: float  # This and the next are of the rows' lengths.
    top_square: float
    top: float
    spectrum: Floats | None = None

    @classmethod
    def of(cls, squares: Floats, top: float, spectrum: Floats | None = None) -> "_Sizes":
        return cls(float(squares.sum()), float(squares.max()), top, spectrum)

    def plus(self, other: "_Sizes") -> "_Sizes":
        """Of the rows of both. Its top eigenvalue is an upper estimate."""
        top_square = max(self.top_square, other.top_square)
        return _Sizes(self.sum_of_squares + other.sum_of_squares, top_square, self.top + other.top)


def summarise(
    X: Any,
    n_classes: int,
    *,
    intercept: bool = False,
    kernel: Kernel = None,
    row_limit: float | None = None,
) -> Sample:
    """Measure dense or sparse rows in memory. The public function documents the parameters."""
    matrix, bias = checks.rows(X), float(bool(intercept))
    n_rows, n_features = matrix.shape[0], matrix.shape[1] + int(bias)
    if kernel is None and sparse.issparse(matrix):
        sizes = _sparse_sizes(with_constant(matrix, intercept).astype(np.float64))
    elif kernel is None and n_features <= min(n_rows, EXACT_ORDER):
        sizes = _dense_sizes(matrix, intercept)
    else:
        sizes = _gram_sizes(gram_blocks(matrix, kernel, bias), n_rows)
    return _sample(sizes, (n_rows, n_classes, n_features), kernel, bias, row_limit)


def summarise_shards(data: Data, n_classes: int, kernel: Kernel, row_limit: float | None) -> Sample:
    """As :func:`summarise`. Sums over the features travel, and the rows stay where they are."""
    n_rows, _, n_columns, is_dense, bias, _ = data.layout
    n_features = n_columns - 1 + int(bias)
    if kernel == "precomputed":
        raise InputError("A precomputed Gram matrix must be in memory. Call its compute() first.")
    if kernel is None and not is_dense:
        top = _top_of_absolutes(lambda v: total(data, partial(_shard_image, v)), n_features)
        sizes = total(data, _shard_lengths, combine=_Sizes.plus)._replace(top=top)
    elif kernel is None and n_features <= EXACT_ORDER:
        spectrum = _spectrum(total(data, _shard_moments))
        sizes = total(data, _shard_lengths, combine=_Sizes.plus)
        sizes = sizes._replace(top=spectrum.max(), spectrum=spectrum)
    else:
        sizes = total(data, partial(_shard_gram_sizes, kernel), combine=_Sizes.plus)
    return _sample(sizes, (n_rows, n_classes, n_features), kernel, bias, row_limit)


def _sample(
    sizes: _Sizes, shape: tuple[int, int, int], kernel: Kernel, bias: float, row_limit: float | None
) -> Sample:
    n_rows, n_classes, n_features = shape
    limit = math.inf
    if row_limit is not None:
        limit = math.hypot(checks.number("row_limit", row_limit), bias) * (1 + _ROUNDING)
    return Sample(
        n_rows,
        n_classes,
        n_features if kernel is None else None,
        sum_of_squares=sizes.sum_of_squares,
        longest_row=math.sqrt(sizes.top_square),
        top_eigenvalue=min(sizes.top, sizes.sum_of_squares),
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
        block = checks.floats("The kernel", dense(block))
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
    return _Sizes.of(np.concatenate(squares), spectrum.max(), spectrum)


def _gram_sizes(gram: Callable[[slice], Floats], n_rows: int) -> _Sizes:
    """The top eigenvalue of a sum over blocks of rows is at most the sum of the blocks' own."""
    size = n_rows if n_rows <= EXACT_ORDER else _GRAM_BLOCK
    squares, top = [], 0.0
    for start in range(0, n_rows, size):
        block = gram(slice(start, start + size))
        squares.append(block.diagonal().clip(min=0))
        spectrum = _spectrum(block)
        top += spectrum.max()
    return _Sizes.of(np.concatenate(squares), top, spectrum if size == n_rows else None)


def _sparse_sizes(matrix: Matrix) -> _Sizes:
    used, columns = np.unique(matrix.indices, return_inverse=True)
    shape = matrix.shape[0], max(len(used), 1)
    sizes = sparse.csr_matrix((np.abs(matrix.data), columns, matrix.indptr), shape)
    top = _top_of_absolutes(lambda vector: sizes.T @ (sizes @ vector), shape[1])
    return _Sizes.of(sizes.power(2) @ np.ones(shape[1]), top)


def _top_of_absolutes(times_a: Callable[[Floats], Floats], n_features: int) -> float:
    """For A = |X|'|X| and any positive v, no eigenvalue of X'X exceeds the largest (A v)_k / v_k.

    Power steps bring that down to the top eigenvalue of A, which is exact if X is not negative.
    """
    vector, top = np.ones(n_features), math.inf
    for _ in range(_POWER_STEPS):
        image = times_a(vector)
        top = min(top, float((image / vector).max()))
        if top <= (1 + 1e-4) * (vector @ image) / (vector @ vector):
            break
        vector = np.maximum(image / image.max(), 1e-50)
    return top * (1 + 1e-9)


def _shard_lengths(shard: Shard) -> _Sizes:
    return _Sizes.of(shard.data.rows.squared_norms, math.inf)


def _shard_moments(shard: Shard) -> Floats:
    rows = shard.data.rows
    return reduce(np.add, (block.T @ block for block in wide_blocks(rows.matrix, bool(rows.bias))))


def _shard_image(vector: Floats, shard: Shard) -> Floats:
    rows = shard.data.rows
    sizes = abs(with_constant(rows.matrix, bool(rows.bias))).astype(np.float64, copy=False)
    return sizes.T @ (sizes @ vector)


def _shard_gram_sizes(kernel: Kernel, shard: Shard) -> _Sizes:
    rows = shard.data.rows
    return _gram_sizes(gram_blocks(rows.matrix, kernel, rows.bias), rows.n_rows)


def _spectrum(symmetric: Floats) -> Floats:
    values: Floats = linalg.eigvalsh(symmetric)[::-1]
    if values[-1] < -1e-4 * abs(values[0]):
        raise InputError("The kernel's Gram matrix has a negative eigenvalue. Use a proper kernel.")
    return values.clip(min=0)
