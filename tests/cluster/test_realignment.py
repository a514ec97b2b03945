"""Several partitions need few more sweeps than one, where plain averaging would need very many."""

import numpy as np
import pytest
from partitions import sharded
from referees import blobs, objective
from scipy import sparse

from manyclass import LinearClassifier
from manyclass._training.shards.sharded_rows import ShardedRows


@pytest.mark.parametrize("n_partitions", [2, 8])
def test_partitions_agree_soon(n_partitions):
    X, y = blobs(8000, 20, 5, separation=0.3)
    X = sparse.csr_matrix(X + 1)
    one, many = (
        LinearClassifier(C=0.1, max_iter=300).fit(ShardedRows(data, np.arange(5)), None)
        for data in (sharded(X, y, 1, 1), sharded(X, y, n_partitions, n_partitions))
    )
    assert many.n_iter_ <= 3 * one.n_iter_
    assert objective(many, X, y) == pytest.approx(one.objective_, rel=1e-4)


def test_partitions_with_few_rows_for_each_class_do_not_run_away():
    X, y = blobs(640, 30, 10)
    rows = ShardedRows(sharded(X, y, 16, 16), np.arange(10))
    assert LinearClassifier(C=3, tol=1e-2, max_iter=400).fit(rows, None).gap_ <= 1e-2
