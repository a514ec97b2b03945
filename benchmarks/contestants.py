"""Each trainer, as a function from a stopping setting to weights. They run in racing/runner.py."""

import ctypes
from collections.abc import Callable
from unittest import mock

import numpy as np
from problems import Split
from racing.rows import Row
from scipy import optimize, sparse


def fitted(loss: str, data: Split, C: float | None, tol: float, **settings):
    from manyclass import LinearClassifier

    model = LinearClassifier(loss=loss, C=C, tol=tol, fit_intercept=False, n_jobs=1, **settings)
    return model.fit(*data)


class Manyclass:
    def __init__(self, row: Row, data: Split, solver: str) -> None:
        self._row, self._data = row, data
        self._settings = {"p": row.p, "radius": row.radius, "solver": solver}

    def fit(self, tol: float = 1e-12, **limits) -> np.ndarray:
        settings = self._settings | {"max_iter": 10**6} | limits
        model = fitted(self._row.loss, self._data, self._row.C, tol, **settings)
        self.gap = model.gap_
        return model.coef_.T


class ScikitLearn:
    def __init__(self, row: Row, data: Split, solver: str) -> None:
        from sklearn.linear_model import LogisticRegression

        self._data = data
        options = {"tol": 0, "fit_intercept": False, "random_state": 0}
        self._model = LogisticRegression(C=row.C, solver=solver, **options)

    def fit(self, max_iter: int) -> np.ndarray:
        return self._model.set_params(max_iter=max_iter).fit(*self._data).coef_.T

    def watch(self, show: Callable[[np.ndarray], None]) -> None:
        """Fit without end, and show each iterate. Only L-BFGS has a public hook, and it is new."""
        from sklearn.linear_model import _logistic

        minimize, newton_cg = optimize.minimize, _logistic._newton_cg

        def show_flat(weights: np.ndarray) -> None:
            show(weights.reshape(self._data.X.shape[1], -1))

        def watched_minimize(*arguments, **options):
            options["callback"] = lambda intermediate_result: show_flat(intermediate_result.x)
            return minimize(*arguments, **options)

        def watched_newton_cg(grad_hess, x0, **options):
            calls = []

            def at_new_iterate(weights, *arguments):
                if calls:
                    show_flat(weights)
                calls.append(None)
                return grad_hess(weights, *arguments)

            return newton_cg(grad_hess=at_new_iterate, x0=x0, **options)

        with (
            mock.patch.object(optimize, "minimize", watched_minimize),
            mock.patch.object(_logistic, "_newton_cg", watched_newton_cg),
        ):
            self.fit(10**6)


class Cyanure:
    def __init__(self, row: Row, data: Split, solver: str) -> None:
        from cyanure.estimators import Classifier

        self._data = data
        self._model = Classifier(
            loss="multiclass-logistic",
            lambda_1=1 / (row.C * len(data.y)),
            fit_intercept=False,
            solver=solver,
            tol=1e-12,
            n_threads=1,
        )

    def fit(self, max_iter: int, log_every: int | None = None) -> np.ndarray:
        """Without a log, it pays for no checks on the way."""
        model = self._model
        model.max_iter, model.duality_gap_interval = max_iter, log_every or max_iter
        model.verbose = bool(log_every)
        return model.fit(*self._data).coef_


class Liblinear:
    """It is charged neither the time nor the memory of its own copy of the data."""

    def __init__(self, row: Row, data: Split, solver: str) -> None:
        from liblinear import liblinearutil

        self._train, self._options = liblinearutil.train, f"{solver} -c {row.C} -q"
        self._problem = liblinearutil.problem(data.y, sparse.csr_matrix(data.X, dtype=float))

    def fit(self, epsilon: float) -> np.ndarray:
        ctypes.CDLL(None).srand(1)  # It orders the rows by the C library's generator.
        self._model = self._train(self._problem, f"{self._options} -e {epsilon}")
        return np.ctypeslib.as_array(
            self._model.w, (self._model.get_nr_feature(), self._model.get_nr_class())
        )

    def in_class_order(self, weights: np.ndarray) -> np.ndarray:
        return weights[:, np.argsort(self._model.get_labels())]


LIBRARIES = {
    "manyclass": Manyclass,
    "Frank-Wolfe": Manyclass,
    "scikit-learn": ScikitLearn,
    "Cyanure": Cyanure,
    "LIBLINEAR": Liblinear,
}
