"""Monte-Carlo complexities and the AERC, against sums over all signs and closed forms."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse, special

from manyclass import InputError, bounds, complexity
from manyclass._bounds.catalogue import GAPS
from manyclass.bounds import Ball, Loss

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 3)), np.arange(40) % 4


class Entrywise:
    """The l_1 norm of all entries."""

    def value(self, weights):
        return np.abs(weights).sum()

    def dual(self, slope):
        return np.abs(slope).max()

    def oracle(self, slope):
        is_top = np.arange(slope.size).reshape(slope.shape) == np.abs(slope).argmax()
        return -np.sign(slope) * is_top


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("scores", ["all", "own"])
def test_the_gaussian_complexity_of_one_feature_is_a_chi_mean(storage, scores):
    rows = storage(np.full((40, 1), 2.0))
    found = complexity.ball_complexity(rows, Y, Ball(3), scores=scores, draws=400, n_jobs=1)
    chi = math.sqrt(2) * special.gamma(2.5) / special.gamma(2)
    true = 3 * 2 * math.sqrt(40 if scores == "all" else 10) * chi / 40
    assert abs(found.value - true) < 4 * found.standard_error
    assert true < found.upper < 1.25 * true


@pytest.mark.parametrize("norm", ["block", "schatten", Entrywise()], ids=["block", "s", "own"])
def test_the_upper_limit_keeps_its_confidence_and_the_mean_alone_does_not(norm):
    rows, y, ball = X[:3, :2], [0, 1, 1], Ball(1, 1, norm)
    signs = np.array(list(itertools.product([-1, 1], repeat=6))).reshape(-1, 3, 2)
    true = -np.mean([np.vdot(ball.oracle(rows.T @ s), rows.T @ s) for s in signs]) / 3
    options = {"kind": "rademacher", "draws": 10, "delta": 0.2, "n_jobs": 1}
    found = [
        complexity.ball_complexity(rows, y, ball, random_state=s, **options) for s in range(30)
    ]
    assert sum(estimate.upper < true for estimate in found) <= 6
    assert sum(estimate.value < true for estimate in found) > 6
    assert max(estimate.upper for estimate in found) < math.inf
    assert np.mean([estimate.value for estimate in found]) == pytest.approx(true, rel=0.06)


def test_a_linear_kernel_and_an_intercept_are_the_same_as_features():
    ball, whole = Ball(1, 1.5, "schatten"), np.c_[X, np.ones(40)]
    plain = complexity.ball_complexity(whole, Y, ball, draws=300)
    mapped = complexity.ball_complexity(
        X @ X.T, Y, ball, kernel="precomputed", intercept=True, draws=300
    )
    assert abs(plain.value - mapped.value) < 5 * plain.standard_error


def test_theorem_2_by_draws_works_for_a_norm_that_nothing_else_can_use():
    sample, ball = bounds.summarise(X, 4), Ball(1, norm=Entrywise())
    assert all("frobenius_ratio" in r or "norms only" in r for r in reasons(sample, ball))
    averages = complexity.gaussian_averages(X, Y, ball, draws=200)
    found = bounds.gaussian_gap(sample, Loss(), ball, averages)
    mean = 2 * math.sqrt(math.pi) * (averages.all_scores + averages.own_score) / 40
    assert found.value == pytest.approx(mean / (1 - math.sqrt(math.pi * math.log(200) / 200)))
    assert found.delta == 0.005
    few = complexity.gaussian_averages(X, Y, ball, draws=16)
    assert "17 draws or more" in bounds.gaussian_gap(sample, Loss(), ball, few).reason
    known = Ball(1, norm=Entrywise(), frobenius_ratio=1)
    assert bounds.chaining_gap(sample, Loss(), known).terms == (
        bounds.chaining_gap(sample, Loss(), Ball(1)).terms
    )


def reasons(sample, ball):
    return [gap(sample, Loss(), ball).reason for gap in GAPS]


def test_a_finite_class_has_its_known_complexities():
    cube = np.array(list(itertools.product([-1, 1], repeat=5)))
    assert complexity.finite_class_complexity(cube).value == pytest.approx(1)
    assert complexity.finite_class_complexity([[3, 1, 4]]).value == 0
    assert complexity.finite_class_complexity([[1] * 4, [-1] * 4]).value == pytest.approx(1.5 / 4)
    assert complexity.finite_class_complexity(cube[:, None, :]).value == pytest.approx(5)
    found = complexity.finite_class_complexity(cube, kind="gaussian")
    assert abs(found.value - math.sqrt(2 / math.pi)) < 4 * found.standard_error
    assert found.upper == pytest.approx(found.value + math.sqrt(2 * math.log(20) / 5000))
    assert complexity.finite_class_complexity(np.eye(100)).side == "unbiased"


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_the_aerc_finds_the_maximum_that_a_dense_search_finds(p):
    """One feature and two classes: the loss depends on w_0 - w_1 alone."""
    rows, y, ball = X[:9, :1], Y[:9] % 2, Ball(2, p)
    differences = np.linspace(-1, 1, 401) * 2 * 2 ** (1 - 1 / p)
    losses = np.logaddexp(0, differences[:, None] * (rows[:, 0] * (2 * y - 1)))
    exact = complexity.finite_class_complexity(losses).value
    found = complexity.aerc(rows, y, ball, draws=300, n_jobs=1)
    assert 0.85 * exact < found.value < exact + 3 * found.standard_error
    assert (found.side, found.upper) == ("below", math.inf)
    assert "not a bound" in str(found)


@pytest.mark.parametrize("name", ["logistic", "crammer_singer", "scatter", "weston_watkins"])
@pytest.mark.parametrize("ball", [Ball(5), Ball(5, 1.5, "schatten")], ids=["block", "schatten"])
def test_the_aerc_lies_under_every_gap(name, ball):
    found = complexity.aerc(X, Y, ball, loss=name, draws=6, max_iter=20, n_jobs=1)
    least = min(gap(bounds.summarise(X, 4), Loss(name), ball).value for gap in GAPS)
    assert 0.05 * least < 2 * found.value < least


def test_the_aerc_depends_on_neither_threads_nor_storage():
    options = {"draws": 4, "intercept": True, "max_iter": 8}
    one = complexity.aerc(X, Y, Ball(3, 3), n_jobs=1, **options)
    assert complexity.aerc(X, Y, Ball(3, 3), n_jobs=3, **options) == one
    stored = complexity.aerc(sparse.csr_matrix(X), Y, Ball(3, 3), **options)
    assert stored.values == pytest.approx(one.values, rel=1e-3)


def test_a_path_of_nested_balls_rises():
    balls = [Ball(0), *(Ball(4, p) for p in (1.33, 2, 4, math.inf))]
    values = [estimate.value for estimate in complexity.aerc_path(X, Y, balls, draws=5)]
    assert values[0] == pytest.approx(0, abs=1e-12)
    assert (np.diff(values) > 0).all()
    assert complexity.aerc(X, Y, Ball(4, norm=Entrywise()), draws=5).value < values[1]


def test_a_draw_that_is_cut_short_is_counted():
    found = complexity.aerc(X, Y, Ball(50), draws=3, max_iter=1, tol=0)
    assert found.details["cut_short"] == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: complexity.aerc(X, Y[1:], Ball(1)), "one label"),
        (lambda: complexity.aerc(X, Y, 10), "must be a Ball"),
        (lambda: complexity.aerc(X, Y, Ball(1), draws=0), "draws"),
        (lambda: complexity.aerc(X, Y, Ball(1), n_classes=3), "n_classes"),
        (lambda: complexity.aerc(X, Y, Ball(1, 3), loss="scatter"), "sum to zero"),
        (lambda: complexity.ball_complexity(X, Y, Ball(1), kind="normal"), "'gaussian'"),
        (lambda: complexity.ball_complexity(X, Y, Ball(1), random_state=-1), "random_state"),
        (lambda: complexity.finite_class_complexity([1, 2]), "functions x rows"),
        (lambda: complexity.finite_class_complexity([[1, 2]], [0, 1]), "Margins need"),
        (lambda: bounds.IntervalConstruction([0, 0], 1), "at least one row"),
        (lambda: bounds.IntervalConstruction([50] * 9, 3).scores(), "too many"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
