"""Rows in shards, as the ``X`` of a fit. They carry their own labels and weights."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from manyclass._core.arrays import Array, Floats
from manyclass._data.base import Data, Shard
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._data.sharded import ShardedData
from manyclass._training import inputs, parameters
from manyclass._training.options import FitOptions


@dataclass(frozen=True)
class ShardedRows:
    """Whoever makes the shards has checked their values, as ``inputs.checked_features`` does."""

    data: ShardedData
    classes: Array
    feature_names: Array | None = None
    fingerprints: Array | None = None  # Of some of the rows, as ``fingerprint_rows`` gives them.

    def prepared_for(self, options: FitOptions, reader: Any) -> Data:
        """With the intercept, threads and class weights. ``reader`` learns the columns."""
        factors = None
        if options.class_weight is not None:
            factors = inputs.class_factors(
                options.class_weight, self.classes, self.data.class_totals
            )
        view = partial(prepared, bool(options.fit_intercept), options.n_jobs, factors)
        data = self.data.viewed(view)
        inputs.require_two_classes(data.class_totals)
        note_columns(reader, data.layout.n_features - 1, self.feature_names)
        return data


def note_columns(reader: Any, count: int, names: Array | None) -> None:
    reader.n_features_in_ = count
    vars(reader).pop("feature_names_in_", None)
    if names is not None:
        reader.feature_names_in_ = names


def prepared(intercept: bool, n_jobs: int | None, factors: Floats | None, shard: Shard) -> Dataset:
    data = shard.data
    rows = data.rows if data.rows.bias == intercept else Rows(data.rows.matrix, intercept=intercept)
    row_weights = data.row_weights if factors is None else data.row_weights * factors[data.labels]
    return replace(
        data, rows=rows, row_weights=row_weights, n_threads=parameters.thread_count(n_jobs)
    )
