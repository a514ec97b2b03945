"""The optimum that a row's contestants are measured against."""

import referee
from problems import Split

from racing.lane import Lane
from racing.rows import Row

_MOST_SLACK = 0.1  # Of the target.
_MOST_SECONDS = 30


def find_optimum(lane: Lane, row: Row, data: Split, target: float) -> dict:
    """A number just below the optimum, from a tight fit by manyclass.

    The referee's own lower bound holds whoever made the weights, and is used if it is tight.
    Otherwise manyclass's certified gap is; a peer that went below that would show it false.
    """
    lane.fit(tol=0.1)  # Compiling must not use up the budget.
    is_hinge = row.loss != "logistic"
    tol, seconds = target / 30 if is_hinge else target * 3e-4, 0.0
    while True:
        answer = lane.fit(tol=tol, time_budget=_MOST_SECONDS)
        weights, seconds = lane.weights(), seconds + answer["ended"]
        value, proven = row.objective(data, weights), row.lower_bound(data, weights)
        is_tight = value - proven <= _MOST_SLACK * target * proven
        if (
            is_tight
            or is_hinge
            or answer["gap"] > tol
            or tol < 1e-11
            or 3 * seconds > _MOST_SECONDS
        ):
            break
        tol /= 100
    lower = proven if is_tight else max(proven, value / (1 + answer["gap"]))
    found = {"value": lower, "slack": value / lower - 1}
    found["proven_by"] = "referee" if lower == proven else "manyclass"
    found["referee_slack"] = value / proven - 1 if proven > 0 else None
    if row.radius:
        found["binds"] = referee.block_norm(weights, row.p) > 0.999 * row.radius
    return found
