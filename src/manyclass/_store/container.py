"""The container: safetensors, holding a JSON manifest, arrays, a format version and a checksum."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from manyclass._core.arrays import Array
from manyclass._core.atomic import replacing
from manyclass._core.errors import ModelFileError
from manyclass._core.memory import available_bytes, fits_in_memory, format_bytes
from manyclass._core.version import __version__
from manyclass._readers import limits

FORMAT_VERSION = 2  # The latest. A file has the earliest that can hold its model.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_KEY = "manyclass"  # One key only: safetensors writes several in a varying order.
_MANIFEST = "manifest"
_PARSED_BYTES = 10  # What a byte of a vocabulary in JSON takes as Python objects.


def write_container(path: Path, manifest: Any, arrays: dict[str, Array], version: int = 1) -> None:
    text = json.dumps(manifest, allow_nan=False).encode()
    # safetensors writes an array's memory as it lies, which scrambles any order but C's.
    tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tensors[_MANIFEST] = np.frombuffer(text, np.uint8)
    stamp = {"format_version": version, "sha256": _checksum(version, tensors)}
    # Its save_file would put a file of its own in the place of ours, without the lock or the mode.
    content = safetensors.numpy.save(tensors, {_KEY: json.dumps(stamp)})
    with replacing(path) as stream:
        stream.write(content)


def read_container(path: Path) -> tuple[Any, dict[str, Array]]:
    if not path.is_file():
        reason = "it is not a regular file" if path.exists() else "there is no such file"
        raise ModelFileError(f"Cannot read the model {path}: {reason}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            stamp = json.loads(file.metadata()[_KEY])
            version, checksum = int(stamp["format_version"]), stamp["sha256"]
            names = file.keys() if version <= FORMAT_VERSION else []
            _require_room(path, {n: math.prod(file.get_slice(n).get_shape()) for n in names})
            tensors = {name: file.get_tensor(name) for name in names}
        found = _checksum(version, tensors)  # It fails on a type of number that NumPy lacks.
    except ModelFileError:
        raise
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error}") from None
    except (safetensors.SafetensorError, *MALFORMED):
        raise damaged(path, "it is cut short, or is no manyclass model") from None
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has model format version {version}, which is newer than manyclass "
            f"{__version__} can read ({FORMAT_VERSION}). Upgrade manyclass."
        )
    if checksum != found:
        raise damaged(path, "its checksum does not match")
    try:
        return json.loads(tensors.pop(_MANIFEST).tobytes()), tensors
    except (KeyError, RecursionError, ValueError):
        raise damaged(path, "its manifest is unreadable") from None


def damaged(path: Path, reason: str) -> ModelFileError:
    return ModelFileError(
        f"{path} is damaged or not a model file: {reason}. "
        "Check the path, restore the file from a copy, or train again."
    )


def too_large(path: Path, excess: str) -> ModelFileError:
    return ModelFileError(f"The model in {path} has {excess}. Train a smaller one.")


def _require_room(path: Path, sizes: dict[str, int]) -> None:
    """From the header alone, before any tensor is read."""
    if (largest := max(sizes.values(), default=0)) > limits.MOST_WEIGHTS:
        excess = f"an array of {largest:,} numbers, and the limit is {limits.MOST_WEIGHTS:,}"
        raise too_large(path, excess)
    if not fits_in_memory(n_bytes := path.stat().st_size + _PARSED_BYTES * sizes.get(_MANIFEST, 0)):
        raise MemoryError(
            f"Loading {path} needs {format_bytes(n_bytes)}, and {format_bytes(available_bytes())} "
            "is available. Make it smaller with 'manyclass compress', on a machine that holds it."
        )


def _checksum(version: int, tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(f"{version}\n".encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).reshape(-1).data)
    return digest.hexdigest()
