"""The one door for training rows: from memory, a mapped file, shards on disk, or Dask."""

import time
from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from manyclass._cluster.blocks import Blocks
from manyclass._cluster.joint_graph import computed_together
from manyclass._core.arrays import Array, is_dask
from manyclass._core.csr import is_sparse
from manyclass._core.errors import InputError
from manyclass._data.base import Data
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows, compact
from manyclass._features.outliers import Outliers
from manyclass._losses import SPARSE_HINGE
from manyclass._prediction.targets import Targets
from manyclass._runtime.fit_info import TrainingTargets
from manyclass._selection.splits import Validation
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._training import inputs, parameters
from manyclass._training.loss_choice import beyond_split_labels, for_shards, resolved
from manyclass._training.options import FitOptions
from manyclass._training.shards import on_cluster, on_disk
from manyclass._training.shards.sharded_rows import ShardedRows


@dataclass(frozen=True)
class TrainingData:
    rows: Data
    classes: Array
    validation: Validation
    fingerprints: Array | None
    began: float  # On the clock of time.monotonic. Taking the rows in is part of a time budget.
    targets: TrainingTargets | None = None  # If a row might have had several labels.
    has_units: bool = True  # The columns' scales may mean nothing, unlike those that were tuned.


def as_data(
    X: Any,
    y: Any,
    options: FitOptions,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    outliers: Outliers | None = None,
    reader: Any = None,
) -> TrainingData:
    """``reader`` is an estimator, on which scikit-learn notes the columns' number and names.

    :class:`SplitRows` take ``y`` and ``sample_weight`` in memory, as arrays do.
    :class:`Blocks` and :class:`ShardedRows` carry their own labels and weights. ``outliers`` are
    blanked for the fit, but the rows are remembered as they are.
    """
    began, reader = time.monotonic(), BaseEstimator() if reader is None else reader
    targets = None
    with options.applied():
        if is_dask(X) or isinstance(X, Blocks):
            X, y, sample_weight = _on_cluster(X, y, sample_weight, options, reader)
        if options.is_multi_label:
            X = X if hasattr(X, "shape") else inputs.checked_features(reader, X, reset=True)
            given = inputs.encode_targets(computed_together(y)[0], X.shape[0])
            targets = TrainingTargets(given.form, given.totals(), len(given))
            y = y if given.form == "single" else given
        if isinstance(X, ShardedRows):
            options = for_shards(options)
            rows, classes, fingerprints = X.prepared_for(options, reader), X.classes, X.fingerprints
        else:
            rows, classes, fingerprints = _from_array(
                X, y, sample_weight, outliers, options, reader
            )
        validation = inputs.checked_validation(
            reader,
            options.class_weight,
            classes,
            rows.layout.n_rows,
            groups,
            X_val,
            y_val,
            rows.is_multi_label,
        )
    return TrainingData(rows, classes, validation, fingerprints, began, targets)


def _on_cluster(
    X: Any, y: Any, sample_weight: Any, options: FitOptions, reader: Any
) -> tuple[ShardedRows | SplitRows, Any, Any]:
    """The labels and weights of rows that are split by class come to this process."""
    if options.is_multi_label and (obstacle := beyond_split_labels(options)):
        raise InputError(
            f"{obstacle} needs all rows in one process's memory. Leave that option out, or "
            "compute the Dask collection first."
        )
    if is_dask(X) and options.is_multi_label:
        X, y = on_cluster.tagged_blocks(X, y, sample_weight)
    elif is_dask(X):
        X = on_cluster.labelled_blocks(X, y, sample_weight)
    elif options.is_multi_label:
        raise InputError("Several labels a row are certified in memory. Compute X first.")
    if isinstance(found := on_cluster.labelled_rows(X, options, reader), ShardedRows):
        return found, None, None
    return found[0], y if options.is_multi_label else X.fetch("y"), found[1]


def _from_array(
    X: Any, y: Any, sample_weight: Any, outliers: Outliers | None, options: FitOptions, reader: Any
) -> tuple[Data, Array, Array]:
    matrix, is_linear = X if outliers is None else outliers.blank_in(X), options.kernel is None
    if is_memmap := is_linear and on_disk.is_memmap(matrix):  # It may be too large to convert.
        inputs.checked_features(reader, matrix[:1], reset=True)
    elif isinstance(matrix, SplitRows):  # Whoever split them has checked them.
        reader.n_features_in_ = matrix.shape[1]
    else:
        matrix = inputs.checked_features(reader, matrix, reset=True)
    if is_multi_label := isinstance(y, Targets):
        classes, codes = y.classes, y.firsts
        row_weights, costs = inputs.weights_of_targets(sample_weight, options.class_weight, y)
    else:
        (classes, codes), costs = inputs.encode_labels(y, matrix.shape[0]), None
        row_weights = inputs.combined_weights(sample_weight, options.class_weight, classes, codes)
    data, rows = None, matrix if isinstance(matrix, SplitRows) else None
    if rows is None and is_linear:
        n_entries = matrix.nnz if is_sparse(matrix) else matrix.size
        is_hinge = resolved(options, matrix.shape, n_entries, len(classes)).loss == SPARSE_HINGE
        if not (is_multi_label or is_hinge):
            sizes = codes, row_weights, len(classes)
            data = on_disk.spooled_if_large(options, reader, matrix, *sizes)
        elif is_memmap and not (is_multi_label and beyond_split_labels(options)):
            rows = on_disk.split_if_large(options, reader, matrix)
    if data is None:
        held: Any = rows
        if held is None:
            matrix = inputs.checked_features(reader, matrix, reset=True) if is_memmap else matrix
            # The sparse hinge loss scales only sparse rows, so their order must not decide that.
            stored = compact(matrix, counts_all=is_multi_label or is_hinge) if is_linear else matrix
            held = Rows(stored, intercept=options.fit_intercept)
        n_threads = parameters.thread_count(options.n_jobs)
        data = Dataset(
            held, y if is_multi_label else codes, row_weights, len(classes), n_threads, costs
        )
    return data, classes, on_disk.fingerprint(matrix if outliers is None else X, classes, codes)
