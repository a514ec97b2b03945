"""The temperature that makes held-out scores into the best probabilities."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from manyclass._core.arrays import Floats, Integers

_SHARPNESS_RANGE = (1e-2, 1e4)  # In units of one over the scores' typical spread.
_MOST_SPREAD = 3.0  # Of a row's scores, in median spreads.
_MOST_SURPRISE = 3.0  # What a row's loss may add to that of a blind guess.


class Scored(NamedTuple):
    """One block of held-out rows."""

    scores: Floats
    labels: Integers
    row_weights: Floats


def fit_capped(blocks: Sequence[Scored]) -> tuple[float, float]:
    """:func:`fit_temperature`, such that a few rows cannot rule either result.

    A row with extreme features has extreme scores, and would set the temperature for all. So such
    scores are shrunk first, which keeps their order. Then each row's loss is capped.
    """
    spreads = [block.scores.max(axis=1) - block.scores.mean(axis=1) for block in blocks]
    every = np.concatenate(spreads)
    most = _MOST_SPREAD * float(np.median(every[every > 0])) if (every > 0).any() else math.inf
    for block, spread in zip(blocks, spreads, strict=True):
        is_wide = spread > most
        block.scores[is_wide] *= (most / spread[is_wide])[:, None]
    temperature, log_loss = fit_temperature(blocks)  # It leaves each row's top score at zero.
    cap, excess = math.log(blocks[0].scores.shape[1]) + _MOST_SURPRISE, 0.0
    for scores, labels, row_weights in blocks:
        own = scores[np.arange(len(labels)), labels] / temperature
        if len(rows := np.flatnonzero(own < -_MOST_SURPRISE)):
            losses = special.logsumexp(scores[rows] / temperature, axis=1) - own[rows]
            excess += row_weights[rows] @ np.maximum(losses - cap, 0)
    return temperature, log_loss - float(excess / sum(b.row_weights.sum() for b in blocks))


def fit_temperature(blocks: Sequence[Scored]) -> tuple[float, float]:
    """The temperature of least mean log loss, and that loss. It overwrites the scores.

    With m rows, 1 / (m + 2) of each label is spread over all classes. Without that, the best
    temperature would be zero whenever every row is right.
    """
    smoothing = 1 / (sum(len(block.labels) for block in blocks) + 2)
    total = sum(block.row_weights.sum() for block in blocks)
    spread = target = 0.0
    for scores, labels, row_weights in blocks:
        scores -= scores.max(axis=1, keepdims=True)
        means, own = scores.mean(axis=1), scores[np.arange(len(labels)), labels]
        spread -= row_weights @ means / total
        target += row_weights @ ((1 - smoothing) * own + smoothing * means) / total
    if not spread > 1e-30:
        return 1.0, math.log(blocks[0].scores.shape[1])

    # The loss is convex in the sharpness, 1 / temperature: Newton's method, within a bracket.
    low, high = (bound / float(spread) for bound in _SHARPNESS_RANGE)
    proposal = 8 / float(spread)
    for _ in range(50):
        sharpness = proposal
        moments = [_moments(block, sharpness) for block in blocks]
        normaliser, mean, variance = np.sum(moments, axis=0) / total
        slope = mean - target
        low, high = (low, sharpness) if slope > 0 else (sharpness, high)
        proposal = float(sharpness - slope / max(variance, 1e-300))
        if abs(proposal - sharpness) < 3e-3 * sharpness or high < 1.003 * low:
            break
        if not low < proposal < high:
            proposal = math.sqrt(max(low, sharpness / 10) * min(high, sharpness * 10))
    return 1 / sharpness, float(normaliser - sharpness * target)


def _moments(block: Scored, sharpness: float) -> Floats:
    """Weighted sums of ln sum exp(sharpness * scores), and of its first two derivatives."""
    scores = block.scores
    terms = np.exp(np.maximum(scores * sharpness, -60))  # The floor avoids slow denormals.
    totals = terms.sum(axis=1)
    terms *= scores
    means = terms.sum(axis=1) / totals
    variances = np.einsum("ij,ij->i", terms, scores) / totals - means**2
    return np.array([np.log(totals), means, variances]) @ block.row_weights
