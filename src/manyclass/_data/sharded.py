"""Labelled rows that are not all in this process's memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

from manyclass._core.arrays import Floats
from manyclass._data.base import Layout, Partition, Runner, Shard, total
from manyclass._data.dataset import Dataset

_T = TypeVar("_T")

View = Callable[[Shard], Dataset]  # Picklable, and the same at each call. It keeps the rows.


class Source(Runner, Protocol):
    """Where the shards live. They agree in features, storage, precision and class numbers."""

    @property
    def rows_in_memory(self) -> int: ...

    @property
    def room_per_row(self) -> float: ...


class _Totals(NamedTuple):
    layout: Layout
    n_parts: int
    class_totals: Floats
    n_used: int
    top_weight: float
    top_squared_norm: float
    squared_column_norms: Floats
    column_sums: Floats


@dataclass(frozen=True)
class ShardedData:
    """:class:`Data` on a source. One pass gathers all of its totals, when one is first needed."""

    source: Source
    views: tuple[View, ...] = ()

    n_threads = 1  # Shards have their own.

    def viewed(self, view: View) -> "ShardedData":
        """The same rows with other weights or labels. A store of one serves the other too."""
        return replace(self, views=(*self.views, view))

    def new_store(self) -> Any:
        return self.source.new_store()

    def run(self, job: Callable[[Partition], _T], store: Any = None) -> list[_T]:
        return self.source.run(partial(_through, self.views, job), store)

    @cached_property
    def _totals(self) -> _Totals:
        return total(self, _totals_of, combine=_merged)

    @property
    def n_partitions(self) -> int:
        return self.source.n_partitions

    @property
    def rows_in_memory(self) -> int:
        return self.source.rows_in_memory

    @property
    def room_per_row(self) -> float:
        return self.source.room_per_row

    @property
    def layout(self) -> Layout:
        return self._totals.layout

    @property
    def n_classes(self) -> int:
        return len(self.class_totals)

    @property
    def weights_shape(self) -> tuple[int, int]:
        return self.layout.n_features, self.n_classes

    @property
    def n_parts(self) -> int:
        return self._totals.n_parts + self.n_partitions

    @property
    def class_totals(self) -> Floats:
        return self._totals.class_totals

    @property
    def total_weight(self) -> float:
        return float(self.class_totals.sum())

    @property
    def n_used(self) -> int:
        return self._totals.n_used

    @property
    def top_weight(self) -> float:
        return self._totals.top_weight

    @property
    def top_squared_norm(self) -> float:
        return self._totals.top_squared_norm

    @property
    def mean_squared_norm(self) -> float:
        return float(self.squared_column_norms.sum()) / self.total_weight

    @property
    def squared_column_norms(self) -> Floats:
        return self._totals.squared_column_norms

    @property
    def column_sums(self) -> Floats:
        return self._totals.column_sums


def _through(views: tuple[View, ...], job: Callable[[Partition], _T], partition: Partition) -> _T:
    def viewed(load: Callable[[], Shard]) -> Shard:
        shard = load()
        for view in views:
            shard = shard._replace(data=view(shard))
        return shard

    return job([partial(viewed, load) for load in partition])


def _totals_of(shard: Shard) -> _Totals:
    return _Totals(*(getattr(shard.data, name) for name in _Totals._fields))


def _merged(a: _Totals, b: _Totals) -> _Totals:
    n_rows, n_entries = a.layout.n_rows + b.layout.n_rows, a.layout.n_entries + b.layout.n_entries
    return _Totals(
        a.layout._replace(n_rows=n_rows, n_entries=n_entries),
        max(a.n_parts, b.n_parts),
        a.class_totals + b.class_totals,
        a.n_used + b.n_used,
        max(a.top_weight, b.top_weight),
        max(a.top_squared_norm, b.top_squared_norm),
        a.squared_column_norms + b.squared_column_norms,
        a.column_sums + b.column_sums,
    )
