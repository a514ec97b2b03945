"""From any supported model and its data to a classifier of ours, its features and the labels."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.base import Classifier
from manyclass._estimators.inputs import checked_features
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, parts_for_data, parts_of
from manyclass._readers.labels import choose_label_column, split_labels
from manyclass._readers.sources import as_path, read_batches

_FITTED_FEATURES = (
    "{} fitted on the training rows, and the theorems need features that are fixed in advance. "
    "If these are those rows, the figures are the theorems' formulas, and no guarantee."
)
_PROBES = 200
_STRENGTHS = ("C", "alpha", "radius")  # These move only the radius, which is paid for anyway.


@dataclass(frozen=True)
class Inputs:
    classifier: Classifier
    features: Matrix
    labels: Array
    caveats: tuple[str, ...]
    choices: int  # How many families of models a search chose among.


def gather_inputs(
    model: Any, data: Any, y: Any, label: str | None, index_base: int | None
) -> Inputs:
    if y is not None and label is not None:
        raise InputError("Give the labels as y, or name their column with label, but not both.")
    caveats = []
    model, choices = _searched(model)
    while isinstance(model, Pipeline):
        if y is None or as_path(data):
            raise InputError("A pipeline takes its rows from memory. Give X and y.")
        if len(model) > 1:
            data, caveats = model[:-1].transform(data), ["The pipeline's first steps were"]
        model, more = _searched(model[-1])
        choices *= more
    foreign = None
    if not isinstance(model, Model | Classifier):
        foreign, model = model, _from_linear_model(model)

    classifier = parts_of(model).classifier
    if isinstance(model, Model) or y is None or as_path(data):
        data, y = _read(model, data, y, label, index_base)
        features = _as_classifier_sees(classifier, data)
    else:
        features = checked_features(classifier, data, reset=False)
    labels = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if labels.shape not in ((features.shape[0],), (features.shape[0], 1)):
        rows = counted(features.shape[0], "row")
        raise InputError(f"X has {rows}, but y has shape {labels.shape}. Give one label a row.")
    if foreign is not None:
        _check_agreement(foreign, classifier, features)

    caveats += ["The model's preprocessing was"] * isinstance(model, Model)
    if isinstance(classifier, KernelClassifier) and classifier.gamma != classifier.gamma_:
        caveats += ["The kernel's width was"] * (classifier.gamma_ is not None)
    notes = tuple(map(_FITTED_FEATURES.format, caveats))
    return Inputs(classifier, features, labels.ravel(), notes, choices)


def _searched(model: Any) -> tuple[Any, int]:
    """A search's best model, and how many of its candidates differ in more than strength."""
    if not hasattr(model, "best_estimator_"):
        return model, 1
    families = {
        repr([item for item in tried.items() if item[0].rpartition("__")[2] not in _STRENGTHS])
        for tried in getattr(model, "cv_results_", {}).get("params", [{}])
    }
    return model.best_estimator_, len(families)


def _read(
    model: Model | Classifier, data: Any, y: Any, label: str | None, index_base: int | None
) -> tuple[Matrix, Any]:
    parts = parts_for_data(model, data, index_base)
    blocks, labels = [], []
    for batch in read_batches(data):
        if y is None:
            if batch.kind == "array":
                raise InputError("An array holds no labels. Give them as y.")
            usual = parts.label_column if batch.kind == "table" else None
            batch, found = split_labels(batch, choose_label_column(batch, label or usual))
            labels.append(found)
        if len(batch):
            blocks.append(parts.encoder.encode(batch)[0])
    if not blocks:
        raise InputError(f"{as_path(data) or 'The data'} has no rows.")
    features = sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)
    return features, np.concatenate(labels) if y is None else y


def _as_classifier_sees(classifier: Classifier, features: Matrix) -> Matrix:
    """An encoder has already matched the columns' names, so only the numbers are checked."""
    nameless = LinearClassifier()
    nameless.n_features_in_ = classifier.n_features_in_
    return checked_features(nameless, features, reset=False)


def _from_linear_model(model: Any) -> LinearClassifier:
    """The same scores. Two classes with one row of weights get half of it each."""
    kind = type(model).__name__
    if not (hasattr(model, "coef_") and hasattr(model, "classes_")):
        raise InputError(
            "The bounds need a manyclass model, or a fitted linear classifier with coef_ and "
            f"classes_; this is a {kind}. For any other scorer, use scorer_margin_bound."
        )
    coef, classes = model.coef_, np.asarray(model.classes_)
    coef = np.atleast_2d(coef.toarray() if sparse.issparse(coef) else coef)
    intercept = np.broadcast_to(getattr(model, "intercept_", 0.0), len(coef))
    if len(classes) == 2 and len(coef) == 1:
        coef, intercept = np.vstack([-coef, coef]) / 2, np.hstack([-intercept, intercept]) / 2
    if len(coef) != len(classes) or (isinstance(model, SVC | NuSVC) and len(classes) > 2):
        raise InputError(
            f"This {kind} has no single score for each class, as with votes between pairs. "
            "Use a model such as LogisticRegression or LinearSVC."
        )
    is_logistic = kind.startswith("LogisticRegression") or getattr(model, "loss", "") == "log_loss"
    classifier = LinearClassifier(
        loss="logistic" if is_logistic else "crammer_singer", fit_intercept=bool(intercept.any())
    )
    classifier.coef_ = np.asarray(coef, np.result_type(coef, np.float32))
    classifier.intercept_ = intercept.astype(classifier.coef_.dtype)
    classifier.classes_, classifier.n_features_in_ = classes, coef.shape[1]
    if hasattr(model, "feature_names_in_"):
        classifier.feature_names_in_ = model.feature_names_in_
    return classifier


def _check_agreement(foreign: Any, classifier: Classifier, features: Matrix) -> None:
    """Bounds on the weights say nothing of a model that predicts by another rule."""
    probes = features[:: -(-features.shape[0] // _PROBES)]
    scores = np.vstack(list(classifier._score_blocks(probes, str)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The probes have lost their columns' names.
        needs_dense = isinstance(foreign, SVC | NuSVC) and sparse.issparse(probes)
        predicted = np.asarray(foreign.predict(probes.toarray() if needs_dense else probes))
    is_chosen = predicted.reshape(-1, 1) == classifier.classes_
    theirs = np.where(is_chosen, scores, -np.inf).max(axis=1)
    if (theirs < scores.max(axis=1) - 1e-3 * np.abs(scores).max()).any():
        raise InputError(
            f"This {type(foreign).__name__} does not predict the class with the highest score of "
            "coef_ and intercept_, so the bounds do not apply to it."
        )
