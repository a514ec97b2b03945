"""Bringing the dense duals of several partitions into line.

Each partition's duals fit the weights that its own epoch ended at, and those overfit its rows.
Averaging cancels that in the weights, but in the duals it fades very slowly along directions of
high curvature, and holds the gap open. So now and then all duals move towards the loss's gradients
at the averaged weights, as in DANE. That trades the stubborn error for one that epochs remove.
"""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.shard_state import ShardState, ShardStates
from manyclass._solvers.dual.state import EpochParams, EpochStats


class Realignment:
    """When to look, and how far to move. A look costs a pass."""

    def __init__(self, config: DualConfig) -> None:
        self._config, self._top, self._before, self._gaps = config, 0.0, math.inf, math.inf
        self._waited, self._wait = 0, config.realign_waits[0]
        self._bearable, self._least_gap = config.realign_residual, math.inf
        self._left = 0.0  # What the last move should have left of the disagreement.

    def observe(self, stats: EpochStats, averaged: Floats) -> None:
        self._before, self._gaps = self._gaps, stats.row_gaps
        self._top, self._waited = max(self._top, self._gaps), self._waited + 1
        self._averaged, self._loss = averaged.copy(), stats.loss

    @property
    def is_due(self) -> bool:
        config, gaps = self._config, self._gaps
        is_stalled = self._waited >= self._wait and gaps > config.realign_stall * self._before
        is_left_over = self._waited >= config.realign_waits[1] and gaps < self._left
        return is_stalled or is_left_over or config.realign_fall * gaps < self._top

    def apply(self, shards: ShardStates, params: EpochParams, working: Floats) -> None:
        data, n_classes = shards.data, shards.data.n_classes
        if 2 * working[0].nbytes > data.room_per_row:  # The moves are as large as the duals.
            return
        offer = shards.change(_offer, params.loss, self._averaged)
        push, (by_feature, by_class) = offer.push[:, :n_classes], params.step_sizes
        response = by_feature[:, None] * push * by_class[:n_classes]
        can_absorb = data.n_used / n_classes / data.n_partitions >= self._config.rows_to_absorb
        limit = math.inf if can_absorb else max(self._loss, 0.0)
        share = self._share(offer.gap, float(np.vdot(push, response)) / 2, limit)
        shards.change(_move, share)
        if share:
            working[:, :n_classes] += share * response

    def _share(self, gap: float, squared_residual: float, limit: float) -> float:
        """Moves need not converge on unlike partitions, so each that fails shortens the next."""
        config, share = self._config, 0.0
        if gap > self._gaps and 0 < squared_residual < math.inf:
            self._bearable /= 1 if gap < self._least_gap else 4
            self._bearable *= gap < config.realign_divergence * self._least_gap
            self._least_gap = min(self._least_gap, gap)
            share = min(self._bearable * gap / squared_residual, config.realign_share)
            share = min(share, math.sqrt(limit / squared_residual))
        self._wait = config.realign_waits[0] if share * gap > self._gaps else 2 * self._wait
        self._left = (1 - share) ** 2 * (gap - self._gaps) if 2 * share * gap > self._gaps else 0.0
        self._top, self._waited = 0.0, 0
        return share


@dataclass
class _Offer:
    """What a full move would do."""

    gap: float  # The rows' gaps at the averaged weights, which it closes.
    push: Floats  # Its change to minus the duals' gradient.

    def __add__(self, other: "_Offer") -> "_Offer":
        return _Offer(self.gap + other.gap, self.push + other.push)


def _offer(state: ShardState, loss: Loss, weights: Floats) -> _Offer:
    """Keep the moves that take the duals to the gradients at ``weights``."""
    data, duals, n_classes = state.data, state.duals, weights.shape[1]
    moves, weights = np.zeros_like(duals), padded_copy(weights, np.float64)
    found = _Offer(0.0, padded_zeros(len(weights), n_classes, np.float64))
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
    state.moves = moves
    return found


def _move(state: ShardState, share: float) -> None:
    duals, moves = state.duals, state.moves
    del state.moves
    if share:
        moves *= share
        duals += moves
