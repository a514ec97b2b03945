"""Temporary folders that go with their owner, however it ends."""

import os
import secrets
import shutil
import tempfile
import weakref
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from manyclass._core.termination import on_termination

_PREFIX = "manyclass-scratch-"


class TemporaryFolder:
    """Only its owner can read it. One that a killed process left is removed by the next."""

    def __init__(self, parent: Path | None = None) -> None:
        parent = parent or Path(tempfile.gettempdir())
        for other in parent.glob(f"{_PREFIX}*"):
            _remove_if_abandoned(other)
        self.path = parent / f"{_PREFIX}{secrets.token_hex(8)}"
        remove = partial(shutil.rmtree, self.path, ignore_errors=True)
        with ExitStack() as stack:
            stack.enter_context(on_termination(remove))
            self.path.mkdir(0o700)  # On Windows, mkdtemp retries a refusal for hours.
            stack.callback(remove)
            try:
                stack.enter_context(_lock(self.path))
            except (OSError, NotImplementedError):  # With no lock, no one else will remove it.
                (self.path / "lock").unlink(missing_ok=True)
            (self.path / "claimed").touch()
            self.close = weakref.finalize(self, _close, stack.pop_all(), os.getpid())


def _lock(folder: Path) -> Any:
    from filelock import FileLock  # It is slow to import.

    return FileLock(folder / "lock", timeout=0, thread_local=False)


def _remove_if_abandoned(folder: Path) -> None:
    """An owner takes the lock before it adds a second file, and holds it to the end."""
    with suppress(OSError, NotImplementedError):
        if not folder.is_symlink() and {path.name for path in folder.iterdir()} > {"lock"}:
            with _lock(folder):  # Windows removes no open file, so the lock is let go first.
                pass
            shutil.rmtree(folder)


def _close(stack: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's files.
        stack.close()
