"""Methods that only some objects have."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


class _Conditional:
    def __init__(self, method: Any, check: Callable[[Any], Any]) -> None:
        self._method, self._check = method, check
        update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and not self._check(instance):
            name = type(instance).__name__
            raise AttributeError(f"This {name!r} has no attribute {self._method.__name__!r}")
        return self._method.__get__(instance, owner)


def available_if(check: Callable[[Any], Any]) -> Callable[[_Method], _Method]:
    """As scikit-learn's decorator, which a model cannot wait for. ``check`` may raise its own."""
    return cast(Any, partial(_Conditional, check=check))
