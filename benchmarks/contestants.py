"""Each trainer as a function from a problem and a stopping setting to weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from problems import Split
from scipy import sparse


class Contestant(NamedTuple):
    fit: Callable[[Split, float, float], np.ndarray]
    setting: str
    values: Sequence[float]  # From the earliest stop to the latest.


def fitted(loss: str, data: Split, C: float, tol: float):
    from manyclass import LinearClassifier

    return LinearClassifier(loss=loss, C=C, tol=tol, fit_intercept=False, n_jobs=1).fit(*data)


def _fit_manyclass(loss: str, data: Split, C: float, tol: float) -> np.ndarray:
    return fitted(loss, data, C, tol).coef_.T


def _fit_scikit_learn(solver: str, data: Split, C: float, max_iter: float) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    options = {"tol": 0, "max_iter": int(max_iter), "fit_intercept": False}
    return LogisticRegression(C=C, solver=solver, **options).fit(*data).coef_.T


def _fit_cyanure(data: Split, C: float, max_iter: float) -> np.ndarray:
    from cyanure.estimators import Classifier

    model = Classifier(
        loss="multiclass-logistic",
        lambda_1=1 / (C * len(data.y)),
        fit_intercept=False,
        tol=1e-12,
        max_iter=int(max_iter),
        duality_gap_interval=int(max_iter),  # So that it pays for no checks on the way.
        n_threads=1,
        verbose=False,
    )
    return model.fit(*data).coef_


_converted: list = [None, None]  # The last data, and LIBLINEAR's copy: it is not charged for that.


def _fit_liblinear(data: Split, C: float, epsilon: float) -> np.ndarray:
    from liblinear import liblinearutil

    if _converted[0] is not data:
        _converted[:] = data, liblinearutil.problem(data.y, sparse.csr_matrix(data.X, dtype=float))
    model = liblinearutil.train(_converted[1], f"-s 4 -c {C} -e {epsilon} -q")
    labels, n_features = model.get_labels(), model.get_nr_feature()
    weights = np.zeros((data.X.shape[1], len(labels)))
    weights[:n_features, labels] = np.ctypeslib.as_array(model.w, (n_features, len(labels)))
    return weights


_ITERATIONS = sorted({round(1.08**k) for k in range(10, 110)})
_TOLERANCES = [10 ** (-k / 4) for k in range(4, 21)]

CONTESTANTS = {
    "logistic": {
        "manyclass": Contestant(partial(_fit_manyclass, "logistic"), "tol", _TOLERANCES),
        "cyanure": Contestant(_fit_cyanure, "max_iter", _ITERATIONS),
        "sklearn-lbfgs": Contestant(partial(_fit_scikit_learn, "lbfgs"), "max_iter", _ITERATIONS),
        "sklearn-newton-cg": Contestant(
            partial(_fit_scikit_learn, "newton-cg"), "max_iter", _ITERATIONS
        ),
    },
    "crammer_singer": {
        "manyclass": Contestant(partial(_fit_manyclass, "crammer_singer"), "tol", _TOLERANCES),
        "liblinear": Contestant(_fit_liblinear, "-e", [10 ** (-k / 6) for k in range(28)]),
    },
}
