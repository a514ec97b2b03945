"""Sparse duals for the softmax of many classes, on dense rows in memory.

Each row keeps duals for its label and its few *active* competitors. The other classes are its
*tail*, whose duals are not stored: they are the softmax at a *snapshot*, an earlier copy of the
weights. The rows form a few groups, and each has one snapshot and the summed gradient of its tails.
An update meets only the active classes. Moving a group's snapshot is a step on all of its tails at
once: it costs two matrix products, and picks the active classes afresh. The lighter the tails, the
less often that is needed. Active duals and tails are always a feasible point of the whole dual
problem.
"""

from collections import deque
from functools import partial

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._numerics.threads import even_spans
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.active_kernels import from_class_major, to_class_major, update_rows
from manyclass._solvers.dual.basis import Basis
from manyclass._solvers.dual.first_guess import nearest_means
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch
from manyclass._solvers.dual.row_state import EpochParams, EpochStats, RowState, Started
from manyclass._solvers.dual.row_stats import CURVATURE, GAP, LOSS, SHARE, update_order
from manyclass._solvers.dual.tails import Group, Tails

_PATIENCE = 0.45  # The tails' heaviness times the epochs between two moves. More is unstable.
_UNSEEN = 3.0  # A move does not see the gap of the classes that it makes active.
# It lags if so many moves of every snapshot, within so many epochs, cut the gap by less than this.
_LAG_PASSES, _LAG_EPOCHS, _LAG_FALL = 2, 10, 4.0
_REACH = 0.9  # Of the way to the weights, that a snapshot moves at most.


class SnapshotState(RowState):
    _threads: ParallelEpoch

    def __init__(
        self, data: Data, basis: Basis, dtype: type, *, is_sparse: bool, is_smooth: bool
    ) -> None:
        super().__init__(data, basis, dtype, is_sparse=is_sparse, is_smooth=is_smooth)
        self._queue = deque(self._tails.groups)
        self._due, self._patience = 0.0, _PATIENCE  # The first counts groups.

    @property
    def duals(self) -> Stored:
        return Stored(self._store, lambda _: self, self._tails.blocks(self._working.block_rows))

    def __getitem__(self, spans: tuple[Integers, slice]) -> Floats:
        return self._tails.duals(self._working, self._store["row_stats"], spans[0])[:, spans[1]]

    @property
    def least_prox_weight(self) -> float:
        """The curvature of one group's tails. A weaker proximal term would shorten its moves."""
        return self._tails.mean_mass / len(self._tails.groups)

    def adopt(self, data: Data, curvature: float) -> tuple[Floats, float]:
        before = self._store.get("row_stats")
        self._n_moves = 0
        self._lows: deque[tuple[int, float]] = deque(maxlen=_LAG_EPOCHS)
        if data.n_used > self.data.n_used:  # The new rows have no active classes yet.
            self._due = len(self._queue)
        found = super().adopt(data, curvature)
        if before is not None:
            self._store["row_stats"][:, SHARE] = before[:, SHARE]
        return found

    def start(self, problem: Problem, weights: Floats | None) -> Started:
        data = self._working
        weights = nearest_means(problem, data) if weights is None else self.basis.enter(weights)
        weights = problem.regulariser.feasible(weights, problem.norm.value(weights))
        loss, class_major_gradients = 0.0, np.zeros((2, *self._queue[0].gradient.shape))
        for group in self._queue:
            group.snapshot[:, : data.n_classes] = weights
            sums = self._tails.set(data, self._store["row_stats"], group)
            loss += float(sums.losses[0])
            class_major_gradients[0] += sums.moves
            class_major_gradients[1] += sums.tails
        active, tails = np.zeros(weights.shape), np.zeros(weights.shape)
        from_class_major(class_major_gradients[0], active)
        from_class_major(class_major_gradients[1], tails)
        return Started(weights, loss, active, tails)

    def scale_duals(self, factor: float) -> None:
        self._tails.active.duals[:] *= factor

    def widen(self) -> None:
        self._rotate(np.float64)
        self._tails.widen(self._working)

    def restart(self) -> None:
        self._patience /= 2

    def run_epoch(self, params: EpochParams, working: Floats) -> EpochStats:
        data, kept, n_groups = self._working, self._store, len(self._queue)
        row_stats, rng = kept["row_stats"], np.random.default_rng(params.seed)
        self._due += max(n_groups * self._tails.heaviness / self._patience, 1)
        n_moves, self._due = min(int(self._due), n_groups), self._due % 1
        self._n_moves += n_moves
        if n_moves == n_groups:
            self._queue = deque(self._queue[place] for place in rng.permutation(n_groups))
        weights = to_class_major(working, data.rows, data.n_classes)
        update = partial(
            update_rows, params.loss, row_stats, self._tails.active, params.step_sizes[1]
        )
        order_of = partial(update_order, kept["lengths"], row_stats, params.update_rule)
        rounds, stale = self._threads.plan(order_of, rng, n_moves), 0.0
        for span in even_spans(len(rounds), n_moves):
            # A snapshot that will stay for some epochs should not take in the momentum's leap.
            aim = params.settled if n_moves < n_groups and span.start == 0 else working
            stale += self._move(data, self._queue[0], aim, params, weights)
            self._queue.rotate(-1)
            for planned in rounds[span]:
                self._threads.run(
                    update, planned, params.step_sizes[0], weights, is_class_major=True
                )
            from_class_major(weights, working)
        sums = data.row_weights @ row_stats
        loss = sums[LOSS] - data.row_weights @ np.log(row_stats[:, SHARE])
        curvature_sum = kept["masses"] @ np.minimum(
            row_stats[:, CURVATURE] + self._tails.masses, 0.25
        )
        return EpochStats(
            float(loss),
            float(sums[GAP]),
            _UNSEEN * stale * n_groups / n_moves,
            float(curvature_sum),
            0.0,
        )

    def is_lagging(self, excess: float) -> bool:
        """Told the gap after each epoch: whether dense epochs would likely close it for less."""
        low = min(excess, self._lows[-1][1]) if self._lows else excess
        enough = self._n_moves - _LAG_PASSES * len(self._queue)
        earlier = [before for n_moves, before in self._lows if n_moves <= enough]
        self._lows.append((self._n_moves, low))
        return bool(earlier) and not low < earlier[-1] / _LAG_FALL

    def densified(self, curvature: float) -> RowState:
        """The same duals, written out."""
        data = self._working
        dense = RowState(
            self.data, self.basis, data.rows.matrix.dtype.type, is_sparse=False, is_smooth=True
        )
        dense.adopt(self.data, curvature)
        for rows in self._tails.blocks(data.block_rows):
            block = self._tails.duals(data, self._store["row_stats"], rows)
            block[np.arange(len(rows)), data.labels[rows]] = -block.sum(axis=1)
            dense._store["duals"][rows] = block
        return dense

    def _allocate(self, dtype: type) -> None:
        self._tails: Tails = Tails(self._working, dtype)

    def _new_threads(self) -> ParallelEpoch:
        return ParallelEpoch(self._working, self.data.n_threads, self._tails.n_active)

    def _move(
        self, data: Dataset, group: Group, aim: Floats, params: EpochParams, weights: Floats
    ) -> float:
        """Move the snapshot towards ``aim``, and let the class-major ``weights`` follow.

        Returns about the gap that the group's tails had. The move is damped by their load, for
        which the rows that have a class in their tail are taken to be spread like all rows.
        """
        n_classes, dtype, old_gradient = data.n_classes, weights.dtype, group.gradient
        by_feature, by_class = params.step_sizes[0], params.step_sizes[1][:n_classes]
        spreads = (self._column_squares * by_feature / data.total_weight).astype(dtype)
        step = np.outer(spreads / _REACH, (group.masses * by_class).astype(dtype))
        step += 1 / _REACH
        np.divide(aim[:, :n_classes] - group.snapshot[:, :n_classes], step, out=step)
        group.snapshot[:, :n_classes] += step
        change = self._tails.set(data, self._store["row_stats"], group, params.step_sizes).moves
        change += group.gradient
        change -= old_gradient
        used = data.rows.n_used_features
        stale = abs(float(np.einsum("jk,kj->", change[:, :used], step[:used]))) / (2 * _REACH**2)
        change[:, :used] *= by_feature[:used]
        change *= by_class[:, None]
        weights -= change
        return stale
