"""The alarm for a rate that has risen (Shin, Ramdas and Rinaldo, 2023).

docs/theory/building-blocks.md has the proof.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from manyclass._core.ranges import Count, PositiveCount

_ODDS_RATIOS = np.array([1.25, 1.5, 2, 3, 5])


@dataclass(frozen=True)
class Alarm:
    """It watches outcomes from 0 to 1, such as errors, in the order of their arrival.

    If each has a mean of ``rate`` at most, given those before it, the chance that the alarm is
    raised within ``horizon`` outcomes is at most ``chance``. Once raised, it stays so.
    """

    rate: float
    horizon: PositiveCount
    chance: float
    rows: Count = 0
    raised_at: PositiveCount | None = None  # How many outcomes it had seen by then.
    # For each odds ratio, the log of 1 + the Shiryaev-Roberts statistic.
    log_capitals: tuple[float, ...] = (0.0,) * len(_ODDS_RATIOS)

    def __post_init__(self) -> None:
        """It may come from a file."""
        is_whole = len(self.log_capitals) == len(_ODDS_RATIOS) and min(self.log_capitals) >= 0
        if not (is_whole and 0 <= self.rate <= 1 and 0 < self.chance < 1 and self.horizon > 0):
            raise ValueError("an alarm's field is out of range")

    @property
    def is_raised(self) -> bool:
        return self.raised_at is not None

    def after(self, outcomes: ArrayLike) -> Self:
        """The alarm once it has seen these too."""
        seen = np.asarray(outcomes, float)[:, None]
        if not len(seen):
            return self
        rises = _ODDS_RATIOS - 1
        growth = np.cumsum(np.log1p(seen * rises) - np.log1p(self.rate * rises), axis=0)
        # R <- (R + 1) * factor, unrolled: each outcome starts a bet of 1, which grows from then on.
        starts = np.vstack([self.log_capitals, -growth[:-1]])
        logs = growth + np.logaddexp.accumulate(starts, axis=0)
        level = math.log(len(rises) * self.horizon / self.chance)
        crossings = np.flatnonzero(np.logaddexp.reduce(logs, axis=1) >= level)
        raised_at = self.raised_at
        if raised_at is None and len(crossings):
            raised_at = self.rows + int(crossings[0]) + 1
        capitals = tuple(np.logaddexp(0, logs[-1]).tolist())
        return replace(self, rows=self.rows + len(seen), raised_at=raised_at, log_capitals=capitals)
