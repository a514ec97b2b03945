"""How near a full pass over dense rows comes to the machine's rate for matrix products.

    python benchmarks/passes.py

A pass scores every row against every class, takes the softmax, and adds up the weights' change or
gradient: 4 n d c useful operations. The solver's passes are in float32, and those that measure the
gap in float64. Each is timed in turns with BLAS on square matrices, on one thread.
"""

import time

import numpy as np
from generated import long_tailed, tall_dense
from threadpoolctl import threadpool_limits

from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._norms.block import BlockNorm
from manyclass._numerics.simd import padded_zeros
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._solvers.dual.config import TUNED
from manyclass._solvers.dual.epoch import run_epoch
from manyclass._solvers.dual.row_stats import Q_II, new_row_stats
from manyclass._solvers.dual.tails import Tails

_SIDE, _REPEATS = 1500, 9


def epoch_of(data: Dataset):
    """One update of each row, in random order."""
    (n_features, n_classes), n_rows = data.weights_shape, data.rows.n_rows
    row_stats, order = new_row_stats(data), np.random.default_rng(0).permutation(n_rows)
    row_stats[:, Q_II] = data.rows.squared_norms
    duals, weights = (padded_zeros(size, n_classes, np.float32) for size in (n_rows, n_features))
    by_feature, by_class = (np.ones(size, np.float32) for size in weights.shape)
    state = (row_stats, duals, by_class, data.rows.packed, order, by_feature, weights)
    return lambda: run_epoch(Logistic(), n_classes, *state)


def snapshots_of(data: Dataset, weights: np.ndarray):
    """Every group's snapshot is set once."""
    tails, row_stats = Tails(data, np.float32, TUNED), new_row_stats(data)
    for group in tails.groups:
        group.snapshot[:, : data.n_classes] = weights
    return lambda: [tails.set(data, row_stats, group) for group in tails.groups]


def report(name: str, data: Dataset, job, dtype: type) -> None:
    square, times = np.ones((_SIDE, _SIDE), dtype), np.zeros((_REPEATS, 2))
    jobs = [job, lambda: square @ square]
    for repeat, column in np.ndindex(times.shape):
        began = time.perf_counter()
        jobs[column]()
        times[repeat, column] = time.perf_counter() - began
    n_rows, n_features = data.rows.matrix.shape
    ours, blas = (
        np.array([4 * n_rows * n_features * data.n_classes, 2 * _SIDE**3]) / times.min(axis=0) / 1e9
    )
    shape = f"{n_rows:,} x {n_features} x {data.n_classes:,}"
    print(
        f"{shape:22} {name:26} {ours:4.0f} GFLOP/s, {ours / blas:.0%} of BLAS's {blas:.0f}",
        flush=True,
    )


def main() -> None:
    for X, y in (tall_dense(60_000, 10, 784), long_tailed(18_000, 1_000, 128)):
        data = Dataset(Rows(X, intercept=False), y, np.ones(len(y)), int(y.max()) + 1)
        weights = np.random.default_rng(0).normal(0, 2, data.weights_shape)
        problem = Problem(data, Logistic(), BlockNorm(2), Penalty(1.0))
        report("an epoch, float32", data, epoch_of(data), np.float32)
        if data.n_classes > 100:
            report("snapshots, float32", data, snapshots_of(data, weights), np.float32)
        report(
            "a measurement, float64", data, lambda p=problem, w=weights: p.tangent(w), np.float64
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
