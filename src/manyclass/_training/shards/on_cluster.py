"""Dask arrays and data frames as an estimator's input."""

import pickle
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from manyclass._cluster import blocks
from manyclass._cluster.blocks import Blocks, Part
from manyclass._core import arrays
from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._training import inputs
from manyclass._training.shards import cluster_shards
from manyclass._training.shards.sharded_rows import ShardedRows

_T = TypeVar("_T")


def is_dask(X: Any) -> bool:
    return arrays.is_dask(X) or isinstance(X, Blocks)


def labelled_blocks(X: Any, y: Any, sample_weight: Any = None, **columns: Any) -> Blocks:
    if y is None:
        inputs.encode_labels(y, 0)  # It refuses, in the words that scikit-learn expects.
    if not (sample_weight is None or is_dask(sample_weight) or np.ndim(sample_weight)):
        found = Blocks.of(X, y=y, **columns)
        return found.with_column("sample_weight", np.full(sum(found.sizes), sample_weight))
    return Blocks.of(X, y=y, sample_weight=sample_weight, **columns)


def shards_of(X: Any, y: Any, sample_weight: Any, intercept: bool) -> ShardedRows:
    """:class:`Blocks` carry their own labels and weights."""
    rows = X if isinstance(X, Blocks) else labelled_blocks(X, y, sample_weight)
    return cluster_shards.labelled_shards(rows, intercept)


def lazily(answer: Callable[[Any], Array], X: Any) -> Any:
    """A classifier's reduced scores, as :func:`lazy_array` gives them."""
    return lazy_array(answer, X, answer(_like(X))[:0])  # Wrong columns are refused now.


def lazy_array(answer: Callable[[Any], Array], X: Any, nothing: Array) -> Any:
    """A Dask array with a block for each block of rows. ``nothing`` is the answer for no rows."""
    import dask.array

    pieces = _delayed(answer, X := blocks.in_whole_rows(X), nothing)
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(pieces)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(piece, (size, *nothing.shape[1:]), meta=nothing)
            for piece, size in zip(pieces, sizes, strict=True)
        ]
    )


def gathered(answer: Callable[[Any], list[_T]], X: Any) -> list[_T]:
    """The blocks' lists as one. Each is computed where its rows are."""
    import dask

    lists = dask.compute(*_delayed(answer, blocks.in_whole_rows(X), list[_T]()))
    return [item for items in lists for item in items]


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Only two sums leave each block."""
    hits, total = np.sum(labelled_blocks(X, y, sample_weight).map(partial(_hits, model)), axis=0)
    if not total:
        raise InputError("sample_weight is zero for all rows. Give some a positive weight.")
    return float(hits / total)


def _hits(model: Any, part: Part) -> tuple[float, float]:
    with cluster_shards.numbering(part):
        predicted, weights = model.predict(part.X), cluster_shards.checked_weights(part)
        cluster_shards.checked_labels(part)
    is_right = predicted.astype(object) == part.columns["y"].astype(object)
    return float(weights @ is_right), float(weights.sum())


def _like(X: Any) -> Any:
    """One row of zeros with the columns of X."""
    if hasattr(blocks.in_whole_rows(X), "chunks"):
        return sparse.csr_matrix((1, X.shape[1]))
    return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)


def _delayed(answer: Callable[[Any], _T], X: Any, nothing: _T) -> list[Any]:
    """``answer`` is copied now, so a later refit of its model changes nothing."""
    import cloudpickle  # type: ignore[import-untyped]
    import dask

    recipe = dask.delayed(cloudpickle.dumps(answer), traverse=False)
    # Optimising an array would hide the steps that it shares with y.
    pieces = (
        np.ravel(X.to_delayed(optimize_graph=False)) if hasattr(X, "chunks") else X.to_delayed()
    )
    task = dask.delayed(partial(_answers, nothing), name="manyclass-predict")
    return [task(recipe, number, piece) for number, piece in enumerate(pieces)]


def _answers(nothing: _T, recipe: bytes, number: int, block: Any) -> _T:
    if not block.shape[0]:
        return nothing
    try:
        with warnings.catch_warnings():  # The caller has heard this once.
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            return pickle.loads(recipe)(blocks.plain(block))
    except ValueError as error:
        raise InputError(f"In block {number} of X, counted from 0: {error}") from None
