"""The search over p and the radius, as a scikit-learn meta-estimator."""

from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.optional import available_if
from manyclass._estimators.base import Classifier, fit_classifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._plots.search import plot_search
from manyclass._training.choices import PAPER_P, PAPER_RADII, search_grid


def _gives_probabilities(search: "NormSearch") -> bool:
    if hasattr(search, "best_estimator_"):
        return hasattr(search.best_estimator_, "predict_proba")
    return search.select != "structural_risk" or search._template.loss == "logistic"


class NormSearch(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fit every pair of an exponent ``p`` and a ``radius``, and keep the best.

    Each fit starts from its neighbour's, and one solution serves all balls that do not bind.

    Parameters
    ----------
    estimator : LinearClassifier or KernelClassifier, optional
        It gives the loss, the kind of norm, ``tol``, ``aim`` and all else but ``p``, ``radius``
        and ``C``.
    p, radius : sequence of float
        By default, the 8 x 7 grid of Lei et al.
    select : {"structural_risk", "validation", "leave_one_out"}
        The first is their equation 33, on the training rows: mean loss + ``risk_weight`` *
        the Euclidean norm of the weights * the longest row / sqrt(rows). It ranks models, and
        bounds nothing. The others measure the estimator's ``aim``, on held-out rows or by
        approximate leave-one-out, which is too rough for the log loss and takes the accuracy.
    risk_weight : float
        The factor on the second term of the structural risk.

    Attributes
    ----------
    results_ : dict of lists
        A row for each candidate, ready for a data frame: ``p``, ``radius``, ``gap``, ``n_iter``,
        ``training_loss``, ``norm``, ``frobenius_norm``, ``structural_risk``, ``reused``, ``score``
        and ``chosen``. Where rows were scored, also ``accuracy``, ``log_loss`` and ``temperature``.
    best_estimator_ : LinearClassifier or KernelClassifier
        The chosen candidate, fitted on all rows.
    best_params_ : dict
        Its ``p`` and ``radius``.
    best_index_ : int
        Its row in ``results_``.
    best_score_ : float
        Less is better for the structural risk and the log loss, and more for the other aims.

    Examples
    --------
    >>> X, y = [[0, 1], [1, 0], [-1, -1]] * 20, ["up", "right", "back"] * 20
    >>> NormSearch(p=[2], radius=[1, 5, 100]).fit(X, y).best_params_
    {'p': 2.0, 'radius': 5.0}
    """

    def __init__(
        self,
        estimator: Classifier | None = None,
        *,
        p: Iterable[float] = PAPER_P,
        radius: Iterable[float] = PAPER_RADII,
        select: str = "structural_risk",
        risk_weight: float = 0.5,
    ) -> None:
        self.estimator = estimator
        self.p = p
        self.radius = radius
        self.select = select
        self.risk_weight = risk_weight

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """As :meth:`LinearClassifier.fit`. Under the structural risk, ``X_val`` chooses nothing:
        it adds its scores to the table, and calibrates the probabilities."""
        if not isinstance(self._template, Classifier):
            raise InputError("estimator must be a LinearClassifier or a KernelClassifier.")
        grid = search_grid(self._template.norm, self.select, self.p, self.radius, self.risk_weight)
        best = clone(self._template).set_params(C=None, radius=None)
        rows = {"sample_weight": sample_weight, "groups": groups, "X_val": X_val, "y_val": y_val}
        fit_classifier(best, X, y, grid, **rows)
        self.results_ = {name: [row[name] for row in best.path_] for name in best.path_[0]}
        self.best_index_ = self.results_["chosen"].index(True)
        row = best.path_[self.best_index_]
        self.best_params_ = {"p": row["p"], "radius": row["radius"]}
        self.best_estimator_, self.best_score_ = best.set_params(**self.best_params_), row["score"]
        return self

    @property
    def classes_(self) -> Array:
        """The sorted labels. Every output has its columns in this order."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of features that ``best_estimator_`` takes."""
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if it was fitted on a data frame."""
        return self.best_estimator_.feature_names_in_

    def predict(self, X: Any) -> Array:
        """The best label of each row, by ``best_estimator_``."""
        return self._best.predict(X)

    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first."""
        return self._best.predict_top_k(X, k)

    def decision_function(self, X: Any) -> Floats:
        """The scores of ``best_estimator_``."""
        return self._best.decision_function(X)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """The probabilities of ``best_estimator_``, if it gives any."""
        return self._best.predict_proba(X)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of those probabilities."""
        return self._best.predict_log_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose label is predicted."""
        return self._best.score(X, y, sample_weight)

    def plot(self, column: str = "score", ax: Any = None) -> Any:
        """Draw a column of ``results_`` against the radius, a line for each p. Returns the axes.

        It needs the extra ``plot``.
        """
        check_is_fitted(self)
        if column not in self.results_:
            raise InputError(f"column must be one of {list(self.results_)}, not {column!r}.")
        title = f"score by {self.select}" if column == "score" else column
        return plot_search(self.results_, column, title, ax)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._template).input_tags
        return tags

    @property
    def _template(self) -> Classifier:
        return LinearClassifier() if self.estimator is None else self.estimator

    @property
    def _best(self) -> Classifier:
        check_is_fitted(self)
        return self.best_estimator_
