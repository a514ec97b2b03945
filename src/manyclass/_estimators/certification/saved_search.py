"""A model file keeps a search's winner only, but a method that fits again ran the whole search."""

import copy
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from manyclass._estimators.base import Classifier
from manyclass._estimators.search import NormSearch
from manyclass._estimators.steps import steps_of


def search_settings(model: Any) -> dict[str, Any]:
    """What a certificate records of a search. The grid itself is in the winner's ``path_``."""
    last = steps_of(model, is_fitted=False)[1]
    if not isinstance(last, NormSearch):
        return {}
    return {"select": last.select, "risk_weight": float(last.risk_weight)}


def with_its_search(model: Any, settings: Mapping[str, Any]) -> Any:
    """The same fitted model, whose clone runs the search that a certificate's settings record."""
    if "select" not in settings:
        return model
    if hasattr(model, "steps"):
        (name, last), pipeline = model.steps[-1], copy.copy(model)
        pipeline.steps = [*model.steps[:-1], (name, with_its_search(last, settings))]
        return pipeline
    if not (isinstance(model, Classifier) and model.path_ and "radius" in model.path_[0]):
        return model
    p, radius = (list(dict.fromkeys(row[name] for row in model.path_)) for name in ("p", "radius"))
    rule = {name: settings[name] for name in ("select", "risk_weight") if name in settings}
    search = NormSearch(clone(model), p=p, radius=radius, **rule)
    search.best_estimator_ = model
    return search
