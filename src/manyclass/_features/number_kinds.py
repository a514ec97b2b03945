"""Whether a column of texts holds numbers, dates or times, and how it writes them."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from manyclass._core.wording import listed, quoted
from manyclass._features.notations import (
    GIVE_DECIMAL,
    GIVE_ORDER,
    ColumnMarks,
    DateOrders,
    Notation,
    given_order,
)
from manyclass._features.number_cells import without_prefix
from manyclass._readers.batch import Origin
from manyclass._readers.cells import evenly_sampled, matches
from manyclass._readers.dates import DATE, MINUTES_FIRST, TIME
from manyclass._readers.notation import GAP_WORDS, Marks, Reading, read_cell
from manyclass._readers.units import ABRIDGED, CURRENCY_SIGNS, MAGNITUDES, factor, is_known

FEW_VALUES = 12

_PREFIX = re.compile(r"\D{0,20}?(?=[+-]?\.?\d)")


class Finding(NamedTuple):
    is_number: bool
    unit: str
    notation: Notation
    doubt: str = ""  # What the user should know, following the column's name.


def find_numbers(name: str, filled: Any, origin: Origin, is_asked: bool) -> Finding:
    """Other cells among numbers are slips, which are refused later with their line, unless they are
    so many that they are a habit. Then they count as missing, while numbers are the rule."""
    prefix = _prefix(evenly_sampled(filled).to_pylist(), is_asked)
    filled = without_prefix(filled, prefix) if prefix else filled
    cells = evenly_sampled(filled).to_pylist()
    read = {cell: read_cell(cell, origin.marks) for cell in set(cells)}
    readings = [reading for cell in cells if (reading := read[cell])]
    unit = _unit(readings, is_asked)
    if unit == TIME and _has_minutes_first(filled):
        unit = MINUTES_FIRST
    odd = {cell for cell, reading in read.items() if not (reading and reading.suits(unit))}
    vague = [c for c in cells if c.lower() in GAP_WORDS or ((r := read[c]) and r.is_limit)]
    has_few = len(read) <= FEW_VALUES
    slips = [cell for cell in cells if cell in odd and cell.lower() not in GAP_WORDS]
    n_numbers = sum(cell not in odd for cell in cells)
    n_unusual = len(slips) + len(vague) * has_few  # As "3+" and "unknown" are, among few answers.
    is_habit = n_unusual >= max(3, len(cells) / 20)
    most_slips = len(cells) / (5 if is_habit else 2)
    is_number = bool(n_numbers) and len(slips) <= most_slips and not (is_habit and has_few)
    is_lenient = bool(n_numbers) and (is_habit or not is_number)
    notation = Notation(name, prefix=prefix, is_lenient=is_lenient and bool(slips or has_few))
    if not (is_asked or is_number):
        is_rare = 3 * max(n_numbers, sum(bool(r.unit) for r in readings)) < len(cells)
        if has_few or (is_rare and 3 * len(odd) > len(read)):
            return Finding(False, "", notation)
        if not (unit or n_numbers) or _are_codes(readings, unit):
            return Finding(False, "", notation)
        doubt = (
            f"holds {'dates' if unit == DATE else 'numbers'}, but also cells such as "
            f"{listed(list(dict.fromkeys(slips)), 3)}. To count those as missing, give "
            f"--number {quoted(name)} (number= in Python)"
        )
        return Finding(False, "", notation, doubt)
    if not is_asked and has_few and 2 * len(read) <= len(cells) and _are_names(read):
        return Finding(False, "", notation)
    doubt = ""
    if unit == DATE:
        unit, doubt = _date_unit(filled, origin, readings)
        if doubt:  # If they are asked for, reading them refuses what is unclear.
            return Finding(is_asked, unit, notation, doubt)
    elif not unit.startswith(TIME):
        marks = shown_marks(name, filled, origin)
        notation = replace(notation, comma=marks.comma, point=marks.point)
        doubt = doubt_of_points(filled) if marks.comma is None else ""
    if vague and not is_asked:
        doubt = (
            f"has cells such as {listed(list(dict.fromkeys(vague)), 3)}. A limit such as <5 is "
            "read as 5, and a word as a missing number. To confirm that, give "
            f"--number {quoted(name)} (number= in Python)"
        )
    return Finding(is_number, unit, notation, doubt)


def shown_marks(name: str, cells: Any, origin: Origin) -> Marks:
    column = ColumnMarks(name, origin, None)
    column.revise(cells, str)
    return column.marks


def doubt_of_points(cells: Any) -> str:
    """For 950 beside 72.500, where nothing shows a decimal mark."""
    is_pointed = matches(cells, r"\.")
    is_grouped = matches(cells, r"^\D*[1-9]\d{0,2}\.\d{3}\D*$")
    is_whole = matches(cells, r"^\D*[1-9]\d\d\D*$")
    if is_grouped.sum() < 5 or (is_pointed != is_grouped).any() or not is_whole.any():
        return ""
    return (
        f"has {quoted(cells[int(is_grouped.argmax())])}, whose point is read as a decimal one, but "
        f"could group thousands. To be sure, {GIVE_DECIMAL}"
    )


def _prefix(cells: list[str], is_asked: bool) -> str:
    """As in "pH 7.2". Before whole numbers, it more likely makes them names, such as "Room 12"."""
    found = _PREFIX.match(cells[0])
    if not (found and (prefix := found[0]).strip()) or read_cell(cells[0], Marks()):
        return ""
    rests = [cell.removeprefix(prefix) for cell in cells if cell.startswith(prefix)]
    has_fractions = 2 * sum(bool(re.fullmatch(r"-?[\d.,]+[.,]\d+", r)) for r in rests) > len(cells)
    is_measure = has_fractions and not prefix[-1].isalpha() and prefix[-1] not in "._-"
    return prefix if 2 * len(rests) > len(cells) and (is_asked or is_measure) else ""


def _unit(readings: list[Reading], is_asked: bool) -> str:
    """The one that most cells wear, or can be turned into."""
    worn = Counter(reading.unit for reading in readings if reading.unit)
    n_worn = worn.total()
    is_abridged = set(worn) <= set(MAGNITUDES) and len(worn) + (n_worn < len(readings)) > 1
    if is_abridged and (set(worn) & set("kK") or len(worn) > 1):
        return ABRIDGED
    counts = {
        unit: sum(count for other, count in worn.items() if factor(other, unit) is not None)
        for unit in [TIME] * (TIME in worn) + [unit for unit, _ in worn.most_common(3)]
    }
    unit = max(counts, key=counts.__getitem__, default="")
    if not unit or 2 * counts[unit] > len(readings):
        return unit
    if unit in (DATE, TIME, *CURRENCY_SIGNS):
        return unit if is_asked and n_worn == len(readings) and len(unit) > 1 else ""
    is_habit = counts[unit] == n_worn >= max(3, len(readings) / 20)
    return unit if is_asked or (is_habit and len(unit) > 1 and is_known(unit)) else ""


def _are_codes(readings: list[Reading], unit: str) -> bool:
    """As seats such as 12A and 14C are."""
    return not unit and 2 * sum(len(reading.unit) == 1 for reading in readings) > len(readings)


def _are_names(read: dict[str, Reading | None]) -> bool:
    """As "4G" and "2nd" are, where there are few of them, and "4GB" is not."""
    worn = [re.fullmatch(r"\d+([A-Za-z]+)", cell) for cell in read]
    return all(found and not (found[1][1:] and is_known(found[1])) for found in worn)


def _has_minutes_first(filled: Any) -> bool:
    """Whether 59:30 is less than 1:02:03, or 1:02 is about 1:02.5."""
    is_long = matches(filled, r"^(2[4-9]|[3-5]\d):\d\d$").any()
    has_hours = matches(filled, r"^\d+:\d\d:\d\d").any()
    return bool((is_long and has_hours) or matches(filled, r"^\d+:\d\d[.,]\d+$").any())


def _date_unit(filled: Any, origin: Origin, readings: list[Reading]) -> tuple[str, str]:
    """With the order of day and month, and a doubt if the cells do not show one."""
    dates, given = DateOrders(filled), given_order(origin)
    unit = dates.shown(given)
    is_unclear = unit == DATE and 2 * sum(r.value is None for r in readings) > len(readings)
    if not is_unclear and (given or not dates.may_start_with_year):
        return unit, ""
    remedy = GIVE_ORDER if origin.file else "write them as 2024-01-31"
    return DATE, (
        f"holds dates such as {quoted(filled[int(dates.rows[0])])}, and none shows the order of "
        f"day, month and year. To read them as dates, {remedy}"
    )
