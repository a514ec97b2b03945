"""The encoder for LIBSVM files and sparse arrays, whose features are known by their index."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import Csr, row_block
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._features.base import (
    BLOCK_ENTRIES,
    Affine,
    are_floats,
    require_sound,
    require_width,
    select_columns,
)
from manyclass._features.numbers import as_features, standardised
from manyclass._features.vectors import means_and_scales
from manyclass._readers.batch import Batch
from manyclass._readers.limits import LARGEST_INDEX

_DENSE_SHARE = 0.5


@dataclass(frozen=True)
class IndexedEncoder:
    """Its features are the indices that the training rows used, so no file's base is guessed.

    Mostly filled files are standardised. Sparse ones are only divided, into [-1, 1], and columns
    already inside keep their proportions, which may be weights such as tf-idf.
    """

    indices: Integers
    means: Floats | None
    scales: Floats
    index_base: int  # These two say how the columns of an array are numbered.
    width: int
    is_from_array: bool = False  # Then nothing says how a LIBSVM file would be numbered.

    def __post_init__(self) -> None:
        indices, what = self.indices, "the LIBSVM features"
        require_sound(indices.ndim == 1 and len(indices) and indices.dtype.kind == "i", what)
        require_sound(self.index_base in (0, 1) and self.index_base <= indices[0], what)
        require_sound((indices[1:] > indices[:-1]).all() and indices[-1] <= LARGEST_INDEX + 1, what)
        require_sound(self.means is None or are_floats(self.means, len(indices)), what)
        require_sound(are_floats(self.scales, len(indices), positive=True), what)

    @classmethod
    def fit(cls, batch: Batch, file_indices: range) -> "IndexedEncoder":
        cells = _checked(batch)
        indices = _used_indices(cells)
        if not len(indices):
            raise InputError(f"{batch.origin.name}: the training rows have no features.")
        facts = (file_indices.start, len(file_indices), batch.is_array)
        if cells.nnz >= _DENSE_SHARE * len(batch) * len(indices):
            means, scales = means_and_scales(
                lambda: (part.toarray() for part, _ in _selected(cells, indices)), len(indices)
            )
            return cls(indices, means, scales, *facts)
        tops = np.zeros(len(indices))
        for part, _ in _selected(cells, indices):
            np.maximum.at(tops, part.indices, abs(part.data))
        return cls(indices, None, _divisors(tops), *facts)

    def over(self, indices: Integers, tops: Floats, row_entries: float) -> "IndexedEncoder":
        """From a sample's encoder to that of rows which use these indices, up to these sizes."""
        if self.means is not None and row_entries >= _DENSE_SHARE * len(indices):
            return self
        return replace(self, indices=indices, means=None, scales=_divisors(tops))

    def with_tops(self, tops: Floats) -> "IndexedEncoder":
        return replace(self, scales=_divisors(tops))

    def entry_blocks(self, batch: Batch) -> Iterator[tuple[int, Matrix]]:
        """The first row's number and the unscaled features, for rows like the training ones."""
        start = 0
        for part, _ in _selected(_checked(batch), self.indices):
            yield start, part.scipy
            start += part.shape[0]

    @property
    def n_features(self) -> int:
        return len(self.indices)

    def encode(self, batch: Batch, *, for_scores: bool = False) -> tuple[Matrix, int]:
        cells = self._cells(batch)
        parts = _selected(cells, self.indices - self.index_base * (batch.is_array))
        shape, n_rows, n_entries, n_dropped = (len(batch), self.n_features), 0, 0, 0
        matrix: Matrix
        if self.means is not None:
            matrix = np.empty(shape, np.float32)
            for part, dropped in parts:
                rows = slice(n_rows, n_rows := n_rows + part.shape[0])
                matrix[rows] = standardised(part.toarray(), self.means, self.scales)
                n_dropped += dropped
        else:
            values, places = np.empty(cells.nnz, np.float32), np.empty(cells.nnz, np.int32)
            starts = [np.zeros(1, np.int64)]
            for part, dropped in parts:
                starts.append(part.indptr[1:].astype(np.int64) + n_entries)
                span = slice(n_entries, n_entries := n_entries + part.nnz)
                with np.errstate(over="ignore"):
                    values[span] = as_features(part.data / self.scales[part.indices])
                places[span] = part.indices
                n_dropped += dropped
            found = Csr(values[:n_entries], places[:n_entries], np.concatenate(starts), shape)
            matrix = found if for_scores else found.scipy
        return matrix, n_dropped if batch.kind == "libsvm" else 0

    def renumbered(self, index_base: int) -> "IndexedEncoder":
        """The same encoder, for LIBSVM files whose first feature has that index."""
        indices = self.indices + (index_base - self.index_base)
        content = (indices, self.means, self.scales, index_base, self.width)
        return Renumbered(
            *content, original=self.original if isinstance(self, Renumbered) else self
        )

    def feature_names(self) -> list[str]:
        return [f"feature {index}" for index in self.indices.tolist()]

    def affine(self) -> Affine:
        zeros = np.zeros(self.n_features)
        offsets = zeros if self.means is None else -self.means / self.scales
        return Affine(self.indices.tolist(), 1 / self.scales, offsets, zeros)

    def describe(self) -> str:
        features = counted(
            self.n_features, "sparse feature" if self.is_from_array else "LIBSVM feature"
        )
        span = f"{self.indices[0]:,} to {self.indices[-1]:,}"
        return f"{features} (indices {span}, counted from {self.index_base})"

    def _cells(self, batch: Batch) -> Matrix:
        source = batch.origin.name
        if batch.is_array:
            require_width(batch, self.width)
        elif self.is_from_array:
            raise InputError(
                f"{source} is no array, but the model was trained on a sparse one. "
                f"Give an .npz or .npy file with {counted(self.width, 'column')}"
                + ", or this file's first index with --index-base" * (batch.kind == "libsvm")
                + "."
            )
        elif batch.kind == "table":
            raise InputError(
                f"{source} is a table, but the model was trained on a LIBSVM file. Give lines "
                "such as '3 1:0.5 7:2'; if it has those, give --input-format libsvm."
            )
        elif self.index_base and not batch.cells.indices.all():
            warnings.warn(
                f"{source} uses the index 0, but the model counts its features from 1. If this "
                "file counts from 0, every feature is misread: give --index-base 0 (index_base=0).",
                stacklevel=1,
            )
        return _checked(batch)


@dataclass(frozen=True, kw_only=True)
class Renumbered(IndexedEncoder):
    """Another way to read files for one model. Its certificates speak of the ``original``."""

    original: IndexedEncoder


def _divisors(tops: Floats) -> Floats:
    return np.maximum(tops, min(1.0, tops.max() or 1.0))


def _checked(batch: Batch) -> Matrix:
    """As CSR. A LIBSVM file's values were checked as they were read."""
    if batch.kind == "libsvm":
        return batch.cells
    try:
        if sparse.issparse(batch.cells):
            cells = sparse.csr_matrix(batch.cells, dtype=np.float64)
        else:
            cells = Csr.of_dense(batch.cells.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{batch.origin.name}: the model takes numbers ({error}).") from None
    if not (is_finite := np.isfinite(cells.data)).all():
        row = int(np.searchsorted(cells.indptr, is_finite.argmin(), "right")) - 1
        column = cells.indices[is_finite.argmin()]
        raise InputError(f"{batch.where(row)}: column {column} is NaN or infinite.")
    return cells


def _used_indices(cells: Matrix) -> Integers:
    if cells.shape[1] > 4 * cells.nnz:
        return np.unique(cells.indices)
    is_used = np.zeros(cells.shape[1], bool)
    for start in range(0, cells.nnz, BLOCK_ENTRIES):
        is_used[cells.indices[start : start + BLOCK_ENTRIES]] = True
    return np.flatnonzero(is_used).astype(np.int32)


def _selected(cells: Matrix, indices: Integers) -> Iterator[tuple[Csr, int]]:
    """:func:`select_columns`, a block of rows at a time."""
    size = max(BLOCK_ENTRIES, len(indices))
    cuts = np.searchsorted(cells.indptr, np.arange(0, cells.nnz, size))
    for first, last in pairwise(sorted({0, *cuts.tolist(), cells.shape[0]})):
        yield select_columns(row_block(cells, first, last), indices)
