"""A digest of all the source that a kernel's machine code can depend on."""

import hashlib
import re
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PACKAGE = Path(__file__).parents[1]

_STARTED = time.time()
# Every import in the package is absolute, which a test checks. Parsing would slow each start.
_IMPORT = re.compile(rb"(?:from|import) manyclass\b([\w.]*)(?: import (\([^)]*\)|.*))?")


class _Source(NamedTuple):
    digest: bytes
    imports: frozenset[Path]
    is_new: bool  # Written while this process ran, so it may not be what was imported.


def source_key(function: Any) -> str | None:
    """Of the function's file, the package's files that it imports at any depth, and its closure.

    None where that would not describe the code in memory, so that nothing may be cached.
    """
    try:
        sources = _reached_from(Path(function.__code__.co_filename))
    except OSError:  # Typed at a prompt, or shipped without its source.
        return None
    cells = [_described(cell.cell_contents) for cell in function.__closure__ or ()]
    if None in cells or any(source.is_new for source in sources):
        return None
    described = [function.__code__.co_firstlineno, cells, sorted(s.digest for s in sources)]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _described(value: Any) -> str | None:
    """A value that a kernel closes over, and so has compiled in."""
    if isinstance(value, tuple):
        parts = list(map(_described, value))
        return None if None in parts else repr(parts)
    function = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if hasattr(function, "__code__"):
        return source_key(function)
    if isinstance(value, np.ndarray):
        return repr([value.dtype, value.shape, value.tobytes()])
    return None if " at 0x" in (text := repr(value)) else text


def _reached_from(path: Path) -> list[_Source]:
    found: dict[Path, _Source] = {}
    waiting = {path}
    while waiting:
        path = waiting.pop()
        found[path] = _read(path)
        waiting |= found[path].imports - found.keys()
    return list(found.values())


@cache
def _read(path: Path) -> _Source:
    text = path.read_bytes()
    is_new = _STARTED < path.stat().st_mtime <= time.time()
    return _Source(hashlib.sha256(text).digest(), frozenset(_imported_files(text)), is_new)


def _imported_files(text: bytes) -> Iterator[Path]:
    for module, names in _IMPORT.findall(text):
        place = PACKAGE.joinpath(*module.decode().split("."))
        if not place.is_dir():
            files = [place.with_suffix(".py")]
        else:  # The names may be modules, packages, or the package's own.
            words = [word.decode() for word in re.findall(rb"\w+", names)]
            files = [place / f"{word}{end}.py" for word in words for end in ("", "/__init__")]
            files.append(place / "__init__.py")
        yield from filter(Path.is_file, files)
