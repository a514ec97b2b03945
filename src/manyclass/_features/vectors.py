"""A column with a vector in each cell, such as an embedding; or the columns of an array."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._features.base import BLOCK_ENTRIES, are_floats, require_sound
from manyclass._features.numbers import (
    not_finite_remedy,
    read_numbers,
    standardised,
    stands_for_missing,
)
from manyclass._readers.batch import Batch
from manyclass._readers.cells import as_lists, is_blank, is_list, is_null


@dataclass(frozen=True)
class VectorColumn:
    """Each place is standardised, just as a numeric column of its own would be."""

    name: str
    means: Floats
    scales: Floats

    def __post_init__(self) -> None:
        width = len(self.means)
        are_sound = are_floats(self.means, width) and are_floats(self.scales, width, positive=True)
        require_sound(isinstance(self.name, str) and width and are_sound, "a vector column")

    @classmethod
    def fit(cls, name: str, cells: Any, batch: Batch) -> "VectorColumn":
        width = vector_width(name, cells, batch)
        blocks = partial(vector_blocks, name, cells, batch, width)
        return cls(name, *means_and_scales(lambda: (block for _, block in blocks()), width))

    @property
    def n_features(self) -> int:
        return len(self.means)

    def encode(self, cells: Any, batch: Batch) -> Floats:
        features = np.empty((len(batch), self.n_features), np.float32)
        for start, block in vector_blocks(self.name, cells, batch, self.n_features):
            features[start : start + len(block)] = standardised(block, self.means, self.scales)
        return features

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.n_features)]


def means_and_scales(blocks: Callable[[], Iterable[Floats]], width: int) -> tuple[Floats, Floats]:
    """:func:`mean_and_scale` of each column, in two passes over blocks of rows. NaN is missing."""
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    counts, means, squares = np.zeros((3, width))
    for block in blocks():
        lows, highs = np.fmin(lows, np.fmin.reduce(block)), np.fmax(highs, np.fmax.reduce(block))
    is_varied = lows < highs
    tops = np.where(is_varied, np.maximum(abs(lows), abs(highs)), np.inf)
    for block in blocks():  # Each block's moments are merged in, by Chan's formula.
        block = block / tops
        own_counts = (~np.isnan(block)).sum(axis=0)
        own_means = np.nansum(block, axis=0) / np.maximum(own_counts, 1)
        shares = own_counts / np.maximum(counts + own_counts, 1)
        squares += np.nansum((block - own_means) ** 2, axis=0)
        squares += (own_means - means) ** 2 * counts * shares
        means += (own_means - means) * shares
        counts += own_counts
    tops = np.where(is_varied, tops, 0.0)
    scales = np.sqrt(squares / np.maximum(counts, 1)) * tops
    constants = np.where(np.isfinite(lows), lows, 0.0)
    return np.where(is_varied, means * tops, constants), np.where(scales > 0, scales, 1.0)


def vector_width(name: str, cells: Any, batch: Batch) -> int:
    """The commonest length."""
    if isinstance(cells, np.ndarray):
        return cells.shape[1]
    lengths = pc.drop_null(pc.list_value_length(_lists(name, cells, batch))).to_numpy()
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
    except (TypeError, ValueError) as error:
        raise InputError(f"{batch.origin.name}: {quoted(name)} takes numbers ({error}).") from None
    is_missing = stands_for_missing(values, batch.origin)
    if (is_wrong := ~(np.isfinite(values) | is_missing)).any():
        row, place = divmod(int(is_wrong.argmax()), width)
        raise InputError(
            f"{batch.where(start + row)}: {name}[{place}] is {values[row, place]}. "
            + not_finite_remedy(values[row, place], batch.origin)
        )
    values[is_missing] = np.nan
    return values


def _from_lists(name: str, cells: Any, batch: Batch, start: int, width: int) -> Floats:
    lists = _lists(name, cells, batch)
    lengths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
    if (is_wrong := (lengths != width) & (lengths != 0)).any():
        row = int(is_wrong.argmax())
        raise InputError(
            f"{batch.where(start + row)}: {quoted(name)} has {counted(int(lengths[row]), 'number')}"
            f", but the model takes {width:,}. Give each row a vector of that length."
        )
    rows = np.flatnonzero(lengths)
    items = read_numbers(
        name,
        pc.list_flatten(lists),
        batch.origin,
        lambda at: batch.where(start + rows[at // width]),
    )
    values = np.full((len(lists), width), np.nan)
    values[rows] = items.reshape(len(rows), width)
    return values


def _lists(name: str, cells: Any, batch: Batch) -> Any:
    if is_list(cells):
        return cells
    if (lists := as_lists(cells)) is not None:
        return lists
    if (is_null(cells) | is_blank(cells)).all():
        return pa.nulls(len(cells), pa.large_list(pa.float64()))
    raise InputError(
        f"{batch.origin.name}: {quoted(name)} must hold a vector of numbers in each row, such as "
        "[0.1, 0.2]."
    )
