"""Cells so far from the rest of their column that they would flatten it, and rule the fit.

They take no part in the scaling, and training sees gaps in their place. A value that recurs among
them, such as -999, is a sentinel: predictions take it for a gap too. They take any other as it is
written, so that the encoder stays affine, as exports and some certificates need.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.first_release import fits_as_first_release
from manyclass._core.wording import counted, quoted
from manyclass._features.base import Encoder
from manyclass._features.fences import TAIL, are_outside, find_fences
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.numbers import NumberColumn
from manyclass._features.table import TableEncoder
from manyclass._features.vectors import VectorColumn, means_and_scales
from manyclass._readers.batch import Batch

_SAMPLED_CELLS, _SAMPLED_ROWS = 2**21, (2048, 20_000)
_SUSPECT_TOP = 10.0  # In a sparse column, over the geometric mean of its entries.
_ROOM_IF_UNSUSPECTED = 100.0
_MOST_NAMED = 3

_Blocks = Callable[[], Iterator[Floats]]


class Outliers(NamedTuple):
    """Those of one batch, in the rows' order."""

    rows: Integers
    features: Integers
    values: Floats

    def blank_in(self, features: Matrix) -> Matrix:
        """A gap's feature is zero."""
        if not len(self.rows):
            return features
        if not sparse.issparse(features):
            features = features.copy()
            features[self.rows, self.features] = 0
            return features
        marks = (np.ones(len(self.rows), features.dtype), (self.rows, self.features))
        return features - features.multiply(sparse.csr_matrix(marks, features.shape))


@dataclass(frozen=True)
class Fences:
    """An encoder whose scaling no outlier has shaped, and how to tell one."""

    encoder: Encoder
    limits: Floats  # The lowest ordinary value of each feature, and the highest.

    @classmethod
    def fit(cls, encoder: Encoder, training: Batch, labels: Array) -> "Fences":
        """From an encoder that was fitted on every cell of ``training``."""
        codes = np.unique(labels, return_inverse=True)[1]
        limits = np.tile([[-np.inf], [np.inf]], encoder.n_features)
        if fits_as_first_release():
            return cls(encoder, limits)
        if isinstance(encoder, IndexedEncoder) and encoder.means is None:
            rows = np.arange(0, len(codes), -(-training.cells.nnz // _SAMPLED_CELLS) or 1)
            parts = [part for _, part in encoder.entry_blocks(training.take(rows))]
            tops = _fence_sparse(sparse.vstack(parts).tocsc(), codes[rows], limits)
            if (is_crossed := encoder.scales > np.maximum(abs(limits).min(axis=0), 1)).any():
                encoder = encoder.with_tops(np.where(is_crossed, tops, encoder.scales))
            return cls(encoder, limits)
        has_outliers = False
        for place, span, blocks in _numeric_parts(encoder, training):
            limits[:, span], is_crossed = _fence_dense(blocks, codes, span.stop - span.start)
            if is_crossed.any():
                has_outliers, inside = True, partial(_inside, blocks, limits[:, span])
                encoder = _rescaled(encoder, place, *means_and_scales(inside, len(is_crossed)))
        fences = cls(encoder, limits)
        if isinstance(encoder, TableEncoder) and has_outliers:
            return cls(_with_sentinels(encoder, limits, fences.outliers(training)), limits)
        return fences

    def warn_of_outliers(self, batch: Batch) -> None:
        report = OutlierReport(self)
        report.note(batch)
        report.warn()

    def outliers(self, batch: Batch) -> Outliers:
        found: list[tuple[Array, Array, Array]] = [
            (np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        ]
        if isinstance(self.encoder, IndexedEncoder) and self.encoder.means is None:
            for start, part in self.encoder.entry_blocks(batch):
                at = np.flatnonzero(are_outside(part.data, self.limits[:, part.indices]))
                rows = np.searchsorted(part.indptr, at, "right") - 1
                found.append((start + rows, part.indices[at], part.data[at]))
        for _, span, blocks in _numeric_parts(self.encoder, batch):
            start = 0
            for block in blocks():
                if (is_out := are_outside(block, self.limits[:, span])).any():
                    rows, places = np.nonzero(is_out)
                    found.append((start + rows, span.start + places, block[rows, places]))
                start += len(block)
        rows, features, values = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((features, rows))
        return Outliers(rows[order], features[order], values[order])


class OutlierReport:
    """One warning for the outliers of any number of batches."""

    def __init__(self, fences: Fences) -> None:
        self._fences, self._n_cells, self._n_rows = fences, 0, 0
        self._named: list[tuple[str, int, float]] = []
        self._values: set[float] = set()

    def note(self, batch: Batch) -> Outliers:
        found = self._fences.outliers(batch)
        firsts = np.unique(found.rows, return_index=True)[1]
        self._n_cells, self._n_rows = self._n_cells + len(found.rows), self._n_rows + len(firsts)
        for at in firsts[: _MOST_NAMED - len(self._named)]:
            self._named.append((batch.where(found.rows[at]), found.features[at], found.values[at]))
        self._values.update(np.unique(found.values)[: _MOST_NAMED + 1].tolist())
        self._file, self._is_sparse = batch.origin.file, sparse.issparse(batch.cells)
        return found

    def warn(self) -> None:
        if not self._n_cells:
            return
        names = self._fences.encoder.feature_names()
        cells = "; ".join(
            f"{where}: {quoted(names[feature])} is {_written(value)}"
            for where, feature, value in self._named
        )
        if self._n_cells == 1:
            what = f"{cells}, which is extremely far from the rest of its column."
        else:
            cells += "; ..." * (self._n_cells > len(self._named))
            what = (
                f"{self._n_cells:,} cells in {counted(self._n_rows, 'row')} are extremely far from "
                f"the rest of their columns ({cells})."
            )
        sentinels = sentinels_of(self._fences.encoder)
        use = "Training takes such a cell for a gap, but a prediction takes it as written, and is "
        use += "likely to be wrong."
        if sentinels:
            listing = ", ".join(map(_written, sentinels))
            known = f"The model takes {listing} for a gap, also when it predicts."
            use = known if self._values <= set(sentinels) else f"{use} {known}"
        warnings.warn(f"{what} {use} {self._remedy(sorted(self._values))}", stacklevel=2)

    def _remedy(self, values: Sequence[float]) -> str:
        if self._is_sparse:
            return "Correct the value, or leave its entry out."
        if len(values) > _MOST_NAMED:
            return "Correct the values, or remove their rows."
        if self._file is None:
            return "Correct the value, or write None if it stands for a gap."
        flags = " ".join(f"--missing={_written(value)}" for value in values)
        return f"Correct the value or, if it stands for a gap, give {flags}."


def _written(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _numeric_parts(encoder: Encoder, batch: Batch) -> Iterator[tuple[int, slice, _Blocks]]:
    """Each standardised column's place, its features, and its values in blocks of rows."""
    if isinstance(encoder, IndexedEncoder) and encoder.means is not None:
        blocks = partial(encoder.entry_blocks, batch)
        yield 0, slice(0, encoder.n_features), lambda: (part.toarray() for _, part in blocks())
    elif isinstance(encoder, TableEncoder):
        found, end = encoder.cells_of(batch), 0
        for place, (column, cells) in enumerate(zip(encoder.columns, found, strict=True)):
            span = slice(end, end := end + column.n_features)
            if isinstance(column, NumberColumn | VectorColumn):
                yield place, span, partial(column.value_blocks, cells, batch)


def _rescaled(encoder: Encoder, place: int, means: Floats, scales: Floats) -> Encoder:
    if isinstance(encoder, IndexedEncoder):
        return replace(encoder, means=means, scales=scales)
    assert isinstance(encoder, TableEncoder)
    columns = list(encoder.columns)
    if isinstance(column := columns[place], NumberColumn):
        columns[place] = replace(column, mean=float(means[0]), scale=float(scales[0]))
    elif isinstance(column, VectorColumn):
        columns[place] = replace(column, means=means, scales=scales)
    return replace(encoder, columns=columns)


def _with_sentinels(encoder: TableEncoder, limits: Floats, found: Outliers) -> TableEncoder:
    """A column takes the values that several rows have, and that would be extreme in it too."""
    in_rows = np.unique(np.column_stack([found.values, found.rows]), axis=0)[:, 0]
    values, counts = np.unique(in_rows, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_NAMED]
    recurring = values[commonest[counts[commonest] > 1]]
    columns, end = [], 0
    for column in encoder.columns:
        own = limits[:, end : (end := end + column.n_features)]
        if isinstance(column, NumberColumn | VectorColumn):
            is_extreme = are_outside(recurring[:, None], own).all(axis=1)
            column = replace(column, sentinels=tuple(recurring[is_extreme].tolist()))
        columns.append(column)
    return replace(encoder, columns=columns)


def sentinels_of(encoder: Encoder) -> list[float]:
    columns = encoder.columns if isinstance(encoder, TableEncoder) else []
    return sorted({value for column in columns for value in getattr(column, "sentinels", ())})


def _inside(blocks: _Blocks, limits: Floats) -> Iterator[Floats]:
    return (np.where(are_outside(block, limits), np.nan, block) for block in blocks())


def _fence_dense(blocks: _Blocks, codes: Integers, width: int) -> tuple[Floats, Array]:
    """The fences, from a sample of the rows, and which of them any row crosses."""
    stride = -(-len(codes) // int(np.clip(_SAMPLED_CELLS // width, *_SAMPLED_ROWS)))
    sample, ends, start = [], np.full((2, width), np.nan), 0
    for block in blocks():
        sample.append(block[-start % stride :: stride].copy())
        ends[:] = np.fmin(ends[0], np.fmin.reduce(block)), np.fmax(ends[1], np.fmax.reduce(block))
        start += len(block)
    values, shares = np.vstack(sample), np.bincount(codes) / len(codes)
    parts = np.array_split(values, min(-(-values.size // 2**18), width), axis=1)
    limits = np.hstack([find_fences(part, codes[::stride], shares, stride) for part in parts])
    return limits, np.logical_or(*are_outside(ends, limits))


def _fence_sparse(entries: Matrix, codes: Integers, limits: Floats) -> Floats:
    """It sets the limits of a CSC matrix's columns, and returns their largest ordinary sizes."""
    entries.eliminate_zeros()
    counts, shares = np.diff(entries.indptr), np.bincount(codes) / len(codes)
    used, sizes = np.flatnonzero(counts), abs(entries.data)
    tops, typical = np.zeros((2, len(counts)))
    tops[used] = np.maximum.reduceat(sizes, entries.indptr[used])
    typical[used] = np.exp(np.add.reduceat(np.log(sizes), entries.indptr[used]) / counts[used])
    is_known = counts > TAIL
    limits[:, is_known] = np.outer([-1, 1], _ROOM_IF_UNSUSPECTED * tops[is_known])
    for place in np.flatnonzero(is_known & (tops >= _SUSPECT_TOP * typical)):
        span = slice(*entries.indptr[place : place + 2])
        n_zeros = min(len(codes) - counts[place], 20 * counts[place])  # More would change nothing.
        values, labels = (
            np.pad(part, (0, n_zeros))
            for part in (entries.data[span], codes[entries.indices[span]])
        )
        limits[:, place] = find_fences(values[:, None], labels, shares)[:, 0]
        tops[place] = abs(values[~are_outside(values, limits[:, place])]).max()
    return tops
