"""What the dual solver keeps on each row, and the jobs that work on it where the rows are.

With several lanes, each sweeps its own rows against its own copy of the weights, as if every lane
made the same steps, and the copies are then averaged (CoCoA+). That is safe for any partition.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._data.base import Data, Lane, Shard, StateLostError, total
from manyclass._data.dataset import Dataset
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._solvers.dual import live, realignment
from manyclass._solvers.dual.crew import Crew
from manyclass._solvers.dual.frame import Frame
from manyclass._solvers.dual.live_sample import Demand
from manyclass._solvers.dual.notes import CURVATURE, GAP, LOSS, Visiting, new_notes, visiting_order
from manyclass._solvers.dual.sweep import sweep

_T = TypeVar("_T")

_USUAL_LIVE = 48


class Swept(NamedTuple):
    """Weighted sums over the rows."""

    loss: float
    row_gaps: float
    outside: float  # The part of the gap that a new choice of live classes would remove.
    bends: float  # Curvature times squared length.
    n_live: float  # Unweighted.


class Started(NamedTuple):
    """Weights in the working frame, their loss, and the slope of the duals that were set."""

    weights: Floats
    loss: float
    free: Floats  # The part that :meth:`RowState.shrink` scales.
    fixed: Floats | float = 0.0


@dataclass(frozen=True)
class Orders:
    """All that a sweep is told, beside the weights."""

    loss: Loss
    gains: tuple[Floats, Floats]
    visiting: Visiting
    seed: int
    demand: Demand
    settled: Floats  # The last proximal point.


class RowState:
    """The handle that the solver holds. Any method may raise :class:`StateLostError`."""

    def __init__(
        self, data: Data, frame: Frame, dtype: type, *, is_sparse: bool, is_smooth: bool
    ) -> None:
        self.data, self.frame, self.is_sparse, self._is_smooth = data, frame, is_sparse, is_smooth
        self._store, self._stamp = data.new_store(), 0
        self._timing, self._loss = realignment.Timing(), 0.0
        self._averaged: Floats = np.zeros(0)  # The working weights after the last sweep.
        self._crew: Crew | None = None
        self._rotate(dtype)
        self._allocate(dtype)
        self._crew = self._new_crew()

    @property
    def least_pull(self) -> float:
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

        Returns the working features' energies, and the sum of curvature times squared length.
        """
        self.data, self._timing = data, realignment.Timing()
        found = self._change(_adopt, curvature)
        self._energies = found[:-1]
        return self._energies, float(found[-1])

    def start(self, problem: Problem, weights: Floats | None) -> Started | None:
        """Take the gradients at ``weights`` as duals. Live duals start at zero."""
        if weights is None:
            return None
        point, plane = problem.tangent(weights, None if self.is_sparse else self.duals)
        slope = self.frame.enter(plane.slope) * (not self.is_sparse)
        return Started(self.frame.enter(point.weights), point.loss, slope)

    def shrink(self, factor: float) -> None:
        if not self.is_sparse:
            self._change(_shrink, factor)

    def measure_lengths(self, inverse_shape: Floats, added: float) -> float:
        """Keep each row's squared length in this metric. Returns the sum of the rows' loads."""
        if self._crew:
            inverse_shape = self._crew.inflated(inverse_shape, self._energies)
        return float(self._change(_measure_lengths, inverse_shape, added))

    def widen(self) -> None:
        self._rotate(np.float64)
        self._change(_widen)

    def restart(self) -> None:
        """Go on with more care."""

    def hosted(self, working: Floats) -> Floats:
        """The working weights, where a sweep wants them."""
        return self._crew.hosted(working) if self._crew else working

    def make_dense(self) -> None:
        self._change(_make_dense)
        self.is_sparse = False
        self._crew = self._new_crew()

    def sweep(self, orders: Orders, working: Floats) -> Swept:
        """``working`` changes in place."""
        if self._timing.is_due:
            self._realign(orders, working)
        self._stamp += 1
        n_lanes = self.data.n_lanes
        job = partial(
            _sweep_lane, orders, working, n_lanes, self._crew, self._stamp, _address(working)
        )
        moved, sums = zip(*self.data.run(job, self._store), strict=True)
        if len(moved) != n_lanes:
            raise StateLostError("The number of workers has changed.")
        if moved[0] is not working:
            working[:] = sum(moved) / n_lanes
        swept = Swept(*np.sum(sums, axis=0).tolist())
        if n_lanes > 1 and orders.loss.is_smooth and not self.is_sparse:
            self._timing.observe(swept.row_gaps)
            self._averaged, self._loss = working[:, : self.data.n_classes].copy(), swept.loss
        return swept

    def _rotate(self, dtype: type) -> None:
        self._change(_rotate, self.frame, dtype)
        if self._crew and self.frame.axes is not None:
            self._crew.packed = self._working.rows.packed

    def _allocate(self, dtype: type) -> None:
        self._change(_allocate, dtype, self.is_sparse)

    def _new_crew(self) -> Crew | None:
        """Only rows that stay in memory are dealt to threads."""
        if not isinstance(self.data, Dataset) or (
            self.is_sparse and not self._working.rows.is_dense
        ):
            return None
        n_met = _USUAL_LIVE if self.is_sparse else self.data.n_classes
        return Crew(self._working, self.data.n_threads, n_met, is_smooth=self._is_smooth)

    @property
    def _working(self) -> Dataset:
        """Rows in memory, in the working frame."""
        assert isinstance(self.data, Dataset)
        return Frame.view(self.data, self._store.get("rotated"))

    def _realign(self, orders: Orders, working: Floats) -> None:
        n_classes, (by_feature, by_class) = self.data.n_classes, orders.gains
        if 2 * working[0].nbytes > self.data.room_per_row:  # The moves are as large as the duals.
            return
        offer = self._change(_offer, orders.loss, self._averaged)
        push = offer.push[:, :n_classes]
        response = by_feature[:, None] * push * by_class[:n_classes]
        top = realignment.top_jolt(self._loss, self.data.n_used / n_classes / self.data.n_lanes)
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
    return shard.kept["duals"] if "duals" in shard.kept else live.AsDense(shard, weights)


def _working(shard: Shard) -> Dataset:
    return Frame.view(shard.data, shard.kept.get("rotated"))


def _rotate(shard: Shard, frame: Frame, dtype: type) -> None:
    if frame.axes is not None:
        shard.kept["rotated"] = frame.rotated(shard.data, dtype)


def _allocate(shard: Shard, dtype: type, is_sparse: bool) -> None:
    data, kept = shard.data, shard.kept
    if is_sparse:
        live.allocate(shard, dtype)
    else:
        kept["duals"] = padded_zeros(data.rows.n_rows, data.n_classes, dtype)


def _adopt(shard: Shard, curvature: float) -> Floats:
    data, kept = shard.data, shard.kept
    notes = new_notes(data)
    notes[:, CURVATURE] = curvature
    if "notes" in kept:
        was_used = kept["masses"] > 0
        notes[was_used, CURVATURE] = kept["notes"][was_used, CURVATURE]
    kept["notes"], kept["masses"] = notes, data.row_weights * data.rows.squared_norms
    return np.append(_working(shard).column_energies, kept["masses"] @ notes[:, CURVATURE])


def _shrink(shard: Shard, factor: float) -> None:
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
    return float(lengths @ (shard.kept["notes"][:, CURVATURE] + added))


def _widen(shard: Shard) -> None:
    kept = shard.kept
    if "duals" in kept:
        kept["duals"] = padded_copy(kept["duals"][:, : shard.data.n_classes], np.float64)
    else:
        live.widen(shard)


def _make_dense(shard: Shard) -> None:
    shard.kept["duals"] = live.release(shard)


def _address(array: Floats) -> tuple[int, int]:
    return os.getpid(), id(array)


def _sweep_lane(
    orders: Orders,
    working: Floats,
    n_lanes: int,
    crew: Crew | None,
    stamp: int,
    home: tuple[int, int],
    lane: Lane,
) -> tuple[Floats, Floats]:
    if n_lanes > 1 or _address(working) != home:  # What was sent may be shared, or unaligned.
        working = padded_copy(working, working.dtype)
    sums = np.zeros(len(Swept._fields))
    for place in np.random.default_rng(orders.seed).permutation(len(lane)):
        sums += _stamped(stamp, _sweep_shard, (orders, working, n_lanes, crew), lane[place]())
    return working, sums


def _sweep_shard(
    shard: Shard, orders: Orders, working: Floats, n_lanes: int, crew: Crew | None
) -> Swept:
    data, notes = _working(shard), shard.kept["notes"]
    rng = np.random.default_rng([orders.seed, shard.number])
    rule = orders.visiting._replace(stiffness=orders.visiting.stiffness * n_lanes)
    order_of = partial(visiting_order, shard.kept["lengths"], notes, rule)
    gains, class_gains = orders.gains[0] * n_lanes, orders.gains[1].copy()
    crew, outside, n_live = crew or Crew(data, 1, data.n_classes), 0.0, 0.0
    if "duals" in shard.kept:
        visit = partial(sweep, orders.loss, data.n_classes, notes, shard.kept["duals"], class_gains)
        for planned in crew.plan(order_of, rng):
            crew.run(visit, planned, gains, working)
    elif data.n_used:
        rows = live.LiveRows(shard._replace(data=data), orders.loss, (gains, class_gains), working)
        outside, n_live = rows.sweep(crew, crew.plan(order_of, rng), orders.demand, rng)
    sums = data.row_weights @ notes
    bends = float(shard.kept["masses"] @ notes[:, CURVATURE])
    return Swept(sums[LOSS], sums[GAP], outside, bends, n_live)
