"""The l_p norm of all the coefficients. At p = 1 it sets most of them to zero."""

from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._numerics.lp import best_unit_vector, conjugate_exponent, lp_norm

# Under this name a kernel model's norm is of its coefficients, and not of its weights.
COEFFICIENTS = "coefficients"


@dataclass(frozen=True)
class EntrywiseNorm:
    p: float

    def value(self, weights: Floats) -> float:
        return lp_norm(_sizes(weights), self.p)

    def dual(self, gradient: Floats) -> float:
        return lp_norm(_sizes(gradient), conjugate_exponent(self.p))

    def oracle(self, gradient: Floats) -> Floats:
        sizes = best_unit_vector(_sizes(gradient), self.p)
        return -np.sign(gradient) * sizes.reshape(gradient.shape)


def _sizes(matrix: Floats) -> Floats:
    return np.abs(matrix, dtype=np.float64).ravel()
