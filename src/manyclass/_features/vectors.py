"""A column with a vector in each cell, such as an embedding; or the columns of an array."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Floats
from manyclass._core.wording import counted
from manyclass._features.base import are_floats, require_sound
from manyclass._features.column import Column, Fitting, named
from manyclass._features.numbers import column_scales, standardised, without
from manyclass._features.vector_cells import vector_blocks, vector_width
from manyclass._readers.batch import Batch


@dataclass(frozen=True)
class VectorColumn(Column):
    """Each place is standardised, just as a numeric column of its own would be."""

    role: ClassVar[str] = "vector"

    name: str
    means: Floats
    scales: Floats
    sentinels: tuple[float, ...] = added_field(())

    def __post_init__(self) -> None:
        width = len(self.means)
        are_sound = are_floats(self.means, width) and are_floats(self.scales, width, positive=True)
        require_sound(width and are_sound, "a vector column")

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        width = vector_width(name, cells, batch := fitting.batch)
        blocks = partial(vector_blocks, name, cells, batch, width)
        return cls(name, *means_and_scales(lambda: (block for _, block in blocks()), width))

    @property
    def n_features(self) -> int:
        return len(self.means)

    @property
    def vector_width(self) -> int:
        return len(self.means)

    @property
    def means_and_scales(self) -> tuple[Floats, Floats]:
        return self.means, self.scales

    def value_blocks(self, cells: Any, batch: Batch) -> Iterator[Floats]:
        """Before scaling, with NaN for a gap."""
        return (block for _, block in vector_blocks(self.name, cells, batch, self.n_features))

    def encode(self, cells: Any, batch: Batch) -> Floats:
        features = np.empty((len(batch), self.n_features), np.float32)
        for start, block in vector_blocks(self.name, cells, batch, self.n_features):
            block = without(self.sentinels, block)
            features[start : start + len(block)] = standardised(block, self.means, self.scales)
        return features

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{place}]" for place in range(self.n_features)]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        width = counted(sum(column.n_features for column in columns), "number")
        return f"{named(columns, 'vector')} of {width}"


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
    ends = np.where(is_varied, [lows, highs], 0.0) / tops
    tops = np.where(is_varied, tops, 0.0)
    scales = column_scales(means, np.sqrt(squares / np.maximum(counts, 1)), *ends) * tops
    constants = np.where(np.isfinite(lows), lows, 0.0)
    return np.where(is_varied, means * tops, constants), np.where(scales > 0, scales, 1.0)
