"""Any scikit-learn linear model as weights, and the scalers that can be folded into them.

Imports, certificates and the table of bounds all read foreign models through this.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from manyclass._certify.linear_form import OTHER_METHODS
from manyclass._core.arrays import Array, Floats, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._estimators.steps import steps_of

SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
_FIXED = (
    FeatureHasher,
    FrozenEstimator,
    HashingVectorizer,
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
)


class NotLinearError(InputError):
    """A model is no choice of the best linear score. Callers add the remedy that suits them."""


def linear_weights(classifier: Any) -> Floats:
    """Features x classes, with the intercept as the last row; float32 if it came so.

    Having weights does not mean that a model predicts by them: see :func:`picks_best`.
    """
    kind, weights = type(classifier).__name__, _stored_weights(classifier)
    n_classes = len(getattr(classifier, "classes_", ()))
    if _is_support_vector_machine(classifier) and n_classes > 2:
        raise NotLinearError(
            f"{kind} lets each pair of classes vote, and no one score a class gives the result of "
            "votes between pairs."
        )
    weights = both_columns(weights)
    if weights.shape[1] != n_classes:
        raise NotLinearError(f"This {kind} has no one row of coef_ for each of its classes_.")
    return weights


def both_columns(weights: Floats) -> Floats:
    """One column stands for the second class's score minus the first's. Each gets half of it."""
    return weights * np.array([-0.5, 0.5], weights.dtype) if weights.shape[1] == 1 else weights


def picks_best(predicted: Array, classes: Array, rows: Matrix, weights: Floats) -> bool:
    """Whether each prediction has its row's best score, up to the rounding of that row's terms."""
    if predicted.shape != (rows.shape[0],):
        return False
    scores = rows @ weights[:-1] + weights[-1]
    sizes = abs(rows) @ np.abs(weights[:-1]) + np.abs(weights[-1])
    chosen = np.where(predicted[:, None] == classes, scores, -np.inf).max(axis=1)
    return bool((chosen >= scores.max(axis=1) - 1e-5 * sizes.max(axis=1)).all())


def on_probes(model: Any, method: str, rows: Any) -> Array:
    """A method's answers on rows that have lost their columns' names, or give extreme scores."""
    needs_dense = sparse.issparse(rows) and _is_support_vector_machine(steps_of(model)[1])
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return np.asarray(getattr(model, method)(dense(rows) if needs_dense else rows))


def is_scaling(step: Any) -> bool:
    return type(step) in SCALERS and not getattr(step, "clip", False)


def scaling_of(scaler: Any) -> tuple[Floats, Floats]:
    """The factors and offsets with which it maps x to ``x * factors + offsets``."""
    if isinstance(scaler, MinMaxScaler):
        return scaler.scale_.astype(np.float64), scaler.min_
    factors = np.ones(scaler.n_features_in_) / (1 if scaler.scale_ is None else scaler.scale_)
    is_centring = getattr(scaler, "with_mean", False)
    centres = scaler.mean_ if is_centring else getattr(scaler, "center_", None)
    return factors, np.zeros_like(factors) if centres is None else -centres * factors


def _stored_weights(classifier: Any) -> Floats:
    if isinstance(classifier, OneVsRestClassifier) and hasattr(classifier, "estimators_"):
        return np.hstack(list(map(_stored_weights, classifier.estimators_)))
    coef = getattr(classifier, "coef_", None)
    if coef is None or not hasattr(classifier, "intercept_"):
        raise NotLinearError(f"{type(classifier).__name__} is not a linear model: it has no coef_.")
    coef = np.atleast_2d(dense(coef))
    intercept = np.broadcast_to(np.ravel(classifier.intercept_), len(coef))
    return np.vstack([coef.T, intercept], dtype=coef.dtype if coef.dtype == np.float32 else float)


def _is_support_vector_machine(model: Any) -> bool:
    return hasattr(model, "support_") and hasattr(model, "dual_coef_")


def count_fixed(front: list[Any]) -> int:
    """How many steps at the front learn nothing. All after them must be scalings."""
    count = next((k for k, step in enumerate(front) if type(step) not in _FIXED), len(front))
    for step in front[count:]:
        if not is_scaling(step):
            how = "follows a step that is" if type(step) in _FIXED else "is"
            raise InputError(
                f"{type(step).__name__} {how} fitted on the rows, and cannot be folded into the "
                "weights as a scaling can. PAC-Bayes and margin bounds need features that were "
                f"fixed before the rows were seen. {OTHER_METHODS}"
            )
    return count
