"""Monte-Carlo complexities of the scores that a ball of weights gives, for any norm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import linalg, sparse

from manyclass._bounds.ball import Ball, family, frobenius_ratio, norm_of
from manyclass._bounds.gaussian import GaussianAverages
from manyclass._bounds.summary import (
    EXACT_ORDER,
    Kernel,
    gram_blocks,
    summarise,
    wide_blocks,
    with_constant,
)
from manyclass._complexity.estimate import (
    KINDS,
    Estimate,
    Seed,
    concentration,
    from_draws,
    in_parallel,
    noise,
)
from manyclass._core import checks
from manyclass._core.arrays import Floats, Integers, Matrix, dense
from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory, format_bytes

_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Design:
    """Features, with any constant one, and class numbers. A negative one belongs to no class."""

    features: Matrix
    codes: Integers
    n_classes: int

    @cached_property
    def root(self) -> Floats | None:
        """A square A with A A' = X'X. With normals, A G has the law of X'G and reads no row."""
        n_rows, width = self.features.shape
        if sparse.issparse(self.features) or width > min(n_rows // 2, EXACT_ORDER):
            return None
        return _root(reduce(np.add, (rows.T @ rows for rows in wide_blocks(self.features, False))))

    def all_scores(self, kind: str, rng: np.random.Generator) -> Floats:
        """The sum over rows of x times one noise for each class: features x classes."""
        n_rows, width = self.features.shape
        if kind == "gaussian" and self.root is not None:
            return self.root @ noise(kind, rng, (width, self.n_classes))
        total = np.zeros((width, self.n_classes))
        size = max(_BLOCK_CELLS // self.n_classes, width // 4, 1)
        for start in range(0, n_rows, size):
            rows = self.features[start : start + size]
            total += rows.T @ noise(kind, rng, (rows.shape[0], self.n_classes))
        return total

    def own_score(self, kind: str, rng: np.random.Generator) -> Floats:
        """The same, with noise only in each row's own class."""
        n_rows = len(self.codes)
        values = (noise(kind, rng, n_rows) * (self.codes >= 0)).astype(self.features.dtype)
        parts = values, self.codes.clip(min=0), np.arange(n_rows + 1)
        sums = sparse.csc_matrix(parts, (self.n_classes, n_rows)) @ self.features
        return np.asarray(dense(sums), np.float64).T


def features_of(matrix: Matrix, intercept: bool, kernel: Kernel) -> Matrix:
    """With a kernel, features whose inner products are the rows' whole Gram matrix."""
    if kernel is None:
        return with_constant(matrix, intercept)
    if not fits_in_memory(needed := 40 * matrix.shape[0] ** 2):
        raise MemoryError(f"The Gram matrix's root needs {format_bytes(needed)}. Use fewer rows.")
    return _root(gram_blocks(matrix, kernel, float(intercept))(slice(None)))


def design_of(
    X: Any, y: Any, balls: Sequence[Ball], n_classes: int | None, intercept: bool, kernel: Kernel
) -> Design:
    matrix, labels = checks.rows(X), np.asarray(y)
    if not all(isinstance(ball, Ball) for ball in balls):
        raise InputError("The set of weights must be a Ball, such as Ball(radius=10, p=2).")
    if labels.shape != matrix.shape[:1]:
        raise InputError(f"y must have one label for each of the {matrix.shape[0]:,} rows.")
    if kernel is not None and "custom" in map(family, balls):
        raise InputError("A kernel has no features for a norm of your own to act on.")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("y has labels of several types, or missing ones. Give one type.") from None
    n_classes = checks.whole("n_classes", n_classes or len(classes), max(2, len(classes)))
    return Design(features_of(matrix, intercept, kernel), codes.astype(np.int32), n_classes)


def ball_complexity(
    X: Any,
    y: Any,
    ball: Ball,
    *,
    kind: str = "gaussian",
    scores: str = "all",
    n_classes: int | None = None,
    intercept: bool = False,
    kernel: Kernel = None,
    draws: int = 100,
    delta: float = 0.05,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Estimate:
    """The Gaussian or Rademacher complexity of a ball's scores, with an upper confidence bound.

    It is E sup (1/n) sum_i sum_j g_ij <w_j, x_i>: the radius, times an expected dual norm, over n.

    Parameters
    ----------
    X, y : dense or sparse rows, and their labels
        The sample on which the complexity is measured.
    kind : {"gaussian", "rademacher"}
        Whether the g are normals or signs.
    scores : {"all", "own"}
        Sum over every class j, or take only the row's own label.
    n_classes : int, optional
        If there are more than ``y`` shows.
    intercept, kernel
        As in :func:`manyclass.bounds.summarise`. A kernel's whole Gram matrix is formed.
    draws, random_state
        Fix both in advance: the least of several runs is no bound.
    n_jobs : int, optional
        Threads; by default, all cores.
    """
    checks.one_of("kind", kind, KINDS)
    checks.one_of("scores", scores, ("all", "own"))
    delta = checks.share("delta", delta)
    design = design_of(X, y, [ball], n_classes, intercept, kernel)
    sample = summarise(design.features, design.n_classes)
    if kernel is not None:
        sample = replace(sample, n_features=None)
    sums, dual = design.all_scores if scores == "all" else design.own_score, _dual(ball)
    scale = ball.radius / sample.n_rows
    values = in_parallel(lambda rng: scale * dual(sums(kind, rng)), draws, random_state, n_jobs)
    estimate = from_draws(f"{kind.capitalize()} complexity", values, "unbiased", delta=delta)

    # Both limits are on one event, so the lesser is free. The second needs nothing of the norm.
    steepness = scale * math.sqrt(sample.top_eigenvalue)
    steepness = steepness and steepness * frobenius_ratio(ball, sample)
    upper = estimate.value + concentration(kind, steepness, len(values), delta)
    shortfall = math.sqrt(-math.log(delta) / len(values) * (math.pi if kind == "gaussian" else 4))
    if shortfall < 1:
        upper = min(upper, estimate.value / (1 - shortfall))
    return replace(estimate, upper=upper)


def gaussian_averages(
    X: Any,
    y: Any,
    ball: Ball,
    *,
    n_classes: int | None = None,
    intercept: bool = False,
    kernel: Kernel = None,
    draws: int = 100,
    delta: float = 0.005,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> GaussianAverages:
    """Draw the two expected dual norms that :func:`manyclass.bounds.gaussian_gap` takes.

    They do not depend on the radius. The arguments are those of :func:`ball_complexity`.
    """
    design = design_of(X, y, [ball], n_classes, intercept, kernel)
    return draw_averages(design, ball, draws, checks.share("delta", delta), random_state, n_jobs)


def draw_averages(
    design: Design, ball: Ball, draws: int, delta: float, random_state: Seed, n_jobs: int | None
) -> GaussianAverages:
    dual = _dual(ball)

    def draw(rng: np.random.Generator) -> list[float]:
        return [dual(sums("gaussian", rng)) for sums in (design.all_scores, design.own_score)]

    first, second = np.mean(in_parallel(draw, draws, random_state, n_jobs), axis=0).tolist()
    return GaussianAverages(first, second, len(design.codes), int(draws), delta)


def _dual(ball: Ball) -> Callable[[Floats], float]:
    norm = norm_of(ball)
    return lambda matrix: checks.number("The dual norm", float(norm.dual(matrix)))


def _root(symmetric: Floats) -> Floats:
    sizes, vectors = linalg.eigh(symmetric)
    return vectors * np.sqrt(sizes.clip(min=0))
