import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from referees import blobs, letter
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from manyclass import InputError, LinearClassifier
from manyclass._core import memory
from manyclass._data.rows import Rows
from manyclass._numerics.simd import padded_zeros

RARE_X, RARE_Y = np.array([[0, 0.1, 0.2, 1, 1.1, 1.2, 5]]).T, [0, 0, 0, 1, 1, 1, 2]


@contextmanager
def allocating_less_than(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


def test_a_class_of_one_row_is_kept_and_tuning_still_selects():
    model = LinearClassifier().fit(RARE_X, RARE_Y)
    assert model.classes_.tolist() == [0, 1, 2]
    assert np.isfinite([step["log_loss"] for step in model.path_]).all()
    assert min(model.path_, key=lambda step: step["log_loss"])["C"] == model.C_


def test_one_row_per_class_fits_quietly():
    assert LinearClassifier().fit(np.eye(30), np.arange(30)).score(np.eye(30), np.arange(30)) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "c"],
        ["NA", "None", "007", "7"],
        [1.2, 1.7],
        [3000000001, 3000000002],
        [True, False],
        [1, "1", "one"],
        np.array(["2020-01-02", "2020-01-01"], "datetime64[D]"),
    ],
    ids=str,
)
def test_labels_of_any_type_come_back_as_given_in_one_order(labels):
    X, y = np.tile(np.eye(len(labels)), (3, 1)), list(labels) * 3
    model = LinearClassifier(C=10).fit(X, y)
    assert list(model.predict(X)) == y
    assert list(model.classes_[model.predict_proba(X).argmax(axis=1)]) == y
    assert list(model.predict_top_k(X, 2)[:, 0]) == y


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_is_refused_with_its_row(missing):
    with pytest.raises(InputError, match="row 2"):
        LinearClassifier().fit(np.eye(4), np.array(["a", "b", missing, "a"], object))


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
def test_a_bad_value_is_refused_with_its_row_and_column(storage, bad):
    X, y = blobs()
    model = LinearClassifier(C=1).fit(X, y)
    X[7, 3] = bad
    for call in (lambda: model.fit(storage(X), y), lambda: model.predict(storage(X))):
        with pytest.raises(InputError, match="row 7, column 3"):
            call()


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    X, y = blobs()
    model = LinearClassifier(C=1)
    with pytest.raises(InputError, match="one class"):
        model.fit(X, np.zeros(len(y)))
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, y).predict(X)
    with pytest.raises(InputError):
        model.fit(X[:, :2], np.zeros(len(y)))
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_input_may_be_unsorted_repeated_and_read_only(index_type):
    X = sparse.csr_matrix((3, 3))
    X.data = np.array([1.0, 2, 3, 1, 1])
    X.indices, X.indptr = np.array([2, 0, 1, 2, 2], index_type), np.array([0, 2, 3, 5], index_type)
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    model = LinearClassifier(C=1).fit(X, [0, 1, 2])
    np.testing.assert_allclose(model.coef_, LinearClassifier(C=1).fit(X.toarray(), [0, 1, 2]).coef_)


def test_sparse_indices_outside_the_matrix_are_refused():
    X = sparse.csr_matrix(np.eye(3))
    X.indices[1] = 99
    with pytest.raises(InputError, match="damaged"):
        LinearClassifier(C=1).fit(X, [0, 1, 2])


@pytest.mark.skipif(memory.available_bytes() < 12e9, reason="reserves 9 GB, though it uses little")
def test_offsets_beyond_32_bits():
    from manyclass._data.kernels import score_rows

    d, c = 2**21 + 8, 1024
    weights, out = padded_zeros(d + 1, c, np.float32), padded_zeros(1, c, np.float32)
    weights[d - 1] = 3
    rows = Rows(sparse.csr_matrix(([2.0], [d - 1], [0, 1]), (1, d)), intercept=False)
    score_rows(rows.packed, 0, weights, out)
    assert (out == 6).all()


def test_a_read_only_memory_map(tmp_path):
    X, y = blobs(600, 50)
    np.save(tmp_path / "X.npy", X)
    mapped = LinearClassifier(C=1).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    np.testing.assert_array_equal(mapped.coef_, LinearClassifier(C=1).fit(X, y).coef_)


@pytest.mark.parametrize("solver", ["auto", "dual", "frank_wolfe"])
def test_tiny_features_with_a_huge_C_do_not_converge_falsely(solver):
    X = np.eye(3) * 1e-5
    model = LinearClassifier(C=1e12, fit_intercept=False, solver=solver).fit(X, [0, 1, 2])
    assert model.predict(X).tolist() == [0, 1, 2]
    assert model.n_iter_ >= 1


@pytest.mark.parametrize("options", [{}, {"C": 1.0}, {"solver": "dual"}], ids=str)
@pytest.mark.slow
def test_columns_of_very_different_scales_cost_no_accuracy(options):
    X, y = letter(4000)
    scaled = X * np.logspace(0, 4, 16)
    assert LinearClassifier(**options).fit(scaled, y).score(scaled, y) > 0.77


def test_max_iter_is_honoured():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = LinearClassifier(max_iter=1).fit(RARE_X, RARE_Y)
    assert (model.n_iter_, len(model.predict(RARE_X))) == (1, 7)


def test_a_sparse_fit_takes_a_few_times_the_weights():
    X = sparse.random(1000, 5000, 0.01, "csr", random_state=0)
    model = LinearClassifier(C=10).fit(X, np.arange(1000) % 200)
    with allocating_less_than(5 * model.coef_.nbytes):
        model.fit(X, np.arange(1000) % 200)


def test_float32_is_kept_and_never_copied_to_float64():
    X, y = blobs(20_000, 200, 5)
    X = X.astype(np.float32)
    model = LinearClassifier(C=0.01).fit(X, y)
    with allocating_less_than(X.nbytes / 2):
        model.fit(X, y).predict(X)
    assert model.coef_.dtype == model.predict_proba(X).dtype == np.float32
    assert LinearClassifier(C=1).fit(X[:99, :5], y[:99]).coef_.dtype == np.float32


def test_labels_need_no_matrix_of_all_scores():
    X, y = blobs(40_000, 8, 500)
    model = LinearClassifier(C=0.1, tol=0.1).fit(X[:1000], y[:1000])
    with allocating_less_than(40_000 * 500 * 8 / 10):
        model.predict(X), model.predict_top_k(X, 5), model.score(X, y)


def test_a_fit_that_cannot_fit_in_memory_is_refused_before_it_starts():
    X = sparse.csr_matrix((np.ones(3000), np.arange(3000), np.arange(3001)), (3000, 2 * 10**9))
    with allocating_less_than(10**7), pytest.raises(MemoryError, match=r"needs about .* GB"):
        LinearClassifier().fit(X, np.arange(3000))


@pytest.mark.parametrize("solver", ["dual", "quasi_newton", "frank_wolfe"])
def test_two_classes(solver):
    X, y = blobs(c=2)
    model = LinearClassifier(C=0.1, solver=solver).fit(X, y)
    assert (model.coef_.shape, model.predict_proba(X).shape) == ((2, 6), (120, 2))
    np.testing.assert_array_equal(model.decision_function(X) > 0, model.predict(X))


@pytest.mark.parametrize(
    ("options", "named"),
    [({"C": 1, "radius": 1}, "C and radius"), ({"class_weight": {"x": 2}}, "class_weight")]
    + [
        ({name: value}, name)
        for name, values in {
            "C": [0, np.nan, np.inf, "1"],
            "radius": [-1],
            "p": [0.5, np.nan],
            "tol": [-1],
            "loss": ["nope"],
            "norm": ["nope"],
            "solver": ["lbfgs"],
            "max_iter": [0, 1.5],
            "n_jobs": [0],
            "class_weight": ["even", {0: -1}],
        }.items()
        for value in values
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options, named):
    with pytest.raises(InputError, match=named):
        LinearClassifier(**options).fit(*blobs())
