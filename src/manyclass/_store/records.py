"""Values as JSON, with numeric arrays set aside as tensors.

A file can name only the listed record types, so loading runs no code of the file's choosing.
Their names and fields are part of the model format: a change needs a new version and a migration.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import msgspec
import numpy as np

from manyclass._certificates.records import CERTIFICATE_RECORDS
from manyclass._core.added_fields import written_fields
from manyclass._core.arrays import Array
from manyclass._core.csr import Csr, is_sparse
from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory, format_bytes
from manyclass._features.records import FEATURE_RECORDS

_RECORDS: dict[str, Any] = CERTIFICATE_RECORDS | FEATURE_RECORDS
_NAMES = {record: name for name, record in _RECORDS.items()}
_TYPE = "$type"
_LISTED_DTYPE = re.compile(r"[USO]|[<>]M8(\[\w+\])?")  # Texts, objects and dates.
_CSR_PARTS = ("data", "indices", "indptr", "shape")


def pack(value: Any, arrays: dict[str, Array], name: str) -> Any:
    """``value`` as plain JSON. Its numeric arrays go into ``arrays``, under paths from ``name``."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_TYPE: "float", "value": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return {_TYPE: "bytes", "value": value.decode("latin-1")}
    if isinstance(value, np.ndarray):
        return _pack_array(value, arrays, name)
    if is_sparse(value):
        value = value.tocsr()
        content = {part: getattr(value, part) for part in _CSR_PARTS}
        return {_TYPE: "csr", **pack(content, arrays, name)}
    if isinstance(value, list | tuple):
        items = [pack(item, arrays, f"{name}.{place}") for place, item in enumerate(value)]
        return items if isinstance(value, list) else {_TYPE: "tuple", "items": items}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != _TYPE for key in value):
            return {key: pack(v, arrays, f"{name}.{key}".lstrip(".")) for key, v in value.items()}
        return {_TYPE: "mapping", "items": pack(list(map(list, value.items())), arrays, name)}
    if type(value) in _NAMES:
        content = {field.name: getattr(value, field.name) for field in written_fields(value)}
        return {_TYPE: _NAMES[type(value)], **pack(content, arrays, name)}
    raise InputError(
        f"A model file cannot hold the {type(value).__name__} in {name}. "
        "It holds strings and numbers, never code."
    )


def unpack(value: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    content = {key: unpack(item, arrays) for key, item in value.items() if key != _TYPE}
    match value.get(_TYPE):
        case None:
            return content
        case "float":
            return float(content["value"])
        case "tuple":
            return tuple(content["items"])
        case "mapping":
            return dict(content["items"])
        case "tensor":
            return arrays[content["name"]]
        case "array":
            return _unpack_array(content["items"], content["dtype"])
        case "csr":
            return Csr.checked(*(content[part] for part in _CSR_PARTS))
        case "bytes":
            return content["value"].encode("latin-1")
        case kind:
            # Only to check the fields: it would turn counts into floats, and so change hashes.
            checked = msgspec.convert(content, _RECORDS[kind])
            if not all(_is_alike(value, getattr(checked, key)) for key, value in content.items()):
                raise ValueError(f"a field of the {kind} has the wrong type")
            return _RECORDS[kind](**content)


def _is_alike(value: Any, checked: Any) -> bool:
    """msgspec also takes a list for a tuple, and a dictionary for a record."""
    if isinstance(checked, tuple):
        return isinstance(value, tuple) and all(map(_is_alike, value, checked))
    return not is_dataclass(checked) or type(value) is type(checked)


def _unpack_array(items: Any, dtype: str) -> Array:
    """Text is padded to its longest item, so a short manifest can ask for a vast array."""
    if not (isinstance(items, list) and _LISTED_DTYPE.fullmatch(dtype)):
        raise ValueError("an array has the wrong type")
    width = max(map(len, items), default=0) if dtype in ("U", "S") else 0
    if not fits_in_memory(n_bytes := 4 * width * len(items)):
        raise MemoryError(f"The model's labels need {format_bytes(n_bytes)}, which is not free.")
    return np.fromiter(items, object).astype(dtype)


def _pack_array(array: Array, arrays: dict[str, Array], name: str) -> Any:
    if array.dtype.kind in "biuf":
        if array.dtype == np.uint8:  # Text columns share one sentence encoder.
            name = next((known for known in arrays if arrays[known] is array), name)
        arrays[name] = array
        return {_TYPE: "tensor", "name": name}
    is_date = array.dtype.kind == "M"
    items = pack((array.astype(str) if is_date else array).tolist(), arrays, name)
    dtype = array.dtype.str if is_date else {"U": "U", "S": "S"}.get(array.dtype.kind, "O")
    return {_TYPE: "array", "dtype": dtype, "items": items}
