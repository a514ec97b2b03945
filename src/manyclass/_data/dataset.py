"""Labelled, weighted rows in memory, and the one way to pass over them."""

# mypy takes a cached property for read-only, and so will not let it stand for an attribute.
# mypy: disable-error-code="override"

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._core.memory import available_bytes
from manyclass._data.base import Data, Layout, Partition, Shard, View
from manyclass._data.rows import Rows
from manyclass._numerics.simd import padded_copy, padded_zeros
from manyclass._prediction.targets import Targets

_T = TypeVar("_T")

_BLOCK_CELLS = 2**17  # One megabyte of float64 scores, so that a block stays in cache.
_WORK_PER_THREAD = 2 * 10**7  # Multiply-adds that repay the start of a thread.


@dataclass(frozen=True)
class Dataset(Data):
    """:class:`Data` that is a single shard."""

    rows: Rows
    labels: Any  # int32, from 0 to n_classes - 1; or Targets, with several labels a row.
    row_weights: Floats  # float64, not negative.
    n_classes: int
    n_threads: int = 1
    label_weights: Floats | None = None  # With Targets: the cost of missing each label.

    n_partitions = 1

    def new_store(self) -> Any:
        return {}

    def run(self, job: Callable[[Partition], _T], store: Any = None) -> list[_T]:
        return [job([lambda: Shard(self, 0, {} if store is None else store)])]

    def viewed(self, view: View) -> "Dataset":
        return view(Shard(self, 0, {}))

    @cached_property
    def layout(self) -> Layout:
        rows = self.rows
        sizes = (rows.n_rows, rows.n_entries, rows.n_features)
        return Layout(*sizes, rows.is_dense, rows.bias, rows.matrix.dtype)

    @property
    def rows_in_memory(self) -> int:
        return self.rows.n_rows

    @property
    def room_per_row(self) -> float:
        return available_bytes() / 2 / self.rows.n_rows

    @property
    def is_multi_label(self) -> bool:
        return isinstance(self.labels, Targets)

    @cached_property
    def class_totals(self) -> Floats:
        if self.is_multi_label:
            return self.labels.totals(self.row_weights).astype(np.float64)
        return np.bincount(self.labels, self.row_weights, self.n_classes).astype(np.float64)

    @cached_property
    def total_weight(self) -> float:
        return float(self.row_weights.sum())

    @cached_property
    def n_used(self) -> int:
        return int(np.count_nonzero(self.row_weights))

    @cached_property
    def top_weight(self) -> float:
        return float(self.row_weights.max())

    @cached_property
    def top_squared_norm(self) -> float:
        return float(self.rows.squared_norms.max(where=self.row_weights > 0, initial=0))

    @cached_property
    def mean_squared_norm(self) -> float:
        return float(self.row_weights @ self.rows.squared_norms) / self.total_weight

    @cached_property
    def squared_column_norms(self) -> Floats:
        return self.rows.column_squares(self.row_weights, self.n_threads)

    @cached_property
    def column_sums(self) -> Floats:
        sums = padded_zeros(self.rows.n_features, 1, np.float64)
        ones = padded_copy(np.ones((self.block_rows, 1)), np.float64)
        for span in self.blocks(0, self.rows.n_rows):
            self.rows.add_transpose(
                span, self.row_weights[span], ones[: span.stop - span.start], sums
            )
        return sums[:, 0].copy()

    @property
    def block_rows(self) -> int:
        """The most rows that one block of a pass holds."""
        widest = max(self.n_classes, self.rows.n_features // 8 if self.rows.is_dense else 0)
        return min(-(-self.rows.n_rows // self.n_readers), max(256, _BLOCK_CELLS // widest))

    @property
    def n_parts(self) -> int:
        """How many threads a pass uses, if each sums into its own copy of the weights' shape."""
        return max(1, min(self.n_readers, self.rows.n_entries // (20 * self.rows.n_features)))

    @property
    def n_readers(self) -> int:
        """How many it uses if it only reads the weights."""
        by_work = self.rows.n_entries * max(self.n_classes, 16) // _WORK_PER_THREAD
        return max(1, min(self.n_threads, by_work))

    def blocks(self, begin: int, end: int) -> list[slice]:
        size = self.block_rows
        return [slice(start, min(start + size, end)) for start in range(begin, end, size)]
