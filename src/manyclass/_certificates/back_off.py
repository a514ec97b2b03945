"""The mass that a node needs to be the answer, so that few answers miss the label.

docs/theory/back-off.md has the proof.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyclass._certificates.certificate import exact_percent
from manyclass._certificates.conformal.thresholds import TooFewRowsWarning
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.order_statistics import rows_for_tolerance, upper_tolerance_limit
from manyclass._certificates.request import Request
from manyclass._core import checks
from manyclass._core.errors import InputError

# A row that equals a held-out one must back off like it, however its scores are rounded.
_ODDS_SLACK, _SLACK = 1.0001, 1e-9
_USUAL_LIMITS = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class BackOff:
    """What backing off promises. ``str`` gives it as a sentence.

    Attributes
    ----------
    back_off, delta : float
        With confidence ``1 - delta``, at most the share ``back_off`` of all inputs get a node that
        is neither their label nor above it.
    threshold : float
        The mass that a node must exceed.
    rows : int
        How many held-out rows it rests on.
    root_share, class_share : float
        The shares of those that get the root, and that keep their best class. They are no promise.
    unit : {"row", "group"}
        With "group", the promise is for a random row of a new group.
    """

    back_off: float
    delta: float
    threshold: float
    rows: int
    root_share: float
    class_share: float
    unit: str = "row"

    def __str__(self) -> str:
        limit = exact_percent(self.back_off)
        if self.rows < (needed := rows_for_tolerance(self.back_off, self.delta)):
            return (
                f"answers only with the root: a limit of {limit} needs {needed:,} held-out "
                f"{self.unit}s, and there are {self.rows:,}"
            )
        where = "on a random row of a new group, " if self.unit == "group" else ""
        return (
            f"{where}at most {limit} of the inputs get a node that is neither their label nor "
            f"above it, with {exact_percent(self.delta, of_rest=True)} confidence; on the held-out "
            f"rows, {self.root_share:.1%} of the answers are the root, which is never wrong"
        )


def back_off_guarantee(evidence: Evidence, share: float, delta: float) -> BackOff:
    if evidence.masses is None:
        raise InputError(
            "The model's held-out rows were scored without its hierarchy. Give it some with "
            "manyclass.calibrate(model, X, y), or: manyclass certify MODEL DATA -o NEW_MODEL"
        )
    found = _guarantee(evidence, checks.share("back_off", share), Request.of(delta=delta).delta)
    if found.rows < rows_for_tolerance(found.back_off, found.delta):
        message = f"The model {found}. Add rows, or allow more error."
        warnings.warn(message, TooFewRowsWarning, stacklevel=3)
    return found


def usual_guarantees(evidence: Evidence | None, delta: float = 0.05) -> list[BackOff]:
    """Those for which there are enough rows."""
    if evidence is None or evidence.masses is None:
        return []
    limits = (
        each for each in _USUAL_LIMITS if rows_for_tolerance(each, delta) <= len(evidence.codes)
    )
    return [_guarantee(evidence, each, delta) for each in limits]


def _guarantee(evidence: Evidence, share: float, delta: float) -> BackOff:
    masses: Any = evidence.masses
    wrong, deepest, highest = masses.T
    limit = min(upper_tolerance_limit(wrong, share, delta) + _SLACK, 1)
    threshold = _ODDS_SLACK * limit / (_ODDS_SLACK * limit + (1 - limit))
    root_share, class_share = np.mean(highest <= threshold), np.mean(deepest > threshold)
    return BackOff(
        share, delta, threshold, len(wrong), float(root_share), float(class_share), evidence.unit
    )
