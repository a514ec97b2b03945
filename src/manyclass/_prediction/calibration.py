"""Probabilities from a row's best few scores, so that no other class need be scored.

Each of the best classes has a logit that rises with its score z, with sqrt(z) and with z over the
row's best score, and falls with the logarithm of its rank. Every other class has the logit of the
last of them, less a penalty. With one label a row a softmax follows, and with label sets a sigmoid.
A model file holds the parameters, so a change to the design needs a new format version.
"""

import math
from dataclasses import dataclass

import numpy as np

from manyclass._core.added_fields import added_field
from manyclass._core.arrays import Floats
from manyclass._prediction import ranking
from manyclass._prediction.spline import Spline

# The signs keep the probabilities in the order of the scores.
LEAST_PARAMETERS = (1e-3, 0.0, 0.0, 0.0, 0.0, 0.0, -math.inf)
LEAST_BEST = 0.02  # It stops the ratio to a best score near zero from growing without limit.
MOST_SPREAD = 0.95


@dataclass(frozen=True)
class Calibration:
    parameters: tuple[float, ...]  # Of the columns of the design.
    unit: float  # Scores are divided by this.
    n_top: int
    n_classes: int
    is_exclusive: bool  # Whether a row has exactly one label.
    # The best class's logit gains this. Under label noise it stands out, and the others are alike.
    lead: float = added_field(0.0)
    spline: Spline | None = added_field(None)  # noqa: RUF009

    def __post_init__(self) -> None:
        pairs = zip(self.parameters, LEAST_PARAMETERS, strict=True)
        if not (
            all(math.isfinite(value) and value >= least for value, least in pairs)
            and 0 <= self.lead < math.inf
            and (self.is_exclusive or not self.spline)
            and 0 < self.unit < math.inf
            and 1 <= self.n_top <= self.n_classes
        ):
            raise ValueError("the calibration is unsound")

    def probabilities(self, top_scores: Floats) -> tuple[Floats, Floats]:
        """For rows x ``n_top`` scores, best first: their probabilities, and the others' mean."""
        found = np.exp(self.logarithms(top_scores))
        return found[:, :-1], found[:, -1]

    def log_probabilities(self, scores: Floats, temperature: float) -> Floats:
        """Of every class. Those beyond the best share their total in the order of their scores.

        Their shares mix equal ones with a softmax, of which they take as much as leaves them below
        the last of the best. If they all tied, a label set would hold none of them or all.
        """
        rows, best = np.arange(len(scores))[:, None], ranking.top_k(scores, self.n_top)
        found: Floats = scores.astype(np.float64)
        logs = self.logarithms(found[rows, best])
        if n_others := self.n_classes - self.n_top:
            found[rows, best] = -np.inf
            found = ranking.probabilities(found, temperature)
            peak = n_others * found.max(axis=1, keepdims=True) - 1
            room = np.expm1((logs[:, -2:-1] - logs[:, -1:]).clip(0, 50))
            spread = MOST_SPREAD * room / np.maximum(peak, room).clip(min=1e-300)
            found *= spread * n_others
            found += 1 - spread
            np.log(found, out=found)
            found += logs[:, -1:]
        found[rows, best] = logs[:, :-1]
        return found

    def logarithms(self, top_scores: Floats) -> Floats:
        """Of the probabilities of the best classes, and last of the others' mean."""
        logits = (design(top_scores / self.unit) * (*self.parameters, self.lead)).sum(axis=-1)
        if self.is_exclusive:
            sizes = sizes_of(self.n_top, self.n_classes)
            logits = self.spline.logits(logits, sizes) if self.spline else logits
            return logits - normalisers(logits, sizes)
        return -np.logaddexp(0, -logits)


def design(scores: Floats) -> Floats:
    """Rows x (the best classes, and one for the rest) x (the parameters, and the lead)."""
    n_top = scores.shape[1]
    # Classes that tie all take the last of their ranks.
    is_last = np.diff(scores, append=-np.inf) < 0
    ranks = np.where(is_last, np.arange(1, n_top + 1), n_top)
    ranks = np.minimum.accumulate(ranks[:, ::-1], axis=1)[:, ::-1]
    scores, ranks = (np.column_stack([part, part[:, -1]]) for part in (scores, ranks))
    roots, is_rest = np.sqrt(np.maximum(scores, 0)), np.arange(n_top + 1) == n_top
    relative = scores / (np.maximum(scores[:, :1], 0) + LEAST_BEST)
    columns = scores, roots, relative, -np.log(ranks), -1.0 * is_rest, -roots * is_rest, 1.0
    return np.stack(np.broadcast_arrays(*columns, (ranks == 1) & ~is_rest), axis=-1)


def sizes_of(n_top: int, n_classes: int) -> Floats:
    """How many classes each place of the design stands for."""
    return np.append(np.ones(n_top), n_classes - n_top)


def normalisers(logits: Floats, sizes: Floats) -> Floats:
    """The first logit of a row is its largest."""
    terms = np.exp(logits - logits[:, :1]) * sizes
    return logits[:, :1] + np.log(terms.sum(axis=1, keepdims=True))
