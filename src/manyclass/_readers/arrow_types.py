"""Data frames and Arrow tables in the few types that encoders take, and what their types say."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

import numpy as np

from manyclass._core.arrays import concatenated_ranges
from manyclass._core.deferred import pa, pc
from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory
from manyclass._readers.plain_table import SCALARS, SPARK_VECTOR, is_gap, mixed_types

TEXT = "large_string"  # Arrow takes a type by its name.
INDEX = "index"  # Among a source's declared types: a data frame's index.

_FAILURES = (TypeError, ValueError, OverflowError)


def typed_table(columns: Any, is_for_older_model: bool = False) -> tuple[Any, dict[str, str]]:
    """From a data frame or a dictionary of columns: a table, and the types that it declares."""
    types = {}
    try:
        if hasattr(columns, "iloc") or isinstance(columns, Mapping):
            named = [(str(name), cells) for name, cells in columns.items()]
            levels = _index_levels(columns) if hasattr(columns, "iloc") else {}
            types = dict.fromkeys(levels, INDEX)
            named += levels.items()
            table = pa.table([_as_column(*each) for each in named], [name for name, _ in named])
        else:
            table = pa.table(columns)
        while True:
            types = categoricals(table.schema) | types
            cells = table.columns if is_for_older_model else map(_unwrapped, table.columns)
            table = pa.table(list(map(_plain, cells)), table.column_names)
            if not any(map(pa.types.is_struct, table.schema.types)):
                return table, types
            table = table.flatten()
    except InputError:
        raise
    except (pa.ArrowException, *_FAILURES) as error:
        raise InputError(f"The data is not a table with one type per column: {error}") from None


def categoricals(schema: Any) -> dict[str, str]:
    return {field.name: "category" for field in schema if pa.types.is_dictionary(field.type)}


def is_list_type(kind: Any) -> bool:
    return isinstance(
        kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType
    ) and not pa.types.is_map(kind)


def _index_levels(frame: Any) -> dict[str, Any]:
    """Those with a name of their own. The others only number the rows."""
    taken = set(map(str, frame.columns))
    return {
        str(name): frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name) not in taken
    }


def _as_column(name: str, cells: Any) -> Any:
    """Values of several types, such as 38 and "XL", are spelled as in a CSV file."""
    if isinstance(cells, np.ndarray) and cells.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), np.prod(cells.shape[1:]))
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    try:
        return cells.to_arrow() if hasattr(cells, "to_arrow") else pa.array(cells)
    except (pa.ArrowException, *_FAILURES):
        values = [None if is_gap(value) else value for value in cells]
    if not all(value is None or isinstance(value, SCALARS) for value in values):
        try:
            return pa.array(values)  # Vectors, with NaN where one is missing.
        except (pa.ArrowException, *_FAILURES):
            raise mixed_types(name, values) from None
    texts = pa.array([None if value is None else str(value) for value in values], TEXT)
    return texts.dictionary_encode() if str(getattr(cells, "dtype", "")) == "category" else texts


def _unwrapped(column: Any) -> Any:
    """Vectors of every kind become lists. Older models learned from their parts, or their text."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        if kind.extension_name == "arrow.uuid":
            return pa.array([cell and str(UUID(bytes=cell)) for cell in storage.to_pylist()], TEXT)
        return _unwrapped(storage)
    if pa.types.is_struct(kind) and [field.name for field in kind] == SPARK_VECTOR:
        return _from_spark(column.combine_chunks())
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType) or _is_matrix(kind):
        return _as_flat_lists(column.combine_chunks())
    return column


def _plain(column: Any) -> Any:
    if pa.types.is_dictionary(kind := column.type):
        return _plain(pa.chunked_array([pa.array(column.to_pylist(), kind.value_type)]))
    if kind == pa.float16():
        return column.cast(pa.float32())
    return column.cast(TEXT) if kind in (pa.string(), pa.string_view(), pa.null()) else column


def _is_matrix(kind: Any) -> bool:
    """Lists of lists of numbers, as an image is stored."""
    depth = 0
    while is_list_type(kind):
        kind, depth = kind.value_type, depth + 1
    return depth > 1 and (pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _as_flat_lists(cells: Any) -> Any:
    items, starts = cells, np.arange(len(cells) + 1)
    while items is cells or is_list_type(items.type):
        starts = np.concatenate([[0], np.cumsum(_lengths(items))])[starts]
        items = items.flatten()
    return pa.LargeListArray.from_arrays(starts, items, mask=cells.is_null())


def _lengths(lists: Any) -> Any:
    return pc.fill_null(pc.list_value_length(lists), 0).to_numpy().astype(np.int64)


def _from_spark(cells: Any) -> Any:
    """Spark ML's vectors, each of which is dense (type 1) or sparse (type 0)."""
    kinds, sizes, indices, values = cells.flatten()
    is_sparse, counts = pc.fill_null(kinds, 1).to_numpy() == 0, _lengths(values)
    if not is_sparse.any():
        return values
    widths = np.where(is_sparse, pc.fill_null(sizes, 0).to_numpy(), counts)
    if not fits_in_memory(16 * int(widths.sum())):
        raise InputError(
            f"Sparse vectors of {widths.max():,} numbers are too long to hold in a table. "
            "Save the data as LIBSVM."
        )
    rows = np.repeat(np.arange(len(cells)), counts)
    places = concatenated_ranges(counts)
    places[is_sparse[rows]] = indices.filter(is_sparse).flatten().to_numpy()
    if ((places < 0) | (places >= widths[rows])).any():
        raise ValueError("a sparse vector has an index beyond its size")
    starts = np.concatenate([[0], np.cumsum(widths)])
    items = np.zeros(starts[-1])
    items[starts[rows] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(starts, items, mask=cells.is_null())
