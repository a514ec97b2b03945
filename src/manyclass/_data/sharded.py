"""Labelled rows that are not all in this process's memory."""

# mypy takes a cached property for read-only, and so will not let it stand for an attribute.
# mypy: disable-error-code="override"

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any, TypeVar

from manyclass._data.base import Data, Partition, Shard, Source, View, total

_T = TypeVar("_T")

# How a statistic of two shards follows from each one's.
_JOINS: dict[str, Callable[[Any, Any], Any]] = {
    "n_classes": max,
    "layout": lambda a, b: a._replace(
        n_rows=a.n_rows + b.n_rows, n_entries=a.n_entries + b.n_entries
    ),
    "n_parts": max,
    "class_totals": add,
    "n_used": add,
    "top_weight": max,
    "top_squared_norm": max,
    "squared_column_norms": add,
    "column_sums": add,
}


@dataclass(frozen=True)
class ShardedData(Data):
    """:class:`Data` on a source. One pass gathers its statistics, when one is first read."""

    source: Source
    views: tuple[View, ...] = ()

    n_threads = 1  # Shards have their own.

    def viewed(self, view: View) -> "ShardedData":
        """A store of either serves the other too."""
        return replace(self, views=(*self.views, view))

    def new_store(self) -> Any:
        return self.source.new_store()

    def run(self, job: Callable[[Partition], _T], store: Any = None) -> list[_T]:
        return self.source.run(partial(_through, self.views, job), store)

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
    def n_parts(self) -> int:
        return self._statistics["n_parts"] + self.n_partitions

    @cached_property
    def total_weight(self) -> float:
        return float(self.class_totals.sum())

    @cached_property
    def mean_squared_norm(self) -> float:
        return float(self.squared_column_norms.sum()) / self.total_weight

    def __getattr__(self, name: str) -> Any:
        return self._statistics[name] if name in _JOINS else object.__getattribute__(self, name)

    @cached_property
    def _statistics(self) -> dict[str, Any]:
        return total(self, _statistics_of, combine=_joined)


def _through(views: tuple[View, ...], job: Callable[[Partition], _T], partition: Partition) -> _T:
    def viewed(load: Callable[[], Shard]) -> Shard:
        shard = load()
        for view in views:
            shard = shard._replace(data=view(shard))
        return shard

    return job([partial(viewed, load) for load in partition])


def _statistics_of(shard: Shard) -> dict[str, Any]:
    return {name: getattr(shard.data, name) for name in _JOINS}


def _joined(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
    return {name: join(a[name], b[name]) for name, join in _JOINS.items()}
