"""A method for labels that do not compete: blocks of 16 labels are solved one after another.

A block's epochs visit its live rows, which are those that had a dual or came near the threshold.
It finds them by adding up what its features promise each row, and trying the promising rows with
weights that learn as they go. That search is rough; the problem measures the gap by itself.
Since every block looks at every row, workers can split the blocks only if each holds all rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._numerics.jit import read_only
from manyclass._objective.problem import Point
from manyclass._solvers.base import Iterate, Start
from manyclass._solvers.working_set import block_ascent as kernels
from manyclass._solvers.working_set.block_ascent import BLOCK, Workspace
from manyclass._solvers.working_set.chunks import map_chunks, starts_of
from manyclass._solvers.working_set.data import LabelSetData
from manyclass._solvers.working_set.method import WorkingSet
from manyclass._solvers.working_set.objective import SparseProblem
from manyclass._solvers.working_set.shares import takers_of
from manyclass._solvers.working_set.split_rows import SplitRows

_MOST_LABELS = 2**14  # With more, each block's look at every row costs more than an index.
_SAMPLED = 32  # A new block first tries one row in so many, which tames the common features.
# These are shares of the threshold.
_FIRST_PROMISE, _PROMISE = 3.0, 0.9  # What a row must promise to be tried.
_LEAST_PROMISE = 0.06  # Of a feature.
_LIVE = 0.7  # A row stays live with such a score,
_BUSY = 0.9  # and with this one it is in every epoch, and not only in every third.
_MOST_EPOCHS = 40  # Of a block, between two measurements.
_MET_PER_TOL = 1.5  # An epoch leaves much less of a gap than it met.
_PRUNING = 0.1  # A share of tol.
_LEAST_TOL = 1e-7  # About what float32 duals allow. The working-set method goes on from there.
_PATIENCE = 5
_WORKER_BYTES = 64  # For each of the rows' values: as gathered, scaled and transposed, and weights.


class _Block(NamedTuple):
    """It suits the same rows and labels under any C, scales and weights, and is not used up."""

    labels: Integers
    live: Integers  # Rows, rising.
    active: Integers  # Those of them that have duals,
    duals: Floats  # which are in the units of _Posed.


class _Kept(NamedTuple):
    """A block's weights, label by label."""

    counts: Integers
    features: Integers
    weights: Floats
    intercepts: Floats


_Solved = tuple[_Block, _Kept, tuple[float, float]]


class LabelBlocks:
    """A :class:`Solver` of :class:`SparseProblem`."""

    def declines(self, problem: SparseProblem) -> str | None:
        if problem.loss.competition:
            return "the classes compete"
        rows = problem.data.rows
        if isinstance(rows, SplitRows) and not rows.executor.has_room_for(
            _WORKER_BYTES * rows.n_entries + _workspace_bytes(rows)
        ):
            return "each block searches all rows"
        if rows.n_features >= 2**24:
            return "it counts features in float32"
        return "there are too many labels" if problem.data.n_classes > _MOST_LABELS else None

    def memory(self, problem: SparseProblem) -> float:
        rows = problem.data.rows
        if isinstance(rows, SplitRows):
            return WorkingSet().memory(problem)
        own = 4 * rows.n_entries + problem.data.n_threads * _workspace_bytes(rows)
        return WorkingSet().memory(problem) + own

    def steps(
        self, problem: SparseProblem, start: Start, tol: float, rng: np.random.Generator
    ) -> Iterator[Iterate]:
        """Weights are no start for it: it needs duals."""
        is_split = isinstance(problem.data.rows, SplitRows)
        posed = _OnWorkers(problem) if is_split else _Posed(problem)
        blocks = start.state if type(start.state) is tuple else _new_blocks(problem.data)
        aim, least_gap, idle_rounds, laxity = max(tol, _LEAST_TOL), np.inf, 0, 1.0
        while idle_rounds < _PATIENCE:
            blocks, weights, met = _improved(posed, blocks, aim, laxity, rng)
            iterate = _Round(posed, blocks, weights, met / _MET_PER_TOL)
            yield iterate
            gap = problem.gap(iterate.point().upper, iterate.lower_bound())
            idle_rounds, least_gap = 0 if gap < least_gap else idle_rounds + 1, min(gap, least_gap)
            aim, laxity = max(aim / 2, tol / 16, _LEAST_TOL), laxity / 2
        yield from WorkingSet().steps(problem, Start(weights), tol, rng)


def _workspace_bytes(rows: Any) -> int:
    return int(72 * rows.n_features + 96 * rows.n_rows)


def _unit(problem: SparseProblem) -> float:
    return float(np.sqrt(problem.squared_norms[problem.data.row_weights > 0].mean())) or 1.0


def _improved(
    posed: "_Posed | _OnWorkers",
    blocks: tuple[_Block, ...],
    tol: float,
    laxity: float,
    rng: np.random.Generator,
) -> tuple[tuple[_Block, ...], Matrix, float]:
    """The new blocks, their pruned weights, and the relative gap that the last epochs met.

    With less ``laxity``, fewer features are passed over in the search.
    """
    numbered, seed = list(enumerate(blocks)), int(rng.integers(2**62))
    solved, kept, progress = zip(*posed.solve(numbered, tol, laxity, seed), strict=True)
    gap, value = np.sum(progress, axis=0)
    counts, features, values, intercepts = map(np.concatenate, zip(*kept, strict=True))
    del kept  # Here and below, at most two copies of the weights are held.
    places, shape = _places(solved), (len(counts), posed.problem.data.rows.n_features - 1)
    weights = sparse.csr_matrix((values, features, starts_of(counts)), shape)
    del values, features
    weights = weights[places]
    weights = weights.T.tocsr()
    weights = sparse.vstack([weights, sparse.csr_matrix(intercepts[places])], "csr")
    return solved, weights, gap / value if value > 0 else 0.0


class _OnWorkers:
    """Each has its own :class:`_Posed`, and takes some of the blocks."""

    def __init__(self, problem: SparseProblem) -> None:
        self.problem, self.unit, data = problem, _unit(problem), problem.data
        matrix, bare = data.rows.gathered(np.arange(data.rows.n_rows)), data.part(slice(None))
        given = replace(problem, data=replace(bare, n_threads=data.rows.executor.n_threads))
        self._held = data.rows.executor.submit(_posed, given, matrix, data.rows.bias)
        self._sizes = np.bincount(data.labels.indices, minlength=data.n_classes)

    def solve(self, blocks: list[tuple[int, _Block]], *given: Any) -> list[_Solved]:
        rows = self.problem.data.rows
        work = [max(len(own.live), self._sizes[own.labels].sum()) for _, own in blocks]
        n_partitions = rows.executor.n_partitions()
        takers = takers_of(np.array(work) + rows.n_rows / _SAMPLED, n_partitions)
        hands = [np.flatnonzero(takers == k) for k in np.unique(takers)]
        found = rows.executor.results(
            rows.executor.submit(_Posed.solve, self._held, [blocks[j] for j in own], *given, at=k)
            for k, own in enumerate(hands)
        )
        solved = [each for some in found for each in some]
        return [solved[place] for place in np.argsort(np.concatenate(hands))]


def _posed(problem: SparseProblem, matrix: Matrix, bias: float) -> "_Posed":
    rows = Rows(matrix, intercept=bool(bias))
    return _Posed(replace(problem, data=replace(problem.data, rows=rows)))


class _Posed:
    """The problem for the kernels. Its rows are scaled, to a mean squared length of 1."""

    def __init__(self, problem: SparseProblem) -> None:
        data, given, scales = problem.data, problem.data.rows.packed, problem.scales
        self.problem, self._is_used = problem, data.row_weights > 0
        self.unit = _unit(problem)
        self._factors = scales.features / self.unit
        values = np.empty(len(given.values), np.float32)
        if given.is_dense:
            width = len(self._factors)
            np.multiply(given.values.reshape(-1, width), self._factors, values.reshape(-1, width))
        else:
            np.multiply(given.values, self._factors[given.columns], values)
        self._rows = given._replace(values=read_only(values))
        squares = data.rows.row_squares(np.append(self._factors**2, 0), data.n_threads)
        costs = (problem.C * self.unit**2 * data.row_weights).clip(1e-15, 1e15)
        self._row_terms = np.column_stack([squares, costs]).astype(np.float32)
        self._columns = None if given.is_dense else _by_column(self._rows, len(self._factors))
        self._members = data.labels.tocsc()
        self._threshold = float(problem.loss.threshold)

    def __reduce__(self) -> Any:
        return _Posed, (self.problem,)

    def solve(
        self, blocks: list[tuple[int, _Block]], tol: float, laxity: float, seed: int
    ) -> list[_Solved]:
        """Each block comes with its number."""

        def solve(numbered: tuple[int, _Block], work: Workspace) -> _Solved:
            own = np.random.default_rng([seed, numbered[0]])
            block, progress = self._solve(numbered[1], tol, laxity, own, work)
            return block, self._kept(block, _PRUNING * min(tol, 0.05), work), progress

        data = self.problem.data
        sizes = data.rows.n_rows, data.rows.n_features
        spaces = [kernels.new_workspace(*sizes) for _ in blocks[: data.n_threads]]
        return map_chunks(solve, blocks, spaces)

    def _solve(
        self, block: _Block, tol: float, laxity: float, rng: np.random.Generator, work: Workspace
    ) -> tuple[_Block, tuple[float, float]]:
        is_live, threshold = self._load(block, work), self._threshold
        order = np.flatnonzero(is_live)  # Before a search, the weights must know every label's row.
        is_live[block.live] = self._is_used[block.live]
        is_due = self._is_used & ~is_live

        def visit(order: Integers) -> tuple[Floats, float, float]:
            heights = np.empty(len(order), np.float32)
            given = self._rows, self._row_terms, threshold
            return heights, *kernels.epoch(*given, order, work, heights)

        for level in (_PROMISE,) if len(block.active) else (None, _FIRST_PROMISE, _PROMISE):
            visit(rng.permutation(order))
            if level is None:
                rows = rng.integers(len(is_due), size=len(is_due) // _SAMPLED)
                rows = rows[is_due[rows]]
            else:
                rows = rng.permutation(np.flatnonzero(is_due & self._promise(level, laxity, work)))
            is_due[rows] = False
            is_live[rows[visit(rows)[0] > _LIVE * threshold]] = True
            order = live = np.flatnonzero(is_live)
        for count in range(_MOST_EPOCHS):
            order = rng.permutation(order if count % 3 else live)
            heights, gap, value = visit(order)
            if count == 0:
                is_live[order[heights <= _LIVE * threshold]] = False
            order = order[heights > _BUSY * threshold]
            if not gap > _MET_PER_TOL * tol * value:
                break
        active = np.sort(order[heights[heights > _BUSY * threshold] == np.inf]).astype(np.int32)
        duals, is_live[active] = work.duals[active], True
        work.duals[active] = 0
        live = np.flatnonzero(is_live).astype(np.int32)
        return _Block(block.labels, live, active, duals), (gap, value)

    def _promise(self, level: float, laxity: float, work: Workspace) -> Array | bool:
        """Which rows may score this share of the threshold."""
        if self._columns is None:
            return True
        promises = np.zeros(len(self._is_used), np.float32)
        least = laxity * _LEAST_PROMISE * self._threshold
        kernels.add_promises(*self._columns, least, work, promises)
        return promises > level * self._threshold - _intercepts(work).max()

    def _load(self, block: _Block, work: Workspace) -> Array:
        """Put the block's duals and weights in ``work``. Return which rows have duals."""
        problem, members, labels = self.problem, self._members, block.labels
        work.vectors[:] = 0
        constants = self._rows.bias * problem.scales.intercepts[labels] / self.unit
        work.vectors[kernels.CONSTANTS, : len(labels)] = constants
        work.vectors[kernels.SOFTNESS, : len(labels)] = 1 / problem.data.label_weights[labels]
        has_duals, is_kept = np.zeros(len(self._is_used), bool), self._is_used[block.active]
        work.duals[active := block.active[is_kept].astype(np.int64)] = block.duals[is_kept]
        kernels.add_duals(self._rows, active, work)
        lists = [members.indices[members.indptr[k] : members.indptr[k + 1]] for k in labels]
        rows, lanes = np.concatenate(lists), np.arange(len(lists)).repeat(list(map(len, lists)))
        own = rows[self._is_used[rows]], lanes[self._is_used[rows]]
        work.duals[own] = np.maximum(work.duals[own], kernels.LEAST_DUAL)
        has_duals[rows] = has_duals[active] = True
        return has_duals & self._is_used

    def _kept(self, block: _Block, share: float, work: Workspace) -> _Kept:
        cuts, counts = np.empty((2, BLOCK), np.float32)
        kernels.choose_cuts(work, share, cuts, counts)
        starts, size = starts_of(counts.astype(np.int64)), len(block.labels)
        features, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        kernels.take_weights(work, cuts, starts.copy(), features, weights)
        weights *= self._factors[features]
        return _Kept(np.diff(starts)[:size], features, weights, _intercepts(work)[:size])


def _places(blocks: tuple[_Block, ...]) -> Integers:
    """Where each label lies if the blocks are laid end to end."""
    return np.argsort(np.concatenate([block.labels for block in blocks]))


def _intercepts(work: Workspace) -> Floats:
    return work.vectors[kernels.INTERCEPTS] * work.vectors[kernels.CONSTANTS]


def _by_column(rows: Packed, n_features: int) -> tuple[Packed, Floats]:
    """The transpose, and the mean positive and negative parts of each feature's values."""
    shape = len(rows.starts) - 1, n_features
    found = sparse.csr_matrix((rows.values, rows.columns, rows.starts), shape).tocsc()
    sides = np.maximum(rows.values, 0), np.minimum(rows.values, 0)
    sums = np.column_stack([np.bincount(rows.columns, side, n_features) for side in sides])
    sizes = sums / np.maximum(np.diff(found.indptr), 1)[:, None]
    parts = found.data, found.indices.astype(np.int32), found.indptr.astype(np.int64)
    values, members, starts = map(read_only, parts)
    return Packed(values, members, starts, False, 0.0), sizes.astype(np.float32)


@dataclass(frozen=True)
class _Round:
    """An :class:`Iterate`."""

    posed: _Posed | _OnWorkers
    blocks: tuple[_Block, ...]
    weights: Matrix
    estimate: float

    solver = "label_blocks"
    is_measured = True

    def point(self) -> Point:
        return self._point

    def lower_bound(self) -> float:
        return self._lower

    def as_start(self) -> Start:
        return Start(self.weights, self.blocks)

    @cached_property
    def _point(self) -> Point:
        return self.posed.problem.point(self.weights)

    @cached_property
    def _lower(self) -> float:
        """It takes the best multiple of the duals, so their unit does not matter."""
        parts = []
        for block in self.blocks:
            duals = np.ascontiguousarray(block.duals.T[: len(block.labels)])
            cells = np.flatnonzero(is_set := duals != 0)
            parts.append((is_set.sum(axis=1), block.active[cells % duals.shape[1]], duals[is_set]))
        counts, rows, values = map(np.concatenate, zip(*parts, strict=True))
        places = _places(self.blocks)
        shape = len(counts), self.posed.problem.data.rows.n_rows
        matrix = sparse.csr_matrix((values, rows, starts_of(counts)), shape)[places]
        return self.posed.problem.lower_bound(matrix.astype(np.float64) / self.posed.unit**2)


def _new_blocks(data: LabelSetData) -> tuple[_Block, ...]:
    nothing, order = np.empty(0, np.int32), _related_order(data.labels)
    groups = np.split(order, range(BLOCK, len(order), BLOCK))
    return tuple(_Block(own, nothing, nothing, np.empty((0, BLOCK), np.float32)) for own in groups)


def _related_order(labels: Matrix) -> Integers:
    """Labels that occur together come together, so that a block has few live rows.

    Rows are sorted by their commonest labels, and labels of about one size by their middle row.
    """
    counts = np.bincount(labels.indices, minlength=labels.shape[1])
    by_size = np.argsort(-counts, kind="stable")
    ranked = labels[:, by_size].sorted_indices()
    starts, stops, ranks = ranked.indptr[:-1], ranked.indptr[1:], np.append(ranked.indices, 0)
    keys = [
        np.where(starts + k < stops, ranks[np.minimum(starts + k, stops)], -1) for k in range(6)
    ]
    members = labels[np.lexsort(keys[::-1])].tocsc()
    middles = np.append(members.indices, 0)[members.indptr[:-1] + counts // 2]
    return np.lexsort((middles, -np.frexp(counts // 128)[1]))
