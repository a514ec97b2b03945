"""Machine code on disk: one file for each kernel, source, signature and processor.

Numba's own cache misses edits to helpers in other files. It also finds its files through a shared
index, so two processes that compile at once can leave one's code under the other's signature or
processor. Here a file's name says all that went into it.
"""

import hashlib
import os
import pickle
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, config, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from manyclass._core.atomic import replacing
from manyclass._numerics.compiler_log import doing_without_cache, say_once
from manyclass._numerics.source_keys import PACKAGE

_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")
_STALE_AFTER = 7 * 86_400  # Seconds. Until then, another version may be sharing the folder.
_CHECKSUM_BYTES = 32


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Any, source_key: str) -> None:
        name = f"{function.__module__}.{function.__name__}"
        self._kernel, self._source_key = name.removeprefix("manyclass."), source_key

    def load_overload(self, *arguments: Any, **options: Any) -> Any:
        with doing_without_cache():
            return self._load(*arguments, **options)
        return None

    def save_overload(self, *arguments: Any, **options: Any) -> None:
        with doing_without_cache():
            self._save(*arguments, **options)

    def _load(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in folders():
            if content := _checked_content(folder / name):
                # Numba would now import all that it can compile, which takes most of a second.
                if b"NRT_" in content:
                    rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(content))
        say_once("First run: compiling for this machine. Later runs start faster.")
        return None

    def _save(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses that hold in this process only.
            return
        name = self._file_name(signature, compiled.codegen)
        content = serialize.dumps(compiled._reduce())
        for folder in folders(to_write=True):
            with suppress(OSError, ValueError):
                folder.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as stream:
                    stream.write(hashlib.sha256(content).digest() + content)
                self._remove_stale(folder)
                return
        say_once("No folder can keep the compiled code. Set NUMBA_CACHE_DIR to one that can.")

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = [module.__version__ for module in (numba, llvmlite, np)]
        python = [sys.implementation.cache_tag, getattr(sys, "abiflags", "")]
        settings = [str(getattr(config, name, None)) for name in _SETTINGS]
        # The tuple names the system, the processor, and each of its instruction sets.
        variant = repr([signature, codegen.magic_tuple(), versions, python, settings])
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return f"{self._kernel}-{self._source_key}-{digest}.bin"

    def _remove_stale(self, folder: Path) -> None:
        for path in folder.glob(f"{self._kernel}-*.bin"):
            with suppress(OSError):
                is_old = path.stat().st_mtime < time.time() - _STALE_AFTER
                if is_old and self._source_key not in path.name:
                    path.unlink()


def folders(to_write: bool = False) -> Iterator[Path]:
    """In order of preference. One that is read-only still serves what it holds."""
    if config.CACHE_DIR:
        yield (chosen := Path(config.CACHE_DIR, "manyclass"))
        with suppress(OSError):
            chosen.mkdir(parents=True, exist_ok=True)
        if os.access(chosen, os.W_OK):
            return
    yield PACKAGE / "__pycache__" / "kernels"
    with suppress(RuntimeError):  # There is no home.
        if (of_user := platformdirs.user_cache_path("manyclass", appauthor=False)).is_absolute():
            yield of_user
    if last_resort := _private_folder(to_write):
        yield last_resort


def _private_folder(create: bool) -> Path | None:
    """For a user with no home. Its files get run, so it must be one that no one else can write."""
    with suppress(OSError, AttributeError):  # Windows has no user numbers, and always a home.
        folder = Path(tempfile.gettempdir(), f"manyclass-kernels-{os.getuid()}")
        if create:
            folder.mkdir(0o700, exist_ok=True)
        status = folder.lstat()
        is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
        if is_ours and not status.st_mode & 0o077:
            return folder
    return None


def _checked_content(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None
