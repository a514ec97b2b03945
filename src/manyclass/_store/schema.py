"""What the manifest of a model file holds. A valid checksum says nothing of that.

msgspec checks the types and ranges. What ties one field to another is in ``__post_init__``.
Keys that a later release may add are ignored, except among the parameters.
"""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct

from manyclass._certificates.certificate import Certificate
from manyclass._certificates.evidence import Evidence
from manyclass._core.arrays import Array
from manyclass._core.csr import is_sparse
from manyclass._core.ranges import Count, Finite, NonNegative, Positive, PositiveCount, Share
from manyclass._features.kernels import KERNELS, Kernel
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.spline import Spline
from manyclass._prediction.targets import Form
from manyclass._readers import limits

_Whole = Annotated[int, Meta(ge=1)]  # A parameter may be as large as its user liked.
_Rule = Literal["structural_risk", "validation", "leave_one_out"]
_Names = list[str | int]
_ROUNDED_ONE = 1 + 1e-6


class Parameters(Struct, forbid_unknown_fields=True):
    """An imported or compressed model has None for them."""

    loss: str
    base: str | None
    k: _Whole | None
    norm: str
    p: Annotated[float, Meta(ge=1)] | Literal["inf"] | None
    C: Positive | None
    radius: Positive | None
    aim: str | None
    time_budget: Positive | None
    memory: Positive | str | None
    fit_intercept: bool | None
    tol: NonNegative | None
    solver: str | None
    max_iter: _Whole | None
    class_weight: dict[Any, NonNegative] | Literal["balanced"] | None
    warm_start: bool | None
    n_jobs: int | None
    random_state: Annotated[int, Meta(ge=0)] | None
    verbose: int | bool | None
    max_features: _Whole | None = None
    kernel: str | None = None
    gamma: Positive | None = None
    degree: _Whole | None = None
    coef0: NonNegative | None = None
    n_components: _Whole | None = None


class CompressionRecord(Struct):
    keep: Annotated[float, Meta(gt=0, le=1)]
    bits: Literal[8, 16] | None


class TargetsRecord(Struct):
    form: Form
    counts: Array
    n_rows: PositiveCount


class HierarchyRecord(Struct):
    separator: str | None
    names: list[str]
    parents: Array


class ClassifierRecord(Struct):
    type: Literal["linear", "kernel"]
    parameters: Parameters
    classes: Array
    n_features_in: PositiveCount
    feature_names: Array | None
    factors: Annotated[tuple[Any, ...], Meta(min_length=1, max_length=3)]  # As they are packed.
    is_mapped: bool
    intercept: Array
    temperature: Positive | None
    solver: str
    objective: Annotated[float, Meta(ge=0)] | None
    gap: Annotated[float, Meta(ge=0)] | None
    n_iter: Count | None
    C: Positive | None
    path: list[dict[str, float | bool]]
    select: _Rule | None
    training_prints: Array | None
    was_interrupted: bool | None
    compression: CompressionRecord | None
    kernel: Kernel | None = None
    landmarks: Any = None
    approximation: Literal["exact", "nystroem"] | None = None
    is_indexed: bool = False  # This and those that follow came with format 2.
    calibration: Calibration | None = None
    spline: Spline | None = None
    scales: tuple[Array, Array, Array] | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    targets: TargetsRecord | None = None
    hierarchy: HierarchyRecord | None = None

    def __post_init__(self) -> None:
        labels, names = _vector(self.classes).tolist(), self.feature_names
        are_labels = all(label is not None and label == label for label in labels)
        _require(are_labels and len(set(labels)) == len(labels) > 1, "the classes are unsound")
        _require(len(_vector(self.intercept)) == len(labels), "the intercept lacks a class")
        _require(
            names is None or [*map(type, _vector(names).tolist())] == [str] * len(names),
            "the features' names are no texts",
        )
        _require(names is None or len(names) == self.n_features_in, "a feature has no name")
        _check_fingerprints(self.training_prints)
        if self.objective is None:
            _require(self.gap is self.n_iter is self.C is None, "a gap has no objective")
        else:
            stated = (self.gap, self.n_iter, self.parameters.p, self.parameters.k)
            _require(None not in stated and not self.compression, "the fit is not fully stated")
        self._check_path()
        self._check_shapes()
        self._check_sparse_parts()
        self._check_targets()

    @property
    def excess(self) -> str | None:
        """Which limit it is past, in words. A column map holds no weights."""
        for count, noun, limit in (
            (len(self.classes), "classes", limits.MOST_CLASSES),
            (self.n_features_in, "features", limits.LARGEST_INDEX + 1),
            (sum(map(_n_entries, self.factors[self.is_mapped :])), "weights", limits.MOST_WEIGHTS),
        ):
            if count > limit:
                return f"{count:,} {noun}, and the limit is {limit:,}"
        return None

    def _check_path(self) -> None:
        """Steps over C, or the cells of a search, of which one was chosen."""
        path = self.path
        _require(all(step.keys() == path[0].keys() for step in path), "the path is uneven")
        if path and "C" not in path[0]:
            are_cells = all(0 < step["radius"] < math.inf and step["p"] >= 1 for step in path)
            n_chosen = sum(step["chosen"] is True for step in path)
            _require(are_cells and n_chosen == 1, "the search is unsound")
        else:
            _require(all(0 < step["C"] < math.inf for step in path), "the path is unsound")

    def _check_sparse_parts(self) -> None:
        c, is_one_factor = len(self.classes), len(self.factors) == 1 and self.type == "linear"
        _require(is_one_factor or not self.is_indexed, "the indexed weights are not one matrix")
        has_softmax = self.temperature and not self.calibration
        _require(has_softmax or not self.spline, "the spline has no softmax")
        if link := self.calibration:
            does_fit = self.temperature and link.n_classes == c
            does_fit = does_fit and link.is_exclusive == (self.threshold is None)
            _require(does_fit, "the calibration does not match the model")
        if self.scales:
            lengths = [len(_vector(each)) for each in self.scales]
            _require(lengths == [self.n_features_in, c, c], "the scales do not match the weights")

    def _check_targets(self) -> None:
        targets, has_threshold = self.targets, self.threshold is not None
        is_multi_label = targets is not None and targets.form != "single"
        _require(is_multi_label == has_threshold, "the threshold does not match the labels")
        _require(self.calibration or not has_threshold, "the threshold has no calibration")
        if targets:
            counts = _vector(targets.counts)
            are_counts = counts.dtype.kind in "iu" and len(counts) == len(self.classes)
            are_counts = are_counts and 0 <= counts.min() <= counts.max() <= targets.n_rows
            _require(are_counts and self.type == "linear", "the labels' counts are unsound")

    def _check_shapes(self) -> None:
        n_inputs, kernel = self.n_features_in, self.kernel
        if self.type == "kernel":
            _require(kernel and kernel.function in KERNELS and self.approximation, "no kernel")
            assert kernel
            _require(kernel.gamma or kernel.function not in ("rbf", "poly"), "gamma is missing")
            _require(not self.is_mapped, "a kernel has a column map")
            n_inputs = self.landmarks.shape[0]
        shapes = list(map(_shape, self.factors))
        chain = [(0, n_inputs), *shapes, (len(self.classes), 0)]
        are_shapes = all([*map(type, shape)] == [int, int] and min(shape) > 0 for shape in shapes)
        do_meet = are_shapes and all(a[1] == b[0] for a, b in pairwise(chain))
        _require(do_meet, "the weights do not match the features and the classes")
        _require(len(shapes) - self.is_mapped in (1, 2), "the weights have too many factors")


class _RolesRecord(Struct, forbid_unknown_fields=True):
    text: _Names = []
    category: _Names = []
    number: _Names = []
    identifier: _Names = []
    ignore: _Names = []


class _ValidationRecord(Struct):
    rows: Count


class _LabelFormRecord(Struct):
    columns: list[str]
    separator: Annotated[str, Meta(min_length=1)] | None
    are_indicators: bool


class _UpdateRecord(Struct):
    file: str | None
    rows: Count
    new_features: Count
    new_classes: list[str]


class _HintRecord(Struct):
    option: str
    gain: float | None
    sentence: str


class Provenance(Struct):
    file: str | None
    sha256: str | None
    format: str
    rows: Count
    training_rows: Count
    versions: dict[str, str]
    groups: str | None
    roles: _RolesRecord
    held_out_rows: Count = 0
    rows_without_label: Count = 0
    importances: list[Finite] = []
    hints: list[_HintRecord] = []
    updates: list[_UpdateRecord] = []
    validation: _ValidationRecord = None  # type: ignore[assignment]  # Absent, but never null.
    label_form: _LabelFormRecord = None  # type: ignore[assignment]


class Settings(Struct):
    """Of a certificate, or of the evidence behind one."""

    random_state: Annotated[int, Meta(ge=0)] = 0
    holdout: Positive = 1
    abstain: Share = 0
    candidates: PositiveCount = 1
    methods: list[str] = []
    select: _Rule = "validation"
    risk_weight: float = 0
    picked_on: str = ""


class Statements(Struct):
    certificates: list[Certificate]
    evidence: Evidence | None


class ModelRecord(Statements):
    encoder: Any
    label_column: str | None
    provenance: dict[str, Any]  # Empty, or a Provenance.
    training_groups: Array | None

    def __post_init__(self) -> None:
        _check_fingerprints(self.training_groups)


class CertifiedRecord(Statements):
    parameters: dict[str, Any]


class Manifest(Struct):
    classifier: ClassifierRecord
    model: ModelRecord | None = None
    certified: CertifiedRecord | None = None

    def __post_init__(self) -> None:
        if self.model:
            encoder = self.model.encoder
            fits = encoder.describe() and encoder.n_features == self.classifier.n_features_in
            _require(fits, "the preprocessing does not match the weights")
        if (statements := self.model or self.certified) and (evidence := statements.evidence):
            codes, n_classes = evidence.codes, len(self.classifier.classes)
            _require(-1 <= codes.min() <= codes.max() < n_classes, "a held-out row has no class")
            scores = [evidence.places, evidence.confidences, *evidence.nonconformity.values()]
            _require(not any(np.isnan(_vector(s)).any() for s in scores), "a score is no number")
            are_shares = (evidence.confidences >= 0) & (evidence.confidences <= _ROUNDED_ONE)
            _require(are_shares.all(), "a held-out row's confidence is no probability")
            _require(evidence.masses is None or self.classifier.hierarchy, "masses have no tree")


def _shape(factor: Any) -> Any:
    return factor["shape"] if isinstance(factor, dict) else factor.shape


def _n_entries(factor: Any) -> int:
    """How many numbers it takes in memory."""
    if isinstance(factor, dict) and "columns" in factor:
        return len(factor["values"])
    return factor.nnz if is_sparse(factor) else math.prod(_shape(factor))


def _vector(array: Array) -> Array:
    _require(array.ndim == 1, "an array has the wrong shape")
    return array


def _check_fingerprints(found: Array | None) -> None:
    are_sound = found is None or (_vector(found).dtype == np.uint64 and len(found))
    _require(are_sound, "the fingerprints are unsound")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
