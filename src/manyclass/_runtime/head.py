"""The part of a model that leads from features to scores, and from scores to probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.csr import as_scipy, is_sparse
from manyclass._core.deferred import sparse
from manyclass._core.errors import InputError
from manyclass._features.kernels import Kernel
from manyclass._prediction import ranking
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.hierarchy import Hierarchy, Tree
from manyclass._prediction.ranking import Best, Block
from manyclass._prediction.spline import Spline
from manyclass._prediction.targets import Targets
from manyclass._runtime.sparse_scorer import SparseScorer
from manyclass._runtime.weights import Weights

_BLOCK_CELLS = 2**18
_MOST_INDEXED_CELLS = 2**20
_ROUNDING = 1e-10
_MOST_SEARCHED = 256  # For more of the best classes, it is quicker to score them all.

Where = Callable[[int], str]  # From a row's number to its place, for messages.


def row_of_X(row: int) -> str:
    return f"X, row {row} (counted from 0)"


@dataclass(frozen=True, eq=False)
class KernelMap:
    """From a row's features to its kernel values with the landmarks."""

    kernel: Kernel
    stored_landmarks: Matrix  # Training rows; for a precomputed kernel, their positions.
    n_features: int
    approximation: str  # "exact" or "nystroem".

    @property
    def gamma(self) -> float | None:
        return self.kernel.gamma

    @property
    def landmarks(self) -> Matrix:
        """As a NumPy array or a SciPy matrix."""
        return as_scipy(self.stored_landmarks)

    def values(self) -> Callable[[Matrix], Floats]:
        return self.kernel.against(self.stored_landmarks)


@dataclass(frozen=True, eq=False)
class Head:
    """Scores are the features, or their kernel values, times the weights plus the intercept."""

    weights: Weights
    intercept: Floats
    classes: Array  # Sorted.
    temperature: float | None = None  # Of the softmax. Without one, it gives no probabilities.
    kernel_map: KernelMap | None = None
    calibration: Calibration | None = None  # It takes the softmax's place for the best classes.
    # With several labels a row, the chance that a label needs to be given. The calibration then
    # gives each label a chance of its own, and those need not sum to one.
    threshold: float | None = None
    spline: Spline | None = None  # It bends the logits of the softmax.
    hierarchy: Hierarchy | None = None

    @property
    def n_features(self) -> int:
        return self.kernel_map.n_features if self.kernel_map else self.weights.shape[0]

    @property
    def is_multi_label(self) -> bool:
        return self.threshold is not None

    @cached_property
    def tree(self) -> Tree | None:
        return Tree(self.hierarchy, self.classes) if self.hierarchy else None

    @property
    def linear_weights(self) -> Weights | None:
        """The weights on the features themselves; None if the kernel allows none."""
        if (mapping := self.kernel_map) is None:
            return self.weights
        if mapping.kernel.function not in ("linear", "precomputed"):
            return None
        (first, *others), landmarks = self.weights.factors, mapping.landmarks
        if mapping.kernel.function == "precomputed":  # Of its kernel values, it picks some.
            picks = np.ones(len(landmarks)), (np.arange(len(landmarks)), landmarks)
            landmarks = sparse.csr_matrix(picks, (len(landmarks), self.n_features))
        return Weights((landmarks.T @ first, *others))

    def score_blocks(
        self,
        features: Matrix,
        where: Where = row_of_X,
        kernel_values: Callable[[Matrix], Floats] | None = None,
    ) -> Iterator[Floats]:
        """One block of rows or more, so that memory does not grow as rows x classes."""
        n_rows, n_classes = features.shape[0], len(self.classes)
        expand = kernel_values or (self.kernel_map and self.kernel_map.values())
        n_inputs = 0 if is_sparse(features) and not expand else self.weights.shape[0]
        size = max(256 if expand else 64, _BLOCK_CELLS // max(n_classes, n_inputs))
        score = self.weights.scores
        if self.weights.is_indexed:
            size = min(size, max(1, _MOST_INDEXED_CELLS // n_classes))
            score = partial(self._scorer.scores, is_compiled=self._scorer.compiles_for(n_rows))
        for start in range(0, max(n_rows, 1), size):
            rows = features if n_rows <= size else features[start : start + size]
            with np.errstate(all="ignore"):
                scores = score(expand(rows) if expand else rows)
                scores += self.intercept
            yield _finite(scores, start, where)

    def top_blocks(
        self,
        features: Matrix,
        k: int | None,
        where: Where = row_of_X,
        kernel_values: Callable[[Matrix], Floats] | None = None,
    ) -> Iterator[Block]:
        """Blocks that show each row's best ``k`` classes at least; without ``k``, all scores."""
        n_rows = features.shape[0]
        if k is None or not self.searches(n_rows, k):
            yield from self.score_blocks(features, where, kernel_values)
            return
        for start in range(0, n_rows, size := _BLOCK_CELLS // max(k, 20)):
            rows = features if n_rows <= size else features[start : start + size]
            best = self._scorer.best(rows, k + 1)
            if n_rows == 1 and _are_apart(best.scores[0].tolist()):  # Quicker than arrays.
                yield Best(best.classes[:, :k], best.scores[:, :k])
                return
            _finite(best.scores, start, where)
            # The search adds in another order, so it must not decide what rounding could.
            room = _ROUNDING * np.abs(best.scores).max(axis=1, keepdims=True)
            close = np.flatnonzero((best.scores[:, :-1] - best.scores[:, 1:] <= room).any(axis=1))
            for scores in self.score_blocks(as_scipy(rows)[close]) if len(close) else ():
                some, close = close[: len(scores)], close[len(scores) :]
                found = ranking.best_of(scores, k + 1)
                best.classes[some], best.scores[some] = found.classes, found.scores
            yield ranking.best_of(best, k)

    def tag_blocks(
        self, features: Matrix, threshold: float | None = None, where: Where = row_of_X
    ) -> Iterator[Targets]:
        """Each row's labels with a chance of ``threshold`` or more, best first, however many."""
        threshold, done = self.threshold if threshold is None else threshold, 0
        assert self.calibration
        assert threshold is not None
        for block in self.top_blocks(features, n_top := self.calibration.n_top, where):
            best = ranking.best_of(block, n_top)
            chances = self.top_probabilities(best, best.classes)
            is_open = (chances[:, -1] >= threshold) & (n_top < len(self.classes))
            tags = self._tags(best.classes, chances, threshold)
            if len(rows := np.flatnonzero(is_open)):  # Labels beyond their best may pass too.
                every = (
                    self.score_blocks(as_scipy(features)[done + rows])
                    if isinstance(block, Best)
                    else [block[rows]]
                )
                deeper = [self._all_tags(scores, threshold) for scores in every]
                places = np.where(is_open, len(tags) - 1 + is_open.cumsum(), np.arange(len(tags)))
                tags = Targets.joined([tags, *deeper])[places]
            done += len(block)
            yield tags

    def searches(self, n_rows: int, k: int) -> bool:
        """Whether :meth:`top_blocks` gives only the best classes."""
        is_able = self.weights.is_indexed and n_rows > 0 and k <= _MOST_SEARCHED
        return is_able and self._scorer.compiles_for(n_rows)

    def prepare(self) -> None:
        """Do now what many later predictions would repay."""
        if self.weights.is_indexed:
            self._scorer.prepare()

    def depth_for(self, k: int) -> int | None:
        """How many classes :meth:`top_blocks` must show for the probabilities of the best ``k``."""
        if self.calibration and min(k, len(self.classes)) <= self.calibration.n_top:
            return self.calibration.n_top
        return None if self.temperature else k

    def top_probabilities(self, block: Block, best: Integers) -> Floats:
        """Those of ``best``, which are each row's first few classes."""
        if self.calibration and best.shape[1] <= (n_top := self.calibration.n_top):
            top_scores = ranking.best_of(block, n_top).scores.astype(np.float64)
            return self.calibration.probabilities(top_scores)[0][:, : best.shape[1]]
        assert not isinstance(block, Best)
        return np.take_along_axis(self.probabilities(block), best, axis=1)

    def probabilities(self, scores: Floats) -> Floats:
        """Without a temperature they only rank, which is all that label sets need of them."""
        if self.calibration:
            return np.exp(logs := self.log_probabilities(scores), out=logs)
        return ranking.probabilities(*self._logits(scores))

    def log_probabilities(self, scores: Floats) -> Floats:
        if self.calibration:
            return self.calibration.log_probabilities(scores, self.temperature or 1)
        return ranking.log_probabilities(*self._logits(scores))

    def precise_probabilities(self, scores: Floats) -> Floats:
        """In float64, as guarantees take them: in float32, many confident rows would tie at 1."""
        return self.probabilities(scores.astype(np.float64))

    def _logits(self, scores: Floats) -> tuple[Floats, float]:
        """And the temperature that is still to be applied."""
        if not self.spline:
            return scores, self.temperature or 1
        return self.spline.logits(ranking.shifted(scores, self.temperature or 1)), 1

    def _all_tags(self, scores: Floats, threshold: float) -> Targets:
        order = np.argsort(-scores, axis=1, kind="stable")
        chances = np.take_along_axis(self.precise_probabilities(scores), order, axis=1)
        return self._tags(order, chances, threshold)

    def _tags(self, best: Integers, chances: Floats, threshold: float) -> Targets:
        is_given = chances >= threshold
        starts = np.append(0, is_given.sum(axis=1).cumsum())
        return Targets(
            starts, best[is_given].astype(np.int32), self.classes, None, chances[is_given]
        )

    @cached_property
    def _scorer(self) -> SparseScorer:
        return SparseScorer(self.weights.stored[0], self.intercept)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_scorer", "tree")
        }


def _are_apart(falling: list[float]) -> bool:
    """Whether these scores are finite, and no rounding could change their order."""
    room = _ROUNDING * max(abs(falling[0]), abs(falling[-1]))
    return all(higher - lower > room for higher, lower in pairwise(falling))


def _finite(scores: Floats, start: int, where: Where) -> Floats:
    if np.count_nonzero(np.isfinite(scores)) < scores.size:
        place = where(start + int(np.isfinite(scores).all(axis=1).argmin()))
        raise InputError(
            f"{place}: the scores are not finite. Scale the row like the training rows."
        )
    return scores


def gather(blocks: Iterator[Block], n_rows: int, reduce: Callable[[Any], Array]) -> Array:
    """Stack ``reduce(block)`` over all blocks, without holding the result twice."""
    first = reduce(next(blocks))
    if len(first) == n_rows:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[: len(first)], filled = first, len(first)
    for block in blocks:
        result[filled : filled + len(block)] = reduce(block)
        filled += len(block)
    return result
