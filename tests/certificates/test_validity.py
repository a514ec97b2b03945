"""A quick run of benchmarks/validity.py. A large delta makes few trials a sharper test."""

import numpy as np
import pytest
import validity
from scipy import stats

DELTA, FALSE_ALARM = 0.25, 0.01
TRIALS = validity.trials_needed(DELTA, FALSE_ALARM)
# A trial of these takes a few milliseconds, so they also meet a small delta.
QUICK = ["bare predictions", "best of 20", "groups", "per class"]
# These repeat a method that another statement covers, and are slow. `make validity` runs them.
SLOW = ["pac_bayes, tuned pipeline", "least of three", "margin, kernel"]


@pytest.mark.parametrize("name", [name for name in validity.VALID if name not in SLOW])
def test_violations_stay_within_delta(name):
    tally = validity.simulate(validity.VALID[name], TRIALS, DELTA)
    assert tally.p_value > FALSE_ALARM
    assert tally.mean_bound < 0.7  # A vacuous bound would pass without being tried.


@pytest.mark.parametrize("name", QUICK)
def test_and_within_a_small_delta(name):
    tally = validity.simulate(validity.VALID[name], validity.trials_needed(0.05), 0.05)
    assert tally.p_value > validity.FALSE_ALARM


@pytest.mark.parametrize("name", validity.INVALID)
def test_the_same_harness_catches_an_invalid_variant(name):
    n_trials = 20 if "refit" in name else 200
    assert validity.simulate(validity.INVALID[name], n_trials, DELTA).p_value < 1e-4


@pytest.mark.parametrize(("delta", "false_alarm"), [(DELTA, FALSE_ALARM), (0.05, 0.001)])
def test_the_trials_are_enough_to_catch_twice_delta(delta, false_alarm):
    n_trials = validity.trials_needed(delta, false_alarm)
    violations = np.random.default_rng(0).binomial(n_trials, 2 * delta, 20_000)
    assert np.mean(stats.binom.sf(violations - 1, n_trials, delta) <= false_alarm) > 0.89
