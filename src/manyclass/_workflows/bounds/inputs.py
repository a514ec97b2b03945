"""From any supported model and its data to its head and fit, the features and the labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from manyclass._certificates.multi_label_predictions import as_tuples
from manyclass._certify.examples import as_rows, stacked, take
from manyclass._certify.kernel_form import has_fitted_kernel
from manyclass._cluster.blocks import Part
from manyclass._core.arrays import Array, Matrix, is_dask
from manyclass._core.errors import InputError
from manyclass._core.wording import counted
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.base import Classifier
from manyclass._estimators.linear_weights import (
    NotLinearError,
    count_fixed,
    linear_weights,
    on_probes,
    picks_best,
)
from manyclass._estimators.search_choices import count_families
from manyclass._estimators.steps import (
    has_hidden_rule,
    predicts_by_own_scores,
    steps_of,
    transformed,
)
from manyclass._exchange.imported import imported_fit
from manyclass._features.plain import PlainEncoder
from manyclass._prediction.labels import as_labels
from manyclass._readers.sources import as_path, read_batches
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Head
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts
from manyclass._training.inputs import checked_features
from manyclass._training.options import FitOptions
from manyclass._training.shards.on_cluster import labelled_blocks, numbering
from manyclass._workflows.labelled import check_one_source, encoded, labelled_batches

_FITTED_FEATURES = (
    "{} fitted on the training rows, and the theorems need features that are fixed in advance. "
    "If these are those rows, the figures are the theorems' formulas, and no guarantee."
)
_GROUPS = (
    "The model was trained on rows in groups, and the theorems need independent rows. If these "
    "come in groups too, the figures are the theorems' formulas, and no guarantee."
)
_SEVERAL_LABELS = (
    "An error here is a row that has labels, none of which is ranked first. A row without labels "
    "is never one, although its first tag is wrong."
)
_PROBES = 200


@dataclass(frozen=True)
class Inputs:
    fitted: Fitted
    reader: Any  # It checks the columns of a cluster's blocks.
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
    if isinstance(last, Classifier) and has_hidden_rule(model):
        raise _other_rule(model)
    parts = parts_of(last) if isinstance(last, Model | Classifier) else _from_linear_model(last)
    fitted, caveats = parts.fitted, _caveats(front, parts)
    exponents = {trial.get("p") for trial in fitted.info.path}
    candidates = count_families(model) * max(len(exponents), 1)
    foreign = None if isinstance(last, Model) or predicts_by_own_scores(model) else model
    if is_dask(data):
        if fitted.head.is_multi_label:
            raise InputError("With several labels a row, the bounds take rows in memory.")
        if front or isinstance(last, Model) or y is None:
            raise InputError(
                "On Dask input, the bounds take a classifier without preprocessing, its features "
                "and y. Transform the blocks first, or use a sample in memory."
            )
        blocks = labelled_blocks(data, y)
        blocks.map(partial(_check_block, last, fitted.head, foreign))
        return Inputs(fitted, last, blocks, blocks.fetch("y"), caveats, candidates)
    given, data = data, transformed(front, data)
    if isinstance(last, Model) or y is None or as_path(data):
        features, y = _read(parts.numbered_for(data, index_base), data, y, label)
    else:
        features = checked_features(last, data, reset=False)
    labels = as_tuples(y, fitted.head.classes) if fitted.head.is_multi_label else as_labels(y)
    if len(labels) != features.shape[0]:
        rows = counted(features.shape[0], "row")
        raise InputError(f"X has {rows}, but y has {len(labels):,}. Give one label a row.")
    if foreign is not None:
        _check_agreement(foreign, as_rows(given) if front else features, fitted.head, features)
    return Inputs(fitted, last, features, labels, caveats, candidates)


def _check_block(reader: Any, head: Head, foreign: Any, part: Part) -> None:
    with numbering(part):
        features = checked_features(reader, part.X, reset=False)
    if foreign is not None:
        _check_agreement(foreign, features, head, features)


def _caveats(front: list[Any], parts: Parts) -> tuple[str, ...]:
    fitted = []
    try:
        is_fixed = count_fixed(front) == len(front)
    except InputError:  # A fitted step that is no scaling.
        is_fixed = False
    if not (is_fixed and isinstance(parts.encoder, PlainEncoder)):
        fitted.append("The model's preprocessing was")
    if has_fitted_kernel(parts.fitted):
        fitted.append("The kernel or its width was")
    has_groups = parts.provenance.get("groups") is not None
    more = [_GROUPS] * has_groups + [_SEVERAL_LABELS] * parts.head.is_multi_label
    return (*map(_FITTED_FEATURES.format, fitted), *more)


def _read(parts: Parts, data: Any, y: Any, label: str | None) -> tuple[Matrix, Any]:
    unlabelled = ((batch, None) for batch in read_batches(data))
    batches = labelled_batches(parts, data, label) if y is None else unlabelled
    if not (found := [block[:2] for block in encoded(parts, batches)]):
        raise InputError(f"{as_path(data) or 'The data'} has no rows.")
    blocks, labels = zip(*found, strict=True)
    # The encoder has matched the columns' names, so only the numbers are left to check.
    features = checked_features(BaseEstimator(), stacked(blocks), reset=True)
    return features, np.concatenate(labels) if y is None else y


def _from_linear_model(model: Any) -> Parts:
    """The same scores, with the loss that is nearest to the model's own."""
    kind = type(model).__name__
    try:
        weights = linear_weights(model).astype(np.float64)
    except NotLinearError as error:
        raise InputError(
            f"{error} The bounds need a manyclass model, or a fitted linear classifier such as "
            "LogisticRegression or LinearSVC. For other scorers, use scorer_margin_bound."
        ) from None
    head, info = imported_fit(
        weights, np.asarray(model.classes_), origin=kind, has_probabilities=False
    )
    is_logistic = kind.startswith("LogisticRegression") or getattr(model, "loss", "") == "log_loss"
    posed = FitOptions(loss="logistic" if is_logistic else "crammer_singer", fit_intercept=False)
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    encoder = PlainEncoder(head.n_features, names)
    return Parts(encoder, head, replace(info, parameters=posed.parameters))


def _check_agreement(foreign: Any, rows: Any, head: Head, features: Matrix) -> None:
    """Bounds on the weights say nothing of a model that predicts by another rule."""
    some = np.arange(0, features.shape[0], -(-features.shape[0] // _PROBES))
    predicted, probes = on_probes(foreign, "predict", take(rows, some)), features[some]
    if head.kernel_map:
        probes = head.kernel_map.values()(probes)
    weights = np.vstack([head.weights.dense(), head.intercept])
    if has_hidden_rule(foreign) or not picks_best(predicted, head.classes, probes, weights):
        raise _other_rule(foreign)


def _other_rule(model: Any) -> InputError:
    return InputError(
        f"This {type(model).__name__} does not predict the class with the highest score of "
        "coef_ and intercept_, or has a predict of its own, so the bounds do not apply to it."
    )
