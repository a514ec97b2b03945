"""The betting bound, the order statistic and the alarm, against their plain definitions."""

import numpy as np
import pytest
from scipy import special, stats

from manyclass._certificates.abstention import abstention_certificate
from manyclass._certificates.alarm import Alarm
from manyclass._certificates.betting import betting_lower, betting_upper
from manyclass._certificates.evidence import Evidence
from manyclass._certificates.measures import threshold_for
from manyclass._certificates.order_statistics import (
    lower_tolerance_limit,
    rows_for_tolerance,
    tolerance_rank,
    upper_tolerance_limit,
)
from manyclass._certificates.rejection import rejection_threshold
from manyclass._certificates.watch import Watch
from manyclass._prediction.targets import Targets


@pytest.mark.parametrize("seed", range(5))
def test_the_betting_bound_is_where_the_wealth_reaches_one_over_delta(seed):
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 6, 200) / 5
    gains = weights * rng.integers(0, 4, 200) / 3

    def wealth(q):
        return np.mean([np.prod(1 + 0.9 / 2**g * (gains / q - weights)) for g in range(8)])

    lower = betting_lower(gains, weights, 0.05)
    assert wealth(lower) >= 20 > wealth(lower + 1e-6)
    assert betting_lower(gains, weights, 0.05, 2) == betting_lower(
        [*gains] * 2, [*weights] * 2, 0.05
    )


@pytest.mark.parametrize(("rows", "width"), [(100, 12.1), (300, 6.2), (3000, 1.8)])
def test_the_betting_bounds_width(rows, width):
    upper = betting_upper([0, 1], 0.05, [0.9 * rows, 0.1 * rows])
    assert 100 * (upper - 0.1) == pytest.approx(width, abs=0.06)


def test_no_rows_and_no_gains_promise_nothing():
    assert betting_lower([], 1, 0.05) == betting_lower([0] * 99, 1, 0.05) == 0
    with pytest.raises(ValueError, match="weight"):
        betting_lower([1], [2], 0.05)


@pytest.mark.parametrize("rows", [59, 100, 3000])
def test_the_rank_is_the_last_that_fails_rarely_enough(rows):
    rank = tolerance_rank(rows, 0.05, 0.05)
    assert stats.binom.cdf(rank - 1, rows, 0.05) <= 0.05 < stats.binom.cdf(rank, rows, 0.05)
    scores = np.random.default_rng(0).permutation(rows) + 1.0
    assert lower_tolerance_limit(scores, 0.05, 0.05) == rank
    assert upper_tolerance_limit(scores, 0.05, 0.05) == rows + 1 - rank


def test_too_few_rows_give_no_limit():
    assert rows_for_tolerance(0.05, 0.05) == 59
    assert lower_tolerance_limit(np.ones(58), 0.05, 0.05) == -np.inf


@pytest.mark.parametrize("seed", range(3))
def test_the_alarm_follows_its_recursion_however_the_outcomes_are_cut(seed):
    rng = np.random.default_rng(seed)
    outcomes = np.r_[rng.random(300) < 0.1, rng.random(400) < 0.4]
    odds, statistics, means = np.array([1.25, 1.5, 2, 3, 5]), np.zeros(5), []
    for outcome in outcomes:
        statistics = (statistics + 1) * odds**outcome / (0.9 + 0.1 * odds)
        means.append(statistics.mean())
    alarm = Alarm(0.1, 1000, 0.05)
    for part in np.split(outcomes, np.sort(rng.integers(0, 700, 9))):
        alarm = alarm.after(part)
    assert alarm.raised_at == np.argmax(np.array(means) >= 1000 / 0.05) + 1 > 300
    assert np.allclose(alarm.log_capitals, np.log1p(statistics))


@pytest.mark.parametrize("logit", [-30, -3, 0, 3, 20])
def test_rows_that_equal_a_threshold_pass_it_however_they_are_rounded(logit):
    """Scores in float32 of uncentred features differ by some 1e-4 from batch to batch."""
    stored, live = np.full((200, 1), special.expit(logit)), special.expit(logit - 5e-4)
    truth = Targets.of([["a"]] * 200)
    tags = Evidence.of_tags(truth, truth, stored > 0, stored, stored)
    thresholds = [
        threshold_for(tags.tags, "recall", 0.9, 0.05)[0],
        rejection_threshold(tags, 0.05, 0.05)[0],
        Watch.of(tags, 0.05, 1000, None).threshold,
    ]
    assert special.expit(logit - 0.01) < min(thresholds) <= max(thresholds) < live


@pytest.mark.parametrize("logit", [-3, 0, 3])
def test_wrong_rows_stay_unanswered_however_they_are_rounded(logit):
    is_wrong = np.arange(2000) < 1000
    top = special.expit(logit + np.linspace(-0.01, 0.01, 2000).clip(0))
    evidence = Evidence.of(np.zeros(2000, int), 1 + is_wrong, is_wrong, top[:, None])
    assert (
        special.expit(logit + 5e-4) < abstention_certificate(evidence, 0.05, 1, 0.05).threshold < 1
    )
