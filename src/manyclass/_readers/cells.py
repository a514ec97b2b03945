"""What every reader and encoder does with a column of cells.

A column is an Arrow array, or a list of Python values of one type with None for a gap. What is done
to a list is the definition, and Arrow does the same to many cells faster. Patterns keep to what
Python's ``re`` and Arrow's RE2 read alike, but for ``\\pL``: within brackets, any letter.
"""

import re
from collections.abc import Collection
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.deferred import pa, pc
from manyclass._readers import arrow_types
from manyclass._readers.notation import MISSING_WORDS
from manyclass._readers.plain_table import plain_table

TEXT = arrow_types.TEXT

# Digits match in one way only, or Python would try every split of a long run of them.
_NUMBER = r"(?i)^[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_ITEM = r"(?i:[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf))"
_SEPARATORS = (r"\s*,\s*", r"\s*;\s*", r"\s*\|\s*")
_BETWEEN = r"[\t\n\f\r ]*[,;|][\t\n\f\r ]*|[\t\n\f\r ]+"
_LONG_VECTOR = 6
_SAMPLED_CELLS = 2000
_NUMBERS = (int, float, np.floating, Decimal)


def as_values(cells: Any) -> list[Any]:
    return cells if isinstance(cells, list) else cells.to_pylist()


def first_value(cells: list[Any]) -> Any:
    """It shows the list's type. A list of gaps counts as text."""
    for cell in cells:
        if cell is not None:
            return cell
    return ""


def parse_numbers(strings: Any) -> tuple[Floats, Array]:
    """The values, and which strings were plain numbers. The others, and nulls, give NaN."""
    if isinstance(strings, list):
        is_number = _compiled(_NUMBER).match
        values = [float(cell) if cell and is_number(cell) else None for cell in strings]
        return as_floats(values), ~is_null(values)
    try:
        pc.cast(strings[:64], pa.float64())  # A failing cast is slow, so try a few first.
        numbers = pc.cast(strings, pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.cast(pc.if_else(matches(strings, _NUMBER), strings, None), pa.float64())
    return np.array(numbers.to_numpy(zero_copy_only=False)), ~is_null(numbers)


def as_floats(cells: Any) -> Floats:
    """Of a numeric column, with NaN for a gap."""
    if isinstance(cells, list):
        return np.array(cells, np.float64)
    return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def matches(strings: Any, pattern: str) -> Array:
    if isinstance(strings, list):
        search = _python_pattern(pattern, strings).search
        return np.array([cell is not None and bool(search(cell)) for cell in strings], bool)
    return as_mask(pc.match_substring_regex(strings, pattern))


def contains(strings: Any, part: str) -> Array:
    if isinstance(strings, list):
        return np.array([part in (cell or "") for cell in strings], bool)
    return as_mask(pc.match_substring(strings, part))


def is_among(strings: Any, words: Collection[str]) -> Array:
    """In any case. The words are in lower case."""
    if isinstance(strings, list):  # Arrow lowers a letter at a time, and never to two.
        lowered = (cell and "".join([letter.lower()[0] for letter in cell]) for cell in strings)
        return np.array([cell in words for cell in lowered], bool)
    return as_mask(pc.is_in(pc.utf8_lower(strings), pa.array(words, TEXT)))


def named_groups(strings: Any, pattern: str) -> list[Any]:
    """A column for each group, with a gap where the pattern is not found."""
    if isinstance(strings, list):
        compiled = _python_pattern(pattern, strings)
        found = [compiled.search(cell) if cell else None for cell in strings]
        return [[match and match[name] for match in found] for name in compiled.groupindex]
    return pc.extract_regex(strings, pattern).flatten()


def trimmed(strings: Any) -> Any:
    if isinstance(strings, list):
        return [cell and cell.strip() for cell in strings]
    return pc.utf8_trim_whitespace(strings)


def replaced(strings: Any, old: str, new: str) -> Any:
    if isinstance(strings, list):
        return [cell and cell.replace(old, new) for cell in strings]
    return pc.replace_substring(strings, old, new)


def without_pattern(strings: Any, pattern: str) -> Any:
    if isinstance(strings, list):
        return [cell and _python_pattern(pattern, strings).sub("", cell) for cell in strings]
    return pc.replace_substring_regex(strings, pattern, "")


def if_else(mask: Array, chosen: Any, others: Any) -> Any:
    """``chosen`` is a column, or None for gaps."""
    if isinstance(others, list):
        chosen = chosen or [None] * len(others)
        return [a if flag else b for flag, a, b in zip(mask.tolist(), chosen, others, strict=True)]
    return pc.if_else(mask, chosen, others)


def taken(cells: Any, rows: Integers) -> Any:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells.take(rows)


def distinct(strings: Any) -> tuple[list[str], Integers]:
    """The different cells, and each row's place among them. A gap counts as empty."""
    if isinstance(strings, list):
        places: dict[str, int] = {}
        codes = [places.setdefault(cell or "", len(places)) for cell in strings]
        return list(places), np.array(codes, np.int32)
    coded = pc.fill_null(in_one_piece(strings), "").dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _python_pattern(pattern: str, strings: list[str | None]) -> re.Pattern[str]:
    if r"\pL" in pattern:  # Python has no such class, so it lists the letters that there are.
        letters = sorted(filter(str.isalpha, set("".join(filter(None, strings)))))
        listed = "a-zA-Z" + "".join(letter for letter in letters if not letter.isascii())
        pattern = pattern.replace(r"\pL", listed)
    return _compiled(pattern)


@lru_cache(256)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"(\\.)|\$", lambda found: found[1] or r"\Z", pattern), re.ASCII)


def as_mask(flags: Any) -> Array:
    """Arrow booleans in NumPy, with null as false."""
    flags = pc.fill_null(flags, False) if flags.null_count else flags
    return np.array(flags.to_numpy(zero_copy_only=False), bool)


def is_null(cells: Any) -> Array:
    if isinstance(cells, list):
        return np.array([cell is None for cell in cells], bool)
    return as_mask(pc.is_null(cells)) if cells.null_count else np.zeros(len(cells), bool)


def is_text(cells: Any) -> bool:
    if isinstance(cells, list):
        return isinstance(first_value(cells), str)
    return bool(cells.type == TEXT)


def is_list(cells: Any) -> bool:
    if isinstance(cells, list):
        return isinstance(first_value(cells), list)
    return arrow_types.is_list_type(cells.type)


def is_numeric(cells: Any) -> bool:
    if isinstance(cells, list):
        return isinstance(first_value(cells), _NUMBERS)
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(cells.type) for test in tests)


def is_blank(cells: Any) -> Array:
    if isinstance(cells, list):
        values = trimmed(cells) if is_text(cells) else cells
        return np.array([value is None or value == "" or value != value for value in values], bool)
    if is_text(cells):
        return ~as_mask(pc.not_equal(pc.utf8_trim_whitespace(cells), ""))
    return as_mask(pc.is_null(cells, nan_is_null=True))


def in_one_piece(cells: Any) -> Any:
    return cells.combine_chunks() if hasattr(cells, "chunks") else cells


def evenly_sampled(cells: Any) -> Any:
    if len(cells) <= _SAMPLED_CELLS:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, _SAMPLED_CELLS).astype(np.int64))


def as_strings(cells: Any) -> Any:
    """Cells of any type as a CSV file would spell them; a list's items are joined by spaces."""
    if isinstance(cells, list):
        return cells if is_text(cells) else list(map(_spelled, cells))
    if is_list(cells) and not pa.types.is_nested(cells.type.value_type):
        rows = [row and " ".join(map(str, row)) for row in cells.to_pylist()]
        return pa.array([row or None for row in rows], TEXT)
    try:
        return cells.cast(TEXT)
    except pa.ArrowException:
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], TEXT)


def _spelled(value: Any) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case float() | np.floating():
            text = np.format_float_scientific(value, trim="-", exp_digits=1)
            is_short = -7 < int(text.partition("e")[2] or 0) < 10
            return np.format_float_positional(value, trim="-") if is_short else text
        case datetime():
            zone = "Z" if value.tzname() == "UTC" else value.strftime("%z")
            return value.replace(tzinfo=None).isoformat(" ", "microseconds") + zone
        case time():
            return value.replace(tzinfo=None).isoformat("microseconds")
        case timedelta():
            return str(value // timedelta(microseconds=1))
        case list():
            return " ".join(map(str, value)) or None
    return str(value)


def list_lengths(lists: Any) -> Integers:
    """0 for a gap."""
    if isinstance(lists, list):
        return np.array([len(row or ()) for row in lists], int)
    return pc.fill_null(pc.list_value_length(lists), 0).to_numpy()


def list_items(lists: Any) -> Any:
    if isinstance(lists, list):
        return [item for row in lists for item in row or ()]
    return pc.list_flatten(lists)


def as_lists(cells: Any) -> Any:
    """The column as lists if it holds vectors, as lists or written out; else None."""
    first = _without_gaps(cells[:1000])
    if is_text(cells):
        return split_vectors(cells) if _are_vectors(first) else None
    if not is_list(cells):
        return None
    items = _without_gaps(list_items(first))[:1000]
    if is_numeric(items):
        return cells
    is_strings = len(items) and (is_text(items) or getattr(items, "type", "") == "string")
    return cells if is_strings and parse_numbers(items)[1].mean() > 0.5 else None


def split_vectors(texts: Any) -> Any:
    """From "[0.1, 0.2]", or the same with other brackets, other separators, or no brackets."""
    texts, ends = if_else(_is_gap(texts), None, texts), "[](){} \t\r\n"
    if isinstance(texts, list):
        return [text and re.split(_BETWEEN, text.strip(ends)) for text in texts]
    return pc.split_pattern_regex(pc.utf8_trim(texts, ends), _BETWEEN)


def are_number_rows(texts: Any) -> Array:
    """Which are several numbers, all with the same sign between them."""
    rows = "|".join(f"(?:{between}{_ITEM})+" for between in (r"\s+", *_SEPARATORS))
    return matches(texts, rf"^\s*[\[({{]?\s*{_ITEM}(?:{rows})\s*[\])}}]?\s*$")


def _without_gaps(cells: Any) -> Any:
    return taken(cells, np.flatnonzero(~is_null(cells)))


def _is_gap(texts: Any) -> Array:
    return is_null(texts) | is_among(trimmed(texts), [*MISSING_WORDS, "[]"])


def _are_vectors(texts: Any) -> bool:
    """Without square brackets, they must be unlike "1,234.5" and telephone numbers."""
    if not len(texts) or matches(texts[:1], r"[\pL]{5}|\d:")[0]:  # That settles most columns.
        return False
    if not len(texts := taken(texts, np.flatnonzero(~_is_gap(texts)))):
        return False
    if matches(texts, r"^\s*\[[\d\s,.eE+-]*\d[\d\s,.]*\]\s*$").all():
        return True
    if not matches(texts[:1], r"[\s,;|]")[0] or are_number_rows(texts[:100]).mean() < 0.9:
        return False
    lists = split_vectors(texts[:100])
    lengths = list_lengths(lists)
    has_fractions = matches(list_items(lists), r"\.").mean() > 0.5
    is_even = (lengths == np.median(lengths)).mean() >= 0.9
    return bool(is_even and (has_fractions or np.median(lengths) >= _LONG_VECTOR))


def as_column(values: Array) -> Any:
    """An array's values, or its rows as vectors."""
    if values.shape == (1,) and type(text := values[0]) is str and text.isascii():
        return [text]  # The commonest request of all.
    plain = plain_table({"cells": values})
    return (as_table({"cells": values}) if plain is None else plain).column(0)


def as_table(columns: Any) -> Any:
    """An Arrow table from a data frame or a dictionary of columns, with one type for all text."""
    return arrow_types.typed_table(columns)[0]
