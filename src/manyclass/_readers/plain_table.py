"""Rows in memory as Python lists, each of one type, which is the type that Arrow would find.

That spares a few rows the import of Arrow, and a server its install. Values of an unusual type
are left to Arrow where it is installed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from numbers import Real
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

from manyclass._core.deferred import pa
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted

SCALARS = (str, Real, Decimal, date, time, timedelta, Enum, UUID, np.bool_)
SPARK_VECTOR = ["type", "size", "indices", "values"]

_SEQUENCES = {list, tuple, np.ndarray}
_AS_THEY_ARE = {bool, float, np.float32, date, time, timedelta}


@dataclass
class PlainTable:
    """As much of an Arrow table as a prediction uses."""

    column_names: list[str]
    columns: list[list[Any]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def column(self, place: int) -> list[Any]:
        return self.columns[place]


class _UnusualError(Exception):
    pass


def plain_table(columns: Mapping[Any, Any]) -> PlainTable | None:
    """None if Arrow is installed, and is faster or knows better."""
    table = PlainTable([], [])
    try:
        for key, cells in columns.items():
            if not isinstance(cells, list | tuple | range | np.ndarray):
                _leave_to_arrow()
                cells = list(cells)
            if pa.is_faster_for(len(cells)):
                return None
            for name, values in _flattened(str(key), _listed(cells)):
                table.column_names.append(name)
                table.columns.append(values)
        if len(set(map(len, table.columns))) > 1:
            _leave_to_arrow()
            raise InputError("The data is not a table: its columns differ in length.")
    except _UnusualError:
        return None
    return table


def is_gap(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return is_nan or type(value).__name__ in ("NAType", "NaTType")


def mixed_types(name: str, values: list[Any]) -> InputError:
    kinds = " and ".join(sorted({type(v).__name__ for v in values if v is not None}))
    return InputError(
        f"The column {quoted(name)} holds values of the type {kinds}. Give numbers, "
        "texts or dates, or a vector in every row; or drop the column."
    )


def _leave_to_arrow() -> None:
    if pa.is_installed:
        raise _UnusualError


def _listed(cells: Any) -> list[Any]:
    if not isinstance(cells, np.ndarray):
        return list(cells)
    if cells.dtype.kind in "mM":
        _leave_to_arrow()
        cells = cells.astype(f"{cells.dtype.kind}8[us]")
    elif cells.dtype in (np.float16, np.float32) and cells.ndim == 1:  # They have fewer digits.
        return [None if value is None else np.float32(value) for value in cells.tolist()]
    return cells.tolist()


def _flattened(name: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Each key of a column of dictionaries is a column."""
    kinds = set(map(type, values))
    if dict not in kinds or not kinds <= {dict, NoneType}:
        yield name, _of_one_type(name, values)
        return
    keys = list(dict.fromkeys(key for value in values for key in value or ()))
    if keys == SPARK_VECTOR or not all(isinstance(key, str) for key in keys):
        _leave_to_arrow()
    for key in keys:
        yield from _flattened(f"{name}.{key}", [(value or {}).get(key) for value in values])


def _of_one_type(name: str, values: list[Any]) -> list[Any]:
    """Values of several types, such as 38 and "XL", are spelled as in a CSV file."""
    (kinds := set(map(type, values))).discard(NoneType)
    if kinds <= {str}:
        if not all(map(str.isascii, filter(None, values))):
            _require_unicode(name, values)
        return values
    if len(kinds) == 1 and kinds <= _AS_THEY_ARE:
        return values
    present = [value for value in values if value is not None]
    if kinds == {int} and -(2**63) <= min(present) <= max(present) < 2**63:
        return values
    if kinds == {int, float} and all(type(v) is float or abs(v) <= 2**53 for v in present):
        return [None if value is None else float(value) for value in values]
    if kinds == {datetime} and len({value.tzinfo for value in present}) == 1:
        return values
    if kinds <= _SEQUENCES:
        return _as_vectors(name, values)
    if len(kinds) == 1 and isinstance(present[0], np.generic):
        return _of_one_type(name, list(map(_item, values)))
    if not (str in kinds and kinds <= {str, int, float, bool}):
        _leave_to_arrow()
        if kinds in ({Decimal}, {datetime}, {dict}):
            return values
        if any(isinstance(value, np.generic | bytes) for value in present):
            return _of_one_type(name, list(map(_item, values)))
    values = [None if is_gap(value) else value for value in values]
    if all(value is None or isinstance(value, SCALARS) for value in values):
        return _of_one_type(name, [None if value is None else str(value) for value in values])
    if not set(map(type, values)) <= {NoneType, *_SEQUENCES}:
        raise mixed_types(name, values)
    return _as_vectors(name, values)


def _item(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _listed(np.array([value]))[0]
    if isinstance(value, bytes):
        _leave_to_arrow()
        return value.decode(errors="replace")
    if isinstance(value, np.floating):
        return float(value)
    return value.item() if isinstance(value, np.generic) else value


def _as_vectors(name: str, rows: list[Any]) -> list[Any]:
    """The items of all rows have one type. Lists of lists of numbers are laid end to end."""
    rows = [row.ravel().tolist() if isinstance(row, np.ndarray) else row for row in rows]
    items = [item for row in rows for item in row or ()]
    kinds = set(map(type, items)) - {NoneType}
    if kinds and kinds <= _SEQUENCES:
        _leave_to_arrow()
        flat = [row and [v for item in row for v in np.ravel(item).tolist()] for row in rows]
        return _as_vectors(name, flat)
    if len(kinds) > 1 and kinds != {int, float}:
        _leave_to_arrow()
    typed = iter(_of_one_type(name, items))
    return [None if row is None else list(islice(typed, len(row))) for row in rows]


def _require_unicode(name: str, texts: list[str | None]) -> None:
    try:
        "".join(filter(None, texts)).encode()
    except UnicodeEncodeError as error:
        _leave_to_arrow()
        raise InputError(f"The column {quoted(name)} holds no proper text: {error}") from None
