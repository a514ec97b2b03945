import math

import numpy as np
import pytest
from scipy import stats

import manyclass
from manyclass._certificates import abstention
from manyclass._certificates.evidence import Evidence
from manyclass._core.first_release import fitting_as_first_release


def evidence(confidences, is_error):
    probabilities = np.column_stack([confidences, np.zeros(len(confidences))])
    return Evidence.of(is_error * 1, 1.0 + is_error, is_error, probabilities)


def drawn(seed, n_rows, steepness=6):
    rng = np.random.default_rng(seed)
    doubts = 0.5 * rng.random(n_rows) ** steepness
    return 1 - doubts, rng.random(n_rows) < doubts


def certified_counts(is_error, limit, delta):
    """Count by count, as the manual states the procedure. The rows come surest first."""
    n, errors, first = len(is_error), np.append(0, is_error.cumsum()), (4 - math.log(delta)) / limit
    starts = [int(first * 1.6**j) for j in range(50) if first * 1.6 ** (j + 0.5) < n]
    parts = 1 / np.arange(1, len(starts) + 2)
    parts *= delta / parts.sum()
    found, level = {n} if stats.binom.cdf(errors[n], n, limit) <= parts[-1] else set(), 0
    for start, stop, part in zip(starts, [*starts[1:], n], parts, strict=False):
        counts, level = np.arange(start, stop + 1), level + part
        passes = np.logical_and.accumulate(stats.binom.cdf(errors[counts], counts, limit) <= level)
        found |= set(counts[passes][1:].tolist())
        level *= passes[-1]
    return found


@pytest.mark.parametrize("seed", range(24))
def test_the_threshold_is_the_lowest_that_the_stated_procedure_certifies(seed):
    n_rows, limit = [60, 300, 900, 2500][seed % 4], [0.02, 0.05, 0.12][seed % 3]
    confidences, is_error = drawn(seed, n_rows)
    found = abstention.abstention_certificate(evidence(confidences, is_error), limit, 1, 0.05)
    counts = certified_counts(is_error[np.argsort(-confidences)], limit, 0.045)
    assert found.rows in (counts or {0})
    assert found.rows >= max(counts, default=0) - 1 - n_rows / 1000
    assert found.rows == (confidences > found.threshold).sum()
    assert found.upper <= limit or not counts
    assert sum(found.delta_spent.values()) == pytest.approx(0.05)


def test_it_answers_more_than_the_first_release_at_a_short_threshold():
    gains = []
    for seed in range(10):
        rows = evidence(*drawn(seed, 2000))
        found = abstention.abstention_certificate(rows, 0.02, 1, 0.05)
        with fitting_as_first_release():
            gains.append(found.rows - abstention.abstention_certificate(rows, 0.02, 1, 0.05).rows)
        assert len(repr(found.threshold)) <= 7
        assert "at most 2.0%" in str(found)
    assert np.mean(gains) > 50


def test_ties_are_answered_together_whatever_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    confidences = rng.choice([1.0, 0.7, 0.5], 3000)
    is_error = rng.random(3000) < np.where(confidences > 0.6, 0.02, 0.5)
    first, *others = (
        abstention.abstention_certificate(evidence(confidences[o], is_error[o]), 0.05, 1, 0.05)
        for o in (slice(None), np.argsort(is_error), np.argsort(~is_error))
    )
    assert others == [first, first]
    assert first.rows == (confidences > 0.6).sum()


def test_a_certificate_of_the_first_release_is_still_verified():
    confidences, is_error = drawn(0, 1500)
    scores, y = np.column_stack([confidences, 1 - confidences]), is_error * 1
    with fitting_as_first_release():
        old = manyclass.certify(scores, y, abstain=0.05)
    assert old.rows != manyclass.certify(scores, y, abstain=0.05).rows
    assert manyclass.verify(old, scores, y) == old
