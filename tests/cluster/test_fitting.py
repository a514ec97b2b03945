"""Fits on a real cluster, against the same rows in one process."""

import itertools
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from referees import blobs, objective
from scipy import sparse

from manyclass import InputError, KernelClassifier, LinearClassifier, NormSearch
from manyclass._cluster.source import ClusterSource

X, Y = blobs(400, 6, 5)
BY_LABEL = np.argsort(Y)
NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])


def assert_at_the_optimum(model, X, y, weights=None):
    best = LinearClassifier(**model.get_params() | {"tol": 1e-7, "C": model.C_}).fit(X, y, weights)
    assert model.classes_.tolist() == best.classes_.tolist()
    assert -1e-6 <= model.objective_ / best.objective_ - 1 <= model.gap_ <= model.tol


@pytest.mark.parametrize(
    ("chunks", "is_sorted"),
    [((400,), False), ((80,) * 5, False), ((200, 200), True), ((1, 0, 350, 49), True)],
    ids=str,
)
def test_any_partitioning_reaches_the_optimum(client, chunks, is_sorted):
    order = BY_LABEL if is_sorted else slice(None)
    model = LinearClassifier(C=0.05).fit(da.from_array(X[order], (chunks, 4)), Y[order])
    assert model.objective_ == pytest.approx(objective(model, X, Y), rel=1e-10)
    assert_at_the_optimum(model, X, Y)


def test_sparse_blocks_of_unknown_sizes_with_weights_in_other_chunks(client):
    rows, is_kept = da.from_array(X, (90, 6)), da.from_array(X[:, 0] > -1, 90)
    rows = rows[is_kept].map_blocks(sparse.csr_matrix)
    kept = X[:, 0] > -1
    weights = np.random.default_rng(0).integers(0, 3, kept.sum())
    model = LinearClassifier(C=0.1, class_weight="balanced", fit_intercept=False)
    model.fit(rows, da.from_array(NAMES[Y[kept]], 70), da.from_array(weights, 33))
    assert_at_the_optimum(model, X[kept], NAMES[Y[kept]], weights)


@pytest.mark.parametrize("kind", ["str", "category", "bool", "Int64", "float"])
def test_data_frames_with_empty_partitions_and_any_labels(client, kind):
    labels = pd.Series(NAMES[Y] if kind in ("str", "category") else Y).astype(kind)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(label=labels)
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame.map_partitions(lambda part: part[part.index >= 130]), table[130:]
    model = LinearClassifier(C=0.05).fit(frame.drop(columns="label"), frame["label"])
    assert model.feature_names_in_.tolist() == list("abcdef")
    assert_at_the_optimum(model, table.drop(columns="label"), table["label"])


def test_a_shuffled_frame_keeps_each_label_with_its_row(client):
    table = pd.DataFrame(X, columns=list("abcdef")).assign(label=Y, key=np.arange(400) % 7)
    frame = dd.from_pandas(table, npartitions=4).shuffle("key")
    model = LinearClassifier(C=0.05).fit(frame[list("abcdef")], frame["label"])
    assert_at_the_optimum(model, X, Y)


@pytest.mark.parametrize("max_features", [4, 6], ids=["shared", "dropped"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_max_features_gives_the_map_and_the_optimum_from_memory(client, form, max_features):
    rows = np.hstack([X * (np.arange(400)[:, None] % np.arange(2, 8) == 0), np.zeros((400, 3))])
    lazy = da.from_array(rows, (150, 9)).map_blocks(form)
    model = LinearClassifier(C=0.05, max_features=max_features).fit(lazy, Y)
    whole = LinearClassifier(C=0.05, max_features=max_features).fit(rows, Y)
    np.testing.assert_array_equal(model.factors_[0].toarray(), whole.factors_[0].toarray())
    assert bool(model.n_shared_features_) == (max_features < 6)
    assert model.objective_ == pytest.approx(objective(model, rows, Y), rel=1e-10)
    assert_at_the_optimum(model, rows, Y)
    assert model.predict(lazy).compute().tolist() == model.predict(rows).tolist()


def test_tuning_and_the_search_over_norms(client):
    rows, labels = blobs(3000, 6, 5, separation=0.3)
    given = da.from_array(rows[:1500], (750, 6)), labels[:1500]
    model, whole = LinearClassifier().fit(*given), LinearClassifier().fit(rows[:1500], given[1])
    assert len(model.path_) > 2
    assert model.score(rows[1500:], labels[1500:]) > whole.score(rows[1500:], labels[1500:]) - 0.01
    search = NormSearch(p=[2], radius=[0.1, 0.5])
    chosen = search.fit(*given).best_params_
    assert chosen == search.fit(rows[:1500], given[1]).best_params_


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y, w: X.__setitem__((251, 2), np.nan), "X has NaN in row 251, column 2"),
        (lambda X, y, w: y.__setitem__(399, np.nan), "y has NaN in row 399,"),
        (lambda X, y, w: w.__setitem__(130, -1), "sample_weight is -1.0 in row 130;"),
        (lambda X, y, w: y.fill(3), "that is one class"),
        (lambda X, y, w: np.copyto(y, X[:, 0]), "looks continuous"),
        (lambda X, y, w: w.fill(0), "weights are zero"),
    ],
)
def test_bad_values_are_named_by_their_row_in_the_whole(client, spoil, message):
    rows, labels, weights = X.copy(), Y.astype(float), np.ones(400)
    spoil(rows, labels, weights)
    with pytest.raises(InputError, match=message):
        LinearClassifier(C=0.05).fit(da.from_array(rows, 120), da.from_array(labels, 77), weights)


def test_what_cannot_be_fitted_is_refused(client):
    rows, model = da.from_array(X, 200), LinearClassifier(C=0.05)
    texts = dd.from_pandas(pd.DataFrame({"a": NAMES[Y]}), npartitions=2)
    for given, message in [
        ((rows, Y[1:]), "X has 400 rows, but y has 399"),
        ((rows, None), "requires y"),
        ((rows, rows), "one value for each row"),
        ((rows[:, 0], Y), "rows and columns"),
        ((rows[:0], Y[:0]), "no rows"),
        ((texts, Y), "could not convert"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*given)
    with pytest.raises(InputError, match="all rows in memory"):
        KernelClassifier(C=1).fit(rows, Y)


def test_a_fit_needs_a_client():
    with pytest.raises(InputError, match=r"no dask\.distributed\.Client is active"):
        LinearClassifier(C=0.05).fit(da.from_array(X), Y)


def killing(monkeypatch, moments):
    """In these rounds, the worker that holds shard 0 dies once it has done its work."""
    run, rounds, killed = ClusterSource.run, itertools.count(), []

    def sabotaged(source, job, store=None):
        if next(rounds) not in moments:
            return run(source, job, store)
        source._client.wait_for_workers(2, timeout=60)
        victim = source._partitions[0].worker
        killed.append(pid := source._client.run(os.getpid, workers=[victim])[victim])

        def fatal(partition):
            found = job(partition)
            if os.getpid() == pid:
                psutil.Process().kill()
            return found

        return run(source, fatal, store)

    monkeypatch.setattr(ClusterSource, "run", sabotaged)
    return killed


@pytest.mark.slow
def test_workers_that_are_killed_during_a_pass_and_a_sweep_cost_nothing(client, monkeypatch):
    killed = killing(monkeypatch, (1, 12))
    model = LinearClassifier(C=0.05, tol=1e-6)
    model.fit(da.from_array(X[BY_LABEL], (100, 6)), Y[BY_LABEL])
    assert len(killed) == 2
    assert not any(map(psutil.pid_exists, killed))
    assert model.objective_ == pytest.approx(objective(model, X, Y), rel=1e-10)
    assert_at_the_optimum(model, X, Y)


@pytest.mark.slow
def test_rows_that_come_back_different_are_refused(client, monkeypatch):
    killing(monkeypatch, (6,))
    draw = dask.delayed(lambda: np.random.default_rng().normal(size=(200, 6)))
    rows = da.concatenate([da.from_delayed(draw(), (200, 6), float) for _ in range(2)])
    with pytest.raises(InputError, match="came back different"):
        LinearClassifier(C=0.05).fit(rows, Y)
