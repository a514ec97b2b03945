"""What a norm on weights offers. Weights are features x classes."""

from typing import Protocol

from manyclass._core.arrays import Floats


class Norm(Protocol):
    def value(self, weights: Floats) -> float: ...

    def dual(self, slope: Floats) -> float:
        """The largest <slope, W> over the unit ball. Gaps rest on it: never an underestimate."""

    def oracle(self, slope: Floats) -> Floats:
        """A minimiser of <slope, W> over the unit ball."""
