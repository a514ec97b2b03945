"""The one way in for data: a path, a data frame, a list of texts or an array."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._readers.arff import read_arff
from manyclass._readers.arrays import read_npy, read_npz
from manyclass._readers.arrow_types import typed_table
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.data_file import DataFile, as_data_file
from manyclass._readers.delimited import read_delimited
from manyclass._readers.documents import read_documents
from manyclass._readers.folders import is_folder, is_several, read_several
from manyclass._readers.formats import format_of
from manyclass._readers.json_rows import read_json
from manyclass._readers.label_files import with_label_file
from manyclass._readers.layout import check_names
from manyclass._readers.libsvm import read_libsvm
from manyclass._readers.parquet import read_parquet
from manyclass._readers.streams import refuse_bomb
from manyclass._readers.style import NAMES_KEPT, Style
from manyclass._readers.text_lines import read_fasttext, read_label_first, read_text
from manyclass._readers.workbook import read_workbook

_READERS: dict[str, Callable[[DataFile], Iterator[Batch]]] = {
    "arff": read_arff,
    "csv": read_delimited,
    "documents": read_documents,
    "fasttext": read_fasttext,
    "json": read_json,
    "jsonl": read_json,
    "label-first": read_label_first,
    "libsvm": read_libsvm,
    "npy": read_npy,
    "npz": read_npz,
    "parquet": read_parquet,
    "text": read_text,
    "xlsx": read_workbook,
}
# Settings that would be ignored are refused, since the user expects something of them.
_SETTINGS = {
    "separator": {"csv"},
    "quote": {"csv"},
    "header": {"csv", "xlsx"},
    "sheet": {"xlsx"},
    "label_file": set(_READERS) - {"fasttext", "label-first", "libsvm"},
}


def as_path(data: object) -> Path | None:
    """The file that holds the data; for a pipe, its copy. None for data in memory."""
    file = as_data_file(data)
    return file._local if file else None


def read_batches(
    data: Any, style: Style | None = None, *, to_predict: bool = False
) -> Iterator[Batch]:
    """At least one row, in batches of bounded size if ``data`` is a file.

    ``style`` is that of a model's training file. Rows ``to_predict`` count even if they are empty.
    """
    file = as_data_file(data)
    batches = _read_file(file._for(style, to_predict)) if file else [_from_memory(data)]
    origin = None
    for batch in filter(len, batches):
        origin = origin or _with_style(batch, style or Style())
        yield replace(batch, origin=origin)
    if origin is None:
        raise InputError(f"{file or 'The data'} has no rows.")


def _with_style(batch: Batch, known: Style) -> Origin:
    """The batch's origin, with what its reader noted and what holds for every format."""
    origin, is_table = batch.origin, batch.kind == "table"
    encoding = (origin.file and origin.file.encoding) or ""
    style = replace(
        origin.style,
        names=tuple(batch.cells.column_names[:NAMES_KEPT])
        if is_table and origin.has_header
        else (),
        width=batch.cells.shape[1] + (batch.labels is not None),
        encoding="" if encoding.lower().startswith("utf") else encoding,
        missing=(*(origin.file.missing if origin.file else ()), *known.missing),
    )
    return replace(origin, style=style)


def _read_file(file: DataFile) -> Iterator[Batch]:
    if not is_folder(file) and not is_several(file):
        refuse_bomb(file)
    name = format_of(file)
    for setting, formats in _SETTINGS.items():
        if getattr(file, setting) is not None and name not in formats:
            what = "rows without labels" if formats & {"text"} else " and ".join(sorted(formats))
            raise InputError(
                f"{file} is read as {name}, and --{setting.replace('_', '-')} is for {what} only. "
                "Leave it out, or give --input-format."
            )

    def read() -> Iterator[Batch]:
        if name != "documents" and is_several(file):
            yield from read_several(file, _read_file)
            return
        for batch in _READERS[name](file):
            style = replace(batch.origin.style, format=name)
            yield replace(batch, origin=replace(batch.origin, style=style))

    return with_label_file(read, file) if file.label_file else read()


def _from_memory(data: Any) -> Batch:
    origin, data = Origin("The data"), _as_columns(untensored(data))
    if not (sparse.issparse(data) or isinstance(data, Mapping) or hasattr(data, "columns")):
        is_listed_text = isinstance(data, list | tuple) and all(isinstance(v, str) for v in data)
        data = np.asarray(data, object if is_listed_text else None)
        if data.ndim not in (1, 2) or (data.ndim == 1 and data.dtype.kind not in "OUT"):
            raise InputError(
                "Give a path, a data frame, a list of texts or a two-dimensional array; "
                f"this is an array of shape {data.shape}."
            )
        data = data[:, None] if data.ndim == 1 else data
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        cells = data if isinstance(data, np.ndarray) else sparse.csr_matrix(data)
        return Batch("array", cells, np.arange(data.shape[0]), origin)
    table, types = typed_table(data)
    check_names(table.column_names, origin.name)
    return Batch("table", table, np.arange(len(table)), replace(origin, types=types))


def _as_columns(data: Any) -> Any:
    """A dictionary with a lone value in it is one row, and a list of dictionaries is rows."""
    if hasattr(data, "iloc") and data.ndim == 1 and len(data) and isinstance(data.iloc[0], Mapping):
        data = data.tolist()
    if isinstance(data, Mapping):
        # A frame's to_dict() gives each column as a dictionary from the rows' numbers.
        data = {
            name: list(v.values()) if isinstance(v, Mapping) and set(map(type, v)) == {int} else v
            for name, v in data.items()
        }
        if any(isinstance(v, str | bytes | Mapping) or not np.iterable(v) for v in data.values()):
            data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    return data
