"""Labelled rows as solvers see them: some totals, and a way to run a job on every shard.

A *shard* is as many rows as are in memory at once. A *partition* is the shards that one worker
takes in turn. Arrays in memory are one partition of one shard, a file is one partition of many, and
a cluster has a partition for each worker. Jobs can be pickled, and neither they nor their results
grow with the rows.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, MutableMapping, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from manyclass._core.arrays import Array, Floats

if TYPE_CHECKING:
    from manyclass._data.dataset import Dataset

_T = TypeVar("_T")


class Shard(NamedTuple):
    data: "Dataset"
    number: int
    # What earlier jobs on the same store left with these rows. A change made in place is kept.
    kept: MutableMapping[str, Array]


Partition: TypeAlias = Sequence[Callable[[], Shard]]  # Each loads a shard. Hold one at a time.
View: TypeAlias = Callable[[Shard], "Dataset"]  # Picklable, and the same at each call.


class StateLostError(RuntimeError):
    """A shard's kept arrays are missing or out of step, as after a worker has died."""


class Source(Protocol):
    """Where the shards live. They agree in features, storage, precision and class numbers."""

    @property
    def n_partitions(self) -> int: ...

    @property
    def rows_in_memory(self) -> int:
        """How many rows have their kept arrays in this process's memory at once."""

    @property
    def room_per_row(self) -> float:
        """The bytes that a solver may keep for each row."""

    def new_store(self) -> Any:
        """A place for arrays that stay with the shards, for as long as this object lives."""

    def run(self, job: Callable[[Partition], _T], store: Any = None) -> list[_T]:
        """Run ``job`` once on each partition. Without a store, nothing is kept."""


class Layout(NamedTuple):
    n_rows: int
    n_entries: int  # How many numbers a pass reads, the constant column included.
    n_features: int  # With the constant column.
    is_dense: bool
    bias: float  # The constant column's value: 1 with an intercept, 0 without.
    dtype: np.dtype[Any]


class Statistics:
    """What is known of the rows as a whole. Each is computed when it is first read, and kept."""

    n_classes: int
    layout: Layout
    class_totals: Floats  # Each class's summed weight.
    total_weight: float
    n_used: int  # The rows of positive weight.
    top_weight: float
    top_squared_norm: float  # Of the rows in use.
    mean_squared_norm: float
    squared_column_norms: Floats  # Each feature's weighted sum of squares.
    column_sums: Floats  # Each feature's weighted sum.


class Data(Source, Statistics, ABC):
    """A row of weight zero takes no part in a fit; tuning holds rows out that way, uncopied."""

    n_threads: int  # How many threads this process may use.
    is_multi_label = False

    @property
    def weights_shape(self) -> tuple[int, int]:
        """Features (the constant one last) by classes."""
        return self.layout.n_features, self.n_classes

    @property
    @abstractmethod
    def n_parts(self) -> int:
        """How many copies of the weights' shape a pass sums into at once."""

    @abstractmethod
    def viewed(self, view: View) -> "Data":
        """The same rows with other weights, labels or columns."""


def column_variances(data: Data) -> Floats:
    """Zero for a column that is constant, up to rounding."""
    squares = data.squared_column_norms / data.total_weight
    variances = squares - (data.column_sums / data.total_weight) ** 2
    return np.where(variances > 1e-10 * squares, variances, 0.0)


def total(
    source: Source,
    task: Callable[[Shard], _T],
    store: Any = None,
    combine: Callable[[_T, _T], _T] = operator.add,
) -> _T:
    """Run ``task`` on every shard, and combine the results in a fixed order."""
    return reduce(combine, source.run(partial(_along, task, combine), store))


def _along(
    task: Callable[[Shard], _T], combine: Callable[[_T, _T], _T], partition: Partition
) -> _T:
    return reduce(combine, (task(load()) for load in partition))
