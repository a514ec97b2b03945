"""Showing the package's log, which is silent unless someone asks for it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

COMPILER_LOG = "manyclass.jit"  # Says once why a first run is slow.


@contextmanager
def printed_log(verbose: int) -> Iterator[None]:
    """Print the package's log to standard error: stages at 1, and each iteration at 2."""
    if verbose <= 0:
        yield
        return
    with log_to(logging.StreamHandler(), logging.INFO if verbose == 1 else logging.DEBUG):
        yield


@contextmanager
def log_to(handler: logging.Handler, level: int) -> Iterator[None]:
    log = logging.getLogger("manyclass")
    old_level = log.level
    handler.setLevel(level)
    log.addHandler(handler)
    log.setLevel(min(level, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(old_level)
