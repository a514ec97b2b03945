"""SHA-256 digests of what a model and its data contain, whatever their layout in memory."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from manyclass._certificates.fingerprints import text_fingerprints
from manyclass._core.added_fields import hashed_members
from manyclass._core.arrays import Array
from manyclass._core.csr import is_sparse
from manyclass._core.tensors import untensored

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_NAMED = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType, np.ufunc)
_BLOCK_BYTES = 2**24


def digest(value: Any) -> str:
    """Of arrays, containers, records and fitted estimators, however they are nested."""
    found = hashlib.sha256()
    for piece in _pieces(value, ()):
        found.update(piece)
    return found.hexdigest()


class RowsDigest:
    """The digest of labelled rows that arrive in batches. The batches' sizes have no effect."""

    def __init__(self) -> None:
        self._streams = [hashlib.sha256() for _ in range(4)]

    def add(self, X: Any, labels: Array | None = None) -> "RowsDigest":
        values, columns, lengths, names = self._streams
        if is_sparse(X := untensored(X)):
            X = X.tocsr()
            X = X if X.has_sorted_indices else X.sorted_indices()
            columns.update(X.indices.astype("<i8").data)
            lengths.update(np.diff(X.indptr).astype("<i8").data)
            cells = X.data
        else:
            is_array = isinstance(X, np.ndarray) or hasattr(X, "columns")
            cells = np.asarray(X) if is_array else text_fingerprints(X)
            cells = cells if cells.dtype.kind in "biuf" else text_fingerprints(cells.tolist())
        for piece in _raw(cells):
            values.update(piece)
        if labels is not None:
            names.update("".join(f"{str(label)!a}\n" for label in labels.tolist()).encode())
        return self

    def __str__(self) -> str:
        return digest([stream.hexdigest() for stream in self._streams])


def _pieces(value: Any, parents: tuple[int, ...]) -> Iterator[Any]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        yield f"{value!a}\n".encode()
    elif isinstance(value, _NAMED):
        yield f"{getattr(value, '__qualname__', value.__name__)}\n".encode()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield f"{value.dtype.name} {value.shape}\n".encode()
        yield from _raw(value)
    elif isinstance(value, list | tuple) and set(map(type, value)) == {str}:
        yield f"{list(value)!a}\n".encode()  # A vocabulary is too long to go through word by word.
    elif isinstance(value, list) and set(map(type, value)) == {int}:  # As below, but at once.
        yield f"[{len(value)}\n".encode() + "\n".join([*map(str, value), ""]).encode()
    elif id(value) not in parents:
        members = _members(value)
        yield f"[{len(members)}\n".encode()
        for member in members:
            yield from _pieces(member, (*parents, id(value)))


def _members(value: Any) -> list[Any]:
    if is_sparse(value):
        return [value.shape, str(RowsDigest().add(value))]
    if isinstance(value, np.ndarray):
        names = value.dtype.names  # The padding between fields holds anything.
        return [value[name] for name in names] if names else value.ravel().tolist()
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=str) for part in (key, value[key])]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if dataclasses.is_dataclass(value):
        return hashed_members(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return []
    return _state(value)


def _state(value: Any) -> list[Any]:
    """What a foreign object holds, less the counters and marks that using it may change."""
    try:
        state = value.__getstate__()
    except (AttributeError, RuntimeError, TypeError, ValueError):
        state = None
    if isinstance(state, Mapping):
        marks = {name for name in state if str(name).startswith("_")}
        return [{k: v for k, v in state.items() if not (k in marks and isinstance(v, _SCALARS))}]
    if isinstance(state, tuple):
        return [part for part in state if not isinstance(part, int)]
    if state is not None:
        return [state]
    return [type(value) if " at 0x" in repr(value) else repr(value)]


def _raw(array: Array) -> Iterator[Any]:
    array = np.atleast_1d(array)
    size = max(1, _BLOCK_BYTES * len(array) // max(array.nbytes, 1))
    for start in range(0, len(array), size):
        block = np.ascontiguousarray(array[start : start + size], array.dtype.newbyteorder("<"))
        yield block.reshape(-1).data
