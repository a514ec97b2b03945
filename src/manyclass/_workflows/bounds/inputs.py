"""From any supported model and its data to a classifier of ours, its features and the labels."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from manyclass._cluster.blocks import Part
from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.base import Classifier
from manyclass._estimators.certification.linear_form import LinearForm, count_fixed, picks_best
from manyclass._estimators.inputs import checked_features
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, parts_for_data, parts_of, warn_of_dropped
from manyclass._estimators.shards.cluster_shards import numbering
from manyclass._estimators.shards.on_cluster import is_dask, labelled_blocks
from manyclass._estimators.steps import deployed, steps_of, transformed
from manyclass._features.plain import PlainEncoder
from manyclass._prediction.labels import as_labels
from manyclass._readers.sources import as_path, read_batches
from manyclass._workflows.labelled import labelled_batches

_FITTED_FEATURES = (
    "{} fitted on the training rows, and the theorems need features that are fixed in advance. "
    "If these are those rows, the figures are the theorems' formulas, and no guarantee."
)
_PROBES = 200
_STRENGTHS = ("C", "alpha", "radius")  # These move only the radius, which is paid for anyway.


@dataclass(frozen=True)
class Inputs:
    classifier: Classifier
    features: Matrix  # Or, on a cluster, Blocks.
    labels: Array
    caveats: tuple[str, ...]
    candidates: int  # How many families of models a search chose among.


def gather_inputs(
    model: Any, data: Any, y: Any, label: str | None, index_base: int | None
) -> Inputs:
    if y is not None and label is not None:
        raise InputError("Give the labels as y, or name their column with label, but not both.")
    if y is None and (sparse.issparse(data) or isinstance(data, np.ndarray | list | tuple)):
        raise InputError("An array holds no labels. Give them as y.")
    front, last = steps_of(model)
    if front and (y is None or as_path(data)):
        raise InputError("A pipeline takes its rows from memory. Give X and y.")
    ours = last if isinstance(last, Model | Classifier) else _from_linear_model(last)
    classifier = parts_of(ours).classifier
    exponents = {trial.get("p") for trial in getattr(classifier, "path_", ())}
    candidates = _count_searched(model) * max(len(exponents), 1)
    if is_dask(data):
        if front or isinstance(ours, Model) or y is None:
            raise InputError(
                "On Dask input, the bounds take a classifier without preprocessing, its features "
                "and y. Transform the blocks first, or use a sample in memory."
            )
        blocks = labelled_blocks(data, y)
        blocks.map(partial(_check_block, classifier, None if ours is last else last))
        return Inputs(classifier, blocks, blocks.fetch("y"), _caveats(front, ours), candidates)
    data = transformed(front, data)
    if isinstance(ours, Model) or y is None or as_path(data):
        features, y = _read(ours, data, y, label, index_base)
    else:
        features = checked_features(classifier, data, reset=False)
    if len(labels := as_labels(y)) != features.shape[0]:
        rows = counted(features.shape[0], "row")
        raise InputError(f"X has {rows}, but y has {len(labels):,}. Give one label a row.")
    if ours is not last:
        _check_agreement(last, classifier, features)
    return Inputs(classifier, features, labels, _caveats(front, ours), candidates)


def _check_block(classifier: Classifier, foreign: Any, part: Part) -> None:
    with numbering(part):
        features = checked_features(classifier, part.X, reset=False)
    if foreign is not None:
        _check_agreement(foreign, classifier, features)


def _count_searched(model: Any) -> int:
    """How many of scikit-learn's searches' candidates differ in more than their strength."""
    model = deployed(model)
    if isinstance(model, Pipeline):
        return _count_searched(model[-1])
    if not hasattr(model, "best_estimator_"):
        return 1
    families = {
        repr([item for item in tried.items() if item[0].rpartition("__")[2] not in _STRENGTHS])
        for tried in getattr(model, "cv_results_", {}).get("params", [{}])
    }
    return len(families) * _count_searched(model.best_estimator_)


def _caveats(front: list[Any], model: Model | Classifier) -> tuple[str, ...]:
    parts, fitted = parts_of(model), []
    try:
        is_fixed = count_fixed(front) == len(front)
    except InputError:  # A fitted step that is no scaling.
        is_fixed = False
    if not (is_fixed and isinstance(parts.encoder, PlainEncoder)):
        fitted.append("The model's preprocessing was")
    kernel = parts.classifier
    if isinstance(kernel, KernelClassifier) and kernel.gamma is None and kernel.gamma_ is not None:
        fitted.append("The kernel's width was")
    return tuple(map(_FITTED_FEATURES.format, fitted))


def _read(
    model: Model | Classifier, data: Any, y: Any, label: str | None, index_base: int | None
) -> tuple[Matrix, Any]:
    parts = parts_for_data(model, data, index_base)
    unlabelled = ((batch, None) for batch in read_batches(data))
    labels: list[Any] = []
    blocks, n_dropped = [], 0
    for batch, found in labelled_batches(parts, data, label) if y is None else unlabelled:
        if len(batch):
            matrix, dropped = parts.encoder.encode(batch)
            blocks.append(matrix)
            labels.append(found)
            n_dropped += dropped
    if not blocks:
        raise InputError(f"{as_path(data) or 'The data'} has no rows.")
    warn_of_dropped(batch, n_dropped)
    features = sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)
    # The encoder has matched the columns' names, so only the numbers are left to check.
    features = checked_features(LinearClassifier(), features, reset=True)
    return features, np.concatenate(labels) if y is None else y


def _from_linear_model(model: Any) -> LinearClassifier:
    """The same scores. Two classes with one row of weights get half of it each."""
    kind = type(model).__name__
    try:
        weights = LinearForm.of(model).weights
    except InputError:
        raise InputError(
            "The bounds need a manyclass model, or a fitted linear classifier with one row of "
            f"coef_ for each class; this is a {kind}. For other scorers, use scorer_margin_bound."
        ) from None
    if isinstance(model, SVC | NuSVC) and len(model.classes_) > 2:
        raise InputError(
            f"{kind} predicts by votes between pairs of classes, which the bounds do not cover. "
            "Use a model such as LogisticRegression or LinearSVC."
        )
    is_logistic = kind.startswith("LogisticRegression") or getattr(model, "loss", "") == "log_loss"
    classifier = LinearClassifier(
        loss="logistic" if is_logistic else "crammer_singer", fit_intercept=bool(weights[-1].any())
    )
    classifier.coef_, classifier.intercept_ = weights[:-1].T, weights[-1]
    classifier.classes_, classifier.n_features_in_ = np.asarray(model.classes_), len(weights) - 1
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
    sizes = abs(probes) @ np.abs(classifier._weights) + np.abs(classifier.intercept_)
    if not picks_best(is_chosen, scores, sizes):
        raise InputError(
            f"This {type(foreign).__name__} does not predict the class with the highest score of "
            "coef_ and intercept_, so the bounds do not apply to it."
        )
