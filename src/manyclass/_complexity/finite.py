"""Complexities of a finite class, given as an array of scores."""

from typing import Any

import numpy as np

from manyclass._bounds.margins import row_margins
from manyclass._complexity.estimate import (
    KINDS,
    Estimate,
    Seed,
    concentration,
    exact,
    from_draws,
    generator,
    noise,
)
from manyclass._core import checks
from manyclass._core.arrays import Floats
from manyclass._core.errors import InputError

_EXACT_WORK = 2**26  # Sign patterns x functions.
_BLOCK_CELLS = 2**20
_DRAWS = 1000


def finite_class_complexity(
    scores: Any,
    y: Any = None,
    *,
    kind: str = "rademacher",
    draws: int | None = None,
    delta: float = 0.05,
    random_state: Seed = 0,
) -> Estimate:
    """E max over the functions f of (1/n) sum_i g_i f(x_i), with an upper confidence bound.

    Parameters
    ----------
    scores : array of shape (functions, rows) or (functions, rows, classes)
        With classes, each score has a noise of its own, as on the right of Maurer's inequality.
    y : array of class numbers, optional
        Take the functions' margins on these labels instead: the margin class.
    kind : {"rademacher", "gaussian"}
        Whether the g are signs or normals.
    draws : int, optional
        By default, a small class is summed over all signs, exactly, and any other gets 1,000.
    """
    checks.one_of("kind", kind, KINDS)
    delta, values = checks.share("delta", delta), checks.floats("scores", scores)
    if values.ndim not in (2, 3) or not values.size or not np.abs(values).max() <= 1e100:
        raise InputError("scores must be finite: functions x rows, or functions x rows x classes.")
    n_functions, n_rows = values.shape[:2]
    if y is not None:
        if values.ndim != 3:
            raise InputError("Margins need scores of shape functions x rows x classes.")
        labels = np.tile(checks.class_numbers(y, *values.shape[1:]), n_functions)
        values = row_margins(values.reshape(len(labels), -1), labels)
    values = values.reshape(n_functions, -1) / n_rows
    values = values - values.mean(axis=0)  # This leaves the expectation, and takes out noise.
    width, name = values.shape[1], f"{kind.capitalize()} complexity"
    size = max(1, _BLOCK_CELLS // max(n_functions, width))

    if kind == "rademacher" and draws is None and max(n_functions, width) << width <= _EXACT_WORK:
        patterns = np.arange(2**width)
        blocks = (patterns[start : start + size] for start in range(0, len(patterns), size))
        signs = (2.0 * (block[:, None] >> np.arange(width) & 1) - 1 for block in blocks)
        return exact(name, sum(_best(values, block).sum() for block in signs) / len(patterns))

    draws, rng = checks.whole("draws", _DRAWS if draws is None else draws), generator(random_state)
    shapes = ((min(size, draws - start), width) for start in range(0, draws, size))
    drawn = np.concatenate([_best(values, noise(kind, rng, shape)) for shape in shapes])
    steepness = float(np.linalg.norm(values, axis=1).max())
    upper = float(drawn.mean()) + concentration(kind, steepness, draws, delta)
    return from_draws(name, drawn.tolist(), "unbiased", upper=upper, delta=delta)


def _best(values: Floats, noises: Floats) -> Floats:
    return (noises @ values.T).max(axis=1)
