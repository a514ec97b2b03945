"""Kernels: the inner products of rows in a feature space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix, dense
from manyclass._core.csr import Csr, as_scipy, product, segment_sums
from manyclass._core.errors import InputError
from manyclass._core.ranges import Count, Finite, Positive

KERNELS = ("rbf", "poly", "linear", "precomputed")
AUTO_KERNEL = "auto"  # A choice between "rbf" and none, which no fitted model is left with.


@dataclass(frozen=True)
class Kernel:
    function: Any  # One of KERNELS, or a function of two matrices of rows.
    gamma: Positive | None
    degree: Count
    coef0: Finite

    def landmarks(self, matrix: Matrix, rows: Integers) -> Matrix:
        """What :meth:`against` needs to know of these rows."""
        return rows if self.function == "precomputed" else matrix[rows]

    def against(self, landmarks: Matrix) -> Callable[[Matrix], Floats]:
        """The function from rows to their float64 kernel values with the landmarks."""
        if self.function == "precomputed":
            return lambda rows: _as_floats(
                (dense(rows) if isinstance(rows, Csr) else rows)[:, landmarks]
            )
        wide = landmarks.astype(np.float64)
        gamma, squares = self.gamma or 1.0, _squared_norms(wide)
        columns = wide.T if isinstance(wide, np.ndarray) else wide.T.tocsr()

        def values(rows: Matrix) -> Floats:
            rows = rows.astype(np.float64)
            if callable(self.function):
                found = _as_floats(self.function(as_scipy(rows), as_scipy(wide)))
                if found.shape != (expected := (rows.shape[0], wide.shape[0])):
                    raise InputError(f"kernel(A, B) must have shape {expected}, not {found.shape}.")
                return found
            with np.errstate(over="ignore", invalid="ignore"):
                found = _as_floats(product(rows, [columns]))
                if self.function == "poly":
                    found *= gamma
                    found += self.coef0
                    found **= self.degree
                elif self.function == "rbf":
                    found *= 2
                    found -= _squared_norms(rows)[:, None]
                    found -= squares
                    np.minimum(found, 0, out=found)
                    np.exp(np.multiply(found, gamma, out=found), out=found)
            return found

        return values


def _as_floats(values: Any) -> Floats:
    return np.asarray(dense(values), np.float64)


def _squared_norms(rows: Matrix) -> Floats:
    if isinstance(rows, np.ndarray):
        return np.einsum("ij,ij->i", rows, rows)
    if isinstance(rows, Csr):
        return segment_sums(rows.data**2, rows.indptr)
    return np.ravel(rows.multiply(rows).sum(axis=1))
