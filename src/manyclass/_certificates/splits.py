"""Which rows a certificate keeps from the learner. No split looks at a row that it may hold out."""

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


def split_rows(
    codes: Integers, seed: int, groups: Integers | None = None, size: float | None = None
) -> Split:
    """At random, and by whole groups if there are any. ``size`` is a share, or from 1 a count.

    By default it is a fifth, or a tenth with many classes. The classes are counted among the rows
    that train either way, so nothing about a held-out row affects the split. For the same reason
    the split is not stratified.
    """
    units, unit = (np.arange(len(codes)), "row") if groups is None else (groups, "group")
    n_units = int(units.max(initial=-1)) + 1
    places = np.argsort(_split_rng(seed).permutation(n_units))[units]
    if size is None:
        has_many_classes = len(np.unique(codes[places < n_units - n_units // 5])) > _MANY_CLASSES
        size = 0.1 if has_many_classes else 0.2
    n_held_out = int(size if size >= 1 else size * n_units + 1e-9)
    if not 0 < n_held_out < n_units:
        raise InputError(
            f"A hold-out of {size:g} leaves one side of {counted(n_units, unit)} empty "
            f"(n_samples={len(units)}). A useful certificate takes some hundreds of {unit}s."
        )
    is_kept = places < n_units - n_held_out
    return Split(np.flatnonzero(is_kept), np.flatnonzero(~is_kept))


def one_of_each(groups: Integers, seed: int) -> Integers:
    """A random row of each group. Those rows are independent if the groups are."""
    order = _split_rng(seed).spawn(1)[0].permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def _split_rng(seed: int) -> np.random.Generator:
    """A stream of its own: a fit with the same seed must not see the draws that made the split."""
    return np.random.default_rng(seed).spawn(1)[0]
