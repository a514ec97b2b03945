"""The scatter loss of Jenssen et al.: base(t_y), for scores that sum to zero."""

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach
from manyclass._losses.scalar import LossOnBase, base_report, base_step, own_entries
from manyclass._losses.summed_step import mean_score
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import fill_from, fill_lane, lane_max, lanes, splat, store


@kernel
def _row_step(
    scores: Floats, duals: Floats, row: int, label: int, n_classes: int, q_ii: float, code: int
) -> tuple[float, float, float, float]:
    held = splat(scores, -duals[row, label])
    s = splat(scores, mean_score(scores, n_classes) - scores[0, label])
    a = base_step(code, held, s, q_ii * (1.0 - 1.0 / n_classes))[0]
    duals[row, label] = -lane_max(a)
    change = lane_max(a - held)
    spread = splat(scores, -change / n_classes)
    for j in range(0, scores.shape[1], lanes(scores)):
        centred = fill_lane(spread, label - j, change - change / n_classes)
        store(scores, j, fill_from(centred, n_classes - j, 0.0))
    loss, gap, curvature, slack = base_report(code, held, a, s)
    return (
        1.0 * lane_max(loss),
        1.0 * lane_max(gap),
        1.0 * lane_max(curvature),
        1.0 * lane_max(slack),
    )


class Scatter(LossOnBase):
    step_kernel = _row_step
    sums_to_zero = True

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        violations = -scores[own_entries(labels)]
        scores[:] = 0
        scores[own_entries(labels)] = -self.base.slope(violations)
        return self.base.value(violations)

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        slopes = np.clip(-duals[own_entries(labels)], 0, self.base.ceiling)
        duals[:] = 0
        duals[own_entries(labels)] = -slopes
        return self.base.offset(slopes)

    def curvatures(self, gradients: Floats, labels: Integers) -> Floats:
        assert self.base.curvature is not None
        return self.base.curvature(-gradients)

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        return Lipschitz(1.0, (0.0, 1.0), 1.0).times(self.base.steepest(reach.radius))

    def supremum(self, n_classes: int, reach: Reach) -> float:
        return float(self.base.value(reach.radius))
