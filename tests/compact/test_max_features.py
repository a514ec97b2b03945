import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from partitions import sharded
from referees import blobs, name_of, objective
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier, NormSearch
from manyclass._training.shards.sharded_rows import ShardedRows
from manyclass._workflows.compression import compress
from manyclass._workflows.train import training

MACHINES = [
    {"C": 1.0},
    {"radius": 3.0, "p": 4},
    {"C": 0.1, "loss": "crammer_singer", "fit_intercept": False},
    {"radius": 1.0, "norm": "schatten", "p": 1},
]


def wide(n=200, n_used=40, width=100):
    """Column k of those in use is rarer than column k - 1; the others are empty."""
    rng = np.random.default_rng(0)
    X, y = blobs(n, n_used, 5)
    X = sparse.csr_matrix(X * (rng.random(X.shape) < np.linspace(0.6, 0.05, n_used)))
    places = rng.permutation(width)[:n_used]
    return sparse.csr_matrix((X.data, places[X.indices], X.indptr), (n, width)).sorted_indices(), y


X, Y = wide()


@pytest.mark.parametrize("options", MACHINES, ids=name_of)
def test_dropping_empty_columns_changes_nothing(options):
    whole = LinearClassifier(**options, tol=1e-5).fit(X, Y)
    model = LinearClassifier(**options, max_features=40).fit(X, Y)
    assert (model.n_shared_features_, model.factors_[0].shape) == (0, (100, 40))
    assert -1e-5 <= objective(model, X, Y) / whole.objective_ - 1 <= model.gap_ <= model.tol


@pytest.mark.parametrize("options", MACHINES, ids=name_of)
@pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.csr_matrix.toarray])
def test_the_objective_is_the_deployed_weights_and_the_gap_the_restricted_problems(
    options, storage
):
    model = LinearClassifier(**options, max_features=16).fit(storage(X), Y)
    S = model.factors_[0].toarray()
    np.testing.assert_allclose(S.T @ S, np.eye(S.shape[1]), atol=1e-14)
    assert S.shape[1] <= 16
    assert (S < 0).any()
    assert model.objective_ == pytest.approx(objective(model, X, Y), rel=1e-10)
    optimum = LinearClassifier(**options, tol=1e-5).fit(X @ S, Y).objective_
    assert -1e-5 <= model.objective_ / optimum - 1 <= model.gap_ <= model.tol
    scores = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(storage(X)), scores, atol=1e-12)


def test_float32_rows_give_float32_weights_and_a_true_objective():
    model = LinearClassifier(C=1, max_features=16).fit(X.astype(np.float32), Y)
    assert {factor.dtype.name for factor in model.factors_} == {"float32"}
    assert model.objective_ == pytest.approx(objective(model, X, Y), rel=1e-6)
    assert (model.factors_[0].astype(float).power(2).sum(axis=0) <= 1).all()


def test_the_most_used_columns_keep_their_own_rows_and_weights_count():
    weights = np.arange(len(Y)) % 3
    model = LinearClassifier(C=1, max_features=16).fit(X, Y, weights)
    S, uses = model.factors_[0].toarray(), weights @ (X.toarray() != 0)
    is_own = (abs(S) == 1).any(axis=1)
    assert is_own[np.argsort(-uses)[:8]].all()
    assert model.n_shared_features_ == np.count_nonzero(uses) - is_own.sum()
    rows = np.repeat(np.arange(len(Y)), weights)
    repeated = LinearClassifier(C=1, max_features=16).fit(X[rows], Y[rows])
    np.testing.assert_array_equal(repeated.factors_[0].toarray(), S)


@pytest.mark.parametrize(("rows", "most"), [(X, 2), (X * 0, 5), (sparse.csr_matrix(X.shape), 5)])
def test_the_smallest_cases(rows, most):
    model = LinearClassifier(C=1, max_features=most).fit(rows, Y)
    assert model.objective_ == pytest.approx(objective(model, rows, Y), rel=1e-10)


def test_a_limit_that_does_not_bind_leaves_no_trace():
    model = LinearClassifier(C=1, max_features=16).fit(X, Y)
    model.set_params(max_features=100).fit(X, Y)
    assert (model.factors_, model.n_shared_features_) == (None, 0)
    np.testing.assert_array_equal(model.coef_, LinearClassifier(C=1).fit(X, Y).coef_)


@pytest.mark.parametrize(("first", "second"), [(16, 16), (None, 40), (40, None), (40, 50)])
def test_a_warm_start_begins_at_the_last_weights(first, second):
    model = LinearClassifier(C=1, max_features=first, tol=1e-6, warm_start=True).fit(X, Y)
    cold = model.n_iter_
    assert model.set_params(max_features=second, tol=1e-4).fit(X, Y).n_iter_ <= 2 < cold


@pytest.mark.parametrize("is_given", [False, True])
def test_tuning_scores_the_restricted_model(is_given):
    def fitted(model, rows):
        validation = {"X_val": rows[150:], "y_val": Y[150:]} if is_given else {}
        return model.fit(rows[:150], Y[:150], **validation)

    model = fitted(LinearClassifier(max_features=16), X)
    twin = fitted(LinearClassifier(), (X @ model.factors_[0]).sorted_indices())
    assert model.path_ == twin.path_


def test_a_search():
    search = NormSearch(LinearClassifier(max_features=16), p=[2, 4], radius=[1, 4]).fit(X, Y)
    best = search.best_estimator_
    assert best.objective_ == pytest.approx(objective(best, X, Y), rel=1e-10)


@pytest.mark.parametrize("C", [1, None])
def test_rows_in_shards_get_the_same_map(C):
    rows = ShardedRows(sharded(X, Y, 5, 2), np.arange(5))
    model = LinearClassifier(C=C, max_features=16).fit(rows, None)
    single = LinearClassifier(C=model.C_, max_features=16).fit(X, Y)
    assert (model.factors_[0] != single.factors_[0]).nnz == 0
    assert model.objective_ == pytest.approx(single.objective_, rel=2e-4)
    assert model.objective_ == pytest.approx(objective(model, X, Y), rel=1e-10)


def test_nothing_but_coef_forms_the_whole_matrix(tmp_path):
    rows, width, n_classes = wide(1200, 40, 200_000)[0], 200_000, 300
    labels, old, new = np.arange(1200) % n_classes, slice(900), slice(900, None)
    model = LinearClassifier(C=1, max_features=16, warm_start=True).fit(rows[old], labels[old])
    tracemalloc.start()
    try:
        manyclass.save(model.fit(rows[old], labels[old]), tmp_path / "model")
        small = compress(tmp_path / "model", keep=0.1)
        manyclass.certify(small, rows[new], labels[new])
        manyclass.bounds.bound_table(model, rows[old], labels[old])
        manyclass.exchange.export(model, tmp_path / "onnx", format="onnx")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < width * n_classes * 8 / 5
    assert (tmp_path / "model").stat().st_size < width


def test_coef_says_so_if_it_cannot_fit(monkeypatch):
    model = LinearClassifier(C=1, max_features=16).fit(X, Y)
    monkeypatch.setattr("manyclass._runtime.weights.fits_in_memory", lambda n_bytes: False)
    with pytest.raises(MemoryError, match="100 x 5"):
        _ = model.coef_


@pytest.mark.parametrize("method", ["pac_bayes", "pac_bayes_data_free", "margin"])
def test_certificates_that_need_every_weight_are_refused(method):
    with pytest.raises(InputError, match="max_features"):
        CertifiedClassifier(LinearClassifier(max_features=16), method).fit(X, Y)
    with pytest.raises(InputError, match="max_features"):
        manyclass.certify(LinearClassifier(C=1, max_features=16).fit(X, Y), X, Y, method=method)


def test_a_norm_of_the_users_own_is_refused():
    norm = type("Own", (), dict.fromkeys(["value", "dual", "oracle"]))()
    with pytest.raises(InputError, match="max_features"):
        LinearClassifier(radius=1, norm=norm, max_features=16).fit(X, Y)


@pytest.mark.parametrize(("most", "is_restricted"), [(16, True), (40, False)])
def test_the_summary_and_the_report_say_what_the_gap_is_of(most, is_restricted, tmp_path, cli):
    manyclass.save(LinearClassifier(C=1, max_features=most).fit(X, Y), tmp_path / "model")
    manyclass.report(tmp_path / "model", X, tmp_path / "page", y=Y)
    for text in (cli("inspect", tmp_path / "model").stdout, (tmp_path / "page").read_text()):
        assert ("among weights that share rows" in text) == is_restricted
        assert "60 empty and dropped" in text
        assert "rank 1" not in text


def test_a_file_is_trained_from_disk_and_certified(tmp_path, cli, monkeypatch):
    rows, labels = wide(600)
    dump_svmlight_file(rows, labels, str(data := tmp_path / "rows"))
    monkeypatch.setattr(training, "load_labelled", Mock(side_effect=training.TooLargeError))
    flags = ("--max-features", 16, "--memory", "4GB", "-C", 1)
    said = cli("train", data, "-o", tmp_path / "model", *flags).stdout
    assert "among weights that share rows" in said
    assert manyclass.load(tmp_path / "model").certificate_.settings["is_drawn_by_row"]
    assert cli("certify", tmp_path / "model", data, "--verify").exit_code == 0
    assert (
        "trained the model"
        in cli("compress", tmp_path / "model", "-o", tmp_path / "small", "--certify", data).stderr
    )
