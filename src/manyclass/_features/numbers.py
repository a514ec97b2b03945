"""A numeric column, standardised."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Floats
from manyclass._core.first_release import fits_as_first_release
from manyclass._core.ranges import Finite, Positive
from manyclass._features.column import Column, Fitting, named
from manyclass._features.notations import Notation
from manyclass._features.number_cells import read_numbers
from manyclass._readers.batch import Batch

_LARGEST_FEATURE = 1e30


@dataclass(frozen=True)
class NumberColumn(Column):
    role: ClassVar[str] = "number"

    name: str
    mean: Finite
    scale: Positive
    unit: str = ""  # What its cells may wear, such as "%" or "kg"; or that they are dates.
    sentinels: tuple[float, ...] = added_field(())  # Values such as -999 that stand for a gap.

    @classmethod
    def fit(cls, name: str, cells: Any, fitting: Fitting) -> Self:
        batch, unit = fitting.batch, fitting.unit
        values = read_numbers(name, cells, batch.origin, batch.where, unit, fitting.notation)
        return cls(name, *mean_and_scale(values[~np.isnan(values)]), unit)

    @property
    def n_features(self) -> int:
        return 1

    @property
    def means_and_scales(self) -> tuple[float, float]:
        return self.mean, self.scale

    def read(self, cells: Any, batch: Batch, notation: Notation) -> Floats:
        """With NaN for a gap."""
        return read_numbers(self.name, cells, batch.origin, batch.where, self.unit, notation)

    def value_blocks(self, cells: Floats, batch: Batch) -> Iterator[Floats]:
        """Before scaling."""
        yield cells[:, None]

    def encode(self, cells: Floats, batch: Batch) -> Floats:
        return standardised(without(self.sentinels, cells[:, None]), self.mean, self.scale)

    def feature_names(self) -> list[str]:
        return [self.name]

    @classmethod
    def describe(cls, columns: Sequence[Self]) -> str:
        return named(columns, "numeric")


def mean_and_scale(values: Floats) -> tuple[float, float]:
    """A constant column gets the scale 1."""
    if len(values) == 0 or values.min() == values.max():
        return (float(values[0]) if len(values) else 0.0), 1.0
    top = float(np.abs(values).max())  # Dividing by it keeps the squares from overflowing.
    values = values / top
    mean = np.mean(values)
    scale = column_scales(mean, np.std(values), values.min(), values.max())
    return float(mean) * top, float(scale) * top or 1.0


def column_scales(means: Any, deviations: Any, lows: Any, highs: Any) -> Any:
    """The standard deviation, except in a column of two values, such as 0 and 1.

    Standardising makes a rare 1 so large that the penalty hardly holds its weight, and no scaling
    leaves it too little. The geometric mean of the two does better than either.
    """
    if fits_as_first_release():
        return deviations
    # Only a column with nothing between its ends reaches this variance.
    is_two_valued = deviations**2 >= (1 - 1e-9) * (highs - means) * (means - lows)
    return np.where(is_two_valued, np.sqrt(deviations * (highs - lows) / 2), deviations)


def without(sentinels: tuple[float, ...], values: Floats) -> Floats:
    return np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values


def standardised(values: Floats, means: Any, scales: Any) -> Floats:
    """A missing value, which is NaN here, becomes the mean."""
    with np.errstate(all="ignore"):
        return as_features(np.where(np.isnan(values), 0.0, values / scales - means / scales))


def as_features(values: Floats) -> Floats:
    return values.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE).astype(np.float32)
