"""The warnings of a fit that stops early, or learns nothing."""

from sklearn.exceptions import ConvergenceWarning

from manyclass._core.interrupts import is_interrupted
from manyclass._core.wording import at_most, counted
from manyclass._selection.base import TuningResult
from manyclass._solvers.driver import Solution


def of_tuning(tuned: TuningResult, tol: float) -> list[Warning]:
    found = []
    if tuned.is_cut_short:
        tried = counted(len(tuned.path), "candidate")
        cause, remedy = "ran out of time", " Raise time_budget."
        if is_interrupted():
            cause, remedy = "was interrupted", ""
        found.append(f"Tuning {cause} after {tried}, and took the best.{remedy}")
    if gaps := [row["gap"] for row in tuned.path if row.get("gap", 0) > tol]:
        found.append(
            f"{counted(len(gaps), 'candidate')} of the search stopped above tol={tol:g}, with "
            f"duality gaps up to {at_most(max(gaps))}. Raise max_iter, or search smaller radii."
        )
    cautions: list[Warning] = [ConvergenceWarning(message) for message in found]
    if tuned.unbeaten:
        accuracy, baseline = tuned.unbeaten
        message = (
            "The model is no better than always answering the commonest class: on the validation "
            f"rows it gets {accuracy:.1%} right, and that answer {baseline:.1%}. Check that the "
            "labels belong to these rows, and the features for extreme values such as -999."
        )
        cautions.append(UserWarning(message))
    return cautions


def of_fit(solution: Solution, tol: float) -> list[Warning]:
    if solution.status == "converged":
        return []
    cause, remedy = {
        "max_iter": ("reached max_iter", "Raise max_iter or tol."),
        "time_budget": ("ran out of time", "Raise time_budget or tol."),
        "interrupted": ("was interrupted", "With a checkpoint, resume goes on from here."),
        "stalled": (
            "could get no further",
            "Raise tol, scale the features, or use a smaller C or radius.",
        ),
    }[solution.status]
    message = (
        f"The fit {cause} after {counted(solution.n_iter, 'iteration')}: its duality gap is "
        f"{at_most(solution.gap)}, above tol={tol:g}. The model is usable. {remedy}"
    )
    return [ConvergenceWarning(message)]
