"""A loose bound passes any simulation, so the distance of each from the truth is pinned."""

import numpy as np
import pytest
import validity_in_use as trials

from manyclass._certificates.drift import plain_shift
from manyclass._certificates.watch import Watch

POINTS = {
    "first tag": 2.4,
    "precision at 3": 3.9,
    "recall at 10": 2.8,
    "precision": 7.2,
    "recall": 3.7,
    "f1": 2.8,
    "threshold for recall": 3.4,
    "threshold for precision": 8.3,
    "multi-label risk": 40.6,
    "comparison": 1.2,
    "comparison, few labels": 0.7,
    "running bound": 1.6,
}


@pytest.mark.parametrize(("name", "points"), POINTS.items())
def test_the_mean_width(name, points):
    found = [trials.VALID[name](np.random.default_rng(seed), 0.05) for seed in range(10)]
    assert 100 * np.diff(found).mean() == pytest.approx(points, abs=0.1)


@pytest.mark.parametrize(("error", "unsure", "delay"), [(0.2, 0.1, 400), (0.1, 0.25, 230)])
def test_the_alarm_comes_soon(error, unsure, delay):
    delays = []
    for rng in map(np.random.default_rng, range(20)):
        watch = Watch.of(trials.held_out(rng), 0.05, 100_000, None)
        watch = watch.after(rng.random(3000) < error, rng.random(3000) * 0.1 / unsure)
        delays.append(watch.of_errors.raised_at or watch.of_inputs.raised_at)
    assert np.median(delays) == pytest.approx(delay, rel=0.1)


def test_only_a_plain_shift_is_called_one():
    held_out, new = np.linspace(0, 1, 2000), np.linspace(0, 1, 500)
    assert plain_shift(held_out, 0.8 * new) is None
    assert plain_shift(held_out, 0.75 * new).is_less_sure
    assert plain_shift(held_out, 0.5 + 0.5 * new) is None
    assert not plain_shift(held_out, 0.9 + 0.1 * new).is_less_sure
    assert plain_shift(np.ones(2000), np.full(500, 1 - 1e-7)) is None
    assert plain_shift(held_out, np.zeros(29)) is None
