"""The working-set method: find the rivals that matter, solve for those alone, and repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Matrix
from manyclass._objective.problem import Point
from manyclass._solvers.base import Start
from manyclass._solvers.working_set.ascent import Progress, ascend
from manyclass._solvers.working_set.class_ascent import Settings
from manyclass._solvers.working_set.data import LabelSetData, indicator
from manyclass._solvers.working_set.mining import Wanted, mine
from manyclass._solvers.working_set.neighbours import is_worth_it, rivals_among_neighbours
from manyclass._solvers.working_set.objective import SparseProblem
from manyclass._solvers.working_set.pairs import (
    Pairs,
    as_matrix,
    extrapolate,
    no_pairs,
    renewed,
    row_totals,
)
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._solvers.working_set.transpose import AnyWeights, from_matrix

_NEW_RIVALS = 16  # A row may list so many, and two more for each of its duals that is not zero.
_RANDOM_RIVALS = 4
_NEW_FEATURES = 0.75
_NEARNESS = 0.85  # A class joins the set at this share of the threshold, as it may soon pass it.
_ROUGH_GAP = 0.15
_MOST_EPOCHS = 8
_MOST_ASCENTS = 8  # Between two searches.
_CLASS_TOL = 0.1  # These two are shares of the present gap,
_SET_TOL = 0.5
_PRUNING = 0.1  # and this is a share of tol.
_MOMENTUM = 0.6  # From a round's third ascent on, the duals first repeat this much of their move.
_WITHIN_REACH = 12  # From a gap of so many times tol, one round aims for tol itself.
_NEARLY = 2  # Weights with a gap of so many times tol are kept in mind for a round.
_LAST_GAIN = 2  # An ascent divides the gap that it met by this at least, as a rule.
_BEFORE_COSTLY = 0.25  # Ascents go this much further if the next search costs many of them.
_FIRST_PRUNING = 0.1  # Weights that are fitted to the labels alone need only suggest rivals.
_LEAST_TOL = 1e-13  # About what float32 weights allow.
_PATIENCE = 20  # Rounds without a smaller gap,
_LEAST_RISE = 1e-3  # or a dual objective that closes this share of it.


class State(NamedTuple):
    """It suits the same rows and labels under any C, scales and weights, and is not used up."""

    pairs: Pairs
    rivals: Matrix


class WorkingSet:
    """A :class:`Solver` of :class:`SparseProblem`."""

    def declines(self, problem: object) -> str | None:
        return None if isinstance(problem, SparseProblem) else "it suits only the sparse hinge loss"

    def memory(self, problem: SparseProblem) -> float:
        """An estimate for typical rows, since the fit itself decides how many rivals matter."""
        data, rows = problem.data, problem.data.rows
        n_labels, row_length = data.labels.nnz, rows.n_entries / rows.n_rows
        n_pairs = min(_NEW_RIVALS * rows.n_rows + 6 * n_labels, rows.n_rows * data.n_classes)
        sizes = np.bincount(data.labels.indices)
        # A class's further rows bring ever fewer new features.
        n_weights = np.minimum(2 * row_length * sizes**_NEW_FEATURES, rows.n_features).sum()
        n_weights = rows.n_features * data.n_classes if rows.is_dense else n_weights
        largest = min(4 * sizes.max(initial=0) + 1000, rows.n_rows)
        per_pair = 72 + (0 if rows.is_dense else 12 * row_length)
        per_thread = 36 * rows.n_features + 28 * data.n_classes + per_pair * largest
        shared = 30 * n_pairs + 32 * n_weights + 120 * rows.n_rows
        value_bytes = rows.matrix.dtype.itemsize + 4 * (not rows.is_dense)
        if not isinstance(rows, SplitRows):  # They are copied, to be put in order.
            return float(shared + data.n_threads * per_thread + value_bytes * rows.n_entries)
        if (room := rows.executor.room) == np.inf:  # The workers have memory of their own.
            return float(shared)
        share = max(room, value_bytes * row_length * largest)
        # The pairs and weights are copied only while no share is.
        copies = 14 * n_pairs + 8 * n_weights
        return float(shared + data.n_threads * per_thread + max(2 * share - copies, 0))

    def steps(
        self, problem: SparseProblem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator["Round"]:
        data, loss, tol = problem.data, problem.loss, max(tol, _LEAST_TOL)

        def improve(class_tol: float, pruning: float, epochs: int) -> tuple[AnyWeights, Progress]:
            posed = float(problem.C), float(loss.threshold), float(loss.competition)
            seed = int(rng.integers(2**62))
            return ascend(problem, pairs, Settings(*posed, class_tol, pruning, epochs, seed))

        state = start.state if isinstance(start.state, State) else None
        pairs = state.pairs if state else no_pairs(data.n_classes)
        pairs = renewed(pairs, data.labels, data.row_weights, are_labels=True)
        if state:
            rivals = state.rivals
        elif start.weights is not None:
            rivals = _rivals(problem, pairs, from_matrix(start.weights, data.n_threads))
        elif data.rows.is_dense:
            pairs = renewed(pairs, _random_rivals(data, rng), data.row_weights, are_labels=False)
            rivals = _rivals(problem, pairs, improve(_CLASS_TOL, _FIRST_PRUNING, _MOST_EPOCHS)[0])
        else:
            rivals = _rivals(problem, pairs, improve(1.0, _FIRST_PRUNING, 1)[0])
        gap, least_gap, idle_rounds, pruning = 1.0, np.inf, 0, _PRUNING * min(tol, 0.05)
        is_costly = data.rows.is_dense and is_worth_it(data)
        may_be_rough, met, best_dual = state is None, np.inf, -np.inf
        known: tuple[Point, Matrix] | None = None
        while idle_rounds < _PATIENCE:
            pairs = renewed(
                pairs, rivals, data.row_weights, are_labels=False, n_threads=data.n_threads
            )
            goal = _LAST_GAIN * tol if gap < _WITHIN_REACH * tol else _SET_TOL * gap
            earlier, dual = None, -np.inf
            for number in range(_MOST_ASCENTS if gap < 1 else 1):
                if number:
                    earlier = extrapolate(pairs, earlier, _MOMENTUM)
                weights, progress = improve(_CLASS_TOL * gap, pruning, _MOST_EPOCHS)
                earlier, dual = earlier if progress.dual > dual else None, progress.dual
                if known and problem.gap(known[0].upper, progress.dual / problem.C) <= tol:
                    # The better duals may prove that weights already measured are good enough.
                    yield Round(problem, pairs, weights, progress, False, known)
                    known = None
                is_rough = may_be_rough and is_costly and progress.gap > _ROUGH_GAP
                if progress.gap <= (_BEFORE_COSTLY if is_costly and not is_rough else 1) * goal:
                    break
            may_be_rough = is_rough
            iterate = Round(problem, pairs, weights, progress, may_be_rough)
            yield iterate
            rivals, estimate = iterate.rivals, iterate.estimate
            # Newer weights are a little more accurate, so only a costly search is worth sparing.
            is_near = is_costly and not is_rough and estimate < _NEARLY * tol
            known = iterate.measured if is_near else None
            before, gap = gap, min(estimate, 1.0)
            del iterate, weights
            may_be_rough, met = may_be_rough and progress.gap < met, progress.gap
            if gap > 0.8 * before and progress.gap < gap:  # Pruning may be the cause.
                pruning /= 4
            has_risen = progress.dual - best_dual > _LEAST_RISE * gap * abs(progress.dual)
            idle_rounds = 0 if estimate < least_gap or has_risen else idle_rounds + 1
            least_gap = np.inf if may_be_rough else min(estimate, least_gap)
            best_dual = max(progress.dual, best_dual)


@dataclass(frozen=True)
class Round:
    """An :class:`Iterate`. The pass that measures its objective also finds the next rivals."""

    problem: SparseProblem
    pairs: Pairs
    weights: AnyWeights
    progress: Progress
    is_rough: bool  # If so, it is measured only when the driver asks.
    known: tuple[Point, Matrix] | None = None  # An earlier point and its rivals, to stand in.

    solver = "working_set"
    is_measured = False

    @property
    def estimate(self) -> float:
        if self.is_rough:
            return self.progress.gap / 3
        return self.problem.gap(self.point().upper, self.progress.dual / self.problem.C)

    @cached_property
    def rivals(self) -> Matrix:
        if self.is_rough:
            return _rivals(self.problem, self.pairs, self.weights)
        return self.measured[1]

    def point(self) -> Point:
        return self.measured[0]

    def lower_bound(self) -> float:
        return self.problem.lower_bound(as_matrix(self.pairs, self.problem.data.rows.n_rows))

    def as_start(self) -> Start:
        return Start(self.weights.by_feature, State(self.pairs, self.rivals))

    @cached_property
    def measured(self) -> tuple[Point, Matrix]:
        if self.known:
            return self.known
        return self.problem.point_and_rivals(self.weights, _wanted(self.problem, self.pairs))


def _random_rivals(data: LabelSetData, rng: np.random.Generator) -> Matrix:
    """The labels of other rows, so that no class begins with weights on what all rows share.

    Otherwise the few classes that have the most of such weights would fill every row's list.
    """
    is_used = data.row_weights > 0
    labels = data.labels[is_used].indices
    counts = is_used * (_RANDOM_RIVALS if len(labels) else 0)
    rivals = indicator(counts, rng.choice(labels, counts.sum()), data.n_classes)
    rivals.sum_duplicates()
    return rivals


def _wanted(problem: SparseProblem, pairs: Pairs) -> Wanted:
    """How many rivals each row may list, and the shift that its duals imply."""
    data, costs = problem.data, problem.C * problem.data.row_weights
    sums, n_active = row_totals(pairs, data.rows.n_rows)
    limits = np.minimum(_NEW_RIVALS + 2 * n_active.astype(np.int64), data.n_classes)
    excess = problem.loss.competition * np.maximum(-sums, 0)
    shifts = np.divide(excess, costs, out=np.zeros_like(costs), where=costs > 0)
    return Wanted(limits * (data.row_weights > 0), _NEARNESS, shifts)


def _rivals(problem: SparseProblem, pairs: Pairs, weights: AnyWeights) -> Matrix:
    """By a rough search."""
    data, wanted = problem.data, _wanted(problem, pairs)
    if data.rows.is_dense and is_worth_it(data):
        return rivals_among_neighbours(data, problem.loss, weights, wanted.limits, _NEARNESS)
    return mine(data, problem.loss, weights, wanted, is_rough=True)[1]
