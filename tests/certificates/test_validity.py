"""A quick run of benchmarks/validity.py. A large delta makes few trials a sharper test."""

import pytest
import validity

DELTA = 0.2
TRIALS = {"holdout": 60, "best of 20": 200, "groups": 200, "per class": 100, "abstention": 50}


@pytest.mark.parametrize("name", validity.VALID)
def test_violations_stay_within_delta(name):
    usual = 6 if "tuned" in name or "least" in name or "free" in name else 15
    tally = validity.simulate(validity.VALID[name], TRIALS.get(name, usual), DELTA)
    assert tally.p_value > 0.01
    assert tally.mean_bound < 0.7  # A vacuous bound would pass without being tried.


@pytest.mark.parametrize("name", validity.INVALID)
def test_the_same_harness_catches_an_invalid_variant(name):
    assert (
        validity.simulate(validity.INVALID[name], 20 if "refit" in name else 200, DELTA)[1] < 1e-4
    )
