"""Writing a file so that a failure leaves the older one whole."""

import os
import re
import secrets
import shutil
import socket
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from manyclass._core.descriptors import is_stream, is_writable, open_stream
from manyclass._core.errors import InputError
from manyclass._core.termination import on_termination

if sys.platform != "win32":
    import fcntl


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, a path that cannot be written or that holds an input."""
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a file.")
    if is_stream(path):
        if not is_writable(path):
            raise InputError(f"Cannot write {path}: it is not open to writing. Give another path.")
    elif not folder.is_dir():
        raise InputError(f"Cannot write {path}: the folder {folder} does not exist. Create it.")
    elif not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission to write in {folder}.")
    if path.is_file() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is also an input, and would be lost. Give another output path.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of ``path`` once it is complete and on disk."""
    check_output(path)
    if is_stream(path):
        with open_stream(path) as stream:
            yield stream
        return
    target = path.resolve()  # A symbolic link stays one.
    _remove_abandoned(target)
    try:
        with ExitStack() as stack:
            temporary, stream = _new_partial(target, stack)
            with stream:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _new_partial(target: Path, stack: ExitStack) -> tuple[Path, BinaryIO]:
    """It is locked until the stack closes, which is how others know that its writer lives."""
    while True:
        path = target.with_name(f".{target.name[:40]}.{_host()}.{secrets.token_hex(4)}.partial")
        remove = partial(path.unlink, missing_ok=True)
        stack.enter_context(on_termination(remove))
        stack.callback(remove)
        stream = stack.enter_context(path.open("xb"))
        if sys.platform != "win32":
            stack.callback(os.close, lock := os.dup(stream.fileno()))
            with suppress(OSError):  # Where nothing can be locked, nothing is removed either.
                fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():  # Else another writer came between the opening and the lock.
            return path, stream


def _remove_abandoned(target: Path) -> None:
    """This machine's partial files, and the target's. Not every shared disk shares its locks."""
    whose = rf"(.*\.{_host()}|{re.escape(target.name[:40])}(\.[0-9a-f]{{8}})?)"
    is_partial = re.compile(rf"\.{whose}\.[0-9a-f]{{8}}\.partial").fullmatch
    with suppress(OSError), os.scandir(target.parent) as entries:
        for entry in entries:
            if is_partial(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError):
                    _remove_unless_in_use(Path(entry))


def _remove_unless_in_use(path: Path) -> None:
    if sys.platform == "win32":
        # An open file cannot be removed, but a new one may be closed and about to be renamed.
        if path.stat().st_mtime < time.time() - 60:
            path.unlink()
    else:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
