"""The record of a measured complexity, and how its draws are made."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import joblib
import numpy as np

from manyclass._bounds.result import rounded_up
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError
from manyclass._numerics.threads import blas_threads

_T = TypeVar("_T")

KINDS = ("gaussian", "rademacher")
Seed = int | np.random.Generator | None


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A complexity, computed exactly or as the mean of random draws.

    Attributes
    ----------
    name : str
        Which complexity it is.
    value : float
        The complexity itself, or the mean of the draws.
    side : {"exact", "unbiased", "below"}
        An estimate from below, as the AERC is, is too small on average and bounds nothing.
    upper : float
        The complexity is at most this, except with chance ``delta``. Infinite if nothing is known.
    delta : float
        The chance that ``upper`` is wrong.
    standard_error : float
        Of the mean, from the spread of the draws.
    values : tuple of float
        Each draw's own; empty if the result is exact.
    details : dict
        Other numbers of the computation, by name.
    """

    name: str
    value: float
    side: str
    upper: float = math.inf
    delta: float = 0.0
    standard_error: float = 0.0
    values: tuple[float, ...] = field(default=(), repr=False)
    details: dict[str, float] = field(default_factory=dict)

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        if self.side == "exact":
            return f"{self.name}: exactly {self.value:.6g}"
        mean = f"{self.name}: {self.value:.4g} +- {self.standard_error:.2g}"
        if self.side == "below":
            return f"{mean}, an estimate from below and not a bound"
        return f"{mean}; at most {rounded_up(self.upper, 4)}, except with chance {self.delta:g}"


def exact(name: str, value: float) -> Estimate:
    return Estimate(name=name, value=float(value), side="exact", upper=float(value))


def from_draws(name: str, values: Sequence[float], side: str, **fields: Any) -> Estimate:
    drawn = np.asarray(values, np.float64)
    if not np.isfinite(drawn).all():
        raise InputError(f"A draw of the {name} is not finite. Check the norm and the scale.")
    spread = drawn.std(ddof=1) / math.sqrt(len(drawn)) if len(drawn) > 1 else math.inf
    return Estimate(
        name=name,
        value=float(drawn.mean()),
        side=side,
        standard_error=float(spread),
        values=tuple(drawn.tolist()),
        **fields,
    )


def concentration(kind: str, steepness: float, draws: int, delta: float) -> float:
    """How far the mean of a convex function's draws may fall short of its expectation.

    ``steepness`` is its Lipschitz constant in the noise. Signs cost twice what normals do.
    """
    factor = 1 if kind == "gaussian" else 2
    return factor * steepness * math.sqrt(-2 * math.log(delta) / draws)


def noise(kind: str, rng: np.random.Generator, shape: int | tuple[int, int]) -> Floats:
    if kind == "gaussian":
        return rng.standard_normal(shape)
    return 2.0 * rng.integers(0, 2, shape, np.int8) - 1


def generator(random_state: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a seed of 0 or more, a Generator or None, not {random_state!r}."
        ) from None


def in_parallel(
    draw: Callable[[np.random.Generator], _T], draws: int, random_state: Seed, n_jobs: int | None
) -> list[_T]:
    """Each draw has a stream of its own, so the number of threads changes no result."""
    streams = generator(random_state).spawn(checks.whole("draws", draws))
    threads = joblib.cpu_count() if n_jobs in (None, -1) else checks.whole("n_jobs", n_jobs)
    with blas_threads(1):
        if threads == 1:
            return list(map(draw, streams))
        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(draw, streams))
        finally:
            pool.shutdown(cancel_futures=True)  # An interrupt should not wait for every draw.
