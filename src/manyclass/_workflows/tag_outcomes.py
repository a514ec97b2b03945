"""What a model that gives several labels a row does on labelled rows."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np

from manyclass._core.arrays import Array, Floats, Matrix
from manyclass._prediction import ranking
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.tag_metrics import TagMetrics, inverse_propensities
from manyclass._prediction.targets import Targets
from manyclass._runtime.fit_info import Fitted
from manyclass._runtime.head import Where


class TagOutcomes:
    """Sums over the rows, and two numbers for each row's first label."""

    def __init__(self, fitted: Fitted, top_k: Iterable[int]) -> None:
        self._head, self.training = fitted.head, fitted.info.targets
        worth: Floats = np.ones(len(self._head.classes) + 1)
        if self.training:
            worth = inverse_propensities(np.append(self.training.counts, 0), self.training.n_rows)
        self.metrics, self._coder = TagMetrics(worth, top_k), LabelCodes(self._head.classes)
        self._firsts: list[tuple[Floats, Array]] = []

    def add(self, features: Matrix, labels: Array, where: Where) -> tuple[Targets, Targets]:
        """``labels`` has a tuple for each row. Returns the true labels, and the given ones."""
        head, k, done = self._head, self.metrics.top_k[-1], 0
        truth = Targets.of(labels, head.classes)
        if truth.n_unseen is not None:
            self._coder.of(np.fromiter(chain.from_iterable(labels[truth.n_unseen > 0]), object))
        given = Targets.joined(head.tag_blocks(features, where=where))
        for block in head.top_blocks(features, head.depth_for(k), where):
            best, rows = ranking.top_k(block, k), slice(done, done := done + len(block))
            is_hit = self.metrics.add(truth[rows], best, given[rows])
            self._firsts.append((head.top_probabilities(block, best[:, :1])[:, 0], is_hit[:, 0]))
        return truth, given

    @property
    def unseen(self) -> Counter[str]:
        return self._coder.unseen

    @property
    def firsts(self) -> tuple[Floats, Array]:
        """The probability of each row's first label, and whether that is right."""
        stated, is_right = map(np.concatenate, zip(*self._firsts, strict=True))
        return stated.astype(np.float64), is_right
