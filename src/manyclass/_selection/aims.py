"""What tuning aims at, measured on held-out scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from manyclass._core.first_release import fits_as_first_release
from manyclass._prediction.ranking import worst_places
from manyclass._selection.temperature import Scored, fit_capped, fit_temperature

_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Assessment:
    score: float  # The aim's own value.
    log_loss: float  # At the best temperature, with each row's part capped.
    temperature: float
    accuracy: float


@dataclass(frozen=True)
class Scorer:
    name: str = "log_loss"
    k: int = 5

    def __str__(self) -> str:
        return self.name.replace("_", " ")

    def assess(self, blocks: Sequence[Scored]) -> Assessment:
        """It overwrites the scores."""
        accuracy = _top_k_accuracy(blocks, 1)
        measure = AIMS[self.name]
        score = measure(blocks, self.k) if measure else None
        temperature, log_loss = (fit_temperature if fits_as_first_release() else fit_capped)(blocks)
        return Assessment(log_loss if score is None else score, log_loss, temperature, accuracy)

    def rank(self, found: Assessment) -> tuple[float, float]:
        """The least is the best. Counts of rows often tie, and then the log loss decides."""
        log_loss = math.inf if math.isnan(found.log_loss) else found.log_loss
        return (-found.score if AIMS[self.name] else 0.0), log_loss

    def gains(self, new: Assessment, old: Assessment) -> bool:
        """Whether a search should go on. A count of rows is too noisy to end one by itself."""
        is_better = self.rank(new)[0] < self.rank(old)[0]
        return is_better or new.log_loss <= (1 - _LEAST_GAIN) * old.log_loss


def _top_k_accuracy(blocks: Sequence[Scored], k: int) -> float:
    hits = sum(b.row_weights @ (worst_places(b.scores, b.labels) <= k) for b in blocks)
    return float(hits / sum(block.row_weights.sum() for block in blocks))


def _macro_f1(blocks: Sequence[Scored], _k: int) -> float:
    """Over the classes that the rows have, so that the mean is of the same terms each time."""
    n_classes = blocks[0].scores.shape[1]
    actual, predicted, right = np.zeros((3, n_classes))
    for scores, labels, row_weights in blocks:
        best = scores.argmax(axis=1)
        actual += np.bincount(labels, row_weights, n_classes)
        predicted += np.bincount(best, row_weights, n_classes)
        right += np.bincount(labels, row_weights * (best == labels), n_classes)
    occurs = actual > 0
    return float(np.mean(2 * right[occurs] / (actual + predicted)[occurs]))


# Each is a share, of which more is better. The log loss is always measured.
AIMS: dict[str, Callable[[Sequence[Scored], int], float] | None] = {
    "log_loss": None,
    "accuracy": lambda blocks, k: _top_k_accuracy(blocks, 1),
    "top_k": _top_k_accuracy,
    "macro_f1": _macro_f1,
}
