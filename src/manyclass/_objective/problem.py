"""Summed loss plus regulariser, evaluated in float64 whatever precision a solver works in."""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Data
from manyclass._losses.base import Loss
from manyclass._norms.base import Norm
from manyclass._norms.block import BlockNorm
from manyclass._norms.schatten import SchattenNorm
from manyclass._objective.gap import ROUNDING, Minorant, lower_bound, relative_gap
from manyclass._objective.passes import Stored, Sums, sum_over
from manyclass._objective.regularisers import Penalty, Regulariser

_SLACK = 4 * ROUNDING  # What a margin may err by, for a row and weights of length 1.
_SLIGHT_ROUNDING = 1e-9  # A share of the objective.


@dataclass(frozen=True)
class Point:
    """Feasible weights and their objective value."""

    weights: Floats
    loss: float
    value: float
    rounding: float  # The true value is within this of the computed one.

    @property
    def upper(self) -> float:
        return self.value + self.rounding


@dataclass(frozen=True)
class Problem:
    data: Data
    loss: Loss
    norm: Norm
    regulariser: Regulariser

    @property
    def ridge(self) -> float | None:
        """The r for which the regulariser is r/2 times the sum of squares, if there is one."""
        if isinstance(self.regulariser, Penalty) and self.norm == BlockNorm(2):
            return 1 / self.regulariser.C
        return None

    @property
    def is_plain(self) -> bool:
        """Whether no constraint binds the weights beside the ball, once the gradient is centred."""
        is_symmetric = isinstance(self.norm, SchattenNorm) or self.norm == BlockNorm(2)
        return is_symmetric or not self.loss.sums_to_zero

    def starting_weights(self, given: Floats | None) -> Floats:
        return np.zeros(self.data.weights_shape) if given is None else np.array(given, np.float64)

    def point(self, weights: Floats) -> Point:
        """The objective at ``weights``, which are first scaled into the ball if there is one.

        With a hard margin, the rounding of hinges at their kinks can outweigh the whole objective.
        Weights that are a little longer then stand in, since they clear the kinks.
        """
        point = self._evaluate(weights, None, with_gradient=False)[0]
        if self.loss.is_smooth or not point.rounding > _SLIGHT_ROUNDING * point.value:
            return point
        size = self.norm.value(point.weights)
        growth = 2 * _SLACK * size * math.sqrt(self.data.top_squared_norm)
        if not np.finfo(point.weights.dtype).eps < growth < point.rounding / point.upper / 4:
            return point
        longer = self._evaluate(point.weights * (1 + growth), None, with_gradient=False)[0]
        return longer if longer.upper < point.upper else point

    def tangent(
        self, weights: Floats, gradients: Floats | Stored | None = None
    ) -> tuple[Point, Minorant]:
        """:meth:`point`, and the minorant that touches the loss there.

        Each row's gradient with respect to its scores goes to ``gradients``, if that is given.
        """
        point, sums = self._evaluate(weights, gradients, with_gradient=True)
        assert sums.gradient is not None
        tilt = float(np.einsum("kj,kj->", sums.gradient, point.weights))
        offset = point.loss - tilt - point.rounding
        return point, Minorant(offset, sums.gradient, sums.shrink_gain, sums.leverage)

    def minorant(self, duals: Floats | Stored, shift: Floats | None = None) -> Minorant:
        """The minorant of any rows x classes ``duals``, recomputed from them and the data alone.

        If the weights sum to zero, one vector may be added to every class's gradient, and the
        minorant stays the same. Any ``shift`` is safe; a good one gives a smaller dual norm.
        """
        sums = sum_over(self.data, self.loss, None, duals, with_gradient=True)
        assert sums.gradient is not None
        if shift is not None and self.loss.sums_to_zero:
            sums.gradient += shift[:, None]
        return Minorant(sums.total, sums.gradient, sums.shrink_gain, sums.leverage)

    def lower_bound(self, minorant: Minorant) -> float:
        return lower_bound(minorant, self.norm, self.regulariser)

    def gap(self, upper: float, lower: float) -> float:
        return relative_gap(upper, lower, self.regulariser.least_scale * self.data.total_weight)

    def posed(self, value: float) -> float:
        """An objective value on the scale of the problem that the user posed."""
        return self.regulariser.posed(value, self.data.total_weight)

    def _evaluate(
        self, weights: Floats, gradients: Floats | Stored | None, *, with_gradient: bool
    ) -> tuple[Point, Sums]:
        if self.loss.sums_to_zero:
            weights = _centred(weights)
        size = self.norm.value(weights)
        if (inside := self.regulariser.feasible(weights, size)) is not weights:
            weights, size = inside, self.norm.value(inside)
        slack = 0.0 if self.loss.is_smooth else _SLACK * size
        sums = sum_over(self.data, self.loss, weights, gradients, with_gradient, slack=slack)
        value = sums.total + self.regulariser.value(size)
        # No class is longer than the norm, so no score exceeds the row's length times the norm.
        rounding = ROUNDING * (value + sums.leverage * size)
        return Point(weights, sums.total, value, rounding), sums


def _centred(weights: Floats) -> Floats:
    """Weights that sum to zero over the classes, in float64. A vanished class stays at zero."""
    is_alive = weights.any(axis=0)
    sums = weights.sum(axis=1, keepdims=True, dtype=np.float64)
    return weights - sums * (is_alive / max(is_alive.sum(), 1))
