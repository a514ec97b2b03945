"""What a run asks of its duals, whatever their form, and what the forms share.

With several partitions, each updates its own rows against its own copy of the weights, as if all
made the same steps, and the copies are then averaged: CoCoA+ (Ma et al., 2015).
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._core.memory import fits_in_memory
from manyclass._data.base import Partition, StateLostError
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_copy
from manyclass._objective.class_blocks import bound_by_class_blocks, suits_class_blocks
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.extra_updates import extra_updates
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch, Round
from manyclass._solvers.dual.proximal import PrimalState
from manyclass._solvers.dual.row_stats import CURVATURE, GAP, LOSS, UpdateRule, update_order
from manyclass._solvers.dual.shard_state import ShardState, ShardStates, stamped


class EpochParams(NamedTuple):
    """All that a shard is told about an epoch, beside the weights."""

    loss: Loss
    step_sizes: tuple[Floats, Floats]  # By feature, and by class (padded).
    rule: UpdateRule
    seed: int
    config: DualConfig


class EpochStats(NamedTuple):
    """Weighted sums over the rows."""

    loss: float
    row_gaps: float
    curvature_sum: float  # Curvature times squared length.
    outside: float = 0.0  # The part of the gap that a new choice of active classes would remove.
    n_active: float = 0.0  # Unweighted.


class Progress(NamedTuple):
    tol: float
    value: float  # Of the objective.
    inside: float  # The part of the gap that ordinary epochs remove.
    outside: float
    ridge: float


class Started(NamedTuple):
    """Weights in the working basis, their loss, and the gradient of the duals that were set."""

    weights: Floats
    loss: float
    free: Floats  # The part that :meth:`DualState.scale` scales.
    fixed: Floats | float = 0.0


class ShardEpoch(NamedTuple):
    """One shard's part of an epoch. ``working`` changes in place."""

    state: ShardState
    params: EpochParams
    working: Floats
    threads: ParallelEpoch
    rounds: list[Round]
    rng: np.random.Generator


@dataclass(eq=False)
class DualState(ABC):
    """The rows' duals. Any method may raise :class:`StateLostError`."""

    wants_dense_rows = True  # From those, a few classes are far quicker to reach.
    weights_factor = 1  # On the memory that the weights take.
    has_fallback = False  # Whether another form may get further once this one has stalled.

    problem: Problem
    primal: PrimalState
    shards: ShardStates
    config: DualConfig
    threads: ParallelEpoch | None = None  # Only rows in memory are dealt to threads.
    _was_measured: bool = False

    @abstractmethod
    def __post_init__(self) -> None:
        """Allocate the duals, at zero."""

    @property
    @abstractmethod
    def stored(self) -> Stored:
        """The duals, as the objective reads them."""

    @property
    def least_rho(self) -> float:
        """See :meth:`MomentumSchedule.fit_metric`."""
        return 0.0

    @abstractmethod
    def start(self, weights: Floats | None) -> Started | None:
        """Set duals that suit ``weights``, unless the run is to begin at zero."""

    @abstractmethod
    def scale(self, factor: float) -> None: ...

    @abstractmethod
    def run_epoch(self, params: EpochParams, progress: Progress) -> EpochStats:
        """Update the rows, and with them the working weights."""

    def adopt(self, problem: Problem, curvature: float) -> float:
        """Turn to a problem on the same rows; those new to the fit get this curvature.

        Returns the sum of curvature times squared length.
        """
        self.problem, self._was_measured = problem, False
        return self.shards.adopt(problem.data, curvature)

    def successor(self, stats: EpochStats, excess: float, curvature: float) -> "DualState":
        """These duals, in the form that the next epoch had best use."""
        return self

    def lower_bound(self, upper: float, inside: float, excess: float) -> float:
        """It is told the measured objective, and the gap as the last epoch estimated it."""
        # A fit's first measurement is usually its last, and then adopting the gradient is wasted.
        is_first, self._was_measured = not self._was_measured, True
        return self._measure(may_skip=is_first)

    def wants_measurement(self, inside: float) -> bool:
        return False

    def restart(self) -> None:  # noqa: B027
        """Go on with more care."""

    def widen(self) -> None:
        """Go on in float64, if not there yet."""
        if self.primal.working.dtype != np.float64:
            self.shards.rotate(np.float64)
            if self.threads:
                self.threads.packed = self.shards.only.data.rows.packed
            self._widen_duals()
            self.primal.widen()
            self._measure()

    def measure_lengths(self, inverse_shape: Floats, added: float) -> float:
        """Keep each row's squared length in this metric. Returns the sum of the rows' loads."""
        if self.threads:
            inverse_shape = self.threads.scaled(inverse_shape, self.shards.column_squares)
        return float(self.shards.change(_measure_lengths, inverse_shape, added))

    @abstractmethod
    def _widen_duals(self) -> None: ...

    def _measure(self, completed: Stored | None = None, *, may_skip: bool = False) -> float:
        """The duals' bound. The weights adopt their gradient, which rids them of rounding."""
        problem, shards = self.problem, self.shards
        shards.measured = None
        if not completed and self._sums_by_class_block():
            receive = None if may_skip else self.primal.synchronise
            return bound_by_class_blocks(problem, self.stored, receive)
        shift = shards.basis.leave(self.primal.shift)
        minorant = problem.minorant(completed or self.stored, shift)
        bound, shards.measured = problem.lower_bound(minorant), minorant.gradient
        if problem.loss.sums_to_zero:
            shards.measured -= shift[:, None]
        return bound

    def _sums_by_class_block(self) -> bool:
        if self.shards.basis.axes is not None or not suits_class_blocks(self.problem):
            return False
        size, config = self.primal.working.size, self.config
        is_short = not fits_in_memory(8 * size * self.problem.data.n_parts / config.blocked_share)
        return is_short or size >= config.least_blocked_weights

    def _working(self) -> Floats:
        """The working weights, ready for an epoch."""
        primal, shards = self.primal, self.shards
        if shards.measured is not None:
            primal.synchronise(shards.basis.enter(shards.measured))
            shards.measured = None
        primal.working = self.threads.hosted(primal.working) if self.threads else primal.working
        return primal.working

    def _on_shards(self, task: Callable[[ShardEpoch], Any], params: EpochParams) -> EpochStats:
        """Run ``task`` on every shard. It may return the last two of the statistics."""
        shards, working, n_partitions = self.shards, self._working(), self.shards.data.n_partitions
        (by_feature, by_class), rule = params.step_sizes, params.rule
        params = params._replace(
            step_sizes=(by_feature * n_partitions, by_class),
            rule=rule._replace(q_ii=rule.q_ii * n_partitions),
        )
        shards.stamp += 1
        home = _address(working) if n_partitions == 1 else None
        job = partial(_partition_epoch, task, params, working, self.threads, shards.stamp, home)
        moved, sums = zip(*shards.data.run(job, shards.store), strict=True)
        if len(moved) != n_partitions:
            raise StateLostError("The number of workers has changed.")
        if moved[0] is not working:
            working[:] = sum(moved) / n_partitions
        return EpochStats(*np.sum(sums, axis=0).tolist())


def _measure_lengths(state: ShardState, inverse_shape: Floats, added: float) -> float:
    data = state.data
    lengths = data.row_weights * data.rows.row_squares(inverse_shape, data.n_threads)
    state.lengths = lengths
    return float(lengths @ (state.row_stats[:, CURVATURE] + added))


def _address(array: Floats) -> tuple[int, int]:
    return os.getpid(), id(array)


def _partition_epoch(
    task: Callable[[ShardEpoch], Any],
    params: EpochParams,
    working: Floats,
    threads: ParallelEpoch | None,
    stamp: int,
    home: tuple[int, int] | None,
    partition: Partition,
) -> tuple[Floats, Floats]:
    if _address(working) != home:  # What was sent may be shared, read-only or unaligned.
        working = padded_copy(working, working.dtype)
    params = params._replace(step_sizes=(params.step_sizes[0].copy(), params.step_sizes[1].copy()))

    def shard_epoch(state: ShardState) -> EpochStats:
        data, row_stats = state.data, state.row_stats
        rng = np.random.default_rng([params.seed, state.shard.number])
        own = threads or ParallelEpoch(data, params.config, 1, data.n_classes)
        extras = extra_updates(state.urgencies, row_stats, params.rule, params.config)
        rounds = own.plan(partial(update_order, state.lengths, extras, row_stats, params.rule), rng)
        rest = task(ShardEpoch(state, params, working, own, rounds, rng)) or ()
        sums, curvatures = data.row_weights @ row_stats, row_stats[:, CURVATURE]
        return EpochStats(sums[LOSS], sums[GAP], float(state.masses @ curvatures), *rest)

    sums = np.zeros(len(EpochStats._fields))
    for place in np.random.default_rng(params.seed).permutation(len(partition)):
        sums += stamped(stamp, shard_epoch, (), partition[place]())
    return working, sums
