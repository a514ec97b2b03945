"""What a number may wear, and how one unit is turned into another."""

from functools import lru_cache

from manyclass._readers.dates import DATE, MINUTES_FIRST, TIME

CURRENCY_SIGNS = "$€£¥₹₩₽₺₪₫₱₴₦฿¢"
CURRENCY_WORDS = (
    r"USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|BRL|MXN|"
    r"ARS|CLP|COP|PEN|ZAR|NGN|KES|EGP|AED|SAR|ILS|KRW|HKD|SGD|TWD|THB|IDR|MYR|PHP|VND|PKR|BDT|"
    r"Rs\.?|Rp\.?|RM|[kK]r\.?|Fr\.|S/"
)
ORDINAL = "th"
ABRIDGED = "k, M or B"  # The unit of a column of 950, 1.2k and 3M.
MAGNITUDES = {"k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9, "T": 1e12}

_SECONDS = {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "second": 1}
_SECONDS |= {"m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
_DAYS = {"d": 1, "day": 1, "week": 7, "month": 30.4375, "yr": 365.25, "year": 365.25, TIME: 1}
_POUND, _INCH = 453.59237, 0.0254
_FAMILIES: list[dict[str, float]] = [
    {"nm": 1e-9, "μm": 1e-6, "mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3}
    | {"in": _INCH, "ft": 12 * _INCH, "mi": 63_360 * _INCH, "mile": 63_360 * _INCH},
    _SECONDS | {unit: 86_400 * days for unit, days in _DAYS.items()},
    {"μg": 1e-6, "mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": _POUND / 16, "lb": _POUND},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1, "L": 1},
    {"B": 1, "byte": 1, "kb": 1e3, "MB": 1e6, "gb": 1e9, "tb": 1e12}
    | {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {ABRIDGED: 1, "": 1, **MAGNITUDES},
    *(
        dict.fromkeys(same.split(), 1.0)
        for same in ("$ US$ usd", "€ eur euro", "£ gbp", "₹ inr rs")
    ),
]


@lru_cache(1024)
def factor(worn: str, unit: str) -> float | None:
    """What turns a number that wears ``worn`` into one of a column's ``unit``, if anything does."""
    if unit.startswith(DATE) or worn == DATE:
        return 1.0 if unit.startswith(DATE) and worn in ("", DATE) else None
    if unit.startswith(TIME):
        worn, unit = worn or ("s" if unit == MINUTES_FIRST else TIME), TIME
    if not unit:
        return 1.0 if not worn or worn in set(CURRENCY_SIGNS) else None
    worn, unit = _spelled_alike(worn), _spelled_alike(unit)
    if worn in ("", unit):
        return 1.0
    return next((f[worn] / f[unit] for f in _FAMILIES if worn in f and unit in f), None)


def is_known(unit: str) -> bool:
    return any(_spelled_alike(unit) in family for family in _FAMILIES)


def _spelled_alike(unit: str) -> str:
    """Case tells only short units apart, as it does mW and MW."""
    if len(unit) < 2 or unit == ABRIDGED or "$" in unit or (len(unit) == 2 and unit[0] == "M"):
        return unit
    unit = unit.lower().removesuffix(".")
    return unit.removesuffix("s") if len(unit) > 2 else unit
