"""Numbers and dates as people write them, one cell at a time."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

# "nan" is not among these: it is the trace of a failed computation more often than of a blank.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-", "--", ".", "\\n")
DATE, DAY_FIRST, MONTH_FIRST = "date", "date, day first", "date, month first"
CURRENCIES = frozenset("$€£¥₹")

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I | re.ASCII)
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[+-])?(?P<currency>[$€£¥₹])? ?(?P<late_sign>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '](?=\d{3}))*+)(?P<exponent>[eE][+-]?\d+)?(?P<last_sign>-)?"
    r" ?(?P<unit>[%$€£¥₹]|°[CF]?|(?<= )[A-Za-zμ/]{1,5}[23]?)?(?(open)\))",
    re.ASCII,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*|[1-9]\d?(,\d\d)+,\d{3}")
_EITHER = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_TIME = r"(?:[ T](?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<zone>Z|[+-]\d\d:?\d\d)?)?"
_DATES = [
    re.compile(pattern + _TIME, re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d?)[ -](?P<month>[A-Za-z]{3})[a-z]*[ -](?P<year>\d{4})",
        r"(?P<month>[A-Za-z]{3})[a-z]* (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_UNORDERED_DATE = re.compile(r"(\d\d?)([-/])(\d\d?)\2(\d{4})" + _TIME, re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_ZERO = datetime(1899, 12, 30)  # As in spreadsheets, so their serial numbers mean the same.
DAYS_TO_1970 = (datetime(1970, 1, 1) - _DAY_ZERO).days
_LONGEST_NUMBER = 400


class Marks(NamedTuple):
    """Whether the mark in "1,234" and in "1.234" is a decimal one. None: it could be either."""

    comma: bool | None = None
    point: bool | None = True


class Reading(NamedTuple):
    value: float | None  # None if the cell could mean two things.
    unit: str = ""


def find_marks(cells: Iterable[str], decimal: str | None) -> Marks:
    """What the cells that can be read in one way only say about the others."""
    if decimal:
        return Marks(decimal == ",", decimal == ".")
    seen, is_grouped = set(), False
    for cell in cells:
        if ("," in cell or "." in cell) and (dressed := _DRESSED.fullmatch(_tidy(cell))):
            digits = dressed["digits"]
            mark = digits[max(digits.rfind(","), digits.rfind("."))]
            if not _GROUPED.fullmatch(digits) and _plain_digits(digits, Marks()):
                seen.add(mark)
                is_grouped |= mark == "," and "." in digits
    if seen == {","}:
        return Marks(True, False if is_grouped else None)
    return Marks(False, True) if seen == {"."} else Marks()


def read_cell(cell: str, marks: Marks, unit: str = "") -> Reading | None:
    """None if it is neither a number nor a date. The column's ``unit`` orders day and month."""
    text = _tidy(cell)
    if text.lower() in ("true", "false"):
        return Reading(float(text.lower() == "true"))
    if _PLAIN.fullmatch(text) and (marks.point or "." not in text):
        return Reading(float(text))
    if not (dressed := _DRESSED.fullmatch(text)):
        return _read_date(text, unit)
    signs = [sign for name in ("open", "sign", "late_sign", "last_sign") if (sign := dressed[name])]
    digits = _plain_digits(dressed["digits"], marks)
    if len(signs) > 1 or digits == "":
        return _read_date(text, unit)
    worn = dressed["currency"] or dressed["unit"] or ""
    if digits is None:
        return Reading(None, worn)
    value = float(digits + (dressed["exponent"] or "")) / (100 if worn == "%" else 1)
    return Reading(value if signs in ([], ["+"]) else -value, worn)


def _tidy(cell: str) -> str:
    if len(cell) > _LONGEST_NUMBER:
        return ""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    return cell.strip()


def _plain_digits(digits: str, marks: Marks) -> str | None:
    """Without grouping and with a point; empty if they make no number, None if they make two."""
    if _EITHER.fullmatch(digits):
        is_decimal = marks.comma if "," in digits else marks.point
        return None if is_decimal is None else re.sub("[,.]", "." * is_decimal, digits)
    if digits.isdigit() or _GROUPED.fullmatch(digits):
        return re.sub(r"\D", "", digits)
    at = max(digits.rfind(","), digits.rfind("."))
    whole, fraction = digits[:at], digits[at + 1 :]
    is_whole = whole.isdigit() or not whole or _GROUPED.fullmatch(whole)
    if at < 0 or digits[at] in whole or not is_whole or not (fraction + "0").isdigit():
        return ""
    return re.sub(r"\D", "", whole) + "." + fraction


def _read_date(text: str, unit: str) -> Reading | None:
    if found := _UNORDERED_DATE.fullmatch(text):
        first, second = int(found[1]), int(found[3])
        own = DAY_FIRST if first > 12 else MONTH_FIRST if second > 12 else DATE
        order = unit if own == DATE else own
        if order not in (DAY_FIRST, MONTH_FIRST) and first != second:
            return Reading(None, DATE)
        day, month = (first, second) if order == DAY_FIRST else (second, first)
        return _days(found[4], str(month), str(day), found, own)
    for pattern in _DATES:
        if found := pattern.fullmatch(text):
            return _days(found["year"], found["month"], found["day"], found, DATE)
    return None


def _days(year: str, month: str, day: str, found: re.Match[str], unit: str) -> Reading | None:
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1
        moment = datetime(int(year), number, int(day))
    except ValueError:
        return None
    clock = map(float, (found["time"] or "0").split(":"))
    hours = sum(part / 60**place for place, part in enumerate(clock))
    if (zone := found["zone"] or "Z") != "Z":
        hours -= int(zone[:3]) + int(zone[0] + zone[-2:]) / 60
    return Reading((moment - _DAY_ZERO) / timedelta(days=1) + hours / 24, unit)
