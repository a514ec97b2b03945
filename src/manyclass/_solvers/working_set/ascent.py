"""Dual coordinate ascent on one class at a time.

Classes are tied only by each row's sum of duals s, through the term rho min(s, 0)^2 / (2 C v). They
are solved in batches. Within a batch the sums stand still, and a pair whose row has m pairs in the
batch takes its own change m times over, as in CoCoA. By convexity that overstates the term, so the
dual objective never falls, and the classes of a batch share nothing.

A class's rows are first copied side by side, scaled and with their features numbered afresh, so
that its epochs run in cache.
"""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    exceeds,
    item,
    lane_sum,
    load,
    padded_width,
    padded_zeros,
    prefetch,
    put,
    splat,
    store,
)
from manyclass._solvers.working_set.chunks import map_chunks, shrinking_spans, starts_of
from manyclass._solvers.working_set.objective import SparseProblem
from manyclass._solvers.working_set.pairs import Pairs, row_totals
from manyclass._solvers.working_set.priors import Scales
from manyclass._solvers.working_set.transpose import by_feature

_LANES = 8
_BATCHES = 32
_FEWEST_PAIRS = 2**10  # In a thread's chunk.
_AHEAD = 12  # Pairs between a prefetch and its use.
_OUTPUT_ROOM = 2**18
_IDLE_MARGIN = 0.05  # A pair with no dual and this much slack is skipped in later epochs.
# What a step needs of a pair. At the dual a, its shift is max(_SHIFT - _COUPLING * a, 0).
_TARGET, _SIGN, _COST, _SQUARES, _SHIFT, _COUPLING, _DUAL, _N_TERMS = range(8)
# And of a row: its duals' sums outside and inside the batch, its pairs inside, and its weight.
_OTHERS, _BATCH_SUM, _BATCH_COUNT, _WEIGHT = range(4)


class Settings(NamedTuple):
    C: float
    threshold: float
    competition: float
    tol: float  # A class is done when an epoch meets a gap of this share of its objective.
    pruning: float  # The squares of the weights that it drops sum to at most this share.
    max_epochs: int
    seed: int


class Progress(NamedTuple):
    gap: float  # The relative gap that the first epochs met, within the working set.
    dual: float  # The dual objective afterwards.


class _Workspace(NamedTuple):
    slots: Integers  # Each feature's number within the class. Zero between classes.
    features: Integers  # The reverse. With sparse rows, number 0 is the intercept.
    scales: Floats
    weights: Floats
    starts: Integers  # With columns and values, the CSR arrays of the class's scaled rows.
    columns: Integers
    values: Floats
    terms: Floats  # Pairs x _N_TERMS.
    order: Integers
    kept_features: Integers
    kept_weights: Floats


def ascend(problem: SparseProblem, pairs: Pairs, settings: Settings) -> tuple[Matrix, Progress]:
    """Improve the duals in place, class by class, and return the pruned weights."""
    data, rows, lengths = problem.data, problem.data.rows, np.diff(pairs.starts)
    counts, sums = np.zeros(data.n_classes, np.int64), np.zeros((data.n_classes, 3))
    row_terms = padded_zeros(1, 4 * rows.n_rows, np.float64)[0, : 4 * rows.n_rows].reshape(-1, 4)
    row_terms[:, _WEIGHT] = data.row_weights
    row_terms[:, _OTHERS] = row_totals(pairs, rows.n_rows)[0]
    given = (rows.packed, problem.scales, row_terms, data.label_weights, pairs, settings)
    sizes = (rows.n_features, lengths.max(), _most_entries(rows.packed, pairs))
    workspaces = [_new_workspace(*sizes) for _ in range(data.n_threads)]

    def solve(classes: Integers, work: _Workspace) -> list[tuple[Integers, Floats]]:
        parts = []
        while len(classes):
            n_done, size = _solve_classes(*given, classes, work, counts, sums)
            parts.append((work.kept_features[:size].copy(), work.kept_weights[:size].copy()))
            classes = classes[n_done:]
        return parts

    # Dealing the classes out by size evens the batches, and lets threads begin with the largest.
    by_size, parts = np.argsort(-lengths, kind="stable"), []
    batches = [by_size[first::_BATCHES].copy() for first in range(min(_BATCHES, len(by_size)))]
    batches = [batches[j] for j in np.random.default_rng(settings.seed).permutation(len(batches))]
    for batch in batches:
        _open_batch(pairs, batch, row_terms)
        spans = shrinking_spans(starts_of(lengths[batch]), data.n_threads, _FEWEST_PAIRS)
        for done in map_chunks(solve, [batch[span] for span in spans], workspaces):
            parts += done
        _close_batch(pairs, batch, row_terms)
    del workspaces
    features, values = map(np.concatenate, zip(*parts, strict=True))
    del parts
    order = np.concatenate(batches)
    weights = by_feature(features, values, counts, order, rows.n_features, data.n_threads)
    gap, linear, squares = sums.sum(axis=0)
    used = row_terms[data.row_weights > 0]
    excess = (np.minimum(used[:, _OTHERS], 0) ** 2 / used[:, _WEIGHT]).sum()
    dual = linear - (squares + settings.competition / settings.C * excess) / 2
    return weights, Progress(float(gap / linear) if linear > 0 else 0.0, float(dual))


@kernel
def _open_batch(pairs: Pairs, classes: Integers, row_terms: Floats) -> None:
    for number in classes:
        for pair in range(pairs.starts[number], pairs.starts[number + 1]):
            prefetch(row_terms, 4 * pairs.rows[min(pair + _AHEAD, len(pairs.rows) - 1)])
            row_terms[pairs.rows[pair], _OTHERS] -= pairs.duals[pair]
            row_terms[pairs.rows[pair], _BATCH_SUM] += pairs.duals[pair]
            row_terms[pairs.rows[pair], _BATCH_COUNT] += 1


@kernel
def _close_batch(pairs: Pairs, classes: Integers, row_terms: Floats) -> None:
    for number in classes:
        for pair in range(pairs.starts[number], pairs.starts[number + 1]):
            prefetch(row_terms, 4 * pairs.rows[min(pair + _AHEAD, len(pairs.rows) - 1)])
            row = pairs.rows[pair]
            row_terms[row, _OTHERS] += pairs.duals[pair]
            row_terms[row, _BATCH_SUM] = row_terms[row, _BATCH_COUNT] = 0


def _new_workspace(n_features: int, n_pairs: int, n_entries: int) -> _Workspace:
    width = padded_width(n_features + 1, np.float64)
    return _Workspace(
        np.zeros(n_features, np.int32),
        np.empty(width, np.int32),
        np.empty(width),
        np.empty(width),
        np.zeros(n_pairs + 1, np.int64),
        np.empty(n_entries, np.int32),
        np.empty(n_entries),
        np.empty((n_pairs, _N_TERMS)),
        np.empty(n_pairs, np.int64),
        np.empty(_OUTPUT_ROOM + width, np.int32),
        np.empty(_OUTPUT_ROOM + width, np.float32),
    )


@kernel
def _most_entries(rows: Packed, pairs: Pairs) -> int:
    """The most room that any class's rows take, each with its constant and its padding."""
    most = 0
    for number in range(len(pairs.starts) - 1):
        size = 0
        for row in pairs.rows[pairs.starts[number] : pairs.starts[number + 1]]:
            size += rows.starts[row + 1] - rows.starts[row] + (_LANES if rows.is_dense else 1)
        most = max(most, size)
    return most


@kernel
def _solve_classes(
    rows: Packed,
    scales: Scales,
    row_terms: Floats,
    label_weights: Floats,
    pairs: Pairs,
    settings: Settings,
    classes: Integers,
    work: _Workspace,
    counts: Integers,
    sums: Floats,
) -> tuple[int, int]:
    """Stop early if the output is full. Return how many are done, and the size of the output.

    A class's ``sums`` are its first epoch's gap, and its linear and quadratic terms in the dual.
    """
    size = 0
    for n_done, number in enumerate(classes):
        if size >= _OUTPUT_ROOM:
            return n_done, size
        first, n_pairs = pairs.starts[number], pairs.starts[number + 1] - pairs.starts[number]
        work.scales[len(scales.features) if rows.is_dense else 0] = scales.intercepts[number]
        if rows.is_dense:
            width = _copy_dense(rows, scales.features, pairs.rows, first, n_pairs, work)
        else:
            width = _copy_sparse(rows, scales.features, pairs.rows, first, n_pairs, work)
        for j in range(width + -width % _LANES):
            put(work.weights, j, 0.0)
        _load_pairs(row_terms, label_weights[number], pairs, first, n_pairs, settings, work)
        for j in range(n_pairs):
            if work.terms[j, _DUAL] != 0:
                _add_row(work, rows.is_dense, j, work.terms[j, _DUAL])

        state, n_live, value = np.uint64(settings.seed + number), n_pairs, 0.0
        for epoch in range(settings.max_epochs):
            state = _shuffle(work.order, n_live, state)
            n_live, gap, value = _epoch(work, rows.is_dense, n_live, epoch > 0)
            if epoch == 0:
                sums[number, 0] = gap
            if not gap > settings.tol * value:
                break
        squares = _squares_below(work.weights, width, np.inf)
        for j in range(n_pairs):
            pairs.duals[first + j] = work.terms[j, _DUAL]
            squares += work.terms[j, _DUAL] ** 2 / work.terms[j, _COST]
        sums[number, 1], sums[number, 2] = value, squares
        counts[number] = _keep_weights(work, width, settings.pruning * value, size)
        size += counts[number]
    return len(classes), size


@helper
def _load_pairs(
    row_terms: Floats,
    label_weight: float,
    pairs: Pairs,
    first: int,
    n_pairs: int,
    settings: Settings,
    work: _Workspace,
) -> None:
    for j in range(n_pairs):
        prefetch(row_terms, 4 * pairs.rows[min(first + j + _AHEAD, len(pairs.rows) - 1)])
        row, terms = row_terms[pairs.rows[first + j]], work.terms[j]
        dual, is_label = pairs.duals[first + j], pairs.is_label[first + j]
        cost = settings.C * row[_WEIGHT]
        pull = settings.competition / cost
        terms[_TARGET] = 1.0 if is_label else settings.threshold
        terms[_SIGN] = 1.0 if is_label else -1.0
        terms[_COST] = cost * label_weight if is_label else cost
        terms[_SHIFT] = pull * (row[_BATCH_COUNT] * dual - row[_OTHERS] - row[_BATCH_SUM])
        terms[_COUPLING] = pull * row[_BATCH_COUNT]
        terms[_DUAL], work.order[j] = dual, j


@helper
def _copy_sparse(
    rows: Packed, scales: Floats, members: Integers, first: int, n_pairs: int, work: _Workspace
) -> int:
    """Leave the scaled rows and their squared lengths in ``work``. Return their width."""
    width, at, constant = 1, 0, rows.bias * work.scales[0]
    for j in range(n_pairs):
        if first + j + 8 < len(members):
            prefetch(rows.starts, members[first + j + 8])
            ahead = rows.starts[members[first + j + 4]]
            for line in (0, 16):
                prefetch(rows.columns, ahead + line)
                prefetch(rows.values, ahead + line)
        row, squares = members[first + j], constant * constant
        for t in range(rows.starts[row], rows.starts[row + 1]):
            feature = item(rows.columns, t)
            slot = item(work.slots, feature)
            is_new = slot == 0
            slot += width * is_new
            put(work.features, width, feature)
            width += is_new
            put(work.slots, feature, slot)
            put(work.columns, at, slot)
            value = item(rows.values, t) * item(scales, feature)
            put(work.values, at, value)
            at, squares = at + 1, squares + value * value
        work.columns[at], work.values[at] = 0, constant
        at += rows.bias != 0
        work.terms[j, _SQUARES], work.starts[j + 1] = squares, at
    work.features[0] = len(scales)
    for slot in range(1, width):
        put(work.slots, item(work.features, slot), 0)
        put(work.scales, slot, item(scales, item(work.features, slot)))
    return width


@helper
def _copy_dense(
    rows: Packed, scales: Floats, members: Integers, first: int, n_pairs: int, work: _Workspace
) -> int:
    """The same for dense rows, which are padded to whole vectors."""
    width = len(scales) + 1
    stride = width + -width % _LANES
    work.features[width - 1] = width - 1
    for slot in range(width - 1):
        work.features[slot], work.scales[slot] = slot, scales[slot]
    for j in range(n_pairs):
        if first + j + 2 < len(members):
            for line in range(0, min(width, 256), 16):
                prefetch(rows.values, rows.starts[members[first + j + 2]] + line)
        start, at = rows.starts[members[first + j]], j * stride
        store(work.values, at + stride - _LANES, splat(work.values, 0.0))
        for slot in range(width - 1):
            put(work.values, at + slot, item(rows.values, start + slot) * item(scales, slot))
        put(work.values, at + width - 1, rows.bias * work.scales[width - 1])
        squares = splat(work.values, 0.0)
        for t in range(at, at + stride, _LANES):
            squares += load(work.values, t) * load(work.values, t)
        work.terms[j, _SQUARES], work.starts[j + 1] = lane_sum(squares), at + stride
    return width


@helper
def _shuffle(order: Integers, count: int, state: np.uint64) -> np.uint64:
    """Fisher and Yates's method, on the high bits of a linear congruential generator."""
    for j in range(1, count):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.int64((state >> np.uint64(32)) * np.uint64(j + 1) >> np.uint64(32))
        moved = item(order, other)
        put(order, other, item(order, j))
        put(order, j, moved)
    return state


@helper
def _epoch(
    work: _Workspace, is_dense: bool, n_live: int, may_skip: bool
) -> tuple[int, float, float]:
    """Return how many pairs stay live, the gap that they met, and about twice the objective."""
    n_left, gap, value = 0, 0.0, 0.0
    for place in range(n_live):
        j = item(work.order, place)
        terms = work.terms[j]
        dual, sign, cost = terms[_DUAL], terms[_SIGN], terms[_COST]
        shift, coupling, softness = terms[_SHIFT], terms[_COUPLING], 1 / cost
        curvature = terms[_SQUARES] + softness
        free_step, coupled_step = 1 / curvature, 1 / (curvature + coupling)
        residual = terms[_TARGET] - _score(work, is_dense, j)
        moved = dual + (residual - dual * softness) * free_step
        moved += max(shift - coupling * moved, 0.0) * coupled_step
        moved = sign * max(sign * moved, 0.0)
        residual += max(shift - coupling * dual, 0.0)
        if moved != dual:
            # Twice the pair's share of the gap, by the Fenchel-Young inequality.
            gap += cost * ((residual - dual * softness) ** 2 - min(sign * residual, 0.0) ** 2)
            terms[_DUAL] = moved
            _add_row(work, is_dense, j, moved - dual)
        value += moved * terms[_TARGET]
        put(work.order, n_left, j)
        n_left += (moved != 0) | (sign * residual > -_IDLE_MARGIN) | (not may_skip)
    return n_left, gap, value


@helper
def _score(work: _Workspace, is_dense: bool, j: int) -> float:
    start, stop = item(work.starts, j), item(work.starts, j + 1)
    if is_dense:
        total = splat(work.values, 0.0)
        for t in range(start, stop, _LANES):
            total += load(work.values, t) * load(work.weights, t - start)
        return lane_sum(total)
    even = odd = 0.0
    for t in range(start, stop):
        even, odd = odd, even + item(work.values, t) * item(work.weights, item(work.columns, t))
    return even + odd


@helper
def _add_row(work: _Workspace, is_dense: bool, j: int, factor: float) -> None:
    start, stop, weights = item(work.starts, j), item(work.starts, j + 1), work.weights
    if is_dense:
        for t in range(start, stop, _LANES):
            store(weights, t - start, load(weights, t - start) + factor * load(work.values, t))
        return
    for t in range(start, stop):
        slot = item(work.columns, t)
        put(weights, slot, item(weights, slot) + factor * item(work.values, t))


@helper
def _squares_below(weights: Floats, width: int, cut: float) -> float:
    total = splat(weights, 0.0)
    for slot in range(0, width, _LANES):
        squares = load(weights, slot) * load(weights, slot)
        total += squares * exceeds(cut, squares)
    return lane_sum(total)


@helper
def _keep_weights(work: _Workspace, width: int, allowance: float, at: int) -> int:
    """Write all but the smallest weights, whose squares sum to at most ``allowance``."""
    cut = 16 * allowance / width if 0 < allowance < np.inf else 0.0
    while _squares_below(work.weights, width, cut) > allowance > 0:
        cut *= 0.7
    count = 0
    for slot in range(width):
        weight = item(work.weights, slot)
        put(work.kept_features, at + count, item(work.features, slot))
        put(work.kept_weights, at + count, weight * item(work.scales, slot))
        count += (weight != 0) & (not weight * weight < cut)
    return count
