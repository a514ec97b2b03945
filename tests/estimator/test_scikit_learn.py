import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from referees import blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from manyclass import KernelClassifier, LinearClassifier


def expected_failures(estimator):
    if estimator.tol < 1e-9:
        return {}
    reason = "Tuning holds out a row whole, while it may hold out only some copies of one."
    if estimator.C is not None:
        reason = "The check wants seven digits, and the default tolerance gives about two."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        LinearClassifier(C=1.0, tol=1e-10),
        LinearClassifier(),
        LinearClassifier(C=1.0, loss="crammer_singer"),
        KernelClassifier(C=1.0, tol=1e-10),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_pickle():
    X, y = blobs(separation=2)
    pipeline = make_pipeline(StandardScaler(), LinearClassifier())
    search = GridSearchCV(pipeline, {"linearclassifier__C": [1e-3, 1]}, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"linearclassifier__C": 1}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_data_frames(frame):
    X, y = blobs(d=3)
    table = frame(dict(zip("abc", X.T, strict=True)))
    model = LinearClassifier(C=1).fit(table, y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(model.coef_, LinearClassifier(C=1).fit(X, y).coef_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["c", "b", "a"]])
