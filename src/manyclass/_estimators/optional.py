"""Methods that only some estimators have."""

from collections.abc import Callable
from typing import Any, TypeVar

from sklearn.utils import metaestimators

_Method = TypeVar("_Method", bound=Callable[..., Any])


def available_if(check: Callable[[Any], Any]) -> Callable[[_Method], _Method]:
    """scikit-learn's decorator has no types, and would hide the method's from a user's checker."""
    return metaestimators.available_if(check)
