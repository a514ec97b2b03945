"""The Crammer-Singer loss: base(t_y - the best competitor's score).

Its duals share one slope A of the base among the competitors, and give the label -A.
"""

import math

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach
from manyclass._losses.scalar import (
    KINK_CURVATURE,
    LossOnBase,
    base_report,
    base_step,
    competitor_slopes,
    newton_within,
    own_entries,
)
from manyclass._losses.summed_step import FAR_BELOW, competitors_only
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import (
    exceeds,
    lane_max,
    lane_sum,
    lanes,
    load,
    maximum,
    splat,
    store,
)


@kernel
def _row_step(
    scores: Floats, duals: Floats, row: int, label: int, n_classes: int, q_ii: float, code: int
) -> tuple[float, float, float, float]:
    """A competitor's dual is max(0, aim - level). At the level, they sum to the base's step.

    Aims are measured from the best competitor, so those that matter keep their digits at any q_ii.
    """
    width, step = scores.shape[1], lanes(scores)
    at, own_score = row * width, scores[0, label]
    held = splat(scores, -duals[row, label])
    duals[row, label] = 0
    tops = splat(scores, -np.inf)
    for j in range(0, width, step):
        tops = maximum(tops, competitors_only(load(scores, j), j, label, n_classes, -np.inf))
    top = lane_max(tops)
    violation = splat(scores, top - own_score)
    spread, tops = splat(scores, 0.0), splat(scores, -np.inf)
    for j in range(0, width, step):
        behind = competitors_only(load(scores, j) - top, j, label, n_classes, FAR_BELOW)
        aim = load(duals, at + j) + behind * (1.0 / q_ii)
        store(scores, j, aim)
        store(scores, width + j, behind)
        spread += load(duals, at + j) * behind
        tops = maximum(tops, aim)

    # The sum is 0 at the highest aim, and covers the base's step where that aim alone does.
    high = 1.0 * lane_max(tops)
    low = high - lane_max(base_step(code, held, violation + q_ii * high, q_ii)[0])
    level, precision = max(low, min(0.0, high)), np.finfo(scores.dtype).eps
    for _ in range(50 if low < high else 0):
        sums = counts = splat(scores, 0.0)
        for j in range(0, width, step):
            sums += maximum(load(scores, j) - level, 0.0)
            counts += exceeds(load(scores, j), level)
        wanted, slope = base_step(code, held, violation + q_ii * level, q_ii)
        excess = lane_sum(sums) - lane_max(wanted)
        size = lane_max(wanted) + abs(level) * lane_sum(counts)
        if abs(excess) <= 4 * precision * size or high - low <= precision * abs(level):
            break
        move = excess / (max(lane_sum(counts), 1.0) + q_ii * lane_max(slope))
        low, high = (level, high) if excess > 0 else (low, level)
        level = newton_within(level + move, low, high)

    kept = changes = counts = splat(scores, 0.0)
    closest = splat(scores, FAR_BELOW)
    for j in range(0, width, step):
        before, a = load(duals, at + j), maximum(load(scores, j) - level, 0.0)
        store(duals, at + j, a)
        store(scores, j, before - a)
        kept += a
        changes += a - before
        counts += exceeds(a + before, 0.0)
        closest = maximum(closest, load(scores, width + j) + exceeds(a + before, 0.0) * FAR_BELOW)
    duals[row, label], scores[0, label] = -lane_sum(kept), lane_sum(changes)
    loss, gap, curvature, slack = base_report(code, held, splat(scores, lane_sum(kept)), violation)
    estimates = 1.0 * lane_max(loss), 1.0 * lane_max(gap) - lane_sum(spread)
    if lane_sum(counts) > 1:  # Competitors that tie are a kink too.
        return estimates[0], estimates[1], KINK_CURVATURE * min(lane_sum(kept), 1.0), 0.0
    room = min(lane_max(slack), -lane_max(closest)) if lane_sum(counts) else lane_max(slack)
    return estimates[0], estimates[1], 1.0 * lane_max(curvature), 1.0 * room


class CrammerSinger(LossOnBase):
    step_kernel = _row_step
    is_smooth = sums_to_zero = False  # The best competitor changes abruptly, whatever the base.

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        own = own_entries(labels)
        own_scores = scores[own]
        scores[own] = -np.inf
        best = own_entries(scores[:, :n_classes].argmax(axis=1))
        violations = scores[best] - own_scores
        scores[:] = 0
        scores[best] = self.base.slope(violations)
        scores[own] = -scores[best]
        return self.base.value(violations)

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        slopes = competitor_slopes(duals, labels, n_classes, math.inf)
        totals = slopes.sum(axis=1)
        slopes /= np.maximum(totals / self.base.ceiling, 1)[:, None]
        totals = np.minimum(totals, self.base.ceiling)
        duals[own_entries(labels)] = -totals
        return self.base.offset(totals)

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        return Lipschitz(math.sqrt(2), (1.0, 1.0), 2.0).times(self.base.steepest(reach.difference))

    def supremum(self, n_classes: int, reach: Reach) -> float:
        return float(self.base.value(reach.difference))
