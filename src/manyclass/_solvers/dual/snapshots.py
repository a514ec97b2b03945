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
from manyclass._data.dataset import Dataset
from manyclass._numerics.threads import even_spans
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.active_kernels import from_class_major, to_class_major, updater
from manyclass._solvers.dual.dense import DenseDuals, can_afford_dense
from manyclass._solvers.dual.first_guess import nearest_means
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch
from manyclass._solvers.dual.row_stats import CURVATURE, GAP, LOSS, SHARE, update_order
from manyclass._solvers.dual.shard_state import ShardStates
from manyclass._solvers.dual.state import DualState, EpochParams, EpochStats, Progress, Started
from manyclass._solvers.dual.tails import Group, Tails


class SnapshotDuals(DualState):
    weights_factor = 4
    has_fallback = True  # Steps on whole groups may stall where those on rows do not.
    threads: ParallelEpoch

    def __post_init__(self) -> None:
        data, config = self.shards.only.data, self.config
        self._tails = Tails(data, self.primal.working.dtype.type, config)
        self.threads = ParallelEpoch(data, config, data.n_threads, self._tails.n_active)
        self._queue = deque(self._tails.groups)
        self._due, self._patience = 0.0, config.tail_patience  # The first counts groups.

    @property
    def stored(self) -> Stored:
        blocks = self._tails.blocks(self.shards.only.data.block_rows)
        return Stored(self.shards.store, lambda _: self, blocks)

    def __getitem__(self, spans: tuple[Integers, slice]) -> Floats:
        state = self.shards.only
        return self._tails.duals(state.data, state.row_stats, spans[0])[:, spans[1]]

    @property
    def least_rho(self) -> float:
        """The curvature of one group's tails. Under a smaller rho, its moves would be short."""
        return self._tails.mean_mass / len(self._tails.groups)

    def adopt(self, problem: Problem, curvature: float) -> float:
        before, self._n_moves = self.shards.only.row_stats, 0
        self._lows: deque[tuple[int, float]] = deque(maxlen=self.config.lag[1])
        if problem.data.n_used > self.problem.data.n_used:  # New rows have no active classes yet.
            self._due = len(self._queue)
        found = super().adopt(problem, curvature)
        if before.size:
            self.shards.only.row_stats[:, SHARE] = before[:, SHARE]
        return found

    def start(self, weights: Floats | None) -> Started:
        problem, data, basis = self.problem, self.shards.only.data, self.shards.basis
        weights = nearest_means(problem, data) if weights is None else basis.enter(weights)
        weights = problem.regulariser.feasible(weights, problem.norm.value(weights))
        loss, gradients = 0.0, np.zeros((2, *self._queue[0].gradient.shape))
        for group in self._queue:
            group.snapshot[:, : data.n_classes] = weights
            sums = self._tails.set(data, self.shards.only.row_stats, group)
            loss += float(sums.losses[0])
            gradients += sums.moves, sums.tails
        active, tails = np.zeros(weights.shape), np.zeros(weights.shape)
        from_class_major(gradients[0], active)
        from_class_major(gradients[1], tails)
        return Started(weights, loss, active, tails)

    def scale(self, factor: float) -> None:
        self._tails.active.duals[:] *= factor

    def restart(self) -> None:
        self._patience /= 2

    def run_epoch(self, params: EpochParams, progress: Progress) -> EpochStats:
        state, working, n_groups = self.shards.only, self._working(), len(self._queue)
        data, row_stats, rng = state.data, state.row_stats, np.random.default_rng(params.seed)
        self._due += max(n_groups * self._tails.heaviness / self._patience, 1)
        n_moves, self._due = min(int(self._due), n_groups), self._due % 1
        self._n_moves += n_moves
        if n_moves == n_groups:
            self._queue = deque(self._queue[place] for place in rng.permutation(n_groups))
        weights = to_class_major(working, data.rows, data.n_classes)
        update = updater(params.loss, row_stats, self._tails.active, params.step_sizes[1])
        extras = np.zeros(len(row_stats))
        order_of = partial(update_order, state.lengths, extras, row_stats, params.rule)
        rounds, stale = self.threads.plan(order_of, rng, n_moves), 0.0
        for span in even_spans(len(rounds), n_moves):
            # A snapshot that will stay for some epochs should not take in the momentum's leap.
            aim = self.primal.weights if n_moves < n_groups and span.start == 0 else working
            stale += self._move(data, self._queue[0], aim, params, weights)
            self._queue.rotate(-1)
            for planned in rounds[span]:
                self.threads.run(update, planned, params.step_sizes[0], weights, True)
            from_class_major(weights, working)
        sums = data.row_weights @ row_stats
        loss = float(sums[LOSS] - data.row_weights @ np.log(row_stats[:, SHARE]))
        curvatures = np.minimum(row_stats[:, CURVATURE] + self._tails.masses, 0.25)
        outside = self.config.unseen_gap * stale * n_groups / n_moves
        return EpochStats(loss, float(sums[GAP]), float(state.masses @ curvatures), outside)

    def successor(self, stats: EpochStats, excess: float, curvature: float) -> DualState:
        """The same duals, written out, if dense epochs would likely close the gap for less."""
        problem, (n_passes, _, fall) = self.problem, self.config.lag
        low = min(excess, self._lows[-1][1]) if self._lows else excess
        enough = self._n_moves - n_passes * len(self._queue)
        earlier = [before for n_moves, before in self._lows if n_moves <= enough]
        self._lows.append((self._n_moves, low))
        is_lagging = earlier and not low < earlier[-1] / fall
        if not (is_lagging and can_afford_dense(problem.data, self.config)):
            return self
        data, row_stats = self.shards.only.data, self.shards.only.row_stats
        shards = ShardStates(problem.data, self.shards.basis, self.primal.working.dtype.type)
        dense = DenseDuals(problem, self.primal, shards, self.config)
        dense.adopt(problem, curvature)
        for rows in self._tails.blocks(data.block_rows):
            block = self._tails.duals(data, row_stats, rows)
            block[np.arange(len(rows)), data.labels[rows]] = -block.sum(axis=1)
            shards.only.duals[rows] = block
        return dense

    def _widen_duals(self) -> None:
        self._tails.widen(self.shards.only.data)

    def _move(
        self, data: Dataset, group: Group, aim: Floats, params: EpochParams, weights: Floats
    ) -> float:
        """Move the snapshot towards ``aim``, and let the class-major ``weights`` follow.

        Returns about the gap that the group's tails had. The move is damped by their load, for
        which the rows that have a class in their tail are taken to be spread like all rows.
        """
        n_classes, dtype, old_gradient = data.n_classes, weights.dtype, group.gradient
        by_feature, by_class = params.step_sizes[0], params.step_sizes[1][:n_classes]
        reach, row_stats = self.config.snapshot_reach, self.shards.only.row_stats
        spreads = (self.shards.column_squares * by_feature / data.total_weight).astype(dtype)
        step = np.outer(spreads / reach, (group.masses * by_class).astype(dtype))
        step += 1 / reach
        np.divide(aim[:, :n_classes] - group.snapshot[:, :n_classes], step, out=step)
        group.snapshot[:, :n_classes] += step
        change = self._tails.set(data, row_stats, group, params.step_sizes).moves
        change += group.gradient
        change -= old_gradient
        used = data.rows.n_used_features
        stale = abs(float(np.einsum("jk,kj->", change[:, :used], step[:used]))) / (2 * reach**2)
        change[:, :used] *= by_feature[:used]
        change *= by_class[:, None]
        weights -= change
        return stale
