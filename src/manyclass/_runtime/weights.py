"""Weights of features x classes: dense, sparse, or a product of such matrices."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import matmul

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix, concatenated_ranges, dense
from manyclass._core.csr import Csr, as_scipy, is_sparse, product
from manyclass._core.deferred import sparse
from manyclass._core.memory import available_bytes, fits_in_memory, format_bytes


@dataclass(frozen=True, eq=False)
class Weights:
    """The product of ``factors``, of which any may be sparse.

    A column map is a first factor with orthonormal columns and at most one entry a row. It gives
    several features one row of weights, and changes neither class norms nor singular values.

    Indexed weights are one sparse factor, whose scores a :class:`SparseScorer` gives.
    """

    stored: tuple[Matrix, ...]  # The factors. Sparse ones from a file are each a ``Csr``.
    has_column_map: bool = False
    is_indexed: bool = False

    @property
    def factors(self) -> tuple[Matrix, ...]:
        """As NumPy arrays and SciPy matrices."""
        return tuple(map(as_scipy, self.stored))

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored[0].shape[0], self.stored[-1].shape[1]

    @property
    def column_map(self) -> Matrix | None:
        return self.factors[0] if self.has_column_map else None

    @property
    def without_column_map(self) -> "Weights":
        return Weights(self.stored[self.has_column_map :])

    @property
    def rank(self) -> int | None:
        """Of weights that are held as two factors."""
        factors = self.without_column_map.stored
        return factors[1].shape[0] if len(factors) == 2 else None

    @property
    def size(self) -> int:
        """How many numbers the factors have room for. A column map holds none."""
        return sum(math.prod(factor.shape) for factor in self.without_column_map.stored)

    @property
    def nnz(self) -> int:
        """How many of those are not zero."""
        stored = (f.data if is_sparse(f) else f for f in self.without_column_map.stored)
        return sum(int(np.count_nonzero(values)) for values in stored)

    @property
    def n_shared_features(self) -> int:
        """How many features share their row of weights with another."""
        if not self.has_column_map:
            return 0
        sizes = np.bincount(self.stored[0].indices)
        return int(sizes[sizes > 1].sum())

    def scores(self, rows: Matrix) -> Floats:
        """A new array of rows x classes."""
        # The rows take the weights' precision: the reverse would copy the weights each time.
        rows = rows.astype(self.stored[0].dtype, copy=False)
        return np.ascontiguousarray(product(rows, self.stored))

    def at(self, features: Integers, classes: Integers) -> Floats:
        """The weights of these features for these few classes, in float64."""
        first, *others = self.stored
        if others:
            picks = np.ones(len(features)), features, np.arange(len(features) + 1)
            return product(Csr(*picks, (len(features), self.shape[0])), self.stored)[:, classes]
        if not is_sparse(first):
            return first[features[:, None], classes].astype(np.float64)
        starts, found = first.indptr[features], np.zeros((len(features), len(classes)))
        sizes = first.indptr[features + 1] - starts
        entries = concatenated_ranges(sizes, starts)
        ends, owners = sizes.cumsum(), first.indices[entries]
        for place, number in enumerate(classes):
            own = np.flatnonzero(owners == number)
            found[ends.searchsorted(own, "right"), place] = first.data[entries[own]]
        return found

    def columns(self, classes: slice) -> "Weights":
        return replace(self, stored=(*self.factors[:-1], self.factors[-1][:, classes]))

    def dense(self) -> Floats:
        """As one matrix. A lone dense factor is not copied."""
        *front, result = self.factors
        if front or is_sparse(result):
            n_features, n_classes = self.shape
            if not fits_in_memory(n_bytes := n_features * n_classes * result.dtype.itemsize):
                raise MemoryError(
                    f"As one dense matrix of {n_features:,} x {n_classes:,}, the weights take "
                    f"{format_bytes(n_bytes)}, and {format_bytes(available_bytes())} is available. "
                    "Predictions, hold-out certificates and sparse_coef_ do not need that matrix."
                )
        for factor in reversed(front):
            result = factor @ result
        return dense(result)

    def sparse(self) -> Matrix:
        """As one CSR matrix. A lone sparse factor is not copied."""
        if len(self.stored) == 1 and is_sparse(self.stored[0]):
            return self.factors[0]
        return reduce(matmul, map(sparse.csr_matrix, self.factors)).sorted_indices()

    def used_features(self) -> Array:
        """Which features' weights are not plainly zero."""
        is_used = np.ones(self.shape[1], bool)
        for factor in reversed(self.factors):
            is_used = (factor != 0) @ is_used
        return is_used
