"""Dask arrays and data frames as an estimator's input."""

import pickle
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._cluster import blocks
from manyclass._cluster.blocks import Blocks, Part
from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._estimators import inputs
from manyclass._estimators.shards import cluster_shards
from manyclass._estimators.shards.sharded_rows import ShardedRows


def is_dask(X: Any) -> bool:
    return blocks.is_dask(X) or isinstance(X, Blocks)


def labelled_blocks(X: Any, y: Any, sample_weight: Any = None, **columns: Any) -> Blocks:
    if y is None:
        inputs.encode_labels(y, 0)  # It refuses, in the words that scikit-learn expects.
    if not (sample_weight is None or blocks.is_dask(sample_weight) or np.ndim(sample_weight)):
        found = Blocks.of(X, y=y, **columns)
        return found.with_column("sample_weight", np.full(sum(found.sizes), sample_weight))
    return Blocks.of(X, y=y, sample_weight=sample_weight, **columns)


def shards_of(estimator: Any, X: Any, y: Any, sample_weight: Any) -> ShardedRows:
    """:class:`Blocks` carry their own labels and weights."""
    rows = X if isinstance(X, Blocks) else labelled_blocks(X, y, sample_weight)
    return cluster_shards.labelled_shards(rows, bool(estimator.fit_intercept))


def lazily(estimator: Any, X: Any, reduce: Callable[[Floats], Array]) -> Any:
    """A Dask array with a block for each block of rows. A later refit does not change it."""
    import cloudpickle  # type: ignore[import-untyped]
    import dask
    import dask.array

    X = blocks.in_whole_rows(X)
    example = estimator._reduce(_like(X), reduce)  # Wrong columns are refused now.
    recipe = dask.delayed(cloudpickle.dumps((estimator, reduce)), traverse=False)
    pieces = np.ravel(X.to_delayed()) if hasattr(X, "chunks") else X.to_delayed()
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(pieces)
    answer = dask.delayed(partial(_answers, example[:0]), name="manyclass-predict")
    answers = [
        dask.array.from_delayed(
            answer(recipe, number, piece), (size, *example.shape[1:]), meta=example[:0]
        )
        for number, (piece, size) in enumerate(zip(pieces, sizes, strict=True))
    ]
    return dask.array.concatenate(answers)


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
    if hasattr(X, "chunks"):
        return sparse.csr_matrix((1, X.shape[1]))
    return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)


def _answers(nothing: Array, recipe: bytes, number: int, block: Any) -> Array:
    if not block.shape[0]:
        return nothing
    estimator, reduce = pickle.loads(recipe)
    try:
        with warnings.catch_warnings():  # The caller has heard this once.
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            return estimator._reduce(blocks.plain(block), reduce)
    except ValueError as error:
        raise InputError(f"In block {number} of X, counted from 0: {error}") from None
