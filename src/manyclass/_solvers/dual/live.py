"""Sparse dual state: each row keeps duals for its label and its few *live* rivals only.

The others are zero, which the dual allows, so a gap needs no change. An ordinary sweep solves the
problem in which each row meets its live classes alone, and costs nothing for the rest. A full sweep
scores every class, and picks the live ones afresh: those within some *depth* of the row's best
score (for a margin loss, of its label's). A sample of rows says how much loss comes from the other
classes, and so when a full sweep is due and how deep it must go.
"""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._data.base import Shard
from manyclass._losses.base import Loss, row_step_address
from manyclass._losses.summed_step import FAR_BELOW
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._solvers.dual import live_kernels as kernels

_NAMES = ("live_places", "live_classes", "live_duals")
_DEPTHS = [1.25 * 1.08**k for k in range(48)]
_FIRST_LIMIT, _GROWTH = 32, 4
_BATCH_CELLS = 2**21
_SAMPLE_CELLS = 2**22
_LONGEST_WAIT = 10  # A sample can miss the few rows that matter to a hinge.


@dataclass(frozen=True)
class Demand:
    """The first two are per unit of weight."""

    inside: float  # The gap of the problem on the live classes.
    allowance: float  # The loss that may be left to the others.
    entries_per_row: float  # What the memory allows, on average.
    is_urgent: bool  # A full sweep is wanted whatever the sample says.


def allocate(shard: Shard, dtype: type) -> None:
    empty = (np.zeros((shard.data.rows.n_rows, 2), np.int64), np.zeros(0, np.int32))
    shard.kept.update(zip(_NAMES, (*empty, np.zeros(0, dtype)), strict=True))
    shard.kept["live_course"] = np.array(
        [_FIRST_LIMIT, 0]
    )  # The next limit; sweeps since the last.


def widen(shard: Shard) -> None:
    shard.kept["live_duals"] = shard.kept["live_duals"].astype(np.float64)


def release(shard: Shard) -> Floats:
    """Give up the sparse state, and return its duals as a padded matrix."""
    state = _state_of(shard)
    duals = padded_zeros(len(state.places), shard.data.n_classes, state.duals.dtype)
    kernels.scatter(state, np.arange(len(duals)), duals)
    for name in _NAMES:
        del shard.kept[name]
    return duals


class AsDense:
    """The duals, for reading as ``duals[rows, classes]`` with two slices."""

    def __init__(self, shard: Shard) -> None:
        self._state, self._n_classes = _state_of(shard), shard.data.n_classes

    def __getitem__(self, spans: tuple[slice, slice]) -> Floats:
        rows = np.arange(*spans[0].indices(len(self._state.places)))
        block = np.zeros((len(rows), self._n_classes), self._state.duals.dtype)
        kernels.scatter(self._state, rows, block)
        return block[:, spans[1]]


class LiveRows:
    """One shard's sparse state, with the weights that its steps change in place."""

    def __init__(
        self, shard: Shard, loss: Loss, gains: tuple[Floats, Floats], working: Floats
    ) -> None:
        self._shard, self._data, self._loss, self._working = shard, shard.data, loss, working
        data, dtype = shard.data, working.dtype
        # A dense row meets a class in one run of memory only if the weights lie class by class.
        self._is_turned = data.rows.is_dense
        self._fewest = min(loss.row_step.fewest_rivals + 1, data.n_classes - 1)
        self._context = kernels.Context(
            row_step_address(loss, dtype),
            data.rows.packed,
            shard.kept["notes"],
            *gains,
            padded_copy(working[:, : data.n_classes].T, dtype) if self._is_turned else working,
            padded_zeros(2, data.rows.n_features * self._is_turned, dtype),
            padded_zeros(3, data.n_classes, dtype).reshape(-1),
        )

    def sweep(
        self, order: Integers, demand: Demand, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Returns an estimate of the loss that is left out, and the number of live entries."""
        data, course = self._data, self._shard.kept["live_course"]
        sample = _Sample(self, rng)
        outside = math.inf if demand.is_urgent else sample.outside(sample.live())
        course[1] += 1
        if outside > max(demand.inside, 1.5 * demand.allowance) or (
            course[1] > _LONGEST_WAIT and demand.inside < demand.allowance * 4
        ):
            limit = min(max(int(course[0]), 2 * self._fewest), data.n_classes - 1)
            capacity = max(min(demand.entries_per_row, limit + 1), self._fewest + 1)
            depth = sample.depth_for(demand.allowance, limit, 0.8 * demand.entries_per_row)
            self._choose(depth, limit, int(capacity * data.n_used), rng)
            course[:] = min(limit * _GROWTH, data.n_classes), 0
        kernels.sweep_live(self._context, _state_of(self._shard), order)
        if self._is_turned:
            self._working[:, : data.n_classes] = self._weights
        sample = _Sample(self, rng)
        n_live = float(self._shard.kept["live_places"][:, 1].sum())
        return sample.outside(sample.live()) * data.total_weight, n_live

    @property
    def _weights(self) -> Floats:
        """Features x classes, as they are now."""
        weights, (n_features, n_classes) = self._context.weights, self._data.weights_shape
        return weights[:, :n_features].T if self._is_turned else weights[:, :n_classes]

    def _scores(self, rows: Integers) -> Floats:
        data, dtype = self._data, self._working.dtype
        scores = padded_zeros(len(rows), data.n_classes, dtype)
        if self._is_turned:
            features = data.rows.take(rows, dtype.type)
            np.matmul(features, self._weights, out=scores[:, : data.n_classes])
        else:
            kernels.score_chosen(data.rows.packed, rows, self._working, scores)
        return scores

    def _choose(self, depth: float, limit: int, capacity: int, rng: np.random.Generator) -> None:
        data, old = self._data, _state_of(self._shard)
        new = kernels.State(
            np.zeros_like(old.places),
            np.empty(capacity, np.int32),
            np.empty(capacity, old.duals.dtype),
        )
        is_from_top = self._loss.has_probabilities
        least_kept = math.exp(-depth) * (1.0 if is_from_top else 1e-3)
        rule = kernels.Rule(data.n_classes, is_from_top, depth, least_kept, self._fewest, limit)
        order = rng.permutation(np.flatnonzero(data.row_weights > 0))
        # Room is held back for the rows to come, so that the last ones are not starved.
        reserved = max(capacity // (2 * len(order)), self._fewest + 1)
        held = np.zeros(data.n_classes, old.duals.dtype)
        size, filled = int(np.clip(_BATCH_CELLS // data.n_classes, 64, 256)), 0
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            end = capacity - reserved * (len(order) - start - 1)
            filled = kernels.choose_and_step(
                self._context, rule, old, new, rows, self._scores(rows), held, filled, end, reserved
            )
        arrays = (new.places, new.classes[:filled], new.duals[:filled])
        self._shard.kept.update(zip(_NAMES, arrays, strict=True))


class _Sample:
    """Every class's score on a few rows, drawn by weight."""

    def __init__(self, owner: LiveRows, rng: np.random.Generator) -> None:
        self._owner, data = owner, owner._data
        size = min(max(data.n_used // 50, 64), max(_SAMPLE_CELLS // data.n_classes, 128), 1024)
        totals = np.cumsum(data.row_weights)
        marks = (np.arange(size) + rng.random()) * (totals[-1] / size)
        self._rows = np.searchsorted(totals, marks).clip(max=len(totals) - 1)
        self._labels, self._scores = data.labels[self._rows], owner._scores(self._rows)
        self._whole = self._mean_loss(self._scores)

    def live(self) -> Array:
        marks = np.zeros_like(self._scores)
        state = _state_of(self._owner._shard)
        kernels.mark(state, self._rows, marks)
        return marks > 0

    def outside(self, is_live: Array) -> float:
        """The mean loss that the other classes add."""
        is_live[np.arange(len(is_live)), self._labels] = True
        return max(self._whole - self._mean_loss(np.where(is_live, self._scores, FAR_BELOW)), 0.0)

    def depth_for(self, allowance: float, limit: int, most_entries: float) -> float:
        """The least that leaves no more than ``allowance`` out, as far as the memory goes."""
        scores = self._scores[:, : self._owner._data.n_classes]
        own = scores[np.arange(len(scores)), self._labels]
        reference = scores.max(axis=1) if self._owner._loss.has_probabilities else own
        behind = reference[:, None] - self._scores
        behind[:, scores.shape[1] :] = np.inf

        def is_too_many(depth: float) -> bool:
            return bool(np.minimum((behind <= depth).sum(axis=1), limit).mean() > most_entries)

        place = bisect.bisect_left(
            _DEPTHS, True, key=lambda depth: self.outside(behind <= depth) <= allowance
        )
        place = min(place, len(_DEPTHS) - 1)
        if is_too_many(_DEPTHS[place]):
            place = max(bisect.bisect_left(_DEPTHS, True, hi=place, key=is_too_many) - 1, 0)
        return _DEPTHS[place]

    def _mean_loss(self, scores: Floats) -> float:
        block, n_classes = padded_copy(scores, np.float64), self._owner._data.n_classes
        return float(self._owner._loss.values(block, self._labels, n_classes).mean())


def _state_of(shard: Shard) -> kernels.State:
    return kernels.State(*(np.asarray(shard.kept[name]) for name in _NAMES))
