"""Which rows an epoch updates more often than their loads ask."""

import numpy as np

from manyclass._core.arrays import Floats
from manyclass._solvers.dual.config import DualConfig
from manyclass._solvers.dual.row_stats import CURVATURE, GAP, SLACK, WEIGHT, UpdateRule


def extra_updates(
    urgencies: Floats, row_stats: Floats, rule: UpdateRule, config: DualConfig
) -> Floats:
    """More updates for the rows that hold the gap, which at a kink are few and stay the same.

    A row's *urgency* is a running sum of its shares of the squared gaps. It changes in place.
    In polishing, the rows at a kink share the updates evenly.
    """
    if rule.is_polishing:
        is_at_kink = row_stats[:, CURVATURE] > 0
        n_in_all = max(len(row_stats), config.polish_updates)
        return np.multiply(is_at_kink, n_in_all / max(int(is_at_kink.sum()), 1))
    if not rule.urgent_updates:
        return np.zeros(len(row_stats))
    squares = np.square(row_stats[:, GAP] * row_stats[:, WEIGHT])
    if 0 < (total := squares.sum()) < np.inf:
        urgencies *= config.urgency_memory
        urgencies += squares / total
    n_unshrunk = int((row_stats[:, SLACK] <= rule.shrinking_slack).sum())
    n_updates = rule.urgent_updates * max(n_unshrunk, config.least_rows)
    return np.multiply(urgencies, n_updates / (urgencies.sum() or 1.0))
