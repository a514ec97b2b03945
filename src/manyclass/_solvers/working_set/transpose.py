"""From each class's list of weights to each feature's, by a counting sort that threads share."""

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import item, put
from manyclass._numerics.threads import map_parts
from manyclass._solvers.working_set.chunks import spans_by_size, starts_of

_FEWEST_WEIGHTS = 2**16  # For a thread.


def by_feature(
    features: Integers,
    values: Floats,
    counts: Integers,
    order: Integers,
    n_features: int,
    n_threads: int,
) -> Matrix:
    """CSR weights, from the classes' lists laid end to end in ``order``."""
    begins = np.empty_like(counts)
    begins[order] = starts_of(counts[order])[:-1]
    share = max(len(values) // n_threads + 1, n_features, _FEWEST_WEIGHTS)
    spans = spans_by_size(starts_of(counts), share)
    cursors = np.zeros((len(spans), n_features), np.int64)
    parts = [
        (begins[span], counts[span], span.start, own)
        for span, own in zip(spans, cursors, strict=True)
    ]
    map_parts(lambda part: _count(features, part[0], part[1], part[3]), parts)
    starts = starts_of(cursors.sum(axis=0))
    cursors[:] = starts[:-1] + np.cumsum(cursors, axis=0) - cursors
    classes, out = np.empty_like(features), np.empty_like(values)
    map_parts(lambda part: _place(features, values, *part, classes, out), parts)
    weights = sparse.csr_matrix((out, classes, starts), shape=(n_features, len(counts)))
    weights.has_canonical_format = True
    return weights


@kernel
def _count(features: Integers, begins: Integers, counts: Integers, out: Integers) -> None:
    for place, begin in enumerate(begins):
        for feature in features[begin : begin + counts[place]]:
            put(out, feature, item(out, feature) + 1)


@kernel
def _place(
    features: Integers,
    values: Floats,
    begins: Integers,
    counts: Integers,
    first_class: int,
    cursors: Integers,
    classes: Integers,
    out: Floats,
) -> None:
    for place, begin in enumerate(begins):
        for p in range(begin, begin + counts[place]):
            at = item(cursors, item(features, p))
            put(cursors, item(features, p), at + 1)
            put(classes, at, first_class + place)
            put(out, at, item(values, p))
