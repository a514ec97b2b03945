"""The hold-out of rows that arrive in a stream: each is held out by a draw of its own.

The draws follow from the seed alone. Given them, the held-out rows are independent of the others,
so their errors are binomial, just as if their number had been fixed.
"""

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._core.wording import counted

USUAL_SHARE = 0.2
_SHARE_WITH_MANY_CLASSES, _MANY_CLASSES = 0.1, 100
_ENOUGH_ROWS = 10**6  # They bound any error to within 0.1%, and a model file keeps each one.
_BLOCK = 2**20


class RowDraws:
    """A row is held out if its draw is below the share. The sizes of the blocks have no effect."""

    def __init__(self, seed: int) -> None:
        # A stream of its own: a fit with the same seed must not see these draws.
        self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))

    def take(self, n_rows: int) -> Floats:
        return self._rng.random(n_rows)


def default_share(n_rows: int, n_classes: int) -> float:
    """At most ``USUAL_SHARE``. Count the classes among the rows that this would leave to train."""
    return min(share_for_classes(n_classes), _ENOUGH_ROWS / n_rows)


def share_for_classes(n_classes: int) -> float:
    return _SHARE_WITH_MANY_CLASSES if n_classes > _MANY_CLASSES else USUAL_SHARE


def share_for_count(seed: int, n_held_out: int, n_rows: int) -> float:
    """The share that holds out exactly so many rows."""
    if n_held_out >= n_rows:
        raise one_side_empty(n_held_out, n_rows)
    draws, least = RowDraws(seed), np.zeros(0)
    for start in range(0, n_rows, _BLOCK):
        least = np.concatenate([least, draws.take(min(_BLOCK, n_rows - start))])
        least = np.sort(least)[: n_held_out + 1]
    return float(least[-1])


def one_side_empty(size: float, count: int, unit: str = "row", remark: str = "") -> InputError:
    return InputError(
        f"A hold-out of {size:g} leaves one side of {counted(count, unit)} empty{remark}. "
        f"A useful certificate takes some hundreds of {unit}s."
    )
