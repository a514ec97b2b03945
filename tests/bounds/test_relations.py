"""The relations that the papers claim, and those that the derived forms must keep."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manyclass import bounds, complexity
from manyclass._bounds.catalogue import GAPS
from manyclass.bounds import Ball, IntervalConstruction, Loss, Sample

NAMES = ["logistic", "crammer_singer", "weston_watkins", "lee_lin_wahba", "scatter", "top_k"]
BASED = [
    Loss(name, base, k=2, margin=0.7)
    for name in NAMES
    for base in (["hinge"] if name in ("logistic", "top_k") else ["hinge", "logistic", "ramp"])
]
LOSSES = [*BASED, *(Loss(name, "squared_hinge") for name in NAMES[1:5])]
BALLS = [Ball(1.5, p, norm) for norm in ("block", "schatten") for p in (1, 1.5, 2, 4, math.inf)]


def ball_id(ball):
    return f"{ball.norm}-{ball.p}"


def all_signs(count):
    return np.array(list(itertools.product([-1.0, 1.0], repeat=count)))


def dual_norms(matrices, ball):
    """A NumPy twin, for a stack of matrices."""
    is_block = ball.norm == "block"
    sizes = np.linalg.norm(matrices, axis=-2) if is_block else np.linalg.svdvals(matrices)
    q = math.inf if ball.p == 1 else 1 if ball.p == math.inf else ball.p / (ball.p - 1)
    return np.linalg.norm(sizes, q, axis=-1)


def surface(ball, shape, count, seed=0):
    """Extreme points of the ball, many with whole classes at zero."""
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=(count, *shape)) * rng.exponential(size=(count, 1, shape[1])) ** 2
    return np.array([ball.oracle(slope) for slope in slopes])


@pytest.mark.parametrize("ball", BALLS, ids=ball_id)
def test_exact_complexities_of_tiny_classes_lie_under_every_gap(ball):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(7, 2)), rng.integers(0, 3, 7)
    sample = bounds.summarise(X, 3)
    scores = X @ surface(ball, (2, 3), 300)
    for loss in LOSSES:
        values = loss.values(scores.reshape(-1, 3), np.tile(y, len(scores))).reshape(-1, 7)
        exact = complexity.finite_class_complexity(values)
        assert exact.side == "exact"
        gaps = [gap(sample, loss, ball) for gap in GAPS]
        assert sum(gap.applies for gap in gaps) >= 7
        assert 0 < 2 * exact.value <= min(gap.value for gap in gaps)
        assert exact.value <= bounds.rademacher_complexity_bound(sample, loss, ball).value
        drawn = complexity.finite_class_complexity(values, kind="gaussian", draws=300)
        assert drawn.value <= bounds.gaussian_complexity_bound(sample, loss, ball).value


def test_the_split_gap_is_attained_so_no_smaller_constant_would_do():
    """On one row, the scatter loss is linear in the label's score."""
    X, ball = np.array([[0.3, 0.4]]), Ball(1.0)
    values = Loss("scatter").values((X @ surface(ball, (2, 2), 2000))[:, 0], [0] * 2000)
    exact = complexity.finite_class_complexity(values[:, None]).value
    gap = bounds.split_gaussian_gap(bounds.summarise(X, 2), Loss("scatter"), ball).value
    assert 0.99 * gap < 2 * exact <= gap


@pytest.mark.parametrize("ball", BALLS, ids=ball_id)
@pytest.mark.parametrize(("n", "c"), [(1, 2), (2, 2), (2, 3), (1, 5)])
def test_the_exact_worst_case_complexity_lies_inside_propositions_7_and_8(ball, n, c):
    X = np.random.default_rng(n + c).normal(size=(n, 2))
    points = np.einsum("ik,jl->ijkl", X, np.eye(c)).reshape(n * c, 2, c)
    chosen = points[list(itertools.combinations_with_replacement(range(n * c), n * c))]
    sums = np.einsum("si,mikl->mskl", all_signs(n * c), chosen)
    worst = ball.radius * dual_norms(sums, ball).mean(axis=1).max() / (n * c)
    lower, upper = bounds.worst_case_complexity(bounds.summarise(X, c), ball)
    assert lower * (1 - 1e-12) <= worst <= upper * (1 + 1e-12)


@pytest.mark.parametrize("ball", BALLS, ids=ball_id)
def test_the_closed_forms_lie_above_the_expected_dual_norms(ball):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(60, 12)), np.arange(60) % 20
    first = dual_norms(X.T @ rng.normal(size=(200, 60, 20)), ball).mean()
    second = dual_norms(X.T @ (rng.normal(size=(200, 60, 1)) * np.eye(20)[y]), ball).mean()
    closed = bounds.gaussian_gap(bounds.summarise(X, 20), Loss(), ball).details
    assert 0.995 * first <= closed["G1"] <= 1.7 * first
    assert 0.98 * second <= closed["G2"]


def slope(function, low, high):
    return math.log(function(high) / function(low)) / math.log(high / low)


@pytest.mark.parametrize("p", [1, 1.5, 2, 2.5, 4, math.inf])
def test_the_phase_change_at_p_2(p):
    def worst(c):
        return math.sqrt(c) * bounds.worst_case_complexity(Sample(99, c, longest_row=1), ball).upper

    def gap(c):
        found = bounds.norm_covering_gap(Sample(99, c, longest_row=1), Loss(), ball)
        return found.value / found.details["logarithms"]

    ball = Ball(1, p)
    for function in (worst, gap):
        assert slope(function, 10, 1000) == pytest.approx(max(0, 0.5 - 1 / p), abs=1e-12)


def test_the_measured_complexity_has_the_phase_change_too():
    X = np.ones((2048, 1))

    def measured(p):
        def at(c):
            options = {"kind": "rademacher", "scores": "own", "draws": 60, "n_jobs": 1}
            return complexity.ball_complexity(X, np.arange(2048) % c, Ball(1, p), **options).value

        return slope(at, 16, 256)

    assert measured(1) < 0
    assert [measured(2), measured(4), measured(math.inf)] == pytest.approx([0, 0.25, 0.5], abs=0.05)


TABLE_2 = {  # The power of c by vector contraction, Gaussian complexity and covering numbers.
    ("crammer_singer", "block", 2): (0.5, 0.5, 0),
    ("logistic", "block", 2): (0.5, 0.5, 0),
    ("weston_watkins", "block", 2): (1.5, 1, 1),
    ("lee_lin_wahba", "block", 2): (1, 1, 1),
    ("scatter", "block", 2): (0.5, 0, 0),
    ("top_k", "block", 2): (0.5, 0.5, 0),
    ("crammer_singer", "block", 1.5): (1 / 3, 1 / 3, 0),
    ("crammer_singer", "block", 4): (0.75, 0.75, 0.25),
    ("crammer_singer", "schatten", 1.5): (0.5, 0.5, 0),
    ("crammer_singer", "schatten", 4): (0.75, 0.75, 0.25),
}


@pytest.mark.parametrize(("name", "norm", "p"), TABLE_2)
def test_the_bounds_and_the_rates_grow_as_table_2_says(name, norm, p):
    loss, ball = Loss(name), Ball(1, p, norm)

    def sample(c):
        return Sample(10**6, c, longest_row=1)

    def covering(c):
        found = bounds.machine_gap(sample(c), loss, ball, "covering")
        return found.value / found.details["logarithms"]

    gaps = [
        lambda c: bounds.vector_contraction_gap(sample(c), loss, ball).value,
        lambda c: bounds.machine_gap(sample(c), loss, ball).value,
        covering,
    ]
    powers = TABLE_2[name, norm, p]
    assert [slope(gap, 10**8, 10**10) for gap in gaps] == pytest.approx(powers, abs=0.01)

    subject = name if p == 2 else {"block": "block norm", "schatten": "Schatten norm"}[norm]
    few, many = (
        [rate for rate in bounds.machine_rates(sample(c), p=p) if rate.subject == subject]
        for c in (100, 10**4)
    )
    growth = np.array([b.value / a.value for a, b in zip(few, many, strict=True)])
    growth[2] /= (10 / 8) ** 1.5
    assert np.log(growth) / math.log(100) == pytest.approx(powers, abs=1e-9)
    assert all("not a bound" in str(rate) for rate in few)


def test_top_k_loses_its_growth_when_k_follows_c():
    def gap(c):
        return bounds.machine_gap(Sample(99, c, longest_row=1), Loss("top_k", k=c // 10), Ball(1))

    assert gap(100).value == pytest.approx(gap(10**6).value)


def test_the_rates_of_the_second_paper():
    rates = bounds.margin_rates(100, 8, 0.5, vc_dimension=25, natarajan_dimension=30)
    expected = [12.8, 3.2, math.sqrt(0.32), 2.56, 1.6, math.log(8), None, 0.3]
    assert [rate.value for rate in rates] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "changes"), [([3, 2, 4], 1), ([5, 0, 4], 2), ([2, 2, 1, 3], 0), ([3, 3], 7)]
)
def test_theorem_3_holds_with_equality(counts, changes):
    construction = IntervalConstruction(counts, changes)
    scores, labels = construction.scores(), [len(counts)] * sum(counts)
    margins = complexity.finite_class_complexity(scores, labels).value
    classes = [complexity.finite_class_complexity(s).value for s in np.moveaxis(scores, 2, 0)]
    assert classes[-1] == 0
    assert margins == pytest.approx(sum(classes), rel=1e-12)
    assert construction.margin_complexity().value == pytest.approx(margins, rel=1e-12)
    assert [e.value for e in construction.class_complexities()] == pytest.approx(classes[:-1])
    printed = bounds.margin_complexity_bound(classes, printed=True)
    proven = bounds.margin_complexity_bound(classes)
    assert (printed.is_proven, proven.is_proven) == (False, True)
    assert (printed.value, proven.value) == pytest.approx((margins, 2 * margins))


def test_theorem_3_by_draws_agrees_with_the_exact_sum():
    construction = IntervalConstruction.draw(120, 4, 2)
    exact, drawn = construction.margin_complexity(), construction.margin_complexity(draws=2000)
    assert (exact.side, drawn.side, sum(construction.counts)) == ("exact", "unbiased", 120)
    assert abs(drawn.value - exact.value) < 4 * drawn.standard_error
    assert exact.value < drawn.upper


@pytest.mark.parametrize("ball", BALLS, ids=ball_id)
@pytest.mark.parametrize("c", [2, 4])
def test_kappa_bounds_the_exact_complexity_of_the_margins(ball, c):
    rng = np.random.default_rng(c)
    X, y = rng.normal(size=(8, 3)), np.arange(8) % c
    exact = complexity.finite_class_complexity(X @ surface(ball, (3, c), 300), y).value
    sample = bounds.summarise(X, c)
    kappa = bounds.kernel_margin_bound(0.0, sample, ball, margin=1).details["kappa"]
    assert exact <= kappa * ball.radius * np.linalg.norm(X) / 8


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_a_loss_keeps_to_its_constants(loss):
    rng, c = np.random.default_rng(3), 5
    for ball in (Ball(2, 1), Ball(2, 3), Ball(2, math.inf), Ball(2, 1, "schatten")):
        constants = loss.constants(Sample(1, c, row_limit=1), ball)
        scores = surface(ball, (1, c), 400)[:, 0]
        y = rng.integers(0, c, len(scores))
        values = loss.values(scores, y)
        assert 0 <= values.min() <= values.max() <= constants.supremum * (1 + 1e-12)
        moved = scores + 0.05 * (np.roll(scores, 1, axis=0) - scores)
        change, step = np.abs(loss.values(moved, y) - values) - 1e-12, moved - scores
        length, own = np.linalg.norm(step, axis=1), np.abs(step[np.arange(len(y)), y])
        assert (change <= constants.l2 * length).all()
        assert (change <= constants.pair[0] * length + constants.pair[1] * own).all()
        assert (change <= constants.l_inf * np.abs(step).max(axis=1)).all()


@pytest.mark.parametrize("loss", [*LOSSES, Loss("top_k", k=3)], ids=str)
@pytest.mark.parametrize("top_k", [1, 2, 3])
def test_no_error_costs_less_than_the_divisor(loss, top_k):
    scores = np.array(list(itertools.product([-40, -3, -1, 0, 1 / 3, 1, 2], repeat=4)))
    scores -= scores.mean(axis=1, keepdims=True)
    y = np.zeros(len(scores), int)
    cheapest = loss.values(scores, y)[bounds.row_margins(scores, y, top_k) <= 0].min()
    if (divisor := loss._error_divisor(4, top_k)) is None:
        assert cheapest < 1e-4
    else:
        assert cheapest >= divisor * (1 - 1e-12)


samples = st.builds(
    Sample,
    st.integers(1, 10**12),
    st.integers(3, 10**7),
    st.integers(1, 10**6),
    longest_row=st.floats(1e-3, 1e3),
)
exponents = st.floats(1, 50) | st.sampled_from([1, 1.0001, 2, math.inf])
balls = st.builds(Ball, st.floats(1e-3, 1e4), exponents, st.sampled_from(["block", "schatten"]))


@given(samples, st.sampled_from(LOSSES), balls)
def test_each_derived_form_is_at_most_the_one_that_it_tightens(sample, loss, ball):
    def value(gap, **options):
        return gap(sample, loss, ball, **options).value

    chains = [
        [value(bounds.tight_gaussian_gap), value(bounds.gaussian_gap)],
        [value(bounds.schatten_gaussian_gap), value(bounds.schatten_gaussian_gap, printed=True)],
        [value(bounds.chaining_gap), 2 * value(bounds.rademacher_complexity_bound)],
        [value(bounds.covering_gap), value(bounds.norm_covering_gap)],
        [value(bounds.norm_covering_gap), value(bounds.machine_gap, approach="covering")],
    ]
    if loss.name != "weston_watkins":
        chains.append([value(bounds.split_gaussian_gap), value(bounds.tight_gaussian_gap)])
    for lesser, greater in chains:
        assert lesser <= greater * (1 + 1e-7)


@given(st.integers(2, 10**7), exponents, st.floats(0, 5), st.floats(0.01, 5), st.integers(0, 99))
def test_the_searched_infima_beat_a_fine_grid(c, p, first, second, seed):
    eigenvalues = np.random.default_rng(seed).exponential(size=1 + seed) ** 3
    sample = Sample(1, c, len(eigenvalues), eigenvalues=eigenvalues)
    loss, root = bounds.LossConstants(pair=(first, second)), math.sqrt(eigenvalues.sum())
    top = min(200, math.inf if p == 1 else 1 if p == math.inf else p / (p - 1))

    s = np.geomspace(1, top, 3000)
    grid = np.sqrt(s) * (first * c ** (1 / s) + second * np.maximum(c ** (1 / s - 0.5), 1))
    found = bounds.block_gaussian_gap(sample, loss, Ball(1, p)).value
    assert 0.998 < found / (2 * math.sqrt(math.pi) * root * grid.min()) < 1 + 1e-7
    if p <= 2:
        s, largest = np.geomspace(2, top, 3000), eigenvalues.max()
        powers = ((eigenvalues / largest) ** (s[:, None] / 2)).sum(axis=1)
        sides = c ** (1 / s) * root, math.sqrt(c * largest) * powers ** (1 / s)
        for printed, size in ((True, sum(sides)), (False, np.maximum(*sides))):
            grid = (
                2**0.75 * math.pi / math.sqrt(math.e) * np.sqrt(s) * (first * size + second * root)
            )
            ball = Ball(1, p, "schatten")
            found = bounds.schatten_gaussian_gap(sample, loss, ball, printed=printed).value
            assert 0.998 < found / grid.min() < 1 + 1e-7
            estimated = replace(sample, eigenvalues=None)
            looser = bounds.schatten_gaussian_gap(estimated, loss, ball, printed=printed)
            assert looser.value >= found * (1 - 1e-7)
            assert "upper estimate" in looser.assumptions[0]
