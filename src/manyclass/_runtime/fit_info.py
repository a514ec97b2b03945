"""How a head came about. Predictions need none of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.targets import Form
from manyclass._runtime.head import Head

COMPRESSED = "compressed"  # In the place of a solver's name.
CUSTOM_NORM = "custom"  # A norm of the user's own is code, so a file keeps only this word.
UNSTATED = "unknown"  # The loss and the norm of weights that solve no known problem.


class Compression(NamedTuple):
    keep: float
    bits: int | None


class Scales(NamedTuple):
    """What the rows add to the sparse hinge loss's objective."""

    features: Floats  # The norm divides each weight by its feature's,
    intercepts: Floats  # and each intercept by its class's.
    labels: Floats  # Each class's factor on the loss of scoring too low on its own rows.


class TrainingTargets(NamedTuple):
    """What a fit remembers of rows with several labels."""

    form: Form
    counts: Integers  # How many of the rows have each label.
    n_rows: int


@dataclass(frozen=True, eq=False, kw_only=True)
class FitInfo:
    """Weights that were imported, compressed or edited have no objective, gap, n_iter or C."""

    parameters: Mapping[str, Any]  # The estimator's. Those that are not known are None.
    solver: str
    objective: float | None = None
    gap: float | None = None
    n_iter: int | None = None
    C: float | None = None  # None with a radius, too.
    path: list[dict[str, Any]] = field(default_factory=list)  # Each candidate that was tried.
    search_rule: str | None = None  # If those were pairs of p and a radius.
    fingerprints: Array | None = None  # Of rows that trained or tuned it.
    was_interrupted: bool | None = None
    compression: Compression | None = None
    scales: Scales | None = None
    targets: TrainingTargets | None = None
    rank: tuple[float, float] | None = None  # On held-out rows, among the losses. Not saved.
    shortfalls: tuple[Warning, ...] = ()  # If it stopped early, or learnt nothing. Not saved.

    @property
    def is_self_tuning(self) -> bool:
        return self.parameters["C"] is None and self.parameters["radius"] is None

    @property
    def is_imported(self) -> bool:
        return self.objective is None and self.solver != COMPRESSED

    def of_other_weights(self) -> "FitInfo":
        return replace(self, objective=None, gap=None, n_iter=None, C=None, scales=None)


class Fitted(NamedTuple):
    head: Head
    info: FitInfo
