"""Cleaning up when SIGTERM or SIGHUP ends the process, which Python does not unwind for."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_actions: list[tuple[int, Callable[[], object]]] = []  # Each with the process that it is for.


@contextmanager
def on_termination(action: Callable[[], object]) -> Iterator[None]:
    """A signal that the program handles or ignores is left to it."""
    _actions.append(entry := (os.getpid(), action))
    try:
        _replace_handlers(signal.SIG_DFL, _terminate)
        yield
    finally:
        _actions.remove(entry)
        if not _actions:
            _replace_handlers(_terminate, signal.SIG_DFL)


def _replace_handlers(old: object, new: Callable[..., None] | signal.Handlers) -> None:
    with suppress(ValueError):  # Only the main thread may.
        for number in _SIGNALS:
            if signal.getsignal(number) is old:
                signal.signal(number, new)


def _terminate(number: int, _: object) -> None:
    for owner, action in _actions[::-1]:
        if owner == os.getpid():  # A forked child must leave its parent's files.
            with suppress(Exception):
                action()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # A container's first process is immune to the default action.
