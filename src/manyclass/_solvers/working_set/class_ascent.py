"""Dual coordinate ascent on each of some classes, which read only their own rows and pairs.

A class's sparse rows are first copied side by side, scaled and with their features numbered afresh,
so that its epochs run in cache. Dense rows are read in place.
"""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    exceeds,
    item,
    lane_sum,
    load,
    load_as,
    padded_width,
    prefetch,
    put,
    splat,
    store,
)
from manyclass._solvers.working_set.mining import dense_dot
from manyclass._solvers.working_set.pairs import Pairs

_LANES = 8
_ROWS_AHEAD = 4  # Between a prefetch and its use.
_OUTPUT_ROOM = 2**18
_IDLE_MARGIN = 0.05  # A pair with no dual and this much slack is skipped in later epochs.
# What a step needs of a pair. At the dual a, its shift is max(_SHIFT - _COUPLING * a, 0).
_TARGET, _SIGN, _SOFTNESS, _CURVATURE, _SHIFT, _COUPLING, _DUAL, _N_TERMS = range(8)


class Settings(NamedTuple):
    C: float
    threshold: float
    competition: float
    tol: float  # A class is done when an epoch meets a gap of this share of its objective.
    pruning: float  # The squares of the weights that it drops sum to at most this share.
    max_epochs: int
    seed: int


class Classes(NamedTuple):
    """What a solve reads and writes of each class that has a list of pairs."""

    numbers: Integers  # Among all classes. They seed the order of the steps.
    intercept_scales: Floats
    label_weights: Floats
    counts: Integers  # Of its kept weights.
    sums: Floats  # Its first epoch's gap, and its linear and quadratic terms in the dual.


class RowTerms(NamedTuple):
    """What the classes of a batch read of each row."""

    sums: Floats  # Of its duals, at the start of the batch.
    counts: Integers  # Of its pairs in the batch.
    weights: Floats
    squares: Floats  # Its squared length when scaled, without the constant.


class Moves(NamedTuple):
    """How the batch's duals changed, class after class."""

    rows: Integers
    changes: Floats

    def after(self, count: int) -> "Moves":
        return Moves(self.rows[count:], self.changes[count:])


class Workspace(NamedTuple):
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


def new_workspace(n_features: int, n_pairs: int, n_entries: int) -> Workspace:
    width = padded_width(n_features + 1, np.float64)
    return Workspace(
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
def most_entries(rows: Packed, pairs: Pairs, longest_row: int) -> int:
    """The most room that any class's rows take, each with its constant."""
    most = 0
    for number in range(len(pairs.starts) - 1):
        members, size = pairs.rows[pairs.starts[number] : pairs.starts[number + 1]], 0
        if len(members) * (longest_row + 1) > max(most, _OUTPUT_ROOM):
            for row in members:
                size += rows.starts[row + 1] - rows.starts[row] + 1
        most = max(most, size, min(len(members) * (longest_row + 1), _OUTPUT_ROOM))
    return most


@kernel
def solve_classes(
    rows: Packed,
    scales: Floats,
    classes: Classes,
    pairs: Pairs,
    settings: Settings,
    row_terms: RowTerms,
    places: Integers,
    work: Workspace,
    moves: Moves,
) -> tuple[int, int, int]:
    """Stop early if the output is full. Return the classes and pairs done, and its size."""
    size = n_moves = 0
    _, intercept_scales, label_weights, counts, sums = classes
    for n_done, number in enumerate(places):
        if size >= _OUTPUT_ROOM:
            return n_done, n_moves, size
        first, n_pairs = pairs.starts[number], pairs.starts[number + 1] - pairs.starts[number]
        work.scales[len(scales) if rows.is_dense else 0] = intercept_scales[number]
        if rows.is_dense:
            width = _point_at_dense(scales, pairs.rows, first, n_pairs, work)
        else:
            width = _copy_sparse(rows, scales, pairs.rows, first, n_pairs, work)
        for j in range(width + -width % _LANES):
            put(work.weights, j, 0.0)
        constant = (rows.bias * intercept_scales[number]) ** 2
        _load_pairs(
            row_terms, label_weights[number], constant, pairs, first, n_pairs, settings, work
        )
        for j in range(n_pairs):
            if rows.is_dense and j + _ROWS_AHEAD < n_pairs:
                for line in range(0, min(width, 256), 16):
                    prefetch(rows.values, work.starts[j + _ROWS_AHEAD] + line)
            if work.terms[j, _DUAL] != 0:
                _add_row(rows, work, j, work.terms[j, _DUAL])

        state, n_live, value = np.uint64(settings.seed + classes.numbers[number]), n_pairs, 0.0
        for epoch in range(settings.max_epochs):
            state = _shuffle(work.order, n_live, state)
            n_live, gap, value = _epoch(rows, work, n_live, epoch > 0)
            if epoch == 0:
                sums[number, 0] = gap
            if not gap > settings.tol * value:
                break
        for slot in range(width if rows.is_dense else 0):
            put(work.weights, slot, item(work.weights, slot) / item(work.scales, slot))
        squares = _squares_below(work.weights, width, np.inf)
        for j in range(n_pairs):
            dual = work.terms[j, _DUAL]
            put(moves.rows, n_moves + j, item(pairs.rows, first + j))
            put(moves.changes, n_moves + j, dual - item(pairs.duals, first + j))
            put(pairs.duals, first + j, dual)
            squares += dual * dual * work.terms[j, _SOFTNESS]
        sums[number, 1], sums[number, 2] = value, squares
        counts[number] = _keep_weights(work, width, settings.pruning * value, size)
        size, n_moves = size + counts[number], n_moves + n_pairs
    return len(places), n_moves, size


@helper
def _load_pairs(
    row_terms: RowTerms,
    label_weight: float,
    constant_square: float,
    pairs: Pairs,
    first: int,
    n_pairs: int,
    settings: Settings,
    work: Workspace,
) -> None:
    for j in range(n_pairs):
        row, terms = item(pairs.rows, first + j), work.terms[j]
        dual, is_label = item(pairs.duals, first + j), item(pairs.is_label, first + j)
        softness, count = (
            1 / (settings.C * item(row_terms.weights, row)),
            item(row_terms.counts, row),
        )
        pull = settings.competition * softness
        terms[_TARGET] = 1.0 if is_label else settings.threshold
        terms[_SIGN] = 1.0 if is_label else -1.0
        terms[_SOFTNESS] = softness * (1 / label_weight if is_label else 1.0)
        terms[_CURVATURE] = item(row_terms.squares, row) + constant_square + terms[_SOFTNESS]
        terms[_SHIFT] = pull * (count * dual - item(row_terms.sums, row))
        terms[_COUPLING] = pull * count
        terms[_DUAL], work.order[j] = dual, j


@helper
def _copy_sparse(
    rows: Packed, scales: Floats, members: Integers, first: int, n_pairs: int, work: Workspace
) -> int:
    """Leave the scaled rows in ``work``. Return their width."""
    width, at, constant = 1, 0, rows.bias * work.scales[0]
    for j in range(n_pairs):
        if first + j + 8 < len(members):
            prefetch(rows.starts, members[first + j + 8])
            ahead = rows.starts[members[first + j + 4]]
            for line in (0, 16):
                prefetch(rows.columns, ahead + line)
                prefetch(rows.values, ahead + line)
        row = members[first + j]
        for t in range(rows.starts[row], rows.starts[row + 1]):
            feature = item(rows.columns, t)
            slot = item(work.slots, feature)
            is_new = slot == 0
            slot += width * is_new
            put(work.features, width, feature)
            width += is_new
            put(work.slots, feature, slot)
            put(work.columns, at, slot)
            put(work.values, at, item(rows.values, t) * item(scales, feature))
            at += 1
        work.columns[at], work.values[at] = 0, constant
        at += rows.bias != 0
        work.starts[j + 1] = at
    work.features[0] = len(scales)
    for slot in range(1, width):
        put(work.slots, item(work.features, slot), 0)
        put(work.scales, slot, item(scales, item(work.features, slot)))
    return width


@helper
def _point_at_dense(
    scales: Floats, members: Integers, first: int, n_pairs: int, work: Workspace
) -> int:
    """Leave where the rows start, and the squared scales. The epochs' weights are not scaled."""
    width = len(scales) + 1
    work.features[width - 1], work.values[width - 1] = width - 1, work.scales[width - 1] ** 2
    for slot in range(width - 1):
        put(work.features, slot, slot)
        put(work.scales, slot, item(scales, slot))
        put(work.values, slot, item(scales, slot) ** 2)
    for j in range(n_pairs):
        put(work.starts, j, np.int64(item(members, first + j)) * (width - 1))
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
def _epoch(rows: Packed, work: Workspace, n_live: int, may_skip: bool) -> tuple[int, float, float]:
    """Return how many pairs stay live, the gap that they met, and about twice the objective."""
    n_left, gap, value = 0, 0.0, 0.0
    for place in range(n_live):
        j = item(work.order, place)
        terms = work.terms[j]
        dual, sign, softness = terms[_DUAL], terms[_SIGN], terms[_SOFTNESS]
        shift, coupling, curvature = terms[_SHIFT], terms[_COUPLING], terms[_CURVATURE]
        free_step, coupled_step = 1 / curvature, 1 / (curvature + coupling)
        excess = shift - coupling * dual
        residual = terms[_TARGET] - _score(rows, work, j)
        step = (residual - dual * softness) * free_step
        step += max(excess - coupling * step, 0.0) * coupled_step
        moved = sign * max(sign * (dual + step), 0.0)
        residual += max(excess, 0.0)
        if moved != dual:
            # Twice the pair's share of the gap, by the Fenchel-Young inequality.
            gap += ((residual - dual * softness) ** 2 - min(sign * residual, 0.0) ** 2) / softness
            terms[_DUAL] = moved
            _add_row(rows, work, j, moved - dual)
        value += moved * terms[_TARGET]
        put(work.order, n_left, j)
        n_left += (moved != 0) | (sign * residual > -_IDLE_MARGIN) | (not may_skip)
    return n_left, gap, value


@helper
def _score(rows: Packed, work: Workspace, j: int) -> float:
    start, weights = item(work.starts, j), work.weights
    if rows.is_dense:
        return dense_dot(rows, start, weights, len(work.slots) - 1, weights)
    even = odd = 0.0
    for t in range(start, item(work.starts, j + 1)):
        even, odd = odd, even + item(work.values, t) * item(weights, item(work.columns, t))
    return even + odd


@helper
def _add_row(rows: Packed, work: Workspace, j: int, factor: float) -> None:
    start, weights = item(work.starts, j), work.weights
    if not rows.is_dense:
        for t in range(start, item(work.starts, j + 1)):
            slot = item(work.columns, t)
            put(weights, slot, item(weights, slot) + factor * item(work.values, t))
        return
    width = len(work.slots) - 1
    for t in range(0, width - width % _LANES, _LANES):
        change = factor * load(work.values, t) * load_as(weights, rows.values, start + t)
        store(weights, t, load(weights, t) + change)
    for t in range(width - width % _LANES, width + 1):
        value = item(rows.values, start + t) if t < width else rows.bias
        put(weights, t, item(weights, t) + factor * item(work.values, t) * value)


@helper
def _squares_below(weights: Floats, width: int, cut: float) -> float:
    total = splat(weights, 0.0)
    for slot in range(0, width, _LANES):
        squares = load(weights, slot) * load(weights, slot)
        total += squares * exceeds(cut, squares)
    return lane_sum(total)


@helper
def _keep_weights(work: Workspace, width: int, allowance: float, at: int) -> int:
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
