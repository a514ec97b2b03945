"""The top-k hinge loss: the mean of the k largest of [j != y] + t_j - t_y, if that is positive.

The label's own entry, zero, takes part. So the competitors' duals a, with sum A <= 1, are each at
most min(1 / k, A / (k - 1)); the label's dual is -A, and the offset is A.
"""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._losses.base import Lipschitz, Reach, RowStep
from manyclass._losses.scalar import (
    KINK_CURVATURE,
    MarginLoss,
    competitor_slopes,
    newton_within,
    own_entries,
)
from manyclass._losses.summed_step import FAR_BELOW, competitors_only
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    exceeds,
    lane_max,
    lane_sum,
    lanes,
    load,
    maximum,
    minimum,
    splat,
    store,
)


@dataclass(frozen=True)
class TopK(MarginLoss):
    k: int
    is_smooth = sums_to_zero = False

    def values(self, scores: Floats, labels: Integers, n_classes: int) -> Floats:
        own = own_entries(labels)
        terms = 1 + (scores[:, :n_classes] - scores[own][:, None])
        terms[own] = 0
        largest = np.argpartition(terms, -self.k, axis=1)[:, -self.k :]
        means = np.take_along_axis(terms, largest, axis=1).mean(axis=1)
        scores[:] = 0
        np.put_along_axis(scores, largest, (means > 0)[:, None] / self.k, axis=1)
        scores[own] -= scores.sum(axis=1)
        return np.maximum(means, 0)

    def offsets(self, duals: Floats, labels: Integers, n_classes: int) -> Floats:
        slopes = competitor_slopes(duals, labels, n_classes, 1 / self.k)
        slopes /= np.maximum(slopes.sum(axis=1), 1)[:, None]
        # Where one dual is above A / (k - 1), mix in equal duals, which are well below that.
        totals, competitors = slopes.sum(axis=1), n_classes - 1
        over = np.maximum((self.k - 1) * slopes.max(axis=1) - totals, 0)
        mix = over / np.maximum(over + totals * (1 - (self.k - 1) / competitors), 1e-300)
        slopes += mix[:, None] * (totals[:, None] / competitors - slopes)
        duals[own_entries(labels)] = -totals
        return totals

    def lipschitz(self, n_classes: int, reach: Reach) -> Lipschitz:
        return Lipschitz(math.sqrt(1 + 1 / self.k), (1 / math.sqrt(self.k), 1.0), 2.0)

    def supremum(self, n_classes: int, reach: Reach) -> float:
        return 1 + reach.along(1, self.k, 1 / self.k)

    @property
    def row_step(self) -> RowStep:
        return RowStep(_row_step, self.k, fewest_competitors=self.k)


@helper
def _gather_largest(scores: Floats, count: int) -> None:
    """Copy the ``count`` largest of ``scores[0]`` to ``scores[1]``, largest first.

    Few entries pass the running threshold, so most vectors are skipped whole.
    """
    for place in range(count):
        scores[1, place] = FAR_BELOW * 1e20
    for start in range(0, scores.shape[1], lanes(scores)):
        if lane_max(load(scores, start)) <= scores[1, count - 1]:
            continue
        for j in range(start, start + lanes(scores)):
            value, place = scores[0, j], count - 1
            if value > scores[1, place]:
                while place > 0 and scores[1, place - 1] < value:
                    scores[1, place] = scores[1, place - 1]
                    place -= 1
                scores[1, place] = value


@helper
def _find_level(
    scores: Floats, count: int, cap: float, total: float, growth: float, level: float
) -> tuple[float, float, float, float, float]:
    """The level where the sum of clip(aim - level, 0, cap) is clip(total + growth * level, 0, 1).

    Also returns that sum, how much the cap cut off, and how many duals are free and are capped.
    """
    low, high = scores[1, count - 1] - cap, 1.0 * scores[1, 0]
    level = min(max(level, low), high)
    for _ in range(60):
        kept = cut = free = capped = 0.0
        for place in range(count):
            above = scores[1, place] - level
            kept += min(max(above, 0.0), cap)
            cut += max(above - cap, 0.0)
            capped += above > cap
            free += above >= 0.0
        free -= capped
        wanted = total + growth * level
        excess = kept - min(max(wanted, 0.0), 1.0)
        low, high = (level, high) if excess > 0 else (low, level)
        if abs(excess) <= 1e-13 * kept or high - low <= 1e-15 * abs(level):
            break
        slope = free + growth * (wanted < 1.0)
        level = newton_within(level + excess / slope, low, high)
    return level, kept, cut, free, capped


@helper
def _project(scores: Floats, count: int, k: int, total: float, held: float) -> tuple[float, float]:
    """The level and the cap of the duals that minimise |a - aims|^2 + (A - total)^2."""
    level, kept, _, _, _ = _find_level(scores, count, 1.0 / k, total, 1.0, held - total)
    low, high = 0.0, (k - 1) / k
    if k <= 2 or kept >= high:
        return level, 1.0 / k
    # The cap is then A / (k - 1). The derivative in A rises, in straight pieces: find its root.
    mean = 0.0
    for place in range(k - 1):
        mean += scores[1, place] / (k - 1)
    if mean + total <= 0:  # The derivative at A = 0 is minus this.
        return level, 0.0
    at = newton_within(held, low, high)
    for _ in range(60):
        cap = at / (k - 1)
        level, _, cut, free, capped = _find_level(scores, count, cap, at, 0.0, level)
        slope = at - total - level - cut / (k - 1)
        low, high = (at, high) if slope < 0 else (low, at)
        if abs(slope) <= 1e-12 * (at + abs(total) + abs(level)) or high - low <= 1e-9 * at:
            break
        curvature = 1.0 + (1.0 - capped / (k - 1)) ** 2 / max(free, 1.0) + capped / (k - 1) ** 2
        at = newton_within(at - slope / curvature, low, high)
    return level, cap


@kernel
def _row_step(
    scores: Floats, duals: Floats, row: int, label: int, n_classes: int, q_ii: float, k: int
) -> tuple[float, float, float, float]:
    """The exact step. Each competitor's dual is clip(aim - level, 0, cap)."""
    width, step = scores.shape[1], lanes(scores)
    at, held = row * width, -duals[row, label]
    duals[row, label] = 0
    lift, paid, active = 1.0 - scores[0, label], splat(scores, 0.0), splat(scores, 0.0)
    for j in range(0, width, step):
        terms = competitors_only(load(scores, j) + lift, j, label, n_classes, FAR_BELOW)
        store(scores, j, terms)
        paid += terms * load(duals, at + j)
        active += exceeds(load(duals, at + j), 0.0)
    _gather_largest(scores, k)
    last = 1.0 * scores[1, k - 1]
    mean = max(last, 0.0) / k
    for place in range(k - 1):
        mean += scores[1, place] / k
    if held == 0 and mean <= 0:
        for j in range(0, width, step):
            store(scores, j, splat(scores, 0.0))
        return 0.0, 0.0, 0.0, -mean - min(last, 0.0) * (k == 1)

    # Aims are measured from the k-th term, so those that matter keep their digits.
    origin = max(last, 0.0)
    for j in range(0, width, step):
        store(scores, j, load(duals, at + j) + (load(scores, j) - origin) * (1.0 / q_ii))
    # Solve on the largest aims, and take more until the last of them gets nothing.
    count = min(max(int(lane_sum(active)), k) + 3, n_classes - 1)
    while True:
        _gather_largest(scores, count)
        level, cap = _project(scores, count, k, held + origin / q_ii, held)
        if cap == 0 or count == n_classes - 1 or scores[1, count - 1] <= level:
            break
        count = min(2 * count, n_classes - 1)

    kept = changes = loose = splat(scores, 0.0)
    for j in range(0, width, step):
        before, a = load(duals, at + j), minimum(maximum(load(scores, j) - level, 0.0), cap)
        store(duals, at + j, a)
        store(scores, j, before - a)
        kept += a
        changes += a - before
        loose += exceeds(a + before, 0.0) * exceeds(splat(scores, 1.9999 / k), a + before)
    duals[row, label], scores[0, label] = -lane_sum(kept), lane_sum(changes)
    loss = max(mean, 0.0)
    return (
        loss,
        loss - lane_sum(paid),
        KINK_CURVATURE * max(held, lane_sum(kept)) * (lane_sum(loose) > 0),
        0.0,
    )
