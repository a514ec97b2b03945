"""To and from scikit-learn's fitted linear classifiers."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.validation import check_is_fitted

from manyclass._certify.linear_form import folded
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._estimators.base import Classifier
from manyclass._estimators.certified import CertifiedClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.linear_weights import (
    SCALERS,
    NotLinearError,
    is_scaling,
    linear_weights,
    on_probes,
    picks_best,
    scaling_of,
)
from manyclass._estimators.steps import refuse_own_predict, steps_of, wrappers_of
from manyclass._exchange.folding import (
    folded_weights,
    numeric_inputs,
    probability_cautions,
    unit_cautions,
)
from manyclass._exchange.imported import imported_fit, linear_classifier
from manyclass._prediction import ranking
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts

_CERTIFY_DIRECTLY = "manyclass.certify takes it as it is, with no conversion."
# The sizes of the probes' scores. Small ones show a wrong weight, and large ones a wrong link.
_PROBE_SIZES = (0.0, 0.3, 1.0, 1.0, 3.0, 3.0, 10.0, 10.0, 30.0, 100.0, 300.0, 1000.0)


def as_ours(model: Any) -> Any:
    """A model of ours as it is, the best of a search, or else a converted linear model."""
    _require_plain_wrappers(model)
    model = getattr(model, "best_estimator_", model)
    is_ours = isinstance(model, Model | Classifier | CertifiedClassifier)
    return model if is_ours else from_scikit_learn(model)


def to_scikit_learn(parts: Parts) -> Any:
    holder = "A scikit-learn linear model"
    head, inputs = parts.head, numeric_inputs(parts, holder)
    weights, intercept = folded_weights(head, inputs, holder)
    for caution in (*unit_cautions(parts), *probability_cautions(head)):
        warnings.warn(caution, stacklevel=3)
    if len(intercept) == 2:
        weights, intercept = np.diff(weights), np.diff(intercept)
    temperature = head.temperature
    twin = LogisticRegression() if temperature else LinearSVC()
    twin.coef_ = np.ascontiguousarray(weights.T) / (temperature or 1)
    twin.intercept_ = intercept / (temperature or 1)
    twin.classes_, twin.n_features_in_ = head.classes.copy(), inputs.width
    if inputs.names is not None:
        twin.feature_names_in_ = np.array(inputs.names, object)
    return twin


def from_scikit_learn(estimator: Any) -> LinearClassifier:
    _require_plain_wrappers(estimator)
    scalers, last = steps_of(estimator)
    kind = type(last).__name__
    if not (hasattr(last, "fit") and is_classifier(last)):
        raise InputError(f"{kind} is no classifier. Give one such as LogisticRegression.")
    try:
        check_is_fitted(last)
    except NotFittedError:
        raise InputError(f"This {kind} is not fitted. Call its fit method first.") from None
    try:
        weights = linear_weights(last)
    except NotLinearError as error:
        raise InputError(f"{error} {_CERTIFY_DIRECTLY}") from None
    has_probabilities = _probe(last, weights)
    for scaler in reversed(scalers):
        _require_scaling(scaler)
        weights = folded(weights.astype(np.float64), *scaling_of(scaler))
    names = getattr([*scalers, last][0], "feature_names_in_", None)
    fitted = imported_fit(
        weights,
        np.asarray(last.classes_),
        origin=f"scikit-learn ({kind})",
        has_probabilities=has_probabilities,
    )
    return linear_classifier(fitted, None if names is None else names.tolist())


def _probe(classifier: Any, weights: Floats) -> bool:
    """Check on made-up rows that the best score decides. Say if softmax gives its probabilities."""
    if not np.isfinite(weights).all():
        return False  # Refused later, with the true reason.
    rows = np.random.default_rng(0).normal(size=(len(_PROBE_SIZES), len(weights) - 1))
    rows *= np.array(_PROBE_SIZES)[:, None] / (float(np.abs(rows @ weights[:-1]).mean()) or 1.0)
    predicted = on_probes(classifier, "predict", rows)
    if not picks_best(predicted, np.asarray(classifier.classes_), rows, weights):
        raise InputError(
            f"This {type(classifier).__name__} does not predict the one class with the best "
            "linear score, so a conversion would change its answers."
        )
    if not hasattr(classifier, "predict_proba"):
        return False
    softmax = ranking.probabilities(rows @ weights[:-1] + weights[-1], 1)
    return np.allclose(on_probes(classifier, "predict_proba", rows), softmax, atol=1e-5)


def _require_plain_wrappers(model: Any) -> None:
    """Only the weights are taken. Another library's last step is probed instead."""
    *outer, last = wrappers_of(model)
    remedy = f"Give the plain classifier inside it. {_CERTIFY_DIRECTLY}"
    refuse_own_predict([*outer, *[last] * isinstance(last, Classifier)], "the weights", remedy)


def _require_scaling(step: Any) -> None:
    if not is_scaling(step):
        clipping = " with clip=True" if type(step) in SCALERS else ""
        raise InputError(
            f"The pipeline's {type(step).__name__}{clipping} cannot be folded into weights; only "
            f"{', '.join(kind.__name__ for kind in SCALERS)} can. {_CERTIFY_DIRECTLY}"
        )
