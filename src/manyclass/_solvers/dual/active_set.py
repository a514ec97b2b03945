"""Sparse dual state: each row keeps duals for its label and its few *active* competitors only.

An ordinary epoch solves the problem in which each row meets its active classes alone, and costs
nothing for the rest. A full epoch scores every class, and picks the active ones afresh.

A margin loss keeps the competitors within some depth of the label's score; the other duals are
zero. The softmax has a long tail that cannot be dropped. It keeps every class above some
probability, and a sample of the others in proportion to theirs, each with an importance weight. A
measurement of the gap puts the true tail in the sample's place, and the weights adopt the gradient
that it finds. So the sample's noise goes, and it stands only for the tail's curvature.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.base import Shard
from manyclass._data.dataset import Dataset
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._numerics.threads import map_spans
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual import active_kernels as kernels
from manyclass._solvers.dual.active_schedule import (
    ActiveSetSchedule,
    Demand,
    MarginSample,
    SoftmaxSample,
)
from manyclass._solvers.dual.dense import DenseDuals, room_per_row
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch
from manyclass._solvers.dual.shard_state import ShardState
from manyclass._solvers.dual.state import (
    DualState,
    EpochParams,
    EpochStats,
    Progress,
    ShardEpoch,
    Started,
)

_CELLS = 2**21  # The scores of a batch, or of a sample.
_NOISE_OFFSETS = 2**18  # Rows read the table of random numbers from this many different places.
_USUAL_ACTIVE = 48  # Classes that an update meets.


class ActiveSetDuals(DualState):
    def __post_init__(self) -> None:
        problem, config = self.problem, self.config
        self.shards.change(_allocate, self.primal.working.dtype)
        self._schedule = ActiveSetSchedule(problem, config, room_per_row(problem.data, config))
        if isinstance(problem.data, Dataset) and (data := self.shards.only.data).rows.is_dense:
            shape = data.n_threads, _USUAL_ACTIVE, problem.loss.is_smooth
            self.threads = ParallelEpoch(data, config, *shape)

    @property
    def stored(self) -> Stored:
        return Stored(self.shards.store, partial(_AsDense, None))

    def adopt(self, problem: Problem, curvature: float) -> float:
        self._schedule.adopt(problem)
        return super().adopt(problem, curvature)

    def start(self, weights: Floats | None) -> Started | None:
        """The duals start at zero."""
        if weights is None:
            return None
        weights = self.shards.basis.enter((point := self.problem.point(weights)).weights)
        return Started(weights, point.loss, np.zeros(weights.shape))

    def scale(self, factor: float) -> None:
        """They are still zero."""

    def run_epoch(self, params: EpochParams, progress: Progress) -> EpochStats:
        demand = self._schedule.demand(progress, self.primal.working.itemsize)
        if demand.is_due:
            self._undo_completion()
        stats = self._on_shards(partial(_update, demand), params)
        return stats if self._schedule.completed_gap is None else stats._replace(outside=0.0)

    def successor(self, stats: EpochStats, excess: float, curvature: float) -> DualState:
        if not self._schedule.prefers_dense(stats.n_active, self.primal.working.itemsize):
            return self
        self._undo_completion()
        self.shards.change(_write_out)
        return DenseDuals(self.problem, self.primal, self.shards, self.config)

    def lower_bound(self, upper: float, inside: float, excess: float) -> float:
        if self.problem.loss.has_probabilities:
            weights = padded_copy(self.shards.basis.leave(self.primal.weights), np.float64)
            bound = self._measure(Stored(self.shards.store, partial(_AsDense, weights)))
            self._schedule.record_completion(abs(upper - bound), upper, inside)
        elif upper - (bound := super().lower_bound(upper, inside, excess)) > 3 * excess:
            self._schedule.distrust()
        return bound

    def wants_measurement(self, inside: float) -> bool:
        return self._schedule.wants_measurement(inside)

    def restart(self) -> None:
        self._schedule.distrust()

    def _widen_duals(self) -> None:
        self.shards.change(_widen)
        self._schedule.completed_gap = None

    def _undo_completion(self) -> None:
        """What made up for one sample's error would only add to the next one's."""
        if self._schedule.completed_gap is not None:
            self._measure()
            self._schedule.completed_gap = None


def _allocate(state: ShardState, dtype: np.dtype[np.floating]) -> None:
    _keep(state, _empty_sets(state.shard.data.rows.n_rows, 0, dtype))


def _widen(state: ShardState) -> None:
    state.duals = state.duals.astype(np.float64)


def _write_out(state: ShardState) -> None:
    duals = padded_zeros(len(state.places), state.shard.data.n_classes, state.duals.dtype)
    kernels.scatter(_sets_of(state), np.arange(len(duals)), 0, duals)
    state.duals = duals
    del state.places, state.classes, state.log_importance


def _update(demand: Demand, epoch: ShardEpoch) -> tuple[float, float] | None:
    return _ShardUpdate(epoch, demand).run() if epoch.state.shard.data.n_used else None


class _AsDense:
    """The duals, for reading as ``duals[rows, classes]``.

    With padded float64 ``weights``, sampled duals are completed by the softmax at those.
    """

    def __init__(self, weights: Floats | None, shard: Shard) -> None:
        self._sets, self._data, self._weights = _sets_of(ShardState(shard)), shard.data, weights

    def __getitem__(self, spans: tuple[Any, slice]) -> Floats:
        data, rows, classes = self._data, np.r_[spans[0]], range(self._data.n_classes)[spans[1]]
        if self._weights is None:
            block = np.zeros((len(rows), len(classes)), self._sets.duals.dtype)
            kernels.scatter(self._sets, rows, classes.start, block)
            return block
        block = padded_zeros(len(rows), data.n_classes, np.float64)
        data.rows.scores(spans[0], self._weights, block)
        kernels.complete(self._sets, rows, data.n_classes, block, np.empty(data.n_classes))
        return block[:, spans[1]]


class _ShardUpdate:
    def __init__(self, epoch: ShardEpoch, demand: Demand) -> None:
        self._epoch, self._demand, self._loss = epoch, demand, epoch.params.loss
        self._data = data = epoch.state.data
        self._fewest = min(self._loss.row_step.fewest_competitors + 1, data.n_classes - 1)
        weights, (by_feature, by_class) = epoch.working, epoch.params.step_sizes
        if data.rows.is_dense:
            weights = kernels.to_class_major(weights, data.rows, data.n_classes)
        self._context = kernels.new_context(
            self._loss, epoch.state.row_stats, by_class, data.rows.packed, by_feature, weights
        )

    def run(self) -> tuple[float, float]:
        """Returns the gap that a full epoch would remove, and the number of active entries."""
        data, demand, epoch, context = self._data, self._demand, self._epoch, self._context
        limit = min(max(demand.limit, 2 * self._fewest), data.n_classes - 1)
        if demand.is_due:
            capacity = max(min(demand.entries_per_row, limit + 1), self._fewest + 1)
            self._choose(self._sample()[0].depth(limit), limit, int(capacity * data.n_used))
        sets, steps = _sets_of(epoch.state), epoch.params.step_sizes[0]
        update = kernels.updater(self._loss, context.row_stats, sets, context.class_steps)
        for planned in epoch.rounds:
            epoch.threads.run(update, planned, steps, context.weights, data.rows.is_dense)
        if data.rows.is_dense:
            kernels.from_class_major(context.weights, epoch.working)
        sample, rows = self._sample()
        log_importance = np.full((len(rows), data.n_classes), -np.inf, np.float32)
        kernels.scatter(sets._replace(duals=sets.log_importance), rows, 0, log_importance)
        return sample.outside(log_importance) * data.total_weight, float(sets.places[:, 1].sum())

    def _scores(self, rows: Integers) -> Floats:
        data, weights = self._data, self._context.weights
        scores = padded_zeros(len(rows), data.n_classes, weights.dtype)
        if not data.rows.is_dense:
            kernels.score_chosen(data.rows.packed, rows, weights, scores)
            return scores
        used = data.rows.n_used_features
        features = data.rows.take(rows, weights.dtype.type)[:, :used]

        def score(span: slice) -> None:
            np.matmul(features, weights[span, :used].T, out=scores[:, span])

        map_spans(score, data.n_classes, features.size * data.n_classes // 8, data.n_threads)
        return scores

    def _sample(self) -> tuple[MarginSample | SoftmaxSample, Integers]:
        """A few rows, drawn by weight."""
        data = self._data
        size = min(max(data.n_used // 100, 64), max(_CELLS // data.n_classes, 200))
        totals = np.cumsum(data.row_weights)
        marks = (np.arange(size) + self._epoch.rng.random()) * (totals[-1] / size)
        rows = np.searchsorted(totals, marks).clip(max=len(totals) - 1)
        kind = SoftmaxSample if self._loss.has_probabilities else MarginSample
        scores = self._scores(rows)[:, : data.n_classes]
        return kind(self._loss, self._demand, scores, data.labels[rows]), rows

    def _choose(self, depth: float, limit: int, capacity: int) -> None:
        data, state = self._data, self._epoch.state
        old, dtype, least_kept = _sets_of(state), state.duals.dtype, self._demand.config.least_kept
        new, noise = _empty_sets(len(old.places), capacity, dtype), _noise(data.n_classes, dtype)
        draws = noise if self._loss.has_probabilities else noise[:0], state.shard.number
        rule = kernels.Rule(data.n_classes, depth, self._fewest, limit, *draws, least_kept)
        order = self._epoch.rng.permutation(np.flatnonzero(data.row_weights > 0))
        # Room is held back for the rows to come, so that the last ones are not starved.
        reserved = max(capacity // (2 * len(order)), self._fewest + 1)
        held = np.zeros(data.n_classes, dtype)
        size, filled = int(np.clip(_CELLS // data.n_classes, 64, 256)), 0
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            end = capacity - reserved * (len(order) - start - 1)
            filled = kernels.choose_and_step(
                self._context, rule, old, new, rows, self._scores(rows), held, filled, end, reserved
            )
        _keep(state, (new.places, *(entries[:filled] for entries in new[1:])))


@cache
def _noise(n_classes: int, dtype: np.dtype[np.floating]) -> Floats:
    """Exponential draws. A row meets the same ones each time, so that its sample changes little."""
    return np.random.default_rng(0).exponential(size=_NOISE_OFFSETS + n_classes).astype(dtype)


def _empty_sets(n_rows: int, capacity: int, dtype: np.dtype[np.floating]) -> kernels.State:
    places, classes = np.zeros((n_rows, 2), np.int64), np.empty(capacity, np.int32)
    return kernels.State(places, classes, np.empty(capacity, dtype), np.empty(capacity, np.float32))


def _keep(state: ShardState, sets: tuple[Any, ...]) -> None:
    state.places, state.classes, state.duals, state.log_importance = sets


def _sets_of(state: ShardState) -> kernels.State:
    arrays = state.places, state.classes, state.duals, state.log_importance
    return kernels.State(*map(np.asarray, arrays))
