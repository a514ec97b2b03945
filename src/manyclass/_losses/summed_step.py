"""The row step of the two losses that sum a scalar function over the competitors.

Each competitor's dual steps alone once the total change D of all of them is known. In
Weston-Watkins the label's dual moves by -D, which adds D^2 to the squared step. In Lee-Lin-Wahba
the step is centred, which takes D^2 / n_classes from it. Either way D is the root of a decreasing
function.
"""

from typing import Any

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._losses.scalar import KINK_CURVATURE, base_report, base_step, newton_within
from manyclass._numerics.jit import helper
from manyclass._numerics.simd import (
    fill_from,
    fill_lane,
    lane_max,
    lane_sum,
    lanes,
    load,
    maximum,
    splat,
    store,
)

FAR_BELOW = -1e9  # The violation of the label and the padding: their duals stay zero.


@helper
def competitors_only(vector: Any, j: int, label: int, n_classes: int, filler: float) -> Any:
    return fill_from(fill_lane(vector, label - j, filler), n_classes - j, filler)


@helper
def mean_score(scores: Floats, n_classes: int) -> float:
    total = splat(scores, 0.0)
    for j in range(0, scores.shape[1], lanes(scores)):
        total += fill_from(load(scores, j), n_classes - j, 0.0)
    return lane_sum(total) / n_classes


@helper
def step_competitors(
    scores: Floats,
    duals: Floats,
    row: int,
    label: int,
    n_classes: int,
    q_ii: float,
    code: int,
    level: float,
    coupling: float,
) -> tuple[float, float, tuple[float, float, float, float]]:
    """Step the competitors, whose violations are their scores minus ``level``.

    The squared step gains ``coupling`` * D^2. Returns D, the new duals' sum, and the estimates.
    """
    width, step = scores.shape[1], lanes(scores)
    at = row * width
    duals[row, label] = 0
    for j in range(0, width, step):
        store(scores, j, competitors_only(load(scores, j) - level, j, label, n_classes, FAR_BELOW))

    total, low, high = 0.0, -np.inf, np.inf
    for _ in range(40):
        changes = slopes = squares = splat(scores, 0.0)
        for j in range(0, width, step):
            held = load(duals, at + j)
            s = load(scores, j) - coupling * q_ii * total
            a, slope = base_step(code, held, s, q_ii)
            store(scores, width + j, a)
            changes += a - held
            squares += (a - held) * (a - held)
            slopes += slope
        excess = lane_sum(changes) - total
        move = excess / max(1.0 + coupling * q_ii * lane_sum(slopes), 0.5 / n_classes)
        if max(excess * excess, move * move) <= 1e-6 * (total * total + lane_sum(squares)):
            break
        low, high = (total, high) if excess > 0 else (low, total)
        total = newton_within(total + move, low, high)
        if high - low <= np.finfo(scores.dtype).eps * abs(total):
            break

    changes = kept = losses = gaps = curvatures = splat(scores, 0.0)
    top_curvature, tightness = splat(scores, 0.0), splat(scores, -np.inf)
    for j in range(0, width, step):
        held, a = load(duals, at + j), load(scores, width + j)
        loss, gap, second, slack = base_report(code, held, a, load(scores, j))
        store(duals, at + j, a)
        store(scores, j, held - a)
        changes += a - held
        kept += a
        losses += loss
        gaps += gap
        curvatures += second
        top_curvature, tightness = (maximum(top_curvature, second), maximum(tightness, 0.0 - slack))
    curvature = (
        min(lane_sum(curvatures), KINK_CURVATURE) if coupling > 0 else lane_max(top_curvature)
    )
    estimates = (
        1.0 * lane_sum(losses),
        1.0 * lane_sum(gaps),
        1.0 * curvature,
        0.0 - lane_max(tightness),
    )
    return 1.0 * lane_sum(changes), 1.0 * lane_sum(kept), estimates
