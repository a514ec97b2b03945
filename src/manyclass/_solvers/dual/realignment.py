"""Bringing the duals of several partitions into line.

Each partition's duals fit the weights that its own epoch ended at, and those overfit its rows.
Averaging cancels that in the weights, but in the duals it fades very slowly along directions of
high curvature, and holds the gap open. So now and then all duals move towards the loss's gradients
at the averaged weights, as in DANE. That trades the stubborn error for one that epochs remove.
"""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_zeros

_FALL = 300.0  # Of the rows' gaps, after which the partitions' disagreement is worth a look.
_STALLED = 0.7  # The share of those gaps that is left after an epoch.
_LEAST_WAIT, _RECOVERY = 4, 3  # Epochs.
_TOP_SHARE = 0.7  # A full move overshoots where a partition has few rows for each weight.
_DIVERGED = 4.0  # A gap that has grown so much ends the moves.
_ROWS_TO_ABSORB = 100  # For each class and partition.
_FIRST_RESIDUAL = 100.0  # The most that a move may upset, in units of the gap that it closes.


@dataclass
class Offer:
    """What a full move would do."""

    gap: float  # The rows' gaps at the averaged weights, which it closes.
    push: Floats  # Its change to minus the duals' gradient.

    def __add__(self, other: "Offer") -> "Offer":
        return Offer(self.gap + other.gap, self.push + other.push)


class Timing:
    """When to look, and how far to move. A look costs a pass."""

    def __init__(self) -> None:
        self._top, self._before, self._gaps = 0.0, math.inf, math.inf
        self._waited, self._wait = 0, _LEAST_WAIT
        self._bearable, self._least_gap = _FIRST_RESIDUAL, math.inf
        self._left = 0.0  # What the last move should have left of the disagreement.

    def observe(self, row_gaps: float) -> None:
        self._before, self._gaps = self._gaps, row_gaps
        self._top, self._waited = max(self._top, row_gaps), self._waited + 1

    @property
    def is_due(self) -> bool:
        is_stalled = self._waited >= self._wait and self._gaps > _STALLED * self._before
        is_left_over = self._waited >= _RECOVERY and self._gaps < self._left
        return is_stalled or is_left_over or _FALL * self._gaps < self._top

    def share(self, gap: float, squared_residual: float, residual_limit: float) -> float:
        """Moves need not converge on unlike partitions, so each that fails shortens the next."""
        share = 0.0
        if gap > self._gaps and 0 < squared_residual < math.inf:
            self._bearable /= 1 if gap < self._least_gap else 4
            self._bearable *= gap < _DIVERGED * self._least_gap
            self._least_gap = min(self._least_gap, gap)
            share = min(
                _TOP_SHARE,
                self._bearable * gap / squared_residual,
                math.sqrt(residual_limit / squared_residual),
            )
        is_worthwhile = share * gap > self._gaps
        self._wait = _LEAST_WAIT if is_worthwhile else 2 * self._wait
        self._left = (1 - share) ** 2 * (gap - self._gaps) if 2 * share * gap > self._gaps else 0.0
        self._top, self._waited = 0.0, 0
        return share


def residual_limit(loss: float, rows_per_class_and_partition: float) -> float:
    """Partitions with few rows cannot absorb a residual that is large beside the loss."""
    return math.inf if rows_per_class_and_partition >= _ROWS_TO_ABSORB else max(loss, 0.0)


def offer(data: Dataset, loss: Loss, weights: Floats, duals: Floats, moves: Floats) -> Offer:
    """Fill ``moves`` with what takes ``duals`` to the gradients at the padded ``weights``."""
    n_classes = data.n_classes
    found = Offer(0.0, padded_zeros(len(weights), n_classes, np.float64))
    buffers = [padded_zeros(data.block_rows, n_classes, np.float64) for _ in range(2)]
    for span in data.blocks(0, data.rows.n_rows):
        block, own = (buffer[: span.stop - span.start] for buffer in buffers)
        labels, row_weights = data.labels[span], data.row_weights[span]
        data.rows.scores(span, weights, block)
        own[:, :n_classes] = duals[span, :n_classes]
        tilts = np.einsum("ij,ij->i", own[:, :n_classes], block[:, :n_classes])
        minorants = loss.offsets(own, labels, n_classes) + tilts
        found.gap += float(row_weights @ (loss.values(block, labels, n_classes) - minorants))
        block[:, :n_classes] -= duals[span, :n_classes]
        block[:, n_classes:] = block[row_weights == 0] = 0
        moves[span, :n_classes] = block[:, :n_classes]
        data.rows.add_transpose(span, -row_weights, block, found.push)
    return found
