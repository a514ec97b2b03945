"""Parquet files, a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.memory import block_bytes
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import as_table
from manyclass._readers.data_file import DataFile
from manyclass._readers.layout import check_names
from manyclass._readers.notation import Marks
from manyclass._readers.streams import open_bytes, reporting_damage

_SAMPLED_ROWS = 16
_BATCH_BYTES = 2**23
_BATCH_ROWS = 2**14


def read_parquet(file: DataFile) -> Iterator[Batch]:
    import pyarrow.parquet

    marks = Marks(file.decimal == ",", file.decimal == ".") if file.decimal else Marks()
    origin, done = Origin(str(file), "row {}", file, marks=marks), 1
    with open_bytes(file, seekable=True) as stream, reporting_damage(file, pa.ArrowException):
        content = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        names = content.schema_arrow.names
        check_names(names, str(file))
        kept = [name for name in names if not name.startswith("__index_level_")]  # From pandas.
        for rows in content.iter_batches(_batch_size(content), use_threads=False):
            rows.validate(full=True)
            table = as_table(pa.Table.from_batches([rows]).select(kept))
            table = pa.table(list(map(_nan_as_null, table.columns)), names=table.column_names)
            yield Batch("table", table, np.arange(done, done := done + len(table)), origin)


def _batch_size(content: Any) -> int:
    """From the first rows. Asking for a damaged column's metadata would abort the process."""
    first = next(content.iter_batches(_SAMPLED_ROWS, use_threads=False), None)
    row_bytes = first.nbytes // len(first) if first else 0
    return int(np.clip(block_bytes(_BATCH_BYTES) // max(row_bytes, 1), 1, _BATCH_ROWS))


def _nan_as_null(cells: Any) -> Any:
    """Data frames hold a missing number as NaN, and not all of them write it as null."""
    return pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
