"""The products of an epoch over dense rows, for so few classes that they would leave lanes empty.

The weights are class-major, so that vectors run along the features. One pass over a pair of classes
adds the changes of the last four rows and scores the next four: each weight is loaded and stored
once for eight multiply-adds.
"""

from typing import Any

from manyclass._core.arrays import Floats
from manyclass._numerics.jit import helper
from manyclass._numerics.simd import item, lane_sum, lanes, load, prefetch, put, splat, store

ROWS = 4


@helper
def _column(matrix: Floats, k: int) -> Any:
    stride = matrix.shape[1]
    a, b = load(matrix, k), load(matrix, stride + k)
    return a, b, load(matrix, 2 * stride + k), load(matrix, 3 * stride + k)


@helper
def _changes(scores: Floats, j: int, count: int) -> Any:
    width = scores.shape[1]
    return (
        splat(scores, item(scores, j) * (count > 0)),
        splat(scores, item(scores, width + j) * (count > 1)),
        splat(scores, item(scores, 2 * width + j) * (count > 2)),
        splat(scores, item(scores, 3 * width + j) * (count > 3)),
    )


@helper
def _plus_products(total: Any, xs: Any, factors: Any) -> Any:
    return total + xs[0] * factors[0] + xs[1] * factors[1] + xs[2] * factors[2] + xs[3] * factors[3]


@helper
def _plus_multiples(sums: Any, xs: Any, w: Any) -> Any:
    return sums[0] + xs[0] * w, sums[1] + xs[1] * w, sums[2] + xs[2] * w, sums[3] + xs[3] * w


@helper
def update_and_score(
    class_major: Floats,
    j: int,
    moved: Floats,
    count: int,
    features: Floats,
    scores: Floats,
    coming: tuple[Floats, tuple[int, int, int, int]],
) -> None:
    """For classes j and j + 1. ``scores`` holds at first the changes of ``count`` moved rows.

    ``coming`` is an array and the starts of four rows in it, of which this pair fetches its share.
    It does so bit by bit, as a burst of requests would stall the arithmetic.
    """
    values, starts = coming
    schedule = 2 * lanes(class_major) // len(class_major) + 1
    fetched = j // 2 * schedule * (class_major.shape[1] // lanes(class_major))
    stride, zero = class_major.shape[1], splat(class_major, 0.0)
    first_changes, second_changes = _changes(scores, j, count), _changes(scores, j + 1, count)
    first = second = (zero, zero, zero, zero)
    for k in range(0, stride, lanes(class_major)):
        for start in starts:
            prefetch(values, start + min(fetched, stride))
        at, fetched = j * stride + k, fetched + schedule
        one, other = load(class_major, at), load(class_major, at + stride)
        if count:
            xs = _column(moved, k)
            one = _plus_products(one, xs, first_changes)
            other = _plus_products(other, xs, second_changes)
            store(class_major, at, one)
            store(class_major, at + stride, other)
        xs = _column(features, k)
        first, second = _plus_multiples(first, xs, one), _plus_multiples(second, xs, other)
    for i in range(ROWS):
        put(scores, i * scores.shape[1] + j, lane_sum(first[i]))
        put(scores, i * scores.shape[1] + j + 1, lane_sum(second[i]))
