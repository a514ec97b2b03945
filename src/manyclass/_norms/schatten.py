"""The Schatten norm: the l_p norm of the singular values. At p = 1 it is the trace norm."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from manyclass._core.arrays import Floats
from manyclass._numerics.lp import best_unit_vector, conjugate_exponent, lp_norm

_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class SchattenNorm:
    p: float

    def value(self, weights: Floats) -> float:
        return _spectrum_norm(weights, self.p)

    def dual(self, gradient: Floats) -> float:
        # Each computed singular value is off by a few roundings of the largest.
        return _spectrum_norm(gradient, conjugate_exponent(self.p)) * (
            1 + min(gradient.shape) * _EPSILON
        )

    def oracle(self, gradient: Floats) -> Floats:
        left, sizes, right = significant_svd(gradient)
        return -(left * best_unit_vector(sizes, self.p)) @ right if len(sizes) else 0 * gradient


def significant_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The thin SVD, without the singular values that are only rounding."""
    left, sizes, right = linalg.svd(np.asarray(matrix, np.float64), full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-13 * sizes[0])
    return left[:, :rank], sizes[:rank], right[:rank]


def _spectrum_norm(matrix: Floats, p: float) -> float:
    top = float(max(matrix.max(), -matrix.min()))
    if not 0 < top < math.inf:
        return top
    scaled = np.divide(matrix, top, dtype=np.float64)
    if p < 2:
        return top * lp_norm(linalg.svdvals(scaled), p)
    # The Gram matrix is much cheaper. It blurs the small values, which count for little here.
    gram = scaled.T @ scaled if scaled.shape[0] > scaled.shape[1] else scaled @ scaled.T
    return top * lp_norm(np.sqrt(np.abs(linalg.eigvalsh(gram))), p)
