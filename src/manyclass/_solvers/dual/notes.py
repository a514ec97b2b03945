"""What the dual solver notes on each row, and the order of visits that follows from it."""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dataset import Dataset
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import padded_zeros

# The columns; one cache line holds all of them. A row's step reads the first four, and writes its
# estimates to the others. SHARE is the probability that its step divides among the classes.
LABEL, WEIGHT, SHARE, STIFFNESS, LOSS, GAP, CURVATURE, SLACK = range(8)

_MOST_VISITS = 200
TURNS = 5  # A resting row is visited in one sweep of so many.


class Visiting(NamedTuple):
    """The rule for one sweep."""

    stiffness: float  # Per unit of a row's length.
    visits_per_load: float
    resting_slack: float
    turn: int


def new_notes(data: Dataset) -> Floats:
    notes = padded_zeros(data.rows.n_rows, SLACK + 1, np.float64)
    notes[:, LABEL] = data.labels
    notes[:, WEIGHT] = data.row_weights
    notes[:, SHARE] = 1
    return notes


def visiting_order(
    lengths: Floats, notes: Floats, rule: Visiting, rows: Integers, rng: np.random.Generator
) -> Integers:
    """Those of ``rows`` in use, shuffled: loaded ones more than once, those with slack in turns.

    It also notes their stiffness.
    """
    visits = rng.random(len(rows))
    draws = rng.random(_count_visits(rows, lengths, notes, rule, visits))
    order = np.empty(len(draws), np.int64)
    _deal(rows, visits, draws, order)
    return order


@kernel
def _count_visits(
    rows: Integers, lengths: Floats, notes: Floats, rule: Visiting, visits: Floats
) -> int:
    """``visits`` comes in as uniform draws, which round each count up or down."""
    total = 0
    for i in range(len(rows)):
        row = rows[i]
        # A row of zeros has no stiffness, and a hinge's step divides by it.
        notes[row, STIFFNESS] = stiffness = max(lengths[row] * rule.stiffness, 1e-12)
        wanted = rule.visits_per_load * stiffness * notes[row, CURVATURE]
        wanted = min(wanted, _MOST_VISITS) if wanted > 1 else 1.0
        is_resting = (notes[row, SLACK] > rule.resting_slack) & (row % TURNS != rule.turn)
        count = int(wanted + visits[i]) * ((notes[row, WEIGHT] > 0) & ~is_resting)
        visits[i], total = count, total + count
    return total


@kernel
def _deal(rows: Integers, visits: Floats, draws: Floats, order: Integers) -> None:
    """Repeat the rows, then shuffle. Writing each twice saves an unpredictable branch."""
    filled, last = 0, len(order) - 1
    for i in range(len(rows)):
        if filled > last:
            break
        order[filled] = order[min(filled + 1, last)] = rows[i]
        for extra in range(2, int(visits[i])):
            order[filled + extra] = rows[i]
        filled += int(visits[i])
    for i in range(len(order)):
        place = min(int(draws[i] * (i + 1)), i)
        order[i], order[place] = order[place], order[i]
