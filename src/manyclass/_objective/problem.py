"""Summed loss plus regulariser, evaluated in float64 whatever precision a solver works in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Loss
from manyclass._norms.base import Norm
from manyclass._norms.block import BlockNorm
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.gap import ROUNDING, Plane, lower_bound, relative_gap
from manyclass._objective.regularisers import Penalty, Regulariser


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


@dataclass
class _Sums:
    """What one thread gathers in a pass."""

    total: float = 0.0
    shrink_gain: float = 0.0
    leverage: float = 0.0
    slope: Floats | None = None


@dataclass(frozen=True)
class Problem:
    data: Dataset
    loss: Loss
    norm: Norm
    regulariser: Regulariser

    @property
    def ridge(self) -> float | None:
        """The r for which the regulariser is r/2 times the sum of squares, if there is one."""
        if isinstance(self.regulariser, Penalty) and self.norm == BlockNorm(2):
            return 1 / self.regulariser.C
        return None

    def point(self, weights: Floats) -> Point:
        """The objective at ``weights``, which are first scaled into the ball if there is one."""
        return self._evaluate(weights, None, with_slope=False)[0]

    def tangent(self, weights: Floats, gradients: Floats | None = None) -> tuple[Point, Plane]:
        """:meth:`point`, and the plane that touches the loss there: its slope is the gradient.

        Each row's gradient with respect to its scores goes to ``gradients``, if that is given.
        """
        point, sums = self._evaluate(weights, gradients, with_slope=True)
        assert sums.slope is not None
        tilt = float(np.einsum("kj,kj->", sums.slope, point.weights))
        offset = point.loss - tilt - point.rounding
        return point, Plane(offset, sums.slope, sums.shrink_gain, sums.leverage)

    def plane(self, duals: Floats) -> Plane:
        """The plane of any rows x classes ``duals``, recomputed from them and the data alone."""
        sums = self._pass(None, duals, with_slope=True)
        assert sums.slope is not None
        return Plane(sums.total, sums.slope, sums.shrink_gain, sums.leverage)

    def lower_bound(self, plane: Plane) -> float:
        return lower_bound(plane, self.norm, self.regulariser)

    def gap(self, upper: float, lower: float) -> float:
        return relative_gap(upper, lower, self.regulariser.least_scale * self.data.total_weight)

    def posed(self, value: float) -> float:
        """An objective value on the scale of the problem that the user posed."""
        return self.regulariser.posed(value, self.data.total_weight)

    def _evaluate(
        self, weights: Floats, gradients: Floats | None, *, with_slope: bool
    ) -> tuple[Point, _Sums]:
        size = self.norm.value(weights)
        if (inside := self.regulariser.feasible(weights, size)) is not weights:
            weights, size = inside, self.norm.value(inside)
        sums = self._pass(padded_copy(weights, np.float64), gradients, with_slope=with_slope)
        value = sums.total + self.regulariser.value(size)
        # No class is longer than the norm, so no score exceeds the row's length times the norm.
        rounding = ROUNDING * (value + sums.leverage * size)
        return Point(weights, sums.total, value, rounding), sums

    def _pass(self, weights: Floats | None, duals: Floats | None, *, with_slope: bool) -> _Sums:
        """Sum the losses at ``weights`` (filling ``duals``), or else the offsets of ``duals``."""
        data, loss = self.data, self.loss
        n_features, n_classes = data.weights_shape
        lengths = np.sqrt(data.rows.squared_norms)

        def gather(blocks: Sequence[slice]) -> _Sums:
            sums = _Sums(slope=padded_zeros(n_features, n_classes, float) if with_slope else None)
            buffer = padded_zeros(data.block_rows, n_classes, np.float64)
            for span in blocks:
                block = buffer[: span.stop - span.start]
                labels, row_weights = data.labels[span], data.row_weights[span]
                if weights is not None:
                    data.rows.scores(span, weights, block)
                    sums.total += float(row_weights @ loss.values(block, labels, n_classes))
                    if duals is not None:
                        duals[span, :n_classes] = block[:, :n_classes]
                elif duals is not None:
                    block[:, :n_classes] = duals[span, :n_classes]
                    sums.total += float(row_weights @ loss.offsets(block, labels, n_classes))
                gains = row_weights * loss.shrink_gains(block, labels)
                sums.shrink_gain += float(gains.sum())
                sums.leverage += 2 * float(gains @ lengths[span])
                if sums.slope is not None:
                    data.rows.add_transpose(span, row_weights, block, sums.slope)
            return sums

        merged, *others = data.map_parts(gather)
        for other in others:
            merged.total += other.total
            merged.shrink_gain += other.shrink_gain
            merged.leverage += other.leverage
            if merged.slope is not None and other.slope is not None:
                merged.slope += other.slope
        if merged.slope is not None:
            merged.slope = merged.slope[:, :n_classes]
        return merged
