"""How a head does on each of some labelled rows, from their best classes wherever those tell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manyclass._core.arrays import Floats, Integers, Matrix
from manyclass._core.csr import as_scipy
from manyclass._prediction.metrics import Metrics, label_ranks
from manyclass._prediction.ranking import UNKNOWN, Best
from manyclass._runtime.head import Head, Where

_SEARCHED = 20


class RowOutcomes(NamedTuple):
    """The last three say nothing of a row's label if that is unknown."""

    predicted: Integers
    confidences: Floats  # NaN if the head gives no probabilities, and so is the last.
    ranks: Floats
    margins: Floats  # The label's score, less the best other.
    log_probabilities: Floats  # The label's.


def row_outcomes(
    head: Head, features: Matrix, codes: Integers, where: Where, metrics: Metrics
) -> RowOutcomes:
    """They are also added to ``metrics``."""
    found = _joined(_blocks(head, features, codes, where))
    logs = (found.log_probabilities, found.confidences) if head.temperature else None
    metrics.add_ranked(found.predicted, found.ranks, codes, probabilities=logs)
    return found


def _blocks(head: Head, features: Matrix, codes: Integers, where: Where) -> Iterator[RowOutcomes]:
    depth, done = head.depth_for(1) if head.temperature else _SEARCHED, 0
    for block in head.top_blocks(features, depth, where):
        span = slice(done, done := done + len(block))
        if not isinstance(block, Best):
            yield _of_scores(head, block, codes[span])
            continue
        found, is_known = _of_best(head, block, codes[span]), codes[span] != UNKNOWN
        if len(rows := span.start + np.flatnonzero(np.isinf(found.ranks) & is_known)):
            for scores in head.score_blocks(as_scipy(features)[rows]):
                some, rows = rows[: len(scores)], rows[len(scores) :]
                for column, exact in zip(found, _of_scores(head, scores, codes[some]), strict=True):
                    column[some - span.start] = exact
        yield found


def _of_best(head: Head, best: Best, codes: Integers) -> RowOutcomes:
    """A label that is not among them has an infinite rank."""
    is_own = best.classes == codes[:, None]
    rows, places = np.arange(len(codes)), is_own.argmax(axis=1)
    logs = np.full(best.scores.shape, np.nan)
    if head.calibration:
        logs = head.calibration.logarithms(best.scores)
    return RowOutcomes(
        best.classes[:, 0].astype(np.intp),
        np.exp(logs[:, 0]),
        np.where(is_own.any(axis=1), places + 1.0, np.inf),
        best.scores[rows, places] - best.scores[rows, (places == 0).astype(int)],
        logs[rows, places],
    )


def _of_scores(head: Head, narrow: Floats, codes: Integers) -> RowOutcomes:
    scores, rows = narrow.astype(np.float64), np.arange(len(codes))
    predicted, ranks = scores.argmax(axis=1), label_ranks(scores, codes, loses_ties=False)
    logs = head.log_probabilities(scores) if head.temperature else np.full_like(scores, np.nan)
    own = scores[rows, codes]
    scores[rows, codes] = -np.inf
    margins = own - scores.max(axis=1)
    return RowOutcomes(predicted, np.exp(logs[rows, predicted]), ranks, margins, logs[rows, codes])


def _joined(blocks: Iterator[RowOutcomes]) -> RowOutcomes:
    return RowOutcomes(*map(np.concatenate, zip(*blocks, strict=True)))
