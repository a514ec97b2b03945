"""What scikit-learn's searches chose for a model. A bound on the same rows must pay for that."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from manyclass._estimators.steps import wrappers_of

_STRENGTHS = ("C", "alpha", "radius")  # These move only the radius, which is paid for anyway.


def count_families(model: Any) -> int:
    """How many of the searches' candidates differ in more than their strength."""

    def family(candidate: dict[str, Any]) -> str:
        return repr([item for item in candidate.items() if _own_name(item[0]) not in _STRENGTHS])

    return math.prod(len(set(map(family, tried))) for _, tried in _searches(model))


def searched_features(model: Any, also: Collection[str] = ()) -> list[str]:
    """The searched parameters that shape the features: a step's, or the classifier's ``also``."""
    found = set()
    for winner, tried in _searches(model):
        prefix = _prefix_of_last(winner)
        for name, value in (item for candidate in tried for item in candidate.items()):
            if f"{name}__" == prefix:  # A whole classifier, which may bring features of its own.
                shapes_features = isinstance(value, Pipeline) or bool(also)
            else:
                shapes_features = not name.startswith(prefix) or _own_name(name) in also
            if shapes_features:
                found.add(name)
    return sorted(found)


def _searches(model: Any) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    for wrapper in wrappers_of(model):
        if hasattr(wrapper, "best_estimator_"):
            yield wrapper.best_estimator_, getattr(wrapper, "cv_results_", {}).get("params", [{}])


def _prefix_of_last(model: Any) -> str:
    """How the names begin of the parameters that lie behind every preprocessing step."""
    prefix = path = ""
    for wrapper in wrappers_of(model)[:-1]:
        if isinstance(wrapper, Pipeline):
            prefix = path = f"{path}{wrapper.steps[-1][0]}__"
        else:
            path += "estimator__"
    return prefix


def _own_name(name: str) -> str:
    return name.rpartition("__")[2]
