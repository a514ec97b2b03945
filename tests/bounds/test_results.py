"""What a result says, at the edges too, and whether its promise is kept."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from manyclass import InputError, bounds
from manyclass._bounds.catalogue import GAPS
from manyclass._bounds.result import rounded_up
from manyclass._bounds.union import radius_grid
from manyclass._losses import LOSSES
from manyclass.bounds import Ball, GaussianAverages, Loss, LossConstants, Sample

SAMPLE = Sample(10_000, 10, 20, row_limit=1)
MARGINS = np.random.default_rng(0).normal(2, 1, 10_000)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("norm", ["block", "schatten"])
@pytest.mark.parametrize("radius", [0, 1e-200, 1e6])
def test_extreme_sizes_give_no_overflow_or_nan(name, norm, radius):
    for p, length in [(1.0001, 1e3), (math.inf, 1e3), (1.0001, 0)]:
        sample = Sample(1e12, 1e7, 10**6, longest_row=length)
        loss, ball = Loss(name, "logistic", k=2), Ball(radius, p, norm, is_fitted=True)
        results = [bounds.kernel_margin_bound(0.5, sample, ball, margin=1, target=None)]
        for gap in GAPS:
            results.append(here := gap(sample, loss, ball))
            assert not here.applies or (here.value == 0) == (radius * length == 0)
            results.append(bounds.error_bound(gap, sample, loss, ball, 0.1, target=None))
        assert all(0 <= result.value < math.inf for result in results if result.applies)
        assert all(result.reason for result in results if not result.applies)
        assert np.isfinite(bounds.worst_case_complexity(sample, ball)).all()
        json.dumps([result.to_dict() for result in results], allow_nan=False)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_oracle_does_not_depend_on_the_slopes_scale(scale):
    slope, ball = np.array([[3.0, 0, 1], [4, 0, 2]]), Ball(2, 1.5)
    assert ball.oracle(scale * slope) == pytest.approx(ball.oracle(slope))


def test_a_vacuous_bound_says_so_and_its_rows_are_just_enough():
    given = Loss(), Ball(20), 0.1
    found = bounds.error_bound(bounds.block_gaussian_gap, SAMPLE, *given, target=0.3)
    assert found.is_vacuous
    assert "vacuous; below 0.3 at" in str(found)
    assert list(found.terms) == ["observed", "complexity", "confidence"]
    assert found.terms["observed"] == pytest.approx(0.1 / math.log(2))
    enough, short = (
        bounds.error_bound(bounds.block_gaussian_gap, SAMPLE._with_rows(n), *given).value
        for n in (found.rows_needed, int(0.998 * found.rows_needed))
    )
    assert enough < 0.3 <= short
    hopeless = bounds.error_bound(bounds.block_gaussian_gap, SAMPLE, *given, target=0.1)
    assert hopeless.rows_needed is None
    assert "never below 0.1" in str(hopeless)
    assert not bounds.risk_bound(bounds.block_gaussian_gap, SAMPLE, *given).is_vacuous


def test_a_risk_bound_is_equation_36_and_pays_for_what_was_read_from_the_data():
    gap, loss = bounds.split_gaussian_gap, Loss("crammer_singer")

    def by_hand(radius, limit, delta):
        confidence = 3 * (1 + math.sqrt(2) * radius * limit) * math.sqrt(math.log(2 / delta) / 2e4)
        return 0.2 + gap(SAMPLE, loss, Ball(radius)).value + confidence

    fitted = Ball(3.5, is_fitted=True)
    unlimited = replace(SAMPLE, row_limit=math.inf, longest_row=1.3)
    values = [
        bounds.risk_bound(gap, sample, loss, ball, 0.2).value
        for sample, ball in [(SAMPLE, Ball(3.5)), (SAMPLE, fitted), (unlimited, fitted)]
    ]
    paid = 0.05 * 2 / (3 * 9 * 10)
    expected = (
        by_hand(3.5, 1, 0.05),
        by_hand(4, 1, paid),
        by_hand(4, 2**0.5, paid * 2 / (3 * 3 * 4)),
    )
    assert values == pytest.approx(expected)


def test_the_monte_carlo_term_takes_its_share_of_delta():
    gap = partial(bounds.gaussian_gap, averages=GaussianAverages(300, 90, 10_000, 50, 0.01))
    found = bounds.risk_bound(gap, SAMPLE, Loss("crammer_singer", "ramp"), Ball(1), 0.0)
    assert found.terms["confidence"] == pytest.approx(3 * math.sqrt(math.log(2 / 0.04) / 2e4))
    with pytest.raises(InputError, match="Monte-Carlo term takes"):
        bounds.risk_bound(gap, SAMPLE, Loss(), Ball(1), 0.0, delta=0.01)


@pytest.mark.parametrize(
    ("result", "why"),
    [
        (lambda: bounds.block_gaussian_gap(SAMPLE, Loss(), Ball(1, 1, "schatten")), "block norms"),
        (lambda: bounds.schatten_gaussian_gap(SAMPLE, Loss(), Ball(1)), "Schatten norms"),
        (lambda: bounds.split_gaussian_gap(SAMPLE, Loss("weston_watkins"), Ball(1)), "split off"),
        (lambda: bounds.quadratic_gap(SAMPLE, Loss(), Ball(1)), "function of the margin"),
        (lambda: bounds.machine_gap(SAMPLE, Loss("scatter"), Ball(1, 3)), "p = 2 only"),
        (lambda: bounds.machine_gap(SAMPLE, Loss(), Ball(1), corollary=13), "Corollary 12"),
        (lambda: bounds.covering_number_bound(SAMPLE, Loss(), Ball(1), 1e-9), "above 4 L R"),
        (
            lambda: bounds.error_bound(GAPS[0], SAMPLE, Loss("scatter"), Ball(1), 0),
            "bound the error",
        ),
        (lambda: bounds.risk_bound(GAPS[1], SAMPLE, LossConstants(l2=1), Ball(1), 0), "supremum"),
        (lambda: bounds.scorer_margin_bound(MARGINS, 3, 0.01, margin=2), "at most 1"),
        (
            lambda: bounds.margin_bound(
                MARGINS, SAMPLE, Ball(1), gap=bounds.quadratic_gap, top_k=2
            ),
            "best rival",
        ),
    ],
)
def test_a_result_that_does_not_apply_says_why(result, why):
    found = result()
    assert (found.applies, found.value, found.is_vacuous) == (False, math.inf, False)
    assert why in found.reason
    assert "does not apply" in str(found)


def test_what_rests_on_an_unconfirmed_step_is_marked():
    assert bounds.covering_gap(SAMPLE, Loss(), Ball(1)).is_proven
    assert "unproven" in str(bounds.covering_gap(SAMPLE, Loss(), Ball(1), complexity=1e-3))
    assert not bounds.scorer_margin_bound(MARGINS, 3, 0.01, printed=True).is_proven
    theorem_2 = partial(bounds.kernel_margin_bound, MARGINS, SAMPLE, printed=True)
    assert theorem_2(Ball(1, 2)).is_proven
    assert not theorem_2(Ball(1, math.inf)).is_proven


def test_the_searches_find_the_best_margin():
    ball = Ball(1.7, is_fitted=True)
    for bound, widths in [
        (partial(bounds.margin_bound, MARGINS, SAMPLE, ball), np.geomspace(0.01, 50, 150)),
        (partial(bounds.kernel_margin_bound, MARGINS, SAMPLE, ball), np.geomspace(0.01, 50, 150)),
        (partial(bounds.scorer_margin_bound, MARGINS / 5, 3, 1e-3), np.linspace(0.01, 1, 150)),
    ]:
        best = bound()
        assert best.value <= min(bound(margin=m, target=None).value for m in widths) + 1e-9 < 1
        assert bound(margin=best.details["margin"]).value == pytest.approx(best.value)
    width = (best := bounds.margin_bound(MARGINS, SAMPLE, ball)).details["margin"]
    assert best.terms["observed"] == pytest.approx(np.clip(1 - MARGINS / width, 0, 1).mean())


@given(st.floats(1e-100, 1e100) | st.integers(-99, 99).map(lambda step: 2 ** (step / 4)))
def test_the_grid_rounds_up_by_less_than_a_step(norm):
    assert norm <= radius_grid(norm).radius <= norm * 2**0.25 * (1 + 1e-12)


def test_the_grid_spends_no_more_than_delta():
    spent = sum(radius_grid(2 ** ((j - 0.5) / 4), 0.05).delta for j in range(-999, 999))
    assert 0.0499 < spent < 0.05


@given(st.floats(0, 1e30))
def test_a_shown_value_is_never_below_the_true_one(value):
    assert value <= float(rounded_up(value).replace(",", "")) <= value * 1.011 + 1e-320


def test_bounds_hold_where_the_true_error_is_known_and_a_bare_training_error_does_not():
    """Rows are unit vectors with random labels, and the weights memorise them: the risk is near
    1/2 while no training row is an error, so all of the bound is its complexity."""
    rng, n, d = np.random.default_rng(4), 2000, 40_000
    for _ in range(3):
        truth, seen = rng.integers(0, 2, d), rng.integers(0, d, n)
        X, y = sparse.csr_matrix((np.ones(n), (np.arange(n), seen)), (n, d)), truth[seen]
        weights = np.zeros((d, 2))
        weights[seen] = np.eye(2)[y] - 0.5
        error = (bounds.row_margins(weights, truth) <= 0).mean()
        margins, sample = bounds.row_margins(X @ weights, y), bounds.summarise(X, 2)
        ball = Ball(np.linalg.norm(weights), is_fitted=True)
        assert (margins > 0).all()
        assert error > 0.9
        results = [bounds.margin_bound(margins, sample, ball, gap=g, target=None) for g in GAPS]
        results.append(bounds.kernel_margin_bound(margins, sample, ball))
        assert error <= min(result.value for result in results)


@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_summary_agrees_with_numpy_in_every_storage(shape, intercept):
    X = np.random.default_rng(5).exponential(size=shape)
    whole = np.c_[X, np.ones(len(X))] if intercept else X
    squares, top = (whole**2).sum(axis=1), np.linalg.norm(whole, 2) ** 2
    for rows, kernel in [
        (X, None),
        (sparse.coo_array(X), None),
        (X @ X.T, "precomputed"),
        (X, lambda a, b: a @ b.T),
    ]:
        found = bounds.summarise(rows, 3, intercept=intercept, kernel=kernel)
        assert found.sum_of_squares == pytest.approx(squares.sum())
        assert found.longest_row == pytest.approx(math.sqrt(squares.max()))
        assert top * (1 - 1e-12) <= found.top_eigenvalue <= top * 1.001
        assert found.is_spectrum_exact != sparse.issparse(rows)
        assert found.n_features == (whole.shape[1] if kernel is None else None)


def test_an_estimated_eigenvalue_is_never_too_small():
    rng = np.random.default_rng(6)
    for density in (0, 0.01, 0.3):
        X = sparse.csr_matrix(rng.normal(size=(80, 40)) * (rng.random((80, 40)) < density))
        assert bounds.summarise(X, 2).top_eigenvalue >= np.linalg.norm(X.toarray(), 2) ** 2
    X = rng.normal(size=(2500, 3))
    found = bounds.summarise(X, 2, kernel=lambda a, b: a @ b.T)
    assert 1 <= found.top_eigenvalue / np.linalg.norm(X, 2) ** 2 < 1.3
    assert not found.is_spectrum_exact


def test_a_billion_sparse_features_cost_nothing():
    X = sparse.csr_matrix(([3.0, 4.0], ([0, 1], [5, 10**9 - 1])), (2, 10**9))
    assert bounds.summarise(X, 2, intercept=True).sum_of_squares == 27


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Sample(0, 2, longest_row=1), "n_rows"),
        (lambda: Sample(5, 1, longest_row=1), "n_classes"),
        (lambda: Sample(5, 2), "Give sum_of_squares"),
        (lambda: Sample(5, 2, longest_row=math.nan), "longest_row"),
        (lambda: Sample(5, 2, longest_row=2, row_limit=1), "Raise row_limit"),
        (lambda: Sample(5, 2, eigenvalues=[1, -1]), "eigenvalues"),
        (lambda: Sample(5, 2, eigenvalues=[1, math.inf], longest_row=1), "eigenvalues"),
        (lambda: Ball(-1), "radius"),
        (lambda: Ball(1, 0.5), "p must"),
        (lambda: Ball(1, norm="trace"), "'block', 'schatten'"),
        (lambda: Ball(1, norm=object()), "value and dual"),
        (lambda: Loss("hinge"), "crammer_singer"),
        (lambda: Loss("top_k", k=10).constants(SAMPLE, Ball(1)), "k must be below"),
        (lambda: Loss("weston_watkins", "ramp", margin=1e10), "Scale the scores"),
        (lambda: Ball(1).oracle([[math.nan]]), "finite numbers"),
        (lambda: LossConstants(), "Lipschitz constant"),
        (lambda: bounds.summarise([[1, math.nan]], 2), "NaN"),
        (lambda: bounds.summarise([[1, 2], [0, 1]], 2, kernel="precomputed"), "symmetric"),
        (lambda: bounds.summarise([[0, 2], [2, 0]], 2, kernel="precomputed"), "negative eigen"),
        (lambda: bounds.row_margins([[1, 2]], [2]), "from 0 to 1"),
        (lambda: bounds.margin_bound([1.0, 2.0], SAMPLE, Ball(1)), "2 margins for 10,000"),
        (lambda: bounds.margin_bound(0.1, SAMPLE, Ball(1)), "needs the margin"),
        (lambda: bounds.margin_bound(MARGINS, SAMPLE, Ball(1), delta=1), "delta"),
        (lambda: bounds.scorer_margin_bound([math.nan], 2, 0.1), "NaN"),
        (lambda: bounds.block_gaussian_gap(SAMPLE, Loss(), Ball(1), exponent=3), "at most"),
        (
            lambda: bounds.risk_bound(
                bounds.rademacher_complexity_bound, SAMPLE, Loss(), Ball(1), 0
            ),
            "must bound a gap",
        ),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()
