"""A norm of the user's own, checked before anything rests on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError

METHODS = ("value", "dual", "oracle")


@dataclass(frozen=True)
class CustomNorm:
    """The user's methods see float64 copies, with an intercept row only if one is fitted."""

    norm: Any
    has_intercept: bool

    def value(self, weights: Floats) -> float:
        return float(self.norm.value(self._theirs(weights)))

    def dual(self, gradient: Floats) -> float:
        return float(self.norm.dual(self._theirs(gradient))) * (1 + 1e-12)

    def oracle(self, gradient: Floats) -> Floats:
        vertex = np.zeros(gradient.shape)
        if gradient.any():
            theirs = self._theirs(gradient)
            found = np.asarray(self.norm.oracle(theirs), np.float64)
            if found.shape != theirs.shape:
                raise InputError(f"norm.oracle returned shape {found.shape} for {theirs.shape}.")
            vertex[: len(found)] = found
        return vertex

    def check(self, shape: tuple[int, int]) -> None:
        """Refuse methods that contradict each other on random matrices: the gap would be false."""
        rng = np.random.default_rng(0)
        for _ in range(3):
            gradient = rng.normal(size=shape) * rng.exponential(size=shape[1])
            gradient[-1] *= self.has_intercept
            vertex, dual = self.oracle(gradient), self.dual(gradient)
            squared = float(np.vdot(gradient, gradient))
            if not abs(self.value(vertex) - 1) < 1e-6:
                fault = "value(oracle(G)) is not 1"
            elif not abs(np.vdot(vertex, gradient) + dual) < 1e-9 * dual:
                fault = "the inner product of G and oracle(G) is not -dual(G)"
            elif not squared <= self.value(gradient) * dual * (1 + 1e-9):
                fault = "value(G) * dual(G) is below the sum of G's squares"
            elif not abs(self.value(-2 * vertex) - 2) < 1e-6:
                fault = "value(-2 W) is not 2 value(W)"
            else:
                continue
            raise InputError(
                f"The methods of norm do not agree: {fault}. oracle(G) must minimise the inner "
                "product with G over the unit ball of value, and dual(G) be minus that minimum."
            )

    def _theirs(self, matrix: Floats) -> Floats:
        return np.array(matrix if self.has_intercept else matrix[:-1], np.float64)
