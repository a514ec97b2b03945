"""From estimators to the parts of a model, and back."""

from dataclasses import replace
from typing import Any

from manyclass._estimators.base import Classifier, fitted_of
from manyclass._estimators.certified import CertifiedClassifier, held_out_evidence
from manyclass._estimators.steps import require_own_scores, steps_of
from manyclass._features.plain import PlainEncoder
from manyclass._runtime.model import Model
from manyclass._runtime.parts import Parts


def parts_of(model: object) -> Parts:
    """The parts of a model, or of a bare classifier, which takes numbers as they are.

    Parts answer by their scores, so a ``predict`` of the user's own is refused.
    """
    if not isinstance(model, Model | Classifier | CertifiedClassifier):
        raise TypeError(f"Expected a manyclass Model or classifier, not {type(model).__name__}.")
    require_own_scores(model)
    if isinstance(model, Model):
        return model._parts
    if isinstance(model, CertifiedClassifier):
        certificate, (front, last) = model.certificate_, steps_of(model)
        return replace(
            parts_of(model.estimator_ if front else last),
            certificates={certificate.top_k: certificate} if certificate else {},
            evidence=held_out_evidence(model) if certificate else None,
        )
    head, info = fitted_of(model)
    names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
    return Parts(PlainEncoder(head.n_features, names), head, info)


def parts_for_data(model: object, data: Any, index_base: int | None) -> Parts:
    return parts_of(model).numbered_for(data, index_base)
