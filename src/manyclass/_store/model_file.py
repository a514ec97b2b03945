"""Saving and loading models."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.version import __version__
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, Parts, parts_of
from manyclass._estimators.parameters import check_parameters
from manyclass._store.container import damaged, read_container, write_container
from manyclass._store.records import pack, unpack

# Stored under these names, and set on the estimator with a trailing underscore.
_FITTED = ("classes", "C", "temperature", "objective", "gap", "n_iter", "solver", "path")


def save(model: Model | LinearClassifier, path: str | os.PathLike[str]) -> None:
    """Write a model or a fitted classifier to exactly ``path``, without pickle.

    An older file there stays whole until the new one is complete.
    """
    parts = parts_of(model)
    content = {"written_by": __version__, "classifier": _classifier_record(parts.classifier)}
    if isinstance(model, Model):
        content["model"] = {
            "encoder": parts.encoder,
            "label_column": parts.label_column,
            "certificates": list(parts.certificates.values()),
            "provenance": parts.provenance,
        }
    arrays: dict[str, Array] = {}
    write_container(Path(path), pack(content, arrays, ""), arrays)


def load(path: str | os.PathLike[str]) -> Model | LinearClassifier:
    """Read what :func:`save` or ``manyclass train`` wrote, as the same kind of object.

    Raises :class:`ModelFileError` if the file is damaged, or comes from a newer version.
    """
    manifest, arrays = read_container(Path(path))
    try:
        content = unpack(manifest, arrays)
        classifier = _classifier_from(content["classifier"])
        if (record := content.get("model")) is None:
            return classifier
        certificates = {certificate.top_k: certificate for certificate in record["certificates"]}
        if record["encoder"].n_features != classifier.n_features_in_:
            raise ValueError("the preprocessing does not match the weights")
        fields = (record["encoder"], record["label_column"], certificates, record["provenance"])
        return Model(Parts(classifier, *fields))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged(Path(path), f"its content is inconsistent ({error})") from None


def _classifier_record(classifier: LinearClassifier) -> dict[str, Any]:
    parameters = classifier.get_params()
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None  # A generator's state has moved on since the fit.
    check_parameters(parameters)
    return {
        "type": "linear",
        "parameters": parameters,
        "weights": classifier.coef_.T,
        "intercept": classifier.intercept_,
        "feature_names": getattr(classifier, "feature_names_in_", None),
        **{name: getattr(classifier, f"{name}_") for name in _FITTED},
    }


def _classifier_from(record: dict[str, Any]) -> LinearClassifier:
    classifier = {"linear": LinearClassifier}[record["type"]](**record["parameters"])
    check_parameters(classifier.get_params())
    for name in _FITTED:
        setattr(classifier, f"{name}_", record[name])
    weights, intercept = record["weights"], record["intercept"]
    if not weights.shape[1:] == intercept.shape == classifier.classes_.shape:
        raise ValueError("the weights do not match the classes")
    if not (np.isfinite(weights).all() and np.isfinite(intercept).all()):
        raise ValueError("some weights are not finite")
    if not (weights.dtype.kind == "f" and classifier.temperature_ > 0):
        raise ValueError("the weights or the temperature are of the wrong kind")
    classifier.coef_, classifier.intercept_ = weights.T, intercept
    classifier.n_features_in_ = len(weights)
    if record["feature_names"] is not None:
        classifier.feature_names_in_ = record["feature_names"]
    return classifier
