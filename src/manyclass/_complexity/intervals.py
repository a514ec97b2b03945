"""The construction in Theorem 3 of Maximov and Reshetova."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from manyclass._complexity.estimate import (
    Estimate,
    Seed,
    concentration,
    exact,
    from_draws,
    generator,
    noise,
)
from manyclass._core import checks
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError

_EXACT_WORK = 2**25  # Entries of the states that one exact expectation may visit.
_MOST_SCORES = 2**24
_NAME = "Rademacher complexity of the margins"


@dataclass(frozen=True)
class IntervalConstruction:
    """Maximov-Reshetova, Theorem 3: margins whose complexity is the sum of the classes'.

    Class j's scorers are -1 off the j-th of some disjoint intervals, and +1 or -1 on it, with at
    most ``changes`` changes of sign. The interval holds ``counts[j]`` rows. Every label is one more
    class, which is scored -1. The sum is attained on every sample, so no factor below 1 can stand
    in the paper's Lemma 1. That is no lower bound on any risk.
    """

    counts: Sequence[int]
    changes: int

    def __post_init__(self) -> None:
        counts = tuple(checks.whole("Each count", count, 0) for count in np.ravel(self.counts))
        if not sum(counts):
            raise InputError("counts must hold at least one row.")
        object.__setattr__(self, "counts", counts)
        object.__setattr__(self, "changes", checks.whole("changes", self.changes, 0))

    @classmethod
    def draw(
        cls, n_rows: int, n_intervals: int, changes: int, random_state: Seed = 0
    ) -> "IntervalConstruction":
        """With rows that are uniform over the intervals, as in the paper."""
        size = checks.whole("n_intervals", n_intervals)
        rng, shares = generator(random_state), np.full(size, 1 / size)
        return cls(rng.multinomial(checks.whole("n_rows", n_rows), shares).tolist(), changes)

    def class_complexities(
        self, *, draws: int | None = None, delta: float = 0.05, random_state: Seed = 0
    ) -> tuple[Estimate, ...]:
        """The Rademacher complexity of each interval's scorers, on all the rows.

        Without ``draws`` they are exact if that is affordable, and otherwise take 1,000 draws.
        """
        name, n_rows = "Rademacher complexity of one class", sum(self.counts)
        delta = checks.share("delta", delta)
        if draws is None and (sums := self._exact_sums()) is not None:
            return tuple(exact(name, total / n_rows) for total in sums)
        drawn = self._drawn_sums(draws, random_state)
        return tuple(
            self._estimate(name, sums, count, delta)
            for sums, count in zip(drawn, self.counts, strict=True)
        )

    def margin_complexity(
        self, *, draws: int | None = None, delta: float = 0.05, random_state: Seed = 0
    ) -> Estimate:
        """The Rademacher complexity of the margin class; exact or drawn, as the classes' are."""
        n_rows, delta = sum(self.counts), checks.share("delta", delta)
        if draws is None and (sums := self._exact_sums()) is not None:
            return exact(_NAME, sum(sums) / n_rows)
        drawn = self._drawn_sums(draws, random_state)
        return self._estimate(_NAME, np.sum(drawn, axis=0), n_rows, delta)

    def scores(self) -> Floats:
        """Every classifier of a tiny construction: functions x rows x classes, the label last."""
        n_rows, n_classes = sum(self.counts), len(self.counts) + 1
        size = n_rows * n_classes
        for count in filter(None, self.counts):
            places = range(min(self.changes + 1, count, 30))
            size *= 2 * sum(math.comb(count - 1, changes) for changes in places)
        if size > _MOST_SCORES:
            raise InputError("There are too many classifiers to list. Use fewer rows or changes.")
        classifiers = list(itertools.product(*map(self._scorers, self.counts)))
        scores = np.full((len(classifiers), n_rows, n_classes), -1.0)
        owners = np.repeat(np.arange(n_classes - 1), self.counts)
        scores[:, np.arange(n_rows), owners] = [np.concatenate(parts) for parts in classifiers]
        return scores

    def _scorers(self, count: int) -> list[Floats]:
        cuts = (
            places
            for changes in range(min(self.changes, count) + 1)
            for places in itertools.combinations(range(1, count), changes)
        )
        signs = [(-1.0) ** np.searchsorted(places, np.arange(count), "right") for places in cuts]
        return signs + [-row for row in signs if count]

    def _exact_sums(self) -> list[float] | None:
        expected = _expected_agreements(max(self.counts), self.changes)
        return None if expected is None else [expected[count] for count in self.counts]

    def _drawn_sums(self, draws: int | None, random_state: Seed) -> list[Integers]:
        draws = checks.whole("draws", 1000 if draws is None else draws)
        rng = generator(random_state)
        found = []
        for count in self.counts:
            best: Integers = np.zeros((draws, min(self.changes, count) + 1, 2), np.int32)
            for _ in range(count):
                best = _advance(best, noise("rademacher", rng, draws).astype(np.int32))
            found.append(best[:, -1].max(axis=1))
        return found

    def _estimate(self, name: str, sums: Integers, count: int, delta: float) -> Estimate:
        values = sums / sum(self.counts)
        steepness = math.sqrt(count) / sum(self.counts)
        upper = float(values.mean()) + concentration("rademacher", steepness, len(sums), delta)
        return from_draws(name, values.tolist(), "unbiased", upper=upper, delta=delta)


def _advance(best: Integers, signs: Integers | int) -> Integers:
    """``best[:, k, s]`` is the best agreement so far with at most k changes, ending in sign s."""
    moved = best.copy()
    np.maximum(best[:, 1:], best[:, :-1, ::-1], out=moved[:, 1:])
    return moved + np.multiply.outer(signs, np.array([[1, -1]], np.int32)).astype(np.int32)


@lru_cache(maxsize=32)
def _expected_agreements(most_rows: int, changes: int) -> Sequence[float] | None:
    """E max_f sum_i e_i f_i for each number of rows up to ``most_rows``, or None if too costly.

    Sign sequences that leave the same differences between the best agreements are merged.
    """
    if changes >= most_rows - 1:
        return range(most_rows + 1)
    states: Integers = np.zeros((1, changes + 1, 2), np.int32)
    probabilities: Array = np.ones(1)
    expected, work = [0.0], 0
    for _ in range(most_rows):
        if (work := work + 2 * states.size) > _EXACT_WORK:
            return None
        states = np.concatenate([_advance(states, 1), _advance(states, -1)])
        probabilities, gains = np.tile(probabilities / 2, 2), states[:, -1].max(axis=1)
        expected.append(expected[-1] + float(probabilities @ gains))
        states -= gains[:, None, None]
        is_mirrored = states[:, -1, 0] < 0  # The two signs are interchangeable.
        states[is_mirrored] = states[is_mirrored, :, ::-1]
        keys = states.reshape(len(states), -1).view(f"V{states[0].nbytes}").ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        states, probabilities = states[firsts], np.bincount(places, probabilities)
    return expected
