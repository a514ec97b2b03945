"""Dual coordinate ascent on a block of 16 labels that do not compete, one to each vector lane.

A row's features are read once for the whole block. All is in float32. A label's dual is never
below ``LEAST_DUAL``, and any other is at most zero, so a dual's sign says which kind it is.
"""

from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    any_lane,
    exceeds,
    item,
    lane_bits,
    lane_max,
    lane_sum,
    load,
    lowest_bit,
    maximum,
    minimum,
    padded_zeros,
    prefetch,
    put,
    splat,
    store,
)

BLOCK = 16
LEAST_DUAL = 1e-18  # Its square is still a normal number.
# A block's vectors: the constant feature, its weight, and one over the cost of missing the label.
CONSTANTS, INTERCEPTS, SOFTNESS = range(3)
_AHEAD = 4  # Rows between a prefetch and its use.


class Workspace(NamedTuple):
    """The weights are those of the scaled rows. Between blocks, they and the duals are zero."""

    slots: Integers  # Each feature's row of the weights. Row 0 stays zero, for those not met.
    features: Integers  # The reverse. Its first cell holds the last slot in use.
    weights: Floats
    duals: Floats  # Rows x BLOCK.
    vectors: Floats


def new_workspace(n_rows: int, n_features: int) -> Workspace:
    slots, features = np.zeros((2, n_features + 2), np.int32)
    sizes = (n_features + 1, n_rows, SOFTNESS + 1)
    return Workspace(slots, features, *(padded_zeros(size, BLOCK, np.float32) for size in sizes))


@kernel
def add_duals(rows: Packed, order: Integers, work: Workspace) -> None:
    """Give the weights what these rows' duals imply."""
    for row in order:
        _add_row(rows, row, load(work.duals, BLOCK * row), work)


@kernel
def epoch(
    rows: Packed,
    row_terms: Floats,
    threshold: float,
    order: Integers,
    work: Workspace,
    heights: Floats,
) -> tuple[float, float]:
    """Step on each row. Return twice the gap that they met, and about twice their objective.

    ``row_terms`` are each row's squared length and cost. ``heights`` lie beside ``order``, and get
    each row's best score, or infinity if it has a dual.
    """
    gap = value = 0.0
    constants, last = load(work.vectors, BLOCK * CONSTANTS), len(order) - 1
    for place, row in enumerate(order):
        prefetch(rows.starts, item(order, min(place + 2 * _AHEAD, last)))
        ahead = item(order, min(place + _AHEAD, last))
        prefetch(work.duals, BLOCK * ahead)
        prefetch(row_terms, 2 * ahead)
        for line in (0, 16):
            prefetch(rows.columns, item(rows.starts, ahead) + line)
            prefetch(rows.values, item(rows.starts, ahead) + line)
        scores = _scores(rows, row, work) + constants * load(work.vectors, BLOCK * INTERCEPTS)
        duals, height = load(work.duals, BLOCK * row), lane_max(scores)
        put(heights, place, height)
        if height <= threshold and not _has_any(duals):
            continue
        is_label, cost = exceeds(duals, 0.0), item(row_terms, 2 * row + 1)
        is_other = 1.0 - is_label
        softness = (is_other + is_label * load(work.vectors, BLOCK * SOFTNESS)) / cost
        targets = is_label + is_other * threshold
        residuals = targets - scores
        slopes = residuals - duals * softness
        moved = duals + slopes / (constants * constants + softness + item(row_terms, 2 * row))
        moved = is_label * maximum(moved, LEAST_DUAL) + is_other * minimum(moved, 0.0)
        # A pair's share of the gap, by the Fenchel-Young inequality.
        slack = minimum((is_label - is_other) * residuals, 0.0)
        gap += lane_sum((slopes * slopes - slack * slack) / softness)
        value += lane_sum(moved * targets)
        store(work.duals, BLOCK * row, moved)
        _add_row(rows, row, moved - duals, work)
        if _has_any(moved):
            put(heights, place, np.inf)
    return gap, value


@helper
def _has_any(vector: Any) -> bool:
    return any_lane(exceeds(maximum(vector, 0.0 - vector), 0.0))


@helper
def _scores(rows: Packed, row: int, work: Workspace) -> Any:
    start, stop = item(rows.starts, row), item(rows.starts, row + 1)
    even = odd = splat(work.weights, 0.0)
    for t in range(start, stop):
        slot = item(work.slots, t - start if rows.is_dense else item(rows.columns, t))
        even, odd = odd, even + item(rows.values, t) * load(work.weights, BLOCK * slot)
    return even + odd


@helper
def _add_row(rows: Packed, row: int, changes: Any, work: Workspace) -> None:
    start, last = item(rows.starts, row), item(work.features, 0)
    for t in range(start, item(rows.starts, row + 1)):
        feature = t - start if rows.is_dense else item(rows.columns, t)
        slot = item(work.slots, feature)
        is_new = slot == 0
        put(work.features, last + 1, feature)
        last += is_new
        slot += last * is_new
        put(work.slots, feature, slot)
        at = BLOCK * slot
        store(work.weights, at, load(work.weights, at) + item(rows.values, t) * changes)
    put(work.features, 0, last)
    step = changes * load(work.vectors, BLOCK * CONSTANTS)
    store(work.vectors, BLOCK * INTERCEPTS, load(work.vectors, BLOCK * INTERCEPTS) + step)


@kernel
def add_promises(
    columns: Packed, sizes: Floats, least: float, work: Workspace, out: Floats
) -> None:
    """Add to each row what its features give their best labels: about a bound on its scores.

    A feature is passed over if it adds less than ``least`` at its ``sizes``, which are the means of
    its values' positive and negative parts.
    """
    for slot in range(1, work.features[0] + 1):
        feature, line = item(work.features, slot), load(work.weights, BLOCK * slot)
        high, low = lane_max(line), -lane_max(0.0 - line)
        if max(high * item(sizes, 2 * feature), low * item(sizes, 2 * feature + 1)) < least:
            continue
        for t in range(item(columns.starts, feature), item(columns.starts, feature + 1)):
            row, value = item(columns.columns, t), item(columns.values, t)
            put(out, row, item(out, row) + max(value * high, value * low))


@kernel
def choose_cuts(work: Workspace, share: float, cuts: Floats, counts: Floats) -> None:
    """For each label, a square up to which weights may be dropped, and how many then stay.

    The squares that are dropped sum to at most ``share`` of all.
    """
    allowance = _dropped(work, splat(cuts, np.inf), counts) * share
    store(cuts, 0, allowance * (256 / (work.features[0] + 1)))
    while True:
        dropped = _dropped(work, load(cuts, 0), counts)
        is_over = exceeds(dropped, allowance)
        if lane_bits(is_over) == 0:
            return
        factors = minimum(maximum(allowance / dropped, 0.1), 0.7)
        store(cuts, 0, load(cuts, 0) * (1.0 - is_over + is_over * factors))


@helper
def _dropped(work: Workspace, cuts: Any, counts: Floats) -> Any:
    """The sum of the squares up to the cuts. ``counts`` gets the number of the others."""
    dropped = kept = splat(counts, 0.0)
    for at in range(BLOCK, BLOCK * (work.features[0] + 1), BLOCK):
        squares = load(work.weights, at) * load(work.weights, at)
        is_kept = exceeds(squares, cuts)
        kept += is_kept
        dropped += squares * (1.0 - is_kept)
    store(counts, 0, kept)
    return dropped


@kernel
def take_weights(
    work: Workspace, cuts: Floats, cursors: Integers, features: Integers, weights: Floats
) -> None:
    """Write those above the cuts, each label's from its cursor on, and clear the weights."""
    for slot in range(1, work.features[0] + 1):
        line = load(work.weights, BLOCK * slot)
        lanes = lane_bits(exceeds(line * line, load(cuts, 0)))
        while lanes:
            lane = lowest_bit(lanes)
            at, lanes = item(cursors, lane), lanes & (lanes - 1)
            features[at], weights[at] = work.features[slot], work.weights[slot, lane]
            put(cursors, lane, at + 1)
        store(work.weights, BLOCK * slot, splat(cuts, 0.0))
        put(work.slots, item(work.features, slot), 0)
    work.features[0] = 0
