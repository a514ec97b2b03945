"""Dask arrays and data frames as an estimator's input."""

from collections.abc import Callable
from typing import Any

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._estimators.sharded_rows import ShardedRows

_REFUSAL = "X is a Dask collection. Call its compute() first."


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def shards_of(estimator: Any, X: Any, y: Any, sample_weight: Any) -> ShardedRows:
    raise InputError(_REFUSAL)


def lazily(estimator: Any, X: Any, reduce: Callable[[Floats], Array]) -> Any:
    raise InputError(_REFUSAL)
