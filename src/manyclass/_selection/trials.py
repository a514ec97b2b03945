"""Rough multinomial fits on a sample of the rows, to compare ways of making features."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix, dense
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._selection.aims import Assessment, Scorer
from manyclass._selection.base import FitContext
from manyclass._selection.splits import HeldOut, validation_splits
from manyclass._solvers.auto import Auto
from manyclass._solvers.base import Start
from manyclass._solvers.driver import approach

_FOLDS = 5
_FEWEST_SCORED = 30
_FIRST_STRENGTH = 10.0  # C times the mean squared row norm.
_STEP = math.sqrt(10)
_MOST_STEPS = 4
_TOL, _MAX_ITER = 2e-2, 50
_LEAST_GAIN = 0.01


class Size(NamedTuple):
    most_rows: int
    most_classes: int
    n_scored: int  # It takes folds until they score so many rows.


@dataclass(frozen=True)
class Sample:
    """Some rows, with their classes numbered anew. Each fold trains on some, and scores others."""

    rows: HeldOut
    folds: list[tuple[Integers, Integers]]
    n_classes: int
    has_all_classes: bool
    intercept: bool
    n_threads: int

    @classmethod
    def of(cls, data: Dataset, context: FitContext, size: Size) -> Self | None:
        """None if too few rows can be spared. It keeps groups whole, and scores the user's rows."""
        rng, validation, (most_rows, most_classes, n_scored) = context.rng, context.validation, size
        present = np.flatnonzero(data.class_totals > 0)
        classes = np.sort(rng.permutation(present)[:most_classes])

        def some(rows: HeldOut, most: int) -> Integers:
            places = np.flatnonzero(np.isin(rows.labels, classes) & (rows.row_weights > 0))
            return np.sort(rng.permutation(places)[:most])

        places = some(whole := _singly(HeldOut.all_of(data), rng), most_rows)
        rows, every = whole.take(places), np.arange(len(places))
        folds: list[tuple[Integers, Integers]]
        if validation.given:
            given = _singly(validation.given, rng)
            given = given.take(some(given, most_rows // _FOLDS))
            rows = _joined(rows, given)
            folds = [(every, np.arange(len(every), len(rows.labels)))]
        else:
            groups = validation.for_rows(places).groups
            splits = validation_splits(rows.labels, rows.row_weights, rng, _FOLDS, groups, n_scored)
            folds = [(np.setdiff1d(every, split), split) for split in splits]
        rows = rows._replace(labels=classes.searchsorted(rows.labels).astype(np.int32))
        folds = [(a, b[np.isin(rows.labels[b], rows.labels[a])]) for a, b in folds]
        folds = [(a, b) for a, b in folds if len(b) and np.ptp(rows.labels[a])]
        is_whole, intercept = (
            len(classes) == len(present) and not data.is_multi_label,
            bool(data.rows.bias),
        )
        sample = cls(rows, folds, len(classes), is_whole, intercept, data.n_threads)
        return sample if sample.n_scored >= _FEWEST_SCORED else None

    @property
    def n_scored(self) -> int:
        return sum(len(scored) for _, scored in self.folds)

    def mapped(self, change: Callable[[Matrix], Matrix]) -> Self:
        return replace(self, rows=self.rows._replace(matrix=change(self.rows.matrix)))

    def dataset(self, places: Integers) -> Dataset:
        matrix, labels, row_weights = self.rows.take(places)
        rows = Rows(matrix, intercept=self.intercept)
        return Dataset(
            rows, labels, row_weights / row_weights.mean(), self.n_classes, self.n_threads
        )


@dataclass(frozen=True)
class Trial:
    C: float
    weights: list[Floats]  # Each fold's.
    found: Assessment


def best_trial(sample: Sample, context: FitContext) -> Trial:
    """It moves C up or down by half decades, while that lowers the log loss by 1%."""
    folds = [(sample.dataset(kept), sample.rows.take(scored)) for kept, scored in sample.folds]
    starts = [Start() for _ in folds]

    def at(C: float) -> Trial:
        weights, scored = [], []
        for place, (data, held_out) in enumerate(folds):
            starts[place] = reached = approach(
                Problem(data, Logistic(), BlockNorm(2), Penalty(C)),
                Auto(),
                starts[place],
                tol=_TOL,
                max_iter=_MAX_ITER,
                rng=context.rng,
                deadline=context.deadline,
            )
            assert reached.weights is not None
            weights.append(np.array(reached.weights))
            scored += held_out.scored(weights[-1])
        return Trial(C, weights, Scorer().assess(scored))

    first = best = at(_FIRST_STRENGTH / (folds[0][0].mean_squared_norm or 1))
    for factor in (_STEP, 1 / _STEP):
        for _ in range(_MOST_STEPS):
            trial, loss = at(best.C * factor), best.found.log_loss
            best = trial if trial.found.log_loss < loss else best
            if not trial.found.log_loss < (1 - _LEAST_GAIN) * loss or context.is_late:
                break
        if best is not first or context.is_late:
            break
    return best


def _singly(rows: HeldOut, rng: np.random.Generator) -> HeldOut:
    """A row of several labels keeps one of them, drawn at random."""
    if not isinstance(targets := rows.labels, Targets):
        return rows
    has_label, labels = targets.n_seen > 0, np.full(len(targets), UNKNOWN)
    drawn = targets.starts[:-1][has_label] + rng.integers(targets.n_seen[has_label])
    labels[has_label] = targets.codes[drawn]
    return rows._replace(labels=labels)


def _joined(first: HeldOut, second: HeldOut) -> HeldOut:
    if sparse.issparse(first.matrix):
        matrix = sparse.vstack([first.matrix, sparse.csr_matrix(second.matrix)], "csr")
    else:
        matrix = np.vstack([first.matrix, dense(second.matrix)])
    labels = np.append(first.labels, second.labels)
    return HeldOut(matrix, labels, np.append(first.row_weights, second.row_weights))
