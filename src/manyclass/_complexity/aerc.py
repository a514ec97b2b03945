"""The approximate empirical Rademacher complexity (AERC) of Lei et al., eq. 30."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from manyclass._bounds.ball import Ball, norm_of
from manyclass._bounds.losses import Loss, implementation, sums_to_zero
from manyclass._bounds.summary import Kernel
from manyclass._complexity.estimate import Estimate, Seed, from_draws, in_parallel, noise
from manyclass._complexity.linear import Design, design_of
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._losses import SPARSE_HINGE
from manyclass._numerics.simd import padded_copy, padded_zeros

_log = logging.getLogger("manyclass.complexity")

_BLOCK_CELLS = 2**18
_SUFFICIENT_RISE = 1e-4
_LEAST_STEP = 1e-6
_PATIENCE = 5  # Progress is judged over this many steps.


class _Peak(NamedTuple):
    value: float
    stationarity: float  # The Frank-Wolfe gap, which is zero at a local maximum.
    passes: int
    is_settled: bool


def aerc(
    X: Any,
    y: Any,
    ball: Ball,
    *,
    loss: Loss | str = "logistic",
    n_classes: int | None = None,
    intercept: bool = False,
    kernel: Kernel = None,
    draws: int = 20,
    tol: float = 1e-3,
    max_iter: int = 100,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> Estimate:
    """Lei et al., eq. 30: the mean over random signs e of max over the ball of mean(e * loss).

    Frank-Wolfe (their Algorithm 1) finds only a local maximum, so this estimates the Rademacher
    complexity of the loss from below. It is never a bound. Each draw's value at W = 0 is
    subtracted, which leaves the expectation as it is and removes noise.

    ``details`` holds the mean ``passes`` over the data, the mean ``stationarity`` (the Frank-Wolfe
    gap), and the number of draws ``cut_short`` by ``max_iter``.

    Parameters
    ----------
    X, y : dense or sparse rows, and their labels
        The sample on which the complexity is measured.
    n_classes, intercept, kernel
        As in :func:`ball_complexity`.
    tol : float
        A draw ends when its gap, or its mean gain in five steps, is below this share of its value.
    max_iter : int
        The most passes over the data in one draw.
    random_state : int, Generator or None
        One seed gives the same signs for every ball, loss and labelling of the same rows.
    n_jobs : int, optional
        Draws that run at once; by default, one for each core.
    """
    options: dict[str, Any] = {"n_classes": n_classes, "intercept": intercept, "kernel": kernel}
    options |= {"draws": draws, "tol": tol, "max_iter": max_iter, "random_state": random_state}
    return aerc_path(X, y, [ball], loss=loss, n_jobs=n_jobs, **options)[0]


def aerc_path(
    X: Any,
    y: Any,
    balls: Sequence[Ball],
    *,
    loss: Loss | str = "logistic",
    n_classes: int | None = None,
    intercept: bool = False,
    kernel: Kernel = None,
    draws: int = 20,
    tol: float = 1e-3,
    max_iter: int = 100,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> tuple[Estimate, ...]:
    """:func:`aerc` for each of several balls, such as one for each p.

    A draw keeps its signs, and starts in each ball from its last maximiser, scaled to the surface.
    That takes fewer passes, and tends to find higher maxima than separate calls do.
    """
    loss = Loss(loss) if isinstance(loss, str) else loss
    tol, max_iter = checks.number("tol", tol), checks.whole("max_iter", max_iter)
    if not isinstance(loss, Loss):
        raise InputError("The AERC needs the gradient of one of the named losses. Give a Loss.")
    if loss.name == SPARSE_HINGE:
        raise InputError("The AERC is for the six losses of Lei et al. Give one of those.")
    if not balls:
        raise InputError("balls is empty. Give at least one Ball.")
    design = design_of(X, y, balls, n_classes, intercept, kernel)
    for ball in balls:
        is_symmetric = ball.norm == "schatten" or (ball.norm, ball.p) == ("block", 2)
        if sums_to_zero(loss) and not is_symmetric:
            raise InputError(
                f"The weights of the {loss.name} loss sum to zero, and Proposition 19 keeps them "
                "so only in the block norm with p = 2, or a Schatten norm. Use one of those."
            )
    objective = _SignedLoss(design, loss, [ball.radius for ball in balls])

    def draw(rng: np.random.Generator) -> list[_Peak]:
        signs = noise("rademacher", rng, len(design.codes))
        weights, peaks = np.zeros((design.features.shape[1], design.n_classes)), []
        for ball in balls:
            weights, peak = _climb(objective, signs, ball, weights, tol, max_iter)
            _log.debug("an AERC draw reached %.4g in %d passes", peak.value, peak.passes)
            peaks.append(peak)
        return peaks

    return tuple(map(_estimate, zip(*in_parallel(draw, draws, random_state, n_jobs), strict=True)))


class _SignedLoss:
    """mean(signs * (loss - loss at zero)), and its gradient."""

    def __init__(self, design: Design, loss: Loss, radii: Sequence[float]) -> None:
        features, self._n_classes = design.features, design.n_classes
        self._loss = implementation(loss, design.n_classes)
        self._at_zero = float(loss.values(np.zeros((1, design.n_classes)), [0])[0])
        # float32 is twice as fast, and has digits to spare unless the scores are tiny or huge.
        top = max(float(features.max()), -float(features.min()))
        is_moderate = 1e-6 < top < 1e6 and all(0.1 < top * radius < 1e6 for radius in radii)
        self._dtype: Any = np.float32 if is_moderate else np.float64
        features = features.astype(self._dtype, copy=False)
        # A sparse block's gradient is as large as the weights, so those blocks are larger.
        least = features.shape[1] // 2 if sparse.issparse(features) else 0
        size = max(256, least, _BLOCK_CELLS // design.n_classes)
        spans = [slice(start, start + size) for start in range(0, features.shape[0], size)]
        self._blocks = [(span, features[span], design.codes[span]) for span in spans]

    def __call__(self, weights: Floats, signs: Floats) -> tuple[float, Floats]:
        padded = padded_copy(weights, self._dtype)
        buffer = padded_zeros(len(self._blocks[0][2]), self._n_classes, self._dtype)
        total, slope = 0.0, np.zeros_like(padded)
        for span, rows, codes in self._blocks:
            scores, factors = buffer[: len(codes)], signs[span, None].astype(self._dtype)
            if sparse.issparse(rows):
                scores[:] = rows @ padded
            else:
                np.matmul(rows, padded, out=scores)
            losses = self._loss.values(scores, codes, self._n_classes)
            total += float(signs[span] @ (losses - self._at_zero))
            scores *= factors
            slope += rows.T @ scores
        gradient = np.divide(slope[:, : self._n_classes], len(signs), dtype=np.float64)
        if self._loss.sums_to_zero:
            gradient -= gradient.mean(axis=1, keepdims=True)
        return total / len(signs), gradient


def _climb(
    objective: _SignedLoss, signs: Floats, ball: Ball, start: Floats, tol: float, max_iter: int
) -> tuple[Floats, _Peak]:
    """Frank-Wolfe with Armijo steps. A trial's gradient comes with its value, so most steps are
    one pass. Trials are scaled out to the surface: the objective grows with the weights' size."""
    norm = norm_of(ball)

    def on_surface(weights: Floats) -> Floats:
        size = float(norm.value(weights))
        return weights * (ball.radius / size) if size else weights

    weights = on_surface(start)
    (value, slope), passes = objective(weights, signs), 1
    if value < 0:
        weights = np.zeros_like(start)
        (value, slope), passes = objective(weights, signs), 2
    step, history = 1.0, [value]
    while True:
        direction = ball.oracle(-slope) - weights
        gap = float(np.vdot(slope, direction))
        gain = (value - history[-1 - _PATIENCE]) / _PATIENCE if history[_PATIENCE:] else math.inf
        is_settled = min(gap, gain) <= tol * value or step < _LEAST_STEP
        if is_settled or passes > max_iter:
            return weights, _Peak(value, max(gap, 0.0), passes, is_settled)
        while step >= _LEAST_STEP and passes <= max_iter:
            trial: Floats = weights + step * direction
            trial = on_surface(trial) if value > 0 else trial
            (reached, tilt), passes = objective(trial, signs), passes + 1
            if reached - value >= _SUFFICIENT_RISE * step * gap:
                weights, value, slope, step = trial, reached, tilt, min(1.0, 1.3 * step)
                history.append(value)
                break
            step /= 2


def _estimate(peaks: Sequence[_Peak]) -> Estimate:
    details = {
        "passes": float(np.mean([peak.passes for peak in peaks])),
        "stationarity": float(np.mean([peak.stationarity for peak in peaks])),
        "cut_short": sum(not peak.is_settled for peak in peaks),
    }
    return from_draws("AERC", [peak.value for peak in peaks], "below", details=details)
