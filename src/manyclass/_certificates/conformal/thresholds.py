"""The score up to which a label enters the set, from the held-out rows' own scores."""

import math
import warnings
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from manyclass._certificates.certificate import exact_percent
from manyclass._certificates.conformal.clusters import ROWS_TO_STAND_ALONE, cluster_classes
from manyclass._certificates.conformal.scores import SCORES, every_score
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.order_statistics import rows_for_tolerance, upper_tolerance_limit
from manyclass._core import checks
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._core.errors import InputError
from manyclass._core.wording import counted, listed
from manyclass._prediction.ranking import UNKNOWN

# A row that equals a held-out one must be covered like it, however its scores are rounded.
_SLACK = 1e-5

# The classes in each row's set, likeliest first, and where each row's begin.
Members: TypeAlias = tuple[Integers, Integers]


class TooFewRowsWarning(UserWarning):
    """There are too few held-out rows for the wanted guarantee, so the answer is trivial."""


@dataclass(frozen=True)
class SetRule:
    score: str
    thresholds: Floats  # One for each class.
    clusters: Integers  # Classes with one number share a threshold and a guarantee.
    guarantee: str

    def members(self, probabilities: Floats) -> Members:
        rows, codes = np.nonzero(every_score(self.score, probabilities) <= self.thresholds + _SLACK)
        order = np.lexsort((-probabilities[rows, codes], rows))
        return codes[order].astype(np.int32), np.searchsorted(
            rows, np.arange(len(probabilities) + 1)
        )

    def among_best(
        self, classes: Integers, probabilities: Floats, unlisted: Floats
    ) -> tuple[Array, Array]:
        """Which of each row's best classes are in its set, and which sets may hold others too."""
        scores = every_score(self.score, probabilities, unlisted)
        is_member = scores <= self.thresholds[classes] + _SLACK
        return is_member, scores[:, -1] <= self.thresholds.max() + _SLACK


def set_rule(
    evidence: Evidence,
    classes: Array,
    coverage: float,
    score: str,
    delta: float | None,
    per_class: bool,
    cluster: bool,
) -> SetRule:
    coverage = checks.share("coverage", coverage)
    delta = None if delta is None else checks.share("delta", delta)
    if not isinstance(score, str) or score not in SCORES:
        raise InputError(f"score must be one of {listed(list(SCORES))}, not {score!r}.")
    scores = evidence.nonconformity[score]
    if per_class:
        return _class_rule(evidence, classes, coverage, score, delta, cluster)
    if delta is None:  # A mean over draws cannot count on those that would have to be refused.
        scores = scores[evidence.codes != UNKNOWN]
    threshold = _threshold(scores, coverage, delta)
    guarantee = _guarantee(evidence, coverage, delta, "" if delta else " with a known label")
    if len(scores) < (needed := least_rows(coverage, delta)):
        guarantee = (
            f"trivial: every set holds all {len(classes):,} classes, since "
            f"{exact_percent(coverage)} coverage needs {needed:,} held-out rows, and there are "
            f"{len(scores):,}"
        )
        warnings.warn(f"The label sets are {guarantee}.", TooFewRowsWarning, stacklevel=3)
    elif math.isinf(threshold):
        raise InputError(
            f"{int(np.isinf(scores).sum()):,} of {len(scores):,} held-out rows have a label that "
            f"the model never saw, so even sets of all its classes cannot promise "
            f"{exact_percent(coverage)} coverage. Ask for less, or train on those labels too."
        )
    shared = np.zeros(len(classes), np.intp)
    return SetRule(score, np.full(len(classes), threshold), shared, guarantee)


def least_rows(coverage: float, delta: float | None) -> int:
    """The fewest rows whose largest score is a valid threshold."""
    if delta is None:
        share = Fraction(repr(coverage))
        return math.ceil(share / (1 - share))
    return rows_for_tolerance(1 - coverage, delta)


def _threshold(scores: Floats, coverage: float, delta: float | None) -> float:
    """The r-th smallest of m scores covers a Beta(r, m + 1 - r) share of new rows, or more."""
    if delta is not None:
        return upper_tolerance_limit(scores, 1 - coverage, delta)
    n_rows = len(scores)
    rank = math.ceil((n_rows + 1) * Fraction(repr(coverage)))
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank <= n_rows else math.inf


def _class_rule(
    evidence: Evidence,
    classes: Array,
    coverage: float,
    score: str,
    delta: float | None,
    cluster: bool,
) -> SetRule:
    codes, scores = evidence.codes, evidence.nonconformity[score]
    clusters: Integers = np.arange(len(classes))
    is_usable = codes != UNKNOWN
    needed = least_rows(coverage, delta and delta / len(classes))
    if cluster:
        clusters, is_usable = cluster_classes(codes, scores, len(classes), needed)
    sizes = np.bincount(clusters)
    each = delta and delta / len(sizes)
    owners = clusters[codes[is_usable]]
    counts = np.bincount(owners, minlength=len(sizes))
    parts = np.split(scores[is_usable][np.argsort(owners, kind="stable")], np.cumsum(counts)[:-1])
    thresholds = np.array([_threshold(part, coverage, each) for part in parts])[clusters]

    n_alone, n_shared = int((sizes == 1).sum()), int((sizes > 1).sum())
    scopes = [f"each of {n_alone:,} classes" if n_alone > 1 else "1 class"] * bool(n_alone)
    if n_shared:
        rare = f"{len(classes) - n_alone:,} rarer classes"
        scopes.append(
            f"each of {n_shared:,} clusters of {rare}" if n_shared > 1 else f"{rare} together"
        )
    guarantee = _guarantee(evidence, coverage, delta, f" in {' and in '.join(scopes)}")
    if len(sizes) == 1:
        warnings.warn(
            f"No class has the {needed * ROWS_TO_STAND_ALONE:,} or so held-out rows for a promise "
            "of its own, so the coverage holds only over all classes together. Add rows.",
            TooFewRowsWarning,
            stacklevel=4,
        )
    if always := classes[np.isinf(thresholds)].tolist():
        warnings.warn(
            f"{counted(len(always), 'class is', 'classes are')} trivially in every set: "
            f"{listed(always)}. {exact_percent(coverage)} coverage needs "
            f"{least_rows(coverage, each):,} held-out rows of each class or cluster, and one has "
            f"only {int(counts.min()):,}. Add rows, or ask for less coverage.",
            TooFewRowsWarning,
            stacklevel=4,
        )
    return SetRule(score, thresholds, clusters, guarantee)


def _guarantee(evidence: Evidence, coverage: float, delta: float | None, scope: str) -> str:
    where = "on a random row of a new group, " if evidence.unit == "group" else ""
    how = (
        f"on average over draws of the {len(evidence.codes):,} held-out rows"
        if delta is None
        else f"with {exact_percent(delta, of_rest=True)} confidence"
    )
    claim = f"the set holds the label of at least {exact_percent(coverage)} of rows"
    return f"{where}{claim}{scope}, {how}"
