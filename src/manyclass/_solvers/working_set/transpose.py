"""From each class's list of weights to each feature's, by a counting sort that threads share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._numerics.jit import kernel
from manyclass._numerics.simd import item, put
from manyclass._numerics.threads import map_parts
from manyclass._solvers.working_set.chunks import even_shares, starts_of
from manyclass._solvers.working_set.split_rows import Executor, Held


class ClassLists(NamedTuple):
    """Each class's float32 weights. Neither the lists nor their entries are in any order."""

    begins: Integers
    counts: Integers
    features: Integers
    values: Floats


@dataclass(frozen=True)
class SparseWeights:
    by_class: ClassLists
    n_features: int
    n_threads: int = 1

    def __reduce__(self) -> Any:
        return SparseWeights, (self.by_class, self.n_features, self.n_threads)

    @cached_property
    def by_feature(self) -> Matrix:
        """CSR, features x classes."""
        begins, counts, features, values = self.by_class
        n_parts = min(self.n_threads, len(values) // self.n_features + 1)
        spans = even_shares(starts_of(counts), n_parts)
        cursors = np.zeros((len(spans), self.n_features), np.int64)
        parts = [
            (begins[span], counts[span], span.start, own)
            for span, own in zip(spans, cursors, strict=True)
        ]
        map_parts(lambda part: _count(features, part[0], part[1], part[3]), parts)
        starts = np.zeros(self.n_features + 1, np.int64)
        _accumulate(cursors, starts)
        classes, out = np.empty_like(features), np.empty_like(values)
        map_parts(lambda part: _place(features, values, *part, classes, out), parts)
        weights = sparse.csr_matrix((out, classes, starts), shape=(self.n_features, len(counts)))
        weights.has_canonical_format = True
        return weights


class HeldWeights:
    """:class:`SparseWeights` that stay with the workers. Most are never asked for."""

    def __init__(self, executor: Executor, assemble: Callable[[], Held]) -> None:
        self._executor = executor
        self._assemble: Callable[[], Held] | None = assemble

    @cached_property
    def held(self) -> Held:
        assemble, self._assemble = self._assemble, None  # That frees the parts.
        assert assemble
        return self._executor.cached(assemble())

    @cached_property
    def by_feature(self) -> Matrix:
        return next(self._executor.results([self.held])).by_feature


AnyWeights: TypeAlias = SparseWeights | HeldWeights


def from_matrix(weights: Matrix, n_threads: int) -> SparseWeights:
    """``weights`` are features x classes."""
    found = sparse.csc_matrix(weights, dtype=np.float32)
    found.sum_duplicates()
    starts = found.indptr.astype(np.int64)
    lists = starts[:-1], np.diff(starts), found.indices.astype(np.int32), found.data.copy()
    return SparseWeights(ClassLists(*lists), weights.shape[0], n_threads)


@kernel
def _accumulate(counts: Integers, starts: Integers) -> None:
    """Turn each part's count of each feature into the place of its first such weight."""
    for feature in range(counts.shape[1]):
        at = starts[feature]
        for part in range(len(counts)):
            counts[part, feature], at = at, at + counts[part, feature]
        starts[feature + 1] = at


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
