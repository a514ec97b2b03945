"""Which rows a certificate keeps from the learner. No split looks at a row that it may hold out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted

LEAST_ROWS = 20  # With fewer, even a faultless model could not be certified below 50%.
_MANY_CLASSES = 100


class Split(NamedTuple):
    kept: Integers
    held_out: Integers


def split_rng(seed: int) -> np.random.Generator:
    """A stream of its own: a fit with the same seed must not see the draws that made the split."""
    return np.random.default_rng(seed).spawn(1)[0]


def split_rows(codes: Integers, seed: int, groups: Integers | None = None) -> Split:
    """A fifth at random, or a tenth with many classes; whole groups if there are any.

    The classes are counted among the rows that train either way, so nothing about a held-out row
    affects the split. For the same reason the split is not stratified.
    """
    units = np.arange(len(codes)) if groups is None else groups

    def count_kept(places: Integers, n_units: int) -> int:
        usual = n_units - n_units // 5
        has_many_classes = len(np.unique(codes[places < usual])) > _MANY_CLASSES
        return n_units - n_units // 10 if has_many_classes else usual

    return _split(units, seed, count_kept, "row" if groups is None else "group")


def split_tenth(n_rows: int, seed: int) -> Split:
    return _split(np.arange(n_rows), seed, lambda _, n_units: n_units - n_units // 10, "row")


def one_of_each(groups: Integers, seed: int) -> Integers:
    """A random row of each group. Those rows are independent if the groups are."""
    order = split_rng(seed).spawn(1)[0].permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def _split(
    units: Integers, seed: int, count_kept: Callable[[Integers, int], int], unit: str
) -> Split:
    n_units = int(units.max(initial=-1)) + 1
    if n_units < 10:
        raise InputError(
            f"A certificate cannot be had from {counted(n_units, unit)} (n_samples={len(units)}). "
            f"It takes 10 {unit}s to hold any out, and some hundreds for a useful bound."
        )
    places = np.argsort(split_rng(seed).permutation(n_units))[units]
    is_kept = places < count_kept(places, n_units)
    return Split(np.flatnonzero(is_kept), np.flatnonzero(~is_kept))
