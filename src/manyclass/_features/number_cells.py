"""Reading the cells of a numeric column. Python sees only the distinct ones that Arrow cannot."""

import contextlib
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._features.notations import GIVE_ORDER, ColumnMarks, Notation, Where, date_order
from manyclass._readers.batch import Origin
from manyclass._readers.cells import (
    TEXT,
    as_mask,
    as_strings,
    in_one_piece,
    is_null,
    is_numeric,
    matches,
    parse_numbers,
)
from manyclass._readers.dates import DATE, DAY_AND_CLOCK, DAYS_TO_1970, TIME
from manyclass._readers.notation import GAP_WORDS, MISSING_WORDS, Marks, read_cell
from manyclass._readers.units import factor

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def is_missing_word(trimmed: Any, origin: Origin) -> Array:
    words = pa.array([*MISSING_WORDS, *(word.strip().lower() for word in origin.missing)], TEXT)
    return is_null(trimmed) | as_mask(pc.is_in(pc.utf8_lower(trimmed), words))


def stands_for_missing(values: Floats, origin: Origin) -> Array:
    """Which are numbers that the user has declared missing, however they were spelled."""
    if not origin.missing:
        return np.zeros(values.shape, bool)
    declared, is_number = parse_numbers(pa.array(origin.missing, TEXT))
    is_nan_declared = np.isnan(declared[is_number]).any()
    return np.isin(values, declared) | (np.isnan(values) & is_nan_declared)


def declared_unit(cells: Any) -> str | None:
    """That of a column whose type is one of dates or times."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return DATE
    return TIME if pa.types.is_time(cells.type) or pa.types.is_duration(cells.type) else None


def read_numbers(
    name: str,
    cells: Any,
    origin: Origin,
    where: Where,
    unit: str = "",
    notation: Notation | None = None,
) -> Floats:
    """NaN where a value is missing. Any other cell that is no finite number is an error."""

    def refuse(row: int, remedy: str) -> InputError:
        return InputError(
            f"{where(row)}: the numeric column {quoted(name)} has {quoted(cells[row])}. {remedy}"
        )

    if is_numeric(cells):
        values = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        is_missing = is_null(cells)
    elif declared_unit(cells) == unit.partition(",")[0]:
        values, is_missing = _declared_days(cells), is_null(cells)
    else:
        texts = in_one_piece(as_strings(cells))
        values, is_missing = _parse(name, texts, origin, where, unit, notation, refuse)
    if origin.missing:
        is_missing |= stands_for_missing(values, origin)
        values = np.where(is_missing, np.nan, values)
    if (is_wrong := ~(np.isfinite(values) | is_missing)).any():
        raise refuse(int(is_wrong.argmax()), not_finite_remedy(values[is_wrong.argmax()], origin))
    return values


def not_finite_remedy(value: float, origin: Origin) -> str:
    if origin.file is None:
        return "NaN and infinity cannot be used; write None if the value is missing."
    return f"NaN and infinity cannot be used; if it stands for a gap, give --missing={value}."


def without_prefix(cells: Any, prefix: str) -> Any:
    return pc.replace_substring_regex(cells, f"^{_literal(prefix.strip())} *", "")


def _parse(
    name: str,
    cells: Any,
    origin: Origin,
    where: Where,
    unit: str,
    notation: Notation | None,
    refuse: Callable[[int, str], InputError],
) -> tuple[Floats, Array]:
    """The values, and which are missing."""
    column = ColumnMarks(name, origin, notation)
    if not unit and column.is_expected:
        values, is_read = _parse_plain(cells, column.marks, unit)
        if is_read.all():
            return values, ~is_read
    cells = pc.utf8_trim_whitespace(cells)
    is_missing = is_missing_word(cells, origin)
    cells = pc.if_else(is_missing, None, cells)
    if notation and notation.prefix:
        cells = without_prefix(cells, notation.prefix)
    values, is_read = _parse_plain(cells, column.marks, unit)
    if unit.startswith(DATE):
        unit = date_order(name, cells, origin, where, unit)
    elif not unit.startswith(TIME) and not (column.is_expected and (is_read | is_missing).all()):
        column.revise(cells, where)
        values, is_read = _parse_plain(cells, column.marks, unit)
    rows = np.flatnonzero(~(is_read | is_missing))
    if len(rows) and unit.startswith((DATE, TIME)):
        values[rows] = _parse_moments(cells.take(rows), unit)
        rows = rows[np.isnan(values[rows])]
    rest = cells.take(rows)
    values[rows] = read = _read_distinct(rest, column.marks, unit)
    is_gap = as_mask(pc.is_in(pc.utf8_lower(rest), pa.array(GAP_WORDS, TEXT)))
    is_slip, is_lenient = np.isnan(read) & ~is_gap, bool(notation and notation.is_lenient)
    if (is_wrong := np.isinf(read) | (is_slip & (not is_lenient))).any():
        at = int(is_wrong.argmax())
        raise refuse(int(rows[at]), _remedy(bool(np.isinf(read[at])), unit, origin))
    if is_slip.any():
        at = int(is_slip.argmax())
        warnings.warn(
            f"{where(int(rows[at]))}: {quoted(name)} has {counted(int(is_slip.sum()), 'cell')} "
            f"such as {quoted(rest[at])} that cannot be read as its numbers, and count as missing.",
            stacklevel=1,
        )
    is_missing[rows] = np.isnan(read)
    return values, is_missing


def _parse_plain(cells: Any, marks: Marks, unit: str) -> tuple[Floats, Array]:
    """Those that are plain but for the column's unit, and for marks whose meaning is known."""
    if unit.startswith(TIME):
        return np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    is_percent = as_mask(pc.ends_with(cells, "%")) if unit == "%" else None
    if unit and not unit.startswith(DATE):
        cells = _without_unit(cells, unit)
    group = "," if marks.comma is False else "." if marks.point is False else ""
    if group and (has_group := pc.match_substring(cells, group)).true_count:
        pattern = rf"^-?[1-9]\d{{0,2}}(\{group}\d{{3}})+([^\d{group}]\d*)?$"
        is_grouped = pc.and_(has_group, pc.match_substring_regex(cells, pattern))
        cells = pc.if_else(is_grouped, pc.replace_substring(cells, group, ""), cells)
    if marks.comma or not marks.point:
        pointed = pc.replace_substring(cells, ",", ".") if marks.comma else cells
        cells = pc.if_else(pc.match_substring(cells, "."), None, pointed)
    values, is_read = parse_numbers(cells)
    return values if is_percent is None else values / np.where(is_percent, 100, 1), is_read


def _without_unit(cells: Any, unit: str) -> Any:
    if pc.starts_with(cells, unit).true_count and unit != "%":
        return without_prefix(cells, unit)
    return pc.replace_substring_regex(cells, f" ?{_literal(unit)}$", "")


def _literal(text: str) -> str:
    return "".join(rf"\x{{{ord(letter):x}}}" for letter in text)


def _declared_days(cells: Any) -> Floats:
    kind, zero = cells.type, 0
    if declared_unit(cells) == DATE:
        kind, zero = pa.timestamp("us", getattr(kind, "tz", None)), DAYS_TO_1970
    elif pa.types.is_time(kind):
        kind = pa.time64("ns")
    ticks = cells.cast(kind, safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False)
    return ticks / _TICKS_A_DAY[kind.unit] + zero


def _parse_moments(cells: Any, unit: str) -> Floats:
    """NaN for those that are left. Few days and few clock times make up many distinct cells."""
    is_time = unit.startswith(TIME)
    stamps = pc.utf8_replace_slice(cells, 0, 0, "1970-01-01 ") if is_time else cells
    can_be_iso = not is_time or (unit == TIME and matches(cells, r"^\d\d:").all())
    for zone in (None, "UTC") if can_be_iso else ():
        with contextlib.suppress(pa.ArrowInvalid):
            stamps[:1].cast(kind := pa.timestamp("us", zone))  # A failing cast is slow.
            ticks = stamps.cast(kind).cast(pa.int64()).to_numpy()
            return ticks / _TICKS_A_DAY["us"] + (0 if is_time else DAYS_TO_1970)
    if is_time:
        return np.full(len(cells), np.nan)
    days, clocks = (pc.fill_null(p, "") for p in pc.extract_regex(cells, DAY_AND_CLOCK).flatten())
    values = _read_distinct(days, Marks(), unit) + _read_distinct(clocks, Marks(), TIME)
    return np.where(np.isfinite(values), values, np.nan)


def _read_distinct(cells: Any, marks: Marks, unit: str) -> Floats:
    """NaN for a cell that is no number of this unit, and infinity for one that could be two."""

    def read(text: str) -> float:
        if not ((reading := read_cell(text, marks, unit)) and reading.suits(unit)):
            return math.nan
        if reading.value is None:
            return math.inf
        value = reading.value * (factor(reading.unit, unit) or 1)
        return value if math.isfinite(value) else math.nan

    coded = cells.dictionary_encode()
    distinct = np.array(list(map(read, coded.dictionary.to_pylist())), np.float64)
    return distinct[coded.indices.to_numpy()]


def _remedy(is_unclear: bool, unit: str, origin: Origin) -> str:
    if unit.startswith(DATE):
        doubt = "Its day could be its month. " if is_unclear else ""
        if origin.file is None:
            return f"{doubt}Write a date as 2024-01-31, or None if it is missing."
        return (
            f"{doubt}Write a date as 2024-01-31, or {GIVE_ORDER}, or name the word with --missing "
            "if it stands for a gap; or train with --ignore and the column's name."
        )
    if is_unclear:
        how = "Give the decimal mark with --decimal (DataFile's decimal= in Python)."
        how = how if origin.file else "Give numbers in the place of these texts."
        return f"Its mark could be a decimal one, or group thousands. {how}"
    example = "time such as 13:45:00" if unit.startswith(TIME) else "plain number such as 1234.5"
    gap = "name the word with --missing" if origin.file else "None"
    return (
        f"Write a {example}, or {gap} if it stands for a gap. If the column holds no numbers, "
        "train with --category, --text or --ignore and its name."
    )
