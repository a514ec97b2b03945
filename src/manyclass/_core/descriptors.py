"""Paths such as /dev/stdout, which name something that is open already and must not be replaced."""

import os
import re
import sys
from pathlib import Path
from typing import BinaryIO

_DESCRIPTOR = re.compile(r"(?:/dev|(/proc/\d+)(?:/task/\d+)?)/fd/(\d+)")
_MOST_LINKS = 40  # As in Linux.


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a file descriptor, which may well lead to a regular file."""
    return (path.exists() and not path.is_file()) or _descriptor(path) is not None


def is_standard_output(path: Path) -> bool:
    try:
        return _descriptor(path) is not None and os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def is_writable(stream: Path) -> bool:
    if (number := _own_descriptor(stream)) is None or sys.platform == "win32":
        return os.access(stream, os.W_OK)
    import fcntl

    try:
        return fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
    except (OSError, OverflowError):
        return False


def open_stream(stream: Path) -> BinaryIO:
    """Opening a descriptor by its path would start a position of its own in the file."""
    if (number := _own_descriptor(stream)) is None:
        return stream.open("ab") if stream.is_file() else stream.open("wb")
    for printed in filter(None, (sys.__stdout__, sys.__stderr__)):
        printed.flush()
    return os.fdopen(os.dup(number), "wb")


def _own_descriptor(path: Path) -> int | None:
    found = _descriptor(path)
    return int(found[2]) if found and found[1] in (None, os.path.realpath("/proc/self")) else None


def _descriptor(path: Path) -> re.Match[str] | None:
    """Links are followed one at a time, since the last leads on to the open file itself."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if (found := _DESCRIPTOR.fullmatch(str(path))) or not path.is_symlink():
            return found
        path = path.parent / path.readlink()
    return None
