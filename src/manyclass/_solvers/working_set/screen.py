"""Each row's candidates: the classes whose upper bound reaches the row's floor.

The bounds are summed in float32. A sum of n products errs by at most (n + 3) / 2 machine epsilons
times the sum of the terms' sizes, in any order and with the rounding of its inputs. The floor is
lowered by twice that, so no class that scores above it is missed.
"""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._data.kernels import Packed
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.simd import (
    exceeds,
    item,
    lane_bits,
    lane_max,
    load,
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
from manyclass._solvers.working_set.heap import keep_best
from manyclass._solvers.working_set.postings import LEVELS, STRIP, Postings, padded_classes

_LANES = 16
_EPSILON = float(np.finfo(np.float32).eps)
_TINY, _HUGE = 1e-37, 1e37  # Between these, float32 neither underflows nor overflows.
_SCAN_SHARE = 12  # With a posting for every so many classes, it is quicker to look at them all.


class Candidates(NamedTuple):
    """Row by row, as in CSR. A row's labels come first."""

    starts: Integers
    classes: Integers
    scores: Floats


class Workspace(NamedTuple):
    sums: Floats  # One for each class. Zero between rows.
    is_barred: Array  # True for the padding, and for the row's labels.
    touched: Integers  # The classes of the postings read, if there were few.
    features: Integers  # With values, the row's entries and its constant.
    values: Floats


def new_workspace(n_classes: int, longest_row: int) -> Workspace:
    width = padded_classes(n_classes)
    return Workspace(
        padded_zeros(1, width, np.float32)[0],
        np.arange(width) >= n_classes,
        np.empty(2 * width, np.int32),
        np.empty(longest_row + 1, np.int64),
        np.empty(longest_row + 1),
    )


@kernel
def screen_rows(
    index: Postings,
    rows: Packed,
    labels: LabelLists,
    which: Integers,
    products: Floats,
    floors: Floats,
    most: Integers,
    price: float,
    work: Workspace,
    out: Candidates,
) -> tuple[int, int]:
    """Stop early if ``out`` is full. Return how many rows are done, and the postings read.

    ``products`` are the float32 scores of dense rows. If ``most`` is not empty, a row keeps at most
    so many candidates. ``price`` is what the candidates of a tight bound cost a row, in postings.
    """
    n_read = 0
    for i, row in enumerate(which):
        first = out.starts[i]
        if first + 2 * len(work.sums) >= len(out.classes):
            return i, n_read
        if i + 2 < len(which) and not rows.is_dense:
            _prefetch_lists(index, rows, which[i + 1], which[i + 2])
        n_entries, allowance = _list_entries(index, rows, row, work)
        own = labels.classes[labels.starts[row] : labels.starts[row + 1]]
        at, need = first + len(own), floors[row] - allowance
        if rows.is_dense:
            end = _scan(products[i], need, out, at)
        else:
            level = _best_level(index, n_entries, floors[row], price, work)
            count, unread = _add_postings(index, n_entries, level, work)
            n_read, need = n_read + count, need - unread
            n_common = _add_table(index, n_entries, work)
            if n_common or _SCAN_SHARE * count >= len(work.sums) or not need > 0:
                end = _scan(work.sums, need, out, at)
            else:
                end = _collect(count, need, work, out, at)
        for j, label in enumerate(own):
            out.classes[first + j], work.is_barred[label] = label, True
        count = 0
        for j in range(at, end):
            number = item(out.classes, j)
            put(out.classes, at + count, number)
            put(out.scores, at + count, item(out.scores, j))
            count += not item(work.is_barred, number)
        for label in own:
            work.is_barred[label] = False
        if len(most) and count > most[row] > 0:
            count = _thin_out(out.scores[at:], out.classes[at:], count, most[row])
        out.starts[i + 1] = at + count
    return len(which), n_read


@helper
def _thin_out(scores: Floats, classes: Integers, count: int, most: int) -> int:
    """Keep the best, between half of ``most`` and ``most``. Cuts at the mean beat a heap."""
    while count > most:
        total, n_above = 0.0, 0
        for j in range(count):
            total += item(scores, j)
        for j in range(count):
            n_above += item(scores, j) > total / count
        if 2 * n_above < most or 4 * n_above > 3 * count:
            keep_best(scores, classes, count, most)
            return most
        count = keep_above(scores, classes, count, total / count)
    return count


@helper
def keep_above(scores: Floats, classes: Integers, size: int, floor: float) -> int:
    """Move those of the first ``size`` that pass the floor to the front. Return their number."""
    count = 0
    for j in range(size):
        score = item(scores, j)
        put(scores, count, score)
        put(classes, count, item(classes, j))
        count += not score <= floor
    return count


@helper
def _prefetch_lists(index: Postings, rows: Packed, row: int, later_row: int) -> None:
    for t in range(rows.starts[row], rows.starts[row + 1]):
        feature = item(rows.columns, t)
        prefetch(index.classes, item(index.starts, feature))
        prefetch(index.values, item(index.starts, feature))
    for t in range(rows.starts[later_row], rows.starts[later_row + 1]):
        prefetch(index.starts, item(rows.columns, t))
        prefetch(index.places, item(rows.columns, t))
        prefetch(index.peaks, item(rows.columns, t))


@helper
def _list_entries(index: Postings, rows: Packed, row: int, work: Workspace) -> tuple[int, float]:
    """Return their number, and the allowance for rounding."""
    start, count, size = rows.starts[row], rows.starts[row + 1] - rows.starts[row], 0.0
    for j in range(count):
        put(work.features, j, j if rows.is_dense else item(rows.columns, start + j))
        put(work.values, j, item(rows.values, start + j))
    work.features[count], work.values[count] = len(index.places) - 1, rows.bias
    for j in range(count + 1):
        peak, value = item(index.peaks, item(work.features, j)), abs(item(work.values, j))
        size += (value + _TINY) * peak if value < _HUGE else np.inf
    return count + 1, (count + 4) * _EPSILON * (size + _TINY) if size < _HUGE else np.inf


@helper
def _best_level(
    index: Postings, n_entries: int, floor: float, price: float, work: Workspace
) -> int:
    """The cheapest, if candidates grow as 1 / (the share of the floor that the cuts leave)^2."""
    if not len(index.cuts):
        return 0
    unread = costs = splat(work.sums, 0.0)
    for j in range(n_entries):
        place, value = item(index.places, item(work.features, j)), item(work.values, j)
        if place >= 0 and value > 0:
            unread += value * load(index.cuts, 2 * LEVELS * place)
            costs += load(index.cuts, 2 * LEVELS * place + LEVELS)
    left = maximum(1.0 - unread / floor, 1e-6)
    costs = minimum(costs + price / (left * left), _HUGE)
    return lowest_bit(~lane_bits(exceeds(costs, -lane_max(0.0 - costs))) | 1 << LEVELS - 1)


@helper
def _add_postings(
    index: Postings, n_entries: int, level: int, work: Workspace
) -> tuple[int, float]:
    """Add up the weights less their cuts. Return their number, and the sum of the cuts' scores."""
    count, unread = 0, 0.0
    for j in range(n_entries):
        feature, value = item(work.features, j), item(work.values, j)
        start, stop = item(index.starts, feature), item(index.starts, feature + 1)
        place, cut, factor = item(index.places, feature), np.float32(0), np.float32(value)
        if value == 0 or (place >= 0 and len(index.table)):
            continue
        if place >= 0 and value > 0:
            cut = item(index.cuts, 2 * LEVELS * place + level)
            stop, unread = start + item(index.depths, LEVELS * place + level), unread + value * cut
        offset = min(count, len(work.sums)) - start
        for p in range(start, stop):
            at = item(index.classes, p)
            put(work.touched, offset + p, at)
            put(work.sums, at, item(work.sums, at) + factor * (item(index.values, p) - cut))
        count += stop - start
    return count, unread


@helper
def _add_table(index: Postings, n_entries: int, work: Workspace) -> int:
    """Add the common features' rows, and return their number. It overwrites the entries."""
    count, sums, table = 0, work.sums, index.table
    for j in range(n_entries if len(table) else 0):
        place = item(index.places, item(work.features, j))
        put(work.features, count, place * len(sums))
        put(work.values, count, item(work.values, j))
        count += place >= 0
    for at in range(0, len(sums) if count else 0, STRIP):
        a, b = load(sums, at), load(sums, at + _LANES)
        c, d = load(sums, at + 2 * _LANES), load(sums, at + 3 * _LANES)
        for j in range(count):
            value, line = splat(sums, item(work.values, j)), item(work.features, j) + at
            a += value * load(table, line)
            b += value * load(table, line + _LANES)
            c += value * load(table, line + 2 * _LANES)
            d += value * load(table, line + 3 * _LANES)
        store(sums, at, a)
        store(sums, at + _LANES, b)
        store(sums, at + 2 * _LANES, c)
        store(sums, at + 3 * _LANES, d)
    return count


@helper
def _scan(sums: Floats, need: float, out: Candidates, end: int) -> int:
    """List the classes whose sum is not below ``need``, and zero all sums."""
    least = splat(sums, need - _EPSILON * abs(need))
    for at in range(0, len(sums), STRIP):
        low = maximum(load(sums, at), load(sums, at + _LANES))
        high = maximum(load(sums, at + 2 * _LANES), load(sums, at + 3 * _LANES))
        passing = 0
        if lane_bits(exceeds(least, maximum(low, high))) != 2**_LANES - 1:
            for lane in range(0, STRIP, _LANES):
                passing |= lane_bits(exceeds(least, load(sums, at + lane))) << lane
            passing = ~passing
        while passing:
            number = at + lowest_bit(passing)
            put(out.classes, end, number)
            put(out.scores, end, item(sums, number))
            passing, end = passing & (passing - 1), end + 1
        for lane in range(0, STRIP, _LANES):
            store(sums, at + lane, splat(sums, 0.0))
    return end


@helper
def _collect(count: int, need: float, work: Workspace, out: Candidates, end: int) -> int:
    """The same for the classes that were touched, if ``need`` is positive."""
    for j in range(count):
        number = item(work.touched, j)
        total = item(work.sums, number)
        put(work.sums, number, 0.0)
        if not total < need:
            put(out.classes, end, number)
            put(out.scores, end, total)
            end += 1
    return end
