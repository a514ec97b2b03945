"""The arrays that the dual solver keeps with each shard, and the running of jobs on them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._data.base import Data, Shard, StateLostError, total
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._solvers.dual.basis import Basis
from manyclass._solvers.dual.row_stats import CURVATURE, new_row_stats


class _Kept:
    """An array that stays with the shard, in memory or on disk. It is empty until it is set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, state: "ShardState", owner: type) -> Array:
        return state.shard.kept.get(self._name, np.zeros(0))

    def __set__(self, state: "ShardState", array: Array) -> None:
        state.shard.kept[self._name] = array

    def __delete__(self, state: "ShardState") -> None:
        del state.shard.kept[self._name]


class ShardState:
    """For n rows, d working features and c padded classes."""

    stamp = _Kept()  # (1,): how many changes it has seen, or 0 during one.
    rotated = _Kept()  # (n, d - 1): the rows in the PCA basis.
    row_stats = _Kept()  # (n, 8)
    stats_aside = _Kept()  # The same, during polishing.
    masses = _Kept()  # (n,): the row's weight times its squared length.
    lengths = _Kept()  # (n,): the same in the metric of the step sizes.
    urgencies = _Kept()  # (n,): see extra_updates.
    duals = _Kept()  # (n, c) if dense, or else one for each active entry.
    moves = _Kept()  # (n, c), during a realignment.
    places, classes, log_importance = _Kept(), _Kept(), _Kept()  # See active_kernels.State.

    def __init__(self, shard: Shard, stamp: int | None = None) -> None:
        """It checks that the shard has seen ``stamp`` changes, or by default any."""
        self.shard = shard
        seen = int(self.stamp.sum())
        if not (seen > 0 if stamp is None else stamp in (0, seen)):
            raise StateLostError(f"Shard {shard.number} has lost the solver's state.")

    @property
    def data(self) -> Dataset:
        """The rows in the working basis."""
        data, rotated = self.shard.data, self.rotated
        return replace(data, rows=Rows(rotated, intercept=False)) if rotated.size else data


class ShardStates:
    """The solver's handle on them. Any method may raise :class:`StateLostError`."""

    def __init__(self, data: Data, basis: Basis, dtype: type) -> None:
        self.data, self.basis, self.store, self.stamp = data, basis, data.new_store(), 0
        # The gradient that the last measurement found, until the next epoch adopts it.
        self.measured: Floats | None = None
        self.rotate(dtype)

    @property
    def only(self) -> ShardState:
        """That of rows in memory."""
        assert isinstance(self.data, Dataset)
        return ShardState(Shard(self.data, 0, self.store))

    def rotate(self, dtype: type) -> None:
        self.change(_rotate, self.basis, dtype)

    def adopt(self, data: Data, curvature: float) -> float:
        """See :meth:`DualState.adopt`."""
        self.data = data
        found = self.change(_adopt, curvature)
        self.column_squares: Floats = found[:-1]  # Of the working features.
        return float(found[-1])

    def change(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of ``task(state, *arguments)`` over the shards."""
        self.stamp += 1
        return total(self.data, partial(stamped, self.stamp, task, arguments), self.store)


def stamped(stamp: int, task: Callable[..., Any], arguments: Any, shard: Shard) -> Any:
    """Each change counts, so one that is missed, cut short or made twice is noticed."""
    state = ShardState(shard, stamp - 1)
    state.stamp = np.zeros(1, np.int64)
    found = task(state, *arguments)
    state.stamp = np.array([stamp])
    return 0.0 if found is None else found


def set_stats_aside(state: ShardState) -> None:
    state.stats_aside = state.row_stats.copy()


def restore_stats(state: ShardState) -> None:
    state.row_stats[:] = state.stats_aside
    del state.stats_aside


def _rotate(state: ShardState, basis: Basis, dtype: type) -> None:
    if basis.axes is not None:
        state.rotated = basis.rotated(state.shard.data, dtype)


def _adopt(state: ShardState, curvature: float) -> Floats:
    data = state.shard.data
    row_stats = new_row_stats(data)
    row_stats[:, CURVATURE] = curvature
    if len(was_used := state.masses > 0):
        row_stats[was_used, CURVATURE] = state.row_stats[was_used, CURVATURE]
    state.row_stats, state.masses = row_stats, data.row_weights * data.rows.squared_norms
    state.urgencies = np.zeros(len(row_stats))
    return np.append(state.data.squared_column_norms, state.masses @ row_stats[:, CURVATURE])
