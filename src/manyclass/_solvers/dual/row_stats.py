"""The dual solver's statistics on each row, and the order of updates that follows from them."""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dataset import Dataset
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import padded_zeros

# The columns; one cache line holds all of them. A row's step reads the first four, and writes its
# estimates to the others. SHARE is the probability that its step divides among the classes.
LABEL, WEIGHT, SHARE, Q_II, LOSS, GAP, CURVATURE, SLACK = range(8)


class UpdateRule(NamedTuple):
    """The rule for one epoch."""

    q_ii: float  # Per unit of a row's length.
    updates_per_load: float
    most_updates: int
    shrinking_slack: float  # A row with more is updated in one epoch of each period.
    period: int
    phase: int
    urgent_updates: float  # For each row that is not shrunk, to be dealt out by urgency.
    is_polishing: bool = False


def new_row_stats(data: Dataset) -> Floats:
    row_stats = padded_zeros(data.rows.n_rows, SLACK + 1, np.float64)
    row_stats[:, LABEL] = data.labels
    row_stats[:, WEIGHT] = data.row_weights
    row_stats[:, SHARE] = 1
    return row_stats


def update_order(
    lengths: Floats,
    extras: Floats,
    row_stats: Floats,
    rule: UpdateRule,
    rows: Integers,
    rng: np.random.Generator,
) -> Integers:
    """Those of ``rows`` in use, shuffled: loaded ones more than once, those with slack in turns.

    It also records their q_ii.
    """
    updates = rng.random(len(rows))
    draws = rng.random(_count_updates(rows, lengths, extras, row_stats, rule, updates))
    order = np.empty(len(draws), np.int64)
    _deal(rows, updates, draws, order)
    return order


@kernel
def _count_updates(
    rows: Integers,
    lengths: Floats,
    extras: Floats,
    row_stats: Floats,
    rule: UpdateRule,
    updates: Floats,
) -> int:
    """``updates`` comes in as uniform draws, which round each count up or down."""
    total = 0
    for i in range(len(rows)):
        row = rows[i]
        # A row of zeros has q_ii = 0, and a hinge's step divides by it.
        row_stats[row, Q_II] = q_ii = max(lengths[row] * rule.q_ii, 1e-12)
        wanted = rule.updates_per_load * q_ii * row_stats[row, CURVATURE]
        wanted = min((wanted if wanted > 1 else 1.0) + extras[row], rule.most_updates)
        is_waiting = row % rule.period != rule.phase
        is_shrunk = (row_stats[row, SLACK] > rule.shrinking_slack) & is_waiting
        count = int(wanted + updates[i]) * ((row_stats[row, WEIGHT] > 0) & ~is_shrunk)
        updates[i], total = count, total + count
    return total


@kernel
def _deal(rows: Integers, updates: Floats, draws: Floats, order: Integers) -> None:
    """Repeat the rows, then shuffle. Writing each twice saves an unpredictable branch."""
    filled, last = 0, len(order) - 1
    for i in range(len(rows)):
        if filled > last:
            break
        order[filled] = order[min(filled + 1, last)] = rows[i]
        for extra in range(2, int(updates[i])):
            order[filled + extra] = rows[i]
        filled += int(updates[i])
    for i in range(len(order)):
        place = min(int(draws[i] * (i + 1)), i)
        order[i], order[place] = order[place], order[i]
