"""Features whose inner products reproduce a kernel.

Both kinds of features come from a pivoted Cholesky factor L of a Gram matrix, whose pivots are the
*landmarks*. A row's features are its kernel values with the landmarks, times the inverse of their
triangle of L. With all rows as candidates this is exact; with a sample, it is Nystroem's method.

For a norm of the coefficients, the features are the kernel values themselves, with no triangle.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._features.kernels import Kernel

_BLOCK = 1024
_NYSTROEM_PIVOT = 1e-10  # Of the largest diagonal entry. Smaller pivots would only add noise.


@dataclass(frozen=True)
class KernelFeatures:
    features: Floats
    order: Integers  # Which row each row of features belongs to.
    landmark_rows: Integers
    triangle: Floats | None
    is_exact: bool = False

    def coefficients(self, weights: Floats) -> Floats:
        """From weights on the features to weights on the landmarks' kernel values."""
        if self.triangle is None:
            return weights
        return linalg.solve_triangular(self.triangle.T, weights, check_finite=False)

    def weights_for(self, landmark_scores: Floats) -> Floats:
        """The weights that give the landmarks these scores."""
        assert self.triangle is not None
        return linalg.solve_triangular(
            self.triangle, landmark_scores, lower=True, check_finite=False
        )

    def features_of(self, kernel: Kernel, matrix: Matrix, rows: Matrix) -> Floats:
        """The features of other ``rows``. ``matrix`` is the one that these came from."""
        found = np.empty((rows.shape[0], len(self.landmark_rows)), self.features.dtype)
        values = kernel.against(kernel.landmarks(matrix, self.landmark_rows))
        for start in range(0, len(found), _BLOCK):
            span = slice(start, start + _BLOCK)
            block = _finite(values(rows[span]))
            found[span] = block if self.triangle is None else self.weights_for(block.T).T
        return found


def exact_features(kernel: Kernel, matrix: Matrix, rows: Integers) -> KernelFeatures:
    """In float64, in the memory of one Gram matrix. The rank is cut only at rounding's level."""
    order, factor = _factorise(kernel, matrix, rows, len(rows) * float(np.finfo(np.float64).eps))
    rank = factor.shape[1]
    return KernelFeatures(factor, order, order[:rank], factor[:rank], is_exact=True)


def nystroem_features(kernel: Kernel, matrix: Matrix, candidates: Integers) -> KernelFeatures:
    """Computed in float64, and stored in float32."""
    order, factor = _factorise(kernel, matrix, candidates, _NYSTROEM_PIVOT)
    rank = factor.shape[1]
    found = KernelFeatures(
        np.empty((0, rank), np.float32), np.arange(matrix.shape[0]), order[:rank], factor[:rank]
    )
    return replace(found, features=found.features_of(kernel, matrix, matrix))


def value_features(
    kernel: Kernel, matrix: Matrix, landmarks: Integers, *, is_exact: bool
) -> KernelFeatures:
    """Every landmark stays: one that others span can still lower a norm of the coefficients.

    They are in float64, because large coefficients cancel, and the gap must be that of the model.
    """
    _factorise(kernel, matrix, landmarks, _NYSTROEM_PIVOT)  # The bounds need a proper kernel.
    order = landmarks if is_exact else np.arange(matrix.shape[0])
    found = KernelFeatures(np.empty((0, len(landmarks))), order, landmarks, None, is_exact)
    rows = matrix if len(order) == matrix.shape[0] else matrix[order]
    return replace(found, features=found.features_of(kernel, matrix, rows))


def _factorise(
    kernel: Kernel, matrix: Matrix, rows: Integers, pivot: float
) -> tuple[Integers, Floats]:
    """The rows in pivot order, and L (rows x rank) with L L' their Gram matrix."""
    if kernel.function == "precomputed" and matrix.dtype == np.float32:
        pivot = 1e-6
    n, values = len(rows), kernel.against(kernel.landmarks(matrix, rows))
    gram = np.empty((n, n))
    for start in range(0, n, _BLOCK):
        gram[start : start + _BLOCK] = _finite(values(matrix[rows[start : start + _BLOCK]]))
    top = float(gram.diagonal().max())
    if not top > 0:
        raise InputError("The kernel is zero on every row. Check the features and the kernel.")
    probe = np.random.default_rng(0).normal(size=n)
    image = gram @ probe
    _, pivots, rank, _ = lapack.dpstrf(gram.T, tol=pivot * top, lower=False, overwrite_a=True)
    order = pivots - 1

    # Move the factor's columns together, in place: the Gram matrix may fill the memory budget.
    factor = gram.reshape(-1)[: n * rank].reshape(n, rank)
    for start in range(0, n, _BLOCK):
        factor[start : start + _BLOCK] = np.tril(gram[start : start + _BLOCK, :rank], start)
    error = np.linalg.norm(factor @ (probe[order] @ factor) - image[order])
    if not error <= 100 * n * max(pivot, 1e-13) * top:
        raise InputError(
            "The kernel's Gram matrix is not symmetric and positive semi-definite, so the problem "
            "has no optimum to certify. Use a proper kernel, and compute it in float64."
        )
    return rows[order], factor.copy() if 4 * rank < n else factor


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise InputError("The kernel gives NaN or infinity. Scale the features, or lower gamma.")
    return values
