"""Some consecutive rows of the user's data, not yet turned into features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from scipy import sparse

from manyclass._core.arrays import Integers, Matrix


@dataclass(frozen=True)
class Origin:
    """Where rows came from, for messages."""

    name: str
    # From a row's position to words such as "line 7". It may read the file again.
    place: Callable[[int], str] = lambda position: f"row {position} (counted from 0)"
    has_decimal_commas: bool = False


@dataclass(frozen=True)
class Batch:
    """``cells`` is an Arrow table, a LIBSVM matrix whose columns are the indices as written, or
    an array whose columns count from zero. Only LIBSVM rows carry their labels apart."""

    kind: Literal["table", "libsvm", "array"]
    cells: Any
    positions: Integers
    origin: Origin
    labels: Any = None  # Arrow strings; empty for a line without a label.

    def __len__(self) -> int:
        return len(self.positions)

    def where(self, row: int) -> str:
        return f"{self.origin.name}, {self.origin.place(int(self.positions[row]))}"

    def take(self, rows: Integers) -> "Batch":
        cells = self.cells.take(rows) if self.kind == "table" else self.cells[rows]
        labels = None if self.labels is None else self.labels.take(rows)
        return replace(self, cells=cells, positions=self.positions[rows], labels=labels)


def join(batches: Sequence[Batch]) -> Batch:
    """The batches of one source, as one."""
    first = batches[0]
    if len(batches) == 1:
        return first
    positions = np.concatenate([batch.positions for batch in batches])
    if first.kind == "table":
        return replace(first, cells=pa.concat_tables(b.cells for b in batches), positions=positions)
    width = max(batch.cells.shape[1] for batch in batches)
    cells = sparse.vstack([_widened(batch.cells, width) for batch in batches], "csr")
    labels = pa.concat_arrays([batch.labels for batch in batches])
    return replace(first, cells=cells, positions=positions, labels=labels)


def _widened(matrix: Matrix, width: int) -> Matrix:
    return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))
