"""The Lee-Lin-Wahba loss: the sum over competitors j of base(-t_j), for scores that sum to zero."""

import math

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach
from manyclass._losses.scalar import LossOnBase, competitor_slopes, own_entries
from manyclass._losses.summed_step import FAR_BELOW, mean_score, step_competitors
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import fill_from, lanes, load, store


@kernel
def _row_step(
    scores: Floats, duals: Floats, row: int, label: int, n_classes: int, q_ii: float, code: int
) -> tuple[float, float, float, float]:
    level = mean_score(scores, n_classes)
    change, _, estimates = step_competitors(
        scores, duals, row, label, n_classes, q_ii, code, level, -1.0 / n_classes
    )
    for j in range(0, scores.shape[1], lanes(scores)):
        store(scores, j, fill_from(load(scores, j) + change / n_classes, n_classes - j, 0.0))
    return estimates


class LeeLinWahba(LossOnBase):
    step_kernel = _row_step
    sums_to_zero = True

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        scores[own_entries(labels)] = FAR_BELOW
        values = self.base.value(scores[:, :n_classes]).sum(axis=1)
        scores[:, :n_classes], scores[:, n_classes:] = self.base.slope(scores[:, :n_classes]), 0
        return values

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        slopes = competitor_slopes(duals, labels, n_classes, self.base.ceiling)
        return self.base.offset(slopes).sum(axis=1)

    def curvatures(self, gradients: Floats, labels: Integers) -> Floats:
        assert self.base.curvature is not None
        return self.base.curvature(gradients)

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        root = math.sqrt(n_classes - 1)
        return Lipschitz(root, (root, 0.0), n_classes - 1).times(self.base.steepest(reach.radius))

    def supremum(self, n_classes: int, reach: Reach) -> float:
        competitors = n_classes - 1
        rise = self.base.steepest(reach.radius) * reach.along(0, competitors)
        return float(
            min(
                competitors * self.base.value(reach.radius), competitors * self.base.value(0) + rise
            )
        )
