"""A rough search for rivals, whose cost does not grow with the classes."""

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._numerics.jit import helper, kernel
from manyclass._solvers.working_set.chunks import starts_of
from manyclass._solvers.working_set.heap import keep_best


def strongest(weights: Matrix, count: int) -> Matrix:
    """Each feature's ``count`` largest weights. A negative one counts for half its size."""
    lengths = np.diff(weights.indptr)
    starts = starts_of(np.minimum(lengths, count))
    classes, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    _keep_strongest(
        *(weights.indptr.astype(np.int64), weights.indices.astype(np.int32, copy=False)),
        *(weights.data, np.empty(lengths.max()), np.empty(lengths.max(), np.int32)),
        *(starts, classes, values),
    )
    return sparse.csr_matrix((values, classes, starts), shape=weights.shape)


@helper
def _strength(weight: float) -> float:
    return max(weight, -0.5 * weight)


@kernel
def _keep_strongest(
    starts: Integers,
    classes: Integers,
    values: Floats,
    strengths: Floats,
    places: Integers,
    out_starts: Integers,
    out_classes: Integers,
    out_values: Floats,
) -> None:
    for feature in range(len(starts) - 1):
        first, length = starts[feature], starts[feature + 1] - starts[feature]
        at, end = out_starts[feature], out_starts[feature + 1]
        least, last = -1.0, length
        if length > end - at:
            for j in range(length):
                strengths[j], places[j] = _strength(values[first + j]), j
            keep_best(strengths, places, length, end - at)
            least, last = strengths[0], places[0]
        for j in range(length):
            strength = _strength(values[first + j])
            if at < end and not (strength < least or (strength == least and j > last)):
                out_classes[at], out_values[at] = classes[first + j], values[first + j]
                at += 1
