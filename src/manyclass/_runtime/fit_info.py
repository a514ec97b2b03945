"""How a head came about. Predictions need none of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from manyclass._certificates.fingerprints import are_among, row_fingerprints
from manyclass._core.arrays import Array, Floats, Integers, Matrix
from manyclass._core.csr import as_scipy
from manyclass._prediction.targets import Form
from manyclass._runtime.head import Head

COMPRESSED = "compressed"  # In the place of a solver's name.
UPDATED = "updated"  # Likewise.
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


class Updates(NamedTuple):
    """What a model that has been updated keeps, to know its rows and to be updated again."""

    added: tuple[Integers, ...]  # The features that came with each update that brought any.
    class_rows: Floats  # About how many rows of each class it has learnt.
    C: float
    scales: Scales | None  # Of sparse weights.


@dataclass(frozen=True, eq=False, kw_only=True)
class FitInfo:
    """Weights that were imported, compressed, updated or edited have no objective, gap or C."""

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
    updates: Updates | None = None
    rank: tuple[float, float] | None = None  # On held-out rows, among the losses. Not saved.
    shortfalls: tuple[Warning, ...] = ()  # If it stopped early, or learnt nothing. Not saved.

    @property
    def is_self_tuning(self) -> bool:
        return self.parameters["C"] is None and self.parameters["radius"] is None

    @property
    def is_imported(self) -> bool:
        return self.objective is None and not self.solver.startswith((COMPRESSED, UPDATED))

    def fingerprints_of(self, features: Matrix) -> Array:
        """To compare with ``fingerprints``. A row that was learnt before an update is remembered
        without the features that came later."""
        found = row_fingerprints(features)
        if not (self.updates and self.updates.added) or self.fingerprints is None:
            return found
        is_kept = np.ones(features.shape[1], bool)
        for added in reversed(self.updates.added):
            is_kept[added] = False
            earlier = row_fingerprints(as_scipy(features)[:, is_kept])
            # A row of new words alone had no features then, and that is no likeness.
            is_older = are_among(self.fingerprints, earlier) & (earlier != 0)
            found = np.where(is_older & ~are_among(self.fingerprints, found), earlier, found)
        return found

    def of_other_weights(self) -> "FitInfo":
        return replace(self, objective=None, gap=None, n_iter=None, C=None, scales=None)


class Fitted(NamedTuple):
    head: Head
    info: FitInfo
