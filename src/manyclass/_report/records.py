"""Everything that a report shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from manyclass._bounds.table import BoundTable
from manyclass._certificates.certificate import Certificate
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._report.abstention import Abstention
from manyclass._report.levels import Levels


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


class AtK(NamedTuple):
    k: int
    precision: float
    recall: float
    ndcg: float
    propensity_precision: float | None


class Band(NamedTuple):
    """Labels that are about equally common, and their counts on the report's rows."""

    name: str
    labels: int
    true: int
    given: int
    right: int


@dataclass(frozen=True)
class Tagging:
    """In the place of ``Accuracy``, for several labels a row."""

    rows: int
    at_k: Sequence[AtK]
    precision: float
    recall: float
    micro_f1: float
    macro_f1: float
    hamming_loss: float
    threshold: float
    has_training_counts: bool  # Otherwise, labels are counted on the report's rows.
    bands: Sequence[Band]
    head: Sequence[tuple[int, int]]  # Places in ``Report.classes``, with their counts.
    tail: Sequence[tuple[int, int]]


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


class Mistake(NamedTuple):
    place: str
    cells: str  # Empty for a row of an array.
    label: str
    answer: str
    reasons: Sequence[str]  # The words and columns that spoke most for the answer.


@dataclass(frozen=True)
class ClassResult:
    label: str
    rows: int
    wrong: int
    recall: float | None
    precision: float | None
    taken_for: Sequence[tuple[int, int]]  # The commonest wrong answers, with their counts.
    features: Sequence[tuple[str, float]]  # The largest weights, in order of size.


class Measures(NamedTuple):
    """What is counted on the rows, whether they have one label or several."""

    accuracy: Accuracy | Tagging
    margins: Margins | None  # Only with one label a row.
    calibration: Calibration | None
    class_counts: Integers  # For each class: its rows, the answers that name it, the right ones.
    mistakes: Counter[tuple[int, int]]  # How many rows of each class got each wrong answer.
    unseen: Counter[str]
    n_unseen_rows: int
    firsts: tuple[Floats, Array] | None = None  # With one label: its probability, and if it errs.


@dataclass(frozen=True)
class Report:
    title: str
    data_name: str
    cautions: Sequence[str]
    guarantee: Guarantee
    accuracy: Accuracy | Tagging
    margins: Margins | None
    calibration: Calibration | None
    abstention: Abstention | None
    tuning: Tuning | str  # Or why there is no path.
    classes: Sequence[ClassResult]
    worst_first: Sequence[int]
    confusions: Sequence[Confusion]
    mistakes: Sequence[Mistake]
    about_features: str
    bounds: BoundTable | str  # Or why there are none.
    facts: Sequence[tuple[str, str]]
    levels: Levels | None = None

    @property
    def is_multi_label(self) -> bool:
        return isinstance(self.accuracy, Tagging)
