"""A data file's bytes, out of whatever compression they are in."""

import bz2
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import Any

from manyclass._core.errors import InputError
from manyclass._core.memory import format_bytes
from manyclass._core.wording import counted, listed, quoted
from manyclass._readers import limits
from manyclass._readers.data_file import DataFile

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
# What zipfile and the decompressors raise on damaged or encrypted content.
DAMAGE = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_MOST_LAYERS = 3
_READ_AHEAD = 2**18  # More than any decompressor takes in before it gives something out.


@contextmanager
def open_bytes(file: DataFile, *, seekable: bool = False) -> Iterator[Any]:
    """A buffered stream of the content. Workbooks and .npz files stay the archives they are."""
    with ExitStack() as stack:
        stream = _unwrapped(_open_raw(file, stack), file, stack)
        yield _seekable(stream, stack) if seekable else stream


def refuse_bomb(file: DataFile) -> None:
    """Skim the file for as long as it unpacks too well, so that no row of a bomb is ever kept."""
    with ExitStack() as stack:
        raw, n_bytes = _open_raw(file, stack), 0
        stream = _unwrapped(raw, file, stack)
        while raw.tell() <= n_bytes / limits.UNPACKED_RATIO + _READ_AHEAD:
            if not (part := stream.read(2**16)):
                break
            n_bytes += len(part)


@contextmanager
def reporting_damage(file: DataFile, *errors: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE + errors as error:
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{file} is damaged or cut short ({reason}). Copy or save it again."
        ) from None


def open_archive(stream: Any, file: DataFile) -> zipfile.ZipFile:
    with reporting_damage(file):
        archive = zipfile.ZipFile(stream)
    _check_unpacked_size(file, sum(member.file_size for member in archive.infolist()))
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{file} needs a password. Unpack it first.")
    return archive


def archive_format(archive: zipfile.ZipFile) -> str | None:
    names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "xlsx"
    return "npz" if names and all(name.endswith(".npy") for name in names) else None


def _open_raw(file: DataFile, stack: ExitStack) -> Any:
    try:
        if not (path := file._local).is_file():
            reason = "it is not a regular file" if path.exists() else "there is no such file"
            raise InputError(f"Cannot read {file}: {reason}. Give the path of a data file.")
        return stack.enter_context(path.open("rb"))
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or error}.") from None


def _unwrapped(stream: Any, file: DataFile, stack: ExitStack) -> Any:
    for _ in range(_MOST_LAYERS + 1):
        head = stream.peek(8)
        if opener := next((o for magic, o in _OPENERS.items() if head.startswith(magic)), None):
            inner = opener(stream)
        elif head.startswith(ZIP_MAGIC):
            stream = _seekable(stream, stack)
            archive = stack.enter_context(open_archive(stream, file))
            if archive_format(archive):
                stream.seek(0)
                return stream
            with reporting_damage(file):
                inner = archive.open(_chosen_member(archive, file))
        else:
            return stream
        stream = io.BufferedReader(_Metered(stack.enter_context(inner), file))
    raise InputError(f"{file} is compressed more than {_MOST_LAYERS} times over. Unpack it first.")


def _chosen_member(archive: zipfile.ZipFile, file: DataFile) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/")
        and not name.startswith("__MACOSX/")
        and not PurePosixPath(name).name.startswith(".")
    ]
    if {"mimetype", "[Content_Types].xml"} & set(names):
        raise InputError(f"{file} is an office document, but no xlsx. Save it as xlsx or CSV.")
    chosen = [name for name in names if file.member in (None, name, PurePosixPath(name).name)]
    if len(chosen) == 1:
        return chosen[0]
    if not names:
        raise InputError(f"{file} is an empty archive.")
    wanted = "" if file.member is None else f", and {quoted(file.member)} is not just one of them"
    raise InputError(
        f"{file} holds {counted(len(names), 'file')} ({listed(names)}){wanted}. "
        "Name one with --member (DataFile's member= in Python), or unpack it and give the folder."
    )


def _seekable(stream: Any, stack: ExitStack) -> Any:
    if stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _check_unpacked_size(file: DataFile, n_bytes: int) -> None:
    if n_bytes > limits.UNPACKED_BYTES and n_bytes > limits.UNPACKED_RATIO * _size(file):
        raise InputError(
            f"{file} unpacks to more than {format_bytes(limits.UNPACKED_BYTES)} and more than "
            f"{limits.UNPACKED_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it first."
        )


def _size(file: DataFile) -> int:
    return file._local.stat().st_size


class _Metered(io.RawIOBase):
    """A decompressor's output, held to the limit, and with its errors in our words."""

    def __init__(self, inner: Any, file: DataFile) -> None:
        self._inner, self._file, self._n_bytes = inner, file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reporting_damage(self._file):
            count = self._inner.readinto(buffer)
        self._n_bytes += count
        _check_unpacked_size(self._file, self._n_bytes)
        return count
