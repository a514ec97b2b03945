"""What every reader and encoder does with a column of Arrow cells."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats
from manyclass._readers import arrow_types
from manyclass._readers.notation import MISSING_WORDS

TEXT = arrow_types.TEXT

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_ITEM = r"(?i:[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf))"
_SEPARATORS = (r"\s*,\s*", r"\s*;\s*", r"\s*\|\s*")
_BETWEEN = r"\s*[,;|]\s*|\s+"
_LONG_VECTOR = 6
_SAMPLED_CELLS = 2000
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


def evenly_sampled(cells: Any) -> Any:
    if len(cells) <= _SAMPLED_CELLS:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, _SAMPLED_CELLS).astype(np.int64))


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
    """The column as lists if it holds vectors, as lists or written out; else None."""
    first = pc.drop_null(cells[:1000])
    if is_text(cells):
        return split_vectors(cells) if _are_vectors(first) else None
    if not is_list(cells):
        return None
    items = pc.drop_null(pc.list_flatten(first))[:1000]
    if is_numeric(items):
        return cells
    is_strings = len(items) and items.type in (TEXT, pa.string())
    return cells if is_strings and parse_numbers(items)[1].mean() > 0.5 else None


def split_vectors(texts: Any) -> Any:
    """From "[0.1, 0.2]", or the same with other brackets, other separators, or no brackets."""
    inner = pc.utf8_trim(pc.if_else(_is_gap(texts), None, texts), "[](){} \t\r\n")
    return pc.split_pattern_regex(inner, _BETWEEN)


def are_number_rows(texts: Any) -> Array:
    """Which are several numbers, all with the same sign between them."""
    rows = "|".join(f"(?:{between}{_ITEM})+" for between in (r"\s+", *_SEPARATORS))
    return matches(texts, rf"^\s*[\[({{]?\s*{_ITEM}(?:{rows})\s*[\])}}]?\s*$")


def _is_gap(texts: Any) -> Array:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return is_null(texts) | as_mask(pc.is_in(words, pa.array([*MISSING_WORDS, "[]"], TEXT)))


def _are_vectors(texts: Any) -> bool:
    """Without square brackets, they must be unlike "1,234.5" and telephone numbers."""
    if not len(texts) or matches(texts[:1], r"\pL{5}|\d:")[0]:  # That settles most columns.
        return False
    if not len(texts := texts.filter(~_is_gap(texts))):
        return False
    if matches(texts, r"^\s*\[[\d\s,.eE+-]*\d[\d\s,.]*\]\s*$").all():
        return True
    if not matches(texts[:1], r"[\s,;|]")[0] or are_number_rows(texts[:100]).mean() < 0.9:
        return False
    lists = split_vectors(texts[:100])
    lengths = pc.list_value_length(lists).to_numpy()
    has_fractions = matches(pc.list_flatten(lists), r"\.").mean() > 0.5
    is_even = (lengths == np.median(lengths)).mean() >= 0.9
    return bool(is_even and (has_fractions or np.median(lengths) >= _LONG_VECTOR))


def as_table(columns: Any) -> Any:
    """An Arrow table from a data frame or a dictionary of columns, with one type for all text."""
    return arrow_types.typed_table(columns)[0]
