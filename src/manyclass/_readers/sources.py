"""The one way in for data: a path, a data frame, a list of texts or an array."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from manyclass._core.deferred import pa, sparse
from manyclass._core.errors import InputError
from manyclass._core.tensors import untensored
from manyclass._readers.arrow_types import typed_table
from manyclass._readers.batch import Batch, Origin
from manyclass._readers.data_file import DataFile, as_data_file
from manyclass._readers.layout import check_names
from manyclass._readers.plain_table import plain_table
from manyclass._readers.style import NAMES_KEPT, Style

_LONE_VALUES = {str, int, float, bool, type(None)}


def as_path(data: object) -> Path | None:
    """The file that holds the data; for a pipe, its copy. None for data in memory."""
    file = _readable_file(data)
    return file._local if file else None


def read_batches(
    data: Any, style: Style | None = None, *, to_predict: bool = False
) -> Iterator[Batch]:
    """At least one row, in batches of bounded size if ``data`` is a file.

    ``style`` is that of a model's training file. Rows ``to_predict`` count even if they are empty.
    In memory, a few such rows come as a ``PlainTable``.
    """
    file = _readable_file(data)
    if not file and to_predict:
        if not len(batch := _from_memory(data, style, to_predict)):
            raise InputError("The data has no rows.")
        yield batch
        return
    batches = (
        _read_file(file._for(style, to_predict))
        if file
        else [_from_memory(data, style, to_predict)]
    )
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


def _readable_file(data: object) -> DataFile | None:
    if file := as_data_file(data):
        pa.imported()  # If it is missing, this says what to install.
    return file


def _read_file(file: DataFile) -> Iterator[Batch]:
    from manyclass._readers.files import read_file

    return read_file(file)


@lru_cache(64)
def _style_with(missing: tuple[str, ...]) -> Style:
    return Style(missing=missing)


def _from_memory(data: Any, style: Style | None, to_predict: bool) -> Batch:
    origin = Origin("The data", style=_style_with(style.missing if style else ()))
    if isinstance(data, list | tuple) and set(map(type, data)) == {str}:
        return Batch("array", np.array(data, object)[:, None], np.arange(len(data)), origin)
    data = _as_columns(untensored(data))
    if not (sparse.issparse(data) or isinstance(data, Mapping) or hasattr(data, "columns")):
        is_listed_text = isinstance(data, list | tuple) and all(isinstance(v, str) for v in data)
        try:
            data = np.asarray(data, object if is_listed_text else None)
        except ValueError:
            raise InputError(
                "The rows of the data differ in shape. Give each row as many values, or give "
                'columns by name: {"x": X, "label": y} in place of (X, y).'
            ) from None
        if data.ndim not in (1, 2) or (data.ndim == 1 and data.dtype.kind not in "OUT"):
            raise InputError(
                "Give a path, a data frame, a list of texts or a two-dimensional array; "
                f"this is an array of shape {data.shape}."
            )
        data = data[:, None] if data.ndim == 1 else data
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        cells = data if isinstance(data, np.ndarray) else sparse.csr_matrix(data)
        return Batch("array", cells, np.arange(data.shape[0]), origin)
    plain = plain_table(data) if to_predict and isinstance(data, Mapping) else None
    is_for_older_model = style is not None and not style.width
    table, types = typed_table(data, is_for_older_model) if plain is None else (plain, {})
    check_names(table.column_names, origin.name)
    return Batch(
        "table", table, np.arange(len(table)), replace(origin, types=types) if types else origin
    )


def _as_columns(data: Any) -> Any:
    """A dictionary with a lone value in it is one row, and a list of dictionaries is rows."""
    if hasattr(data, "iloc") and data.ndim == 1 and len(data) and isinstance(data.iloc[0], Mapping):
        data = data.tolist()
    if isinstance(data, dict) and _LONE_VALUES.issuperset(map(type, data.values())):
        return {name: [value] for name, value in data.items()}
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
