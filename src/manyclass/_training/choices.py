"""The defaults of each kind of fit, and the grid of a search."""

from itertools import product
from typing import Any

from manyclass._core.errors import InputError
from manyclass._norms import NORMS
from manyclass._selection.grid import Cell, Grid
from manyclass._training.options import FitOptions
from manyclass._training.parameters import check_parameters, checked_list

PAPER_P = (1.33, 1.67, 2, 2.5, 3, 4, 8, float("inf"))
PAPER_RADII = tuple(10 ** (k / 2) for k in range(1, 8))


def default_options(has_kernel: bool) -> FitOptions:
    return FitOptions(kernel="rbf", memory=2e9) if has_kernel else FitOptions()


def search_grid(
    norm: Any, select: str, p: Any = PAPER_P, radius: Any = PAPER_RADII, risk_weight: float = 0.5
) -> Grid:
    if not isinstance(norm, str):
        raise InputError("A norm of your own has no p to search. Use 'block' or 'schatten'.")
    check_parameters({"norm": norm, "select": select, "risk_weight": risk_weight})
    exponents = checked_list("p", p)
    check_parameters({"norm": norm, "p": exponents[-1]})
    pairs = product(exponents, checked_list("radius", radius))
    return Grid(NORMS[norm], tuple(Cell(*pair) for pair in pairs), select, float(risk_weight))
