"""The Weston-Watkins loss: the sum over competitors j of base(t_y - t_j)."""

import math

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach
from manyclass._losses.scalar import LossOnBase, competitor_slopes, own_entries
from manyclass._losses.summed_step import FAR_BELOW, step_competitors
from manyclass._numerics.jit import kernel


@kernel
def _row_step(
    scores: Floats, duals: Floats, row: int, label: int, n_classes: int, q_ii: float, code: int
) -> tuple[float, float, float, float]:
    change, total, estimates = step_competitors(
        scores, duals, row, label, n_classes, q_ii, code, scores[0, label], 1.0
    )
    duals[row, label], scores[0, label] = -total, change
    return estimates


class WestonWatkins(LossOnBase):
    step_kernel = _row_step
    sums_to_zero = False

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        own = own_entries(labels)
        violations = scores[:, :n_classes] - scores[own][:, None]
        violations[own] = FAR_BELOW
        scores[:, :n_classes], scores[:, n_classes:] = self.base.slope(violations), 0
        scores[own] = -scores.sum(axis=1)
        return self.base.value(violations).sum(axis=1)

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        slopes = competitor_slopes(duals, labels, n_classes, self.base.ceiling)
        offsets = self.base.offset(slopes).sum(axis=1)
        duals[own_entries(labels)] = -slopes.sum(axis=1)
        return offsets

    def curvatures(self, gradients: Floats, labels: Integers) -> Floats:
        assert self.base.curvature is not None
        curvatures = self.base.curvature(gradients.clip(min=0))
        curvatures[own_entries(labels)] = curvatures.sum(axis=1)
        return curvatures

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        competitors = n_classes - 1
        unit = Lipschitz(
            math.sqrt(n_classes * competitors),
            (math.sqrt(competitors), competitors),
            2 * competitors,
        )
        return unit.times(self.base.steepest(reach.difference))

    def supremum(self, n_classes: int, reach: Reach) -> float:
        competitors = n_classes - 1
        rise = self.base.steepest(reach.difference) * reach.along(competitors, competitors)
        return float(
            min(
                competitors * self.base.value(reach.difference),
                competitors * self.base.value(0) + rise,
            )
        )
