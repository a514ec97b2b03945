"""The weights, laid out so that a row's scores can be bounded from above in float32.

There are two layouts. One holds the common features in a dense table, and all of a row's postings
are added up. The other sorts each long list by impact, strongest first, so that a row can stop
reading at a cut and count the cut for every class that it has not met, as MaxScore does.
"""

from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._numerics.jit import helper, kernel, read_only
from manyclass._numerics.simd import item, padded_zeros, put
from manyclass._numerics.threads import map_parts
from manyclass._solvers.working_set.chunks import even_shares

LEVELS = 16  # Of a list's cuts: one float32 vector. The last cut is zero.
STRIP = 64  # The table's width is a multiple of this.
_SHORT = 24  # A list of up to so many weights is always read whole.
_COMMON_SHARE = 1 / 16  # A feature with a weight in this share of the classes goes in the table,
_TABLE_CELLS_PER_WEIGHT = 3  # for as long as the table stays this small.
_BUCKETS, _BUCKET_BITS = 48, 20  # Eight for each octave below a list's largest weight.
# At each level, how far reading one more posting must lower the bound on a typical row.
_RATES = 2 ** (-8 - 0.8 * np.arange(LEVELS - 1))


class Postings(NamedTuple):
    """The last feature is the intercept's. Either ``table`` or ``cuts`` has no rows."""

    starts: Integers  # With classes and values, the CSR arrays of features x classes.
    classes: Integers
    values: Floats
    peaks: Floats  # Each feature's largest absolute weight.
    places: Integers  # Each feature's row in the arrays below, or -1.
    table: Floats  # Common features x classes.
    cuts: Floats  # For each level, the largest weight left unread; then ``depths`` as floats.
    depths: Integers  # For each level, how many weights are read.


def padded_classes(n_classes: int) -> int:
    return -(-n_classes // STRIP) * STRIP


def common_features(
    weights: Matrix, share: float = _COMMON_SHARE, cells_per_weight: int = _TABLE_CELLS_PER_WEIGHT
) -> Integers:
    """Those that are quicker to add up as rows of a table."""
    lengths, n_classes = np.diff(weights.indptr), weights.shape[1]
    common = np.flatnonzero(lengths >= share * n_classes)
    room = cells_per_weight * weights.nnz // n_classes
    return np.sort(common[np.argsort(-lengths[common], kind="stable")[:room]])


def with_table(weights: Matrix, common: Integers, n_threads: int) -> Postings:
    index = _blank(weights, common, len(common), 0)
    map_parts(
        lambda span: _fill_table(index, span.start, span.stop), even_shares(index.starts, n_threads)
    )
    return index


def by_impact(weights: Matrix, typical: Floats, n_threads: int) -> Postings:
    """``typical`` is each feature's usual value in a row. It affects only the speed."""
    long = np.flatnonzero(np.diff(weights.indptr) > _SHORT)
    index = _blank(weights, long, 0, len(long))
    out = np.empty_like(index.classes), np.empty_like(index.values)

    def sort(span: slice) -> None:
        buckets = np.empty(_BUCKETS + 1, np.int64), np.empty(_BUCKETS + 1, np.float32)
        bits = index.values.view(np.int32)
        _sort_lists(index, bits, typical, span.start, span.stop, *buckets, *out)

    map_parts(sort, even_shares(index.starts, n_threads))
    return index._replace(classes=read_only(out[0]), values=read_only(out[1]))


def _blank(weights: Matrix, chosen: Integers, n_common: int, n_long: int) -> Postings:
    places = np.full(weights.shape[0], -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return Postings(
        read_only(np.ascontiguousarray(weights.indptr, np.int64)),
        read_only(np.ascontiguousarray(weights.indices, np.int32)),
        read_only(np.ascontiguousarray(weights.data, np.float32)),
        np.empty(len(places), np.float32),
        places,
        padded_zeros(n_common, padded_classes(weights.shape[1]), np.float32),
        padded_zeros(n_long, 2 * LEVELS, np.float32),
        np.empty((n_long, LEVELS), np.int32),
    )


@kernel
def _fill_table(index: Postings, first: int, last: int) -> None:
    for feature in range(first, last):
        place, peak = index.places[feature], np.float32(0)
        for p in range(index.starts[feature], index.starts[feature + 1]):
            peak = max(peak, abs(item(index.values, p)))
            if place >= 0:
                at = place * index.table.shape[1] + item(index.classes, p)
                put(index.table, at, item(index.values, p))
        index.peaks[feature] = peak


@kernel
def _sort_lists(
    index: Postings,
    bits: Integers,
    typical: Floats,
    first: int,
    last: int,
    cursors: Integers,
    largest: Floats,
    classes: Integers,
    values: Floats,
) -> None:
    """A counting sort on the leading bits of the weights, which rise as positive weights do."""
    for feature in range(first, last):
        start, stop, place = index.starts[feature], index.starts[feature + 1], index.places[feature]
        peak, top = np.float32(0), 0
        for p in range(start, stop):
            peak, top = max(peak, abs(item(index.values, p))), max(top, item(bits, p))
            put(classes, p, item(index.classes, p))
            put(values, p, item(index.values, p))
        index.peaks[feature] = peak
        if place < 0:
            continue
        for bucket in range(_BUCKETS + 1):
            cursors[bucket], largest[bucket] = 0, 0
        for p in range(start, stop):
            bucket = _bucket(item(bits, p), top)
            put(cursors, bucket, item(cursors, bucket) + 1)
            put(largest, bucket, max(item(largest, bucket), item(index.values, p)))
        depth = 0
        for bucket in range(_BUCKETS + 1):
            cursors[bucket], depth = depth, depth + cursors[bucket]
        for bucket in range(_BUCKETS - 1, -1, -1):
            largest[bucket] = max(largest[bucket], largest[bucket + 1])
        _choose_cuts(index, place, typical[feature], cursors, largest)
        for p in range(start, stop):
            bucket = _bucket(item(bits, p), top)
            at = item(cursors, bucket)
            put(cursors, bucket, at + 1)
            put(classes, start + at, item(index.classes, p))
            put(values, start + at, item(index.values, p))


@helper
def _bucket(bits: int, top: int) -> int:
    """The last one is for the weights that are not positive."""
    return min((top - bits) >> _BUCKET_BITS, _BUCKETS - 1) if bits > 0 else _BUCKETS


@helper
def _choose_cuts(
    index: Postings, place: int, typical: float, depths: Integers, largest: Floats
) -> None:
    """From each bucket on, no weight is above ``largest``, and ``depths`` weights come before."""
    best = _BUCKETS
    for level in range(LEVELS - 1, -1, -1):
        if level < LEVELS - 1:
            least, rate = np.inf, _RATES[level] / typical
            for bucket in range(best, -1, -1):
                cost = item(largest, bucket) + rate * item(depths, bucket)
                best, least = bucket if cost < least else best, min(cost, least)
        index.cuts[place, level] = largest[best]
        index.cuts[place, LEVELS + level] = index.depths[place, level] = depths[best]
