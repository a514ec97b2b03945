"""A numeric column, standardised."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Floats
from manyclass._core.first_release import fits_as_first_release
from manyclass._features.base import require_sound
from manyclass._features.number_cells import read_numbers
from manyclass._readers.batch import Batch

_LARGEST_FEATURE = 1e30


@dataclass(frozen=True)
class NumberColumn:
    name: str
    mean: float
    scale: float
    unit: str = ""  # What its cells may wear, such as "%" or "kg"; or that they are dates.
    sentinels: tuple[float, ...] = added_field(())  # Values such as -999 that stand for a gap.

    def __post_init__(self) -> None:
        is_named = isinstance(self.name, str) and isinstance(self.unit, str)
        are_numbers = all(
            isinstance(v, float) and math.isfinite(v) for v in (self.mean, self.scale)
        )
        require_sound(is_named and are_numbers and self.scale > 0, "a numeric column")

    @classmethod
    def fit(cls, name: str, cells: Any, batch: Batch, unit: str = "") -> "NumberColumn":
        values = read_numbers(name, cells, batch.origin, batch.where, unit)
        return cls(name, *mean_and_scale(values[~np.isnan(values)]), unit)

    @property
    def n_features(self) -> int:
        return 1

    def value_blocks(self, cells: Any, batch: Batch) -> Iterator[Floats]:
        """Before scaling, with NaN for a gap."""
        yield read_numbers(self.name, cells, batch.origin, batch.where, self.unit)[:, None]

    def encode(self, cells: Any, batch: Batch) -> Floats:
        return standardised(
            without(self.sentinels, next(self.value_blocks(cells, batch))), self.mean, self.scale
        )

    def feature_names(self) -> list[str]:
        return [self.name]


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
    return np.clip(values, -_LARGEST_FEATURE, _LARGEST_FEATURE).astype(np.float32)
