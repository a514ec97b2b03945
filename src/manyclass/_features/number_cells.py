"""Reading the cells of a numeric column. Only those that are not plain are read one by one."""

import contextlib
import math
import re
import warnings
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats
from manyclass._core.deferred import pa, pc
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, quoted
from manyclass._features.notations import GIVE_ORDER, ColumnMarks, Notation, Where, date_order
from manyclass._readers.batch import Origin
from manyclass._readers.cells import (
    as_floats,
    as_strings,
    contains,
    distinct,
    first_value,
    if_else,
    in_one_piece,
    is_among,
    is_null,
    is_numeric,
    matches,
    named_groups,
    parse_numbers,
    replaced,
    taken,
    trimmed,
    without_pattern,
)
from manyclass._readers.dates import DATE, DAY_AND_CLOCK, DAYS_TO_1970, TIME
from manyclass._readers.notation import GAP_WORDS, MISSING_WORDS, Marks, read_cell
from manyclass._readers.units import factor

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_LAST_DAY = 2_958_467  # The year 9999 has ended in every zone.
_MICROSECOND, _YEAR_1970 = timedelta(microseconds=1), datetime(1970, 1, 1, tzinfo=UTC)
_ISO_MOMENT = (  # As much of ISO 8601 as Arrow reads.
    r"^\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3])(:\d\d(:\d\d(\.\d{1,6})?)?)?(Z|[+-]\d\d(:?[0-5]\d)?)?)?$"
)


def is_missing_word(cells: Any, origin: Origin) -> Array:
    """The cells must have been trimmed."""
    words = [*MISSING_WORDS, *(word.strip().lower() for word in origin.missing)]
    return is_null(cells) | is_among(cells, words)


def stands_for_missing(values: Floats, origin: Origin) -> Array:
    """Which are numbers that the user has declared missing, however they were spelled."""
    if not origin.missing:
        return np.zeros(values.shape, bool)
    declared, is_number = parse_numbers(list(origin.missing))
    is_nan_declared = np.isnan(declared[is_number]).any()
    return np.isin(values, declared) | (np.isnan(values) & is_nan_declared)


def declared_unit(cells: Any) -> str | None:
    """That of a column whose type is one of dates or times."""
    if isinstance(cells, list):
        first = first_value(cells)
        return (
            DATE
            if isinstance(first, date)
            else TIME
            if isinstance(first, time | timedelta)
            else None
        )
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
        cell = quoted(float(cells[row]) if isinstance(cells[row], np.floating) else cells[row])
        return InputError(f"{where(row)}: the numeric column {quoted(name)} has {cell}. {remedy}")

    if is_numeric(cells):
        values, is_missing = as_floats(cells), is_null(cells)
    elif declared_unit(cells) == unit.partition(",")[0]:
        values, is_missing = _declared_days(cells), is_null(cells)
    else:
        texts = in_one_piece(as_strings(cells))
        values, is_missing = _parse(name, texts, origin, where, unit, notation, refuse)
    if origin.missing:
        is_missing |= stands_for_missing(values, origin)
        values = np.where(is_missing, np.nan, values)
    if np.count_nonzero(is_sound := np.isfinite(values) | is_missing) < len(values):
        row = int(is_sound.argmin())
        raise refuse(row, not_finite_remedy(values[row], origin))
    if unit.startswith(DATE) and (is_wrong := abs(values) > _LAST_DAY).any():
        # Such as 20240131, or the milliseconds that pandas writes into JSON.
        raise refuse(int(is_wrong.argmax()), _remedy(False, unit, origin))
    return values


def not_finite_remedy(value: float, origin: Origin) -> str:
    if origin.file is None:
        return "NaN and infinity cannot be used; write None if the value is missing."
    return f"NaN and infinity cannot be used; if it stands for a gap, give --missing={value}."


def without_prefix(cells: Any, prefix: str) -> Any:
    return without_pattern(cells, f"^{re.escape(prefix.strip())} *")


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
    cells = trimmed(cells)
    is_missing = is_missing_word(cells, origin)
    cells = if_else(is_missing, None, cells)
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
        values[rows] = _parse_moments(taken(cells, rows), unit)
        rows = rows[np.isnan(values[rows])]
    if not len(rows):
        return values, is_missing
    rest = taken(cells, rows)
    values[rows] = read = _read_distinct(rest, column.marks, unit)
    is_gap = is_among(rest, GAP_WORDS)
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
    is_percent = matches(cells, "%$") if unit == "%" else None
    if unit and not unit.startswith(DATE):
        cells = _without_unit(cells, unit)
    group = "," if marks.comma is False else "." if marks.point is False else ""
    if group and contains(cells, group).any():
        pattern = rf"^-?[1-9]\d{{0,2}}(\{group}\d{{3}})+([^\d{group}]\d*)?$"
        cells = if_else(matches(cells, pattern), replaced(cells, group, ""), cells)
    if marks.comma or not marks.point:
        pointed = replaced(cells, ",", ".") if marks.comma else cells
        cells = if_else(contains(cells, "."), None, pointed)
    values, is_read = parse_numbers(cells)
    return values if is_percent is None else values / np.where(is_percent, 100, 1), is_read


def _without_unit(cells: Any, unit: str) -> Any:
    if unit != "%" and matches(cells, f"^{re.escape(unit)}").any():
        return without_prefix(cells, unit)
    return without_pattern(cells, f" ?{re.escape(unit)}$")


def _microseconds(value: Any) -> int:
    """Since the start of 1970 in UTC, or since midnight."""
    if isinstance(value, time):
        value = datetime.combine(_YEAR_1970, value, UTC)
    elif isinstance(value, date):
        value = value if isinstance(value, datetime) else datetime.combine(value, time())
        value = value if value.tzinfo else value.replace(tzinfo=UTC)
    return (value if isinstance(value, timedelta) else value - _YEAR_1970) // _MICROSECOND


def _declared_days(cells: Any) -> Floats:
    if isinstance(cells, list):
        ticks = as_floats([None if cell is None else _microseconds(cell) for cell in cells])
        return ticks / _TICKS_A_DAY["us"] + DAYS_TO_1970 * (declared_unit(cells) == DATE)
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
    can_be_iso = not is_time or (unit == TIME and matches(cells, r"^\d\d:").all())
    if can_be_iso and (ticks := _iso_microseconds(cells, "1970-01-01 " * is_time)) is not None:
        return ticks / _TICKS_A_DAY["us"] + (0 if is_time else DAYS_TO_1970)
    if is_time:
        return np.full(len(cells), np.nan)
    days, clocks = named_groups(cells, DAY_AND_CLOCK)
    values = _read_distinct(days, Marks(), unit) + _read_distinct(clocks, Marks(), TIME)
    return np.where(np.isfinite(values), values, np.nan)


def _iso_microseconds(cells: Any, prefix: str) -> Array | None:
    """If all are moments of ISO 8601, and all or none have a zone."""
    if isinstance(cells, list):
        if matches(stamps := [prefix + cell for cell in cells], _ISO_MOMENT).all():
            with contextlib.suppress(ValueError):
                moments = list(map(datetime.fromisoformat, stamps))
                if len({moment.tzinfo is None for moment in moments}) == 1:
                    return np.array(list(map(_microseconds, moments)))
        return None
    stamps = pc.utf8_replace_slice(cells, 0, 0, prefix) if prefix else cells
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            pc.cast(stamps[:1], kind := pa.timestamp("us", zone))  # A failing cast is slow.
            return pc.cast(stamps, kind).cast(pa.int64()).to_numpy()
    return None


def _read_distinct(cells: Any, marks: Marks, unit: str) -> Floats:
    """NaN for a cell that is no number of this unit, and infinity for one that could be two."""

    def read(text: str) -> float:
        if not ((reading := read_cell(text, marks, unit)) and reading.suits(unit)):
            return math.nan
        if reading.value is None:
            return math.inf
        value = reading.value * (factor(reading.unit, unit) or 1)
        return value if math.isfinite(value) else math.nan

    texts, codes = distinct(cells)
    return np.array(list(map(read, texts)), np.float64)[codes]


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
