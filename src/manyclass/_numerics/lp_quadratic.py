"""Convex quadratics over non-negative vectors, under an l_p ball or a squared l_p norm.

Both forms have one multiplier m, with |t|_p = radius + softness * m at the solution. For a fixed m
the problem separates into a quadratic and a sum over entries, which coordinate descent solves.
"""

import math

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._numerics.jit import helper, kernel
from manyclass._numerics.lp import conjugate_exponent, lp_norm


def minimise_quadratic(
    hessian: Floats,
    linear: Floats,
    start: Floats,
    p: float,
    *,
    radius: float = 0.0,
    softness: float = 0.0,
) -> Floats:
    """The t >= 0 that minimises t'Ht/2 - linear . t, with H a matrix or, as a vector, its diagonal.

    Give ``radius`` to keep |t|_p within it, or ``softness`` to add |t|_p^2 / (2 softness).
    """
    ceiling = lp_norm(np.maximum(linear, 0), conjugate_exponent(p))  # The multiplier is below this.
    if not 0 < ceiling < math.inf:
        return np.zeros(len(linear))
    if hessian.ndim == 1:
        diagonal, couplings = np.array(hessian), np.empty((0, 0))
    else:
        diagonal = hessian.diagonal().copy()
        couplings = np.ascontiguousarray(hessian - np.diag(diagonal))
    t = np.array(start, np.float64)
    _search(diagonal, couplings, linear, float(p), float(radius), float(softness), ceiling, t)
    if softness == 0:
        t *= radius / max(lp_norm(t, p), radius)
    return t


@helper
def _solve_entry(target: float, brake: float, p: float, guess: float) -> float:
    """The u >= 0 with u + brake * u^(p - 1) = target, by Newton's method in ln u.

    The left side's logarithm is convex in ln u, so after one step all are monotone.
    """
    if p == 1.0 or target <= 0.0 or brake == 0.0:
        return target - brake if target > brake else 0.0
    if p == 2.0:
        return target / (1.0 + brake)
    top = min(math.log(target), math.log(target / brake) / (p - 1.0))
    log_u = min(math.log(guess), top) if guess > 1e-3 * target else top
    for _ in range(60):
        if log_u < -600.0:
            return 0.0
        u, braked = math.exp(log_u), brake * math.exp((p - 1.0) * log_u)
        change = math.log((u + braked) / target) * (u + braked) / (u + (p - 1.0) * braked)
        log_u = min(log_u - change, top)
        if abs(change) * p < 1e-8:
            break
    return math.exp(log_u)


@helper
def _descend(
    diagonal: Floats,
    couplings: Floats,
    linear: Floats,
    p: float,
    size: float,
    multiplier: float,
    t: Floats,
) -> float:
    """Solve for one multiplier. Return a number that is positive if the multiplier is too small."""
    total = first_move = 0.0
    for sweep in range(500 if len(couplings) else 1):
        total = move = 0.0
        for j in range(len(t)):
            force = linear[j]
            for k in range(len(couplings)):
                force -= couplings[j, k] * t[k]
            target = force / (diagonal[j] * size)
            if p == np.inf:
                u = min(max(target, 0.0), 1.0)
                total += max(target - 1.0, 0.0) * diagonal[j] * size
            else:
                u = _solve_entry(target, multiplier / (diagonal[j] * size), p, t[j] / size)
            move += abs(u * size - t[j])
            t[j] = u * size
        first_move = move if sweep == 0 else first_move
        if move <= 1e-5 * first_move + 1e-16 * size:
            break
    if p == np.inf:
        return total / multiplier - 1.0
    for j in range(len(t)):
        total += (t[j] / size) ** p
    return total ** (1.0 / p) - 1.0


@kernel
def _search(
    diagonal: Floats,
    couplings: Floats,
    linear: Floats,
    p: float,
    radius: float,
    softness: float,
    ceiling: float,
    t: Floats,
) -> None:
    """Find ln(multiplier): bracket it with growing strides, then use regula falsi (Illinois)."""
    high = at = math.log(ceiling)
    low, low_excess, high_excess = high - 600.0, np.inf, -np.inf
    stride, last_side = 1.0, 0
    for attempt in range(200):
        # A ball may be slack, so its first try has no multiplier; at p = inf it needs none.
        is_free = attempt == 0 and softness == 0.0
        multiplier = 0.0 if is_free else math.exp(at)
        size = radius + softness * multiplier
        excess = _descend(diagonal, couplings, linear, p, size, multiplier, t)
        if is_free:
            if p == np.inf or excess <= 0.0:
                return
            continue
        if abs(excess) < 1e-14 or high - low < 1e-14 * (1.0 + abs(at)):
            return
        side = 1 if excess > 0 else -1
        if side > 0:
            low, low_excess = at, excess
            high_excess *= 0.5 if last_side > 0 else 1.0
        else:
            high, high_excess = at, excess
            low_excess *= 0.5 if last_side < 0 else 1.0
        last_side = side
        if low_excess == np.inf:
            at, stride = max(at - stride, 0.5 * (low + high)), 2.0 * stride
        elif low_excess > 10.0 or high_excess == -np.inf:
            at = 0.5 * (low + high)
        else:
            at = low + (high - low) * low_excess / (low_excess - high_excess)
