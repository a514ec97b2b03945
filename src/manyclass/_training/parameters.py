"""Checks on an estimator's parameters, and the settings that follow from them."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.utils import check_random_state

from manyclass._core.errors import InputError
from manyclass._core.memory import parse_bytes
from manyclass._features.kernels import AUTO_KERNEL, KERNELS
from manyclass._losses import LOSS_NAMES
from manyclass._losses.scalar import BASES
from manyclass._norms import NORMS
from manyclass._norms.custom import METHODS
from manyclass._norms.entrywise import COEFFICIENTS
from manyclass._selection.aims import AIMS
from manyclass._selection.grid import RULES
from manyclass._solvers import SOLVERS

_Rule = tuple[Callable[[Any], bool], str]


def _is(kind: type, value: object) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _one_of(names: Collection[str]) -> _Rule:
    return lambda v: isinstance(v, str) and v in names, "one of " + ", ".join(map(repr, names))


_FLAG: _Rule = (lambda v: isinstance(v, bool | np.bool_), "True or False")
_COUNT: _Rule = (lambda v: _is(Integral, v) and v >= 1, "a whole number of 1 or more")
_SIZE: _Rule = (lambda v: _is(Real, v) and 0 <= v < math.inf, "a finite number, 0 or more")
_STRENGTH: _Rule = (
    lambda v: v is None or (_is(Real, v) and 0 < v < math.inf),
    "a positive, finite number, or left out",
)
_RULES: dict[str, _Rule] = {
    "loss": _one_of(LOSS_NAMES),
    "base": _one_of(BASES),
    "k": _COUNT,
    "norm": (
        lambda v: v in NORMS if isinstance(v, str) else all(hasattr(v, name) for name in METHODS),
        f"{_one_of(NORMS)[1]}, or an object with the methods {', '.join(METHODS)}",
    ),
    "p": (lambda v: v == "inf" or (_is(Real, v) and v >= 1), "a number from 1 to inf"),
    "C": _STRENGTH,
    "radius": _STRENGTH,
    "aim": _one_of(AIMS),
    "time_budget": _STRENGTH,
    "select": _one_of(RULES),
    "risk_weight": _SIZE,
    "fit_intercept": _FLAG,
    "tol": _SIZE,
    "solver": _one_of(SOLVERS),
    "max_iter": _COUNT,
    "class_weight": (
        lambda v: (
            all(_is(Real, weight) and 0 <= weight < math.inf for weight in v.values())
            if isinstance(v, Mapping)
            else v is None or (isinstance(v, str) and v == "balanced")
        ),
        "'balanced', a dictionary from labels to weights of 0 or more, or left out",
    ),
    "warm_start": _FLAG,
    "n_jobs": (
        lambda v: v is None or (_is(Integral, v) and v != 0),
        "a number of threads, -1 for all cores, or left out",
    ),
    "random_state": (
        lambda v: (
            v is None
            or isinstance(v, np.random.RandomState | np.random.Generator)
            or (_is(Integral, v) and v >= 0)
        ),
        "a whole number of 0 or more, a NumPy random generator, or None",
    ),
    "verbose": (lambda v: isinstance(v, Integral | np.bool_), "0, 1 or 2"),
    "kernel": (
        lambda v: callable(v) or _one_of((*KERNELS, AUTO_KERNEL))[0](v),
        f"{_one_of((*KERNELS, AUTO_KERNEL))[1]}, or a function",
    ),
    "gamma": _STRENGTH,
    "degree": _COUNT,
    "coef0": _SIZE,
    "memory": (
        lambda v: _STRENGTH[0](parse_bytes(v)),
        "a positive number of bytes, or a size such as '2GB'",
    ),
    "checkpoint": (lambda v: v is None or isinstance(v, str | os.PathLike), "a path, or left out"),
    "resume": _FLAG,
    "max_features": (
        lambda v: v is None or (_is(Integral, v) and v >= 2),
        "a whole number of 2 or more, or left out",
    ),
    "n_components": (lambda v: v is None or _COUNT[0](v), f"{_COUNT[1]}, or left out"),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, (is_valid, expected) in _RULES.items():
        if name in parameters and not is_valid(parameters[name]):
            raise InputError(f"{name} must be {expected}, not {parameters[name]!r}.")
    if parameters.get("C") is not None and parameters.get("radius") is not None:
        raise InputError("C and radius pose different problems. Give one, or neither to tune C.")
    # Beyond 2 a class can be longer than the norm, which the gap's rounding and the bounds exclude.
    if parameters.get("norm") == COEFFICIENTS and float(parameters.get("p", 2)) > 2:
        raise InputError(
            f"With norm={COEFFICIENTS!r}, p must be from 1 to 2, not {parameters['p']}."
        )
    if parameters.get("resume") and parameters.get("checkpoint") is None:
        raise InputError("resume needs a checkpoint to go on from. Give its path (--checkpoint).")
    if "kernel" in parameters and parameters.get("memory", 1) is None:
        raise InputError("A kernel's memory must be a number of bytes, or a size such as '2GB'.")


def checked_list(name: str, values: Any) -> list[float]:
    """The distinct values, in order, each of which would do for the parameter ``name``."""
    listed = np.ravel(np.array(values, object)).tolist()
    if not listed or None in listed:
        raise InputError(f"{name} must be a list of one number or more, not {values!r}.")
    for value in listed:
        check_parameters({name: value})
    return sorted(set(map(float, listed)))


def thread_count(n_jobs: int | None) -> int:
    """By default all cores, or the share that joblib gives its workers in ``OMP_NUM_THREADS``."""
    cores = int(joblib.cpu_count())
    if n_jobs is not None:
        return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(share))) if share.isdecimal() else cores


def generator(random_state: Any) -> np.random.Generator:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = check_random_state(random_state).randint(2**31)
    return np.random.default_rng(random_state)
