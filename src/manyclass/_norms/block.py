"""The block norm: the l_p norm of the classes' Euclidean lengths."""

from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._numerics.lp import best_unit_vector, conjugate_exponent, lp_norm


def class_lengths(weights: Floats) -> Floats:
    """Summed in float64: in float32, millions of weights shift an objective by 1e-4."""
    lengths: Floats = np.sqrt(np.einsum("kj,kj->j", weights, weights, dtype=np.float64))
    if (top := max(weights.max(), -weights.min()) if lengths.max() < 1e-140 else 0) > 0:
        return top * class_lengths(weights / top)  # The squares may have underflowed.
    return lengths


@dataclass(frozen=True)
class BlockNorm:
    p: float

    def value(self, weights: Floats) -> float:
        return lp_norm(class_lengths(weights), self.p)

    def dual(self, gradient: Floats) -> float:
        return lp_norm(class_lengths(gradient), conjugate_exponent(self.p))

    def oracle(self, gradient: Floats) -> Floats:
        """Proposition 19 of Lei et al., with zero columns mapped to zero."""
        lengths = class_lengths(gradient)
        return gradient * (-best_unit_vector(lengths, self.p) / np.where(lengths > 0, lengths, 1))
