"""Dense duals: one for each row and class."""

from functools import partial

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._data.base import Data, Shard
from manyclass._data.dataset import Dataset
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.epoch import run_epoch
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch
from manyclass._solvers.dual.realignment import Realignment
from manyclass._solvers.dual.shard_state import ShardState
from manyclass._solvers.dual.state import (
    DualState,
    EpochParams,
    EpochStats,
    Progress,
    ShardEpoch,
    Started,
)


def room_per_row(data: Data, config: DualConfig) -> float:
    """The bytes that the duals may take, unless no other form would be smaller."""
    return data.room_per_row if 4 * data.n_classes > config.least_active_bytes else np.inf


def can_afford_dense(data: Data, config: DualConfig) -> bool:
    is_modest = 4 * data.n_classes * data.layout.n_rows <= config.most_dense_bytes
    has_few = data.n_classes < config.sparse_from
    return 4 * data.n_classes <= room_per_row(data, config) and (has_few or is_modest)


class DenseDuals(DualState):
    wants_dense_rows = False

    def __post_init__(self) -> None:
        self.shards.change(_allocate, self.primal.working.dtype.type)
        self._realignment = Realignment(self.config)
        if isinstance(data := self.problem.data, Dataset):
            shape = data.n_threads, data.n_classes, self.problem.loss.is_smooth
            self.threads = ParallelEpoch(self.shards.only.data, self.config, *shape)

    @property
    def stored(self) -> Stored:
        return Stored(self.shards.store, _open)

    def adopt(self, problem: Problem, curvature: float) -> float:
        self._realignment = Realignment(self.config)
        return super().adopt(problem, curvature)

    def start(self, weights: Floats | None) -> Started | None:
        if weights is None:
            return None
        (point, minorant), basis = self.problem.tangent(weights, self.stored), self.shards.basis
        return Started(basis.enter(point.weights), point.loss, basis.enter(minorant.gradient))

    def scale(self, factor: float) -> None:
        self.shards.change(_scale, factor)

    def run_epoch(self, params: EpochParams, progress: Progress) -> EpochStats:
        if self._realignment.is_due:
            self._realignment.apply(self.shards, params, self._working())
        stats, data = self._on_shards(_update, params), self.problem.data
        if data.n_partitions > 1 and params.loss.is_smooth:
            self._realignment.observe(stats, self.primal.working[:, : data.n_classes])
        return stats

    def _widen_duals(self) -> None:
        self.shards.change(_widen)


def _allocate(state: ShardState, dtype: type) -> None:
    if not state.duals.size:  # Another form may have written its own out.
        state.duals = padded_zeros(state.shard.data.rows.n_rows, state.shard.data.n_classes, dtype)


def _open(shard: Shard) -> Array:
    return ShardState(shard).duals


def _scale(state: ShardState, factor: float) -> None:
    duals = state.duals
    duals[state.shard.data.row_weights == 0] = 0
    duals *= factor


def _widen(state: ShardState) -> None:
    state.duals = padded_copy(state.duals[:, : state.shard.data.n_classes], np.float64)


def _update(epoch: ShardEpoch) -> None:
    state, (by_feature, by_class) = epoch.state, epoch.params.step_sizes
    arrays = state.row_stats, state.duals, by_class
    update_rows = partial(run_epoch, epoch.params.loss, state.shard.data.n_classes, *arrays)
    for planned in epoch.rounds:
        epoch.threads.run(update_rows, planned, by_feature, epoch.working)
