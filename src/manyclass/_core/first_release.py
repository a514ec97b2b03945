"""Fitting as version 0.1.0 did, since only such a fit can verify some of its certificates."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_ON = ContextVar("fits_as_first_release", default=False)


@contextmanager
def fitting_as_first_release() -> Iterator[None]:
    token = _IS_ON.set(True)
    try:
        yield
    finally:
        _IS_ON.reset(token)


def fits_as_first_release() -> bool:
    return _IS_ON.get()
