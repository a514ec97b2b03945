"""Dual coordinate ascent on one class at a time.

Classes are tied only by each row's sum of duals s, through the term rho min(s, 0)^2 / (2 C v). They
are solved in batches. Within a batch the sums stand still, and a pair whose row has m pairs in the
batch takes its own change m times over, as in CoCoA. By convexity that overstates the term, so the
dual objective never falls, and the classes of a batch share nothing: threads or workers split them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.rows import Rows
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import item, put
from manyclass._solvers.working_set.chunks import map_chunks, shrinking_spans, starts_of
from manyclass._solvers.working_set.class_ascent import (
    Classes,
    Moves,
    RowTerms,
    Settings,
    Workspace,
    most_entries,
    new_workspace,
    solve_classes,
)
from manyclass._solvers.working_set.objective import SparseProblem
from manyclass._solvers.working_set.pairs import Pairs, row_totals
from manyclass._solvers.working_set.shares import (
    BATCHES,
    Cell,
    Share,
    dealt_batches,
    divided,
    entries_of,
)
from manyclass._solvers.working_set.split_rows import Held, SplitRows
from manyclass._solvers.working_set.transpose import (
    AnyWeights,
    ClassLists,
    HeldWeights,
    SparseWeights,
)

_FEWEST_PAIRS = 2**10  # In a thread's chunk.
_LIGHT_CELL = 2**19  # With less work, its weights travel more quickly than a task drops them.

_Kept = list[tuple[Integers, Floats]]  # Features and their weights, class after class.


class Progress(NamedTuple):
    gap: float  # The relative gap that the first epochs met, within the working set.
    dual: float  # The dual objective afterwards.


def ascend(problem: SparseProblem, pairs: Pairs, settings: Settings) -> tuple[AnyWeights, Progress]:
    """Improve the duals in place, class by class, and return the pruned weights."""
    data, rows, scales = problem.data, problem.data.rows, problem.scales
    numbers = np.arange(data.n_classes)
    classes = Classes(numbers, scales.intercepts, data.label_weights, *_outputs(data.n_classes))
    solver: _InProcess | _InTasks
    if isinstance(rows, SplitRows):
        solver = _InTasks(rows, scales.features, classes, pairs, settings)
    else:
        solver = _InProcess(
            rows, scales.features, classes, pairs, settings, data.n_threads, data.longest_row
        )

    def count_pairs(number: int) -> Integers:
        found = np.zeros(rows.n_rows, np.int32)
        _count_pairs(pairs, solver.batches[number], found)
        return found

    row_sums = row_totals(pairs, rows.n_rows)[0]
    turns = np.random.default_rng(settings.seed).permutation(len(solver.batches)).tolist()
    in_batch = count_pairs(turns[0])
    for number, following in zip(turns, [*turns[1:], turns[0]], strict=True):
        terms = RowTerms(row_sums, in_batch, data.row_weights, problem.feature_squares)
        moves, in_batch = solver.solve_batch(number, terms, partial(count_pairs, following))
        _add_moves(moves, row_sums)
    weights = solver.weights()
    gap, linear, squares = classes.sums.sum(axis=0)
    is_used = data.row_weights > 0
    excess = (np.minimum(row_sums[is_used], 0) ** 2 / data.row_weights[is_used]).sum()
    dual = linear - (squares + settings.competition / settings.C * excess) / 2
    return weights, Progress(float(gap / linear) if linear > 0 else 0.0, float(dual))


class _InProcess:
    """Threads solve the classes, whose rows are all at hand."""

    def __init__(
        self,
        rows: Rows,
        scales: Floats,
        classes: Classes,
        pairs: Pairs,
        settings: Settings,
        n_threads: int,
        longest_row: int,
    ) -> None:
        self._given = rows.packed, scales, classes, pairs, settings
        self._lengths, self._counts = np.diff(pairs.starts), classes.counts
        self._n_features, self._n_threads = rows.n_features, n_threads
        size = rows.n_features if rows.is_dense else most_entries(rows.packed, pairs, longest_row)
        sizes = (rows.n_features, self._lengths.max(), size)
        self._workspaces = [new_workspace(*sizes) for _ in range(n_threads)]
        self.batches = dealt_batches(self._lengths)
        self.kept: _Kept = []
        self._order: list[Integers] = []

    def solve_batch(
        self, number: int, terms: RowTerms, meanwhile: Callable[[], Any]
    ) -> tuple[Moves, Any]:
        return self.solve(self.batches[number], terms, meanwhile)

    def solve(
        self, batch: Integers, terms: RowTerms, meanwhile: Callable[[], Any] = int
    ) -> tuple[Moves, Any]:
        starts = starts_of(self._lengths[batch])
        moves = Moves(np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        tasks: list[Callable[[Workspace], Any]] = [
            partial(self._some, batch[s], terms, moves.after(starts[s.start]))
            for s in shrinking_spans(starts, self._n_threads, _FEWEST_PAIRS)
        ]
        tasks.append(lambda _: meanwhile())
        *done, other = map_chunks(lambda task, work: task(work), tasks, self._workspaces)
        self.kept += [part for some in done for part in some]
        self._order.append(batch)
        return moves, other

    def weights(self) -> SparseWeights:
        del self._workspaces
        order = np.concatenate(self._order)
        return _assembled(order, self._counts, self._n_features, self._n_threads, self.kept)

    def _some(self, places: Integers, terms: RowTerms, moves: Moves, work: Workspace) -> _Kept:
        parts = []
        while len(places):
            n_done, n_moves, size = solve_classes(*self._given, terms, places, work, moves)
            parts.append((work.kept_features[:size].copy(), work.kept_weights[:size].copy()))
            places, moves = places[n_done:], moves.after(n_moves)
        return parts


class _InTasks:
    """A task solves each cell, beside its share of the rows. Only the duals come back."""

    def __init__(
        self, rows: SplitRows, scales: Floats, classes: Classes, pairs: Pairs, settings: Settings
    ) -> None:
        self._rows, self._classes, self._pairs, self._settings = rows, classes, pairs, settings
        # Classes that do not compete get the same duals in any batches, and each batch is a wait.
        division = divided(rows, pairs.starts, pairs.rows, BATCHES if settings.competition else 1)
        self.batches, self._cells = division.batches, division.cells
        self._scales = rows.sent("scales", scales)
        self._solved: list[Held] = []
        self._order: list[Integers] = []

    def solve_batch(
        self, number: int, terms: RowTerms, meanwhile: Callable[[], Any]
    ) -> tuple[Moves, Any]:
        executor, pairs, cells = self._rows.executor, self._pairs, self._cells[number]
        solved = [executor.cached(self._submitted(cell, terms)) for cell in cells]
        answers = [
            executor.submit(_without_weights, held) if cell.work > _LIGHT_CELL else held
            for cell, held in zip(cells, solved, strict=True)
        ]
        self._solved += solved
        self._order += [cell.classes for cell in cells]
        # In the batch's own order, so that the rows' sums round as they do in one process.
        entries, other = entries_of(pairs.starts, self.batches[number])[1], meanwhile()
        before = pairs.duals[entries]
        for cell, ((duals, counts, sums), _) in zip(cells, executor.results(answers), strict=True):
            pairs.duals[entries_of(pairs.starts, cell.classes)[1]] = duals
            self._classes.counts[cell.classes], self._classes.sums[cell.classes] = counts, sums
        return Moves(pairs.rows[entries], pairs.duals[entries] - before), other

    def weights(self) -> HeldWeights:
        executor, order = self._rows.executor, np.concatenate(self._order)
        given = order, self._classes.counts, self._rows.n_features, executor.n_threads
        return HeldWeights(executor, partial(executor.submit, _weights, given, *self._solved))

    def _submitted(self, cell: Cell, terms: RowTerms) -> Held:
        starts, entries = entries_of(self._pairs.starts, cell.classes)
        _, members, duals, is_label = self._pairs
        pairs = Pairs(starts, members[entries], duals[entries], is_label[entries])
        of_rows = [_brief(column[pairs.rows]) for column in terms[:3]]
        own, executor = [column[cell.classes] for column in self._classes[:3]], self._rows.executor
        given = cell.share, self._scales, own, pairs, of_rows, self._settings, executor.n_threads
        return executor.submit(_solve_cell, *given, at=cell.partition)


def _solve_cell(
    share: Share,
    scales: Floats,
    of_classes: list[Any],
    pairs: Pairs,
    of_rows: list[Any],
    settings: Settings,
    n_threads: int,
) -> tuple[tuple[Floats, Integers, Floats], _Kept]:
    """``of_rows`` are the terms of each pair's row."""
    rows, n_classes = share.rows, len(pairs.starts) - 1
    pairs = pairs._replace(rows=share.places(pairs.rows), duals=pairs.duals.copy())
    classes = Classes(*of_classes, *_outputs(n_classes))  # type: ignore[call-arg]
    columns = [np.empty(rows.n_rows, column.dtype) for column in of_rows]
    for column, values in zip(columns, of_rows, strict=True):
        column[pairs.rows] = values
    terms = RowTerms(columns[0], columns[1], columns[2], share.squares(scales))
    solver = _InProcess(rows, scales, classes, pairs, settings, n_threads, share.longest_row)
    solver.solve(np.arange(n_classes), terms)
    return (pairs.duals, classes.counts, classes.sums), solver.kept


def _without_weights(solved: tuple[Any, _Kept]) -> tuple[Any, _Kept]:
    return solved[0], []


def _weights(given: Any, *solved: tuple[Any, _Kept]) -> SparseWeights:
    order, counts, n_features, n_threads = given
    kept = [part for _, parts in solved for part in parts]
    return _assembled(order, counts, n_features, n_threads, kept)


def _brief(values: Any) -> Any:
    """One value stands for many equal ones, as the rows' weights mostly are."""
    return values[:1].copy() if len(values) and values.min() == values.max() else values


def _outputs(n_classes: int) -> tuple[Integers, Floats]:
    return np.zeros(n_classes, np.int64), np.zeros((n_classes, 3))


def _assembled(
    order: Integers, counts: Integers, n_features: int, n_threads: int, kept: _Kept
) -> SparseWeights:
    """``order`` is that of the classes in ``kept``."""
    features, values = map(np.concatenate, zip(*kept, strict=True))
    begins = np.empty_like(counts)
    begins[order] = starts_of(counts[order])[:-1]
    return SparseWeights(ClassLists(begins, counts, features, values), n_features, n_threads)


@kernel
def _count_pairs(pairs: Pairs, classes: Integers, out: Integers) -> None:
    for number in classes:
        for row in pairs.rows[pairs.starts[number] : pairs.starts[number + 1]]:
            put(out, row, item(out, row) + 1)


@kernel
def _add_moves(moves: Moves, sums: Floats) -> None:
    for j, row in enumerate(moves.rows):
        put(sums, row, item(sums, row) + item(moves.changes, j))
