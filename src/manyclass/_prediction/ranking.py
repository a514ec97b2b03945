"""Ranks and probabilities. There is one tie rule: of equal scores, the earlier class wins."""

import numpy as np

from manyclass._core.arrays import Floats, Integers
from manyclass._core.errors import InputError

_MOST_PASSES = 40  # For more than this, one sort beats repeated searches for the maximum.
UNKNOWN = -1  # The code of a label that is none of the model's classes.


def checked_k(k: object) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
    return int(k)


def top_k(scores: Floats, k: int) -> Integers:
    """The best ``k`` classes of each row, best first; all of them if there are fewer."""
    k = min(k, scores.shape[1])
    if k > _MOST_PASSES:
        return np.argsort(-scores, axis=1, kind="stable")[:, :k]
    remaining, rows = scores.copy(), np.arange(len(scores))
    best = np.empty((len(scores), k), np.intp)
    for place in range(k):
        best[:, place] = remaining.argmax(axis=1)
        remaining[rows, best[:, place]] = -np.inf
    return best


def worst_places(scores: Floats, codes: Integers) -> Floats:
    """Each label's place, from 1, if it lost every tie; infinite for an unknown label."""
    own = scores[np.arange(len(scores)), codes]
    return np.where(codes == UNKNOWN, np.inf, (scores >= own[:, None]).sum(axis=1))


def decision_values(scores: Floats) -> Floats:
    """Scores in scikit-learn's shape, which for two classes is one number per row."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def log_probabilities(scores: Floats, temperature: float) -> Floats:
    shifted = _shifted(scores, temperature)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def probabilities(scores: Floats, temperature: float) -> Floats:
    terms: Floats = np.exp(_shifted(scores, temperature))
    terms /= terms.sum(axis=1, keepdims=True)
    return terms


def _shifted(scores: Floats, temperature: float) -> Floats:
    with np.errstate(over="ignore"):  # Minus infinity is the right answer.
        return (scores - scores.max(axis=1, keepdims=True)) / temperature
