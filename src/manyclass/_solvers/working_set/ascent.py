"""Dual coordinate ascent on one class at a time.

Classes are tied only by each row's sum of duals s, through the term rho min(s, 0)^2 / (2 C v). They
are solved in batches. Within a batch the sums stand still, and a pair whose row has m pairs in the
batch takes its own change m times over, as in CoCoA. By convexity that overstates the term, so the
dual objective never falls, and the classes of a batch share nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import (
    item,
    put,
)
from manyclass._solvers.working_set.chunks import map_chunks, shrinking_spans, starts_of
from manyclass._solvers.working_set.class_ascent import (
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
from manyclass._solvers.working_set.transpose import ClassLists, SparseWeights

_BATCHES = 32
_FEWEST_PAIRS = 2**10  # In a thread's chunk.


class Progress(NamedTuple):
    gap: float  # The relative gap that the first epochs met, within the working set.
    dual: float  # The dual objective afterwards.


def ascend(
    problem: SparseProblem, pairs: Pairs, settings: Settings
) -> tuple[SparseWeights, Progress]:
    """Improve the duals in place, class by class, and return the pruned weights."""
    data, rows, lengths = problem.data, problem.data.rows, np.diff(pairs.starts)
    counts, sums = np.zeros(data.n_classes, np.int64), np.zeros((data.n_classes, 3))
    row_sums = row_totals(pairs, rows.n_rows)[0]
    given = (rows.packed, problem.scales, data.label_weights, pairs, settings, counts, sums)
    n_entries = (
        rows.n_features if rows.is_dense else most_entries(rows.packed, pairs, data.longest_row)
    )
    sizes = (rows.n_features, lengths.max(), n_entries)
    workspaces = [new_workspace(*sizes) for _ in range(data.n_threads)]

    def solve(classes: Integers, terms: RowTerms, moves: Moves, work: Workspace) -> list[Any]:
        parts = []
        while len(classes):
            n_done, n_moves, size = solve_classes(*given, terms, classes, work, moves)
            parts.append((work.kept_features[:size].copy(), work.kept_weights[:size].copy()))
            classes, moves = classes[n_done:], Moves(moves.rows[n_moves:], moves.changes[n_moves:])
        return parts

    def count_pairs(classes: Integers, _: object = None) -> Integers:
        found = np.zeros(rows.n_rows, np.int32)
        _count_pairs(pairs, classes, found)
        return found

    # Dealing the classes out by size evens the batches, and lets threads begin with the largest.
    by_size, parts = np.argsort(-lengths, kind="stable"), []
    batches = [by_size[first::_BATCHES].copy() for first in range(min(_BATCHES, len(by_size)))]
    batches = [batches[j] for j in np.random.default_rng(settings.seed).permutation(len(batches))]
    in_batch = count_pairs(batches[0])
    for batch, following in zip(batches, [*batches[1:], by_size[:0]], strict=True):
        terms = RowTerms(row_sums, in_batch, data.row_weights, problem.feature_squares)
        starts = starts_of(lengths[batch])
        moves = Moves(np.empty(starts[-1], np.int32), np.empty(starts[-1]))
        tasks: list[Callable[[Workspace], Any]] = [
            partial(solve, batch[span], terms, Moves(*(m[starts[span.start] :] for m in moves)))
            for span in shrinking_spans(starts, data.n_threads, _FEWEST_PAIRS)
        ]
        tasks.append(partial(count_pairs, following))
        *done, in_batch = map_chunks(lambda task, work: task(work), tasks, workspaces)
        parts += [part for some in done for part in some]
        _add_moves(moves, row_sums)
    del workspaces
    features, values = map(np.concatenate, zip(*parts, strict=True))
    del parts
    order, begins = np.concatenate(batches), np.empty_like(counts)
    begins[order] = starts_of(counts[order])[:-1]
    lists = ClassLists(begins, counts, features, values)
    weights = SparseWeights(lists, rows.n_features, data.n_threads)
    gap, linear, squares = sums.sum(axis=0)
    is_used = data.row_weights > 0
    excess = (np.minimum(row_sums[is_used], 0) ** 2 / data.row_weights[is_used]).sum()
    dual = linear - (squares + settings.competition / settings.C * excess) / 2
    return weights, Progress(float(gap / linear) if linear > 0 else 0.0, float(dual))


@kernel
def _count_pairs(pairs: Pairs, classes: Integers, out: Integers) -> None:
    for number in classes:
        for row in pairs.rows[pairs.starts[number] : pairs.starts[number + 1]]:
            put(out, row, item(out, row) + 1)


@kernel
def _add_moves(moves: Moves, sums: Floats) -> None:
    for j, row in enumerate(moves.rows):
        put(sums, row, item(sums, row) + item(moves.changes, j))
