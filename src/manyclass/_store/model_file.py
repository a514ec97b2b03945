"""The parts of a model to a file, and back."""

import re
import warnings
from dataclasses import asdict, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._core.arrays import Array
from manyclass._core.csr import is_sparse
from manyclass._core.errors import InputError, ModelFileError
from manyclass._core.version import __version__
from manyclass._features.plain import PlainEncoder
from manyclass._prediction.hierarchy import Hierarchy
from manyclass._runtime.fit_info import CUSTOM_NORM, Compression, FitInfo, Scales, TrainingTargets
from manyclass._runtime.head import Head, KernelMap
from manyclass._runtime.parts import Parts
from manyclass._runtime.weights import Weights
from manyclass._store import schema
from manyclass._store.container import (
    MALFORMED,
    damaged,
    read_container,
    too_large,
    write_container,
)
from manyclass._store.matrices import packed, unpacked, with_narrow_indices
from manyclass._store.records import pack, unpack
from manyclass._store.updates import checked_updates

_OF_ONE_RUN = {"checkpoint": None, "resume": False}  # They speak of the trainer's machine.
_NEW_LOSSES = ("sparse_hinge", "auto")  # A reader of format 1 does not know them.
_OF_TREE = schema.HierarchyRecord.__struct_fields__


class Saved(NamedTuple):
    parts: Parts
    kind: Literal["model", "classifier", "certified"] = "model"  # What ``load`` returns.
    wrapper_parameters: dict[str, Any] | None = None  # Of a CertifiedClassifier.


def write_model(path: Path, saved: Saved) -> None:
    parts, arrays = saved.parts, dict[str, Array]()
    content: dict[str, Any] = {"written_by": __version__, "classifier": _classifier_record(parts)}
    statements = {"certificates": list(parts.certificates.values()), "evidence": parts.evidence}
    if saved.kind == "model":
        names = ("encoder", "label_column", "provenance", "training_groups")
        content["model"] = {name: getattr(parts, name) for name in names} | statements
    elif saved.kind == "certified":
        content["certified"] = statements | {"parameters": saved.wrapper_parameters}
    manifest = pack(content, arrays, "")
    try:  # A file that could not be loaded is not written.
        record = msgspec.convert(unpack(manifest["classifier"], arrays), schema.ClassifierRecord)
    except MALFORMED as error:
        raise InputError(f"A model file cannot hold this model: {error}.") from None
    if record.excess:
        raise InputError(f"A model file cannot hold this model: it has {record.excess}.")
    added = record.is_indexed, record.calibration, record.spline, record.targets, parts.info.updates
    needs_second = any(added) or bool(record.hierarchy) or record.parameters.loss in _NEW_LOSSES
    write_container(path, manifest, arrays, 2 if needs_second else 1)


def read_model(path: Path) -> Saved:
    manifest, arrays = read_container(path)
    try:
        return _saved(unpack(manifest, arrays), path)
    except ModelFileError:
        raise
    except MALFORMED as error:
        raise inconsistent(path, error) from None


def inconsistent(path: Path, error: Exception) -> ModelFileError:
    """A later release may add a loss or a parameter, and keep the format's version."""
    manifest = read_container(path)[0]
    writer = manifest.get("written_by") if isinstance(manifest, dict) else None
    if _release(str(writer)) > _release(__version__):
        return ModelFileError(
            f"{path} was written by manyclass {writer}, and holds something that manyclass "
            f"{__version__} does not know ({error}). Upgrade manyclass."
        )
    return damaged(path, f"its content is inconsistent ({error})")


def _release(version: str) -> tuple[int, ...]:
    found = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()


def _classifier_record(parts: Parts) -> dict[str, Any]:
    head, info, names = parts.head, parts.info, parts.feature_names
    known = info.parameters.keys() & set(schema.Parameters.__struct_fields__)
    parameters = {name: info.parameters[name] for name in sorted(known)}
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None  # A generator's state has moved on since the fit.
    if not isinstance(parameters["norm"], str):
        parameters["norm"] = CUSTOM_NORM
    compression = info.compression
    record = {
        "type": "kernel" if head.kernel_map else "linear",
        "parameters": parameters,
        "feature_names": None if names is None else np.array(names, object),
        "training_prints": info.fingerprints,
        "is_mapped": head.weights.has_column_map,
        "compression": compression and compression._asdict(),
        "select": info.search_rule,
        "was_interrupted": info.was_interrupted,
        "factors": tuple(
            packed(factor, compression.bits if compression else None)
            if compression or (is_sparse(factor) and not head.weights.is_indexed)
            else with_narrow_indices(factor)
            for factor in head.weights.stored
        ),
        "intercept": head.intercept,
        "classes": head.classes,
        "n_features_in": head.n_features,
        "temperature": head.temperature,
        **{
            key: getattr(info, key) for key in ("C", "path", "objective", "gap", "n_iter", "solver")
        },
    }
    added = {
        "is_indexed": head.weights.is_indexed,
        "calibration": head.calibration and asdict(head.calibration),
        "spline": head.spline and asdict(head.spline),
        "hierarchy": head.hierarchy and {name: getattr(head.hierarchy, name) for name in _OF_TREE},
        "scales": info.scales and tuple(info.scales),
        "targets": info.targets and info.targets._asdict(),
        "updates": info.updates and info.updates._asdict(),
    }
    record |= {name: value for name, value in added.items() if value}
    if head.is_multi_label:
        record["threshold"] = head.threshold
    if mapping := head.kernel_map:
        record |= {"kernel": mapping.kernel, "gamma": mapping.gamma}
        record |= {"landmarks": mapping.stored_landmarks, "approximation": mapping.approximation}
    return record


def _saved(content: Any, path: Path) -> Saved:
    manifest = msgspec.convert(content, schema.Manifest)
    record, model, certified = manifest.classifier, manifest.model, manifest.certified
    if record.excess:
        raise too_large(path, record.excess)
    names = None if record.feature_names is None else record.feature_names.tolist()
    encoder = model.encoder if model else PlainEncoder(record.n_features_in, names)
    parts = Parts(encoder, _head(record), _info(record, content["classifier"]))
    if statements := model or certified:
        parts = _with_statements(parts, statements, path)
    if model:
        if model.provenance:
            msgspec.convert(model.provenance, schema.Provenance)
        facts = ("label_column", "provenance", "training_groups")
        return Saved(replace(parts, **{name: getattr(model, name) for name in facts}))
    if certified and parts.certificates:
        return Saved(parts, "certified", certified.parameters)
    return Saved(parts, "classifier")


def _head(record: schema.ClassifierRecord) -> Head:
    factors = tuple(unpacked(each) if isinstance(each, dict) else each for each in record.factors)
    for matrix in (*factors, record.intercept):
        values: Any = matrix.data if is_sparse(matrix) else matrix
        if values.dtype not in (np.float32, np.float64) or not np.isfinite(values).all():
            raise ValueError("some weights are not finite numbers")
    if record.is_mapped and not _is_column_map(factors[0]):
        raise ValueError("the map from the features to the rows of weights is unsound")
    if record.is_indexed and not (is_sparse(factors[0]) and factors[0].has_canonical_format):
        raise ValueError("the indexed weights are not sparse, or are out of order")
    weights = Weights(factors, record.is_mapped, record.is_indexed)
    head = Head(
        weights,
        record.intercept,
        record.classes,
        record.temperature,
        calibration=record.calibration,
        spline=record.spline,
        threshold=record.threshold,
        hierarchy=Hierarchy(*msgspec.structs.astuple(tree)) if (tree := record.hierarchy) else None,
    )
    if record.type == "linear":
        return head
    if any(map(is_sparse, factors)):
        raise ValueError("a kernel's weights are sparse")
    assert record.kernel
    assert record.approximation
    mapping = KernelMap(record.kernel, record.landmarks, record.n_features_in, record.approximation)
    if not _are_landmarks(mapping):
        raise ValueError("the landmarks do not match the features")
    return replace(head, kernel_map=mapping)


def _are_landmarks(mapping: KernelMap) -> bool:
    found, n_features = mapping.stored_landmarks, mapping.n_features
    if mapping.kernel.function == "precomputed":
        are_whole = found.ndim == 1 and found.dtype.kind in "iu"
        return bool(are_whole and 0 <= found.min() <= found.max() < n_features)
    values = found.data if is_sparse(found) else found
    return found.shape[1:] == (n_features,) and bool(np.isfinite(values).all())


def _is_column_map(columns: Any) -> bool:
    if not is_sparse(columns) or np.diff(columns.indptr).max(initial=0) > 1:
        return False
    squares = np.bincount(columns.indices, columns.data.astype(np.float64) ** 2, columns.shape[1])
    return bool(np.allclose(squares, 1, rtol=0, atol=1e-6))


def _info(record: schema.ClassifierRecord, content: dict[str, Any]) -> FitInfo:
    """The parameters and the path come from ``content``, where whole numbers are still whole."""
    unset = dict.fromkeys(_OF_ONE_RUN) if record.parameters.k is None else _OF_ONE_RUN
    parameters = content["parameters"] | (unset if record.type == "linear" else {})
    compression = record.compression
    return FitInfo(
        parameters=dict(sorted(parameters.items())),
        solver=record.solver,
        objective=record.objective,
        gap=record.gap,
        n_iter=record.n_iter,
        C=record.C,
        path=content["path"],
        search_rule=record.select,
        fingerprints=record.training_prints,
        was_interrupted=record.was_interrupted,
        compression=Compression(compression.keep, compression.bits) if compression else None,
        scales=Scales(*record.scales) if record.scales else None,
        updates=checked_updates(content["updates"], record.n_features_in, len(record.classes))
        if "updates" in content
        else None,
        targets=TrainingTargets(*msgspec.structs.astuple(record.targets))
        if record.targets
        else None,
    )


def _with_statements(parts: Parts, statements: schema.Statements, path: Path) -> Parts:
    certificates, evidence = statements.certificates, statements.evidence
    records: list[Certificate | Evidence] = [*certificates, *([evidence] if evidence else [])]
    msgspec.convert([record.settings for record in records], list[schema.Settings])
    if records and {record.model_hash for record in records} != {parts.digest}:
        message = f"{path}: the model has been changed, so it has lost its certificate."
        warnings.warn(message, stacklevel=5)
        return parts
    by_top_k = {certificate.top_k: certificate for certificate in certificates}
    return replace(parts, certificates=by_top_k, evidence=evidence)
