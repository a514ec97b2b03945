"""A model's answers for an estimator's ``X``: in memory, in a mapped file, or on Dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.metrics import accuracy_score

from manyclass._core.arrays import Array, is_dask
from manyclass._core.dask_input import map_blocks
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._prediction.targets import Targets
from manyclass._runtime.head import Head, gather
from manyclass._training import inputs
from manyclass._training.shards import on_cluster, on_disk


def reduced_scores(
    head: Head, reader: Any, X: Any, reduce: Callable[[Any], Array], k: int | None = None
) -> Array:
    """``reader`` is the estimator, which knows the columns. Dask input gives a Dask array.

    ``k`` says that ``reduce`` needs only so many of the best classes.
    """
    return map_blocks(partial(_reduced_scores, head, reader, reduce, k), X)


def tags(head: Head, reader: Any, X: Any, threshold: float | None = None) -> Targets:
    """The labels whose chance reaches ``threshold``, or else the head's own."""
    if is_dask(X):
        raise InputError("Sets of labels need X in memory. Compute it, or use X.map_blocks.")
    matrix = inputs.checked_features(reader, X, reset=False)
    return Targets.joined(head.tag_blocks(matrix, threshold))


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    if is_dask(X):
        return on_cluster.accuracy(model, X, y, sample_weight)
    y, sample_weight = inputs.unwrapped(y), untensored(sample_weight)
    return accuracy_score(y, model.predict(X), sample_weight=sample_weight)


def _reduced_scores(
    head: Head, reader: Any, reduce: Callable[[Any], Array], k: int | None, X: Any
) -> Array:
    if on_disk.is_memmap(X):
        inputs.checked_features(reader, X[:1], reset=False)
        return gather(on_disk.score_blocks(head, reader, X), len(X), reduce)
    matrix = inputs.checked_features(reader, X, reset=False)
    return gather(head.top_blocks(matrix, k), matrix.shape[0], reduce)
