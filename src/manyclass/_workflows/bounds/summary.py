"""Measuring a sample, wherever its rows are."""

from typing import Any

from manyclass._bounds import summary
from manyclass._bounds.sample import Sample
from manyclass._cluster.blocks import Blocks
from manyclass._core.arrays import is_dask
from manyclass._training.shards.on_cluster import unlabelled_shards


def summarise(
    X: Any,
    n_classes: int,
    *,
    intercept: bool = False,
    kernel: summary.Kernel = None,
    row_limit: float | None = None,
) -> Sample:
    """Measure dense or sparse rows, or a Dask array or data frame on its cluster.

    The spectrum is exact for dense rows with at most 2,048 features, or as many rows in memory.
    Otherwise an upper estimate of the top eigenvalue stands in for it, and the result says so.

    Parameters
    ----------
    intercept : bool
        Count a constant feature 1.
    kernel : callable or "precomputed", optional
        From two matrices of rows to their Gram matrix; or ``X`` is the Gram matrix itself.
    row_limit : float, optional
        A length that no row can ever exceed, without the constant feature.
    """
    X = Blocks.of(X) if is_dask(X) else X
    if not isinstance(X, Blocks):
        return summary.summarise(
            X, n_classes, intercept=intercept, kernel=kernel, row_limit=row_limit
        )
    data = unlabelled_shards(X, bool(intercept))
    return summary.summarise_shards(data, n_classes, kernel, row_limit)
