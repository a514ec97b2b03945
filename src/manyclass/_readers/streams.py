"""Opening a data file as text, whatever its compression."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from manyclass._core.errors import InputError

_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, a spreadsheet or a NumPy archive",
    b"PAR1": "a Parquet file",
    b"\x93NUMPY": "a NumPy array",
}


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[TextIO]:
    """UTF-8, or UTF-16 with its byte-order mark. Line ends of every kind become line feeds."""
    if not path.is_file():
        reason = "it is not a regular file" if path.exists() else "there is no such file"
        raise InputError(f"Cannot read {path}: {reason}. Give the path of a CSV or LIBSVM file.")
    try:
        with path.open("rb") as raw:
            head = raw.read(8)
        opener = next((o for magic, o in _OPENERS.items() if head.startswith(magic)), open)
        with opener(path, "rb") as plain:
            head = plain.read(8)
        for magic, what in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise InputError(f"{path} is {what}. Save the data as CSV or LIBSVM text.")
        is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if is_utf16 else "utf-8-sig"
        with opener(path, "rt", encoding=encoding, errors=errors) as stream:
            yield stream
    except UnicodeError:
        raise InputError(
            f"{path}{_undecodable_line(path) if errors == 'strict' else ''}: "
            "this is not UTF-8 text. Save the file as UTF-8."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _undecodable_line(path: Path) -> str:
    with open_text(path, errors="replace") as stream:
        return next((f", line {n}" for n, line in enumerate(stream, 1) if "\ufffd" in line), "")
