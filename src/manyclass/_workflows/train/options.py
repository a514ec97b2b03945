"""From the keyword arguments of ``train`` to the options of its fit."""

from dataclasses import replace
from typing import Any

from manyclass._core.errors import InputError
from manyclass._core.memory import parse_bytes
from manyclass._losses import AUTO
from manyclass._training.choices import default_options, search_grid
from manyclass._training.options import FitOptions
from manyclass._training.parameters import check_parameters

# The options of a search, and the names of NormSearch's parameters for them.
_SEARCH = {"select": "select", "grid_p": "p", "grid_radius": "radius", "risk_weight": "risk_weight"}


def fit_options(given: dict[str, Any]) -> FitOptions:
    """They are checked, so that a mistake does not wait for the data to be read."""
    options = _single({name: value for name, value in given.items() if name not in _SEARCH})
    if not (names := [name for name in _SEARCH if given.get(name) is not None]):
        return options
    if "select" not in names:
        raise InputError(f"{names[0]} belongs to a search. Name its rule with select (--select).")
    if not options.is_tuning or options.p != 2:
        raise InputError(
            "A search chooses p and the radius, and has no C. Give the values to try as "
            "grid_p and grid_radius (--grid-p, --grid-radius)."
        )
    if options.checkpoint is not None:
        raise InputError("A search of p and the radius keeps no checkpoint. Leave it out.")
    grid = search_grid(options.norm, **{_SEARCH[name]: given[name] for name in names})
    return replace(options, search=grid)


def for_several_labels(options: FitOptions, given: dict[str, Any]) -> FitOptions:
    """As ``MultiLabelClassifier`` has them: only a loss that is named takes the place of "auto"."""
    return replace(options, is_multi_label=True, loss=given.get("loss") or AUTO)


def _single(given: dict[str, Any]) -> FitOptions:
    parameters = default_options("kernel" in given).parameters
    if strange := sorted(given.keys() - parameters.keys()):
        if strange[0] in default_options(has_kernel=False).parameters:
            raise InputError(f"{strange[0]} is for linear models. Leave it out, or the kernel.")
        is_for_kernels = strange[0] in default_options(has_kernel=True).parameters
        raise InputError(
            f"{strange[0]} " + ("needs a kernel." if is_for_kernels else "is no option.")
        )
    if given.get("kernel") == "precomputed":
        raise InputError(
            "A precomputed kernel cannot be scaled, or have rows held out. "
            "Fit KernelClassifier on it in Python, and save that."
        )
    parameters |= given
    if isinstance(parameters["memory"], str):
        parameters["memory"] = parse_bytes(parameters["memory"])
    check_parameters(parameters)
    options = FitOptions(**parameters, keeps_tol="tol" in given)
    is_posed = any(given.get(name) is not None for name in ("loss", "norm", "C", "radius"))
    return options if is_posed or options.beyond_sparse_hinge else replace(options, loss=AUTO)
