"""Weights, heads and fits as plain values, and the estimators as their adapters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

import manyclass
from manyclass import CertifiedClassifier, InputError, KernelClassifier, LinearClassifier
from manyclass._features.kernels import Kernel
from manyclass._readers import limits
from manyclass._runtime.fit_info import FitInfo
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._store import matrices, records
from manyclass._training.data import as_data
from manyclass._training.fit import fit
from manyclass._training.options import FitOptions

RNG = np.random.default_rng(0)
X, Y = blobs(200, 4, 3)


def random_matrix(shape, form):
    return form(RNG.normal(size=shape) * (RNG.random(shape) < 0.3))


@pytest.mark.parametrize("rows_form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "forms",
    [
        [np.asarray],
        [sparse.csr_matrix],
        [np.asarray, np.asarray],
        [sparse.csr_matrix, np.asarray],
        [np.asarray, sparse.csr_matrix],
    ],
)
def test_every_form_of_weights_acts_as_its_product(forms, rows_form):
    shapes = [(9, 5)] if len(forms) == 1 else [(9, 3), (3, 5)]
    factors = tuple(map(random_matrix, shapes, forms))
    full = np.linalg.multi_dot([np.eye(9), *(sparse.csr_matrix(f).toarray() for f in factors)])
    weights, rows = Weights(factors), random_matrix((7, 9), rows_form)
    assert (weights.shape, weights.size) == ((9, 5), sum(a * b for a, b in shapes))
    np.testing.assert_allclose(weights.dense(), full, atol=1e-12)
    np.testing.assert_allclose(weights.scores(rows), rows @ full, atol=1e-12)
    np.testing.assert_allclose(weights.columns(slice(1, 3)).dense(), full[:, 1:3], atol=1e-12)
    assert (weights.used_features() >= full.any(axis=1)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("landmarks_form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["rbf", "poly", "linear"])
def test_kernels_agree_with_scikit_learn(name, form, landmarks_form):
    rows, landmarks = random_matrix((6, 4), form), random_matrix((5, 4), landmarks_form)
    options = {"gamma": 0.7, "degree": 3, "coef0": 0.5}
    expected = pairwise_kernels(rows, landmarks, name, filter_params=True, **options)
    np.testing.assert_allclose(
        Kernel(name, **options).against(landmarks)(rows), expected, atol=1e-12
    )


def test_the_options_defaults_are_the_estimators():
    assert FitOptions().parameters == LinearClassifier().get_params()
    assert FitOptions(kernel="rbf", memory=2e9).parameters == KernelClassifier().get_params()


def test_fit_needs_no_estimator_and_gives_the_same_model():
    options = FitOptions(C=2.0)
    head, info = first = fit(as_data(X, Y, options), options)
    model = LinearClassifier(C=2.0).fit(X, Y)
    assert (type(head), type(info), info.gap) == (Head, FitInfo, model.gap_)
    np.testing.assert_array_equal(head.weights.dense().T, model.coef_)
    assert fit(as_data(X, Y, options), options, start=first).info.n_iter < info.n_iter


@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_assigned_weights_take_effect_and_drop_the_gap(name):
    model = LinearClassifier(C=1).fit(X, Y)
    setattr(model, name, getattr(model, name)[::-1].copy())
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_)
    assert (model.gap_, model.objective_) == (None, None)
    kept = (None, None) if name == "coef_" else (LinearClassifier(C=1).fit(X, Y).n_iter_, 1)
    assert (model.n_iter_, model.C_) == kept


def test_an_estimator_can_be_assembled_from_its_attributes():
    fitted, model = LinearClassifier(C=1).fit(X, Y), pickle.loads(pickle.dumps(LinearClassifier()))
    assert not any(hasattr(model, name) for name in ("coef_", "classes_", "gap_", "temperature_"))
    model.coef_, model.intercept_ = fitted.coef_, fitted.intercept_
    model = pickle.loads(pickle.dumps(model))
    assert not hasattr(model, "classes_")
    model.classes_, model.n_features_in_, model.temperature_ = fitted.classes_, 4, 1.0
    np.testing.assert_array_equal(model.predict(X), fitted.predict(X))
    assert model.predict_proba(X).shape == (200, 3)


@pytest.mark.parametrize(
    "estimator",
    [LinearClassifier(C=1), KernelClassifier(C=1), CertifiedClassifier(random_state=0)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_file_loads_as_a_model_and_saves_as_one(estimator, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    manyclass.save(estimator.fit(frame, Y), path := tmp_path / "model")
    for _ in range(2):
        model = manyclass.load(path, as_model=True)
        assert type(model) is manyclass.Model
        assert model.certificate_ == getattr(estimator, "certificate_", None)
        np.testing.assert_allclose(
            model.predict_proba(frame[list("dcba")]), estimator.predict_proba(frame)
        )
        np.testing.assert_array_equal(model.predict(X), model.classifier_.predict(frame))
        manyclass.save(model, path)
    assert type(manyclass.load(path)) is manyclass.Model


def test_a_model_of_an_estimator_does_not_guess_how_a_file_is_numbered(tmp_path, write):
    manyclass.save(LinearClassifier(C=1).fit(X, Y), path := tmp_path / "model")
    with pytest.raises(InputError, match="index-base"):
        manyclass.load(path, as_model=True).predict(write("1 1:2 2:1\n"))


@pytest.mark.parametrize("form", [sparse.csc_matrix, sparse.coo_matrix, sparse.csr_array])
def test_a_sparse_matrix_of_any_layout_comes_back_as_it_was(form):
    matrix, arrays = random_matrix((6, 6), form), {}
    for found in (
        matrices.unpacked(matrices.packed(matrix, None)),
        records.unpack(records.pack(matrix, arrays, "matrix"), arrays),
    ):
        np.testing.assert_array_equal(found.toarray(), matrix.toarray())


def test_the_limit_on_weights_counts_entries(tmp_path, monkeypatch):
    wide = LinearClassifier(C=1).fit(*blobs(60, 4000, 3))
    monkeypatch.setattr(limits, "MOST_WEIGHTS", 5000)
    with pytest.raises(InputError, match="12,000 weights"):
        manyclass.save(wide, tmp_path / "model")
    manyclass.compress(wide, tmp_path / "model", keep=0.01)
    assert np.count_nonzero(manyclass.load(tmp_path / "model").coef_) == 120
