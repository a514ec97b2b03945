"""Which rows to hold out while tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._core.first_release import fits_as_first_release
from manyclass._core.memory import available_bytes, fits_in_memory
from manyclass._data.base import Data, Shard, total
from manyclass._data.dataset import Dataset
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._selection.temperature import Scored

_ENOUGH_ROWS = 100
_ROWS_PER_GROUP = 10  # Enough rows must also come from a tenth as many groups.
# Small data is scored on up to this many rows, in as many folds as the multiply-adds allow.
_AMPLE_ROWS, _SMALL_DATA, _SPARE_WORK = 2000, 10_000, 2**24
_MOST_SCORES = 2**25
_MOST_ROWS = 50_000
_PLENTY_ROWS, _PLENTY_TAGGED_ROWS = 10_000, 4000
_MEMORY_PER_SCORE = 32  # So that scores of eight bytes take a quarter of it.
_LEAST_ROWS = 200  # Even where memory is short.


class HeldOut(NamedTuple):
    """Rows that score a candidate."""

    matrix: Matrix
    labels: Any  # As in a Dataset.
    row_weights: Floats

    @classmethod
    def all_of(cls, data: Dataset) -> "HeldOut":
        return cls(data.rows.matrix, data.labels, data.row_weights)

    def take(self, rows: Integers) -> "HeldOut":
        return HeldOut(self.matrix[rows], self.labels[rows], self.row_weights[rows])

    def scored(self, weights: Floats) -> list[Scored]:
        weights = np.ascontiguousarray(weights)  # Or each block would copy them.
        head = Head(Weights((weights[:-1],)), weights[-1], np.arange(weights.shape[1]))
        scored, done = [], 0
        for scores in head.score_blocks(self.matrix):
            span = slice(done, done := done + len(scores))
            scored.append(Scored(scores, self.labels[span], self.row_weights[span]))
        return scored


class Fold(NamedTuple):
    data: Data  # The held-out rows have weight zero here.
    held_out: "HeldOut | _HeldOutInShards"


@dataclass(frozen=True)
class Validation:
    """What the user has said: rows of their own, or groups that must stay together, or nothing."""

    given: HeldOut | None = None
    groups: Integers | None = None
    # For each row, if some must always train. Unset, it leaves older checkpoints their hashes.
    may_score: Array | None = added_field(None)  # noqa: RUF009

    def for_rows(self, rows: Integers) -> "Validation":
        groups, may_score = (a if a is None else a[rows] for a in (self.groups, self.may_score))
        return replace(self, groups=groups, may_score=may_score)

    def _eligible(self, data: Dataset) -> Floats:
        return data.row_weights if self.may_score is None else data.row_weights * self.may_score

    def folds(self, data: Data, rng: np.random.Generator, n_folds: int = 10) -> list[Fold]:
        """The list is empty if no row can be spared."""
        if self.given is not None:
            return _scorable(data, self.given)
        # The held-out scores are all kept at once, so with very many of them the share shrinks.
        most_rows = min(max(_MOST_SCORES // data.n_classes, 1000), _MOST_ROWS)
        row_bytes = _MEMORY_PER_SCORE * data.n_classes
        if not fits_in_memory(row_bytes * data.n_used / n_folds):
            most_rows = min(most_rows, max(available_bytes() // row_bytes, _LEAST_ROWS))
        n_folds = max(n_folds, data.n_used // most_rows)
        if not isinstance(data, Dataset):
            if self.groups is not None:
                raise InputError("groups needs all rows in memory. Give X_val and y_val instead.")
            return _sharded_folds(data, partial(_drawn_rows, int(rng.integers(2**62)), n_folds))
        whole, folds = HeldOut.all_of(data), []
        enough = _ENOUGH_ROWS
        if data.n_used < _SMALL_DATA and (affordable := affordable_folds(data)) > 1:
            if n_folds == 10 and affordable > 2 and data.n_used > _ENOUGH_ROWS:
                n_folds = 5  # Fifths score as many rows in half the fits.
            enough = min(
                max((2 * affordable - 1) * data.n_used // (2 * n_folds), enough), _AMPLE_ROWS
            )
        labels, row_weights = data.labels, self._eligible(data)
        for rows in validation_splits(labels, row_weights, rng, n_folds, self.groups, enough):
            folds += _scorable(_without(data, rows), whole.take(rows))
        return folds

    def one_fold(self, data: Dataset, rng: np.random.Generator) -> tuple[Dataset, HeldOut] | None:
        """For a tuner that keeps few scores a row. None if no row can be spared."""
        held_out = self.given
        if held_out is None:
            n_folds = 5 if data.n_used < _SMALL_DATA else max(10, data.n_used // _PLENTY_ROWS)
            splits = validation_splits(
                data.labels, self._eligible(data), rng, n_folds, self.groups, 0
            )
            if not splits:
                return None
            data, held_out = _without(data, splits[0]), HeldOut.all_of(data).take(splits[0])
        return cast("tuple[Dataset, HeldOut] | None", next(iter(_scorable(data, held_out)), None))

    def multi_label_folds(
        self, data: Dataset, rng: np.random.Generator
    ) -> list[tuple[Dataset, HeldOut]]:
        """They are not stratified: chances must allow for the labels that training rows lack.

        If no row can be spared, the rows judge themselves.
        """
        if self.given is not None:
            return [(data, self.given)]
        n_folds = 5 if data.n_used < _SMALL_DATA else max(10, data.n_used // _PLENTY_TAGGED_ROWS)
        enough = min(max(affordable_folds(data) * data.n_used // 5, _ENOUGH_ROWS), _AMPLE_ROWS)
        alike, whole = np.zeros(len(data.labels), np.int32), HeldOut.all_of(data)
        splits = validation_splits(alike, data.row_weights, rng, n_folds, self.groups, enough)
        folds = [(_without(data, rows), whole.take(rows)) for rows in splits]
        folds = [fold for fold in folds if fold[0].class_totals.any()]
        return folds or [(data, whole.take(np.arange(len(alike))))]


def affordable_folds(data: Data) -> int:
    """How many fits of these rows take too little time to matter."""
    layout = data.layout
    work = (layout.n_entries + 4 * layout.n_features) * data.n_classes
    return 0 if fits_as_first_release() else _SPARE_WORK // work


def validation_splits(
    labels: Integers,
    row_weights: Floats,
    rng: np.random.Generator,
    n_folds: int = 10,
    groups: Integers | None = None,
    enough_rows: int = _ENOUGH_ROWS,
) -> list[Integers]:
    """Disjoint stratified folds of the rows, until they hold enough.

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
        if sum(map(len, splits)) >= enough_rows and n_groups >= enough_rows // _ROWS_PER_GROUP:
            break
    return splits


def _without(data: Dataset, rows: Integers) -> Dataset:
    row_weights = data.row_weights.copy()
    row_weights[rows] = 0
    return replace(data, row_weights=row_weights)


def _scorable(data: Data, held_out: HeldOut) -> list[Fold]:
    """A row whose class is not trained on is wrong for every candidate, and would only blur."""
    is_trained = data.class_totals > 0
    is_kept = is_trained[held_out.labels] & (held_out.row_weights > 0)
    if not is_kept.any() or np.count_nonzero(is_trained) < 2:
        return []
    return [Fold(data, held_out if is_kept.all() else held_out.take(np.flatnonzero(is_kept)))]


@dataclass(frozen=True)
class _HeldOutInShards:
    """Rows that stay where they are. Only their scores travel, and those are few."""

    data: Data
    rows_of: Callable[[Shard], Integers]
    is_trained: Array

    def scored(self, weights: Floats) -> list[Scored]:
        return total(self.data, partial(_shard_scored, self.rows_of, self.is_trained, weights))


def _sharded_folds(data: Data, rows_of: Callable[[Shard], Integers]) -> list[Fold]:
    rest = data.viewed(partial(_shard_without, rows_of))
    is_trained = rest.class_totals > 0
    spared = (data.class_totals - rest.class_totals)[is_trained]
    if np.count_nonzero(is_trained) < 2 or not (spared > 1e-9 * data.total_weight).any():
        return []
    return [Fold(rest, _HeldOutInShards(data, rows_of, is_trained))]


def _drawn_rows(seed: int, n_folds: int, shard: Shard) -> Integers:
    """Each shard draws its own rows. No shard sees enough of a rare class to stratify."""
    draws = np.random.default_rng([seed, shard.number]).random(len(shard.data.labels))
    return np.flatnonzero((draws * n_folds < 1) & (shard.data.row_weights > 0))


def _shard_without(rows_of: Callable[[Shard], Integers], shard: Shard) -> Dataset:
    return _without(shard.data, rows_of(shard))


def _shard_scored(
    rows_of: Callable[[Shard], Integers], is_trained: Array, weights: Floats, shard: Shard
) -> list[Scored]:
    rows = rows_of(shard)
    rows = rows[is_trained[shard.data.labels[rows]]]
    return HeldOut.all_of(shard.data).take(rows).scored(weights) if len(rows) else []
