"""The number of threads that BLAS may use."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def blas_threads(count: int) -> AbstractContextManager[Any]:
    return _pools().limit(limits=count, user_api="blas")


@cache
def _pools() -> Any:
    """Finding the libraries takes as long as a small fit, so it is done once."""
    return ThreadpoolController()
