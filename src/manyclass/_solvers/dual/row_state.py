"""What the dual solver keeps on each row, and the jobs that work on it where the rows are.

With several partitions, each updates its own rows against its own copy of the weights, as if every
partition made the same steps, and the copies are then averaged (CoCoA+). That is safe for any
partition.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Data, Partition, Shard, StateLostError, total
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual import active_set, realignment
from manyclass._solvers.dual.active_sample import Demand
from manyclass._solvers.dual.basis import Basis
from manyclass._solvers.dual.epoch import run_epoch
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch
from manyclass._solvers.dual.row_stats import (
    CURVATURE,
    GAP,
    LOSS,
    UpdateRule,
    new_row_stats,
    update_order,
)

_T = TypeVar("_T")

_USUAL_ACTIVE = 48


class EpochStats(NamedTuple):
    """Weighted sums over the rows."""

    loss: float
    row_gaps: float
    outside: float  # The part of the gap that a new choice of active classes would remove.
    curvature_sum: float  # Curvature times squared length.
    n_active: float  # Unweighted.


class Started(NamedTuple):
    """Weights in the working basis, their loss, and the gradient of the duals that were set."""

    weights: Floats
    loss: float
    free: Floats  # The part that :meth:`RowState.scale_duals` scales.
    fixed: Floats | float = 0.0


@dataclass(frozen=True)
class EpochParams:
    """All that an epoch is told, beside the weights."""

    loss: Loss
    step_sizes: tuple[Floats, Floats]
    update_rule: UpdateRule
    seed: int
    demand: Demand
    settled: Floats  # The last proximal point.


class RowState:
    """The handle that the solver holds. Any method may raise :class:`StateLostError`."""

    def __init__(
        self, data: Data, basis: Basis, dtype: type, *, is_sparse: bool, is_smooth: bool
    ) -> None:
        self.data, self.basis, self.is_sparse, self._is_smooth = data, basis, is_sparse, is_smooth
        self._store, self._stamp = data.new_store(), 0
        self._timing, self._loss = realignment.Timing(), 0.0
        self._averaged: Floats = np.zeros(0)  # The working weights after the last epoch.
        self._threads: ParallelEpoch | None = None
        self._rotate(dtype)
        self._allocate(dtype)
        self._threads = self._new_threads()

    @property
    def least_prox_weight(self) -> float:
        """See :func:`schedule.fit_metric`."""
        return 0.0

    @property
    def duals(self) -> Stored:
        return Stored(self._store, _open_duals)

    def completed_duals(self, weights: Floats) -> Stored:
        """Sampled duals, with every class that they stand for as it is at ``weights``."""
        return Stored(self._store, partial(_open_duals, weights=padded_copy(weights, np.float64)))

    def adopt(self, data: Data, curvature: float) -> tuple[Floats, float]:
        """Take the weights of the same rows; those new to the fit get this curvature.

        Returns the working features' squared norms, and the sum of curvature times squared length.
        """
        self.data, self._timing = data, realignment.Timing()
        found = self._change(_adopt, curvature)
        self._column_squares = found[:-1]
        return self._column_squares, float(found[-1])

    def start(self, problem: Problem, weights: Floats | None) -> Started | None:
        """Take the gradients at ``weights`` as duals. Active duals start at zero."""
        if weights is None:
            return None
        point, minorant = problem.tangent(weights, None if self.is_sparse else self.duals)
        gradient = self.basis.enter(minorant.gradient) * (not self.is_sparse)
        return Started(self.basis.enter(point.weights), point.loss, gradient)

    def scale_duals(self, factor: float) -> None:
        if not self.is_sparse:
            self._change(_scale_duals, factor)

    def measure_lengths(self, inverse_shape: Floats, added: float) -> float:
        """Keep each row's squared length in this metric. Returns the sum of the rows' loads."""
        if self._threads:
            inverse_shape = self._threads.scaled(inverse_shape, self._column_squares)
        return float(self._change(_measure_lengths, inverse_shape, added))

    def widen(self) -> None:
        self._rotate(np.float64)
        self._change(_widen)

    def restart(self) -> None:
        """Go on with more care."""

    def hosted(self, working: Floats) -> Floats:
        """The working weights, where an epoch wants them."""
        return self._threads.hosted(working) if self._threads else working

    def make_dense(self) -> None:
        self._change(_make_dense)
        self.is_sparse = False
        self._threads = self._new_threads()

    def run_epoch(self, params: EpochParams, working: Floats) -> EpochStats:
        """``working`` changes in place."""
        if self._timing.is_due:
            self._realign(params, working)
        self._stamp += 1
        n_partitions = self.data.n_partitions
        job = partial(
            _partition_epoch,
            params,
            working,
            n_partitions,
            self._threads,
            self._stamp,
            _address(working),
        )
        moved, sums = zip(*self.data.run(job, self._store), strict=True)
        if len(moved) != n_partitions:
            raise StateLostError("The number of workers has changed.")
        if moved[0] is not working:
            working[:] = sum(moved) / n_partitions
        stats = EpochStats(*np.sum(sums, axis=0).tolist())
        if n_partitions > 1 and params.loss.is_smooth and not self.is_sparse:
            self._timing.observe(stats.row_gaps)
            self._averaged, self._loss = working[:, : self.data.n_classes].copy(), stats.loss
        return stats

    def _rotate(self, dtype: type) -> None:
        self._change(_rotate, self.basis, dtype)
        if self._threads and self.basis.axes is not None:
            self._threads.packed = self._working.rows.packed

    def _allocate(self, dtype: type) -> None:
        self._change(_allocate, dtype, self.is_sparse)

    def _new_threads(self) -> ParallelEpoch | None:
        """Only rows that stay in memory are dealt to threads."""
        if not isinstance(self.data, Dataset) or (
            self.is_sparse and not self._working.rows.is_dense
        ):
            return None
        n_met = _USUAL_ACTIVE if self.is_sparse else self.data.n_classes
        return ParallelEpoch(self._working, self.data.n_threads, n_met, is_smooth=self._is_smooth)

    @property
    def _working(self) -> Dataset:
        """Rows in memory, in the working basis."""
        assert isinstance(self.data, Dataset)
        return Basis.view(self.data, self._store.get("rotated"))

    def _realign(self, params: EpochParams, working: Floats) -> None:
        n_classes, (by_feature, by_class) = self.data.n_classes, params.step_sizes
        if 2 * working[0].nbytes > self.data.room_per_row:  # The moves are as large as the duals.
            return
        offer = self._change(_offer, params.loss, self._averaged)
        push = offer.push[:, :n_classes]
        response = by_feature[:, None] * push * by_class[:n_classes]
        top = realignment.residual_limit(
            self._loss, self.data.n_used / n_classes / self.data.n_partitions
        )
        share = self._timing.share(offer.gap, float(np.vdot(push, response)) / 2, top)
        self._change(_move, share)
        if share:
            working[:, :n_classes] += share * response

    def _change(self, task: Callable[..., _T], *arguments: Any) -> Any:
        self._stamp += 1
        return total(self.data, partial(_stamped, self._stamp, task, arguments), self._store)


def _stamped(stamp: int, task: Callable[..., _T], arguments: Any, shard: Shard) -> _T | float:
    """Each change counts, so one that is missed, cut short or made twice is noticed."""
    if stamp > 1 and int(shard.kept.get("stamp", np.zeros(1))[0]) != stamp - 1:
        raise StateLostError(f"Shard {shard.number} has lost the solver's state.")
    shard.kept["stamp"] = np.zeros(1, np.int64)
    found = task(shard, *arguments)
    shard.kept["stamp"] = np.array([stamp])
    return 0.0 if found is None else found


def _open_duals(shard: Shard, weights: Floats | None = None) -> Any:
    if not shard.kept.get("stamp", np.zeros(1))[0]:
        raise StateLostError(f"Shard {shard.number} has lost the solver's state.")
    return shard.kept["duals"] if "duals" in shard.kept else active_set.AsDense(shard, weights)


def _working(shard: Shard) -> Dataset:
    return Basis.view(shard.data, shard.kept.get("rotated"))


def _rotate(shard: Shard, basis: Basis, dtype: type) -> None:
    if basis.axes is not None:
        shard.kept["rotated"] = basis.rotated(shard.data, dtype)


def _allocate(shard: Shard, dtype: type, is_sparse: bool) -> None:
    data, kept = shard.data, shard.kept
    if is_sparse:
        active_set.allocate(shard, dtype)
    else:
        kept["duals"] = padded_zeros(data.rows.n_rows, data.n_classes, dtype)


def _adopt(shard: Shard, curvature: float) -> Floats:
    data, kept = shard.data, shard.kept
    row_stats = new_row_stats(data)
    row_stats[:, CURVATURE] = curvature
    if "row_stats" in kept:
        was_used = kept["masses"] > 0
        row_stats[was_used, CURVATURE] = kept["row_stats"][was_used, CURVATURE]
    kept["row_stats"], kept["masses"] = row_stats, data.row_weights * data.rows.squared_norms
    return np.append(_working(shard).squared_column_norms, kept["masses"] @ row_stats[:, CURVATURE])


def _scale_duals(shard: Shard, factor: float) -> None:
    duals = shard.kept["duals"]
    duals[shard.data.row_weights == 0] = 0
    duals *= factor


def _offer(shard: Shard, loss: Loss, weights: Floats) -> realignment.Offer:
    duals = shard.kept["duals"]
    shard.kept["moves"] = moves = np.zeros_like(duals)
    return realignment.offer(_working(shard), loss, padded_copy(weights, np.float64), duals, moves)


def _move(shard: Shard, share: float) -> None:
    moves = shard.kept.pop("moves")
    if share:
        moves *= share
        shard.kept["duals"] += moves


def _measure_lengths(shard: Shard, inverse_shape: Floats, added: float) -> float:
    data = _working(shard)
    lengths = data.row_weights * data.rows.row_squares(inverse_shape, data.n_threads)
    shard.kept["lengths"] = lengths
    return float(lengths @ (shard.kept["row_stats"][:, CURVATURE] + added))


def _widen(shard: Shard) -> None:
    kept = shard.kept
    if "duals" in kept:
        kept["duals"] = padded_copy(kept["duals"][:, : shard.data.n_classes], np.float64)
    else:
        active_set.widen(shard)


def _make_dense(shard: Shard) -> None:
    shard.kept["duals"] = active_set.release(shard)


def _address(array: Floats) -> tuple[int, int]:
    return os.getpid(), id(array)


def _partition_epoch(
    params: EpochParams,
    working: Floats,
    n_partitions: int,
    threads: ParallelEpoch | None,
    stamp: int,
    home: tuple[int, int],
    partition: Partition,
) -> tuple[Floats, Floats]:
    if n_partitions > 1 or _address(working) != home:  # What was sent may be shared, or unaligned.
        working = padded_copy(working, working.dtype)
    sums = np.zeros(len(EpochStats._fields))
    for place in np.random.default_rng(params.seed).permutation(len(partition)):
        sums += _stamped(
            stamp, _shard_epoch, (params, working, n_partitions, threads), partition[place]()
        )
    return working, sums


def _shard_epoch(
    shard: Shard,
    params: EpochParams,
    working: Floats,
    n_partitions: int,
    threads: ParallelEpoch | None,
) -> EpochStats:
    data, row_stats = _working(shard), shard.kept["row_stats"]
    rng = np.random.default_rng([params.seed, shard.number])
    rule = params.update_rule._replace(q_ii=params.update_rule.q_ii * n_partitions)
    order_of = partial(update_order, shard.kept["lengths"], row_stats, rule)
    step_sizes, class_steps = params.step_sizes[0] * n_partitions, params.step_sizes[1].copy()
    threads, outside, n_active = threads or ParallelEpoch(data, 1, data.n_classes), 0.0, 0.0
    if "duals" in shard.kept:
        update_rows = partial(
            run_epoch, params.loss, data.n_classes, row_stats, shard.kept["duals"], class_steps
        )
        for planned in threads.plan(order_of, rng):
            threads.run(update_rows, planned, step_sizes, working)
    elif data.n_used:
        rows = active_set.ActiveSets(
            shard._replace(data=data), params.loss, (step_sizes, class_steps), working
        )
        outside, n_active = rows.run_epoch(threads, threads.plan(order_of, rng), params.demand, rng)
    sums = data.row_weights @ row_stats
    curvature_sum = float(shard.kept["masses"] @ row_stats[:, CURVATURE])
    return EpochStats(sums[LOSS], sums[GAP], outside, curvature_sum, n_active)
