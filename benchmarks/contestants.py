"""Each trainer as a function from a problem and a stopping setting to weights."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from problems import Split


class Contestant(NamedTuple):
    fit: Callable[[Split, float, float], np.ndarray]
    setting: str
    values: Sequence[float]  # From the earliest stop to the latest.


def fit_manyclass(data: Split, C: float, tol: float) -> np.ndarray:
    from manyclass import LinearClassifier

    return LinearClassifier(C=C, tol=tol, fit_intercept=False, n_jobs=1).fit(*data).coef_.T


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


_ITERATIONS = sorted({round(1.08**k) for k in range(10, 110)})

CONTESTANTS = {
    "manyclass": Contestant(fit_manyclass, "tol", [10 ** (-k / 4) for k in range(4, 21)]),
    "cyanure": Contestant(_fit_cyanure, "max_iter", _ITERATIONS),
    "sklearn-lbfgs": Contestant(partial(_fit_scikit_learn, "lbfgs"), "max_iter", _ITERATIONS),
    "sklearn-newton-cg": Contestant(
        partial(_fit_scikit_learn, "newton-cg"), "max_iter", _ITERATIONS
    ),
}
