"""Each step of each proof against an independent statement of it. A loose bound would pass a
simulation even with a wrong constant."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import blobs, weights_of, with_constant
from scipy import integrate, optimize, sparse, special, stats

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier
from manyclass._certificates.splits import split_rows
from manyclass._certificates.tails import binomial_upper, compression_upper, kl_upper
from manyclass._certify import anchored, noise
from manyclass._certify.data_free import near_misses
from manyclass._certify.linear import LinearRows


def beta_upper(errors, rows, delta):
    return stats.beta.ppf(1 - delta, errors + 1, rows - errors)


def test_known_values():
    assert compression_upper(50, 1000, 0.05) == pytest.approx(0.073232, abs=5e-7)
    assert kl_upper(0.1, 0.05) == pytest.approx(0.220079, abs=5e-7)
    assert kl_upper(0, 0.3) == pytest.approx(-math.expm1(-0.3))
    assert compression_upper(9, 9, 0.05) == compression_upper(0, 0, 0.05) == kl_upper(1, 0.1) == 1


@given(st.integers(2, 400), st.floats(0, 0.9), st.sampled_from([1e-6, 0.05, 0.5]))
def test_the_compression_bound_is_the_root_of_campi_and_garattis_sum(rows, share, delta):
    picked = int(rows * share)

    def log_sum(rate):
        m = np.arange(picked, rows)
        ratios = np.log(special.comb(m, picked) / special.comb(rows, picked))
        return math.log(delta / rows) + special.logsumexp(ratios - (rows - m) * math.log1p(-rate))

    upper = compression_upper(picked, rows, delta)
    assert log_sum(min(upper, 1 - 1e-16)) >= 0 > log_sum(upper * (1 - 1e-6))


@pytest.mark.parametrize(("width", "error"), [(0.01, 0.1), (0.05, 0), (0.02, 0.5), (0.3, 0.2)])
def test_the_planner_gives_the_fewest_rows(width, error):
    rows = manyclass.rows_needed(width, error)
    widths = [beta_upper(error * m, m, 0.05) - error for m in (rows, rows - 1)]
    assert widths[0] <= width < widths[1]
    assert rows <= manyclass.rows_needed(width)
    with pytest.raises(InputError, match="between 0 and 1"):
        manyclass.rows_needed(2)


@pytest.mark.parametrize("width", [0.96, 0.5, 0.05, 0.01, 0.002, 0.001])
def test_the_planner_without_a_rate_holds_at_every_count_of_errors(width):
    rows = manyclass.rows_needed(width)
    errors = np.arange(rows) if rows < 5000 else np.arange(rows // 2 - 2000, rows // 2)
    widest = (stats.beta.isf(0.05, errors + 1, rows - errors) - errors / rows).max()
    assert width * (1 - 1 / rows) <= widest <= width


@pytest.mark.parametrize("level", anchored._LEVELS)
def test_every_hinge_reaches_its_level_on_a_margin_of_zero(level):
    for slope, corner in zip(
        anchored._SLOPES[::5], anchored.hinge_corners(level)[::5], strict=True
    ):
        mean = integrate.quad(
            lambda z, b=slope, c=corner: -math.expm1(b * (z - c)) * math.exp(-z * z / 2),
            -12,
            min(corner, 12),
        )[0] / math.sqrt(2 * math.pi)
        assert level - 1e-9 <= mean <= level + 1e-6


@pytest.mark.parametrize("form", ["dense", "sparse", "diagonal"])
def test_the_noisy_margins_and_the_divergence_match_plain_algebra(form, monkeypatch):
    rng = np.random.default_rng(0)
    (X, y), reference = blobs(60, 3, 3), rng.normal(size=(4, 3))
    weights = 2 * reference + rng.normal(size=(4, 1)) + 0.3 * rng.normal(size=(4, 3))
    monkeypatch.setattr(noise, "_ROWS_PER_FEATURE", 10**6)
    monkeypatch.setattr(noise, "_MOST_FEATURES", 0 if form == "diagonal" else 9)
    given = X if form == "dense" else sparse.csr_matrix(X)
    found = noise.noisy_margins(
        LinearRows(given[40:], y[40:], weights), given[:40], reference, 2, 0.5
    )

    known, scored = with_constant(X[:40]), with_constant(X[40:])
    probabilities = special.softmax(known @ reference / 2, axis=1)
    blocks = [(known.T * p * (1 - p)) @ known + 0.5 * np.eye(4) for p in probabilities.T]
    blocks = [np.diag(np.diag(A)) for A in blocks] if form == "diagonal" else blocks

    def distance(v):
        changes = v[0] * weights - v[1:, None] - reference
        return sum(change @ A @ change for change, A in zip(changes.T, blocks, strict=True))

    best = optimize.minimize(distance, np.zeros(5))
    assert found.squared_distance == pytest.approx(best.fun, rel=2e-3)
    for row, (x, label) in enumerate(zip(scored, y[40:], strict=True)):
        variances, others = np.array([x @ np.linalg.solve(A, x) for A in blocks]), y[:3] != label
        spreads = np.sqrt(variances[label] + variances[others])
        for margins, W in ((found.before, reference), (found.after, best.x[0] * weights)):
            expected = ((x @ W)[label] - (x @ W)[others]) / spreads
            np.testing.assert_allclose(margins[row], expected, rtol=2e-3)


def test_a_rows_mean_loss_is_that_of_sampled_noise_and_a_wrong_row_reaches_the_level():
    before = np.array([[2.0, 5.0], [3.0, 3.5], [0.1, 4.0]])
    after = np.array([[0.0, 6.0], [3.0, -0.5], [0.0, 4.0]])
    places = np.searchsorted(anchored._SLOPES, anchored._SLOPE_PER_MARGIN * before)
    noisy = after + np.random.default_rng(0).normal(size=(200_000, 3, 2))
    hinges = anchored._SLOPES[places] * (anchored.hinge_corners(0.35)[places] - noisy).clip(min=0)
    losses = hinges.sum(axis=2)
    losses[:, 2] = -math.log(0.65)
    found = anchored.row_losses(before, after, 0.35)
    np.testing.assert_allclose(found, losses.mean(axis=0), rtol=0.01)
    assert (np.mean(1 - np.exp(-losses), axis=0) > 0.347).all()


def test_near_misses_are_no_rarer_than_under_sampled_noise():
    rng = np.random.default_rng(0)
    leads, draws = rng.normal(1, 1, (20, 3)), rng.normal(size=(50_000, 1, 4))
    noisy = leads + (draws[..., :1] - draws[..., 1:]) / math.sqrt(2)
    assert (near_misses(leads, 0.5) >= (noisy <= 0.5).any(axis=2).mean(axis=0) - 0.005).all()
    assert (near_misses(leads, 0.5)[leads.min(axis=1) <= 0] >= special.ndtr(0.5)).all()


@pytest.fixture(scope="module")
def fitted():
    X, y = blobs(2400, 3, 3, separation=3)
    return LinearClassifier(C=1).fit(X[:2000], y[:2000]), X[:2000], y[:2000], X[2000:]


def test_transfer_adds_two_binomial_bounds(fitted):
    model, X, y, fresh = fitted
    found = manyclass.certify(model, X, y, method="transfer", unlabelled=fresh)
    kept, held_out = split_rows(y, 0, size=0.1)
    reference = LinearClassifier(C=1).fit(X[kept], y[kept])
    errors = np.sum(reference.predict(X[held_out]) != y[held_out])
    differences = np.sum(reference.predict(fresh) != model.predict(fresh))
    first, second = found.delta_spent.values()
    assert first + second == pytest.approx(0.05)
    expected = beta_upper(errors, 200, first) + beta_upper(differences, 400, second)
    assert found.upper == pytest.approx(expected)


def test_the_anchored_bound_follows_from_its_terms(fitted):
    found = manyclass.certify(*fitted[:3], method="pac_bayes")
    terms, (first, second) = found.terms, found.delta_spent.values()
    price = math.log(2 * 30 * 4 / (0.9 * second))
    rate = terms["loss"] + (terms["kl"] + price) / (found.rows - found.errors)
    right = 1 - beta_upper(found.errors, found.rows, first)
    assert found.upper == pytest.approx(1 - right * (1 - (1 - math.exp(-rate)) / terms["level"]))
    assert first + second == pytest.approx(0.05)


def test_the_data_free_and_margin_bounds_follow_from_the_weights(fitted):
    model, X, y, _ = fitted
    W, rows = weights_of(model) - weights_of(model).mean(axis=1, keepdims=True), with_constant(X)
    scores = rows @ W
    leads = (scores[np.arange(2000), y][:, None] - scores)[y[:, None] != [0, 1, 2]].reshape(-1, 2)

    found = manyclass.certify(model, X, y, method="pac_bayes_data_free")
    a, gamma, b = found.terms["scale"], found.terms["gamma"], 1.05 ** np.arange(200)
    spreads = math.sqrt(2) * np.linalg.norm(rows, axis=1, keepdims=True)
    loss = np.mean(1 - special.ndtr(a * leads / spreads - gamma).prod(axis=1))
    kl = np.min(a * a * np.sum(W * W) / b + 8 * (1 / b - 1 + np.log(b))) / 2
    budget = (kl + math.log(2 * math.sqrt(2000) * 2600 / 0.05)) / 2000
    assert found.upper == pytest.approx(kl_upper(loss, budget) / special.ndtr(gamma))

    found = manyclass.certify(model, X, y, method="margin")
    width = found.terms["margin"]
    step = math.ceil(4 * math.log2(np.linalg.norm(W) / width))
    share = 2 * 0.05 / (3 * (abs(step) + 1) * (abs(step) + 2))
    gap = 2 * 2 ** (step / 4) * np.linalg.norm(rows) * (math.sqrt(3 * math.pi / 2) + 1) / 2000
    ramp = np.clip(1 - leads.min(axis=1) / width, 0, 1).mean()
    assert found.upper == pytest.approx(ramp + gap + 3 * math.sqrt(math.log(2 / share) / 4000))
    assert found.upper < 1


def test_unpicked_rows_have_no_effect_and_the_picks_give_the_bound():
    X, y = blobs(600, 8, 4, separation=0.7)
    model = CertifiedClassifier(LinearClassifier(), "pick_to_learn", random_state=0).fit(X, y)
    found, offered = model.certificate_, split_rows(y, 0).held_out
    first, later = found.terms["first_picks"], found.terms["later_picks"]
    right = (1 - binomial_upper(first, 120, 0.0375)) * (
        1 - compression_upper(later, 120 - first, 0.0125)
    )
    assert found.upper == pytest.approx(1 - right)
    assert later > 0
    assert np.sum(model.predict(X[offered]) != y[offered]) <= found.errors
    assert model.estimator_.get_params() == LinearClassifier().get_params()

    # Rows that are right by far were never picked. Others like them give the very same model.
    sure = offered[model.predict_proba(X[offered])[np.arange(120), y[offered]] > 0.9]
    X[sure], y[sure] = X[sure[0]], y[sure[0]]
    with pytest.warns(UserWarning, match="duplicates"):
        again = CertifiedClassifier(LinearClassifier(), "pick_to_learn", random_state=0).fit(X, y)
    assert len(sure) > 5
    np.testing.assert_array_equal(again.estimator_.coef_, model.estimator_.coef_)
