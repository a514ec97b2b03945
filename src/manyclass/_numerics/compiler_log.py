"""Telling why a run has to compile."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numba

from manyclass._core.logs import COMPILER_LOG


@cache
def say_once(message: str) -> None:
    logging.getLogger(COMPILER_LOG).info(message)


@contextmanager
def doing_without_cache() -> Iterator[None]:
    """The kernel cache rests on private parts of Numba, which any release may change."""
    try:
        yield
    except Exception:
        logging.getLogger(COMPILER_LOG).debug("The kernel cache failed.", exc_info=True)
        say_once(
            f"The kernel cache does not work with Numba {numba.__version__}, so each run compiles "
            "afresh. The results are the same. Upgrade manyclass, or install an older Numba."
        )
