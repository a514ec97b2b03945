"""Some consecutive rows of the user's data, not yet turned into features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal

import numpy as np

from manyclass._core.arrays import Array, Integers
from manyclass._core.deferred import pa, pc, sparse
from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory, format_bytes, is_allowed
from manyclass._readers.cells import is_list
from manyclass._readers.data_file import DataFile
from manyclass._readers.notation import Marks
from manyclass._readers.style import Style

ROWS_PER_FILE = 2**40  # Among several files, each one's positions start at a multiple of this.


@dataclass(frozen=True)
class Origin:
    """Where rows came from, and what the source says about all of them."""

    name: str
    place: str = "row {} (counted from 0)"  # Words for a row's position.
    file: DataFile | None = None
    has_header: bool = True
    marks: Marks = field(default_factory=Marks)
    types: Mapping[str, str] = field(default_factory=dict)  # Declared: "category" or "text".
    is_zero_based: bool = False  # Declared; a LIBSVM file may be so without saying it.
    parts: tuple[str, ...] = ()  # The files' names, if there are several.
    style: Style = field(default_factory=Style)
    # How the columns of earlier batches were read, so that later ones are read alike.
    settled: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def missing(self) -> tuple[str, ...]:
        return self.style.missing

    @property
    def is_documents(self) -> bool:
        """Whether each row is a whole file."""
        return self.style.format == "documents"

    def file_name(self, position: int) -> str:
        return self.parts[position // ROWS_PER_FILE] if self.parts else self.name

    def where(self, position: int) -> str:
        place = self.place and f", {self.place.format(position % ROWS_PER_FILE)}"
        return self.file_name(position) + place


def lines_of(file: DataFile, **facts: Any) -> Origin:
    """The origin of rows whose positions are line numbers."""
    return Origin(str(file), "line {}", file, **facts)


@dataclass(frozen=True)
class Batch:
    """``cells`` is an Arrow table or a ``PlainTable``, a LIBSVM matrix whose columns are the
    indices as written, or an array whose columns count from zero: from a NumPy file, which holds
    labels or may, or from memory, which holds none."""

    kind: Literal["table", "libsvm", "npy", "array"]
    cells: Any
    positions: Integers
    origin: Origin
    labels: Any = None  # Arrow strings, if they are in no column; empty for a row without one.
    label_place: int | None = None  # Where the label column stood, once it has been split off.
    label_places: tuple[int, ...] = ()  # Or where the label columns did, if there were several.

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_array(self) -> bool:
        return self.kind in ("npy", "array")

    def where(self, row: int) -> str:
        return self.origin.where(int(self.positions[row]))

    def take(self, rows: Integers) -> "Batch":
        if len(rows) == len(self) and (rows == np.arange(len(self))).all():
            return self
        cells = self.cells.take(rows) if self.kind == "table" else self.cells[rows]
        labels = None if self.labels is None else self.labels.take(rows)
        return replace(self, cells=cells, positions=self.positions[rows], labels=labels)


def row_sizes(batch: Batch) -> Integers:
    """About the bytes of each row's cells. No row's size depends on another's."""
    if sparse.issparse(batch.cells):
        return 8 + 12 * np.diff(batch.cells.indptr).astype(np.int64)
    if batch.kind != "table":
        return np.full(len(batch), batch.cells.shape[1] * batch.cells.dtype.itemsize)
    sizes = np.full(len(batch), 8 * batch.cells.num_columns)
    for cells in batch.cells.columns:
        if pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type):
            sizes += pc.fill_null(pc.binary_length(cells), 0).to_numpy()
        elif is_list(cells):
            sizes += 8 * pc.fill_null(pc.list_value_length(cells), 0).to_numpy()
    return sizes


def join(batches: Iterable[Batch]) -> Batch:
    """The batches of one source, as one. Given an iterator, it never holds the rows twice."""
    batches = iter(batches)
    first, second = next(batches), next(batches, None)
    if second is None:
        return first
    positions, values, indices, counts = _Growing(), _Growing(), _Growing(), _Growing()
    tables, labels, width, n_bytes = [], [], 0, 0
    for batch in chain([first, second], batches):
        cells = batch.cells
        positions.extend(batch.positions)
        labels.append(batch.labels)
        width = max(width, cells.shape[1])
        if batch.kind == "table":
            tables.append(cells)
            n_bytes += cells.nbytes
        elif sparse.issparse(cells):
            n_bytes += values.extend(cells.data) + indices.extend(cells.indices.astype(np.int32))
            counts.extend(np.diff(cells.indptr).astype(np.int64))
        else:
            n_bytes += values.extend(cells)
        # Features take at least this much again.
        if not (fits_in_memory(n_bytes / 4) and is_allowed(n_bytes)):
            raise InputError(
                f"{batch.where(0)}: the rows up to here take {format_bytes(n_bytes)}, and memory "
                "is nearly full. This task needs all of them at once: use fewer, or more memory."
            )
    rows = positions.array()
    if tables:
        cells = pa.concat_tables(tables)
    elif sparse.issparse(first.cells):
        starts = np.concatenate([[0], np.cumsum(counts.array())])
        cells = sparse.csr_matrix((values.array(), indices.array(), starts), (len(rows), width))
    else:
        cells = values.array().reshape(len(rows), width)
    joined = None if first.labels is None else pa.concat_arrays(labels)
    return replace(first, cells=cells, positions=rows, labels=joined)


class _Growing:
    """An array that grows by reallocation, which moves large blocks without copying them."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def extend(self, part: Array) -> int:
        self._dtype = part.dtype
        self._bytes += np.ascontiguousarray(part).reshape(-1).view(np.uint8).data
        return part.nbytes

    def array(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype)
