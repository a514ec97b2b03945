"""The active classes and the snapshot tails of all rows; see :mod:`snapshots`."""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.dataset import Dataset
from manyclass._numerics.simd import padded_copy, padded_width, padded_zeros
from manyclass._numerics.threads import even_spans, map_parts
from manyclass._solvers.dual.active_kernels import State
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.row_stats import SHARE
from manyclass._solvers.dual.tail_kernels import Rule, Sums, snapshot_rows, write_duals

_BATCH = 48  # Rows whose scores stay in the core's own cache.


@dataclass
class Group:
    rows: Integers
    snapshot: Floats  # Features x classes.
    gradient: Floats  # Of its tails; classes x features.
    masses: Floats  # Of each class in its tails.


class Tails:
    """``data`` is always the rows on their principal axes."""

    def __init__(self, data: Dataset, dtype: type, config: DualConfig) -> None:
        rows, n_classes, self._config = data.rows, data.n_classes, config
        # The label has the first slot, and some class is always left for the tail.
        self._n_slots = n_slots = min(config.most_slots // (1 + (n_classes < 768)), n_classes - 1)
        self.n_active = math.ceil(config.slot_fill * n_slots)  # What it aims at.
        places = np.column_stack([np.arange(rows.n_rows) * n_slots, np.ones(rows.n_rows, np.int64)])
        classes = np.zeros(rows.n_rows * n_slots, np.int32)
        classes[::n_slots] = data.labels
        self.active = State(places, classes, np.zeros(len(classes), dtype), np.zeros(0, np.float32))
        self.masses = np.zeros(rows.n_rows)  # Each row's probability in its tail.
        n_groups = min(config.n_groups, rows.n_rows)
        self._group_of = np.random.default_rng(0).permutation(rows.n_rows) % n_groups
        self.groups = [
            Group(
                np.flatnonzero(self._group_of == number),
                padded_zeros(rows.n_features, n_classes, dtype),
                padded_zeros(n_classes, rows.n_used_features, dtype),
                np.zeros(n_classes),
            )
            for number in range(n_groups)
        ]
        self._level = 1 / n_classes
        # In the group set last: a tail's mean probability, and that over the active competitors'.
        self.mean_mass, self.heaviness = 0.0, 1.0

    def set(
        self, data: Dataset, stats: Floats, group: Group, steps: tuple[Floats, Floats] | None = None
    ) -> Sums:
        """Set the group's tails at its snapshot. Without ``steps``, also its active duals."""
        chosen, dtype = group.rows[data.row_weights[group.rows] > 0], group.snapshot.dtype
        n_parts = max(1, min(data.n_parts, len(chosen) // (4 * _BATCH)))
        by_feature, by_class = steps or (np.zeros(data.rows.n_features), np.zeros(data.n_classes))
        # A thread takes the others' rows to move a class as its own do.
        both = (padded_copy(n_parts * by_feature[None], dtype), by_class.astype(dtype))
        limits = self._level if steps else 1.0, self._config.most_tail_load
        rule = Rule(data.n_classes, self._level, self._n_slots, *limits, *both)
        # An odd number of vectors: with a power of two, a column would crowd one set of the cache.
        per_vector, stride = padded_width(1, dtype), group.gradient.shape[1]
        width = (group.snapshot.shape[1] // per_vector | 1) * per_vector

        def add_up(span: slice) -> Sums:
            tails, moves, drifts = (padded_zeros(data.n_classes, stride, dtype) for _ in range(3))
            sums = Sums(tails, moves, drifts, padded_zeros(1, width, dtype)[0], np.zeros(1))
            batch = (padded_zeros(_BATCH, stride, dtype), padded_zeros(_BATCH, width, dtype))
            state = (stats, self.active, self.masses, sums, *batch)
            snapshot_rows(data.rows.packed, chosen[span], group.snapshot, rule, *state)
            return sums

        sums, *others = map_parts(add_up, even_spans(len(chosen), n_parts))
        for other in others:
            for total, term in zip(sums, other, strict=True):
                total += term
        group.gradient, group.masses = sums.tails, sums.masses[: data.n_classes]
        if len(chosen):
            self._steer_level(data, stats, chosen)
        return sums

    def widen(self, data: Dataset) -> None:
        self.active = self.active._replace(duals=self.active.duals.astype(np.float64))
        for group in self.groups:
            group.snapshot = padded_copy(group.snapshot[:, : data.n_classes], np.float64)
            group.gradient = padded_copy(group.gradient[:, : data.rows.n_used_features], np.float64)

    def blocks(self, size: int) -> list[Integers]:
        """All rows, in blocks that each have one snapshot."""
        return [g.rows[at : at + size] for g in self.groups for at in range(0, len(g.rows), size)]

    def duals(self, data: Dataset, row_stats: Floats, rows: Integers) -> Floats:
        """Those of a block's competitors, padded."""
        snapshot = self.groups[self._group_of[rows[0]]].snapshot
        block = padded_zeros(len(rows), data.n_classes, snapshot.dtype)
        np.matmul(data.rows.matrix[rows], snapshot[:-1], out=block)
        write_duals(rows, data.n_classes, row_stats, self.active, self.masses, block)
        return block

    def _steer_level(self, data: Dataset, stats: Floats, rows: Integers) -> None:
        """Fill the slots, as far as more active classes would help."""
        weights, (starts, counts) = data.row_weights[rows], self.active.places[rows].T
        held = float(np.average(-stats[rows, SHARE] * self.active.duals[starts], weights=weights))
        self.mean_mass = float(np.average(self.masses[rows], weights=weights))
        self.heaviness = self.mean_mass / max(held, 1e-30)
        fill = counts.mean() / self.n_active
        lightness = self._config.light_tail / max(self.heaviness, 1e-30)
        factor = max(fill, min(math.sqrt(lightness), fill / self._config.least_fill))
        # A class that is hardly above the tail's mean gains nothing by being active.
        least = max(4 * self.mean_mass / data.n_classes, 1e-12)
        self._level = min(max(self._level * min(max(factor, 0.5), 2.0), least), 0.01)
