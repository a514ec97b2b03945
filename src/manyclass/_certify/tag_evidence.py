"""The evidence of a model of ours on rows with several labels."""

import numpy as np

from manyclass._certificates.evidence import Evidence
from manyclass._certificates.multi_label import THRESHOLDS
from manyclass._core.arrays import Matrix
from manyclass._core.csr import as_scipy
from manyclass._prediction import ranking
from manyclass._prediction.targets import Targets
from manyclass._runtime.head import Head, Where

_MOST_RANKED = 2**15  # With more labels than this, a true one beyond a row's best counts as missed.


def tag_evidence(head: Head, features: Matrix, truth: Targets, where: Where) -> Evidence:
    """Only the rows that their best few labels do not settle need every label's probability."""
    assert head.calibration
    given = Targets.joined(head.tag_blocks(features, where=where))
    depth, n_labels = head.calibration.n_top, len(head.classes)
    found, is_settled, done = [], np.zeros(len(truth), bool), 0
    for block in head.top_blocks(features, depth, where) if depth < n_labels else ():
        best, rows = ranking.best_of(block, depth), np.arange(done, done := done + len(block))
        chances = head.top_probabilities(best, best.classes)
        # The last of the best may tie with labels beyond them.
        is_true = truth.has(rows[:, None], best.classes) & (best.scores > best.scores[:, -1:])
        is_whole = (is_true.sum(axis=1) == truth.n_seen[rows]) | (n_labels > _MOST_RANKED)
        is_settled[rows] = some = is_whole & (chances[:, -1] < THRESHOLDS[0])
        if some.any():
            tables = is_true[some], best.scores[some], chances[some]
            found.append(Evidence.of_tags(truth[rows[some]], given[rows[some]], *tables))
    others = np.flatnonzero(~is_settled)
    for scores in head.score_blocks(as_scipy(features)[others]) if len(others) else ():
        rows, others = others[: len(scores)], others[len(scores) :]
        tables = truth[rows].indicator().toarray(), scores, head.precise_probabilities(scores)
        found.append(Evidence.of_tags(truth[rows], given[rows], *tables))
    return Evidence.joined(found, np.argsort(np.argsort(~is_settled, kind="stable")))
