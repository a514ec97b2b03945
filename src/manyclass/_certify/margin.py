"""The margin certificate: the uniform bound of Lei et al. for the ramp loss, over all radii."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from manyclass._bounds.ball import Ball
from manyclass._bounds.covering import chaining_gap
from manyclass._bounds.gaussian import split_gaussian_gap
from manyclass._bounds.margins import margin_bound, row_margins
from manyclass._bounds.sample import Sample
from manyclass._certificates.certificate import INDEPENDENT_ROWS, Certificate
from manyclass._certificates.tails import past_rounding
from manyclass._certify.linear import FIXED_SPACE, LinearRows, squared_lengths
from manyclass._core.arrays import Floats, Integers
from manyclass._core.wording import counted
from manyclass._prediction.ranking import UNKNOWN


class ScoredRows(NamedTuple):
    """A block of rows, with their squared lengths in the space where the model is linear."""

    scores: Floats
    codes: Integers
    squared_lengths: Floats


def linear_margin_certificate(model: LinearRows, top_k: int, delta: float) -> Certificate:
    weights = model.weights - model.weights.mean(axis=1, keepdims=True)  # The same margins.
    blocks = (ScoredRows(x @ weights, codes, squared_lengths(x)) for x, codes in model.blocks())
    return margin_certificate(blocks, float(np.linalg.norm(weights)), top_k, delta)


def margin_certificate(
    blocks: Iterable[ScoredRows], norm: float, top_k: int, delta: float
) -> Certificate:
    """``norm`` is the Euclidean norm of all the weights, the intercept included."""
    margins, lengths, unseen = [], [], 0
    for scores, codes, squares in blocks:
        found = row_margins(scores, codes.clip(min=0), top_k)
        margins.append(np.where(codes == UNKNOWN, -np.inf, found))
        lengths.append(squares)
        unseen += int((codes == UNKNOWN).sum())
    every, squares = np.concatenate(margins), np.concatenate(lengths)
    sizes = {"sum_of_squares": float(squares.sum()), "longest_row": float(squares.max()) ** 0.5}
    sample = Sample(len(every), scores.shape[1], **sizes)
    ball = Ball(norm * (1 + 1e-9), is_fitted=True)
    # Both gaps bound one complexity, of one loss on one ball, so taking the lesser is free.
    bounds = [
        margin_bound(every, sample, ball, gap=gap, delta=delta, top_k=top_k)
        for gap in (split_gaussian_gap, chaining_gap)
    ]
    best = min(bounds, key=lambda bound: bound.value)
    basis = f"from the size of the weights, and the margins of {counted(len(every), 'row')}"
    if best.value >= 1 and best.rows_needed:
        basis += f"; about {best.rows_needed:,} such rows would bring it below 50%"
    return Certificate(
        upper=past_rounding(best.value),
        delta=delta,
        top_k=top_k,
        method="margin",
        rows=len(every),
        errors=int((every <= 0).sum()),
        unseen_rows=unseen,
        basis=basis,
        terms={name: float(value) for name, value in {**best.terms, **best.details}.items()},
        delta_spent={"the ramp loss's uniform bound, shared among all radii": delta},
        assumptions=(INDEPENDENT_ROWS, *FIXED_SPACE),
    )
