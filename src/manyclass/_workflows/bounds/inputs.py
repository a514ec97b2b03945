"""From any supported model and its data to a classifier of ours, its features and the labels."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._cluster.blocks import Part
from manyclass._core.arrays import Array, Matrix
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.adapters import parts_for_data, parts_of
from manyclass._estimators.base import Classifier, fitted_of
from manyclass._estimators.building import classifier_from
from manyclass._estimators.certification.kernel_form import has_fitted_width
from manyclass._estimators.certification.linear_form import count_fixed
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.linear_weights import (
    NotLinearError,
    linear_weights,
    on_probes,
    picks_best,
)
from manyclass._estimators.search_choices import count_families
from manyclass._estimators.steps import (
    as_rows,
    has_hidden_rule,
    predicts_by_own_scores,
    steps_of,
    take,
    transformed,
)
from manyclass._exchange.imported import imported_classifier
from manyclass._features.plain import PlainEncoder
from manyclass._prediction.labels import as_labels
from manyclass._readers.sources import as_path, read_batches
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.model import Model
from manyclass._runtime.parts import warn_of_dropped
from manyclass._training.inputs import checked_features
from manyclass._training.shards.cluster_shards import numbering
from manyclass._training.shards.on_cluster import is_dask, labelled_blocks
from manyclass._workflows.labelled import check_one_source, labelled_batches

_FITTED_FEATURES = (
    "{} fitted on the training rows, and the theorems need features that are fixed in advance. "
    "If these are those rows, the figures are the theorems' formulas, and no guarantee."
)
_GROUPS = (
    "The model was trained on rows in groups, and the theorems need independent rows. If these "
    "come in groups too, the figures are the theorems' formulas, and no guarantee."
)
_PROBES = 200


@dataclass(frozen=True)
class Inputs:
    fitted: Fitted
    reader: Classifier  # It checks the columns of a cluster's blocks.
    features: Matrix  # Or, on a cluster, Blocks.
    labels: Array
    caveats: tuple[str, ...]
    candidates: int  # How many families of models a search chose among.


def gather_inputs(
    model: Any, data: Any, y: Any, label: str | None, index_base: int | None
) -> Inputs:
    check_one_source(y, label)
    if y is None and (sparse.issparse(data) or isinstance(data, np.ndarray | list | tuple)):
        raise InputError("An array holds no labels. Give them as y.")
    front, last = steps_of(model)
    if front and (y is None or as_path(data)):
        raise InputError("A pipeline takes its rows from memory. Give X and y.")
    ours = last if isinstance(last, Model | Classifier) else _from_linear_model(last)
    parts = parts_of(ours)
    fitted, classifier = parts.fitted, classifier_from(parts.fitted, parts.feature_names)
    exponents = {trial.get("p") for trial in fitted.info.path}
    candidates = count_families(model) * max(len(exponents), 1)
    foreign = None if isinstance(last, Model) or predicts_by_own_scores(model) else model
    if is_dask(data):
        if front or isinstance(ours, Model) or y is None:
            raise InputError(
                "On Dask input, the bounds take a classifier without preprocessing, its features "
                "and y. Transform the blocks first, or use a sample in memory."
            )
        blocks = labelled_blocks(data, y)
        blocks.map(partial(_check_block, classifier, foreign))
        return Inputs(
            fitted, classifier, blocks, blocks.fetch("y"), _caveats(front, ours), candidates
        )
    given, data = data, transformed(front, data)
    if isinstance(ours, Model) or y is None or as_path(data):
        features, y = _read(ours, data, y, label, index_base)
    else:
        features = checked_features(classifier, data, reset=False)
    if len(labels := as_labels(y)) != features.shape[0]:
        rows = counted(features.shape[0], "row")
        raise InputError(f"X has {rows}, but y has {len(labels):,}. Give one label a row.")
    if foreign is not None:
        _check_agreement(foreign, as_rows(given) if front else features, classifier, features)
    return Inputs(fitted, classifier, features, labels, _caveats(front, ours), candidates)


def _check_block(classifier: Classifier, foreign: Any, part: Part) -> None:
    with numbering(part):
        features = checked_features(classifier, part.X, reset=False)
    if foreign is not None:
        _check_agreement(foreign, features, classifier, features)


def _caveats(front: list[Any], model: Model | Classifier) -> tuple[str, ...]:
    parts, fitted = parts_of(model), []
    try:
        is_fixed = count_fixed(front) == len(front)
    except InputError:  # A fitted step that is no scaling.
        is_fixed = False
    if not (is_fixed and isinstance(parts.encoder, PlainEncoder)):
        fitted.append("The model's preprocessing was")
    if has_fitted_width(parts.fitted):
        fitted.append("The kernel's width was")
    has_groups = parts.provenance.get("groups") is not None
    return (*map(_FITTED_FEATURES.format, fitted), *[_GROUPS] * has_groups)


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
    """The same scores, with the loss that is nearest to the model's own."""
    kind = type(model).__name__
    try:
        weights = linear_weights(model).astype(np.float64)
    except NotLinearError as error:
        raise InputError(
            f"{error} The bounds need a manyclass model, or a fitted linear classifier such as "
            "LogisticRegression or LinearSVC. For other scorers, use scorer_margin_bound."
        ) from None
    names = getattr(model, "feature_names_in_", None)
    classifier = imported_classifier(
        weights, np.asarray(model.classes_), origin=kind, has_probabilities=False, names=names
    )
    is_logistic = kind.startswith("LogisticRegression") or getattr(model, "loss", "") == "log_loss"
    posed = LinearClassifier(loss="logistic" if is_logistic else "crammer_singer")
    return classifier.set_params(**posed.get_params() | {"fit_intercept": False})


def _check_agreement(foreign: Any, rows: Any, classifier: Classifier, features: Matrix) -> None:
    """Bounds on the weights say nothing of a model that predicts by another rule."""
    some = np.arange(0, features.shape[0], -(-features.shape[0] // _PROBES))
    predicted, probes = on_probes(foreign, "predict", take(rows, some)), features[some]
    if (head := fitted_of(classifier).head).kernel_map:
        probes = head.kernel_map.values()(probes)
    weights = np.vstack([head.weights.dense(), head.intercept])
    if has_hidden_rule(foreign) or not picks_best(predicted, head.classes, probes, weights):
        raise InputError(
            f"This {type(foreign).__name__} does not predict the class with the highest score of "
            "coef_ and intercept_, or has a predict of its own, so the bounds do not apply to it."
        )
