"""The classes that score highest on one row, found exactly without scoring every class.

A rare feature's weights are a posting list, which is added up in full. A common feature's weights
are a row of a dense table, which is read only in those blocks of 16 classes whose upper bound is
above the threshold: block-max pruning. A bound and a score take the same float64 operations in the
same order, and rounding is monotone, so no score can exceed its block's bound.
"""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import helper, kernel, subroutine
from manyclass._numerics.simd import (
    any_lane,
    exceeds,
    item,
    lane_bits,
    lane_max,
    load,
    load_as,
    lowest_bit,
    maximum,
    minimum,
    padded_zeros,
    prefetch,
    put,
    splat,
    store,
)
from manyclass._solvers.working_set.data import LabelLists
from manyclass._solvers.working_set.heap import heapify, sift_down, sort_best_first

BLOCK = 16
TILE = 4096  # Classes that are scored together, so that their sums stay in the nearest cache.
_MOST_TOUCHED = 256  # Beyond so many sums, it is quicker to clear the whole tile.
_REORDERING = (
    1e-9  # More than a sum can change by, relative to its terms, if taken in another order.
)
_BLOCKS_AHEAD = 3
_LANES = 8  # Of a float64 vector.
_FLOAT64 = np.zeros(1)  # It tells load_as the type.


class Postings(NamedTuple):
    """Weights as the search reads them. The last feature is the intercept's."""

    starts: Integers  # With classes and values, the CSR arrays of features x classes.
    classes: Integers
    values: Floats
    places: Integers  # Each feature's row of the table, or -1.
    table: Floats  # Common features x classes, padded to whole blocks.
    extremes: Floats  # Common features x 2 x blocks: each block's largest and least weight.
    tile_extremes: Floats  # The same for tiles.
    n_classes: int


class Workspace(NamedTuple):
    partial: Floats  # The rare features' share of the scores in one tile. Zero between tiles.
    peaks: Floats  # No less than its largest in each block. Zero between tiles.
    bounds: Floats  # On the scores in each block of the tile.
    blocks: Integers  # Those whose bound passes the floor.
    touched: Integers  # Where ``partial`` was written, if that was seldom.
    cursors: Integers  # For each of the row's rare features, its next posting and its end,
    rare_values: Floats  # and the row's value.
    places: Integers  # For each common one, its row of the table,
    common_values: Floats  # and the row's value.
    block: Floats
    label_scores: Floats
    scores: Floats  # With classes, what the search found.
    classes: Integers


def new_workspace(n_classes: int, longest_row: int) -> Workspace:
    size = longest_row + 1
    return Workspace(
        padded_zeros(1, TILE, np.float64)[0],
        padded_zeros(1, TILE // BLOCK, np.float64)[0],
        padded_zeros(1, TILE // BLOCK, np.float64)[0],
        np.empty(TILE // BLOCK, np.int64),
        np.empty(_MOST_TOUCHED, np.int32),
        np.empty((size, 2), np.int64),
        np.empty(size),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(BLOCK),
        np.empty(n_classes),
        np.empty(n_classes),
        np.empty(n_classes, np.int32),
    )


@subroutine
def search_row(
    index: Postings,
    rows: Packed,
    row: int,
    labels: LabelLists,
    ceilings: Floats,
    floor: float,
    limit: int,
    work: Workspace,
) -> int:
    """Find the best ``limit`` classes that score above ``floor`` and are no labels of the row.

    It returns their number, and leaves them and the labels' scores in ``work``. If ``ceilings`` is
    not empty, it bounds the common features' share of each block's scores, and the table's
    extremes are not used.
    """
    n_rare, n_common = _list_features(index, rows, row, work)
    count, next_label = 0, labels.starts[row]
    for tile in range(0, index.n_classes, TILE):
        end = min(tile + TILE, index.n_classes)
        n_touched = _add_postings(index, tile, n_rare, work)
        while next_label < labels.starts[row + 1] and labels.classes[next_label] < end:
            label = labels.classes[next_label]
            score = work.partial[label - tile]
            for j in range(n_common):
                score += work.common_values[j] * index.table[work.places[j], label]
            work.label_scores[next_label - labels.starts[row]] = score
            work.partial[label - tile] = -np.inf
            work.touched[n_touched % _MOST_TOUCHED] = label - tile
            next_label, n_touched = next_label + 1, n_touched + 1

        n_blocks = _list_blocks(index, tile, n_common, ceilings, floor, work)
        for j in range(-_BLOCKS_AHEAD, n_blocks):
            ahead = j + _BLOCKS_AHEAD
            if ahead < n_blocks and work.bounds[work.blocks[ahead]] > floor:
                _prefetch_block(index, tile + work.blocks[ahead] * BLOCK, n_common, work)
            if j < 0 or not work.bounds[work.blocks[j]] > floor:
                continue
            begin = tile + work.blocks[j] * BLOCK
            above = _score_block(index, begin, n_common, floor, work) if begin < end else 0
            while above:
                lane = lowest_bit(above)
                above &= above - 1
                score, number = item(work.block, lane), begin + lane
                if score <= floor or number >= end:
                    continue
                if count < limit:
                    work.scores[count], work.classes[count] = score, number
                    count += 1
                    if count < limit:
                        continue
                    heapify(work.scores, work.classes, count)
                else:
                    sift_down(work.scores, work.classes, count, 0, score, number)
                floor = work.scores[0]  # Classes come in order, so a later tie rightly loses.

        if n_touched > _MOST_TOUCHED:
            for at in range(0, end - tile, _LANES):
                store(work.partial, at, splat(work.partial, 0.0))
        else:
            for j in range(n_touched):
                put(work.partial, item(work.touched, j), 0.0)
    return count


@helper
def _list_features(index: Postings, rows: Packed, row: int, work: Workspace) -> tuple[int, int]:
    """Sort the row's features into rare and common. Return how many there are of each."""
    start, stop = rows.starts[row], rows.starts[row + 1]
    if not rows.is_dense and row + 3 < len(rows.starts):
        for t in range(stop, rows.starts[row + 2]):
            ahead = item(index.starts, item(rows.columns, t))
            prefetch(index.classes, ahead)
            prefetch(index.values, ahead)
        for t in range(rows.starts[row + 2], rows.starts[row + 3]):
            prefetch(index.starts, item(rows.columns, t))
            prefetch(index.places, item(rows.columns, t))
    n_rare = n_common = 0
    for t in range(start, stop + (rows.bias != 0)):
        if t == stop:
            feature, value = len(index.places) - 1, rows.bias
        else:
            feature = t - start if rows.is_dense else item(rows.columns, t)
            value = item(rows.values, t)
        place = item(index.places, feature)
        first, last = item(index.starts, feature), item(index.starts, feature + 1)
        work.places[n_common], work.common_values[n_common] = place, value
        work.cursors[n_rare, 0], work.cursors[n_rare, 1] = first, last
        work.rare_values[n_rare] = value
        n_common += place >= 0
        n_rare += (place < 0) & (first < last)
    return n_rare, n_common


@helper
def _add_postings(index: Postings, tile: int, n_rare: int, work: Workspace) -> int:
    """Add up the rare features' postings from the class ``tile`` on. Return their number."""
    count = 0
    for j in range(n_rare):
        p, last = item(work.cursors, 2 * j), item(work.cursors, 2 * j + 1)
        value = item(work.rare_values, j)
        while p < last and item(index.classes, p) < tile + TILE:
            at = item(index.classes, p) - tile
            total = item(work.partial, at) + value * item(index.values, p)
            put(work.partial, at, total)
            peak = item(work.peaks, at >> 4)
            put(work.peaks, at >> 4, total if total > peak else peak)
            put(work.touched, count & (_MOST_TOUCHED - 1), at)
            p, count = p + 1, count + 1
        put(work.cursors, 2 * j, p)
        prefetch(index.classes, p + 32)
        prefetch(index.values, p + 32)
    return count


@helper
def _list_blocks(
    index: Postings, tile: int, n_common: int, ceilings: Floats, floor: float, work: Workspace
) -> int:
    """List the tile's blocks whose bound is above ``floor``, and zero the peaks."""
    least_peak = -np.inf if len(ceilings) else _least_peak(index, tile, n_common, floor, work)
    count = 0
    for first in range(0, -(-min(TILE, index.n_classes - tile) // BLOCK), _LANES):
        bounds = load(work.peaks, first)
        store(work.peaks, first, splat(work.peaks, 0.0))
        if not any_lane(exceeds(bounds, least_peak)):
            continue
        bounds = _add_extremes(bounds, index, (tile >> 4) + first, n_common, ceilings, work)
        store(work.bounds, first, bounds)
        passing = lane_bits(exceeds(bounds, floor))
        while passing:
            put(work.blocks, count, first + lowest_bit(passing))
            passing, count = passing & (passing - 1), count + 1
    return count


@helper
def _prefetch_block(index: Postings, begin: int, n_common: int, work: Workspace) -> None:
    for j in range(n_common):
        prefetch(index.table, item(work.places, j) * index.table.shape[1] + begin)


@helper
def _least_peak(index: Postings, tile: int, n_common: int, floor: float, work: Workspace) -> float:
    """What a block of this tile needs from the rare features, to have any chance of the floor."""
    least, size = floor, abs(floor)
    for j in range(n_common):
        value = work.common_values[j]
        term = value * index.tile_extremes[work.places[j], int(value < 0), tile // TILE]
        least, size = least - term, size + abs(term)
    return least - _REORDERING * size if size < np.inf else -np.inf


@helper
def _add_extremes(
    bounds: Floats, index: Postings, block: int, n_common: int, ceilings: Floats, work: Workspace
) -> Floats:
    """A vector of upper bounds for the blocks from ``block`` on, given their peaks."""
    if len(ceilings):
        return bounds + load(ceilings, block)
    for j in range(n_common):
        value = item(work.common_values, j)
        at = (2 * item(work.places, j) + (value < 0)) * index.extremes.shape[2] + block
        bounds += splat(work.peaks, value) * load_as(work.peaks, index.extremes, at)
    return bounds


@helper
def _score_block(index: Postings, begin: int, n_common: int, floor: float, work: Workspace) -> int:
    """Leave a block's scores in ``work.block``, and return a bit for each one above ``floor``."""
    at = begin & (TILE - 1)
    low, high = load(work.partial, at), load(work.partial, at + _LANES)
    for j in range(n_common):
        value = splat(work.partial, item(work.common_values, j))
        at = item(work.places, j) * index.table.shape[1] + begin
        low += value * load_as(work.partial, index.table, at)
        high += value * load_as(work.partial, index.table, at + _LANES)
    store(work.block, 0, low)
    store(work.block, _LANES, high)
    return lane_bits(exceeds(low, floor)) | lane_bits(exceeds(high, floor)) << _LANES


@kernel
def find_best(
    index: Postings,
    rows: Packed,
    first_row: int,
    labels: LabelLists,
    ceilings: Floats,
    floors: Floats,
    limits: Integers,
    work: Workspace,
    counts: Integers,
    classes: Integers,
    scores: Floats,
) -> None:
    """:func:`search_row` on ``len(limits)`` rows, whose classes then lie end to end.

    If there is room for ``scores``, each row's come best first.
    """
    at = 0
    for i in range(len(limits)):
        count = 0
        if limits[i] > 0:
            row = first_row + i
            count = search_row(index, rows, row, labels, ceilings[i], floors[i], limits[i], work)
        if len(scores):
            sort_best_first(work.scores, work.classes, count)
            for j in range(count):
                scores[at + j] = work.scores[j]
        for j in range(count):
            classes[at + j] = work.classes[j]
        counts[i] = count
        at += count


@kernel
def fill_table(index: Postings) -> None:
    """Write the table and its extremes, which begin as zeros."""
    for feature in range(len(index.places)):
        place = index.places[feature]
        if place < 0:
            continue
        line = index.table[place]
        for p in range(index.starts[feature], index.starts[feature + 1]):
            line[index.classes[p]] = index.values[p]
        for block in range(len(line) // BLOCK):
            low = load_as(_FLOAT64, line, block * BLOCK)
            high = load_as(_FLOAT64, line, block * BLOCK + _LANES)
            most, least = lane_max(maximum(low, high)), -lane_max(0.0 - minimum(low, high))
            index.extremes[place, 0, block], index.extremes[place, 1, block] = most, least
            tiles, tile = index.tile_extremes[place], block * BLOCK // TILE
            tiles[0, tile], tiles[1, tile] = max(tiles[0, tile], most), min(tiles[1, tile], least)


@kernel
def block_maxima(scores: Floats, first_block: int, out: Floats) -> None:
    """The largest of each block of a C-contiguous float32 matrix, written from ``first_block``."""
    for i in range(scores.shape[0]):
        for block in range(scores.shape[1] // BLOCK):
            found = load(scores, i * scores.shape[1] + block * BLOCK)
            out[i, first_block + block] = lane_max(found)
