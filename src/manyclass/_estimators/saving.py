"""Estimators as a model file holds them."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from manyclass._certify.certifying import Certified
from manyclass._estimators.adapters import parts_of
from manyclass._estimators.base import Classifier
from manyclass._estimators.building import classifier_from
from manyclass._estimators.certified import CertifiedClassifier, carrying_certificate
from manyclass._estimators.foreign import ForeignModel
from manyclass._estimators.search import NormSearch
from manyclass._estimators.steps import require_own_scores
from manyclass._runtime.fit_info import CUSTOM_NORM, UNSTATED, FitInfo
from manyclass._store.model_file import Saved
from manyclass._training.parameters import check_parameters


def as_saved(model: Any) -> Saved:
    if isinstance(model, NormSearch):
        check_is_fitted(model)
    parts = parts_of(model.best_estimator_ if isinstance(model, NormSearch) else model)
    require_own_scores(model)  # Of a search too.
    _check_stated(parts.info)
    if not (isinstance(model, CertifiedClassifier) and parts.certificates):
        return Saved(parts, "classifier")
    parameters = model.get_params(deep=False)
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None
    is_frozen = isinstance(parameters.pop("estimator"), FrozenEstimator)
    return Saved(parts, "certified", {"is_frozen": is_frozen, **parameters})


def as_estimator(saved: Saved) -> Classifier | CertifiedClassifier:
    parts = saved.parts
    _check_stated(parts.info)
    classifier = classifier_from(parts.fitted, parts.feature_names)
    if saved.wrapper_parameters is None:
        return classifier
    parameters = dict(saved.wrapper_parameters)
    template = FrozenEstimator(classifier) if parameters.pop("is_frozen") else clone(classifier)
    certificate = next(iter(parts.certificates.values()))
    certified = Certified(ForeignModel(classifier), certificate, parts.evidence)
    return carrying_certificate(CertifiedClassifier(template, **parameters), certified)


def _check_stated(info: FitInfo) -> None:
    """An imported or compressed model has no values for its parameters."""
    unstated: Mapping[str, Any] = {"loss": UNSTATED, "norm": UNSTATED}
    for name, value in info.parameters.items():
        word = value if isinstance(value, str) else ""
        is_unset = info.objective is None and (value is None or word == unstated.get(name))
        if not (is_unset or (name == "norm" and word == CUSTOM_NORM)):
            check_parameters({name: value})
