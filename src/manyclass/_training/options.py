"""What a fit is told. The estimators' docstrings explain each option."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from manyclass._core.errors import InputError
from manyclass._core.logs import printed_log
from manyclass._core.memory import allowing
from manyclass._disk.checkpoint import check_checkpoint
from manyclass._losses import AUTO, LOSSES, SPARSE_HINGE
from manyclass._losses.base import Loss
from manyclass._losses.scalar import BASES
from manyclass._runtime.fit_info import UNSTATED
from manyclass._selection.grid import Grid
from manyclass._training.parameters import check_parameters

_OF_THE_CALLER = frozenset(("search", "keeps_tol", "fits_spline", "is_multi_label"))
_LINEAR_ONLY = frozenset(("checkpoint", "resume", "max_features"))
_KERNEL_ONLY = frozenset(("kernel", "gamma", "degree", "coef0", "n_components"))


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    loss: str = "logistic"
    base: str = "hinge"
    k: int = 5
    norm: Any = "block"
    p: float = 2
    C: float | None = None
    radius: float | None = None
    aim: str = "log_loss"
    time_budget: float | None = None
    memory: float | str | None = None
    fit_intercept: bool = True
    tol: float = 1e-4
    solver: str = "auto"
    max_iter: int = 10_000
    class_weight: Mapping[Any, float] | str | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: int = 0
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False
    max_features: int | None = None
    kernel: str | Callable[[Any, Any], Any] | None = None  # None for a linear model.
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    n_components: int | None = None
    search: Grid | None = None  # It chooses p and the radius, in place of tuning C.
    is_multi_label: bool = False  # A row has any number of labels.
    keeps_tol: bool = False  # It was asked for, so "auto" does not loosen it.
    fits_spline: bool = False  # "auto" sets it. A dense loss that is named keeps its plain softmax.

    def __post_init__(self) -> None:
        if self.is_multi_label and (option := self._beyond_multi_label):
            raise InputError(
                f"Several labels a row cannot be fitted with {option}. Leave that out: the model "
                "is linear, and its loss is 'auto', 'sparse_hinge' or 'logistic'."
            )
        if self.loss == SPARSE_HINGE and (option := self.beyond_sparse_hinge):
            raise InputError(
                f"loss='sparse_hinge' cannot be fitted with {option}. Leave that out, or use "
                "another loss."
            )

    @classmethod
    def checked(cls, parameters: Mapping[str, Any], search: Grid | None = None) -> "FitOptions":
        """From an estimator's parameters, before any work. A subclass may have more of them."""
        check_parameters(parameters)
        names = parameters.keys() & {field.name for field in fields(cls)} - {"search"}
        options = cls(**{name: parameters[name] for name in names}, search=search)
        if options.checkpoint is not None:
            if search:
                raise InputError("A search of p and the radius keeps no checkpoint. Leave it out.")
            check_checkpoint(Path(options.checkpoint))
        return options

    @property
    def parameters(self) -> dict[str, Any]:
        """Those that the estimator of this kind of model has."""
        others = {*_OF_THE_CALLER, *(_KERNEL_ONLY if self.kernel is None else _LINEAR_ONLY)}
        return {name: getattr(self, name) for name in sorted(vars(self).keys() - others)}

    @property
    def is_tuning(self) -> bool:
        return self.search is not None or (self.C is None and self.radius is None)

    @property
    def beyond_sparse_hinge(self) -> str | None:
        """An option that the sparse hinge loss's solver cannot honour, in words."""
        given = {
            "a kernel": self.kernel is not None,
            "a search of p and the radius": self.search is not None,
            "a radius": self.radius is not None,
            "another norm or p": not (isinstance(self.norm, str) and self.p == 2),
            f"solver={self.solver!r}": self.solver != "auto",
            "max_features": self.max_features is not None,
        }
        return next((option for option, is_given in given.items() if is_given), None)

    @property
    def _beyond_multi_label(self) -> str | None:
        given = {
            "a kernel": self.kernel is not None,
            "a search of p and the radius": self.search is not None,
            f"loss={self.loss!r}": self.loss not in (AUTO, SPARSE_HINGE, "logistic"),
        }
        return next((option for option, is_given in given.items() if is_given), None)

    def chosen_loss(self) -> Loss:
        """Of those with dense weights, among which "auto" is the logistic loss."""
        return LOSSES["logistic" if self.loss == AUTO else self.loss](BASES[self.base], int(self.k))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The log and the limit on memory. A kernel spends its ``memory`` on fewer features."""
        with printed_log(self.verbose), allowing(self.memory if self.kernel is None else None):
            yield


def kept_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """As a model keeps them: a later refit must not touch this run's checkpoint."""
    is_set = parameters.get("checkpoint") is not None
    return dict(parameters) | ({"checkpoint": None, "resume": False} if is_set else {})


def unstated_parameters() -> dict[str, Any]:
    """Of linear weights that solve no known problem."""
    return dict.fromkeys(FitOptions().parameters) | {"loss": UNSTATED, "norm": UNSTATED}
