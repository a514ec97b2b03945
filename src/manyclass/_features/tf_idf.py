"""From the features that some rows hold, each as often as it occurs, to their tf-idf weights.

Row i's feature j has the key ``i * n_features + j``, so one sort counts them all. The keys have 32
bits, and ``LAST_KEY`` comes after them to end the last run of equal ones.
"""

from collections.abc import Sequence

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
    """(1 + ln count) * idf, scaled so that the terms and the character n-grams weigh the same.

    ``earlier_sizes`` are the numbers of terms and of n-grams before each update. A feature is
    scaled among those that were known when it came, so later ones never change its value.
    """

    def __init__(
        self, idf: Floats, n_terms: int, earlier_sizes: Sequence[tuple[int, int]] = ()
    ) -> None:
        self._idf, self._n_groups = idf, 2 if len(idf) > n_terms else 1
        self._n_updates = len(earlier_sizes)
        self._updates = np.zeros(len(idf) if earlier_sizes else 0, np.int32)  # That added each.
        for terms, ngrams in earlier_sizes:
            self._updates[terms:n_terms] += 1
            self._updates[n_terms + ngrams :] += 1
        # The keys at which each row's terms start, and its character n-grams.
        starts = np.arange(most_rows(len(idf)) + 1)[:, None] * len(idf)
        self._bounds = (starts + np.array([0, n_terms])).ravel().astype(np.int32)

    def weigh(self, keys: Integers, n_rows: int) -> Csr:
        keys, features, counts = count(keys, n_rows, len(self._idf))
        data = np.log(counts.astype(np.float32))
        data += 1
        data *= self._idf.take(features)
        bounds = keys.searchsorted(self._bounds[: 2 * n_rows + 1])
        squares = np.square(data, dtype=np.float64)
        if self._n_updates:
            data /= np.sqrt(self._sums_so_far(squares, features, bounds) * self._n_groups)
        else:
            sums = segment_sums(squares, bounds)
            data /= np.sqrt(sums * self._n_groups).repeat(bounds[1:] - bounds[:-1])
        return Csr(data, features, bounds[::2], (n_rows, len(self._idf)))

    def _sums_so_far(self, squares: Floats, features: Integers, bounds: Integers) -> Floats:
        """For each entry, over those of its row and group that came no later."""
        updates, n_groups, width = self._updates.take(features), len(bounds) - 1, self._n_updates
        groups, is_added = np.arange(n_groups).repeat(np.diff(bounds)), updates > 0
        # The first are summed as before any update: rows are recognised by their exact values.
        first = segment_sums(squares[~is_added], np.append(0, (~is_added).cumsum())[bounds])
        keys = (groups * width + updates - 1)[is_added]
        later = np.bincount(keys, squares[is_added], n_groups * width).reshape(n_groups, width)
        return np.column_stack([first, later]).cumsum(axis=1)[groups, updates]
