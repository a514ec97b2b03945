"""The Weston-Watkins loss: the sum over rivals j of base(t_y - t_j)."""

import math

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach
from manyclass._losses.scalar import LossOnBase, own_entries, rival_slopes
from manyclass._losses.summed_step import FAR_BELOW, step_rivals
from manyclass._numerics.jit import kernel


@kernel
def _row_step(
    scores: Floats, duals: Floats, row: int, label: int, n_classes: int, stiffness: float, code: int
) -> tuple[float, float, float, float]:
    change, total, estimates = step_rivals(
        scores, duals, row, label, n_classes, stiffness, code, scores[0, label], 1.0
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
        slopes = rival_slopes(duals, labels, n_classes, self.base.ceiling)
        offsets = self.base.offset(slopes).sum(axis=1)
        duals[own_entries(labels)] = -slopes.sum(axis=1)
        return offsets

    def curvatures(self, gradients: Floats, labels: Integers) -> Floats:
        assert self.base.curvature is not None
        curvatures = self.base.curvature(gradients.clip(min=0))
        curvatures[own_entries(labels)] = curvatures.sum(axis=1)
        return curvatures

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        rivals = n_classes - 1
        unit = Lipschitz(math.sqrt(n_classes * rivals), (math.sqrt(rivals), rivals), 2 * rivals)
        return unit.times(self.base.steepest(reach.difference))

    def supremum(self, n_classes: int, reach: Reach) -> float:
        rivals = n_classes - 1
        rise = self.base.steepest(reach.difference) * reach.along(rivals, rivals)
        return float(
            min(rivals * self.base.value(reach.difference), rivals * self.base.value(0) + rise)
        )
