"""From the features that some rows hold, each as often as it occurs, to their tf-idf weights.

Row i's feature j has the key ``i * n_features + j``, so one sort counts them all. The keys have 32
bits, and ``LAST_KEY`` comes after them to end the last run of equal ones.
"""

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._core.csr import Csr, segment_sums

LAST_KEY = 2**31 - 2
_MOST_ROWS = 2**10


def most_rows(n_features: int) -> int:
    """How many rows can be counted together."""
    return max(1, min(_MOST_ROWS, 2**30 // (n_features + 1)))


def count(keys: Integers, n_rows: int, n_features: int) -> tuple[Integers, Integers, Integers]:
    """The different keys in order, their features and their counts. It sorts ``keys`` in place."""
    keys.sort()
    ends = (keys[1:] != keys[:-1]).nonzero()[0]
    counts, keys = ends + 1, keys.take(ends)
    counts[1:] -= counts[:-1]
    if n_rows == 1:
        return keys, keys, counts
    return keys, keys - keys // max(n_features, 1) * n_features, counts  # Faster than NumPy's %.


class TfIdf:
    """(1 + ln count) * idf, scaled so that the terms and the character n-grams weigh the same."""

    def __init__(self, idf: Floats, n_terms: int) -> None:
        self._idf, self._n_groups = idf, 2 if len(idf) > n_terms else 1
        # The keys at which each row's terms start, and its character n-grams.
        starts = np.arange(most_rows(len(idf)) + 1)[:, None] * len(idf)
        self._bounds = (starts + np.array([0, n_terms])).ravel().astype(np.int32)

    def weigh(self, keys: Integers, n_rows: int) -> Csr:
        keys, features, counts = count(keys, n_rows, len(self._idf))
        data = np.log(counts.astype(np.float32))
        data += 1
        data *= self._idf.take(features)
        bounds = keys.searchsorted(self._bounds[: 2 * n_rows + 1])
        squares = segment_sums(np.square(data, dtype=np.float64), bounds)
        data /= np.sqrt(squares * self._n_groups).repeat(bounds[1:] - bounds[:-1])
        return Csr(data, features, bounds[::2], (n_rows, len(self._idf)))
