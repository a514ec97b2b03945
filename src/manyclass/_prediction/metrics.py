"""From scores and labels to measures of a model, a block of rows at a time."""

from collections.abc import Iterable

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.ranking import UNKNOWN


def label_ranks(scores: Floats, codes: Integers, *, loses_ties: bool) -> Floats:
    """Each label's rank, from 1; infinite for an unknown label.

    Predictions give a tie to the earlier class. Certificates and tuning have the label lose every
    tie, so that they hold under any rule, and reward no model for equal scores.
    """
    own = scores[np.arange(len(scores)), codes][:, None]
    ranks = (scores >= own).sum(axis=1)
    if not loses_ties and len(rows := np.flatnonzero(ranks > 1)):
        is_later = np.arange(scores.shape[1]) > codes[rows, None]
        ranks[rows] -= ((scores[rows] == own[rows]) & is_later).sum(axis=1)
    return np.where(codes == UNKNOWN, np.inf, ranks)


class Metrics:
    """Sums over rows, which may have weights. Its memory does not grow with their number."""

    def __init__(self, n_classes: int, top_k: Iterable[int], *, loses_ties: bool = False) -> None:
        # For each class: its rows, the answers that name it, and those of them that are right.
        self.actual, self.predicted, self.right = np.zeros((3, n_classes))
        self.hits = dict.fromkeys((1, *top_k), 0.0)
        self.total, self._loses_ties = 0.0, loses_ties
        self._log_loss = self._confidence = 0.0
        self._has_probabilities = False

    def add(self, scores: Floats, codes: Integers, weights: Floats | None = None) -> None:
        ranks = label_ranks(scores, codes, loses_ties=self._loses_ties)
        self.add_ranked(scores.argmax(axis=1), ranks, codes, weights)

    def add_ranked(
        self,
        best: Integers,
        ranks: Floats,
        codes: Integers,
        weights: Floats | None = None,
        probabilities: tuple[Floats, Floats] | None = None,
    ) -> None:
        """``probabilities`` are the logarithm of each label's, and each row's largest."""
        weights = np.ones(len(codes)) if weights is None else weights
        known, n_classes = codes != UNKNOWN, len(self.actual)
        self.total += float(weights.sum())
        self.actual += np.bincount(codes[known], weights[known], n_classes)
        self.predicted += np.bincount(best, weights, n_classes)
        self.right += np.bincount(best, weights * (best == codes), n_classes)
        for k in self.hits:
            self.hits[k] += float(weights @ (ranks <= k))
        if probabilities is not None:
            self._has_probabilities = True
            self._log_loss -= float(weights[known] @ probabilities[0][known])
            self._confidence += float(weights @ probabilities[1])

    def accuracy(self, k: int = 1) -> float:
        return self.hits[k] / self.total

    @property
    def log_loss(self) -> float | None:
        """The mean over the rows whose label the model knows."""
        known = float(self.actual.sum())
        return self._log_loss / known if self._has_probabilities and known else None

    @property
    def mean_confidence(self) -> float | None:
        return self._confidence / self.total if self._has_probabilities else None

    def macro_f1(self, n_unseen_labels: int) -> float:
        """Over the labels of the rows or the predictions. One that the model lacks has F1 zero."""
        scores = self._f1(self.actual + self.predicted > 0)
        return float(scores.sum()) / (len(scores) + n_unseen_labels)

    def macro_f1_of_actual(self) -> float:
        """Over the rows' labels alone, so that all models have a mean of the same terms."""
        return float(self._f1(self.actual > 0).mean())

    def _f1(self, classes: Array) -> Floats:
        return 2 * self.right[classes] / (self.actual + self.predicted)[classes]
