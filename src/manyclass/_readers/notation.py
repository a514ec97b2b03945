"""Numbers as people write them, one cell at a time."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from manyclass._readers.dates import DATE, TIME, read_moment
from manyclass._readers.units import CURRENCY_SIGNS, CURRENCY_WORDS, MAGNITUDES, ORDINAL, factor

__all__ = ["DATE", "GAP_WORDS", "MISSING_WORDS", "Marks", "Reading", "find_marks", "read_cell"]

# "nan" is not among these: it is the trace of a failed computation more often than of a blank.
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-", "--", ".", "\\n")
# These are missing only among numbers. Elsewhere they are answers.
GAP_WORDS = frozenset(
    ("n.d.", "n.d", "nd", "n/d", "n.a.", "n.a", "k.a.", "nr", "nat", "bdl", "<lod", "<loq", "tbd")
) | {"missing", "unknown", "not available", "no data", "..", "...", "---", "\u2013", "\u2014"}

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I | re.ASCII)
_CURRENCY = rf"[A-Z]{{0,3}}\$|[{CURRENCY_SIGNS}]|{CURRENCY_WORDS}"
_WORD = r"[^\W\d_]{1,12}"
_DRESSED = re.compile(
    rf"(?P<limit>[<>]=?|[≤≥~≈])? ?(?P<open>\()?(?P<sign>[+-])?(?:(?P<currency>{_CURRENCY}) *)?"
    r"(?P<late_open>\()? ?(?P<late_sign>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|[ '](?=[0-9]{3}))*)(?P<exponent>[eE][+-]?[0-9]+)?"
    r"(?P<last_sign>--?|\+)? ?"
    rf"(?P<unit>[%‰]|{_CURRENCY}|° ?[CF]?|(?<= )[A-Za-zμ/]{{1,5}}[23]|[ck]?m[23]|"
    rf"(?:sq\.? |/)?{_WORD}(?:/{_WORD}[23]?)?\.?)?(?: old| ago)?(?P<close>\))?"
)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- +({_CURRENCY})")
_HAS_DIGIT = re.compile("[0-9]")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*|[1-9]\d?(,\d\d)+,\d{3}")
_EITHER = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_LONGEST_NUMBER = 400


class Marks(NamedTuple):
    """Whether the mark in "1,234" and in "1.234" is a decimal one. None: it could be either."""

    comma: bool | None = None
    point: bool | None = True
    is_assumed: bool = False  # The numbers may have been typed in any notation, and none shows.


class Reading(NamedTuple):
    value: float | None  # None if the cell could mean two things.
    unit: str = ""
    is_limit: bool = False  # As "<0.1" and "100+" are.

    def suits(self, unit: str) -> bool:
        if unit == TIME and not self.unit:  # As a spreadsheet holds a time. 930 is not 9:30.
            return self.value is not None and 0 <= self.value < 1
        return factor(self.unit, unit) is not None


def find_marks(cells: Iterable[str], decimal: str | None) -> Marks:
    """What the cells that can be read in one way only say about the others."""
    if decimal:
        return Marks(decimal == ",", decimal == ".")
    seen, is_grouped = set(), False
    for cell in cells:
        if ("," in cell or "." in cell) and (dressed := _DRESSED.fullmatch(_tidy(cell))):
            digits = dressed["digits"]
            mark = digits[max(digits.rfind(","), digits.rfind("."))]
            is_word = len(dressed["unit"] or "") > 5 or digits.endswith(mark)  # As "1. Monday".
            if not (is_word or _GROUPED.fullmatch(digits)) and _plain_digits(digits, Marks()):
                seen.add(mark)
                is_grouped |= mark == "," and "." in digits
    if seen == {","}:
        return Marks(True, False if is_grouped else None)
    return Marks(False, True) if seen == {"."} else Marks(is_assumed=True)


def read_cell(cell: str, marks: Marks, unit: str = "") -> Reading | None:
    """None if it is no number, date or time. The column's ``unit`` orders the parts of those."""
    text = _tidy(cell)
    if text.lower() in ("true", "false"):
        return Reading(float(text.lower() == "true"))
    if _PLAIN.fullmatch(text) and (marks.point or "." not in text):
        return Reading(float(text))
    if not _HAS_DIGIT.search(text):
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        return Reading(0.0, zero[1] or zero[2]) if zero else None
    number = _read_dressed(text, marks)
    if number and (number.unit == unit or number.unit.lower() not in ("am", "pm")):
        return number
    moment = read_moment(text, unit)
    return Reading(*moment) if moment else number


def _read_dressed(text: str, marks: Marks) -> Reading | None:
    if not (found := _DRESSED.fullmatch(text)):
        return None
    written, last, suffix = found["digits"], found["last_sign"], found["unit"] or ""
    if written[-1] in ".," and last in ("-", "--"):  # A price of "12,-" has no cents.
        written, last = written + "0", None
    opens = [found[name] for name in ("open", "late_open") if found[name]]
    signs = [sign for sign in (*opens, found["sign"], found["late_sign"]) if sign]
    signs += [last] if last and last != "+" else []
    digits = _plain_digits(written, marks)
    if len(signs) > 1 or digits == "" or last == "--" or bool(opens) != bool(found["close"]):
        return None
    worn = found["currency"] or (ORDINAL if suffix in ("st", "nd", "rd") else suffix)
    is_limit = bool(found["limit"]) or last == "+"
    if digits is None:
        return Reading(None, worn, is_limit)
    value = float(digits + (found["exponent"] or "")) / (100 if worn == "%" else 1)
    value *= MAGNITUDES.get(suffix, 1) if found["currency"] else 1
    return Reading(value if signs in ([], ["+"]) else -value, worn, is_limit)


def _tidy(cell: str) -> str:
    if len(cell) > _LONGEST_NUMBER:
        return ""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    return " ".join(cell.split())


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
