"""Numbers and names as they appear in messages. Bounds are rounded up, so they stay true."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, Context, Decimal


def percent_at_most(share: float) -> str:
    """One decimal, or two significant digits below 1%."""
    percent = Decimal(share) * 100
    if percent < 1:
        return f"{Context(prec=2, rounding=ROUND_CEILING).plus(percent):f}%"
    return f"{percent.quantize(Decimal('0.1'), ROUND_CEILING)}%"


def at_most(value: float) -> str:
    """Two significant digits."""
    if not math.isfinite(value):
        return "infinite"
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).plus(Decimal(value))):.1e}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(value: object) -> str:
    """A user's text, cut short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[object], most: int = 6) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more
