"""Which rows a certificate keeps from the learner. No split looks at a row that it may hold out."""

from typing import NamedTuple

import numpy as np

from manyclass._certificates.draws import USUAL_SHARE, one_side_empty, share_for_classes
from manyclass._certificates.multi_label_predictions import are_tuples
from manyclass._core.arrays import Array, Integers

LEAST_ROWS = 20  # With fewer, even a faultless model could not be certified below 50%.
ONE_CLASS_LEFT = (
    "Only one class is left to train on once rows are held out. Add rows of the rare labels, or "
    "train on all rows without a certificate."
)


class Split(NamedTuple):
    kept: Integers
    held_out: Integers


def split_rows(
    labels: Array, seed: int, groups: Integers | None = None, size: float | None = None
) -> Split:
    """At random, and by whole groups if there are any. ``size`` is a share, or from 1 a count.

    By default it is a fifth, or a tenth with many classes. The classes are counted among the rows
    that train either way, so nothing about a held-out row affects the split. For the same reason
    the split is not stratified. ``labels`` are each row's code, or its tuple of labels.
    """
    units, unit = (np.arange(len(labels)), "row") if groups is None else (groups, "group")
    n_units = int(units.max(initial=-1)) + 1
    places = np.argsort(_split_rng(seed).permutation(n_units))[units]
    if size is None:
        is_sure_to_train = places < n_units - _count_of(USUAL_SHARE, n_units)
        sure = labels[is_sure_to_train]
        size = share_for_classes(len(set().union(*sure) if are_tuples(sure) else np.unique(sure)))
    if not 0 < (n_held_out := _count_of(size, n_units)) < n_units:
        raise one_side_empty(size, n_units, unit, f" (n_samples={len(units)})")
    is_kept = places < n_units - n_held_out
    return Split(np.flatnonzero(is_kept), np.flatnonzero(~is_kept))


def split_codes(rows: Array) -> Integers:
    """For rows that are tuples of labels. Each different set gets a number."""
    places: dict[frozenset[object], int] = {}
    return np.array([places.setdefault(frozenset(row), len(places)) for row in rows], np.intp)


def one_of_each(groups: Integers, seed: int) -> Integers:
    """A random row of each group. Those rows are independent if the groups are."""
    order = _split_rng(seed).spawn(1)[0].permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def _count_of(size: float, n_units: int) -> int:
    return int(size if size >= 1 else size * n_units + 1e-9)


def _split_rng(seed: int) -> np.random.Generator:
    """A stream of its own: a fit with the same seed must not see the draws that made the split."""
    return np.random.default_rng(seed).spawn(1)[0]
