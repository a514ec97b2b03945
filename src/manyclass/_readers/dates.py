"""Dates, times of day and durations as people write them, all in days."""

import re
from datetime import date

DATE, DAY_FIRST, MONTH_FIRST = "date", "date, day first", "date, month first"
YEAR_FIRST = "date, year first"
MONTH_ALWAYS_FIRST = "date, month first even with points"
ORDERS = {"dmy": DAY_FIRST, "mdy": MONTH_ALWAYS_FIRST, "ymd": YEAR_FIRST}
_ORDERED = (DAY_FIRST, MONTH_FIRST, MONTH_ALWAYS_FIRST)
TIME, MINUTES_FIRST = "time", "time, minutes first"

_SECOND = 1 / 86_400
_DAY_ZERO = date(1899, 12, 30)  # As in spreadsheets, so their serial numbers mean the same.
DAYS_TO_1970 = (date(1970, 1, 1) - _DAY_ZERO).days

# Arrow takes these two as well.
DAY_AND_CLOCK = r"(?i)^(?P<day>.{5,40}?),?(?: at | - | +|t|:|_)(?P<clock>\d\d?(?::\d\d| ?[ap]m).*)$"
UNORDERED = r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?(?P<last>\d{4}|\d\d)"

_FLAGS = re.I | re.ASCII
_DAY_AND_CLOCK, _UNORDERED = re.compile(DAY_AND_CLOCK, _FLAGS), re.compile(UNORDERED, _FLAGS)
_NAME, _YEAR = r"(?P<month>[a-zäçéû]{3,10})\.?", r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAYS = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        r"(?P<year>\d{4})([-/.]) ?(?P<month>\d\d?)\2 ?(?P<day>\d\d?)\.?",
        rf"{_WEEKDAY}{_DAY}(?: of | de |[ /-]?){_NAME}(?:, | de |[ /-]?){_YEAR}",
        rf"{_WEEKDAY}{_NAME}[ /-]{_DAY}(?:, ?|[ /-]){_YEAR}",
        rf"(?P<year>\d{{4}})[ /-]{_NAME}[ /-]{_DAY}",
        r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
        r"(?P<year>(19|20)\d\d)[-/](?P<month>\d\d)",
        r"(?P<month>\d\d?)/(?P<year>(19|20)\d\d)",
        rf"{_NAME},?[ -](?P<year>\d{{4}})",
    )
]
_MONTH_NAMES = (  # In English, German, French, Spanish, Italian, Portuguese and Dutch.
    "january januar jänner janvier enero gennaio janeiro januari",
    "february février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
}
_CLOCK = re.compile(
    r"(?P<hours>\d{1,4})(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-6]\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>z|ut|gmt|utc|[a-z]{1,3}t|msk)?"
    r" ?(?P<offset>[+-]\d\d?(?::?\d\d)?)?(?: ?[(\[][\w/ +-]+[)\]]| [a-z]{3,4}| \w+/\w+)?",
    _FLAGS,
)
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9}
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(.*)", _FLAGS)
_YEAR_LAST = re.compile(r"(.* \d\d?) (\d\d:\d\d:\d\d.*) (\d{4})", _FLAGS)  # As C's ctime writes.
_MINUTES = re.compile(r"(\d{1,4}):([0-5]\d(?:[.,]\d+)?)", _FLAGS)
_DAYS_AND_CLOCK = re.compile(r"(-?\d{1,9}) days?,? \+?(\d\d?:.*)", _FLAGS)
_AMOUNT = r"(\d{1,12}(?:\.\d+)?) ?"
_SPAN = re.compile(
    rf"P?(?:{_AMOUNT}d(?:ays?)?,? ?)?T?(?:{_AMOUNT}h(?:(?:ou)?rs?)?,? ?)?"
    rf"(?:{_AMOUNT}m(?:in(?:ute)?s?)?,? ?)?(?:{_AMOUNT}s(?:ec(?:ond)?s?)?)?",
    _FLAGS,
)


def read_moment(text: str, unit: str) -> tuple[float | None, str] | None:
    """Its value, which is None if the day could be the month, and ``DATE`` or ``TIME``."""
    if (days := _read_time(text, unit)) is not None:
        return days, TIME
    if found := _COMPACT.fullmatch(text):
        text = found.expand(r"\1-\2-\3 \4:\5:\6\7")
    elif found := _YEAR_LAST.fullmatch(text):
        text = found.expand(r"\1 \3 \2")
    found = _DAY_AND_CLOCK.fullmatch(text)
    day, clock = (found["day"], _read_clock(found["clock"])) if found else (text, 0.0)
    try:
        days = _read_day(day, unit)
    except ValueError:
        return None
    return None if clock is None else (None if days is None else days + clock, DATE)


def _read_time(text: str, unit: str) -> float | None:
    if (found := _MINUTES.fullmatch(text)) and (unit == MINUTES_FIRST or len(found[2]) > 2):
        return (60 * int(found[1]) + float(found[2].replace(",", "."))) * _SECOND
    if found := _DAYS_AND_CLOCK.fullmatch(text):
        clock = _read_clock(found[2])
        return None if clock is None else int(found[1]) + clock
    found = _SPAN.fullmatch(text)  # Such as "1h30m" or "PT4M". A lone "4m" could be a length.
    if found and sum(map(bool, found.groups())) > (not text.startswith("PT")):
        sizes = (1, 3600 * _SECOND, 60 * _SECOND, _SECOND)
        return sum(float(n or 0) * size for n, size in zip(found.groups(), sizes, strict=True))
    clock = _read_clock(text.removeprefix("-"))
    return -clock if clock and text.startswith("-") else clock


def _read_clock(text: str) -> float | None:
    """In UTC, if its zone is known."""
    if not (found := _CLOCK.fullmatch(text)) or not (found["minutes"] or found["half"]):
        return None
    hours: float = int(found["hours"])
    if found["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + 12 * (found["half"] in "pP")
    hours += int(found["minutes"] or 0) / 60
    hours += float((found["seconds"] or "0").replace(",", ".")) / 3600
    if offset := found["offset"]:
        digits = offset[1:].replace(":", "")
        whole, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        return (hours - (whole + minutes / 60) * (-1 if offset[0] == "-" else 1)) / 24
    return (hours - _ZONES.get((found["zone"] or "").lower(), 0)) / 24


def _read_day(text: str, order: str) -> float | None:
    """A ValueError if it is no date."""
    if found := _UNORDERED.fullmatch(text):
        first, mark, second, last = found.groups()
        if text.count(mark) != 2:
            raise ValueError(text)
        if len(last) == 2 and (order == YEAR_FIRST or (order not in _ORDERED and int(first) > 31)):
            return _days(first, second, last)
        if order == MONTH_FIRST and mark == ".":
            order = DAY_FIRST
        elif order not in _ORDERED:
            if mark != "." and int(first) != int(second) and max(int(first), int(second)) <= 12:
                _days(last, first, second)
                return None
            order = MONTH_FIRST if int(second) > 12 else DAY_FIRST
        return _days(last, second, first) if order == DAY_FIRST else _days(last, first, second)
    for pattern in _DAYS:
        if found := pattern.fullmatch(text):
            return _days(found["year"], found["month"], found.groupdict().get("day", "1"))
    raise ValueError(text)


def _days(year: str, month: str, day: str) -> float:
    century = 0 if len(year) == 4 else 2000 if int(year) < 50 else 1900
    moment = date(century + int(year), _MONTHS.get(month.lower()) or int(month), int(day))
    return float((moment - _DAY_ZERO).days)
