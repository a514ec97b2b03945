"""From rows of text, as CSV files and workbooks hold them, to batches."""

import re
import warnings
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Integers
from manyclass._core.errors import InputError
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import TEXT, as_mask, is_blank
from manyclass._readers.layout import Layout
from manyclass._readers.notation import Marks, read_cell

BATCH_CELLS = 2**19

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.I)


def columns_of(rows: Sequence[Sequence[str | None]], width: int) -> list[Any]:
    flat = pa.array(list(chain.from_iterable(rows)), TEXT)
    by_column = flat.take(np.arange(len(flat)).reshape(len(rows), width).T.ravel())
    return [by_column.slice(place * len(rows), len(rows)) for place in range(width)]


def table_batch(columns: Sequence[Any], lines: Integers, layout: Layout, origin: Origin) -> Batch:
    """Without unnamed columns, and the headers of files that were joined on."""
    named = {name: cells for name, cells in zip(layout.names, columns, strict=True) if name}
    for place, (name, cells) in enumerate(zip(layout.names, columns, strict=True)):
        # Such a column comes from a trailing separator, or is a data frame's index.
        if not name and not is_blank(cells).all():
            message = f"{origin.name}: column {place + 1} has no name, and is ignored."
            warnings.warn(message, stacklevel=1)
    batch = Batch("table", pa.table(named), lines, origin)
    if len(named) == 1:  # There a blank line is a row whose one cell is empty.
        return batch
    is_empty = _in_every_column(named, lambda _, cells: is_blank(cells))
    is_header = np.zeros_like(is_empty)
    if layout.has_header:
        written = dict(zip(layout.names, map(str.strip, layout.header), strict=True))
        is_header = _in_every_column(named, lambda k, cells: as_mask(pc.equal(cells, written[k])))
        if is_header.any():
            message = f"{batch.where(int(is_header.argmax()))}: skipped a repeat of the header."
            warnings.warn(message, stacklevel=1)
    filled = batch.take(np.flatnonzero(~(is_empty | is_header)))
    if len(filled) > 2 and len(named) > 2 and _ends_with_totals(filled.cells):
        raise InputError(f"{filled.where(len(filled) - 1)}: this is a row of totals. Remove it.")
    keeps_empty_rows = origin.file and origin.file._keeps_empty_rows
    return batch.take(np.flatnonzero(~is_header)) if keeps_empty_rows else filled


def _ends_with_totals(table: Any) -> bool:
    word = table.column(0)[-1].as_py()
    if not _TOTAL.fullmatch(word) or as_mask(pc.equal(table.column(0), word)).sum() > 1:
        return False
    others = [cell for cells in table.columns[1:] if (cell := cells[-1].as_py().strip())]
    return bool(others) and all(read_cell(cell, Marks()) for cell in others)


def _in_every_column(named: dict[str, Any], test: Callable[[str, Any], Array]) -> Array:
    holds: Any = True
    for name, cells in named.items():
        if not (holds := holds & test(name, cells)).any():
            break
    return holds
