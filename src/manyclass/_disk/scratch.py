"""Temporary folders of raw arrays, which go when their owner does."""

import errno
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from manyclass._core.arrays import Array
from manyclass._core.errors import InputError
from manyclass._core.memory import format_bytes
from manyclass._core.temporary import TemporaryFolder

_REMEDY = "Free some space, or name another folder with --scratch (or the variable TMPDIR)"

_chosen: ContextVar[Path | None] = ContextVar("scratch", default=None)


@contextmanager
def scratch_in(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    if folder is not None:
        try:  # Only a trial tells: os.access knows nothing of Windows' access lists.
            TemporaryFolder(Path(folder)).close()
        except OSError as error:
            raise InputError(
                f"The scratch folder {folder} does not exist, or cannot be written to "
                f"({error.strerror}). Create it, or name another with --scratch."
            ) from None
    token = _chosen.set(_chosen.get() if folder is None else Path(folder).resolve())
    try:
        yield
    finally:
        _chosen.reset(token)


class Scratch(TemporaryFolder):
    def __init__(self) -> None:
        parent = _chosen.get() or _usual_parent()
        with _reporting_faults(parent):
            super().__init__(parent)

    def require_room(self, n_bytes: float) -> None:
        if n_bytes > (free := shutil.disk_usage(self.path).free):
            raise OSError(
                errno.ENOSPC,
                f"Working from disk takes at least {format_bytes(n_bytes)} in {self.path.parent}, "
                f"and {format_bytes(free)} is free. {_REMEDY}.",
            )


def append(path: Path, array: Array) -> None:
    """Every byte is written, so a full disk is an error here and no crash of a later mapping."""
    with _reporting_faults(path.parent), path.open("ab") as stream:
        stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def mapped(path: Path, dtype: Any, *, is_writable: bool = False) -> Array:
    """A plain, flat array on the file's pages. They are unmapped with its last view."""
    with path.open("r+b" if is_writable else "rb") as stream:
        if not os.fstat(stream.fileno()).st_size:
            return np.zeros(0, dtype)
        access = mmap.ACCESS_WRITE if is_writable else mmap.ACCESS_READ
        return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=access), dtype)


@contextmanager
def _reporting_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot write scratch files in {folder}: {error.strerror}. {_REMEDY}."
        raise OSError(error.errno, message) from None


def _usual_parent() -> Path:
    """Some systems keep /tmp in memory, which is just what is short."""
    usual = Path(tempfile.gettempdir())
    if usual == Path("/tmp") and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        mounts = {(part.mountpoint, part.fstype) for part in psutil.disk_partitions(all=True)}
        if ("/tmp", "tmpfs") in mounts:
            return Path("/var/tmp")
    return usual
