"""How a column's numbers and dates are written: as in training, unless its cells show otherwise."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._core.arrays import Array
from manyclass._core.wording import quoted
from manyclass._readers.batch import Origin
from manyclass._readers.cells import (
    contains,
    is_null,
    matches,
    named_groups,
    parse_numbers,
    taken,
)
from manyclass._readers.dates import (
    DATE,
    DAY_FIRST,
    MONTH_ALWAYS_FIRST,
    MONTH_FIRST,
    ORDERS,
    UNORDERED,
    YEAR_FIRST,
)
from manyclass._readers.notation import Marks

Where = Callable[[int], str]

GIVE_DECIMAL = "give the decimal mark with --decimal (DataFile's decimal= in Python)"
GIVE_ORDER = "give --date-order dmy, mdy or ymd (DataFile's date_order= in Python)"
_EITHER = r"^\D*[1-9]\d{{0,2}}[{0}]\d{{3}}(?:[^\d.,eE]\D*)?$"
# Unless it has the other form above, such a cell has {0} as its decimal mark.
_DECIMAL = "^\\D*(?:\\d[\\d{1}' \xa0\u202f]*|[^\\pL.,])?[{0}]\\d+(?:[^\\d.,][^.,]*\\.?)?$"
_GROUPS = r"^\D*[1-9]\d{{0,2}}(?:[{0}]\d{{3}}){{2,}}\D*$"


@dataclass(frozen=True)
class Notation:
    """How the training file wrote a numeric column's cells."""

    column: str | None = None  # None for that of the whole file, which the other columns follow.
    comma: bool | None = None  # As in ``Marks``.
    point: bool | None = True
    prefix: str = ""  # What stands before every number, such as "pH ".
    is_lenient: bool = False  # Whether a cell that is no number is missing, and no error.


class ColumnMarks:
    """The decimal mark of one column, through the batches of one source."""

    def __init__(self, name: str, origin: Origin, learned: Notation | None) -> None:
        """Without a ``learned`` notation, nothing is expected of the cells, or kept of them."""
        self._name, self._key = name, (name, learned)
        self._settled = origin.settled if learned else {}
        self._is_given = bool(origin.file and origin.file.decimal)
        own = marks = expected = origin.marks
        if learned and learned.comma is not None and not self._is_given:
            marks = expected = Marks(learned.comma, learned.point)
            if origin.file and own == Marks():  # Such formats write their numbers with a point.
                expected = Marks(learned.comma, True)
                marks = marks if learned.column else expected
            elif learned.column is None:
                marks = _revised(marks, own)
        self._expected = expected if learned else None
        self._is_first = self._key not in self._settled
        self.marks: Marks = self._settled.setdefault(self._key, marks)

    @property
    def is_expected(self) -> bool:
        return self._expected is None or self.marks[:2] == self._expected[:2]

    def revise(self, cells: Any, where: Where) -> None:
        """By the cells that can be read in one way only. It warns of the others that this sways."""
        if self._is_given:
            return
        either = {mark: matches(cells, _EITHER.format(mark)) for mark in ",."}
        commas, points = (
            (matches(cells, _DECIMAL.format(mark, other)) & ~either[mark])
            | matches(cells, _GROUPS.format(other))
            for mark, other in (",.", ".,")
        )
        before = self.marks
        if commas.any() and not (points.any() and before.comma is not None):
            is_grouped = (commas & matches(cells, r"\d\.\d")).any()
            self.marks = _revised(before, Marks(True, False if is_grouped else None))
        elif points.any() and not commas.any():
            self.marks = Marks(False, True)
        self._settled[self._key] = self.marks
        if not self._is_first and bool(before.comma) != bool(self.marks.comma):
            self._warn(cells, commas | points, where, "its decimal mark differs from earlier rows'")
        for mark, expected, found in zip(",.", self._expected or (), self.marks, strict=False):
            if None not in (expected, found) and expected != found and either[mark].any():
                role = "a decimal one" if found else "grouping thousands"
                self._warn(cells, either[mark], where, f"its mark is read as {role}")
                self._settled[self._key, "is told"] = True

    def _warn(self, cells: Any, is_meant: Array, where: Where, what: str) -> None:
        if (self._key, "is told") not in self._settled:
            row = int(is_meant.argmax())
            warnings.warn(
                f"{where(row)}: {quoted(self._name)} has {quoted(cells[row])}, and {what}. The "
                f"data's numbers are not all written as in training. To be sure, {GIVE_DECIMAL}.",
                stacklevel=1,
            )


def _revised(marks: Marks, shown: Marks) -> Marks:
    agrees = shown.comma == marks.comma and marks.point is not None
    return marks if shown.comma is None or agrees else shown


class DateOrders:
    """What the dates such as 01/02/24 among some cells allow."""

    def __init__(self, cells: Any) -> None:
        parts = named_groups(cells, rf"^{UNORDERED}(?:$|[^\d])")
        self.rows = np.flatnonzero(~is_null(parts[0]))
        first, mark, second, last = (taken(part, self.rows) for part in parts)
        self._first, self._second, self._last = (
            parse_numbers(part)[0] for part in (first, second, last)
        )
        self._has_points = 2 * contains(mark, ".").sum() > len(self.rows)
        self.is_either = (np.maximum(self._first, self._second) <= 12) & (
            self._first != self._second
        )

    def n_against(self, order: str) -> int:
        if order == YEAR_FIRST:
            return int(((self._second > 12) | (self._last > 31)).sum())
        day, month = (self._first, self._second)[:: 1 if order == DAY_FIRST else -1]
        return int(((day > 31) | (month > 12)).sum())

    def shown(self, given: str | None = None) -> str:
        """``DATE`` if they show none. The ``given`` order stands unless they contradict it."""
        if not len(self.rows) or (given and not self.n_against(given)):
            return given or DATE
        if (self._first > 31).mean() > 0.05:
            return YEAR_FIRST
        month_first = MONTH_ALWAYS_FIRST if self._has_points else MONTH_FIRST
        lead = self.n_against(month_first) - self.n_against(DAY_FIRST)
        return DAY_FIRST if lead > 0 else month_first if lead < 0 else given or DATE

    @property
    def may_start_with_year(self) -> bool:
        """Whether the last part varies as days do, and the first as years do."""
        n_first, n_last = len(np.unique(self._first)), len(np.unique(self._last))
        return n_last > max(12, 2 * n_first) and not self.n_against(YEAR_FIRST)


def given_order(origin: Origin) -> str | None:
    return ORDERS[origin.file.date_order] if origin.file and origin.file.date_order else None


def date_order(name: str, cells: Any, origin: Origin, where: Where, unit: str) -> str:
    """The first batch with such dates settles it, and a later date against it is refused."""
    if (name, unit) in origin.settled or not len((dates := DateOrders(cells)).rows):
        return str(origin.settled.get((name, unit), unit))
    expected = given_order(origin) or (None if unit == DATE else unit)
    order = dates.shown(expected)
    if expected and order != expected:
        if dates.n_against(order) or YEAR_FIRST in (order, expected):
            order = expected
        elif dates.is_either.any() and not (order == unit and given_order(origin)):
            row = int(dates.rows[dates.is_either.argmax()])
            warnings.warn(
                f"{where(row)}: {quoted(name)} has {quoted(cells[row])}, which is read with the "
                f"{'day' if order == DAY_FIRST else 'month'} first, as its other dates show, "
                f"though the other order was expected. To be sure, {GIVE_ORDER}.",
                stacklevel=1,
            )
    if order != DATE:
        origin.settled[name, unit] = order
    return order
