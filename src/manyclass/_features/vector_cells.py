"""Reading the cells of a vector column."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._features.base import BLOCK_ENTRIES
from manyclass._features.number_cells import not_finite_remedy, read_numbers, stands_for_missing
from manyclass._readers.batch import Batch
from manyclass._readers.cells import (
    is_blank,
    is_list,
    is_text,
    list_items,
    list_lengths,
    split_vectors,
)


def vector_width(name: str, cells: Any, batch: Batch) -> int:
    """The commonest length."""
    if isinstance(cells, np.ndarray):
        return cells.shape[1]
    lengths = list_lengths(_lists(name, cells, batch))
    values, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return int(values[counts.argmax()]) if len(values) else 1


def vector_blocks(name: str, cells: Any, batch: Batch, width: int) -> Iterator[tuple[int, Floats]]:
    """The first row's number and the values, block by block; NaN where they are missing."""
    size = max(1, BLOCK_ENTRIES // width)
    for start in range(0, len(cells), size):
        read = _from_array if isinstance(cells, np.ndarray) else _from_lists
        yield start, read(name, cells[start : start + size], batch, start, width)


def _from_array(name: str, cells: Array, batch: Batch, start: int, width: int) -> Floats:
    try:
        values = cells.astype(np.float64)
    except (TypeError, ValueError):
        row, place = next(at for at in np.ndindex(cells.shape) if not _is_number(cells, at))
        raise InputError(
            f"{batch.where(start + row)}: {quoted(name)} takes numbers, and {name}[{place}] is "
            f"{quoted(cells[row, place])}. Write a number, or None if the value is missing."
        ) from None
    is_missing = stands_for_missing(values, batch.origin)
    if cells.dtype == object:
        is_missing = is_missing | np.equal(cells, np.array(None))
    if (is_wrong := ~(np.isfinite(values) | is_missing)).any():
        row, place = divmod(int(is_wrong.argmax()), width)
        raise InputError(
            f"{batch.where(start + row)}: {name}[{place}] is {values[row, place]}. "
            + not_finite_remedy(values[row, place], batch.origin)
        )
    values[is_missing] = np.nan
    return values


def _is_number(cells: Array, at: tuple[int, ...]) -> bool:
    try:
        cells[at[0], at[1] : at[1] + 1].astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def _from_lists(name: str, cells: Any, batch: Batch, start: int, width: int) -> Floats:
    lists = _lists(name, cells, batch)
    lengths = list_lengths(lists)
    if (is_wrong := (lengths != width) & (lengths != 0)).any():
        row = int(is_wrong.argmax())
        raise InputError(
            f"{batch.where(start + row)}: {quoted(name)} has {counted(int(lengths[row]), 'number')}"
            f", but the model takes {width:,}. Give each row a vector of that length."
        )
    rows = np.flatnonzero(lengths)
    items = read_numbers(
        name,
        list_items(lists),
        batch.origin,
        lambda at: batch.where(start + rows[at // width]),
    )
    values = np.full((len(lists), width), np.nan)
    values[rows] = items.reshape(len(rows), width)
    return values


def _lists(name: str, cells: Any, batch: Batch) -> Any:
    if is_list(cells):
        return cells
    if is_text(cells):
        return split_vectors(cells)
    if is_blank(cells).all():
        return [None] * len(cells)
    raise InputError(
        f"{batch.origin.name}: {quoted(name)} must hold a vector of numbers in each row, such as "
        "[0.1, 0.2]."
    )
