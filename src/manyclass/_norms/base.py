"""What a norm on weights offers. Weights are features x classes."""

from typing import Protocol

from manyclass._core.arrays import Floats


class Norm(Protocol):
    def value(self, weights: Floats) -> float: ...

    def dual(self, gradient: Floats) -> float:
        """The largest <gradient, W> over the unit ball. Gaps rest on it: never an underestimate."""

    def oracle(self, gradient: Floats) -> Floats:
        """A minimiser of <gradient, W> over the unit ball."""
