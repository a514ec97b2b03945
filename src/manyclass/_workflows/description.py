"""The facts about a model, as ``train --json`` and ``inspect --json`` print them."""

import math
from collections.abc import Mapping
from typing import Any

from manyclass._certificates.certificate import Certificate
from manyclass._core.wording import counted
from manyclass._estimators.base import Classifier
from manyclass._estimators.kernel import KernelClassifier
from manyclass._estimators.linear import LinearClassifier
from manyclass._estimators.model import Parts
from manyclass._prediction.factors import count_nonzero


def describe(parts: Parts) -> dict[str, Any]:
    classifier = parts.classifier
    factors = getattr(classifier, "_own_factors", classifier._factors)
    facts = {
        "label": parts.label_column,
        "n_classes": len(classifier.classes_),
        "n_features": classifier.n_features_in_,
        "features": parts.encoder.describe(),
        "kernel": _kernel(classifier) if isinstance(classifier, KernelClassifier) else None,
        "rank": factors[1].shape[0] if len(factors) == 2 else None,
        "sharing": _sharing(classifier),
        "compression": _compression(classifier),
        "about_weights": about_weights(classifier),
        "C": classifier.C_,
        "temperature": classifier.temperature_,
        "objective": classifier.objective_,
        "gap": classifier.gap_,
        "gap_scope": gap_scope(classifier).strip() or None,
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
        "select": getattr(classifier, "_search_rule", None),
        "provenance": parts.provenance or None,
        "classes": classifier.classes_.tolist(),
    }
    return {name: _plain(value) for name, value in facts.items()}


def about_weights(classifier: Classifier) -> list[str]:
    """How the weights differ from a full matrix of floats, in words."""
    found = []
    if sharing := _sharing(classifier):
        shared, dropped = sharing["shared_features"], sharing["dropped_features"]
        found.append(
            f"{counted(sharing['weight_rows'], 'row')} for "
            f"{counted(classifier.n_features_in_, 'feature')}: {sharing['own_features']:,} with "
            f"their own, {shared:,} sharing, {dropped:,} empty and dropped"
        )
    if compression := _compression(classifier):
        form = f"{compression['bits']}-bit whole numbers" if compression["bits"] else "floats"
        found.append(
            f"{compression['nonzero']:,} of {compression['weights']:,} not zero, as {form}"
        )
    return found


def gap_scope(classifier: Classifier) -> str:
    """The words that must follow the gap, if it is not that of the whole problem."""
    n_shared = getattr(classifier, "n_shared_features_", 0)
    is_restricted = n_shared and classifier.gap_ is not None
    return " among weights that share rows in this way" if is_restricted else ""


def _sharing(classifier: Classifier) -> dict[str, int] | None:
    if not (isinstance(classifier, LinearClassifier) and classifier._is_mapped):
        return None
    columns, n_shared = classifier._factors[0], classifier.n_shared_features_
    n_used = count_nonzero(columns)
    return {
        "weight_rows": columns.shape[1],
        "own_features": n_used - n_shared,
        "shared_features": n_shared,
        "dropped_features": columns.shape[0] - n_used,
    }


def _compression(classifier: Classifier) -> dict[str, Any] | None:
    if not (isinstance(classifier, LinearClassifier) and classifier._compression):
        return None
    return {
        **classifier._compression._asdict(),
        "weights": sum(math.prod(factor.shape) for factor in classifier._own_factors),
        "nonzero": sum(map(count_nonzero, classifier._own_factors)),
    }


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
