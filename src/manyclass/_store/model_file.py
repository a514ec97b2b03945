"""Saving and loading models."""

import os
import re
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError, ModelFileError
from manyclass._core.version import __version__
from manyclass._estimators.base import Classifier
from manyclass._estimators.certification.certifying import Certified
from manyclass._estimators.certified import CertifiedClassifier
from manyclass._estimators.compacting import checked_compression
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Model, Parts, parts_of
from manyclass._estimators.search import NormSearch
from manyclass._estimators.steps import parts_digest, require_own_scores
from manyclass._store import checks
from manyclass._store.container import damaged, read_container, too_large, write_container
from manyclass._store.matrices import packed, unpacked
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
# Attributes that only some classifiers have, by their names in the file; and what stands for none.
_OPTIONAL = {
    "feature_names": ("feature_names_in_", None),
    "training_prints": ("_training_prints", None),
    "is_mapped": ("_is_mapped", False),
    "compression": ("_compression", None),
    "select": ("_search_rule", None),
    "was_interrupted": ("_was_interrupted", None),
}
_OF_ONE_RUN = ("checkpoint", "resume")  # Parameters that speak of the trainer's machine.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(
    model: Model | Classifier | CertifiedClassifier | NormSearch, path: str | os.PathLike[str]
) -> None:
    """Write a model or a fitted classifier to exactly ``path``, without pickle.

    Of a search, the winner is written. An older file stays whole until the new one is complete.
    """
    parts = parts_of(model._best if isinstance(model, NormSearch) else model)
    require_own_scores(model)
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

    Raises :class:`ModelFileError` if the file is damaged, too large, or from a newer version.
    """
    manifest, arrays = read_container(Path(path))
    try:
        content = unpack(manifest, arrays)
        classifier = _classifier_from(content["classifier"], Path(path))
        if (record := content.get("model", content.get("certified"))) is None:
            return classifier
        certificates, evidence = record["certificates"], record["evidence"]
        checks.check_statements(certificates, evidence, len(classifier.classes_))
        front = [record["encoder"]] if "model" in content else []
        if front:
            checks.check_model(record, classifier.n_features_in_)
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
    except ModelFileError:
        raise
    except _MALFORMED as error:
        if writer := _later_writer(manifest):
            raise ModelFileError(
                f"{path} was written by manyclass {writer}, and holds something that manyclass "
                f"{__version__} does not know ({error}). Upgrade manyclass."
            ) from None
        raise damaged(Path(path), f"its content is inconsistent ({error})") from None


def _later_writer(manifest: Any) -> str | None:
    """A later release may add a loss or a parameter, and keep the format's version."""
    writer = manifest.get("written_by") if isinstance(manifest, dict) else None
    return writer if _release(str(writer)) > _release(__version__) else None


def _release(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()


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
    given = classifier.get_params(deep=False)
    parameters = {name: value for name, value in given.items() if name not in _OF_ONE_RUN}
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None  # A generator's state has moved on since the fit.
    if not isinstance(parameters["norm"], str):
        parameters["norm"] = checks.CUSTOM_NORM
    kind = "kernel" if isinstance(classifier, KernelClassifier) else "linear"
    record = {
        "type": kind,
        "parameters": parameters,
        **{key: getattr(classifier, name, absent) for key, (name, absent) in _OPTIONAL.items()},
        **{name.strip("_"): getattr(classifier, name) for name in _KINDS[kind][1]},
    }
    # A file that could not be loaded is not written.
    checks.check_kept_parameters(parameters, is_posed=record["objective"] is not None)
    if excess := checks.excess(record):
        raise InputError(f"A model file cannot hold this model: it has {excess}.")
    if compression := record["compression"]:
        record["compression"] = compression._asdict()
    record["factors"] = tuple(
        packed(factor, compression and compression.bits)
        if compression or sparse.issparse(factor)
        else factor
        for factor in record["factors"]
    )
    return record


def _classifier_from(record: dict[str, Any], path: Path) -> Classifier:
    kind, fitted = _KINDS[record["type"]]
    unset = dict.fromkeys(_OF_ONE_RUN) if record["objective"] is None else {}
    classifier = kind(**(unset | record["parameters"]))
    checks.check_record(record)
    if excess := checks.excess(record):
        raise too_large(path, excess)
    record["factors"] = tuple(unpacked(f) if isinstance(f, dict) else f for f in record["factors"])
    if record["compression"] is not None:
        record["compression"] = checked_compression(**record["compression"])
    for name in fitted:
        setattr(classifier, name, record[name.strip("_")])
    for key, (name, absent) in _OPTIONAL.items():
        if record[key] is not absent:
            setattr(classifier, name, record[key])
    checks.check_weights(classifier)
    return classifier
