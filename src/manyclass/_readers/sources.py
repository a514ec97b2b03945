"""The one way in for data: a path, a data frame, a list of texts or an array."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from manyclass._core.errors import InputError
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.data_file import as_data_file
from manyclass._readers.delimited import read_delimited
from manyclass._readers.libsvm import looks_like_libsvm, read_libsvm
from manyclass._readers.streams import open_text

_SNIFFED = 2**16  # Characters.


def as_path(data: object) -> Path | None:
    file = as_data_file(data)
    return file._local if file else None


def read_batches(data: Any) -> Iterator[Batch]:
    """At least one row, in batches of bounded size if ``data`` is a file."""
    path = as_path(data)
    is_empty = True
    for batch in _read_file(path) if path else [_from_memory(data)]:
        if len(batch):
            is_empty = False
            yield batch
    if is_empty:
        raise InputError(f"{path or 'The data'} has no rows.")


def _read_file(path: Path) -> Iterator[Batch]:
    """The format is told from the content, never from the name."""
    with open_text(path) as stream:
        lines = stream.readlines(_SNIFFED)
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not a text file. Give a CSV or LIBSVM file, in UTF-8.")
    if looks_like_libsvm(lines):
        yield from read_libsvm(path)
    elif any(line.strip() for line in lines):
        yield from read_delimited(path, lines[:50])


def _from_memory(data: Any) -> Batch:
    origin = Origin("The data")
    if not (sparse.issparse(data) or isinstance(data, Mapping) or hasattr(data, "columns")):
        is_listed_text = isinstance(data, list | tuple) and all(isinstance(v, str) for v in data)
        data = np.asarray(data, object if is_listed_text else None)
        if data.ndim not in (1, 2) or (data.ndim == 1 and data.dtype.kind not in "OUT"):
            raise InputError(
                "Give a path, a data frame, a list of texts or a two-dimensional array; "
                f"this is an array of shape {data.shape}."
            )
        data = data[:, None] if data.ndim == 1 else data
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        cells = data if isinstance(data, np.ndarray) else sparse.csr_matrix(data)
        return Batch("array", cells, np.arange(data.shape[0]), origin)
    table = as_table(data)
    return Batch("table", table, np.arange(len(table)), origin)


def as_table(columns: Any) -> Any:
    """An Arrow table from a data frame or a dictionary of columns, with one type for all text."""
    try:
        if hasattr(columns, "iloc"):  # pandas, whose index is no feature.
            table = pa.Table.from_pandas(columns.rename(columns=str), preserve_index=False)
        else:
            table = pa.table(columns)
        return pa.table([_plain(column) for column in table.columns], names=table.column_names)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The data is not a table with one type per column: {error}") from None


def _plain(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = pa.array(column.to_pylist())
    is_text = column.type in (pa.string(), pa.string_view(), pa.null())
    return column.cast(pa.large_string()) if is_text else column
