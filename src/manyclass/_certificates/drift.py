"""Whether new rows' scores are plainly unlike those of the held-out rows.

docs/theory/comparing-and-monitoring.md has the proof that it seldom says so wrongly.
"""

import math
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats

LEAST_ROWS = 30
_CHANCE = 0.001  # Of each of the four one-sided bands.
# The shifts that count as plain. Training rows are somewhat surer, and should pass.
_LESS_SURE, _SURER = 0.1, 0.6


class Shift(NamedTuple):
    """The shares of the rows that lie beyond the cut at which the two samples differ most."""

    is_less_sure: bool
    new_share: float
    held_out_share: float


def plain_shift(held_out: Floats, new: Floats) -> Shift | None:
    """The Kolmogorov-Smirnov distance, less both samples' bands. ``held_out`` is sorted."""
    if len(new) < LEAST_ROWS:
        return None
    bands = sum(math.sqrt(-math.log(_CHANCE) / (2 * len(each))) for each in (held_out, new))
    new, shares = np.sort(new), np.arange(1, len(new) + 1) / len(new)
    # Equal rows may be rounded differently in another batch.
    room = 1e-5 * np.abs(new)
    below = held_out.searchsorted(new + room, "right") / len(held_out)
    above = 1 - held_out.searchsorted(new - room, "left")[::-1] / len(held_out)
    for is_less_sure, usual, least in ((True, below, _LESS_SURE), (False, above, _SURER)):
        cut = int((shares - usual).argmax())
        if shares[cut] - usual[cut] > least + bands:
            return Shift(is_less_sure, float(shares[cut]), float(usual[cut]))
    return None
