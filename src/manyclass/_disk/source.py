"""One partition of shards, whose rows and solver's state stay in files between visits."""

import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from manyclass._core.arrays import Array
from manyclass._data.base import Partition, Shard
from manyclass._disk.scratch import Scratch, append, mapped
from manyclass._disk.spool import Loader

_T = TypeVar("_T")

_TOO_SMALL_FOR_A_FILE = 32  # Bytes: less than a row of a padded matrix, which must be aligned.


@dataclass(frozen=True)
class DiskSource:
    """A :class:`Source`."""

    loaders: list[Loader]
    scratch: Scratch
    rows_in_memory: int
    room_per_row: float

    n_partitions = 1

    def new_store(self) -> "_Store":
        return _Store(self.scratch)

    def run(self, job: Callable[[Partition], _T], store: Any = None) -> list[_T]:
        def load(number: int) -> Shard:
            kept = {} if store is None else store.kept(number)
            return Shard(self.loaders[number](), number, kept)

        return [job([partial(load, number) for number in range(len(self.loaders))])]


class _Saved(NamedTuple):
    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class _Store:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch  # It goes with its last user.
        self.folder = Path(tempfile.mkdtemp(dir=scratch.path))
        self.entries: dict[int, dict[str, _Saved | Array]] = defaultdict(dict)
        self.n_written = 0
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def kept(self, number: int) -> "_Kept":
        return _Kept(self, self.entries[number])


class _Kept(MutableMapping[str, Array]):
    """One visit to a shard's arrays. Each is mapped on first use, and unmapped with this object."""

    def __init__(self, store: _Store, entries: dict[str, _Saved | Array]) -> None:
        self._store, self._entries = store, entries
        self._mapped: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if not isinstance(entry := self._entries[name], _Saved):
            return entry
        if name not in self._mapped:
            flat = mapped(entry.path, entry.dtype, is_writable=True)
            self._mapped[name] = flat.reshape(entry.shape)
        return self._mapped[name]

    def __setitem__(self, name: str, array: Array) -> None:
        entry: _Saved | Array
        if array.nbytes <= _TOO_SMALL_FOR_A_FILE:
            entry = array.copy()
        else:  # A new file each time: ``array`` may lie on the old one.
            self._store.n_written += 1
            entry = _Saved(
                self._store.folder / str(self._store.n_written), array.dtype, array.shape
            )
            append(entry.path, array)
        if name in self:
            del self[name]
        self._entries[name] = entry

    def __delitem__(self, name: str) -> None:
        self._mapped.pop(name, None)
        if isinstance(entry := self._entries.pop(name), _Saved):
            with suppress(PermissionError):  # Windows keeps a mapped file; it goes with the folder.
                entry.path.unlink()

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
