"""Ranks and probabilities. There is one tie rule: of equal scores, the earlier class wins."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._core.errors import InputError

_MOST_PASSES = 50  # For more than this, a partition beats repeated searches for the maximum.
_CHUNK = 64
UNKNOWN = -1  # The code of a label that is none of the model's classes.


@dataclass(frozen=True)
class Best:
    """Each row's best few classes and their scores, best first, in the place of all its scores."""

    classes: Integers
    scores: Floats

    def __len__(self) -> int:
        return len(self.classes)


Block: TypeAlias = Floats | Best


def checked_k(k: object) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
    return int(k)


def top_k(scores: Block, k: int, *, overwrite: bool = False) -> Integers:
    """The best ``k`` classes of each row, best first; all of them if there are fewer."""
    if isinstance(scores, Best):
        return scores.classes[:, :k]
    k = min(k, scores.shape[1])
    if k > 2 and scores.shape[1] >= 8 * k * _CHUNK:
        return _top_of_chunks(scores, k)
    if k > _MOST_PASSES:
        return _top_many(scores, k)
    if k == 1:
        return scores.argmax(axis=1, keepdims=True)
    # A search for the maximum is as fast as a copy; argpartition is many times slower.
    remaining = np.ascontiguousarray(scores) if overwrite else scores.copy()
    n_rows, n_classes = scores.shape
    cells, row_starts = remaining.reshape(-1), np.arange(n_rows) * n_classes
    best = np.empty((k, n_rows), np.intp)
    for found in best:
        cells[remaining.argmax(axis=1, out=found) + row_starts] = -np.inf
    return np.ascontiguousarray(best.T)


def best_of(scores: Block, k: int) -> Best:
    classes = top_k(scores, k)
    if isinstance(scores, Best):
        return Best(classes, scores.scores[:, :k])
    return Best(classes, np.take_along_axis(scores, classes, axis=1))


def _top_of_chunks(scores: Floats, k: int) -> Integers:
    """The best ``k`` classes lie in the ``k`` chunks of classes that have the highest peaks."""
    n_rows, n_classes = scores.shape
    peaks = np.maximum.reduceat(scores, np.arange(0, n_classes, _CHUNK), axis=1)
    chunks = np.sort(top_k(peaks, k, overwrite=True), axis=1)
    classes = (_CHUNK * chunks[:, :, None] + np.arange(_CHUNK)).reshape(n_rows, k * _CHUNK)
    found = np.take_along_axis(scores, classes.clip(max=n_classes - 1), axis=1)
    found[classes >= n_classes] = -np.inf
    return np.take_along_axis(classes, top_k(found, k, overwrite=True), axis=1)


def _top_many(scores: Floats, k: int) -> Integers:
    """Only the classes that reach the k-th score are sorted."""
    least = np.partition(scores, -k, axis=1)[:, -k, None]
    is_kept = scores >= least
    if len(crowded := np.flatnonzero(is_kept.sum(axis=1) > k)):  # The latest of the tied go.
        is_tied = scores[crowded] == least[crowded]
        n_spare = is_kept[crowded].sum(axis=1, keepdims=True) - k
        is_kept[crowded] &= ~is_tied | (is_tied[:, ::-1].cumsum(axis=1)[:, ::-1] > n_spare)
    kept = (np.flatnonzero(is_kept) % scores.shape[1]).reshape(-1, k)
    order = np.argsort(-np.take_along_axis(scores, kept, axis=1), axis=1, kind="stable")
    return np.take_along_axis(kept, order, axis=1)


def decision_values(scores: Floats) -> Floats:
    """Scores in scikit-learn's shape, which for two classes is one number per row."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def log_probabilities(scores: Floats, temperature: float) -> Floats:
    logits = shifted(scores, temperature)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def probabilities(scores: Floats, temperature: float) -> Floats:
    terms = shifted(scores, temperature)
    np.exp(terms, out=terms)
    terms /= terms.sum(axis=1, keepdims=True)
    return terms


def shifted(scores: Floats, temperature: float) -> Floats:
    """Logits, of which each row's best is zero."""
    with np.errstate(over="ignore"):  # Minus infinity is the right answer.
        logits = scores - scores.max(axis=1, keepdims=True)
        return logits if temperature == 1 else logits / temperature
