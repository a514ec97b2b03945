"""Solvers, by the name that ``solver=`` takes, and the driver that runs them."""

from manyclass._core.errors import InputError
from manyclass._core.memory import fits_in_memory, format_bytes, short_of_memory
from manyclass._objective.problem import Problem
from manyclass._solvers.auto import Auto
from manyclass._solvers.base import Solver
from manyclass._solvers.dual.method import DualAscent
from manyclass._solvers.frank_wolfe import FrankWolfe
from manyclass._solvers.quasi_newton.method import QuasiNewton

SOLVERS: dict[str, Solver] = {
    "auto": Auto(),
    "dual": DualAscent(),
    "quasi_newton": QuasiNewton(),
    "frank_wolfe": FrankWolfe(),
}


def checked_solver(name: str, problem: Problem) -> Solver:
    """The named solver, once it is known to suit the problem and to fit in memory."""
    solver = SOLVERS[name]
    if reason := solver.declines(problem):
        able = [other for other in SOLVERS if not SOLVERS[other].declines(problem)]
        raise InputError(f"solver={name!r} cannot solve this problem: {reason}. Use one of {able}.")
    if not fits_in_memory(needed := solver.memory(problem)):
        n_features, n_classes = problem.data.weights_shape
        raise short_of_memory(
            f"Fitting {problem.data.layout.n_rows:,} rows, {n_features - 1:,} features and "
            f"{n_classes:,} classes needs about {format_bytes(needed)}",
            "Use fewer features or classes, or max_features"
            + ("" if name == "auto" else ", or solver='auto'")
            + ". loss='sparse_hinge' (--loss) needs far less for many classes",
        )
    return solver
