"""The one door for training rows: from memory, a mapped file, shards on disk, or Dask."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from manyclass._certificates.fingerprints import fingerprint_rows
from manyclass._core.arrays import Array
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._features.outliers import WithOutliers
from manyclass._selection.splits import Validation
from manyclass._training import inputs, parameters
from manyclass._training.options import FitOptions
from manyclass._training.shards import on_cluster, on_disk
from manyclass._training.shards.sharded_rows import ShardedRows

_log = logging.getLogger("manyclass.fit")


@dataclass(frozen=True)
class TrainingData:
    rows: Data
    classes: Array
    validation: Validation
    fingerprints: Array | None
    began: float  # On the clock of time.monotonic. Taking the rows in is part of a time budget.


def as_data(
    X: Any,
    y: Any,
    options: FitOptions,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    reader: Any = None,
) -> TrainingData:
    """``reader`` is an estimator, on which scikit-learn notes the columns' number and names."""
    began, reader = time.monotonic(), BaseEstimator() if reader is None else reader
    with options.applied():
        if on_cluster.is_dask(X):
            X = on_cluster.shards_of(X, y, sample_weight, bool(options.fit_intercept))
        rows: Data
        fingerprints: Array | None
        if isinstance(X, ShardedRows):
            rows, classes, fingerprints = X.prepared_for(options, reader), X.classes, X.prints
        elif isinstance(X, WithOutliers):
            rows, classes, _ = _from_array(X.blanked(), y, sample_weight, options, reader)
            codes = inputs.encode_labels(y, X.features.shape[0])[1]
            fingerprints = fingerprint_rows(X.features, classes, codes)
        else:
            rows, classes, fingerprints = _from_array(X, y, sample_weight, options, reader)
        validation = inputs.checked_validation(
            reader, options.class_weight, classes, rows.layout.n_rows, groups, X_val, y_val
        )
    return TrainingData(rows, classes, validation, fingerprints, began)


def _from_array(
    X: Any, y: Any, sample_weight: Any, options: FitOptions, reader: Any
) -> tuple[Data, Array, Array]:
    can_spool = options.kernel is None
    is_memmap = can_spool and on_disk.is_memmap(X)  # Then it may be too large to convert.
    matrix = inputs.checked_features(reader, X[:1] if is_memmap else X, reset=True)
    matrix = X if is_memmap else matrix
    classes, codes = inputs.encode_labels(y, matrix.shape[0])
    row_weights = inputs.combined_weights(sample_weight, options.class_weight, classes, codes)
    if can_spool and on_disk.needs_disk(options, matrix, len(classes)):
        _log.info("writing the rows to disk")
        shards = on_disk.spooled(options, reader, matrix, codes, row_weights, len(classes))
        return shards, classes, on_disk.fingerprint(matrix, classes, codes)
    matrix = inputs.checked_features(reader, X, reset=True) if is_memmap else matrix
    rows = Rows(matrix, intercept=options.fit_intercept)
    dataset = Dataset(
        rows, codes, row_weights, len(classes), parameters.thread_count(options.n_jobs)
    )
    return dataset, classes, fingerprint_rows(matrix, classes, codes)
