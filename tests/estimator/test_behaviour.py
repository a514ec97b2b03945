import numpy as np
import pytest
from referees import blobs, letter, objective
from scipy import optimize, special
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from manyclass import InputError, LinearClassifier
from manyclass._prediction import ranking
from manyclass._prediction.metrics import label_ranks
from manyclass._selection.splits import validation_splits
from manyclass._selection.temperature import Scored, fit_temperature


@pytest.mark.parametrize("solver", ["dual", "quasi_newton"])
def test_a_tuned_model_is_the_optimum_at_its_C_with_tempered_probabilities(solver):
    X, y = letter(3000)
    tuned = LinearClassifier(solver=solver).fit(X, y)
    fixed = LinearClassifier(C=tuned.C_, tol=1e-9).fit(X, y)
    assert 0 <= objective(tuned, X, y) / fixed.objective_ - 1 + 1e-9 <= tuned.gap_ <= 1e-4
    assert (fixed.temperature_, fixed.path_) == (1, [])
    expected = special.softmax(tuned.decision_function(X) / tuned.temperature_, axis=1)
    np.testing.assert_allclose(tuned.predict_proba(X), expected, atol=1e-12)
    np.testing.assert_allclose(tuned.predict_log_proba(X), np.log(expected), atol=1e-9)


@pytest.mark.parametrize("noise", [0, 0.4])
def test_tuning_comes_close_to_the_best_C(noise):
    X, y = blobs(12_000, 150, 10, separation=0.25)
    rng = np.random.default_rng(0)
    noisy = np.where(rng.random(2000) < noise, rng.integers(10, size=2000), y[:2000])
    fits = [LinearClassifier(C=C).fit(X[:2000], noisy) for C in [None, *np.logspace(-4, 2, 7)]]
    tuned, *others = [fit.score(X[2000:], y[2000:]) for fit in fits]
    assert tuned > max(others) - 0.01


def test_the_temperature_repairs_the_probabilities_of_a_strongly_regularised_model():
    X, y = blobs(6000, 200, 5, separation=0.2)
    tuned = LinearClassifier().fit(X[:600], y[:600])
    plain = LinearClassifier(C=tuned.C_).fit(X[:600], y[:600])
    losses = [log_loss(y[600:], model.predict_proba(X[600:])) for model in (tuned, plain)]
    assert losses[0] < losses[1]


@pytest.mark.parametrize("scale", [1e-5, 1e5])
@pytest.mark.slow
def test_tuning_follows_the_scale_of_the_features(scale):
    X, y = letter(2000)
    assert LinearClassifier().fit(X * scale, y).score(X * scale, y) > 0.77


def test_one_huge_useless_column_does_not_end_the_path():
    X, y = letter(2000)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=len(y)) * 1e5])
    assert LinearClassifier().fit(X, y).score(X, y) > 0.77


@pytest.mark.parametrize("signal", [0.3, 3, 100])
def test_the_temperature_matches_a_scalar_minimiser(signal):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(5, size=200), rng.random(200)
    scores = rng.normal(size=(200, 5)) + signal * np.eye(5)[y]
    targets = np.eye(5)[y] * (1 - 1 / 202) + 1 / 202 / 5

    def loss(log_t):
        logs = special.log_softmax(scores / np.exp(log_t), axis=1)
        return -np.average((targets * logs).sum(axis=1), weights=weights)

    best = optimize.minimize_scalar(loss, bounds=(-9, 9))
    halves = [Scored(scores[at].copy(), y[at], weights[at]) for at in np.split(np.arange(200), 2)]
    temperature, value = fit_temperature(halves)
    assert temperature == pytest.approx(np.exp(best.x), rel=0.01)
    assert value == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_validation_splits_are_disjoint_and_leave_every_class_a_row(seed):
    rng = np.random.default_rng(seed)
    y = rng.zipf(1.5, rng.choice([12, 200, 3000])) % 50
    weights = 1.0 * (rng.random(len(y)) < 0.9)
    splits = validation_splits(y, weights, rng)
    assert np.bincount(np.concatenate(splits)).max() == 1
    for held_out in splits:
        kept = np.setdiff1d(np.flatnonzero(weights), held_out)
        assert weights[held_out].all()
        assert set(y[kept]) == set(y[weights > 0])
        assert (
            np.bincount(y[held_out], minlength=50) < np.bincount(y, minlength=50) / 10 + 1
        ).all()


@pytest.mark.parametrize("solver", ["dual", "quasi_newton"])
@pytest.mark.parametrize("form", [{"C": 1}, {"radius": 2, "p": 3}], ids=str)
def test_weights_count_as_repeated_rows(solver, form):
    X, y = blobs()
    counts = np.random.default_rng(0).integers(4, size=len(y))
    model = LinearClassifier(tol=1e-11, solver=solver, **form)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_
    np.testing.assert_allclose(model.fit(X, y, sample_weight=counts).coef_, repeated, atol=1e-4)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 2: 0.5}], ids=str)
def test_class_weights_are_scikit_learns(class_weight):
    X, y = blobs()
    y = y % 3
    by_rows = LinearClassifier(C=1).fit(X, y, sample_weight=compute_sample_weight(class_weight, y))
    by_class = LinearClassifier(C=1, class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(by_class.coef_, by_rows.coef_, atol=1e-9)


@pytest.mark.parametrize("solver", ["dual", "quasi_newton", "frank_wolfe"])
@pytest.mark.parametrize("form", [{"C": 0.01}, {"radius": 1, "p": 4}], ids=str)
def test_a_warm_start_saves_iterations_and_survives_other_data(solver, form):
    X, y = blobs(600, 20, 6, separation=0.4)
    model = LinearClassifier(solver=solver, warm_start=True, tol=1e-7, **form).fit(X, y)
    cold = model.n_iter_
    assert model.set_params(tol=1e-5).fit(X, y).n_iter_ <= cold / 3
    assert model.fit(-X, y).gap_ <= 1e-5
    assert model.fit(X[:, :5], y % 3).coef_.shape == (3, 5)


def test_a_seed_and_a_thread_count_fix_the_model():
    X, y = blobs(20_000, 120, 20, separation=0.3)
    first, second, other = (
        LinearClassifier(C=0.01, n_jobs=2, random_state=seed).fit(X, y).coef_ for seed in (5, 5, 6)
    )
    np.testing.assert_array_equal(first, second)
    assert (first != other).any()


def test_it_is_silent_unless_verbose(capsys):
    LinearClassifier().fit(*blobs())
    assert capsys.readouterr() == ("", "")
    LinearClassifier(verbose=1).fit(*blobs())
    assert "validation log loss" in capsys.readouterr().err


@pytest.mark.parametrize("k", [1, 5, 45, 99])
def test_top_k_is_a_stable_sort(k):
    scores = np.random.default_rng(0).integers(9, size=(30, 60)).astype(float)
    expected = [sorted(range(60), key=lambda j, row=row: -row[j])[:k] for row in scores]
    assert ranking.top_k(scores, k).tolist() == expected


def test_ties_go_to_the_earlier_class_and_never_flatter_a_bound():
    model = LinearClassifier(C=1, fit_intercept=False).fit(np.eye(3), ["c", "a", "b"])
    nothing = np.zeros((1, 3))
    assert model.predict(nothing).tolist() == ["a"]
    assert model.predict_top_k(nothing, 9).tolist() == [["a", "b", "c"]]
    assert label_ranks(np.zeros((3, 3)), np.arange(3), loses_ties=True).tolist() == [3, 3, 3]
    with pytest.raises(InputError, match="k must be"):
        model.predict_top_k(nothing, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probabilities_survive_huge_scores(dtype):
    model = LinearClassifier(C=1).fit(np.eye(3, dtype=dtype), [0, 1, 2])
    X = np.array([[1e3, 0, 0], [-1e30, 1e30, 0]], dtype)
    np.testing.assert_allclose(model.predict_proba(X), [[1, 0, 0], [0, 1, 0]], atol=1e-30)
    assert np.isfinite(model.predict_log_proba(X)).all()
