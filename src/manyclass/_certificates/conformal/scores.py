"""How poorly a label fits a row. Any such score gives valid sets; they differ in size and shape."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.ranking import UNKNOWN

_TINY = 1e-300
_FREE_RANKS = 5
_RANK_PENALTY = 0.01


class _EveryLabel:
    """For each row and label: its probability, and the number and mass of likelier labels."""

    def __init__(self, probabilities: Floats, unlisted: Floats | float) -> None:
        self.probability, self._unlisted = probabilities, unlisted

    @cached_property
    def likelier(self) -> Array:
        return self.probability.shape[1] - 1 - self._unsorted(self._last_of_tie)

    @cached_property
    def tail(self) -> Floats:
        """The mass of the labels that are no likelier, summed from the smallest for precision."""
        sums = np.cumsum(self._rising, axis=1) + np.reshape(self._unlisted, (-1, 1))
        return self._unsorted(np.take_along_axis(sums, self._last_of_tie, axis=1))

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self.probability, axis=1)

    @cached_property
    def _rising(self) -> Floats:
        return np.take_along_axis(self.probability, self._order, axis=1)

    @cached_property
    def _last_of_tie(self) -> Integers:
        width = self.probability.shape[1]
        is_last = np.diff(self._rising, axis=1, append=np.inf) > 0
        positions = np.where(is_last, np.arange(width), width)
        return np.minimum.accumulate(positions[:, ::-1], axis=1)[:, ::-1]

    def _unsorted(self, values: Array) -> Array:
        found = np.empty_like(values)
        np.put_along_axis(found, self._order, values, axis=1)
        return found


class _OwnLabel:
    """The same for one label a row, which needs no sort."""

    def __init__(self, probabilities: Floats, codes: Integers, unlisted: Floats | float) -> None:
        self._probabilities, self._unlisted = probabilities, unlisted
        self.probability = probabilities[np.arange(len(codes)), codes]

    @property
    def likelier(self) -> Array:
        return np.count_nonzero(self._probabilities > self.probability[:, None], axis=1)

    @property
    def tail(self) -> Floats:
        is_no_likelier = self._probabilities <= self.probability[:, None]
        return self._unlisted + np.sum(self._probabilities * is_no_likelier, axis=1)


def _surprise(probabilities: Floats) -> Floats:
    """On this scale, rounding in the probabilities is equally small everywhere."""
    return -np.log(np.maximum(probabilities, _TINY))


SCORES: dict[str, Callable[[_EveryLabel | _OwnLabel], Floats]] = {
    "lac": lambda label: _surprise(label.probability),
    "aps": lambda label: _surprise(label.tail),
    "raps": lambda label: (
        1 - label.tail + _RANK_PENALTY * np.maximum(label.likelier + 1 - _FREE_RANKS, 0)
    ),
    "top_k": lambda label: label.likelier + 1.0,
}


def every_score(name: str, probabilities: Floats, unlisted: Floats | float = 0.0) -> Floats:
    """``unlisted`` is the mass of labels that have no column, and are the least likely."""
    return SCORES[name](_EveryLabel(probabilities, unlisted))


def own_scores(
    name: str, probabilities: Floats, codes: Integers, unlisted: Floats | float = 0.0
) -> Floats:
    """Infinite for an unknown label, which no set can hold.

    ``unlisted`` is the mass of labels that have no column, and are less likely than the row's own.
    """
    return np.where(
        codes == UNKNOWN, np.inf, SCORES[name](_OwnLabel(probabilities, codes, unlisted))
    )
