"""The measures of a model that gives several labels a row, summed a block of rows at a time."""

from collections.abc import Iterable

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, concatenated_ranges
from manyclass._prediction.targets import Targets

_A, _B = 0.55, 1.5  # The usual constants of the model of propensities.


def inverse_propensities(counts: Array, n_rows: int) -> Floats:
    """What a label is worth that so many training rows have (Jain, Prabhu and Varma, 2016)."""
    return 1 + max(np.log(n_rows) - 1, 0) * ((_B + 1) / (counts + _B)) ** _A


class TagMetrics:
    """A true label that is no class counts as missed. A ratio of 0 to 0 counts as 0."""

    def __init__(self, worth: Floats, top_k: Iterable[int]) -> None:
        """``worth`` has each class's inverse propensity, and last that of an unseen label."""
        # For each class: its rows, the sets that have it, and those of them that are right.
        self.actual, self.given, self.right = np.zeros((3, len(worth) - 1), np.int64)
        self.top_k, self._worth = sorted(set(top_k)), worth
        self.n_rows = self.n_exact = self.n_without_label = self.n_unseen = self.n_unseen_rows = 0
        # By k: hits, rows with a hit, recall, nDCG, the hits' worth, and the most that it could be.
        self._ranked = np.zeros((6, len(self.top_k)))

    def add(self, truth: Targets, best: Integers, given: Targets) -> Array:
        """Of some rows: their ``best`` few labels, and their sets. Returns which best are true."""
        n_rows, sizes = len(truth), truth.sizes
        n_unseen, is_right = sizes - truth.n_seen, truth.has(given.rows, given.codes)
        n_right = np.bincount(given.rows[is_right], minlength=n_rows)
        self.n_rows += n_rows
        self.n_exact += int((2 * n_right == sizes + given.sizes).sum())
        self.n_without_label += int((sizes == 0).sum())
        self.n_unseen += int(n_unseen.sum())
        self.n_unseen_rows += int(np.count_nonzero(n_unseen))
        self.actual += truth.totals()
        self.given += given.totals()
        self.right += np.bincount(given.codes[is_right], minlength=len(self.right))

        is_hit = truth.has(np.arange(n_rows)[:, None], best)
        rows = np.append(truth.rows, np.arange(n_rows).repeat(n_unseen))
        own = self._worth[np.append(truth.codes, np.full(n_unseen.sum(), -1))]
        own = own[np.lexsort((-own, rows))]  # Each row's, from the highest down.
        places = concatenated_ranges(sizes)
        for column, k in enumerate(self.top_k):
            hits = is_hit[:, :k]
            discounts = 1 / np.log2(2 + np.arange(min(k, max(sizes.max(), best.shape[1]))))
            ideal = discounts.cumsum()[sizes.clip(1, len(discounts)) - 1]
            self._ranked[:, column] += (
                hits.sum(),
                hits.any(axis=1).sum(),
                (hits.sum(axis=1) / sizes.clip(min=1)).sum(),
                (hits @ discounts[: hits.shape[1]] / ideal).sum(),
                self._worth[best[:, :k][hits]].sum(),
                own[places < k].sum(),
            )
        return is_hit

    @property
    def precision_at(self) -> dict[int, float]:
        return self._by_k(self._ranked[0] / np.array(self.top_k, float) / self.n_rows)

    @property
    def any_right_at(self) -> dict[int, float]:
        return self._by_k(self._ranked[1] / self.n_rows)

    @property
    def recall_at(self) -> dict[int, float]:
        return self._by_k(self._ranked[2] / self.n_rows)

    @property
    def ndcg_at(self) -> dict[int, float]:
        return self._by_k(self._ranked[3] / self.n_rows)

    @property
    def propensity_precision_at(self) -> dict[int, float]:
        """As a share of the most that any ranking could reach. No label is worth less than 1."""
        return self._by_k(self._ranked[4] / self._ranked[5].clip(min=1))

    @property
    def n_true(self) -> int:
        return int(self.actual.sum()) + self.n_unseen

    @property
    def precision(self) -> float:
        return int(self.right.sum()) / max(int(self.given.sum()), 1)

    @property
    def recall(self) -> float:
        return int(self.right.sum()) / max(self.n_true, 1)

    @property
    def micro_f1(self) -> float:
        return 2 * int(self.right.sum()) / max(self.n_true + int(self.given.sum()), 1)

    def macro_f1(self, n_unseen_labels: int) -> float:
        """Over the labels of the rows or of the sets."""
        both = self.actual + self.given
        scores = 2 * self.right[both > 0] / both[both > 0]
        return float(scores.sum()) / max(len(scores) + n_unseen_labels, 1)

    def hamming_loss(self, n_unseen_labels: int) -> float:
        n_wrong = self.n_true + int(self.given.sum() - 2 * self.right.sum())
        return n_wrong / (self.n_rows * (len(self.actual) + n_unseen_labels))

    def _by_k(self, values: Floats) -> dict[int, float]:
        return dict(zip(self.top_k, values.tolist(), strict=True))
