"""What every reader and encoder does with a column of Arrow cells."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError

TEXT = pa.large_string()

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_LIST_TYPES = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_NUMERIC_TYPES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_decimal,
)


def parse_numbers(strings: Any) -> tuple[Floats, Array]:
    """The values, and which strings were plain numbers. The others, and nulls, give NaN."""
    try:
        pc.cast(strings[:64], pa.float64())  # A failing cast is slow, so try a few first.
        numbers = pc.cast(strings, pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.cast(pc.if_else(matches(strings, _NUMBER), strings, None), pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False)), ~is_null(numbers)


def matches(strings: Any, pattern: str) -> Array:
    return as_mask(pc.match_substring_regex(strings, pattern))


def as_mask(flags: Any) -> Array:
    """Arrow booleans in NumPy, with null as false."""
    flags = pc.fill_null(flags, False) if flags.null_count else flags
    return np.array(flags.to_numpy(zero_copy_only=False), bool)


def is_null(cells: Any) -> Array:
    return as_mask(pc.is_null(cells)) if cells.null_count else np.zeros(len(cells), bool)


def is_text(cells: Any) -> bool:
    return bool(cells.type == TEXT)


def is_list(cells: Any) -> bool:
    return any(test(cells.type) for test in _LIST_TYPES)


def is_numeric(cells: Any) -> bool:
    return any(test(cells.type) for test in _NUMERIC_TYPES)


def is_blank(cells: Any) -> Array:
    if is_text(cells):
        return ~as_mask(pc.not_equal(pc.utf8_trim_whitespace(cells), ""))
    return as_mask(pc.is_null(cells, nan_is_null=True))


def in_one_piece(cells: Any) -> Any:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def as_strings(cells: Any) -> Any:
    """Cells of any type as a CSV file would spell them; a list's items are joined by spaces."""
    if is_list(cells) and not pa.types.is_nested(cells.type.value_type):
        rows = [row and " ".join(map(str, row)) for row in cells.to_pylist()]
        return pa.array([row or None for row in rows], TEXT)
    try:
        return cells.cast(TEXT)
    except pa.ArrowException:
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], TEXT)


def as_lists(cells: Any) -> Any:
    """The column as lists if it holds vectors, as lists or written "[0.1, 0.2]"; else None."""
    first = pc.drop_null(cells[:1000])
    if is_text(cells):
        first = first.filter(~is_blank(first))
        if not (len(first) and matches(first, r"^\s*\[[\d\s,.eE+-]*\d[\d\s,.]*\]\s*$").all()):
            return None
        inner = pc.utf8_trim(pc.if_else(is_blank(cells), None, cells), "[] \t\n")
        return pc.split_pattern_regex(inner, r"\s*,\s*|\s+")
    if not is_list(cells):
        return None
    items = pc.drop_null(pc.list_flatten(first))[:1000]
    if is_numeric(items):
        return cells
    is_strings = len(items) and items.type in (TEXT, pa.string())
    return cells if is_strings and parse_numbers(items)[1].mean() > 0.5 else None


def as_table(columns: Any) -> Any:
    """An Arrow table from a data frame or a dictionary of columns, with one type for all text."""
    try:
        if hasattr(columns, "iloc"):  # pandas, whose index is no feature.
            table = pa.Table.from_pandas(columns.rename(columns=str), preserve_index=False)
        elif isinstance(columns, dict):
            table = pa.table({str(name): _as_column(cells) for name, cells in columns.items()})
        else:
            table = pa.table(columns)
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        return pa.table([_plain(column) for column in table.columns], names=table.column_names)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The data is not a table with one type per column: {error}") from None


def _as_column(cells: Any) -> Any:
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), cells.shape[1])
    return cells


def _plain(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = pa.array(column.to_pylist(), column.type.value_type)
    if column.type == pa.float16():
        return column.cast(pa.float32())
    is_string = column.type in (pa.string(), pa.string_view(), pa.null())
    return column.cast(TEXT) if is_string else column
