"""The two ways to hold weights back. Both are scaled to be added to the *summed* loss."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._numerics.lp_quadratic import minimise_quadratic


@dataclass(frozen=True)
class Penalty:
    """|W|^2 / (2 C)."""

    C: float
    least_scale = 0.0  # The optimum is positive, so a gap is always relative to it.

    def __str__(self) -> str:
        return f"C = {self.C:.3g}"

    def value(self, norm: float) -> float:
        return norm * norm / (2 * self.C)

    def conjugate(self, dual_norm: float) -> float:
        return self.C * dual_norm * dual_norm / 2

    def best_norm(self, dual_norm: float) -> float:
        """The norm of the weights that gain most from a gradient of this dual norm."""
        return self.C * dual_norm

    def typical_ridge(self, loss: float) -> float:
        """The order of the ridge that acts like this term, where the summed loss is ``loss``."""
        return 1 / self.C

    def best_lengths(self, hessian: Floats, linear: Floats, start: Floats, p: float) -> Floats:
        """The class lengths t that minimise t'Ht/2 - linear . t plus this term, in a block norm."""
        return minimise_quadratic(hessian, linear, start, p, softness=self.C)

    def feasible(self, weights: Floats, norm: float) -> Floats:
        return weights

    def posed(self, value: float, total_weight: float) -> float:
        """The user's scale: |W|^2 / 2 + C * summed loss."""
        return self.C * value


@dataclass(frozen=True)
class Ball:
    """Zero where |W| <= radius, infinite elsewhere."""

    radius: float
    # On separable rows the least mean loss in a large ball is zero, or as good as zero, and no
    # relative gap could close. An optimum below this counts as this in a gap's denominator.
    least_scale = 1e-8

    def __str__(self) -> str:
        return f"radius {self.radius:g}"

    def value(self, norm: float) -> float:
        return 0.0 if norm <= self.radius else math.inf

    def conjugate(self, dual_norm: float) -> float:
        return self.radius * dual_norm

    def best_norm(self, dual_norm: float) -> float:
        return self.radius

    def typical_ridge(self, loss: float) -> float:
        return 0.1 * loss / self.radius / self.radius

    def best_lengths(self, hessian: Floats, linear: Floats, start: Floats, p: float) -> Floats:
        return minimise_quadratic(hessian, linear, start, p, radius=self.radius)

    def feasible(self, weights: Floats, norm: float) -> Floats:
        """``weights``, scaled far enough into the ball that rounding cannot leave them outside."""
        inside = self.radius * (1 - 1e-14)
        if norm <= inside:
            return weights
        return weights * (inside / norm * (1 - 2 * float(np.finfo(weights.dtype).eps)))

    def posed(self, value: float, total_weight: float) -> float:
        """The user's scale: the mean loss."""
        return value / total_weight


Regulariser: TypeAlias = Penalty | Ball
