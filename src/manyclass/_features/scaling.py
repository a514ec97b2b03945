"""The scaling of several numeric columns, taken together."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._features.numbers import NumberColumn, standardised, without


def joint_scaling(columns: Sequence[NumberColumn]) -> Callable[[Floats], Floats]:
    """From rows of the columns' values to their features."""
    means, scales = np.array([[column.mean, column.scale] for column in columns]).T
    if not any(column.sentinels for column in columns):
        return partial(standardised, means=means, scales=scales)
    return partial(_without_sentinels, columns, means, scales)


def _without_sentinels(
    columns: Sequence[NumberColumn], means: Floats, scales: Floats, rows: Floats
) -> Floats:
    values = [without(column.sentinels, each) for column, each in zip(columns, rows.T, strict=True)]
    return standardised(np.column_stack(values), means, scales)
