import copy
import logging
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from referees import blobs
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from manyclass import CertifiedClassifier, KernelClassifier, LinearClassifier, NormSearch

X, Y = blobs(d=3, separation=2)
WEIGHTS, GROUPS = 1.0 + 4 * (Y == 0), np.arange(len(Y)) // 4
ESTIMATORS = {
    "linear": LinearClassifier(C=1),
    "kernel": KernelClassifier(C=1, tol=1e-3),
    "search": NormSearch(p=[2], radius=[1, 3]),
    "certified": CertifiedClassifier(LinearClassifier(C=1), random_state=0),
}


@pytest.fixture(params=ESTIMATORS)
def model(request):
    return clone(ESTIMATORS[request.param])


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def expected_failures(estimator):
    """Only the checks that a row of weight 2 gives the very model that two copies of it give."""
    if isinstance(estimator, CertifiedClassifier):
        reason = "The certificate holds out a row whole, or else only some of its copies."
    elif isinstance(estimator, NormSearch) or estimator.tol < 1e-9:
        return {}
    elif estimator.C is None:
        reason = "Tuning holds out a row whole, or else only some of its copies."
    else:
        reason = "The check wants seven digits, and the default tolerance gives about two."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        LinearClassifier(C=1.0, tol=1e-10),
        LinearClassifier(),
        KernelClassifier(C=1.0, tol=1e-10),
        NormSearch(LinearClassifier(tol=1e-10), p=[2], radius=[0.5, 1]),
        ESTIMATORS["certified"],
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [LinearClassifier(C=1.0, loss="crammer_singer")], expected_failed_checks=expected_failures
)
def test_estimator_checks_with_a_hinge(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_finds_the_better_setting(model):
    name, weak, right = {
        NormSearch: ("radius", [1e-3], [3]),
        CertifiedClassifier: ("estimator__C", 1e-4, 1),
    }.get(type(model), ("C", 1e-4, 1))
    pipeline = Pipeline([("scale", StandardScaler()), ("last", model)])
    search = GridSearchCV(pipeline, {f"last__{name}": [weak, right]}, scoring="neg_log_loss", cv=2)
    assert search.fit(X, Y).best_params_ == {f"last__{name}": right}


def test_calibration_takes_the_scores_and_the_weights(model):
    plain, tilted = (CalibratedClassifierCV(model, cv=2).fit(X, Y, w) for w in (None, WEIGHTS))
    assert (plain.predict(X) == model.fit(X, Y).predict(X)).mean() > 0.9
    assert plain.predict_proba(X)[:, 0].mean() == pytest.approx(0.25, abs=0.02)
    assert tilted.predict_proba(X)[:, 0].mean() > 0.3


def test_copies_predict_the_same(model):
    fitted = model.fit(X, Y)
    for twin in (pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted), clone(model).fit(X, Y)):
        np.testing.assert_array_equal(twin.predict_proba(X), fitted.predict_proba(X))
        assert getattr(twin, "certificate_", None) == getattr(fitted, "certificate_", None)


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames(model, library):
    table, names = library.DataFrame(dict(zip("abc", X.T, strict=True))), np.array(list("wxyz"))
    expected = clone(model).fit(X, names[Y], WEIGHTS).decision_function(X)
    model.fit(table, library.Series(names[Y]), library.Series(WEIGHTS))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(model.decision_function(table), expected, atol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["c", "b", "a"]])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_float32_frame_stays_float32(library):
    table = library.DataFrame(dict(zip("abc", X.T.astype(np.float32), strict=True)))
    assert LinearClassifier(C=1).fit(table, Y).coef_.dtype == np.float32


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([2**53, 2**53 + 1], "Int64"),
        ([2**53, 2**53 + 1], "int64[pyarrow]"),
        ([False, True], "boolean"),
        ([3, 7], "category"),
        (["3", "7"], "string"),
    ],
)
def test_pandas_labels_keep_their_values_and_types(labels, dtype):
    y = pd.Series(labels * 60, dtype=dtype)
    model = LinearClassifier(C=1).fit(X, y)
    assert repr(model.classes_.tolist()) == repr(labels)
    assert model.score(X, y) == np.mean(model.predict(X) == np.array(labels * 60)) < 1
    y.iloc[5] = None
    with pytest.raises(ValueError, match="in row 5"):
        LinearClassifier(C=1).fit(X, y)


@pytest.mark.usefixtures("routing")
def test_weights_are_routed_to_whoever_asks(model):
    pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
    with pytest.raises(UnsetMetadataPassedError):
        pipeline.fit(X, Y, sample_weight=WEIGHTS)
    asker = model.estimator if isinstance(model, CertifiedClassifier) else model
    asker.set_fit_request(sample_weight="importance")
    routed = pipeline.fit(X, Y, importance=WEIGHTS).predict_proba(X)
    scaled = pipeline[0].transform(X)
    with config_context(enable_metadata_routing=False):
        expected = clone(model).fit(scaled, Y, WEIGHTS).predict_proba(scaled)
    np.testing.assert_allclose(routed, expected)


@pytest.mark.usefixtures("routing")
def test_groups_are_routed_to_the_splitter_the_certificate_and_the_tuning():
    def fitted(model):
        model, folds = model.set_fit_request(groups=True), GroupKFold(2)
        found = cross_validate(
            model, X, Y, cv=folds, params={"groups": GROUPS}, return_estimator=True
        )
        return found["estimator"][0], next(folds.split(X, Y, GROUPS))[0]

    assert fitted(clone(ESTIMATORS["certified"]))[0].certificate_.unit == "group"
    tuned, rows = fitted(LinearClassifier())
    assert tuned.path_ == LinearClassifier().fit(X[rows], Y[rows], groups=GROUPS[rows]).path_
    assert tuned.path_ != LinearClassifier().fit(X[rows], Y[rows]).path_


@pytest.mark.usefixtures("routing")
def test_validation_rows_pass_through_a_pipelines_preprocessing():
    last = LinearClassifier().set_fit_request(X_val=True, y_val=True)
    pipeline = make_pipeline(StandardScaler(), last, transform_input=["X_val"])
    pipeline.fit(X[:80], Y[:80], X_val=X[80:], y_val=Y[80:])
    scaled = pipeline[0].transform(X)
    direct = LinearClassifier().fit(scaled[:80], Y[:80], X_val=scaled[80:], y_val=Y[80:])
    assert [step["score"] for step in last.path_] == pytest.approx(
        [step["score"] for step in direct.path_]
    )


def test_a_certified_pipeline_ranks_labels():
    model = CertifiedClassifier(make_pipeline(StandardScaler(), LinearClassifier(C=1)))
    best = np.argsort(-model.fit(X + 9, Y).decision_function(X + 9), axis=1)[:, :2]
    np.testing.assert_array_equal(model.predict_top_k(X + 9, 2), best)


def test_a_fit_is_silent_but_for_the_log(model, capfd, caplog):
    with caplog.at_level(logging.INFO, "manyclass"):
        model.fit(X, Y).predict(X)
    assert capfd.readouterr() == ("", "")
    assert {record.levelname for record in caplog.records} == {"INFO"}
    assert not logging.getLogger("manyclass").handlers
