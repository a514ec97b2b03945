"""What a model does on the report's rows. A few numbers a row are kept, never rows x classes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from manyclass._certificates.tails import binomial_upper
from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Array, Floats, Integers
from manyclass._prediction.labels import LabelCodes
from manyclass._prediction.metrics import Metrics
from manyclass._prediction.ranking import UNKNOWN
from manyclass._report.charts import round_step
from manyclass._report.records import (
    Accuracy,
    Calibration,
    CalibrationBin,
    ClassResult,
    Confusion,
    Margins,
    Measures,
    TopK,
)
from manyclass._runtime.head import Head
from manyclass._workflows.outcomes import row_outcomes

_LARGEST_K = 10
_MOST_MARGIN_BINS = 50
_TAIL = 0.002  # Of the margins on each side, which would otherwise squeeze the histogram.
_CALIBRATION_BINS = 10
_MOST_PAIRS = 10
_MOST_WRONG_ANSWERS = 5


@dataclass(frozen=True)
class Outcomes:
    """The sums, and one entry a row. A row with an unseen label has the code ``UNKNOWN``."""

    metrics: Metrics
    unseen: Counter[str]
    codes: Integers
    predicted: Integers
    margins: Floats
    confidences: Floats  # Empty if the model gives no probabilities.

    @property
    def is_known(self) -> Array:
        return self.codes != UNKNOWN


def measures(head: Head, source: InMemory) -> Measures:
    seen = observe(head, source)
    metrics = seen.metrics
    return Measures(
        accuracy=accuracy(seen),
        margins=margins(seen) if seen.is_known.any() else None,
        calibration=calibration(seen.confidences, seen.predicted == seen.codes),
        class_counts=np.array([metrics.actual, metrics.predicted, metrics.right], np.intp),
        mistakes=mistakes(seen),
        unseen=seen.unseen,
        n_unseen_rows=seen.unseen.total(),
        firsts=(seen.confidences, seen.predicted != seen.codes),
    )


def observe(head: Head, source: InMemory) -> Outcomes:
    n_classes, coder = len(head.classes), LabelCodes(head.classes)
    metrics = Metrics(n_classes, range(1, min(_LARGEST_K + 1, n_classes)))
    codes = coder.of(source.rows.labels)
    found = row_outcomes(head, source.features, codes, source.where, metrics)
    confidences = found.confidences if head.temperature else np.zeros(0)
    return Outcomes(metrics, coder.unseen, codes, found.predicted, found.margins, confidences)


def accuracy(seen: Outcomes) -> Accuracy:
    metrics, n_rows = seen.metrics, len(seen.codes)
    return Accuracy(
        rows=n_rows,
        top_k=[TopK(k, hits / n_rows, n_rows - int(hits)) for k, hits in metrics.hits.items()],
        macro_f1=metrics.macro_f1(len(seen.unseen)),
        log_loss=metrics.log_loss,
        commonest_share=max([int(metrics.actual.max()), *seen.unseen.values()]) / n_rows,
    )


def margins(seen: Outcomes) -> Margins:
    values = seen.margins[seen.is_known]
    low = min(0.0, float(np.quantile(values, _TAIL, method="lower")))
    high = max(0.0, float(np.quantile(values, 1 - _TAIL, method="higher")))
    n_bins = min(_MOST_MARGIN_BINS, max(10, 2 * math.isqrt(len(values))))
    step = round_step(max((high - low) / n_bins, 1e-100) if high > low else 1.0)
    # Zero is an edge with a bin on each side, so no bar mixes errors with right answers.
    edges = step * np.arange(math.ceil(low / step) - 1, max(1, math.ceil(high / step)) + 1)
    bins = np.searchsorted(edges[1:-1], values)
    return Margins(
        edges=edges.tolist(),
        counts=np.bincount(bins, minlength=len(edges) - 1).tolist(),
        median=float(np.median(values)),
        not_positive=float(np.mean(values <= 0)),
        ties=int(np.count_nonzero(values == 0)),
        beyond=int(np.count_nonzero((values < edges[0]) | (values > edges[-1]))),
    )


def calibration(stated: Floats, is_right: Array) -> Calibration | None:
    """Of each row's first answer."""
    if not len(stated):
        return None
    places = np.minimum((stated * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    bins = []
    for place in np.unique(places):
        is_inside = places == place
        rows, right = int(is_inside.sum()), int(is_right[is_inside].sum())
        low, high = (
            1 - binomial_upper(rows - right, rows, 0.025),
            binomial_upper(right, rows, 0.025),
        )
        bins.append(CalibrationBin(rows, float(stated[is_inside].mean()), right / rows, low, high))
    error = sum(each.rows * abs(each.confidence - each.accuracy) for each in bins) / len(stated)
    return Calibration(bins, float(stated.mean()), float(is_right.mean()), error)


def mistakes(seen: Outcomes) -> Counter[tuple[int, int]]:
    """How many rows of each class got each wrong answer."""
    is_wrong = seen.is_known & (seen.predicted != seen.codes)
    pairs = zip(seen.codes[is_wrong].tolist(), seen.predicted[is_wrong].tolist(), strict=True)
    return Counter(sorted(pairs))


def confusions(counts: Counter[tuple[int, int]]) -> list[Confusion]:
    """Each pair of classes once, in its commoner direction."""
    found = [
        Confusion(actual, answer, rows, counts[answer, actual])
        for (actual, answer), rows in counts.items()
        if (rows, answer) > (counts[answer, actual], actual)
    ]
    return sorted(found, key=lambda pair: (-pair.rows, -pair.reverse_rows))[:_MOST_PAIRS]


def class_results(
    seen: Measures, labels: Sequence[str], features: Sequence[Sequence[tuple[str, float]]]
) -> list[ClassResult]:
    taken_for: list[list[tuple[int, int]]] = [[] for _ in labels]
    for (actual, answer), rows in seen.mistakes.most_common():
        taken_for[actual].append((answer, rows))
    return [
        ClassResult(
            label=labels[code],
            rows=rows,
            wrong=rows - right,
            recall=right / rows if rows else None,
            precision=right / answered if answered else None,
            taken_for=taken_for[code][:_MOST_WRONG_ANSWERS],
            features=features[code],
        )
        for code, (rows, answered, right) in enumerate(seen.class_counts.T.tolist())
    ]


def worst_first(seen: Measures) -> list[int]:
    """By a lower confidence limit on the error rate, lest classes of one row fill the list."""
    actual, _, right = seen.class_counts
    wrong = actual - right
    lower = np.where(wrong > 0, special.betaincinv(np.maximum(wrong, 1), right + 1, 0.05), 0)
    return np.lexsort((actual == 0, -lower)).tolist()
