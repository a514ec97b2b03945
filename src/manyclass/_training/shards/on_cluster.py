"""A user's labelled Dask rows, checked on the workers, and there made into shards or scored."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from manyclass._certificates.fingerprints import MOST_ROWS, row_fingerprints, with_labels
from manyclass._cluster.blocks import Blocks, Part
from manyclass._cluster.executor import ClusterExecutor, Parcel
from manyclass._cluster.placement import can_be_even
from manyclass._cluster.resident import Resident
from manyclass._cluster.source import ClusterSource
from manyclass._cluster.tasks import live_workers
from manyclass._core.arrays import Array, Floats, Integers, Matrix, is_dask
from manyclass._core.errors import InputError
from manyclass._data.base import Shard, total
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows, compact, is_thin
from manyclass._data.sharded import ShardedData
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._training import inputs
from manyclass._training.loss_choice import is_split
from manyclass._training.options import FitOptions
from manyclass._training.shards.sharded_rows import ShardedRows, note_columns

_LEAST_ROWS_TO_CUT = 50  # For each partition.


class _Survey(NamedTuple):
    """What one block holds."""

    n_columns: int
    names: Array | None
    is_sparse: bool
    dtype: Any
    n_nonzero: int
    labels: Array  # Each once.


class _Form(NamedTuple):
    """What all shards must agree in."""

    is_sparse: bool
    dtype: Any
    intercept: bool
    classes: Array | None


def labelled_blocks(X: Any, y: Any, sample_weight: Any = None, **columns: Any) -> Blocks:
    if y is None:
        inputs.encode_labels(y, 0)  # It refuses, in the words that scikit-learn expects.
    return _weighted(X, sample_weight, y=y, **columns)


def _weighted(X: Any, sample_weight: Any, **columns: Any) -> Blocks:
    if not (sample_weight is None or is_dask(sample_weight) or np.ndim(sample_weight)):
        found = Blocks.of(X, **columns)
        return found.with_column("sample_weight", np.full(sum(found.sizes), sample_weight))
    return Blocks.of(X, **columns, sample_weight=sample_weight)


def tagged_blocks(X: Any, Y: Any, sample_weight: Any) -> tuple[Blocks, Any]:
    """For any number of labels a row. Those come to this process, in the form that they have."""
    if not is_dask(Y):
        return _weighted(X, sample_weight), Y
    blocks, pieces = _weighted(X, sample_weight, y=Y).without("y")
    if hasattr(pieces[0], "iloc"):
        import pandas  # type: ignore[import-untyped]

        return blocks, pandas.concat(pieces)
    return blocks, sparse.vstack(pieces) if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def labelled_rows(
    blocks: Blocks, options: FitOptions, reader: Any
) -> ShardedRows | tuple[SplitRows, Floats | None]:
    """Shards for dense weights; or for the sparse hinge loss, the rows and their weights."""
    surveys, n_rows = _surveyed(blocks), sum(blocks.sizes)
    intercept, shape = bool(options.fit_intercept), (n_rows, surveys[0].n_columns)
    n_nonzero = sum(survey.n_nonzero for survey in surveys)
    wants_sparse = is_thin(shape, n_nonzero / (n_rows * shape[1]))
    classes = np.zeros(0) if options.is_multi_label else _classes(surveys, n_rows)
    n_entries = n_nonzero if any(survey.is_sparse for survey in surveys) else n_rows * shape[1]
    if not is_split(options, shape, n_entries, len(classes)):
        data, sizes = _shards(blocks, surveys, intercept, classes, wants_sparse)
        return ShardedRows(data, classes, surveys[0].names, _fingerprints(data, sizes))
    note_columns(reader, shape[1], surveys[0].names)
    held = blocks.submit(partial(_parcel, _form(surveys, intercept, None, wants_sparse)))
    rows = SplitRows.of(ClusterExecutor(blocks.client), held, intercept=intercept)
    return rows, blocks.fetch("sample_weight") if "sample_weight" in blocks.columns else None


def _classes(surveys: list[_Survey], n_rows: int) -> Array:
    seen = np.concatenate([survey.labels for survey in surveys])
    # Beyond two rows a label, their number has no bearing on whether y looks continuous.
    seen = np.resize(seen, min(n_rows, 2 * len(seen)))
    return inputs.encode_labels(seen, len(seen))[0]


def unlabelled_shards(blocks: Blocks, intercept: bool) -> ShardedData:
    """In the storage that they came in."""
    return _shards(blocks, _surveyed(blocks), intercept, None, False)[0]


@contextmanager
def numbering(part: Part) -> Iterator[None]:
    """The checks count a block's rows from 0. Users know them by their place in all of X."""
    try:
        yield
    except InputError as error:
        place = re.compile(r"(?<=\brow )\d+(?=[,;]| \(counted)")
        raise InputError(place.sub(lambda k: str(part.numbers[int(k[0])]), str(error), 1)) from None
    except (TypeError, ValueError) as error:
        raise InputError(f"In the block of X from row {part.numbers[0]}: {error}") from None


def _row_weights(part: Part) -> Floats:
    return inputs.sample_weights(part.columns.get("sample_weight"), len(part.numbers))


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Only two sums leave each block."""
    hits, total = np.sum(labelled_blocks(X, y, sample_weight).map(partial(_hits, model)), axis=0)
    if not total:
        raise InputError("sample_weight is zero for all rows. Give some a positive weight.")
    return float(hits / total)


def _hits(model: Any, part: Part) -> tuple[float, float]:
    with numbering(part):
        predicted, weights = model.predict(part.X), _row_weights(part)
        inputs.complete_labels(part.columns["y"])
    is_right = predicted.astype(object) == part.columns["y"].astype(object)
    return float(weights @ is_right), float(weights.sum())


def _surveyed(blocks: Blocks) -> list[_Survey]:
    surveys: list[_Survey] = blocks.map(_survey)
    if len({(s.n_columns, None if s.names is None else tuple(s.names)) for s in surveys}) > 1:
        raise InputError("The blocks of X differ in their columns. Give them all the same ones.")
    return surveys


def _survey(part: Part) -> _Survey:
    reader = BaseEstimator()
    with numbering(part):
        matrix = inputs.checked_features(reader, part.X, reset=True)
        labels = (
            inputs.complete_labels(part.columns["y"])[0] if "y" in part.columns else np.zeros(0)
        )
        _row_weights(part)
    is_sparse, names = sparse.issparse(matrix), getattr(reader, "feature_names_in_", None)
    n_nonzero = matrix.nnz if is_sparse else int(np.count_nonzero(matrix))
    return _Survey(matrix.shape[1], names, is_sparse, matrix.dtype, n_nonzero, labels)


def _shards(
    blocks: Blocks,
    surveys: list[_Survey],
    intercept: bool,
    classes: Array | None,
    wants_sparse: bool,
) -> tuple[ShardedData, list[int]]:
    form, blocks = _form(surveys, intercept, classes, wants_sparse), _evened(blocks)
    source = ClusterSource(blocks.client, blocks.submit(partial(_shard, form)))
    return ShardedData(source), blocks.sizes


def _form(
    surveys: list[_Survey], intercept: bool, classes: Array | None, wants_sparse: bool
) -> _Form:
    is_sparse = wants_sparse or any(survey.is_sparse for survey in surveys)
    return _Form(is_sparse, np.result_type(*{s.dtype for s in surveys}), intercept, classes)


def _evened(blocks: Blocks) -> Blocks:
    """Large blocks are cut, if they cannot be shared out fairly as they are."""
    n_rows, n_partitions = sum(blocks.sizes), sum(live_workers(blocks.client).values())
    for pieces_per_partition in (1, 2, 4, 8):
        if n_rows < _LEAST_ROWS_TO_CUT * n_partitions or can_be_even(blocks.sizes, n_partitions):
            break
        blocks = blocks.cut(-(-n_rows // (pieces_per_partition * n_partitions)))
    return blocks


def _matrix(form: _Form, part: Part) -> Matrix:
    matrix: Matrix = inputs.checked_features(BaseEstimator(), part.X, reset=True)
    if form.is_sparse:
        matrix = sparse.csr_matrix(compact(matrix))
    return matrix.astype(form.dtype, copy=False)


def _parcel(form: _Form, part: Part) -> Parcel:
    return Parcel(_matrix(form, part))


def _shard(form: _Form, part: Part) -> Resident:
    rows = Rows(_matrix(form, part), intercept=form.intercept)
    if form.classes is None:
        return Resident(Dataset(rows, np.zeros(rows.n_rows, np.int32), _row_weights(part), 1))
    labels, codes = inputs.complete_labels(part.columns["y"])
    places = {label: place for place, label in enumerate(form.classes.tolist())}
    own = np.array([places[label] for label in labels.astype(form.classes.dtype).tolist()])
    codes = own.astype(np.int32)[codes]
    return Resident(Dataset(rows, codes, _row_weights(part), len(form.classes)))


def _fingerprints(data: ShardedData, sizes: list[int]) -> Array:
    """Of rows spread evenly over all shards, in their order."""
    edges = np.cumsum([0, *sizes])
    count = min(int(edges[-1]), MOST_ROWS)
    found = total(data, partial(_shard_fingerprints, edges, np.arange(count) * edges[-1] // count))
    return np.concatenate(
        [fingerprints for _, fingerprints in sorted(found, key=lambda pair: pair[0])]
    )


def _shard_fingerprints(edges: Integers, rows: Integers, shard: Shard) -> list[tuple[int, Array]]:
    start, stop = edges[shard.number : shard.number + 2]
    if not len(own := rows[(start <= rows) & (rows < stop)] - start):
        return []
    fingerprints = row_fingerprints(shard.data.rows.matrix[own])
    return [(shard.number, with_labels(fingerprints, shard.data.labels[own]))]
