"""The linear classifier, as a scikit-learn estimator."""

import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from manyclass._core.arrays import Array, Floats
from manyclass._core.logs import printed_log
from manyclass._core.wording import at_most
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows, compact
from manyclass._estimators import inputs, parameters
from manyclass._losses import LOSSES
from manyclass._norms import NORMS
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty
from manyclass._prediction import ranking
from manyclass._prediction.scores import gather, score_blocks
from manyclass._selection.path import tune
from manyclass._solvers import checked_solver
from manyclass._solvers.base import Start
from manyclass._solvers.driver import Solution, narrowed, solve

_log = logging.getLogger("manyclass.fit")


class LinearClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear classifier for many classes that tunes itself and stops on a true duality gap.

    With ``C`` it minimises ``|W|^2 / 2 + C * sum of losses``. With ``radius`` it minimises the mean
    loss subject to ``|W| <= radius``. With neither, it chooses ``C`` on a tenth of the rows and
    then fits all of them. The intercept is the weight of a constant feature 1, and part of ``W``.

    Parameters
    ----------
    loss : {"logistic"}
        The multinomial logistic loss.
    norm : {"block"}
        The l_p norm of the classes' Euclidean lengths.
    p : float
        From 1 to ``inf``. At 2, the norm is the usual Euclidean one.
    C, radius : float, optional
        Give at most one.
    fit_intercept : bool
    tol : float
        The fit stops once ``gap_`` is at most this.
    solver : {"auto", "dual", "quasi_newton", "frank_wolfe"}
    max_iter : int
        The most iterations of one fit. A fit that ends above ``tol`` gives a warning.
    class_weight : dict or "balanced", optional
        Factors on the rows' weights. ``"balanced"`` gives each class the same total.
    warm_start : bool
        Start from the last fit, if its features and classes were the same. Tuning ignores it.
    n_jobs : int, optional
        Threads for full passes over the data; by default, all cores.
    random_state : int, Generator, RandomState or None
        Seeds the validation split and the solvers.
    verbose : int
        Print the stages (1) or every iteration (2) to standard error.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels. Every output has its columns in this order.
    coef_ : array of shape (n_classes, n_features)
        One row per class, also with two classes.
    intercept_ : array of shape (n_classes,)
    C_ : float or None
        The given or the chosen ``C``; None with ``radius``.
    temperature_ : float
        Probabilities are the softmax of scores / temperature. It is 1 unless ``C`` was tuned.
    objective_ : float
        The posed objective at ``coef_`` and ``intercept_``.
    gap_ : float
        An upper bound on ``(objective_ - optimum) / optimum``.
    n_iter_ : int
        The iterations of the final fit.
    solver_ : str
        The solver that finished it.
    path_ : list of dict
        ``C``, validation ``log_loss`` and ``temperature`` for each step of tuning.

    Examples
    --------
    >>> model = LinearClassifier(C=10).fit([[0, 1], [1, 0], [-1, -1]], ["up", "right", "back"])
    >>> model.predict_top_k([[1, 3]], 2).tolist()
    [['up', 'right']]
    """

    def __init__(
        self,
        *,
        loss: str = "logistic",
        norm: str = "block",
        p: float = 2,
        C: float | None = None,
        radius: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        solver: str = "auto",
        max_iter: int = 10_000,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.norm = norm
        self.p = p
        self.C = C
        self.radius = radius
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.solver = solver
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense, sparse or data-frame ``X``. A weight of 2 counts a row twice."""
        parameters.check_parameters(self.get_params())
        before = dict(vars(self))
        try:
            with printed_log(self.verbose):
                solution = self._fit(X, y, sample_weight)
        except BaseException:  # A failed refit leaves the earlier model whole.
            self.__dict__ = before
            raise
        if solution.status != "converged":
            warnings.warn(_shortfall(solution, self.tol), ConvergenceWarning, stacklevel=2)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n, n_classes); for two classes, the second's minus the first's."""
        return self._reduce(X, ranking.decision_values)

    def predict(self, X: Any) -> Array:
        """The best label of each row. Of equal scores, the earlier class wins."""
        best = self._reduce(X, lambda scores: scores.argmax(axis=1))
        return self.classes_[best]

    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first: shape (n, min(k, n_classes))."""
        k = ranking.checked_k(k)
        best = self._reduce(X, lambda scores: ranking.top_k(scores, k))
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n, n_classes)."""
        return self._reduce(X, lambda scores: ranking.probabilities(scores, self.temperature_))

    def predict_log_proba(self, X: Any) -> Floats:
        """Their logarithms, which stay finite where a probability underflows."""
        return self._reduce(X, lambda scores: ranking.log_probabilities(scores, self.temperature_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Solution:
        matrix = inputs.checked_features(self, X, reset=True)
        classes, codes = inputs.encode_labels(y, matrix.shape[0])
        data = Dataset(
            Rows(compact(matrix), intercept=self.fit_intercept),
            codes,
            inputs.combined_weights(sample_weight, self.class_weight, classes, codes),
            len(classes),
            parameters.thread_count(self.n_jobs),
        )
        regulariser = Ball(float(self.radius)) if self.radius else Penalty(float(self.C or 1))
        problem = Problem(data, LOSSES[self.loss](), NORMS[self.norm](float(self.p)), regulariser)
        solver = checked_solver(self.solver, problem)
        rng = parameters.generator(self.random_state)

        self.temperature_, self.path_ = 1.0, []
        if self.C is None and self.radius is None:
            tuning, start = tune(problem, solver, self.max_iter, rng)
            problem = replace(problem, regulariser=Penalty(tuning.C))
            self.temperature_, self.path_ = tuning.temperature, list(map(asdict, tuning.trials))
        else:
            start = Start(self._warm_weights(classes, matrix.shape[1]))
        self.C_ = problem.regulariser.C if isinstance(problem.regulariser, Penalty) else None
        _log.info("fitting at %s", f"C = {self.C_:.3g}" if self.C_ else f"radius {self.radius:g}")
        solution = solve(problem, solver, start, tol=self.tol, max_iter=self.max_iter, rng=rng)
        del start  # It holds the solver's state.
        if matrix.dtype == np.float32:
            solution = narrowed(problem, solution, self.tol)

        weights = solution.point.weights
        weights = np.ascontiguousarray(weights, np.result_type(weights, matrix.dtype))
        self.classes_: Array = classes
        self.coef_: Floats = weights[:-1].T
        self.intercept_: Floats = weights[-1]
        self.objective_, self.gap_ = problem.posed(solution.point.value), solution.gap
        self.n_iter_, self.solver_ = solution.n_iter, solution.solver
        _log.info("gap %s after %d iterations", at_most(self.gap_), self.n_iter_)
        return solution

    def _warm_weights(self, classes: Array, n_features: int) -> Floats | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        if self.coef_.shape[1] != n_features or self.classes_.tolist() != classes.tolist():
            return None
        return np.vstack([self.coef_.T, self.intercept_ * self.fit_intercept])

    def _reduce(self, X: Any, reduce: Callable[[Floats], Array]) -> Array:
        check_is_fitted(self)
        matrix = inputs.checked_features(self, X, reset=False)
        return gather(score_blocks(matrix, self.coef_.T, self.intercept_), matrix.shape[0], reduce)


def _shortfall(solution: Solution, tol: float) -> str:
    cause, remedy = {
        "max_iter": ("reached max_iter", "Raise max_iter or tol."),
        "stalled": (
            "could get no further",
            "Raise tol, scale the features, or use a smaller C or radius.",
        ),
    }[solution.status]
    return (
        f"The fit {cause} after {solution.n_iter} iterations: its duality gap is "
        f"{at_most(solution.gap)}, above tol={tol:g}. The model is usable. {remedy}"
    )
