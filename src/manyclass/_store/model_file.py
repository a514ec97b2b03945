"""Saving and loading models."""

import os
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from manyclass._core.arrays import Array
from manyclass._core.version import __version__
from manyclass._estimators.base import Classifier
from manyclass._estimators.certified import CertifiedClassifier
from manyclass._estimators.certifying import Certified
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, Parts, parts_of
from manyclass._estimators.steps import parts_digest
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
_MODEL_PARTS = ("encoder", "label_column", "provenance", "training_groups")
# A norm of the user's own is code. Predictions do not need it, so only this word is kept.
_CUSTOM_NORM = "custom"


def save(model: Model | Classifier | CertifiedClassifier, path: str | os.PathLike[str]) -> None:
    """Write a model or a fitted classifier to exactly ``path``, without pickle.

    An older file there stays whole until the new one is complete.
    """
    parts = parts_of(model)
    content: dict[str, Any] = {
        "written_by": __version__,
        "classifier": _classifier_record(parts.classifier),
    }
    statements = {"certificates": list(parts.certificates.values()), "evidence": parts.evidence}
    if isinstance(model, Model):
        content["model"] = {name: getattr(parts, name) for name in _MODEL_PARTS} | statements
    elif isinstance(model, CertifiedClassifier) and parts.certificates:
        content["certified"] = statements | {"parameters": _wrapper_parameters(model)}
    arrays: dict[str, Array] = {}
    write_container(Path(path), pack(content, arrays, ""), arrays)


def load(path: str | os.PathLike[str]) -> Model | Classifier | CertifiedClassifier:
    """Read what :func:`save` or ``manyclass train`` wrote, as the same kind of object.

    Raises :class:`ModelFileError` if the file is damaged, or comes from a newer version.
    """
    manifest, arrays = read_container(Path(path))
    try:
        content = unpack(manifest, arrays)
        classifier = _classifier_from(content["classifier"])
        if (record := content.get("model", content.get("certified"))) is None:
            return classifier
        certificates, evidence = record["certificates"], record["evidence"]
        n_classes = len(classifier.classes_)
        front = [record["encoder"]] if "model" in content else []
        if front and front[0].n_features != classifier.n_features_in_:
            raise ValueError("the preprocessing does not match the weights")
        if evidence and not -1 <= evidence.codes.min() <= evidence.codes.max() < n_classes:
            raise ValueError("the held-out rows do not match the classes")
        hashes = {statement.model_hash for statement in [*certificates, evidence] if statement}
        if hashes and hashes != {parts_digest(front, classifier)}:
            message = f"{path}: the model has been changed, so it has lost its certificate."
            warnings.warn(message, stacklevel=2)
            certificates, evidence = [], None
        if not front:
            return _wrapped(classifier, record, evidence) if certificates else classifier
        fields = {name: record[name] for name in _MODEL_PARTS}
        by_top_k = {certificate.top_k: certificate for certificate in certificates}
        return Model(Parts(classifier, certificates=by_top_k, evidence=evidence, **fields))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged(Path(path), f"its content is inconsistent ({error})") from None


def _wrapper_parameters(model: CertifiedClassifier) -> dict[str, Any]:
    parameters = model.get_params(deep=False)
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None
    return {"is_frozen": isinstance(parameters.pop("estimator"), FrozenEstimator), **parameters}


def _wrapped(classifier: Classifier, record: dict[str, Any], evidence: Any) -> CertifiedClassifier:
    parameters = dict(record["parameters"])
    template = FrozenEstimator(classifier) if parameters.pop("is_frozen") else clone(classifier)
    certified = Certified(classifier, record["certificates"][0], evidence)
    return CertifiedClassifier(template, **parameters)._adopt(certified)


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
        "training_prints": getattr(classifier, "_training_prints", None),
        **{name.strip("_"): getattr(classifier, name) for name in _KINDS[kind][1]},
    }


def _classifier_from(record: dict[str, Any]) -> Classifier:
    kind, fitted = _KINDS[record["type"]]
    classifier = kind(**record["parameters"])
    for name in fitted:
        setattr(classifier, name, record[name.strip("_")])
    if record["feature_names"] is not None:
        classifier.feature_names_in_ = record["feature_names"]
    if (prints := record["training_prints"]) is not None:
        if prints.dtype != np.uint64 or prints.ndim != 1 or not len(prints):
            raise ValueError("the training rows' fingerprints are malformed")
        classifier._training_prints = prints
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
