"""Hinges on columns of very different sizes, and at a large C. A fit that falls short warns."""

from fractions import Fraction

import numpy as np
import pytest
from partitions import sharded
from referees import blobs, conic_optimum, letter, name_of, objective
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import normalize

from manyclass import LinearClassifier
from manyclass._core.first_release import fitting_as_first_release
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses import LOSSES
from manyclass._losses.crammer_singer import CrammerSinger
from manyclass._losses.scalar import BASES
from manyclass._norms.block import BlockNorm
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Penalty
from manyclass._solvers.base import Start
from manyclass._solvers.driver import solve
from manyclass._solvers.dual.method import DualAscent
from manyclass._solvers.dual.run import Run


def with_incomes(X, mean=5e4):
    incomes = mean * np.random.default_rng(0).lognormal(0, 0.5, (len(X), 1))
    return np.hstack([X, incomes.astype(X.dtype)])


def hinge(**options):
    return LinearClassifier(**{"loss": "crammer_singer", "random_state": 0} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 1},
        {"C": 30, "loss": "weston_watkins"},
        {"C": 1, "loss": "top_k", "k": 2},
        {"C": 1, "loss": "lee_lin_wahba"},
        {"C": 1, "p": 4},
        {"radius": 2},
    ],
    ids=name_of,
)
def test_a_polished_bound_is_below_the_conic_optimum(options, monkeypatch):
    X, y = blobs(80, 4, 4)
    X, bounds, polish = with_incomes(X, 2e3), [], Run._polish
    monkeypatch.setattr(Run, "_polish", lambda *a: bounds.append(polish(*a)) or bounds[-1])
    model = hinge(tol=1e-2, max_iter=300, **options).fit(X, y)
    optimum = conic_optimum(model, X, y)
    assert max(bounds) * options.get("C", 1 / len(y)) <= optimum * (1 + 1e-6)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-10)
    assert -1e-6 <= model.objective_ / optimum - 1 <= model.gap_ + 1e-6


@pytest.mark.parametrize(
    ("load", "C"), [(load_breast_cancer, 1), (load_breast_cancer, 1e3), (load_wine, 1)]
)
def test_unscaled_measurements_take_few_epochs(load, C):
    assert hinge(C=C, max_iter=100).fit(*load(return_X_y=True)).gap_ <= 1e-4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("C", [1, 100])
def test_a_column_of_incomes_at_most_doubles_the_epochs(C, dtype):
    X, y = letter(3000)
    X = normalize(X - X.mean(axis=0)).astype(dtype)
    plain = hinge(C=C, tol=1e-3).fit(X, y)
    assert hinge(C=C, tol=1e-3, max_iter=2 * plain.n_iter_).fit(with_incomes(X), y).gap_ <= 1e-3


@pytest.mark.parametrize(
    "name", ["crammer_singer", "weston_watkins", "lee_lin_wahba", "scatter", "top_k"]
)
def test_rounding_hides_no_loss_at_a_kink(name):
    x = 3.0 if name in ("lee_lin_wahba", "scatter") else 1.5  # The margin is 3 * (1 / 3) < 1.
    rows = Rows(np.array([[x], [-x]]), intercept=False)
    data = Dataset(rows, np.arange(2, dtype=np.int32), np.ones(2), 2)
    problem = Problem(data, LOSSES[name](BASES["hinge"], 1), BlockNorm(2), Penalty(1e20))
    weights = np.array([[1, -1], [0, 0]]) / 3
    for point in problem.tangent(weights)[0], problem.point(weights):
        w = Fraction(point.weights[0, 0])
        assert 2 * max(1 - 3 * w, 0) + w * w / 10**20 <= point.upper
    assert point.upper == pytest.approx(1e-20 / 9, rel=1e-12, abs=0)


@pytest.mark.parametrize("seed", [2, 4])
def test_a_hard_margin_has_a_true_gap(seed):
    X, y = blobs(30, 4, 3, separation=6, seed=seed)
    model = hinge(C=1e16, fit_intercept=False, max_iter=1000).fit(X, y)
    exact = np.vectorize(Fraction, otypes=[object])
    scores = exact(X) @ exact(model.coef_.T)
    margins = scores[np.arange(30), y, None] - scores
    assert margins[np.arange(3) != y[:, None]].min() >= 1
    assert model.gap_ <= 1e-4


def test_shards_polish_too():
    X, y = blobs(300, 4, 4)
    data = sharded(X := with_incomes(X), y, 4, 2)
    problem = Problem(data, CrammerSinger(BASES["hinge"]), BlockNorm(2), Penalty(1.0))
    rng = np.random.default_rng(0)
    solution = solve(problem, DualAscent(), Start(), tol=1e-2, max_iter=150, rng=rng)
    assert solution.gap <= 1e-2
    assert solution.lower <= hinge(C=1).fit(X, y).objective_


def test_a_few_contradictory_rows_do_not_hold_up_a_hard_margin():
    X = normalize(sparse.random(600, 3000, density=0.01, random_state=0, format="csr"))
    y = np.arange(600) % 12
    X, y = sparse.vstack([X, X[:6]], "csr"), np.r_[y, y[1:7]]
    assert hinge(C=1e3, max_iter=80).fit(X, y).gap_ <= 1e-4


def test_a_fit_as_the_first_release_neither_rotates_more_nor_polishes(monkeypatch):
    monkeypatch.delattr(Run, "_polish")
    X, y = load_breast_cancer(return_X_y=True)
    with fitting_as_first_release():
        assert hinge(C=1).fit(X, y).n_iter_ > 100
