"""A fit that does not converge warns, and warnings are errors here."""

import numpy as np
import pytest
from referees import blobs, block_norm, letter, objective, weights_of
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from manyclass import LinearClassifier
from manyclass._solvers import auto

fast_solvers = pytest.mark.parametrize("solver", ["dual", "quasi_newton"])


def near_separable_text(seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(600) % 12
    topics = rng.dirichlet(np.full(900, 0.05), size=12)
    X = normalize(sparse.csr_matrix(np.array([rng.multinomial(12, topics[k]) for k in y]) * 1.0))
    return sparse.vstack([X, X[:6]]).tocsr(), np.r_[y, y[1:7]]  # Six rows contradict others.


@pytest.mark.parametrize("seed", range(60))
def test_auto_converges_on_awkward_random_problems(seed):
    rng = np.random.default_rng(seed)
    n, d = int(rng.choice([8, 40, 300])), int(rng.choice([1, 3, 10, 70]))
    X, y = blobs(n, d, min(int(rng.choice([2, 3, 20])), n // 2), seed=seed, separation=seed % 4)
    X = [X, X + 30, X * 1e-4, X * 1e3, X * 10 ** rng.uniform(-2, 3, d), X[np.arange(n) // 2]][
        seed % 6
    ]
    model = LinearClassifier(p=rng.choice([1, 1.01, 1.33, 2, 4, 50, np.inf]), max_iter=2000)
    model.set_params(**{str(rng.choice(["C", "radius"])): 10 ** rng.uniform(-2, 2)})
    weights = rng.exponential(size=n) ** 2
    model.fit(X, y, sample_weight=weights)
    assert model.gap_ <= 1e-4
    assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-8, abs=1e-15)


@fast_solvers
def test_a_slack_ball_is_certified(solver):
    X, y = letter(2000)
    model = LinearClassifier(radius=3162, solver=solver).fit(X, y)
    assert block_norm(weights_of(model), 2) < 1000
    assert model.gap_ <= 1e-4


@pytest.mark.parametrize(
    "options", [{"radius": 300}, {"radius": 3162, "p": 1}, {"C": 1e4}], ids=str
)
def test_near_separable_text_converges(options):
    model = LinearClassifier(solver="dual", max_iter=2000, **options).fit(*near_separable_text())
    assert model.gap_ <= 1e-4


@fast_solvers
def test_separable_rows_in_a_large_ball_stop_at_a_loss_of_next_to_nothing(solver):
    X, y = blobs(30, 20, 3, separation=3)
    assert LinearClassifier(radius=1e4, solver=solver).fit(X, y).objective_ <= 1e-12


@fast_solvers
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_p_1_drives_whole_classes_to_zero(solver, storage):
    X, y = letter(3000)
    model = LinearClassifier(radius=5, p=1, solver=solver, max_iter=300).fit(storage(X), y)
    assert model.gap_ <= 1e-4
    assert 5 < np.count_nonzero(~model.coef_.any(axis=1)) < 25


def test_p_1_converges_on_sparse_text():
    model = LinearClassifier(radius=20, p=1, solver="dual", max_iter=300)
    assert model.fit(*near_separable_text()).gap_ <= 1e-4


def test_many_features_use_the_diagonal_preconditioner():
    X, y = near_separable_text()
    X = sparse.hstack([X, X[:, ::-1]]).tocsr()
    fits = [LinearClassifier(C=5, p=3, solver=s).fit(X, y) for s in ("dual", "quasi_newton")]
    assert fits[0].objective_ == pytest.approx(fits[1].objective_, rel=1e-4)


def test_auto_hands_a_slow_dual_fit_over(monkeypatch):
    monkeypatch.setattr(auto, "_epochs_before_handover", lambda problem: 3)
    model = LinearClassifier(C=10).fit(*blobs(2000, 50, 5))
    assert (model.solver_, model.gap_ <= 1e-4) == ("quasi_newton", True)


@pytest.mark.parametrize("solver", ["auto", "dual", "quasi_newton", "frank_wolfe"])
@pytest.mark.slow
def test_an_unreachable_tolerance_ends_in_a_warning(solver):
    with pytest.warns(ConvergenceWarning, match="no further"):
        model = LinearClassifier(C=0.1, tol=0, solver=solver).fit(*blobs())
    assert 0 < model.gap_ < 1e-10


@pytest.mark.parametrize("solver", ["auto", "dual", "frank_wolfe"])
@pytest.mark.parametrize("options", [{}, {"C": 1}, {"radius": 1, "p": 1}], ids=str)
def test_features_that_are_all_zero(solver, options):
    model = LinearClassifier(fit_intercept=False, solver=solver, **options)
    assert not model.fit(np.zeros((6, 2)), [0, 1, 2] * 2).coef_.any()


@pytest.mark.parametrize("p", [1.33, 4, np.inf])
def test_a_tight_ball_on_wide_sparse_rows_costs_about_the_epochs_of_p_2(p):
    """There the norm's curvature is far above the loss's, so an epoch must feel it."""
    rng = np.random.default_rng(0)
    X = sparse.random(1500, 5000, density=0.004, random_state=0, format="csr") / 3
    y = (X @ rng.normal(size=(5000, 12))).argmax(axis=1)
    plain = LinearClassifier(radius=30, solver="dual").fit(X, y)
    model = LinearClassifier(radius=30 * 12 ** (1 / p - 0.5), p=p, solver="dual").fit(X, y)
    assert model.n_iter_ <= 2 * plain.n_iter_
