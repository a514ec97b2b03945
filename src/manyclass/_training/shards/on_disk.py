"""Arrays as the ``X`` of a fit from disk: mapped ones, and those whose duals memory cannot hold."""

import logging
import mmap
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._certificates.fingerprints import MOST_ROWS, fingerprint_rows
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.memory import block_bytes, fits_in_memory
from manyclass._data.base import Data
from manyclass._data.rows import compact, is_thin
from manyclass._data.sharded import ShardedData
from manyclass._disk.executor import DiskExecutor
from manyclass._disk.plan import Plan, SplitPlan
from manyclass._disk.spool import Spool, bytes_per_row
from manyclass._runtime.head import Head, row_of_X
from manyclass._solvers.dual.memory import Footprint
from manyclass._solvers.working_set.split_rows import SplitRows
from manyclass._training import inputs
from manyclass._training.options import FitOptions
from manyclass._training.parameters import generator, thread_count
from manyclass._training.shards.sharded_rows import prepared

_log = logging.getLogger("manyclass.fit")

_BLOCK_BYTES = 2**24
_SAMPLED_VALUES = 2**21
_COPIES = 3  # The mapped rows, their ordered copy, and as much again for the solver.


def plan_for(options: FitOptions, n_rows: int, n_classes: int, example: Matrix) -> Plan:
    """``example`` is some of the rows, as they will be stored."""
    n_features = min(example.shape[1], options.max_features or np.inf)
    kinds = (
        not sparse.issparse(example),
        options.chosen_loss().sums_to_zero,
        options.norm == "block",
    )
    return Plan(n_rows, bytes_per_row(example), Footprint(int(n_features) + 1, n_classes, *kinds))


def is_memmap(X: Any) -> bool:
    return isinstance(X, np.memmap) and X.ndim == 2 and X.dtype.kind in "biuf" and X.size > 0


def _needs_disk(options: FitOptions, plan: Plan, is_memmap: bool) -> bool:
    """Rows in memory are there already, but mapped ones count."""
    weights = plan.solver.weights()
    needed = plan.n_rows * plan.row_bytes if is_memmap else 0.0
    if options.solver in ("auto", "dual"):
        needed += plan.least_state_bytes
    elif options.solver == "quasi_newton":
        return False
    # Where the weights are what does not fit, shards are no help.
    is_worth_it = needed > weights or fits_in_memory(1.2 * weights)
    return (is_worth_it or is_memmap) and not fits_in_memory(1.2 * (needed + weights))


def spooled_if_large(
    options: FitOptions,
    reader: Any,
    matrix: Matrix,
    codes: Integers,
    row_weights: Floats,
    n_classes: int,
) -> Data | None:
    """The rows in shards on disk, unless the fit can do without that."""
    plan = plan_for(options, matrix.shape[0], n_classes, _example(matrix))
    if not _needs_disk(options, plan, is_memmap(matrix)):
        return None
    _log.info("writing the rows to disk")
    n_shards, scratch = plan.shard_count(), plan.new_scratch()
    rng = generator(options.random_state).spawn(1)[0]
    spool = Spool(scratch.path / "rows", plan.n_rows, n_shards, n_classes, rng)
    for span, block in blocks_of(reader, matrix):
        spool.add(block, codes[span], row_weights[span])
    view = partial(prepared, bool(options.fit_intercept), options.n_jobs, None)
    return ShardedData(plan.source(spool.loaders(), scratch)).viewed(view)


def split_if_large(options: FitOptions, reader: Any, matrix: Matrix) -> SplitRows | None:
    """A mapped array's rows on disk for the sparse hinge loss, unless memory has room for them."""
    plan = SplitPlan(matrix.shape[0], bytes_per_row(_example(matrix)))
    if fits_in_memory(_COPIES * plan.n_rows * plan.row_bytes):
        return None
    _log.info("writing the rows to disk")
    scratch = plan.new_scratch()
    spool = Spool(scratch.path / "rows", plan.n_rows, plan.shard_count(), 1, None)
    # As in memory and on a cluster, since the loss scales only the features of sparse rows.
    counts = (np.count_nonzero(block) for _, block in blocks_of(reader, matrix))
    is_sparse = is_thin(matrix.shape) and is_thin(matrix.shape, sum(counts) / matrix.size)
    for _, block in blocks_of(reader, matrix):
        rows = sparse.csr_matrix(compact(block)) if is_sparse else block
        spool.add(rows, np.zeros(len(block), np.int32))
    executor = DiskExecutor(scratch, thread_count(options.n_jobs))
    return executor.split_rows(spool.loaders(), intercept=bool(options.fit_intercept))


def fingerprint(matrix: Matrix, classes: Array, codes: Integers) -> Array:
    if isinstance(matrix, SplitRows):
        n_rows = matrix.n_rows
        count = min(n_rows, MOST_ROWS, max(_SAMPLED_VALUES * n_rows // matrix.n_entries, 1))
        some = np.arange(count) * n_rows // count
        matrix, codes = matrix[some], codes[some]
    return fingerprint_rows(_Releasing(matrix) if is_memmap(matrix) else matrix, classes, codes)


def score_blocks(head: Head, reader: Any, matrix: Matrix) -> Iterator[Floats]:
    for span, block in blocks_of(reader, matrix):
        yield from head.score_blocks(block, partial(_row_after, span.start))


def blocks_of(reader: Any, matrix: Matrix) -> Iterator[tuple[slice, Matrix]]:
    """The rows of a mapped array are checked and converted here, a block at a time."""
    size = max(64, int(block_bytes(_BLOCK_BYTES) / bytes_per_row(_example(matrix))))
    for start in range(0, matrix.shape[0], size):
        block = matrix[(span := slice(start, start + size))]
        if is_memmap(matrix):
            block = _as_floats(block)
            inputs.check_values(reader, block, start)
        yield span, block
        release_pages(matrix)


def release_pages(matrix: Any) -> None:
    """Pages that were read count as this process's memory until it lets go of them."""
    pages = getattr(matrix, "_mmap", None)
    if pages is not None and matrix.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        pages.madvise(mmap.MADV_DONTNEED)


class _Releasing:
    """A mapped array for reading scattered rows, each of which brings its neighbours' pages in."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self.shape = matrix, matrix.shape

    def __getitem__(self, rows: Integers) -> Array:
        parts = []
        for some in np.array_split(rows, len(rows) // 8 + 1):
            parts.append(np.asarray(self._matrix[some]))
            release_pages(self._matrix)
        return np.concatenate(parts)


def _row_after(start: int, row: int) -> str:
    return row_of_X(start + row)


def _example(matrix: Matrix) -> Matrix:
    return _as_floats(matrix[:1]) if is_memmap(matrix) else matrix


def _as_floats(block: Matrix) -> Floats:
    return np.asarray(block, np.float32 if block.dtype == np.float32 else np.float64)
