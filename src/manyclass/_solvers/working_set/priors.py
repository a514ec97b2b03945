"""Defaults that the training rows suggest: how far each weight may go, and what each label costs.

They are fixed before the fit, so the problem stays convex. Rows of weight zero take no part.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._data.kernels import Packed
from manyclass._data.rows import Rows
from manyclass._numerics.jit import kernel
from manyclass._solvers.working_set.data import LabelSetData
from manyclass._solvers.working_set.shares import divided
from manyclass._solvers.working_set.split_rows import SplitRows

_RECURRENCE_POWER = 0.4
_PSEUDO_COUNT = 0.5
_EXTRA_ROWS = 8
_GRAIN = 2.0**-24  # Multiples of it add up exactly, so in any order and on any number of workers.


class Scales(NamedTuple):
    """The regulariser divides each weight by its scale. All are float64 and positive."""

    features: Floats  # Without the intercept.
    intercepts: Floats  # One for each class.


def default_scales(data: LabelSetData) -> Scales:
    """Features by their recurrence within classes, and each intercept by its class's share.

    A free intercept would lift every rare class to the threshold, where it is a rival in every row.
    """
    rows, weights = data.rows, data.row_weights
    features = np.ones(rows.n_features - 1) if rows.is_dense else _recurrence_scales(data)
    plain, scaled = (_mean_square(rows, weights, s) for s in (np.ones_like(features), features))
    if 0 < scaled < np.inf:
        features *= np.sqrt(plain / scaled)  # So C keeps its meaning.
    shares = (data.labels.T @ weights) / data.total_weight
    return Scales(features, np.maximum(shares, 1e-12) * (np.sqrt(plain) or 1.0))


def balancing_weights(labels: Matrix, row_weights: Floats) -> Floats:
    """Label weights as if each class had some more rows, since a small one is shrunk the most.

    Large classes keep their proportions. The weights' geometric mean over the rows is 1.
    """
    counts = labels.T @ (row_weights > 0).astype(np.float64)
    logs = np.log1p(_EXTRA_ROWS / np.maximum(counts, 1))
    return np.exp(logs - counts @ logs / max(counts.sum(), 1))


def _mean_square(rows: Any, row_weights: Floats, scales: Floats) -> float:
    used = row_weights > 0
    squares = rows.row_squares(np.append(scales**2, 0.0))
    return float(np.average(squares[used], weights=row_weights[used]))


def _recurrence_scales(data: LabelSetData) -> Floats:
    """How often a feature recurs within a class, over what its frequency predicts.

    A class of two rows cannot show which of its words name it. Other classes can: a word that two
    rows of a class tend to share is worth more than a word of style. The prediction is the rate
    among features of about the same frequency, so the scales leave any idf weighting as it is.
    """
    rows, is_used = data.rows, data.row_weights > 0
    n_features, members = rows.n_features - 1, data.labels[is_used].tocsc()
    starts = members.indptr.astype(np.int64)
    numbers = np.flatnonzero(is_used).astype(np.int32)[members.indices]
    if isinstance(rows, SplitRows):
        found = divided(rows, starts, numbers).each_share(_tallies, lambda *_: ())
        trials, recurrences = reduce(np.add, (tallies for _, tallies in found), np.zeros((2, 1)))
        frequencies = sum(rows.each_block(_frequencies, lambda span: (is_used[span],)))
    else:
        trials, recurrences = _tallies(rows, starts, numbers)
        frequencies = _frequencies(rows, is_used)
    if not recurrences.any():
        return np.ones(n_features)
    chance = frequencies / (is_used.sum() + 1)
    beyond_chance = np.maximum(recurrences - chance * trials, 0) / (1 - chance)
    octaves = np.frexp(frequencies)[1]
    overall = recurrences.sum() / trials.sum()
    rates = (np.bincount(octaves, beyond_chance) + overall) / (np.bincount(octaves, trials) + 1)
    ratios = (beyond_chance + _PSEUDO_COUNT) / (rates[octaves] * trials + _PSEUDO_COUNT)
    return ratios**_RECURRENCE_POWER


def _tallies(rows: Rows, starts: Integers, members: Integers) -> Any:
    tallies = np.zeros((rows.n_features - 1, 3))
    _tally_recurrences(rows.packed, starts, members, tallies)
    return tallies.T[1:]


def _frequencies(rows: Rows, is_used: Array) -> Any:
    present = np.repeat(is_used, np.diff(rows.packed.starts)) & (rows.packed.values != 0)
    return np.bincount(rows.packed.columns[present], minlength=rows.n_features - 1)


@kernel
def _tally_recurrences(rows: Packed, starts: Integers, members: Integers, out: Floats) -> None:
    """For each use of a feature in a class of several rows, the share of the others that have it.

    The columns of ``out`` are a workspace, the number of such uses, and the sum of the shares.
    """
    for number in range(len(starts) - 1):
        own = members[starts[number] : starts[number + 1]]
        if len(own) < 2:
            continue
        for row in own:
            for t in range(rows.starts[row], rows.starts[row + 1]):
                out[rows.columns[t], 0] += rows.values[t] != 0
        for row in own:
            for t in range(rows.starts[row], rows.starts[row + 1]):
                tally = out[rows.columns[t]]
                tally[1] += tally[0]
                tally[2] += _GRAIN * np.rint(tally[0] * (tally[0] - 1) / (len(own) - 1) / _GRAIN)
                tally[0] = 0
