"""Answering for the rows of a Dask array or data frame, block by block and where they are."""

import pickle
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from manyclass._core.arrays import is_dask
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError


def map_blocks(answer: Callable[[Any], Any], X: Any, empty: Any = None) -> Any:
    """``answer(X)``, or for Dask input the joined answers for its blocks of rows.

    ``empty`` is the answer for no rows. Lists are computed at once, and arrays make a lazy Dask
    array. By default it is an array, which a row of zeros shows; so wrong columns are refused now.
    """
    if not is_dask(X):
        return answer(X)
    import dask.array

    X = in_whole_rows(X)
    empty = answer(_row_of_zeros(X))[:0] if empty is None else empty
    pieces = _delayed(answer, X, empty)
    if isinstance(empty, list):
        return [item for items in dask.compute(*pieces) for item in items]
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(pieces)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(piece, (size, *empty.shape[1:]), meta=empty)
            for piece, size in zip(pieces, sizes, strict=True)
        ]
    )


def in_whole_rows(X: Any) -> Any:
    """With each block as wide as X."""
    is_frame = hasattr(X, "columns") and hasattr(X, "map_partitions")
    if not (is_frame or hasattr(X, "chunks")) or X.ndim != 2:
        raise InputError(
            f"X must be a Dask data frame, or a Dask array of rows and columns, not {X!r}."
        )
    if is_frame:
        return X
    if np.isnan(X.shape[1]):
        raise InputError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def plain(block: Any) -> Any:
    """Blocks of the package ``sparse`` become SciPy's, and those take slices."""
    block = block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block
    return block.tocsr() if sparse.issparse(block) else block


def _row_of_zeros(X: Any) -> Any:
    if hasattr(X, "chunks"):
        return sparse.csr_matrix((1, X.shape[1]))
    return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)


def _delayed(answer: Callable[[Any], Any], X: Any, empty: Any) -> list[Any]:
    """``answer`` is copied now, so a later refit of its model changes nothing."""
    import cloudpickle  # type: ignore[import-untyped]
    import dask

    recipe = dask.delayed(cloudpickle.dumps(answer), traverse=False)
    # Optimising an array would hide the steps that it shares with y.
    pieces = (
        np.ravel(X.to_delayed(optimize_graph=False)) if hasattr(X, "chunks") else X.to_delayed()
    )
    task = dask.delayed(partial(_answers, empty), name="manyclass-predict")
    return [task(recipe, number, piece) for number, piece in enumerate(pieces)]


def _answers(empty: Any, recipe: bytes, number: int, block: Any) -> Any:
    if not block.shape[0]:
        return empty
    try:
        with warnings.catch_warnings():  # The caller has heard this once.
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            return pickle.loads(recipe)(plain(block))
    except ValueError as error:
        raise InputError(f"In block {number} of X, counted from 0: {error}") from None
