"""A head's answers for an estimator's ``X``: in memory, in a mapped file, or on Dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

from manyclass._core.arrays import Array, Floats
from manyclass._runtime.head import Head, gather
from manyclass._training import inputs
from manyclass._training.shards import on_cluster, on_disk


def reduced_scores(head: Head, reader: Any, X: Any, reduce: Callable[[Floats], Array]) -> Array:
    """``reader`` is the estimator, which knows the columns. Dask input gives a Dask array."""
    if on_cluster.is_dask(X):
        return on_cluster.lazily(partial(reduced_scores, head, reader, reduce=reduce), X)
    if on_disk.is_memmap(X):
        inputs.checked_features(reader, X[:1], reset=False)
        return gather(on_disk.score_blocks(head, reader, X), len(X), reduce)
    matrix = inputs.checked_features(reader, X, reset=False)
    return gather(head.score_blocks(matrix), matrix.shape[0], reduce)
