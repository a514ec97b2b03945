"""Sparing the garbage collector the libraries' own objects, in a process that is all ours."""

import atexit
import gc
import sys
from traceback import walk_stack

_IMPORTER = "<frozen importlib._bootstrap>"


def skip_imported_objects() -> None:
    """They live to the end, and searching them for cycles takes a fifth of a short command.

    The collector still runs as usual on what the work itself makes.
    """
    gc.callbacks.append(_freeze_if_importing)
    atexit.register(gc.callbacks.remove, _freeze_if_importing)
    atexit.register(gc.freeze)


def _freeze_if_importing(phase: str, _: dict[str, int]) -> None:
    frames = walk_stack(sys._getframe())
    if phase == "stop" and any(frame.f_code.co_filename == _IMPORTER for frame, _ in frames):
        gc.freeze()
