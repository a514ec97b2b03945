"""NumPy's .npy and .npz files. Object arrays, which are pickles, are refused."""

import math
import re
import tokenize
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from manyclass._core.arrays import Array, Matrix
from manyclass._core.deferred import pa, sparse
from manyclass._core.errors import InputError
from manyclass._core.memory import block_bytes, fits_in_memory, format_bytes
from manyclass._core.wording import counted, listed
from manyclass._readers import limits
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.cells import as_strings, as_table
from manyclass._readers.data_file import DataFile
from manyclass._readers.layout import check_width, numbered_name
from manyclass._readers.streams import open_archive, open_bytes, reporting_damage

NPY_MAGIC = b"\x93NUMPY"

_BATCH_BYTES = 2**23
_HEADER_ERRORS = (SyntaxError, TypeError, tokenize.TokenError)
_FEATURE_NAME = re.compile(r"x|features?|embeddings?|data|images", re.I)
_LABEL_NAME = re.compile(r"y|labels?|targets?|class", re.I)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]


def read_npy(file: DataFile) -> Iterator[Batch]:
    with open_bytes(file) as stream:
        yield from _batches(stream, file)


def npy_labels(file: DataFile) -> Any:
    """None if it is no .npy file."""
    with open_bytes(file) as stream:
        is_npy = stream.peek(6).startswith(NPY_MAGIC)
        return _as_labels(_whole(stream, _header(stream, file), file), file) if is_npy else None


def npz_labels(file: DataFile) -> Any:
    """The rows of an indicator that SciPy saved by itself. None if it is no such file."""
    with open_bytes(file) as stream:
        if not stream.peek(4).startswith(b"PK\x03\x04"):
            return None
    with open_bytes(file, seekable=True) as stream, open_archive(stream, file) as archive:
        if "format.npy" not in archive.namelist():
            raise InputError(
                f"{file} is not one sparse matrix of labels. Save it with scipy.sparse.save_npz, "
                "or save an array of labels with numpy.save."
            )
        return _as_label_lists(_sparse_matrix(archive, "", file), file)


def read_npz(file: DataFile) -> Iterator[Batch]:
    with (
        open_bytes(file, seekable=True) as stream,
        open_archive(stream, file) as archive,
        reporting_damage(file),
    ):
        headers = {}
        for member in archive.namelist():
            with archive.open(member) as content:
                headers[member.removesuffix(".npy")] = _header(content, file, may_pickle=True)
        name = _feature_array(headers, file)
        labels = None
        if file.label_file is None and (label_name := _label_array(headers, name)):
            if label_name in headers:
                labels = _as_labels(_member(archive, label_name, file), file)
            else:
                labels = _as_label_lists(_sparse_matrix(archive, f"{label_name}_", file), file)
        if name in headers:
            with archive.open(f"{name}.npy") as content:
                yield from with_labels(_batches(content, file), labels, file)
        else:
            matrix = _sparse_matrix(archive, name and f"{name}_", file)
            batch = Batch("npy", matrix, np.arange(matrix.shape[0]), _origin(file))
            yield from with_labels(iter([batch]), labels, file)


def _origin(file: DataFile, *, has_header: bool = False) -> Origin:
    return Origin(str(file), file=file, has_header=has_header)


def _header(stream: Any, file: DataFile, *, may_pickle: bool = False) -> _Header:
    with reporting_damage(file, *_HEADER_ERRORS), warnings.catch_warnings(action="ignore"):
        is_first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        header = _Header(*read(stream))
        if min(header.shape, default=0) < 0 or header.dtype.subdtype:
            raise ValueError("its shape is impossible")
    if header.dtype.hasobject and not may_pickle:
        raise InputError(
            f"{file} holds Python objects, and reading those could run code. "
            "Save numbers, or text converted with astype(str)."
        )
    return header


def _values(stream: Any, dtype: np.dtype[Any], count: int, file: DataFile) -> Array:
    if not fits_in_memory(2 * (n_bytes := count * max(dtype.itemsize, 1))):
        raise InputError(
            f"{file} declares an array of {format_bytes(min(n_bytes, 10**30))} that must be read "
            "at once, which is more than memory holds. If it is not damaged, save it in C order."
        )
    with reporting_damage(file):
        if len(content := stream.read(n_bytes)) < n_bytes or not dtype.itemsize:
            raise EOFError("it has fewer values than it declares")
    return np.frombuffer(content, dtype).astype(dtype.newbyteorder("="), copy=False)


def _whole(stream: Any, header: _Header, file: DataFile) -> Array:
    values = _values(stream, header.dtype, math.prod(header.shape), file)
    with reporting_damage(file):
        return values.reshape(header.shape, order="F" if header.is_fortran else "C")


def _member(archive: zipfile.ZipFile, name: str, file: DataFile) -> Array:
    with reporting_damage(file, KeyError), archive.open(f"{name}.npy") as stream:
        return _whole(stream, _header(stream, file), file)


def _batches(stream: Any, file: DataFile) -> Iterator[Batch]:
    """An array of more than two dimensions, such as images, has each of its rows flattened."""
    header = _header(stream, file)
    shape, is_fortran, dtype = header
    width = math.prod(shape[1:])
    is_usable = (dtype.kind in "biuf" and len(shape) > 1) or (
        dtype.kind in "USV" and len(shape) in (1, 2)
    )
    if not is_usable or not width or (dtype.kind == "V" and (not dtype.names or width > 1)):
        raise InputError(
            f"{file} is an array of {dtype} with shape {shape}. "
            "Give one with a row of numbers, or a text, for each example."
        )
    whole = _whole(stream, header, file).reshape(shape[0], width) if is_fortran else None
    size = max(1, block_bytes(_BATCH_BYTES) // max(width * dtype.itemsize, 1))
    for start in range(0, shape[0], size):
        count = min(size, shape[0] - start)
        if whole is None:
            rows = _values(stream, dtype, count * width, file).reshape(count, width)
        else:
            rows = whole[start : start + count]
        positions = np.arange(start, start + count)
        if dtype.kind in "biuf":
            yield Batch("npy", rows, positions, _origin(file))
            continue
        check_width(width, str(file))
        named = {name: rows[name][:, 0] for name in dtype.names or ()}
        named = named or {numbered_name(place): rows[:, place] for place in range(width)}
        with reporting_damage(file):
            named = {k: v.astype(str) if v.dtype.kind == "S" else v for k, v in named.items()}
        yield Batch(
            "table", as_table(named), positions, _origin(file, has_header=bool(dtype.names))
        )


def _feature_array(headers: dict[str, _Header], file: DataFile) -> str:
    """A sparse matrix goes by what its parts' names begin with; SciPy's own has no name."""
    names = _sparse_names(headers)
    names = [name for name in names if not _words(name, _LABEL_NAME)] or names
    names += [
        name
        for name, header in headers.items()
        if (len(header.shape) > 1 or header.dtype.names) and not _words(name, _LABEL_NAME)
    ]
    if "format" in headers and "shape" in headers:
        names = [""]
    if file.member is not None:
        wanted = file.member.removesuffix(".npy")
        chosen = [name for name in (*names, *headers) if name == wanted][:1]
        chosen = chosen or [name for name in names if wanted in name.split("_")]
    else:
        wide = [name for name in names if name not in headers or headers[name].shape[1:] != (1,)]
        chosen = [name for name in names if _words(name, _FEATURE_NAME)] or wide or names
    if len(chosen) != 1:
        raise InputError(
            f"{file} holds the arrays {listed(names or list(headers), 10)}. "
            "Name the one with the features with --member (DataFile's member= in Python)."
        )
    return chosen[0]


def _sparse_names(headers: dict[str, _Header]) -> list[str]:
    return [name.removesuffix("indptr").rstrip("_") for name in headers if name.endswith("indptr")]


def _words(name: str, pattern: re.Pattern[str]) -> set[str]:
    return set(filter(pattern.fullmatch, name.split("_")))


def _label_array(headers: dict[str, _Header], features: str) -> str | None:
    """The one named like the features, as "y_test" is like "X_test"; else the only other."""
    rest = set(features.split("_")) - _words(features, _FEATURE_NAME)
    every = [*headers, *_sparse_names(headers)]
    named = [name for name in every if name != features and _words(name, _LABEL_NAME)]
    alike = [name for name in named if set(name.split("_")) - _words(name, _LABEL_NAME) == rest]
    alike = alike or [name for name in named if _LABEL_NAME.fullmatch(name)]
    if not alike and len(headers) == 2:
        alike = [name for name in headers if name != features]
    return alike[0] if alike else None


def _sparse_matrix(archive: zipfile.ZipFile, prefix: str, file: DataFile) -> Matrix:
    def part(name: str) -> Array:
        return _member(archive, prefix + name, file)

    is_named = f"{prefix}format.npy" in archive.namelist()
    with reporting_damage(file, TypeError, IndexError, OverflowError):
        layout = part("format").astype(str).item() if is_named else "csr"
        n_rows, width = map(int, part("shape"))
        if layout not in ("csr", "csc", "coo"):
            raise InputError(f"{file} is a sparse matrix in {layout} form. Save it as CSR.")
        if width > limits.LARGEST_INDEX or not fits_in_memory(32 * n_rows):
            raise InputError(
                f"{file} declares {counted(n_rows, 'row')} and {counted(width, 'column')}: more "
                f"rows than memory holds, or more columns than {limits.LARGEST_INDEX:,}."
            )
        if _words(prefix, _LABEL_NAME) and f"{prefix}data.npy" not in archive.namelist():
            values = np.ones(part("indices").size)  # An indicator needs none.
        else:
            values = part("data").astype(np.float64, casting="same_kind")
        if layout == "coo":
            matrix = sparse.coo_matrix((values, (part("row"), part("col"))), (n_rows, width))
        else:
            build = sparse.csr_matrix if layout == "csr" else sparse.csc_matrix
            matrix = build((values, part("indices"), part("indptr")), (n_rows, width))
            matrix.check_format()
            if (np.diff(matrix.indptr) < 0).any():  # SciPy looks only if there are values.
                raise ValueError("its rows overlap")
        matrix = matrix.tocsr().copy()  # The arrays that were read cannot be written to.
        matrix.sum_duplicates()
    return matrix


def _as_labels(values: Array, file: DataFile) -> Any:
    is_matrix = values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf"
    if is_matrix and (np.count_nonzero(values, axis=1) > 1).any():
        return _as_label_lists(sparse.csr_matrix(values.astype(np.float32)), file)
    if values.ndim == 0 or values.size != len(values) or values.dtype.kind not in "biufUS":
        raise InputError(
            f"{file}: the labels are an array of {values.dtype} with shape {values.shape}. "
            "Give one label a row; for one-hot labels, save their argmax."
        )
    with reporting_damage(file, pa.ArrowException):
        values = values.ravel().astype(np.float64) if values.dtype.kind == "f" else values.ravel()
        return as_strings(pa.array(values, from_pandas=True))


def _as_label_lists(indicator: Matrix, file: DataFile) -> Any:
    """Each label is named by the number of its column."""
    indicator.eliminate_zeros()
    if (indicator.data != 1).any():
        raise InputError(
            f"{file}: the labels are a matrix with other values than 0 and 1. Give one label a "
            "row, or a column of 0 and 1 for each label."
        )
    names = as_strings(pa.array(indicator.indices))
    return pa.LargeListArray.from_arrays(indicator.indptr.astype(np.int64), names)


def with_labels(batches: Iterator[Batch], labels: Any, file: DataFile) -> Iterator[Batch]:
    if labels is None:
        yield from batches
        return
    done = 0
    for batch in batches:
        own, done = labels[done : done + len(batch)], done + len(batch)
        if done <= len(labels):
            yield replace(batch, labels=own)
    if done != len(labels):
        raise InputError(
            f"{file} has {counted(done, 'row')}, but there are {counted(len(labels), 'label')}. "
            "Give one label a row. If the rows are misread, give --input-format, or --header or "
            "--no-header."
        )
