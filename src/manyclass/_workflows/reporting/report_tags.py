"""What a model that gives several labels a row does on the report's rows."""

from collections import Counter

import numpy as np

from manyclass._certify.sources import InMemory
from manyclass._core.arrays import Integers
from manyclass._report.records import AtK, Band, Measures, Tagging
from manyclass._runtime.fit_info import Fitted
from manyclass._workflows.reporting.report_measures import calibration
from manyclass._workflows.tag_outcomes import TagOutcomes

_LISTED_K = (1, 3, 5, 10)
_LISTED_LABELS = 10


def measures(fitted: Fitted, source: InMemory) -> Measures:
    n_labels = len(fitted.head.classes)
    seen = TagOutcomes(fitted, [k for k in _LISTED_K if k <= n_labels])
    truth, given = seen.add(source.features, source.rows.labels, source.where)
    has, got, metrics = truth.indicator(np.int32), given.indicator(np.int32), seen.metrics
    # A label is taken for another on a row that misses the one, and wrongly gets the other.
    pairs = ((has > got).T.astype(np.int32) @ (got > has).astype(np.int32)).tocsr().tocoo()
    keys = zip(pairs.row.tolist(), pairs.col.tolist(), strict=True)
    return Measures(
        accuracy=_tagging(seen, float(fitted.head.threshold or 0)),
        margins=None,
        calibration=calibration(*seen.firsts),
        class_counts=np.array([metrics.actual, metrics.given, metrics.right]),
        mistakes=Counter(dict(sorted(zip(keys, pairs.data.tolist(), strict=True)))),
        unseen=seen.unseen,
        n_unseen_rows=metrics.n_unseen_rows,
    )


def _tagging(seen: TagOutcomes, threshold: float) -> Tagging:
    metrics, n_unseen = seen.metrics, len(seen.unseen)
    counts = seen.training.counts if seen.training else metrics.actual
    order = np.argsort(-counts, kind="stable")
    present = [(int(place), int(counts[place])) for place in order[metrics.actual[order] > 0]]
    n_listed = min(_LISTED_LABELS, (len(present) + 1) // 2)
    scored = metrics.propensity_precision_at if seen.training else {}
    return Tagging(
        rows=metrics.n_rows,
        at_k=[
            AtK(k, precision, metrics.recall_at[k], metrics.ndcg_at[k], scored.get(k))
            for k, precision in metrics.precision_at.items()
        ],
        precision=metrics.precision,
        recall=metrics.recall,
        micro_f1=metrics.micro_f1,
        macro_f1=metrics.macro_f1(n_unseen),
        hamming_loss=metrics.hamming_loss(n_unseen),
        threshold=threshold,
        has_training_counts=seen.training is not None,
        bands=_bands(seen, counts),
        head=present[:n_listed],
        tail=present[n_listed:][-n_listed:],
    )


def _bands(seen: TagOutcomes, counts: Integers) -> list[Band]:
    """By powers of ten, the commonest first."""
    metrics, found = seen.metrics, []
    powers = np.searchsorted(10 ** np.arange(1, 18), counts, "right")
    for power in np.unique(powers)[::-1].tolist():
        is_inside = powers == power
        name = f"{10**power:,} to {10 ** (power + 1) - 1:,}" if power else "under 10"
        sums = (
            int(each[is_inside].sum()) for each in (metrics.actual, metrics.given, metrics.right)
        )
        found.append(Band(name, int(is_inside.sum()), *sums))
    if seen.unseen:
        found.append(Band("unknown to the model", len(seen.unseen), metrics.n_unseen, 0, 0))
    return found
