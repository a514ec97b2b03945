"""Sparse rows in NumPy alone, with the little arithmetic that a prediction needs.

Sums run in the order of SciPy's, which takes over for many rows, so both give the same scores.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import matmul
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix, concatenated_ranges, dense
from manyclass._core.deferred import sparse

_BLOCK_CELLS, _LEAST_WIDTH = 2**17, 64
NARROW_COLUMNS = 2**16 - 1  # With so few, a file's indices may have 16 bits, and they stay so.


class Csr:
    """Its attributes and methods mean what those of ``scipy.sparse.csr_matrix`` do."""

    format = "csr"

    def __init__(self, data: Array, indices: Integers, indptr: Integers, shape: Any) -> None:
        self.data, self.indices, self.indptr, self.shape = data, indices, indptr, shape

    @classmethod
    def of_dense(cls, matrix: Array) -> "Csr":
        rows, columns = matrix.nonzero()
        starts = rows.searchsorted(np.arange(len(matrix) + 1))
        return cls(matrix[rows, columns], columns, starts, matrix.shape)

    @classmethod
    def checked(cls, data: Array, indices: Integers, indptr: Integers, shape: Any) -> "Csr":
        """From a file's arrays. A ValueError if they make no matrix."""
        n_rows, n_columns = shape
        is_narrow = indices.dtype == np.uint16 and n_columns <= NARROW_COLUMNS
        if not (
            type(n_rows) is type(n_columns) is int
            and indptr.dtype.kind == "i"
            and (indices.dtype.kind == "i" or is_narrow)
            and indptr.shape == (n_rows + 1,)
            and data.shape == indices.shape == (indptr[-1],)
            and indptr[0] == 0 <= np.diff(indptr).min(initial=0)
            and indices.min(initial=0) >= 0
            and indices.max(initial=0) < n_columns
        ):
            raise ValueError("a sparse matrix is unsound")
        kind = np.int32 if max(n_columns, len(data)) < 2**31 else np.int64
        indices = indices if is_narrow else indices.astype(kind, copy=False)
        return cls(data, indices, indptr.astype(kind, copy=False), (n_rows, n_columns))

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return len(self.data)

    @property
    def has_canonical_format(self) -> bool:
        falls = np.flatnonzero(self.indices[1:] <= self.indices[:-1]) + 1
        return bool((self.indptr[self.indptr.searchsorted(falls)] == falls).all())

    has_sorted_indices = has_canonical_format

    @property
    def T(self) -> "Csr":
        order = self.indices.argsort(kind="stable")
        starts = np.bincount(self.indices + 1, minlength=self.shape[1] + 1).cumsum()
        return Csr(self.data[order], _rows(self)[order], starts, self.shape[::-1])

    def sorted_indices(self) -> "Csr":
        order = np.lexsort((self.indices, _rows(self)))
        return Csr(self.data[order], self.indices[order], self.indptr, self.shape)

    def tocsr(self) -> "Csr":
        return self

    def astype(self, dtype: Any, copy: bool = True) -> "Csr":
        data = self.data.astype(dtype, copy=copy)
        return self if data is self.data else Csr(data, self.indices, self.indptr, self.shape)

    def toarray(self) -> Array:
        if sparse.is_faster_for(self.shape[0]):
            return self.scipy.toarray()
        matrix = np.zeros(self.shape, self.dtype)
        np.add.at(matrix.reshape(-1), _rows(self) * self.shape[1] + self.indices, self.data)
        return matrix

    def __getitem__(self, rows: slice | Integers) -> "Csr":
        if isinstance(rows, slice):
            return row_block(self, *rows.indices(self.shape[0])[:2])
        sizes = self.indptr[rows + 1] - self.indptr[rows]
        starts = np.append(0, sizes.cumsum()).astype(self.indptr.dtype)
        entries = (self.indptr[rows] - starts[:-1]).repeat(sizes) + np.arange(starts[-1])
        return Csr(self.data[entries], self.indices[entries], starts, (len(rows), self.shape[1]))

    def __reduce__(self) -> Any:
        return Csr, (self.data, self.indices, self.indptr, self.shape)

    @cached_property
    def scipy(self) -> Matrix:
        return sparse.csr_matrix((self.data, self.indices, self.indptr), self.shape)


def is_sparse(value: object) -> bool:
    return isinstance(value, Csr) or (not isinstance(value, np.ndarray) and sparse.issparse(value))


def as_scipy(matrix: Matrix) -> Matrix:
    """Anything but a ``Csr`` is left as it is."""
    return matrix.scipy if isinstance(matrix, Csr) else matrix


def row_block(matrix: Matrix, start: int, stop: int) -> Csr:
    """It shares the matrix's memory."""
    starts = matrix.indptr[start : stop + 1]
    span, shape = slice(starts[0], starts[-1]), (stop - start, matrix.shape[1])
    return Csr(matrix.data[span], matrix.indices[span], starts - starts[0], shape)


def hstack(parts: Sequence[Matrix]) -> Matrix:
    n_rows = parts[0].shape[0]
    if sparse.is_faster_for(n_rows):
        return sparse.hstack([sparse.csr_matrix(as_scipy(part)) for part in parts], "csr")
    parts = [part if isinstance(part, Csr) else Csr.of_dense(part) for part in parts]
    *offsets, width = accumulate((part.shape[1] for part in parts), initial=0)
    data = np.concatenate([part.data for part in parts])
    indices = np.concatenate([p.indices + at for p, at in zip(parts, offsets, strict=True)])
    if n_rows > 1:
        order = np.concatenate(list(map(_rows, parts))).argsort(kind="stable")
        data, indices = data[order], indices[order]
    return Csr(data, indices, np.sum([part.indptr for part in parts], axis=0), (n_rows, width))


def vstack(blocks: Sequence[Csr]) -> Csr:
    if len(blocks) == 1:
        return blocks[0]
    starts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]).cumsum()
    data = np.concatenate([block.data for block in blocks])
    indices = np.concatenate([block.indices for block in blocks])
    return Csr(data, indices, starts, (len(starts) - 1, blocks[0].shape[1]))


def segment_sums(values: Floats, bounds: Integers) -> Floats:
    """The sum of the values between each two bounds, of which the last is their number."""
    if np.count_nonzero(is_filled := bounds[1:] > bounds[:-1]) == len(is_filled):
        return np.add.reduceat(values, bounds[:-1])
    sums = np.zeros(len(is_filled))
    sums[is_filled] = np.add.reduceat(values, bounds[:-1][is_filled])
    return sums


def product(rows: Matrix, factors: Sequence[Matrix]) -> Floats:
    """``rows @ factors[0] @ ...`` as a new array. Any of them may be sparse."""
    n_rows = rows.shape[0]
    is_light = isinstance(rows, Csr) or (isinstance(rows, np.ndarray) and Csr in map(type, factors))
    if not is_light or sparse.is_faster_for(n_rows):
        return dense(reduce(matmul, map(as_scipy, factors), as_scipy(rows)))
    rows = rows if isinstance(rows, Csr) else Csr.of_dense(rows)
    if n_rows == 1:
        return _row_product(rows.data, rows.indices, factors)[None]
    found = np.empty((n_rows, factors[-1].shape[1]), np.result_type(rows.dtype, factors[-1].dtype))
    for row, (start, stop) in enumerate(pairwise(rows.indptr.tolist())):
        found[row] = _row_product(rows.data[start:stop], rows.indices[start:stop], factors)
    return found


def _row_product(values: Floats, places: Integers, factors: Sequence[Matrix]) -> Floats:
    factor, *others = factors
    if isinstance(factor, np.ndarray):
        found = _weighted_sum(values, places, factor)
        return product(found[None], others)[0] if others else found
    factor = factor.tocsr()
    starts = factor.indptr[places]
    sizes = factor.indptr[places + 1] - starts
    entries = concatenated_ranges(sizes, starts)
    columns, terms = factor.indices[entries], values.repeat(sizes) * factor.data[entries]
    found = np.zeros(factor.shape[1], terms.dtype)
    np.add.at(found, columns, terms)
    if not others:
        return found
    columns = columns[np.sort(np.unique(columns, return_index=True)[1])[::-1]]  # As SciPy's lie.
    return _row_product(found[columns], columns, others)


def _weighted_sum(values: Floats, places: Integers, matrix: Floats) -> Floats:
    """Of the matrix's rows at these places. BLAS would add them in an order of its own."""
    if len(places) * (half := matrix.shape[1] // 2) > _BLOCK_CELLS and half >= _LEAST_WIDTH:
        halves = (matrix[:, :half], matrix[:, half:])
        return np.concatenate([_weighted_sum(values, places, each) for each in halves])
    rows = matrix.take(places, axis=0) if matrix.flags.c_contiguous else matrix[places]
    return np.einsum("i,ij->j", values, np.ascontiguousarray(rows))


def _rows(matrix: Csr) -> Integers:
    """That of each entry."""
    return np.arange(matrix.shape[0]).repeat(matrix.indptr[1:] - matrix.indptr[:-1])
