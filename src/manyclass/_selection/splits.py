"""Which rows to hold out while tuning."""

import math

import numpy as np

from manyclass._core.arrays import Floats, Integers

_ENOUGH_ROWS = 100


def validation_splits(
    labels: Integers, row_weights: Floats, rng: np.random.Generator, folds: int = 10
) -> list[Integers]:
    """One stratified fold of the rows; several disjoint ones if one would be very small.

    Rows of weight zero, and the only row of a class, are never held out. Dealing the rest out in
    class order leaves every class at least one row to train on. The list may be empty.
    """
    used = np.flatnonzero(row_weights > 0)
    class_sizes = np.bincount(labels[used])
    eligible = rng.permutation(used[class_sizes[labels[used]] > 1])
    class_places = rng.permutation(len(class_sizes))
    dealt = eligible[np.argsort(class_places[labels[eligible]], kind="stable")]
    count = min(folds, len(dealt), math.ceil(_ENOUGH_ROWS * folds / max(len(dealt), 1)))
    return [np.sort(dealt[fold::folds]) for fold in range(count)]
