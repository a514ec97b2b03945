"""The facts about a model, as ``train --json`` and ``inspect --json`` print them."""

import math
from collections.abc import Mapping
from typing import Any

from manyclass._certificates.certificate import Certificate
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.model import Parts


def describe(parts: Parts) -> dict[str, Any]:
    classifier = parts.classifier
    facts = {
        "label": parts.label_column,
        "n_classes": len(classifier.classes_),
        "n_features": classifier.n_features_in_,
        "features": parts.encoder.describe(),
        "kernel": _kernel(classifier) if isinstance(classifier, KernelClassifier) else None,
        "rank": len(classifier._factors[1]) if len(classifier._factors) == 2 else None,
        "C": classifier.C_,
        "temperature": classifier.temperature_,
        "objective": classifier.objective_,
        "gap": classifier.gap_,
        "n_iter": classifier.n_iter_,
        "solver": classifier.solver_,
        "certificate": _statement(parts.certificates.get(1)),
        "top5_certificate": _statement(parts.certificates.get(5)),
        "other_certificates": [
            _statement(c) for k, c in parts.certificates.items() if k not in (1, 5)
        ],
        "has_label_sets": parts.evidence is not None,
        "parameters": classifier.get_params(deep=False),
        "path": classifier.path_,
        "provenance": parts.provenance or None,
        "classes": classifier.classes_.tolist(),
    }
    return {name: _plain(value) for name, value in facts.items()}


def _kernel(classifier: KernelClassifier) -> dict[str, Any]:
    return {
        "name": classifier.kernel,
        "gamma": classifier.gamma_,
        "approximation": classifier.approximation_,
        "n_landmarks": classifier.landmarks_.shape[0],
    }


def _statement(certificate: Certificate | None) -> dict[str, Any] | None:
    return certificate.to_dict() if certificate else None


def _plain(value: Any) -> Any:
    """What strict JSON can hold. It has no infinity, so that becomes the string "inf"."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    return value if value is None or isinstance(value, str | int) or is_finite_float else str(value)
