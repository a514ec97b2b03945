"""Saving and loading models."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.arrays import Array
from manyclass._core.version import __version__
from manyclass._estimators.base import Classifier
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, Parts, parts_of
from manyclass._store.container import damaged, read_container, write_container
from manyclass._store.records import pack, unpack

# Fitted attributes. The file names them without their outer underscores.
_SHARED = (
    "_factors",
    "intercept_",
    "classes_",
    "n_features_in_",
    "temperature_",
    "C_",
    "path_",
    "objective_",
    "gap_",
    "n_iter_",
    "solver_",
)
_KINDS: dict[str, tuple[type[Classifier], tuple[str, ...]]] = {
    "linear": (LinearClassifier, _SHARED),
    "kernel": (KernelClassifier, (*_SHARED, "_kernel", "gamma_", "landmarks_", "approximation_")),
}
# A norm of the user's own is code. Predictions do not need it, so only this word is kept.
_CUSTOM_NORM = "custom"


def save(model: Model | Classifier, path: str | os.PathLike[str]) -> None:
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


def load(path: str | os.PathLike[str]) -> Model | Classifier:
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


def _classifier_record(classifier: Classifier) -> dict[str, Any]:
    parameters = classifier.get_params(deep=False)
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None  # A generator's state has moved on since the fit.
    if not isinstance(parameters["norm"], str):
        parameters["norm"] = _CUSTOM_NORM
    kind = "kernel" if isinstance(classifier, KernelClassifier) else "linear"
    return {
        "type": kind,
        "parameters": parameters,
        "feature_names": getattr(classifier, "feature_names_in_", None),
        **{name.strip("_"): getattr(classifier, name) for name in _KINDS[kind][1]},
    }


def _classifier_from(record: dict[str, Any]) -> Classifier:
    kind, fitted = _KINDS[record["type"]]
    classifier = kind(**record["parameters"])
    for name in fitted:
        setattr(classifier, name, record[name.strip("_")])
    if record["feature_names"] is not None:
        classifier.feature_names_in_ = record["feature_names"]
    arrays = (*classifier._factors, classifier.intercept_)
    if not all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays):
        raise ValueError("some weights are not finite numbers")
    if not (classifier.temperature_ is None or classifier.temperature_ > 0):
        raise ValueError("the temperature is not positive")
    # Scoring one empty row tries every shape against every other.
    empty_row = sparse.csr_matrix((1, classifier.n_features_in_))
    if next(classifier._score_blocks(empty_row, str)).shape[1:] != classifier.classes_.shape:
        raise ValueError("the weights do not match the classes")
    return classifier
