"""Parquet files, a few rows at a time."""

import base64
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.memory import block_bytes
from manyclass._readers.arrow_types import INDEX, categoricals, typed_table
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.data_file import DataFile
from manyclass._readers.layout import check_names
from manyclass._readers.notation import find_marks
from manyclass._readers.streams import open_bytes, reporting_damage

_SAMPLED_ROWS = 16
_BATCH_BYTES = 2**23
_BATCH_ROWS = 2**14
_METADATA_ERRORS = (pa.ArrowException, AttributeError, KeyError, OSError, TypeError, ValueError)


def read_parquet(file: DataFile) -> Iterator[Batch]:
    import pyarrow.parquet

    with open_bytes(file, seekable=True) as stream, reporting_damage(file, pa.ArrowException):
        content = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        names = content.schema_arrow.names
        check_names(names, str(file))
        kept = [name for name in names if not name.startswith("__index_level_")]  # From pandas.
        types, ranges = _declarations(content)
        # From the first rows. Asking for a damaged column's metadata would abort the process.
        if not (first := next(content.iter_batches(_SAMPLED_ROWS, use_threads=False), None)):
            return
        sample, shown = _table(first, kept, file)
        size = block_bytes(_BATCH_BYTES) // max(sample.nbytes // len(first), 1)
        marks = find_marks([], file.decimal)
        origin, done = Origin(str(file), "row {}", file, marks=marks, types=shown | types), 0
        for rows in content.iter_batches(int(np.clip(size, 1, _BATCH_ROWS)), use_threads=False):
            table, start, done = _table(rows, kept, file)[0], done, done + len(rows)
            for name, index in ranges.items():
                table = table.append_column(name, pa.array(index[start:done], pa.int64()))
            yield Batch("table", table, np.arange(start, done) + 1, origin)


def _table(rows: Any, names: list[str], file: DataFile) -> tuple[Any, dict[str, str]]:
    rows.validate(full=True)
    table, types = typed_table(
        pa.Table.from_batches([rows]).select(names), file._is_for_older_model
    )
    return pa.table(list(map(_nan_as_null, table.columns)), names=table.column_names), types


def _declarations(content: Any) -> tuple[dict[str, str], dict[str, range]]:
    """The types that only the metadata keeps, and a named index that it holds as a range."""
    types: dict[str, str] = {}
    schema, ranges = content.schema_arrow, {}
    with contextlib.suppress(*_METADATA_ERRORS):  # Arrow reads categories of integers as integers.
        written = base64.b64decode(content.metadata.metadata[b"ARROW:schema"])
        types |= categoricals(pa.ipc.read_schema(pa.py_buffer(written)))
    with contextlib.suppress(*_METADATA_ERRORS):
        frame = schema.pandas_metadata
        for column in frame["columns"]:
            if column["pandas_type"] == "categorical":
                types[column.get("field_name") or column["name"]] = "category"
        for index in frame["index_columns"]:
            if isinstance(index, str):
                types[index] = INDEX
            elif isinstance(name := index["name"], str) and name not in schema.names:
                numbers = range(index["start"], index["stop"], index["step"])
                if len(numbers) == content.metadata.num_rows:
                    types[name], ranges[name] = INDEX, numbers
    return types, ranges


def _nan_as_null(cells: Any) -> Any:
    """Data frames hold a missing number as NaN, and not all of them write it as null."""
    return pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
