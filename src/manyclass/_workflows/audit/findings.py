"""From out-of-fold guesses to scores for the rows, and to classes and rows that clash."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, stats

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.ranking import UNKNOWN
from manyclass._prediction.targets import Targets
from manyclass._workflows.audit.folds import Guesses

_PRIOR_ODDS = 0.05 / 0.95  # That a label is wrong.
_LEAST_ROWS = 8  # Of each of two classes that seem to be one.
_LEAST_TOGETHER = 1 / 3  # The share of each one's rows that get one of the two.
_MOST_SEPARATION, _SURE_SEPARATION = 0.7, 0.85  # The second is for its upper confidence limit.
_LEAST_OVERLAP = 0.9


@dataclass(frozen=True)
class AlikeClasses:
    """Two classes that seem to be one. ``Audit.alike_classes`` describes the fields."""

    labels: tuple[Any, Any]
    rows: int
    separation: float


@dataclass(frozen=True)
class Conflict:
    """Rows with equal inputs, counted from 0, and the label of each. The labels differ."""

    row_numbers: tuple[int, ...]
    labels: tuple[Any, ...]


def log_odds(guesses: Guesses, targets: Targets, is_multi_label: bool) -> Floats:
    """Of each row's label being wrong: its chance if drawn blindly, against its chance here.

    A strong rival adds to the odds. With several labels, the worst extra or missing one counts.
    """
    n_rows, shares = len(targets), targets.totals() / len(targets)
    is_rival = ~targets.has(np.arange(n_rows)[:, None], guesses.best)
    rival = np.where(is_rival, guesses.chances, 0).max(axis=1).astype(np.float64)
    if is_multi_label:
        odds = rival / (1 - rival).clip(1e-9)
        extra = shares[targets.codes] * (1 - guesses.own) / guesses.own
        np.maximum.at(odds, targets.rows, extra)
    else:
        odds = np.sqrt(rival * shares[targets.codes] / len(shares)) / guesses.own
    return np.log(_PRIOR_ODDS * odds.clip(1e-300))


def alike_classes(guesses: Guesses, targets: Targets) -> list[AlikeClasses]:
    """Pairs that share their rows' answers, and that the scores hardly tell apart."""
    is_judged, n_classes = guesses.best[:, 0] != UNKNOWN, len(targets.classes)
    codes, best, chances = (each[is_judged] for each in (targets.codes, *guesses[:2]))
    counts = np.bincount(codes, minlength=n_classes)
    table = sparse.csr_matrix((np.ones(len(codes)), (codes, best[:, 0])), (n_classes,) * 2)
    members = np.split(codes.argsort(kind="stable"), counts.cumsum()[:-1])
    crossed, right, found = sparse.triu(table + table.T, 1).tocoo(), table.diagonal(), []
    smaller = np.minimum(counts[crossed.row], counts[crossed.col])
    is_close = (smaller >= _LEAST_ROWS) & (4 * crossed.data >= smaller)
    for pair in zip(crossed.row[is_close].tolist(), crossed.col[is_close].tolist(), strict=True):
        first, second = pair
        kept = [right[first] + table[first, second], right[second] + table[second, first]]
        if (kept / counts[list(pair)]).min() < _LEAST_TOGETHER:
            continue
        rows, (m, n) = np.r_[members[first], members[second]], counts[list(pair)]
        ranks = stats.rankdata(_leaning(best[rows], chances[rows], first, second))
        separation = (ranks[:m].mean() - (m + 1) / 2) / n
        limit = separation + 2 * np.sqrt((m + n + 1) / (12 * m * n))
        if separation <= _MOST_SEPARATION and limit <= _SURE_SEPARATION:
            labels = tuple(targets.classes[list(pair)].tolist())
            found.append(AlikeClasses(labels, int(m + n), float(separation)))
    return sorted(found, key=lambda each: each.separation)


def alike_labels(targets: Targets) -> list[AlikeClasses]:
    """With several labels a row: pairs that nearly always come together."""
    indicator, counts = targets.indicator(np.int64), targets.totals()
    both = sparse.triu(indicator.T @ indicator, 1).tocoo()
    either = counts[both.row] + counts[both.col] - both.data
    kept = np.flatnonzero((both.data >= _LEAST_ROWS) & (both.data >= _LEAST_OVERLAP * either))
    found = [
        AlikeClasses(
            tuple(targets.classes[[both.row[k], both.col[k]]].tolist()),
            int(either[k]),
            float(1 - both.data[k] / either[k]),
        )
        for k in kept
    ]
    return sorted(found, key=lambda each: (each.separation, -each.rows))


def conflicts(fingerprints: Array, labels: Array, numbers: Integers) -> list[Conflict]:
    """The largest sets first."""
    _, inputs, counts = np.unique(fingerprints, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(counts[inputs] > 1)
    rows = rows[inputs[rows].argsort(kind="stable")]
    found = [
        Conflict(tuple(numbers[equal].tolist()), given)
        for equal in np.split(rows, np.flatnonzero(np.diff(inputs[rows])) + 1)
        if len(set(given := tuple(labels[equal].tolist()))) > 1
    ]
    return sorted(found, key=lambda each: (-len(each.row_numbers), each.row_numbers))


def _leaning(best: Integers, chances: Floats, first: int, second: int) -> Floats:
    """Each row's log ratio of two classes' chances. An unlisted class is like the last."""
    logs = np.log(chances.astype(np.float64).clip(1e-38))
    floors = np.where(best != UNKNOWN, logs, 0).min(axis=1, keepdims=True)
    own, other = (np.where(best == code, logs, floors).max(axis=1) for code in (first, second))
    return own - other
