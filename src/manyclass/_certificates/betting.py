"""The betting bound on a mean or a ratio of means (Waudby-Smith and Ramdas, 2024).

It holds at every sample size at once, and the order of the rows has no effect. For outcomes of 0
or 1 at a fixed size, the binomial bound is narrower. docs/theory/building-blocks.md has the proof.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

_STAKES = 0.9 * 0.5 ** np.arange(8)
_ROUNDING = 1e-7  # Of the log of the wealth, far above what its sum loses.


def betting_lower(
    gains: ArrayLike, weights: ArrayLike, delta: float, counts: ArrayLike = 1
) -> float:
    """A lower bound on E[gain] / E[weight], false with probability ``delta`` at most.

    Each row has a gain of 0 or more and a weight from 0 to 1; for a plain mean the weight is 1.
    ``counts`` says how many rows each entry stands for. The bound is never above 2.
    """
    columns = np.broadcast_arrays(*(np.atleast_1d(np.asarray(c, float)) for c in (gains, weights)))
    if not ((columns[0] >= 0) & (columns[1] >= 0) & (columns[1] <= 1)).all():
        raise ValueError("a gain is negative, or a weight is outside [0, 1]")
    pairs, owners = np.unique(columns[0] + 1j * columns[1], return_inverse=True)
    repeats = np.bincount(owners, np.broadcast_to(np.asarray(counts, float), owners.shape))
    needed = math.log(len(_STAKES) / delta) + _ROUNDING
    low, high = 0.0, 2.0
    for _ in range(44):  # The wealth falls as the ratio that is bet against rises.
        ratio = (low + high) / 2
        log_wealths = np.log1p(np.outer(_STAKES, pairs.real / ratio - pairs.imag)) @ repeats
        low, high = (ratio, high) if np.logaddexp.reduce(log_wealths) >= needed else (low, ratio)
    return low


def betting_upper(losses: ArrayLike, delta: float, counts: ArrayLike = 1) -> float:
    """An upper bound on the mean of losses from -1 to 1, such as errors or their differences."""
    return 1 - betting_lower(1 - np.asarray(losses, float), 1, delta, counts)
