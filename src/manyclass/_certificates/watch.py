"""What a monitor keeps between days: two alarms, and the counts behind a running bound.

docs/theory/comparing-and-monitoring.md has the proofs.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from manyclass._certificates.alarm import Alarm
from manyclass._certificates.betting import betting_upper
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.order_statistics import just_below, lower_tolerance_limit
from manyclass._certificates.tails import binomial_upper
from manyclass._core.arrays import Array, Floats
from manyclass._core.ranges import Chance, Count, Share

UNSURE_SHARE = 0.1
_PARTS = 4  # Of delta: each alarm has one, and the rate that it watches has one.


@dataclass(frozen=True)
class Watch:
    delta: Chance
    of_errors: Alarm
    of_inputs: Alarm
    threshold: Share | None  # A row is unsure if its top probability is lower.
    errors: Count = 0
    unsure_rows: Count = 0

    def __post_init__(self) -> None:
        """It may come from a file."""
        if self.errors > self.of_errors.rows or self.unsure_rows > self.of_inputs.rows:
            raise ValueError("a count is out of range")

    @classmethod
    def of(
        cls, evidence: Evidence | None, delta: float, horizon: int, max_error: float | None
    ) -> Self:
        """Without ``max_error``, it watches for more errors than the held-out rows allow."""
        part, threshold = delta / _PARTS, None
        if max_error is None:
            assert evidence
            max_error = binomial_upper(int(evidence.misses.sum()), len(evidence.misses), part)
        if evidence is not None:
            limit = lower_tolerance_limit(evidence.confidences, UNSURE_SHARE, part)
            if math.isfinite(limit):
                threshold = just_below(limit)
        alarms = (Alarm(rate, horizon, part) for rate in (max_error, UNSURE_SHARE))
        return cls(delta, next(alarms), next(alarms), threshold)

    @property
    def upper(self) -> float:
        """On the error. It holds after every row at once."""
        return betting_upper([1, 0], self.delta, [self.errors, self.of_errors.rows - self.errors])

    @property
    def false_alarm(self) -> float:
        """The chance of one up to the horizon or, once that is passed, up to now."""
        spans = (max(each.rows / each.horizon, 1) for each in (self.of_errors, self.of_inputs))
        return min(self.delta * ((2 + sum(spans)) / _PARTS), 1.0)

    def after(self, is_error: Array, confidences: Floats) -> Self:
        """Each comes in a random order: a file that is sorted by class has runs of hard rows."""
        rng = np.random.default_rng([self.of_errors.rows, self.of_inputs.rows])
        is_unsure = confidences < (self.threshold or 0)
        return replace(
            self,
            of_errors=self.of_errors.after(rng.permutation(is_error)),
            of_inputs=self.of_inputs.after(rng.permutation(is_unsure)),
            errors=self.errors + int(is_error.sum()),
            unsure_rows=self.unsure_rows + int(is_unsure.sum()),
        )
