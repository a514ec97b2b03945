"""The race's referee and timekeeping. The contestants here are scripted, so nothing is timed."""

import math

import numpy as np
import pytest
import referee
from problems import Split
from racing import heats, tables
from racing.lane import Overtime
from referees import blobs, conic_optimum
from scipy import sparse

from manyclass import LinearClassifier


@pytest.mark.parametrize("p", [1.33, 4, np.inf])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_the_referee_brackets_the_optimum_on_a_ball(p, storage):
    X, y = blobs(40)
    model = LinearClassifier(p=p, radius=0.7, fit_intercept=False, tol=1e-7)
    optimum, good = conic_optimum(model, X, y), model.fit(X, y).coef_.T
    data = Split(storage(X), y)
    assert referee.ball_lower_bound(data, good, p, 0.7) == pytest.approx(optimum, rel=1e-3)
    for poor in (0.5 * good, 3 * good + 0.1):
        lower = referee.ball_lower_bound(data, poor, p, 0.7)
        assert lower < optimum < referee.ball_objective(data, poor, p, 0.7)


def test_the_referee_gives_the_hinge_optimum():
    data = Split(*blobs(40))
    model = LinearClassifier(loss="crammer_singer", C=2, fit_intercept=False, tol=1e-6)
    found = referee.objective(data, model.fit(*data).coef_.T, 2, "crammer_singer")
    assert found == pytest.approx(conic_optimum(model, *data), rel=1e-5)


class ScriptedLane:
    """An iteration takes a second, and the weights are the number of iterations."""

    megabytes = None

    def start(self): ...

    stop = measure_memory = start

    def fit(self, limit, max_iter):
        if max_iter > limit:
            raise Overtime
        self.n_iter = max_iter
        return {"ended": max_iter}

    def weights(self):
        return self.n_iter


def race(needed, limit):
    def excess(n_iter):
        return 0.99e-4 ** ((n_iter / needed) ** 0.5)

    heat = heats.Heat(ScriptedLane(), excess, 1e-4, limit, math.inf)
    return heat.run(heats.by_settings, "max_iter", range(1, 400), 50)


@pytest.mark.parametrize("needed", [1, 2, 17, 51, 52, 60, 71])
def test_a_peer_gets_its_earliest_setting_even_if_a_stride_overruns(needed):
    entry = race(needed, limit=85)
    assert entry["arrived"]
    assert needed <= entry["seconds"] <= 1.07 * needed


@pytest.mark.parametrize("needed", [100, 150, 1000])
def test_a_peer_that_never_arrives_is_charged_only_what_it_was_seen_to_take(needed):
    entry = race(needed, limit=85)
    assert not entry["arrived"]
    assert [entry["seconds"], entry["excess"]] == list(entry["curve"][-1])
    assert tables.outcome(entry).startswith(f"> {entry['seconds']} (")
    ours = {"library": "manyclass", "arrived": True, "seconds": 1}
    entries = {"manyclass": ours, "peer": entry | {"library": "LIBLINEAR"}}
    assert tables.lead({"entries": entries}) == f"> {entry['seconds']}x"


class QuittingLane(ScriptedLane):
    """With a log, it ends by itself after eight iterations, as Cyanure's checks can make it."""

    def tell(self, do, settings):
        logged = [{"n_iter": n, "mean": n, "seconds": n} for n in (4, 8)]
        self.answers = iter([*logged, {"ended": 8}])

    def hear(self, seconds):
        return next(self.answers)


@pytest.mark.parametrize("needed", [9, 40, 85, 86, 500])
def test_a_peer_is_not_held_to_its_own_early_stop(needed):
    def excess(n_iter):
        return 0.99e-4 ** (n_iter / needed)

    heat = heats.Heat(QuittingLane(), excess, 1e-4, 85, math.inf)
    entry = heat.run(heats.by_log, excess, 4)
    assert entry["arrived"] == (needed <= 85)
    assert min(needed, 85) <= entry["seconds"] <= min(1.07 * needed, 85)


class LoggingLane(QuittingLane):
    def tell(self, do, settings):
        self.answers = ({"n_iter": n, "mean": n, "seconds": n} for n in range(4, 400, 4))


@pytest.mark.parametrize("needed", [10, 20, 40, 60, 80, 85, 200])
@pytest.mark.parametrize("hope", [1, 1.05, 1.15])
def test_a_peer_is_not_held_to_a_hopeful_log(needed, hope):
    def excess(n_iter):
        return 0.99e-4 ** (n_iter / needed)

    heat = heats.Heat(LoggingLane(), excess, 1e-4, 85, math.inf)
    entry = heat.run(heats.by_log, lambda n_iter: excess(hope * n_iter), 4)
    assert entry["arrived"] == (needed <= 85)
    if entry["arrived"]:
        assert needed <= entry["seconds"] <= min(1.1 * needed + 1, 85)
    else:
        assert entry["seconds"] == 88  # The first line of the log past the limit.
