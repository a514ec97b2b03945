"""Giving an encoder new words, categories and indices. Its old features keep their values."""

from dataclasses import replace

import numpy as np

from manyclass._core.arrays import Array
from manyclass._features.base import Encoder
from manyclass._features.categories import CategoryColumn
from manyclass._features.column import Fitting
from manyclass._features.indexed import IndexedEncoder
from manyclass._features.table import TableEncoder
from manyclass._features.text import TextColumn
from manyclass._readers.batch import Batch


def extended(encoder: Encoder, fitting: Fitting, n_rows: int) -> tuple[Encoder, Array]:
    """And which of its features are new. ``n_rows`` counts the old rows and the new."""
    if isinstance(encoder, IndexedEncoder):
        return _with_indices(encoder, fitting.batch)
    if not isinstance(encoder, TableEncoder):
        return encoder, np.zeros(encoder.n_features, bool)
    n_texts = sum(isinstance(column, TextColumn) for column in encoder.columns)
    columns, are_added = [], []
    for column, cells in zip(encoder.columns, encoder.cells_of(fitting.batch), strict=True):
        found = column, np.zeros(column.n_features, bool)
        if isinstance(column, TextColumn):
            found = column.extended(cells, fitting._replace(n_alike=n_texts), n_rows)
        elif isinstance(column, CategoryColumn):
            found = column.extended(cells, fitting)
        columns.append(found[0])
        are_added.append(found[1])
    return replace(encoder, columns=columns), np.concatenate(are_added)


def _with_indices(encoder: IndexedEncoder, batch: Batch) -> tuple[Encoder, Array]:
    """A new index is only divided, so that it is zero in the old rows."""
    if batch.kind == "table" or not hasattr(batch.cells, "tocsr"):
        return encoder, np.zeros(encoder.n_features, bool)
    cells, base = batch.cells.tocsr(), encoder.index_base
    found, places = np.unique(cells.indices + base * batch.is_array, return_inverse=True)
    tops = np.zeros(len(found))
    np.maximum.at(tops, places, np.abs(cells.data))
    is_new = ~np.isin(found, encoder.indices) & (found >= base) & (tops > 0)
    indices = np.r_[encoder.indices, found[is_new]].astype(encoder.indices.dtype)
    order, means = indices.argsort(), encoder.means
    scales = np.r_[encoder.scales, np.maximum(tops[is_new], encoder.scales.min())]
    return replace(
        encoder,
        indices=indices[order],
        means=None if means is None else np.r_[means, np.zeros(is_new.sum())][order],
        scales=scales[order],
        width=max(encoder.width, int(indices.max()) + 1 - base),
    ), order >= encoder.n_features
