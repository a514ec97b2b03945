"""To and from scikit-learn's fitted linear classifiers."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.utils.validation import check_is_fitted

from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier
from manyclass._estimators.certified import CertifiedClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, Parts
from manyclass._exchange.folding import folded_weights, numeric_inputs, unit_cautions
from manyclass._exchange.imported import imported_classifier
from manyclass._prediction import ranking

_CERTIFY_DIRECTLY = "manyclass.certify takes it as it is, with no conversion."
# The sizes of the probes' scores. Small ones show a wrong weight, and large ones a wrong link.
_PROBE_SIZES = (0.0, 0.3, 1.0, 1.0, 3.0, 3.0, 10.0, 10.0, 30.0, 100.0, 300.0, 1000.0)


def as_ours(model: Any) -> Any:
    """A model of ours as it is, the best of a search, or else a converted linear model."""
    model = getattr(model, "best_estimator_", model)
    is_ours = isinstance(model, Model | Classifier | CertifiedClassifier)
    return model if is_ours else from_scikit_learn(model)


def to_scikit_learn(parts: Parts) -> Any:
    holder = "A scikit-learn linear model"
    classifier, inputs = parts.classifier, numeric_inputs(parts, holder)
    weights, intercept = folded_weights(classifier, inputs, holder)
    for caution in unit_cautions(parts):
        warnings.warn(caution, stacklevel=3)
    if len(intercept) == 2:
        weights, intercept = np.diff(weights), np.diff(intercept)
    temperature = classifier.temperature_
    twin = LogisticRegression() if temperature else LinearSVC()
    twin.coef_ = np.ascontiguousarray(weights.T) / (temperature or 1)
    twin.intercept_ = intercept / (temperature or 1)
    twin.classes_, twin.n_features_in_ = classifier.classes_.copy(), inputs.width
    if inputs.names is not None:
        twin.feature_names_in_ = np.array(inputs.names, object)
    return twin


def from_scikit_learn(estimator: Any) -> LinearClassifier:
    *scalers, last = _steps(estimator)
    kind = type(last).__name__
    if not (hasattr(last, "fit") and is_classifier(last)):
        raise InputError(f"{kind} is no classifier. Give one such as LogisticRegression.")
    try:
        check_is_fitted(last)
    except NotFittedError:
        raise InputError(f"This {kind} is not fitted. Call its fit method first.") from None
    weights, intercept = _coefficients(last)
    has_probabilities = _probe(last, weights, intercept)
    for scaler in reversed(scalers):
        factors, offsets = _affine_map(scaler)
        weights = weights.astype(np.float64)
        weights, intercept = weights * factors[:, None], intercept + offsets @ weights
    names = getattr([*scalers, last][0], "feature_names_in_", None)
    return imported_classifier(
        weights,
        intercept,
        np.asarray(last.classes_),
        origin=f"scikit-learn ({kind})",
        has_probabilities=has_probabilities,
        names=None if names is None else names.tolist(),
    )


def _steps(estimator: Any) -> list[Any]:
    """Out of searches and pipelines: the steps that a row goes through."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in _steps(step)] or [None]


def _coefficients(classifier: Any) -> tuple[Floats, Floats]:
    """Weights of shape (features, classes), or of one column for two classes, and the intercept."""
    kind = type(classifier).__name__
    if isinstance(classifier, OneVsRestClassifier):
        columns, intercepts = zip(*map(_coefficients, classifier.estimators_), strict=True)
        return np.hstack(columns), np.concatenate(intercepts)
    if not (hasattr(classifier, "coef_") and hasattr(classifier, "intercept_")):
        raise InputError(f"{kind} is not a linear model: it has no coef_. {_CERTIFY_DIRECTLY}")
    if isinstance(classifier, SVC | NuSVC) and len(classifier.classes_) > 2:
        raise InputError(
            f"{kind} lets each pair of classes vote, which one score a class cannot reproduce. "
            + _CERTIFY_DIRECTLY
        )
    coef = classifier.coef_
    weights = np.atleast_2d(coef.toarray() if sparse.issparse(coef) else coef).T
    weights = weights.astype(np.float32 if weights.dtype == np.float32 else np.float64)
    return weights, np.broadcast_to(np.ravel(classifier.intercept_), weights.shape[1:]).copy()


def _probe(classifier: Any, weights: Floats, intercept: Floats) -> bool:
    """Check on made-up rows that the best score decides. Say if softmax gives its probabilities."""
    if not (np.isfinite(weights).all() and np.isfinite(intercept).all()):
        return False  # Refused later, with the true reason.
    rows = np.random.default_rng(0).normal(size=(len(_PROBE_SIZES), len(weights)))
    rows *= np.array(_PROBE_SIZES)[:, None] / (float(np.abs(rows @ weights).mean()) or 1.0)
    scores = rows @ weights + intercept
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # The rows have no column names, and extreme scores.
        predicted = np.asarray(classifier.predict(rows))
        chances = classifier.predict_proba(rows) if hasattr(classifier, "predict_proba") else None
    classes = np.asarray(classifier.classes_)
    is_alike = predicted.shape == (len(rows),) and classes.shape == scores.shape[1:]
    if is_alike:
        own = np.where(predicted[:, None] == classes, scores, -np.inf).max(axis=1)
        is_alike = np.allclose(own, scores.max(axis=1), rtol=1e-4, atol=1e-4)
    if not is_alike:
        raise InputError(
            f"This {type(classifier).__name__} does not predict the one class with the best "
            "linear score, so a conversion would change its answers."
        )
    return chances is not None and np.allclose(chances, ranking.probabilities(scores, 1), atol=1e-5)


def _affine_map(scaler: Any) -> tuple[Floats, Floats]:
    """The factors and offsets with which ``scaler`` maps x to ``x * factors + offsets``."""
    kinds = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
    if type(scaler) not in kinds or getattr(scaler, "clip", False):
        clipping = " with clip=True" if type(scaler) in kinds else ""
        raise InputError(
            f"The pipeline's {type(scaler).__name__}{clipping} cannot be folded into weights; only "
            f"{', '.join(kind.__name__ for kind in kinds)} can. {_CERTIFY_DIRECTLY}"
        )
    if isinstance(scaler, MinMaxScaler):
        return scaler.scale_.astype(np.float64), scaler.min_
    factors = np.ones(scaler.n_features_in_) / (1 if scaler.scale_ is None else scaler.scale_)
    if isinstance(scaler, StandardScaler) and scaler.with_mean:
        return factors, -scaler.mean_ * factors
    if isinstance(scaler, RobustScaler) and scaler.with_centering:
        return factors, -scaler.center_ * factors
    return factors, np.zeros_like(factors)
