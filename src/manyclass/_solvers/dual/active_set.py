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

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.base import Shard
from manyclass._losses.base import Loss
from manyclass._numerics.simd import padded_zeros
from manyclass._numerics.threads import map_spans
from manyclass._solvers.dual import active_kernels as kernels
from manyclass._solvers.dual.active_choice import Rule, choose_and_step
from manyclass._solvers.dual.active_sample import Demand, MarginSample, SoftmaxSample
from manyclass._solvers.dual.parallel_epoch import ParallelEpoch, Round

_NAMES = ("active_places", "active_classes", "active_duals", "active_log_importance")
_BATCH_CELLS = 2**21
_SAMPLE_CELLS = 2**21
_NOISE_OFFSETS = 2**18  # Rows read the table of random numbers from this many different places.


def allocate(shard: Shard, dtype: type) -> None:
    empty = _empty_state(shard.data.rows.n_rows, 0, np.dtype(dtype))
    shard.kept.update(zip(_NAMES, empty, strict=True))


def widen(shard: Shard) -> None:
    shard.kept["active_duals"] = shard.kept["active_duals"].astype(np.float64)


def release(shard: Shard) -> Floats:
    """Give up the sparse state, and return its duals as a padded matrix."""
    state = _state_of(shard)
    duals = padded_zeros(len(state.places), shard.data.n_classes, state.duals.dtype)
    kernels.scatter(state, np.arange(len(duals)), duals)
    for name in _NAMES:
        del shard.kept[name]
    return duals


class AsDense:
    """The duals, for reading as ``duals[rows, classes]`` with two slices.

    With padded float64 ``weights``, sampled duals are completed by the softmax at those.
    """

    def __init__(self, shard: Shard, weights: Floats | None) -> None:
        self._state, self._data, self._weights = _state_of(shard), shard.data, weights

    def __getitem__(self, spans: tuple[slice, slice]) -> Floats:
        data, rows = self._data, np.arange(spans[0].start, spans[0].stop)
        if self._weights is None:
            block = padded_zeros(len(rows), data.n_classes, self._state.duals.dtype)
            kernels.scatter(self._state, rows, block)
        else:
            block = padded_zeros(len(rows), data.n_classes, np.float64)
            data.rows.scores(spans[0], self._weights, block)
            kernels.complete(self._state, rows, data.n_classes, block, np.empty(data.n_classes))
        return block[:, spans[1]]


class ActiveSets:
    """One shard's sparse state, with the weights that its steps change in place."""

    def __init__(
        self, shard: Shard, loss: Loss, step_sizes: tuple[Floats, Floats], working: Floats
    ) -> None:
        self._shard, self._data, self._loss, self._working = shard, shard.data, loss, working
        self._step_sizes = step_sizes[0]
        data, self._is_class_major = shard.data, shard.data.rows.is_dense
        self._fewest = min(loss.row_step.fewest_competitors + 1, data.n_classes - 1)
        weights = (
            kernels.to_class_major(working, data.rows, data.n_classes)
            if self._is_class_major
            else working
        )
        self._context = kernels.new_context(
            loss, shard.kept["row_stats"], step_sizes[1], data.rows.packed, step_sizes[0], weights
        )

    def run_epoch(
        self, threads: ParallelEpoch, rounds: list[Round], demand: Demand, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Returns the gap that a full epoch would remove, and the number of active entries."""
        data = self._data
        limit = min(max(demand.limit, 2 * self._fewest), data.n_classes - 1)
        if demand.is_due:
            capacity = max(min(demand.entries_per_row, limit + 1), self._fewest + 1)
            depth = self._sample(demand, rng)[0].depth(limit)
            self._choose(depth, limit, int(capacity * data.n_used), rng)
        state, context = _state_of(self._shard), self._context
        update_rows = partial(
            kernels.update_rows, self._loss, context.row_stats, state, context.class_steps
        )
        for planned in rounds:
            threads.run(
                update_rows,
                planned,
                self._step_sizes,
                context.weights,
                is_class_major=self._is_class_major,
            )
        if self._is_class_major:
            kernels.from_class_major(self._context.weights, self._working)
        sample, rows = self._sample(demand, rng)
        log_importance = np.full((len(rows), data.n_classes), -np.inf, np.float32)
        kernels.scatter(state._replace(duals=state.log_importance), rows, log_importance)
        return sample.outside(log_importance) * data.total_weight, float(state.places[:, 1].sum())

    def _scores(self, rows: Integers) -> Floats:
        data, dtype = self._data, self._working.dtype
        scores = padded_zeros(len(rows), data.n_classes, dtype)
        if self._is_class_major:
            used = np.s_[:, : data.rows.n_used_features]
            features = data.rows.take(rows, dtype.type)[used]
            weights = self._context.weights[used]

            def score(span: slice) -> None:
                np.matmul(features, weights[span].T, out=scores[:, span])

            map_spans(score, data.n_classes, features.size * data.n_classes // 8, data.n_threads)
        else:
            kernels.score_chosen(data.rows.packed, rows, self._working, scores)
        return scores

    def _sample(
        self, demand: Demand, rng: np.random.Generator
    ) -> tuple[MarginSample | SoftmaxSample, Integers]:
        """A few rows, drawn by weight."""
        data = self._data
        size = min(max(data.n_used // 100, 64), max(_SAMPLE_CELLS // data.n_classes, 200))
        totals = np.cumsum(data.row_weights)
        marks = (np.arange(size) + rng.random()) * (totals[-1] / size)
        rows = np.searchsorted(totals, marks).clip(max=len(totals) - 1)
        kind = SoftmaxSample if self._loss.has_probabilities else MarginSample
        scores = self._scores(rows)[:, : data.n_classes]
        return kind(self._loss, demand, scores, data.labels[rows]), rows

    def _choose(self, depth: float, limit: int, capacity: int, rng: np.random.Generator) -> None:
        data, old = self._data, _state_of(self._shard)
        dtype = old.duals.dtype
        new = _empty_state(len(old.places), capacity, dtype)
        noise = _sampling_noise(data.n_classes, dtype)[
            : None if self._loss.has_probabilities else 0
        ]
        rule = Rule(data.n_classes, depth, self._fewest, limit, noise, self._shard.number)
        order = rng.permutation(np.flatnonzero(data.row_weights > 0))
        # Room is held back for the rows to come, so that the last ones are not starved.
        reserved = max(capacity // (2 * len(order)), self._fewest + 1)
        held = np.zeros(data.n_classes, old.duals.dtype)
        size, filled = int(np.clip(_BATCH_CELLS // data.n_classes, 64, 256)), 0
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            end = capacity - reserved * (len(order) - start - 1)
            filled = choose_and_step(
                self._context, rule, old, new, rows, self._scores(rows), held, filled, end, reserved
            )
        arrays = (new.places, *(entries[:filled] for entries in new[1:]))
        self._shard.kept.update(zip(_NAMES, arrays, strict=True))


@cache
def _sampling_noise(n_classes: int, dtype: np.dtype[np.floating]) -> Floats:
    """Exponential draws. A row meets the same ones each time, so that its sample changes little."""
    return np.random.default_rng(0).exponential(size=_NOISE_OFFSETS + n_classes).astype(dtype)


def _empty_state(n_rows: int, capacity: int, dtype: np.dtype[np.floating]) -> kernels.State:
    places, classes = np.zeros((n_rows, 2), np.int64), np.empty(capacity, np.int32)
    return kernels.State(places, classes, np.empty(capacity, dtype), np.empty(capacity, np.float32))


def _state_of(shard: Shard) -> kernels.State:
    return kernels.State(*(np.asarray(shard.kept[name]) for name in _NAMES))
