"""How near a full pass over dense rows comes to the machine's rate for matrix products.

    python benchmarks/passes.py

A pass scores every row against every class, takes the softmax, and adds up the weights' change or
slope: 4 n d c useful operations. The solver's passes are in float32, and those that measure the gap
in float64. Each is timed in turns with BLAS on square matrices, on one thread.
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
from manyclass._solvers.dual.notes import STIFFNESS, new_notes
from manyclass._solvers.dual.sweep import sweep
from manyclass._solvers.dual.tails import Tails

_SIDE, _REPEATS = 1500, 9


def sweep_of(data: Dataset):
    """One visit to each row, in random order."""
    (n_features, n_classes), n_rows = data.weights_shape, data.rows.n_rows
    notes, order = new_notes(data), np.random.default_rng(0).permutation(n_rows)
    notes[:, STIFFNESS] = data.rows.squared_norms
    duals, weights = (padded_zeros(size, n_classes, np.float32) for size in (n_rows, n_features))
    by_feature, by_class = (np.ones(size, np.float32) for size in weights.shape)
    state = (notes, duals, by_class, data.rows.packed, order, by_feature, weights)
    return lambda: sweep(Logistic(), n_classes, *state)


def anchoring_of(data: Dataset, weights: np.ndarray):
    """Every group's anchor is set once."""
    tails, notes = Tails(data, np.float32), new_notes(data)
    for group in tails.groups:
        group.anchor[:, : data.n_classes] = weights
    return lambda: [tails.set(data, notes, group) for group in tails.groups]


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
        report("a sweep, float32", data, sweep_of(data), np.float32)
        if data.n_classes > 100:
            report("anchoring, float32", data, anchoring_of(data, weights), np.float32)
        report(
            "a measurement, float64", data, lambda p=problem, w=weights: p.tangent(w), np.float64
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
