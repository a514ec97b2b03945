"""Writing a file so that a failure leaves the older one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from manyclass._core.errors import InputError


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, a path that cannot be written or that holds an input."""
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a file.")
    if _is_device(path):
        return
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: the folder {folder} does not exist. Create it.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission to write in {folder}.")
    if path.exists() and any(other and other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also an input, and would be lost. Give another output path.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of ``path`` once it is complete and on disk."""
    check_output(path)
    if _is_device(path):
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()  # A symbolic link stays one.
    temporary = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        with temporary.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, which must be written to and not replaced."""
    return path.exists() and not path.is_file()
