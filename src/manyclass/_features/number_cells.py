"""Reading the cells of a numeric column."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from manyclass._core.arrays import Array, Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._readers.batch import Origin
from manyclass._readers.cells import (
    TEXT,
    as_mask,
    as_strings,
    in_one_piece,
    is_null,
    is_numeric,
    parse_numbers,
)
from manyclass._readers.notation import (
    CURRENCIES,
    DATE,
    DAY_FIRST,
    DAYS_TO_1970,
    MISSING_WORDS,
    MONTH_FIRST,
    Marks,
    find_marks,
    read_cell,
)

_SAMPLED_CELLS = 1000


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


def read_numbers(
    name: str, cells: Any, origin: Origin, where: Callable[[int], str], unit: str = ""
) -> Floats:
    """NaN where a value is missing. Any other cell that is no finite number is an error."""

    def refuse(row: int, remedy: str) -> InputError:
        return InputError(
            f"{where(row)}: the numeric column {quoted(name)} has {quoted(cells[row])}. {remedy}"
        )

    if is_numeric(cells):
        values = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        is_missing = is_null(cells)
    else:
        values, is_missing = _parse(as_strings(cells), origin, unit, refuse)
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


def _parse(
    cells: Any, origin: Origin, unit: str, refuse: Callable[[int, str], InputError]
) -> tuple[Floats, Array]:
    """The values, and which are missing. Only cells that Arrow cannot read are read one by one."""
    marks = origin.marks
    values, is_number = _parse_plain(cells, marks)
    is_missing = np.zeros(len(cells), bool)
    if is_number.all():
        return values, is_missing
    cells = pc.utf8_trim_whitespace(in_one_piece(cells))
    is_missing = is_missing_word(cells, origin)
    if not marks.comma and not (origin.file and origin.file.decimal):
        # One column may have been typed in another notation than the rest of the file.
        unread = cells.filter(~(is_number | is_missing))[:_SAMPLED_CELLS].to_pylist()
        if (own := find_marks(unread, None)).comma is not None:
            marks = own
    values, is_number = _parse_plain(pc.if_else(is_missing, None, cells), marks)
    rows = np.flatnonzero(~(is_number | is_missing))
    if unit.startswith(DATE) and (days := _iso_days(cells.take(rows))) is not None:
        values[rows] = days
        return values, is_missing
    coded = cells.take(rows).dictionary_encode()
    codes, texts, read = coded.indices.to_numpy(), coded.dictionary.to_pylist(), []
    if unit == DATE:  # Then only these cells can show whether days or months come first.
        orders = (reading.unit for text in texts if (reading := read_cell(text, marks)))
        unit = next((order for order in orders if order in (DAY_FIRST, MONTH_FIRST)), DATE)
    for code, text in enumerate(texts):
        reading = read_cell(text, marks, unit)
        if reading is None or reading.value is None or not _suits(reading.unit, unit):
            is_unclear = reading is not None and _suits(reading.unit, unit)
            raise refuse(int(rows[(codes == code).argmax()]), _remedy(is_unclear, unit))
        read.append(reading.value)
    values[rows] = np.array(read, np.float64)[codes]
    return values, is_missing


def _parse_plain(cells: Any, marks: Marks) -> tuple[Floats, Array]:
    if marks.point and not marks.comma:
        return parse_numbers(cells)
    pointed = pc.replace_substring(cells, ",", ".") if marks.comma else cells
    return parse_numbers(pc.if_else(pc.match_substring(cells, "."), None, pointed))


def _iso_days(cells: Any) -> Floats | None:
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:1].cast(kind := pa.timestamp("us", zone))  # A failing cast is slow.
            return cells.cast(kind).cast(pa.int64()).to_numpy() / 86_400e6 + DAYS_TO_1970
    return None


def _suits(worn: str, unit: str) -> bool:
    if worn.startswith(DATE) and unit.startswith(DATE):
        return DATE in (worn, unit) or worn == unit
    return worn in ("", unit) or (worn in CURRENCIES and not unit)


def _remedy(is_unclear: bool, unit: str) -> str:
    if unit.startswith(DATE):
        doubt = "Its day could be its month. " if is_unclear else ""
        return f"{doubt}Write a date as 2024-01-31, or train with --ignore and the column's name."
    if is_unclear:
        return (
            "Its mark could be a decimal one, or group thousands. Give the decimal mark with "
            "--decimal (DataFile's decimal= in Python)."
        )
    return (
        "Write a plain number such as 1234.5, or name the word with --missing if it stands for a "
        "gap. If the column holds no numbers, train with --category, --text or --ignore and "
        "its name."
    )
