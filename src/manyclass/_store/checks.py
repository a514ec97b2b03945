"""What a model file's content must be like. A valid checksum says nothing of that.

Each check raises ValueError, or whatever else a value of the wrong type leads to.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._certificates.certificate import Certificate, ClassBound
from manyclass._certificates.evidence import Evidence
from manyclass._estimators.base import Classifier
from manyclass._estimators.column_map import is_column_map
from manyclass._estimators.compacting import UNSTATED
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.parameters import check_parameters
from manyclass._features.kernels import KERNELS, Kernel
from manyclass._features.kinds import Roles
from manyclass._readers import limits
from manyclass._selection.grid import RULES

# A norm of the user's own is code. Predictions do not need it, so only this word is kept.
CUSTOM_NORM = "custom"

_Test = Callable[[Any], Any]


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**63)


def _is_positive(value: Any) -> bool:
    return _is_number(value) and 0 < value < math.inf


def _is_share(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_prints(value: Any) -> bool:
    return _is_vector(value) and value.dtype == np.uint64 and len(value) > 0


def _is_vector(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1


def _or_none(test: _Test) -> _Test:
    return lambda value: value is None or test(value)


def _each(test: _Test) -> _Test:
    return lambda values: isinstance(values, list | tuple) and all(map(test, values))


def _named(test: _Test) -> _Test:
    return lambda v: isinstance(v, dict) and all(_is_text(k) and test(v[k]) for k in v)


def _are_classes(classes: Any) -> bool:
    if not _is_vector(classes):
        return False
    labels = classes.tolist()
    return len(set(labels)) == len(labels) > 1 and all(v is not None and v == v for v in labels)


def _is_path(path: Any) -> bool:
    """Steps over C, or the cells of a search, of which one was chosen."""
    if not _each(_named(lambda value: _is_number(value) or type(value) is bool))(path):
        return False
    if not path or any(step.keys() != path[0].keys() for step in path):
        return not path
    if "C" in path[0]:
        return all(_is_positive(step["C"]) for step in path)
    are_cells = all(_is_positive(step["radius"]) and step["p"] >= 1 for step in path)
    return are_cells and sum(step["chosen"] is True for step in path) == 1


def _is_kernel(kernel: Any) -> bool:
    if not (isinstance(kernel, Kernel) and kernel.function in KERNELS):
        return False
    has_gamma = _is_positive(kernel.gamma) or kernel.function not in ("rbf", "poly")
    return has_gamma and _is_count(kernel.degree) and _is_number(kernel.coef0)


_CLASSIFIER: dict[str, _Test] = {
    "classes": _are_classes,
    "n_features_in": lambda value: _is_count(value) and value > 0,
    "feature_names": _or_none(lambda names: _is_vector(names) and all(map(_is_text, names))),
    "training_prints": _or_none(_is_prints),
    "factors": lambda factors: isinstance(factors, tuple) and 1 <= len(factors) <= 3,
    "intercept": _is_vector,
    "temperature": _or_none(_is_positive),
    "C": _or_none(_is_positive),
    "path": _is_path,
    "solver": _is_text,
    "is_mapped": lambda value: type(value) is bool,
    "was_interrupted": _or_none(lambda value: type(value) is bool),
    "select": _or_none(lambda rule: rule in RULES),
}
_SOLVED: dict[str, _Test] = {
    "objective": lambda value: _is_number(value) and value >= 0,
    "gap": lambda value: _is_number(value) and value >= 0,
    "n_iter": _is_count,
    "compression": lambda value: value is None,
}
_UNSOLVED: dict[str, _Test] = dict.fromkeys(("gap", "n_iter", "C"), lambda value: value is None)
_KERNEL: dict[str, _Test] = {
    "kernel": _is_kernel,
    "gamma": _or_none(_is_positive),
    "approximation": lambda value: value in ("exact", "nystroem"),
    "objective": _is_number,
}
_PROVENANCE: dict[str, _Test] = {
    "file": _or_none(_is_text),
    "sha256": _or_none(_is_text),
    "format": _is_text,
    "rows": _is_count,
    "training_rows": _is_count,
    "versions": _named(_is_text),
    "groups": _or_none(_is_text),
    "roles": lambda roles: (
        _named(_each(lambda v: _is_text(v) or _is_count(v)))(roles) and Roles(**roles)
    ),
}
_SETTINGS: dict[str, _Test] = {
    "random_state": lambda seed: type(seed) is int and seed >= 0,
    "holdout": _is_positive,
    "abstain": _is_share,
    "candidates": lambda count: _is_count(count) and count > 0,
    "methods": _each(_is_text),
    "select": lambda rule: rule in RULES,
    "risk_weight": _is_number,
}
_STATEMENT: dict[str, _Test] = {
    "unit": lambda unit: unit in ("row", "group"),
    "settings": lambda v: isinstance(v, dict) and all(_SETTINGS.get(k, _is_plain)(v[k]) for k in v),
    "assumptions": _each(_is_text),
    "model_hash": _is_text,
    "data_hash": _is_text,
}
_CERTIFICATE: dict[str, _Test] = _STATEMENT | {
    "upper": _is_share,
    "delta": lambda delta: _is_share(delta) and 0 < delta < 1,
    **dict.fromkeys(("top_k", "rows", "errors", "unseen_rows"), _is_count),
    "terms": _named(_is_number),
    "delta_spent": _named(_is_share),
    "per_class": _each(lambda bound: isinstance(bound, ClassBound) and _is_share(bound.upper)),
    "threshold": _or_none(_is_share),
    "answered": _or_none(_is_share),
}


def check_record(record: Mapping[str, Any]) -> None:
    """A classifier's fields, and that its matrices fit together, before any is unpacked."""
    _require(record, _CLASSIFIER, "the classifier's")
    _require(record, _UNSOLVED if record["objective"] is None else _SOLVED, "the classifier's")
    check_kept_parameters(record["parameters"], is_posed=record["objective"] is not None)
    n_inputs, names = record["n_features_in"], record["feature_names"]
    if names is not None and len(names) != n_inputs:
        raise ValueError("the features' names do not match the weights")
    if record["type"] == "kernel":
        _require(record, _KERNEL, "the kernel's")
        n_inputs = record["landmarks"].shape[0]
    shapes = list(map(shape_of, record["factors"]))
    chain = [(0, n_inputs), *shapes, (len(record["classes"]), 0)]
    are_shapes = all(len(shape) == 2 and all(map(_is_count, shape)) for shape in shapes)
    if not are_shapes or any(a[1] != b[0] or not b[0] for a, b in pairwise(chain)):
        raise ValueError("the weights do not match the features and the classes")
    if len(shapes) - record["is_mapped"] not in (1, 2):
        raise ValueError("the weights have the wrong number of factors")
    if len(record["intercept"]) != len(record["classes"]):
        raise ValueError("the intercept does not match the classes")


def shape_of(factor: Any) -> Sequence[int]:
    return factor["shape"] if isinstance(factor, dict) else factor.shape


def excess(record: Mapping[str, Any]) -> str | None:
    """Which limit a classifier is past, in words. A column map holds no weights."""
    shapes = map(shape_of, record["factors"][record["is_mapped"] :])
    for count, noun, limit in (
        (len(record["classes"]), "classes", limits.MOST_CLASSES),
        (record["n_features_in"], "features", limits.LARGEST_INDEX + 1),
        (sum(map(math.prod, shapes)), "weights", limits.MOST_WEIGHTS),
    ):
        if count > limit:
            return f"{count:,} {noun}, and the limit is {limit:,}"
    return None


def check_kept_parameters(parameters: Mapping[str, Any], *, is_posed: bool) -> None:
    """An imported or compressed model has no values for its parameters."""
    for name, value in parameters.items():
        is_word = isinstance(value, str)
        is_unset = not is_posed and (value is None or (is_word and value == UNSTATED))
        if not (is_unset or (name == "norm" and is_word and value == CUSTOM_NORM)):
            check_parameters({name: value})
        if type(value) is int and name != "random_state":
            float(value)  # It overflows here, and not when it is printed.


def check_weights(classifier: Classifier) -> None:
    for matrix in (*classifier._factors, classifier.intercept_):
        values: Any = matrix.data if sparse.issparse(matrix) else matrix
        if values.dtype not in (np.float32, np.float64) or not np.isfinite(values).all():
            raise ValueError("some weights are not finite numbers")
    if isinstance(classifier, KernelClassifier):
        if any(map(sparse.issparse, classifier._factors)):
            raise ValueError("a kernel's weights are sparse")
        # Scoring one empty row tries the landmarks against the features.
        next(classifier._score_blocks(sparse.csr_matrix((1, classifier.n_features_in_)), str))
    elif classifier._is_mapped and not is_column_map(classifier._factors[0]):
        raise ValueError("the map from the features to the rows of weights is unsound")


def check_model(record: Mapping[str, Any], n_features: int) -> None:
    tests = {"label_column": _or_none(_is_text), "training_groups": _or_none(_is_prints)}
    _require(record, tests | {"provenance": lambda value: isinstance(value, dict)}, "the model's")
    if record["provenance"]:
        _require(record["provenance"], _PROVENANCE, "the provenance's")
    if "validation" in record["provenance"]:
        _require(record["provenance"]["validation"], {"rows": _is_count}, "the validation rows'")
    if not record["encoder"].describe() or record["encoder"].n_features != n_features:
        raise ValueError("the preprocessing does not match the weights")


def check_statements(certificates: Any, evidence: Any, n_classes: int) -> None:
    if not _each(lambda each: isinstance(each, Certificate))(certificates):
        raise ValueError("the certificates are malformed")
    for certificate in certificates:
        _require(vars(certificate), _CERTIFICATE, "a certificate's")
    if evidence is None:
        return
    if not isinstance(evidence, Evidence):
        raise ValueError("the record of the held-out rows is malformed")
    _require(vars(evidence), _STATEMENT, "the held-out rows'")
    if not -1 <= evidence.codes.min() <= evidence.codes.max() < n_classes:
        raise ValueError("the held-out rows do not match the classes")
    scores = [evidence.places, evidence.confidences, *evidence.nonconformity.values()]
    if not all(_is_vector(each) and not np.isnan(each).any() for each in scores):
        raise ValueError("the scores of the held-out rows are not numbers")


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _require(record: Mapping[str, Any], tests: Mapping[str, _Test], whose: str) -> None:
    for name, test in tests.items():
        if not test(record[name]):
            raise ValueError(f"{whose} field {name!r} has the wrong type or value")
