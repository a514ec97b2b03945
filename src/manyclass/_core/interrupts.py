"""Ctrl-C as a request to stop at the next point where the model is whole."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_log = logging.getLogger("manyclass.fit")


@dataclass
class Interrupt:
    has_come: bool = False


_watched: ContextVar[Interrupt | None] = ContextVar("interrupt", default=None)


def is_interrupted() -> bool:
    return (interrupt := _watched.get()) is not None and interrupt.has_come


@contextmanager
def deferring_interrupt() -> Iterator[Interrupt]:
    """Note the first Ctrl-C, and let a second one raise. A program's own handler stays in place."""
    interrupt = Interrupt()
    is_main = threading.current_thread() is threading.main_thread()
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if _watched.get() is not None or not (is_main and is_usual):
        yield _watched.get() or interrupt
        return

    def note(*_: object) -> None:
        if interrupt.has_come:
            raise KeyboardInterrupt
        interrupt.has_come = True
        _log.warning("Stopping after this iteration. Press Ctrl-C again to give up the model.")

    with _watching(interrupt):
        signal.signal(signal.SIGINT, note)
        try:
            yield interrupt
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def never_deferring() -> Iterator[None]:
    """For work that is worthless if one of its fits is cut short: Ctrl-C raises at once."""
    with _watching(Interrupt()):
        yield


@contextmanager
def _watching(interrupt: Interrupt) -> Iterator[None]:
    token = _watched.set(interrupt)
    try:
        yield
    finally:
        _watched.reset(token)
