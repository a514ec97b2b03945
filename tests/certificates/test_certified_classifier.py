import pickle
from dataclasses import replace

import numpy as np
import pytest
from referees import blobs
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.svm import SVC

import manyclass
from manyclass import (
    Certificate,
    CertifiedClassifier,
    InputError,
    KernelClassifier,
    LinearClassifier,
    certify,
    verify,
)
from manyclass._certificates.splits import split_rows
from manyclass._estimators.foreign import ForeignModel

ALL_X, ALL_Y = blobs(900, 4, 4, separation=1.5)
X, y, NEW_X, NEW_Y = ALL_X[:600], ALL_Y[:600], ALL_X[600:], ALL_Y[600:]
METHODS = ["holdout", "pick_to_learn", "transfer", "pac_bayes", "pac_bayes_data_free", "margin"]


def extras(method):
    return {"unlabelled": NEW_X} if "transfer" in method else {}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_fits_predicts_saves_and_verifies(method, tmp_path):
    fitted = CertifiedClassifier(LinearClassifier(), method).fit(X, y, **extras(method))
    found = fitted.certificate_
    assert 1 - fitted.score(NEW_X, NEW_Y) < found.upper
    assert (found.method, sum(found.delta_spent.values())) == (method, pytest.approx(0.05))
    if method not in METHODS[:2]:
        ordinary = LinearClassifier().fit(X, y).decision_function(NEW_X)
        np.testing.assert_array_equal(fitted.decision_function(NEW_X), ordinary)
    manyclass.save(fitted, tmp_path / "model")
    loaded = manyclass.load(tmp_path / "model")
    assert loaded.certificate_ == Certificate.from_json(found.to_json()) == found
    assert verify(found, loaded, X, y, **extras(method)) == found
    with pytest.raises(InputError, match="other rows"):
        verify(found, loaded, X + 0.01, y, **extras(method))
    with pytest.raises(InputError, match="but the data gives"):
        verify(replace(found, upper=0.9 * found.upper), loaded, X, y, **extras(method))


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), StandardScaler(with_mean=False), MinMaxScaler(), RobustScaler()]
)
@pytest.mark.parametrize("last", [LinearClassifier(C=1), LogisticRegression()])
def test_a_fitted_scaling_is_folded_into_the_weights(scaler, last):
    rows, labels = X * [1, 10, 100, 0.1] + 50, y % 2 if isinstance(last, LogisticRegression) else y
    pipeline = make_pipeline(scaler, last).fit(rows, labels)
    scores = np.column_stack([rows, np.ones(600)]) @ ForeignModel(pipeline).linear_form().folded
    scores = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
    np.testing.assert_allclose(scores, pipeline.decision_function(rows), atol=1e-8)


def test_the_anchored_bound_does_not_depend_on_the_units():
    pipeline = make_pipeline(StandardScaler(), LinearClassifier(C=1))
    bounds = [
        CertifiedClassifier(pipeline, "pac_bayes", random_state=0).fit(rows, y).certificate_.upper
        for rows in (X, X * [1, 10, 1000, 0.1] + 500)
    ]
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-3)
    assert bounds[0] < 0.6


@pytest.mark.parametrize("method", METHODS[3:])
@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (make_pipeline(PCA(2), LinearClassifier(C=1)), "PCA is fitted on the rows"),
        (make_pipeline(StandardScaler(), Normalizer(), LogisticRegression()), "Normalizer follows"),
        (make_pipeline(MinMaxScaler(clip=True), LogisticRegression()), "cannot be folded"),
        (SVC(kernel="linear"), "one linear score a class"),
        (KNeighborsClassifier(), "one linear score a class"),
        (KernelClassifier(kernel="poly", degree=2, C=1), "kernel"),
    ],
)
def test_what_a_method_cannot_cover_is_refused_with_the_reason(method, estimator, reason):
    with pytest.raises(InputError, match=reason):
        CertifiedClassifier(estimator, method).fit(X[:99], y[:99] % 3)


def test_a_linear_kernel_has_the_linear_models_margin_terms():
    rows, labels = blobs(1200, 2, 2, separation=4)
    found = [
        certify(kind(C=1, tol=1e-9, **options).fit(rows, labels), rows, labels, method="margin")
        for kind, options in ((LinearClassifier, {}), (KernelClassifier, {"kernel": "linear"}))
    ]
    assert found[0].upper == pytest.approx(found[1].upper, rel=1e-3)
    assert found[0].upper < 1


@pytest.mark.parametrize("method", ["pick_to_learn", "transfer", "pac_bayes"])
def test_a_label_that_the_first_fit_never_sees_is_still_learnt(method):
    rows, labels = X.copy(), y.copy()
    lone = split_rows(y, 0, size=0.1).held_out[:2]
    rows[lone], labels[lone] = 9, -5
    fitted = CertifiedClassifier(LinearClassifier(C=1), method, random_state=0)
    fitted.fit(rows, labels, **extras(method))
    assert fitted.predict(rows[lone]).tolist() == [-5, -5]
    assert 1 - fitted.score(NEW_X, NEW_Y) < fitted.certificate_.upper < 1


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_text_pipeline_learns_its_vocabulary_inside_the_split(method):
    texts = [f"topic{label} own{row}" for row, label in enumerate(y)]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    more = {"unlabelled": [f"topic{row % 4} new{row}" for row in range(300)]}
    fitted = CertifiedClassifier(pipeline, method, random_state=0)
    fitted.fit(
        texts, y, logisticregression__sample_weight=1 + y, **(more if extras(method) else {})
    )
    assert len(fitted.estimator_[0].vocabulary_) == 4 + (600 if method == "transfer" else 480)
    assert pickle.loads(pickle.dumps(fitted)).certificate_.upper < 0.1
    assert not hasattr(fitted, "predict_top_k")


@pytest.mark.parametrize(
    "estimator",
    [LinearClassifier(), RandomForestClassifier(5), KNeighborsClassifier(), LogisticRegression()],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_model_keeps_its_certificate_in_use_and_loses_it_when_refitted(estimator):
    fitted = CertifiedClassifier(estimator, holdout=150).fit(X, y)
    fitted.predict_set(NEW_X, 0.5)
    assert pickle.loads(pickle.dumps(fitted)).certificate_ == fitted.certificate_
    assert fitted.certificate_.rows == 150
    fitted.estimator_.fit(X, y)
    assert fitted.certificate_ is None
    with pytest.raises(InputError, match="has changed since"):
        fitted.predict_set(NEW_X)


def test_a_changed_model_is_saved_without_its_certificate(tmp_path):
    fitted = CertifiedClassifier(LinearClassifier(C=1)).fit(X, y)
    found = fitted.certificate_
    fitted.estimator_.coef_[0, 0] += 1e-9
    manyclass.save(fitted, tmp_path / "model")
    assert not hasattr(manyclass.load(tmp_path / "model"), "certificate_")
    with pytest.raises(InputError, match="another model"):
        verify(found, fitted, X, y)
