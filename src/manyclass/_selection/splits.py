"""Which rows to hold out while tuning."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.dataset import Dataset
from manyclass._prediction.scores import score_blocks
from manyclass._selection.temperature import Scored

_ENOUGH_ROWS = 100
_ENOUGH_GROUPS = 10


class HeldOut(NamedTuple):
    """Rows that score a candidate."""

    matrix: Matrix
    labels: Integers
    row_weights: Floats

    def take(self, rows: Integers) -> "HeldOut":
        return HeldOut(self.matrix[rows], self.labels[rows], self.row_weights[rows])

    def scored(self, weights: Floats) -> list[Scored]:
        scored, done = [], 0
        for scores in score_blocks(self.matrix, [weights[:-1]], weights[-1]):
            span = slice(done, done := done + len(scores))
            scored.append(Scored(scores, self.labels[span], self.row_weights[span]))
        return scored


class Fold(NamedTuple):
    data: Dataset  # The held-out rows have weight zero here.
    held_out: HeldOut


@dataclass(frozen=True)
class Validation:
    """What the user has said: rows of their own, or groups that must stay together, or nothing."""

    given: HeldOut | None = None
    groups: Integers | None = None

    def for_rows(self, rows: Integers) -> "Validation":
        return self if self.groups is None else replace(self, groups=self.groups[rows])

    def folds(self, data: Dataset, rng: np.random.Generator, n_folds: int = 10) -> list[Fold]:
        """The list is empty if no row can be spared."""
        if self.given is not None:
            return _scorable(data, self.given)
        whole, folds = HeldOut(data.rows.matrix, data.labels, data.row_weights), []
        for rows in validation_splits(data.labels, data.row_weights, rng, n_folds, self.groups):
            row_weights = data.row_weights.copy()
            row_weights[rows] = 0
            folds += _scorable(replace(data, row_weights=row_weights), whole.take(rows))
        return folds


def validation_splits(
    labels: Integers,
    row_weights: Floats,
    rng: np.random.Generator,
    n_folds: int = 10,
    groups: Integers | None = None,
) -> list[Integers]:
    """One stratified fold of the rows; several disjoint ones if one would be very small.

    Without ``groups``, each row is a group. A group counts for the class of its first row. Rows of
    weight zero, and the only group of a class, are never held out. Dealing the rest out in class
    order leaves every class a group to train on.
    """
    used = np.flatnonzero(row_weights > 0)
    if groups is None:
        firsts = members = np.arange(len(used))
    else:
        _, firsts, members = np.unique(groups[used], return_index=True, return_inverse=True)
    classes = labels[used[firsts]]
    class_sizes = np.bincount(classes)
    eligible = rng.permutation(np.flatnonzero(class_sizes[classes] > 1))
    class_places = rng.permutation(len(class_sizes))
    dealt = eligible[np.argsort(class_places[classes[eligible]], kind="stable")]
    fold_of = np.full(len(firsts), n_folds)
    fold_of[dealt] = np.arange(len(dealt)) % n_folds
    splits: list[Integers] = []
    for fold in range(min(n_folds, len(dealt))):
        splits.append(used[fold_of[members] == fold])
        n_groups = np.count_nonzero(fold_of <= fold)
        if sum(map(len, splits)) >= _ENOUGH_ROWS and n_groups >= _ENOUGH_GROUPS:
            break
    return splits


def _scorable(data: Dataset, held_out: HeldOut) -> list[Fold]:
    """A row whose class is not trained on is wrong for every candidate, and would only blur."""
    is_trained = np.bincount(data.labels, data.row_weights, data.n_classes) > 0
    is_kept = is_trained[held_out.labels] & (held_out.row_weights > 0)
    if not is_kept.any() or np.count_nonzero(is_trained) < 2:
        return []
    return [Fold(data, held_out if is_kept.all() else held_out.take(np.flatnonzero(is_kept)))]
