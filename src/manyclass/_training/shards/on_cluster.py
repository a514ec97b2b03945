"""Dask arrays and data frames as an estimator's input."""

from functools import partial
from typing import Any

import numpy as np

from manyclass._cluster.blocks import Blocks, Part
from manyclass._core import arrays
from manyclass._core.errors import InputError
from manyclass._training import inputs
from manyclass._training.shards import cluster_shards


def is_dask(X: Any) -> bool:
    return arrays.is_dask(X) or isinstance(X, Blocks)


def labelled_blocks(X: Any, y: Any, sample_weight: Any = None, **columns: Any) -> Blocks:
    if y is None:
        inputs.encode_labels(y, 0)  # It refuses, in the words that scikit-learn expects.
    if not (sample_weight is None or is_dask(sample_weight) or np.ndim(sample_weight)):
        found = Blocks.of(X, y=y, **columns)
        return found.with_column("sample_weight", np.full(sum(found.sizes), sample_weight))
    return Blocks.of(X, y=y, sample_weight=sample_weight, **columns)


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Only two sums leave each block."""
    hits, total = np.sum(labelled_blocks(X, y, sample_weight).map(partial(_hits, model)), axis=0)
    if not total:
        raise InputError("sample_weight is zero for all rows. Give some a positive weight.")
    return float(hits / total)


def _hits(model: Any, part: Part) -> tuple[float, float]:
    with cluster_shards.numbering(part):
        predicted, weights = model.predict(part.X), cluster_shards.row_weights(part)
        inputs.complete_labels(part.columns["y"])
    is_right = predicted.astype(object) == part.columns["y"].astype(object)
    return float(weights @ is_right), float(weights.sum())
