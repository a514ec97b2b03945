import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import manyclass
from manyclass import InputError, MultiLabelClassifier
from manyclass._selection.multi_label import best_threshold
from manyclass._store.container import read_container, write_container

NAMES = np.array(["big", "cheap", "red", "sweet"])


def drawn(n_rows, n_labels=4, bias=-1.0, seed=0):
    """The rows, their labels, and each label's true chance."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    chances = special.expit(X @ np.random.default_rng(9).normal(size=(5, n_labels)) + bias)
    return X, (rng.random(chances.shape) < chances).astype(int), chances


X, Y, _ = drawn(120)
LISTS = [NAMES[row > 0].tolist() for row in Y]


def quick(**options):
    return MultiLabelClassifier(**{"loss": "sparse_hinge", "C": 0.1, "tol": 0.03} | options)


@pytest.fixture(scope="module", params=["sparse_hinge", "logistic"])
def model(request):
    return quick(loss=request.param).fit(X, Y)


@parametrize_with_checks([MultiLabelClassifier(C=1.0, tol=1e-10)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_sets_come_in_the_form_that_fit_was_given():
    dense = quick().fit(X, Y).predict(X)
    assert {0, 1, 2, 3} <= set(dense.sum(axis=1))
    for form in (sparse.csr_matrix, sparse.csr_array):
        found = quick().fit(X, form(Y)).predict(X)
        assert type(found) is form
        assert np.array_equal(found.toarray(), dense)
    lists = quick().fit(X, LISTS).predict(X)
    assert list(map(sorted, lists)) == [NAMES[row > 0].tolist() for row in dense]
    assert quick().fit(X, pd.DataFrame(Y, columns=NAMES)).classes_.tolist() == NAMES.tolist()


def test_its_answers_agree(model):
    chances, weights = model.predict_proba(X), np.arange(len(X))
    assert np.array_equal(model.predict(X), chances >= model.threshold_)
    assert np.array_equal(model.predict_top_k(X, 4), np.argsort(-model.decision_function(X)))
    assert (np.diff(np.take_along_axis(chances, model.predict_top_k(X, 4), 1)) <= 0).all()
    expected = f1_score(Y, model.predict(X), average="micro", sample_weight=weights)
    assert model.score(X, Y, weights) == pytest.approx(expected)


def test_two_labels_keep_a_score_each(tmp_path):
    manyclass.save(fitted := quick().fit(X, Y[:, :2]), path := tmp_path / "model")
    for each in (fitted, manyclass.load(path, as_model=True)):
        assert each.decision_function(X).shape == (len(X), 2)


@pytest.mark.parametrize(("loss", "n_labels"), [("auto", 4), ("sparse_hinge", 120)])
def test_chances_are_calibrated_and_the_threshold_is_near_the_best(loss, n_labels):
    fitted = MultiLabelClassifier(loss=loss, tol=0.03).fit(*drawn(1000, n_labels, -3.0)[:2])
    rows, labels, truth = drawn(2000, n_labels, -3.0, seed=1)
    chances = fitted.predict_proba(rows)
    for bin_ in range(5):
        inside = (5 * chances).astype(int).clip(max=4) == bin_
        assert chances[inside].mean() == pytest.approx(truth[inside].mean(), abs=0.06)
    best = max(f1_score(labels.ravel(), chances.ravel() >= t) for t in (0.2, 0.3, 0.4, 0.5))
    assert fitted.score(rows, labels) > best - 0.02


def test_auto_keeps_the_loss_that_does_better():
    given = dict(zip(("X_val", "y_val"), drawn(100, seed=1), strict=False))
    fits = {k: quick(loss=k, C=None).fit(X, Y, **given) for k in ("sparse_hinge", "logistic")}
    losses = {k: {step["C"]: step["log_loss"] for step in fits[k].path_} for k in fits}
    better = min(fits, key=lambda loss: losses[loss][fits[loss].C_])
    auto = MultiLabelClassifier(tol=0.03).fit(X, Y, **given)
    assert (auto.loss_, auto.C_) == (better, pytest.approx(fits[better].C_))
    assert MultiLabelClassifier(p=1.5, C=1, tol=0.03).fit(X, Y).loss_ == "logistic"


def test_auto_spares_wide_rows_the_logistic_fit(caplog):
    rows = sparse.random(len(Y), 1500, 0.01, "csr", np.float32, random_state=0)
    with caplog.at_level("INFO", "manyclass.fit"):
        MultiLabelClassifier(C=1).fit(rows, Y)
    assert caplog.text.count("fitting") == 1


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_the_threshold_is_the_best_of_all(average):
    rng = np.random.default_rng(0)
    chances, weights = rng.integers(1, 8, (30, 3)) / 8, rng.random(30)
    truth = rng.random((30, 3)) < chances**2
    groups, actual = np.tile(np.arange(3), (30, 1)), weights @ truth
    if average == "micro":
        groups, actual = 0 * groups, actual.sum(keepdims=True)
    threshold, found = best_threshold(chances, truth, weights, groups, actual)
    scores = [
        f1_score(truth, chances >= cut, average=average, sample_weight=weights)
        for cut in (threshold, *np.unique(chances))
    ]
    assert found == pytest.approx(scores[0]) == max(scores)


def test_a_label_of_more_weight_is_given_more_often():
    plain, heavy = (quick(class_weight=w).fit(X, LISTS) for w in (None, {"red": 10}))
    assert str(heavy.predict(X)).count("red") > str(plain.predict(X)).count("red")


def test_validation_rows_set_the_threshold_and_cannot_certify():
    rows, labels, _ = drawn(200, seed=2)
    assert quick().fit(X, Y, X_val=rows, y_val=np.ones_like(labels)).predict(X).mean() > 0.95
    with pytest.raises(InputError, match="trained the model"):
        manyclass.certify(quick().fit(X, Y, X_val=rows, y_val=labels), rows, labels)


@pytest.mark.parametrize("loss", ["auto", "logistic"])
@pytest.mark.parametrize("labels", [[["a", "b"]], [["a", "b"], []], [["a"], ["b"], [], []]])
def test_very_few_rows_can_be_fitted(loss, labels):
    fitted = MultiLabelClassifier(loss=loss).fit(rows := np.eye(len(labels)), labels)
    assert np.isfinite(fitted.predict_proba(rows)).all()


def test_a_fit_can_be_cut_short_and_resumed(tmp_path):
    with pytest.warns(ConvergenceWarning, match="out of time"):
        assert quick(C=None, tol=1e-9, time_budget=1e-6).fit(X, Y).gap_ > 0
    first = quick(C=None, checkpoint=tmp_path / "state").fit(X, Y)
    again = quick(C=None, checkpoint=tmp_path / "state", resume=True).fit(X, Y)
    assert (again.path_, again.threshold_) == (first.path_, first.threshold_)
    with pytest.raises(InputError, match="another fit"):
        again.fit(X, Y[:, ::-1])


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"loss": "top_k"}, Y, "cannot be fitted with loss='top_k'"),
        ({"loss": "auto", "solver": "dual"}, Y, "one label a row"),
        ({"class_weight": {0: 0}}, Y, "must be positive"),
        ({}, Y[1:], "X has 120 rows, but Y has 119"),
        ({}, 0 * Y, "No row has a label"),
        ({}, [["a"], []] * 60, "only the label 'a'"),
        ({}, ["a|b", "c"] * 60, "split it"),
    ],
)
def test_bad_input_is_named(options, labels, message):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(X, labels)


def test_it_is_saved_whole(model, tmp_path):
    changed = pickle.loads(pickle.dumps(model))
    changed.threshold_ = 0.0
    manyclass.save(changed, path := tmp_path / "model")
    loaded = manyclass.load(path)
    assert (type(loaded), loaded.get_params()) == (MultiLabelClassifier, model.get_params())
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.predict(X).all()
    manifest, arrays = read_container(path)
    for change in ({"threshold": 2}, {"threshold": None}, {"targets": None}, {"calibration": None}):
        write_container(path, manifest | {"classifier": manifest["classifier"] | change}, arrays, 2)
        with pytest.raises(manyclass.ModelFileError):
            manyclass.load(path)


def test_compression_keeps_the_sets(model, tmp_path):
    manyclass.compress(model, path := tmp_path / "model", keep=0.9, bits=8)
    assert (manyclass.load(path).predict(X) == model.predict(X)).mean() > 0.97


@pytest.mark.parametrize("n_labels", [2, 110])
def test_onnx_gives_the_chances_and_the_sets(n_labels, tmp_path):
    fitted = quick().fit(*drawn(120, n_labels, -3.0)[:2])
    manyclass.exchange.export(fitted, path := tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    chances, sets = session.run(["probabilities", "indicator"], {"X": X.astype(np.float32)})
    # A chance depends on its rank, and float32 may tie or swap scores that are this close.
    is_clear = np.diff(np.sort(fitted.decision_function(X))[:, -60:]).min(axis=1) > 2e-7
    assert is_clear.mean() > 0.9
    np.testing.assert_allclose(chances[is_clear], fitted.predict_proba(X[is_clear]), atol=1e-4)
    assert np.array_equal(sets[is_clear], fitted.predict(X[is_clear]))


def test_exports_that_would_give_one_label_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="gives several"):
        manyclass.exchange.export(model, tmp_path / "model.liblinear")
    with pytest.raises(InputError, match="gives several"):
        manyclass.exchange.to_sklearn(model)
    assert not list(tmp_path.iterdir())
