"""What the linear and the kernel classifier share: scikit-learn's face on a head and its fit.

Other modules take the two with :func:`fitted_of`, and give them with :func:`adopt`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from manyclass._core.arrays import Array, Floats
from manyclass._core.optional import available_if
from manyclass._losses import AUTO
from manyclass._prediction import ranking
from manyclass._runtime.fit_info import FitInfo, Fitted
from manyclass._runtime.head import Head
from manyclass._runtime.weights import Weights
from manyclass._selection.grid import Grid
from manyclass._training.choices import default_options
from manyclass._training.data import as_data
from manyclass._training.fit import fit, warn_of_shortfalls
from manyclass._training.options import FitOptions, kept_parameters
from manyclass._training.scoring import accuracy, reduced_scores

_T = TypeVar("_T")
_UNSET: Any = ...  # Unlike a new object, it is still itself after pickling.


class _Field(Generic[_T]):
    """A fitted attribute, which stands for a field of the estimator's head or of its fit."""

    def __init__(self, holder: str, name: str) -> None:
        self._holder, self._name = holder, name

    def __set_name__(self, owner: type, attribute: str) -> None:
        self._attribute = attribute

    def __get__(self, estimator: Any, owner: type | None = None) -> _T:
        if estimator is None:
            return self  # type: ignore[return-value]
        if (value := getattr(getattr(estimator, self._holder), self._name)) is _UNSET:
            kind = type(estimator).__name__
            raise AttributeError(f"{kind!r} object has no attribute {self._attribute!r}")
        return value

    def __set__(self, estimator: Any, value: _T) -> None:
        holder = replace(getattr(estimator, self._holder), **{self._name: value})
        setattr(estimator, self._holder, holder)
        if self._name == "weights":
            estimator._info = estimator._info.of_other_weights()
        elif self._name == "intercept":
            estimator._info = replace(estimator._info, objective=None, gap=None)
        elif self._name == "temperature" and not holder.is_multi_label:  # It asks for a softmax.
            estimator._head = replace(holder, calibration=None, spline=None)
        _list_fitted(estimator)

    def __delete__(self, estimator: Any) -> None:
        self.__set__(estimator, _UNSET)


def _list_fitted(classifier: "Classifier") -> None:
    """Tools find the fitted attributes in ``vars``. Those copies are never read here."""
    for name, field in vars(Classifier).items():
        if isinstance(field, _Field) and name.endswith("_"):
            classifier.__dict__.pop(name, None)
            if hasattr(classifier, name):
                classifier.__dict__[name] = getattr(classifier, name)


def _gives_probabilities(classifier: "Classifier") -> bool:
    if hasattr(classifier, "temperature_"):
        is_calibrated = classifier.temperature_ is not None
    else:
        is_tuning = classifier.C is None and classifier.radius is None
        is_calibrated = classifier.loss == "logistic" or is_tuning or classifier._is_multi_label
    if not is_calibrated:
        raise AttributeError(
            f"loss={classifier.loss!r} gives no probabilities. Use loss='logistic', or leave out "
            "C and radius, so that tuning calibrates the scores on held-out rows."
        )
    return True


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    loss: str
    base: str
    k: int
    norm: Any
    p: float
    C: float | None
    radius: float | None
    aim: str
    time_budget: float | None
    memory: Any
    fit_intercept: bool
    tol: float
    solver: str
    max_iter: int
    class_weight: Mapping[Any, float] | str | None
    warm_start: bool
    n_jobs: int | None
    random_state: int | np.random.Generator | np.random.RandomState | None
    verbose: int

    _is_multi_label = False
    # Until a fit, or until a user has assigned the fitted attributes one by one.
    _head = Head(_UNSET, _UNSET, _UNSET, _UNSET)
    _info = FitInfo(
        parameters={},
        **dict.fromkeys(("solver", "objective", "gap", "n_iter", "C", "path"), _UNSET),
    )

    n_features_in_: int
    _weights = _Field[Weights]("_head", "weights")
    intercept_ = _Field[Floats]("_head", "intercept")
    classes_ = _Field[Array]("_head", "classes")
    temperature_ = _Field[float | None]("_head", "temperature")
    C_ = _Field[float | None]("_info", "C")
    objective_ = _Field[float | None]("_info", "objective")
    gap_ = _Field[float | None]("_info", "gap")
    n_iter_ = _Field[int | None]("_info", "n_iter")
    solver_ = _Field[str]("_info", "solver")
    path_ = _Field[list[dict[str, Any]]]("_info", "path")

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
        """Fit to dense, sparse or data-frame ``X``. A weight of 2 counts a row twice.

        Tuning holds out whole ``groups``, if given. With ``X_val`` and ``y_val`` it holds out
        nothing, and scores those rows, which are never trained on.
        """
        rows = {"sample_weight": sample_weight, "groups": groups, "X_val": X_val, "y_val": y_val}
        fit_classifier(self, X, y, **rows)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n, n_classes); for two classes, the second's minus the first's."""
        return self._reduce(X, ranking.decision_values)

    def predict(self, X: Any) -> Array:
        """The best label of each row. Of equal scores, the earlier class wins."""
        return self._reduce(X, lambda scores: self.classes_[ranking.top_k(scores, 1)[:, 0]], 1)

    def predict_top_k(self, X: Any, k: int = 5) -> Array:
        """The best ``k`` labels of each row, best first: shape (n, min(k, n_classes))."""
        k = ranking.checked_k(k)
        return self._reduce(X, lambda s: self.classes_[ranking.top_k(s, k, overwrite=True)], k)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (n, n_classes). Only the logistic loss, or tuning, gives them."""
        return self._reduce(X, self._head.probabilities)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Their logarithms, which stay finite where a probability underflows."""
        return self._reduce(X, self._head.log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose label is predicted."""
        check_is_fitted(self)
        return accuracy(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._head.classes is not _UNSET

    def _reduce(self, X: Any, reduce: Callable[[Any], Array], k: int | None = None) -> Array:
        if not self.__sklearn_is_fitted__():  # The check itself is slow beside one row's scores.
            check_is_fitted(self)
        return reduced_scores(self._head, self, X, reduce=reduce, k=k)


def fit_classifier(
    classifier: Classifier, X: Any, y: Any, search: Grid | None = None, **rows: Any
) -> None:
    """``rows`` are the other arguments of ``fit``."""
    options = FitOptions.checked(
        _parameters_of(classifier) | {"is_multi_label": classifier._is_multi_label}, search
    )
    is_warm = options.warm_start and classifier.__sklearn_is_fitted__()
    start, before = fitted_of(classifier) if is_warm else None, dict(vars(classifier))
    try:
        fitted = fit(as_data(X, y, options, reader=classifier, **rows), options, start)
    except BaseException:  # A failed refit leaves the earlier model whole.
        classifier.__dict__ = before
        raise
    adopt(classifier, fitted)
    warn_of_shortfalls(fitted.info, stacklevel=3)


def fitted_of(classifier: Classifier) -> Fitted:
    """With the parameters as they are now, but with the loss and tolerance that "auto" chose."""
    check_is_fitted(classifier)
    parameters = kept_parameters(_parameters_of(classifier))
    if parameters["loss"] == AUTO and (used := classifier._info.parameters):
        parameters |= {name: used[name] for name in ("loss", "tol")}
    info = replace(classifier._info, parameters=parameters)
    return Fitted(classifier._head, info.of_other_weights() if info.objective is None else info)


def adopt(classifier: Classifier, fitted: Fitted) -> None:
    classifier._head, classifier._info = fitted
    classifier.n_features_in_ = fitted.head.n_features
    _list_fitted(classifier)


def _parameters_of(classifier: Classifier) -> dict[str, Any]:
    """A subclass may have more of them, and may fix some that it does not list."""
    names = default_options(has_kernel=hasattr(classifier, "kernel")).parameters
    fixed = {name: value for name, value in vars(classifier).items() if name in names}
    return names | fixed | classifier.get_params(deep=False)
