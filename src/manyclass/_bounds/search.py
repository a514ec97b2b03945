"""The least of an error bound over some margins, and the rows that would bring it to a target."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from manyclass._bounds.result import Bound, found
from manyclass._core import checks
from manyclass._core.arrays import Floats

# From a number of rows to a bound's terms. Each is one number, or one for each candidate.
TermsAt: TypeAlias = Callable[[int], Mapping[str, Any]]

_MOST_ROWS = 10**40
_PRECISION = 1e-3


def least(
    heading: Bound,
    terms_at: TermsAt,
    n_rows: int,
    target: float | None,
    assumptions: Iterable[str],
    **details: Any,
) -> Bound:
    """The bound at its best candidate. Details, too, may have one value for each candidate."""
    terms = terms_at(n_rows)
    totals = _totals(terms)
    best = int(totals.argmin())

    def chosen(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: np.broadcast_to(value, totals.shape)[best] for name, value in values.items()}

    if target is not None:
        target = checks.share("target", target, may_be_one=True)
        heading = replace(heading, target=target, rows_needed=_rows_needed(terms_at, target))
    return found(heading, chosen(terms), assumptions, **chosen(details))


def _totals(terms: Mapping[str, Any]) -> Floats:
    return np.atleast_1d(sum(terms.values()))


def _rows_needed(terms_at: TermsAt, target: float) -> int | None:
    """By bisection on a logarithmic scale. The answer is enough, and within 0.1% of the least."""
    too_few, enough = 1, _MOST_ROWS
    if not _totals(terms_at(enough)).min() < target:
        return None
    while enough > max(too_few + 1, too_few * (1 + _PRECISION)):
        middle = max(too_few + 1, math.isqrt(too_few * enough))
        if _totals(terms_at(middle)).min() < target:
            enough = middle
        else:
            too_few = middle
    return enough
