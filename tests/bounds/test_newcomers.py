"""A loss or a norm that joins a registry gets no bound that was proven for others only."""

import numpy as np
import pytest
from referees import blobs, weights_of

from manyclass import InputError, LinearClassifier, bounds
from manyclass._losses import LOSSES
from manyclass._norms import NORMS
from manyclass.bounds import Ball, Loss, Sample


class Largest:
    """Its unit ball is far larger than that of any block norm."""

    def value(self, weights):
        return np.abs(weights).max()

    def dual(self, slope):
        return np.abs(slope).sum()

    def oracle(self, slope):
        return -np.sign(slope)


def test_a_new_loss_is_not_taken_to_split_or_to_bound_the_error(monkeypatch):
    monkeypatch.setitem(LOSSES, "new", LOSSES["weston_watkins"])
    given = Sample(1000, 5, row_limit=1), Loss("new"), Ball(3)
    assert not bounds.split_gaussian_gap(*given).applies
    assert not bounds.machine_gap(*given).applies
    assert not bounds.error_bound(bounds.chaining_gap, *given, mean_loss=0.1).applies
    known = bounds.chaining_gap(given[0], Loss("weston_watkins"), given[2])
    assert bounds.chaining_gap(*given).value == known.value


def test_a_new_norm_gets_no_closed_form(monkeypatch):
    monkeypatch.setitem(NORMS, "largest", lambda p: Largest())
    with pytest.raises(InputError, match="norm must be one of"):
        Ball(1, norm="largest")
    X, y = blobs(60, 3, 3)
    model = LinearClassifier(C=1).fit(X, y)
    table = bounds.bound_table(model, X, y, norm="largest")
    assert table.ball.radius == np.abs(weights_of(model)).max()
    assert {bound.name for bound in table.bounds} == {"Monte-Carlo Gaussian"}
