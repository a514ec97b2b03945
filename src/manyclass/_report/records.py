"""Everything that a report shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from manyclass._bounds.table import BoundTable
from manyclass._certificates.certificate import Certificate


class Check(NamedTuple):
    """What the report's rows say of a stored certificate."""

    again: Certificate  # The same statement, made from these rows.
    is_above: bool  # Whether their error is above the stored bound,
    is_contradicted: bool  # and whether by more than chance can explain.


@dataclass(frozen=True)
class Guarantee:
    certificates: Sequence[Certificate]  # The leading one first; empty if there can be none.
    is_stored: bool  # In the model file; otherwise they were made from the report's rows.
    checks: Sequence[Check]  # One for each stored certificate, unless the rows trained the model.


class TopK(NamedTuple):
    k: int
    accuracy: float
    misses: int


@dataclass(frozen=True)
class Accuracy:
    rows: int
    top_k: Sequence[TopK]
    macro_f1: float
    log_loss: float | None
    commonest_share: float  # Of the rows' commonest label.


@dataclass(frozen=True)
class Margins:
    """Bin i holds ``edges[i] < margin <= edges[i + 1]``. The outer two also hold the tails."""

    edges: Sequence[float]
    counts: Sequence[int]
    median: float
    not_positive: float  # A share of the rows that have a margin.
    ties: int
    beyond: int  # How many rows lie in the tails.


class CalibrationBin(NamedTuple):
    rows: int
    confidence: float
    accuracy: float
    low: float  # A 95% interval for the accuracy.
    high: float


@dataclass(frozen=True)
class Calibration:
    bins: Sequence[CalibrationBin]
    confidence: float
    accuracy: float
    error: float


class Trial(NamedTuple):
    curve: str  # Such as "p = 2"; empty if there is only one.
    setting: float
    score: float
    is_chosen: bool


@dataclass(frozen=True)
class Tuning:
    setting: str  # "C" or "radius".
    score: str
    is_more_better: bool
    trials: Sequence[Trial]


class Confusion(NamedTuple):
    actual: int  # Places in ``Report.classes``.
    predicted: int
    rows: int
    reverse_rows: int


@dataclass(frozen=True)
class ClassResult:
    label: str
    rows: int
    wrong: int
    recall: float | None
    precision: float | None
    taken_for: Sequence[tuple[int, int]]  # The commonest wrong answers, with their counts.
    features: Sequence[tuple[str, float]]  # The largest weights, in order of size.


@dataclass(frozen=True)
class Report:
    title: str
    data_name: str
    cautions: Sequence[str]
    guarantee: Guarantee
    accuracy: Accuracy
    margins: Margins
    calibration: Calibration | None
    tuning: Tuning | str  # Or why there is no path.
    classes: Sequence[ClassResult]
    worst_first: Sequence[int]
    confusions: Sequence[Confusion]
    about_features: str
    bounds: BoundTable | str  # Or why there are none.
    facts: Sequence[tuple[str, str]]
