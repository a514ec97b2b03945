"""An inverted index over sparse weights, and the exact top k that it gives."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.errors import InputError
from manyclass._data.rows import Rows
from manyclass._numerics.jit import read_only
from manyclass._numerics.simd import padded_width, padded_zeros
from manyclass._solvers.working_set import search
from manyclass._solvers.working_set.chunks import map_chunks
from manyclass._solvers.working_set.data import LabelLists, indicator
from manyclass._solvers.working_set.postings import common_features
from manyclass._solvers.working_set.search import BLOCK, TILE, Postings, Workspace

_T = TypeVar("_T")

_COMMON_SHARE = 1 / 32  # A feature with a weight in this share of the classes goes in the table,
_TABLE_CELLS_PER_WEIGHT = 2  # for as long as the table stays this small.
_SPARSE_CHUNK = 2048  # Rows.
_DENSE_CHUNK = 256
_PRODUCT_WIDTH = 1024  # Classes in one matrix product, whose result then stays in cache.


class InvertedIndex:
    """It reads the arrays of ``weights`` in place: CSR, features x classes, the intercept last."""

    def __init__(self, weights: Matrix) -> None:
        if weights.format != "csr" or not weights.has_canonical_format:
            raise ValueError("The weights must be CSR, with sorted and distinct indices.")
        self.n_features, self.n_classes = weights.shape
        width = -(-self.n_classes // BLOCK) * BLOCK
        self._common = common_features(weights, _COMMON_SHARE, _TABLE_CELLS_PER_WEIGHT)
        places = np.full(self.n_features, -1, np.int32)
        places[self._common] = np.arange(len(self._common))
        self._n_bounds = padded_width(width // BLOCK, np.float64)
        self.postings = Postings(
            read_only(np.ascontiguousarray(weights.indptr, np.int64)),
            read_only(np.ascontiguousarray(weights.indices, np.int32)),
            read_only(np.ascontiguousarray(weights.data)),
            places,
            padded_zeros(len(self._common), width, weights.dtype),
            np.zeros((len(self._common), 2, self._n_bounds), weights.dtype),
            np.zeros((len(self._common), 2, -(-width // TILE)), weights.dtype),
            self.n_classes,
        )
        search.fill_table(self.postings)

    def top_k(self, rows: Rows, k: int, n_threads: int = 1) -> tuple[Integers, Floats]:
        """Each row's best ``k`` classes and scores, best first. The earlier class wins a tie."""
        k, n_rows = min(k, self.n_classes), rows.n_rows
        no_labels = LabelLists(
            read_only(np.zeros(n_rows + 1, np.int64)), read_only(np.zeros(0, np.int32))
        )
        _, classes, scores = self._best(
            rows, no_labels, np.full(n_rows, -np.inf), np.full(n_rows, k), n_threads, True
        )
        if len(classes) < n_rows * k:
            raise InputError("The scores overflow. Scale the features as they were in training.")
        return classes.reshape(n_rows, k), scores.reshape(n_rows, k)

    def rivals(
        self, rows: Rows, labels: LabelLists, floors: Floats, limits: Integers, n_threads: int
    ) -> Matrix:
        """Up to ``limits`` of each row's best wrong classes above its floor, as a CSR indicator."""
        counts, classes, _ = self._best(rows, labels, floors, limits, n_threads, False)
        return indicator(counts, classes, self.n_classes)

    def map_rows(
        self, task: Callable[[slice, Floats, Workspace], _T], rows: Rows, n_threads: int
    ) -> list[_T]:
        """Call ``task(span, ceilings, workspace)`` on chunks of rows, for :func:`search_row`."""
        if rows.n_features != self.n_features:
            raise ValueError(f"Expected {self.n_features - 1} features, not {rows.n_features - 1}.")
        size = _DENSE_CHUNK if rows.is_dense else _SPARSE_CHUNK
        spans = [slice(at, min(at + size, rows.n_rows)) for at in range(0, rows.n_rows, size)]
        longest = int(np.diff(rows.packed.starts).max(initial=0))
        return map_chunks(
            lambda span, work: task(span, self._ceilings(rows, span), work),
            spans,
            [search.new_workspace(self.n_classes, longest) for _ in spans[:n_threads]],
        )

    def _best(
        self,
        rows: Rows,
        labels: LabelLists,
        floors: Floats,
        limits: Integers,
        n_threads: int,
        with_scores: bool,
    ) -> tuple[Integers, Integers, Floats]:
        counts = np.empty(rows.n_rows, np.int64)

        def find(span: slice, ceilings: Floats, work: Workspace) -> tuple[Integers, Floats]:
            room = limits[span].sum()
            classes, scores = np.empty(room, np.int32), np.empty(room * with_scores)
            given = (rows.packed, span.start, labels, ceilings, floors[span], limits[span])
            search.find_best(self.postings, *given, work, counts[span], classes, scores)
            found = counts[span].sum()
            return classes[:found].copy(), scores[:found]

        parts = [(np.empty(0, np.int32), np.empty(0)), *self.map_rows(find, rows, n_threads)]
        classes, scores = map(np.concatenate, zip(*parts, strict=True))
        return counts, classes, scores

    def _ceilings(self, rows: Rows, span: slice) -> Floats:
        """For dense rows, a bound on the table's share of each block's scores.

        The table's extremes say little when every feature is in every row. A float32 matrix product
        gives the bounds instead, with an allowance for its rounding in any order of summation.
        """
        n_rows, table = span.stop - span.start, self.postings.table
        if not rows.is_dense or table.dtype != np.float32:
            return np.empty((n_rows, 0))
        values = rows.take(span)[:, self._common]
        sizes = np.abs(values).sum(axis=1, keepdims=True) + np.finfo(np.float64).tiny
        values = (values / sizes).astype(np.float32)  # So the product cannot overflow.
        ceilings = np.zeros((n_rows, self._n_bounds))
        for begin in range(0, table.shape[1], _PRODUCT_WIDTH):
            search.block_maxima(
                values @ table[:, begin : begin + _PRODUCT_WIDTH], begin // BLOCK, ceilings
            )
        ceilings += self._product_error
        ceilings *= sizes
        return ceilings

    @cached_property
    def _product_error(self) -> float:
        """For rows of absolute sum 1. It is twice the usual bound, which covers the rescaling."""
        limits, largest = np.finfo(np.float32), np.abs(self.postings.extremes).max(initial=0)
        return (len(self._common) + 2) * (float(limits.eps) * float(largest) + float(limits.tiny))
