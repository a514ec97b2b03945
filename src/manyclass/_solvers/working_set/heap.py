"""The best few classes so far, as a binary heap in two arrays with the worst at the root.

Of equal scores, the earlier class is the better.
"""

from manyclass._core.arrays import Floats, Integers
from manyclass._numerics.jit import helper, subroutine
from manyclass._numerics.simd import item, put


@helper
def _is_worse(score: float, number: int, other_score: float, other_number: int) -> bool:
    return (score < other_score) | ((score == other_score) & (number > other_number))


@subroutine
def sift_down(
    scores: Floats, classes: Integers, size: int, at: int, score: float, number: int
) -> None:
    """Put a class in the place ``at`` of a heap of ``size``, or as far below it as it belongs."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        other = min(child + 1, size - 1)
        child += _is_worse(
            item(scores, other), item(classes, other), item(scores, child), item(classes, child)
        )
        if not _is_worse(item(scores, child), item(classes, child), score, number):
            break
        put(scores, at, item(scores, child))
        put(classes, at, item(classes, child))
        at = child
    scores[at], classes[at] = score, number


@helper
def heapify(scores: Floats, classes: Integers, size: int) -> None:
    for at in range(size // 2 - 1, -1, -1):
        sift_down(scores, classes, size, at, scores[at], classes[at])


@helper
def keep_best(scores: Floats, classes: Integers, count: int, size: int) -> None:
    """Move the best ``size`` of the first ``count`` to the front, in no order."""
    heapify(scores, classes, size)
    for at in range(size, count):
        if _is_worse(scores[0], classes[0], scores[at], classes[at]):
            sift_down(scores, classes, size, 0, scores[at], classes[at])


@helper
def sort_best_first(scores: Floats, classes: Integers, count: int) -> None:
    heapify(scores, classes, count)
    for last in range(count - 1, 0, -1):
        score, number = scores[last], classes[last]
        scores[last], classes[last] = scores[0], classes[0]
        sift_down(scores, classes, last, 0, score, number)
