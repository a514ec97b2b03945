"""Norms of the coefficients, of linear and of kernel models."""

import warnings

import numpy as np
import pytest
from referees import EVERY_LOSS, blobs, conic_optimum, losses, name_of, objective
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier, NormSearch, bounds

L1 = {"norm": "coefficients", "p": 1}


def coefficients(model):
    return np.vstack([model.dual_coef_.T, model.intercept_])


def kernel_objective(model, X, y, weights):
    scores = rbf_kernel(X, model.landmarks_, model.gamma) @ model.dual_coef_.T + model.intercept_
    summed = weights @ losses(model, scores, y)
    size = np.linalg.norm(coefficients(model).ravel(), model.p)
    if model.radius is None:
        return size**2 / 2 + model.C * summed
    assert size <= model.radius * (1 + 1e-12)
    return summed / weights.sum()


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=name_of)
def test_the_conic_optimum_lies_within_a_kernel_models_gap(loss):
    seed = EVERY_LOSS.index(loss)
    X, y = blobs(20, 2, 4, seed=seed)
    weights = np.random.default_rng(seed).integers(4, size=len(y)) + 0.0
    strength = {"radius": 4.0} if seed % 2 else {"C": 2.0}
    model = KernelClassifier(gamma=0.7, **loss, **strength, norm="coefficients", tol=1e-3)
    model.set_params(p=[1, 1, 1.5, 1, 2][seed % 5], fit_intercept=seed % 3 > 0)
    optimum = conic_optimum(model, rbf_kernel(X, X[weights > 0], 0.7), y, weights)
    for max_iter in (3, 5000):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if max_iter == 3 else "error", ConvergenceWarning)
            model.set_params(max_iter=max_iter).fit(X, y, sample_weight=weights)
        assert model.objective_ == pytest.approx(kernel_objective(model, X, y, weights), rel=1e-9)
        assert optimum * (1 - 1e-6) <= model.objective_ <= optimum * (1 + model.gap_ + 1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_linear_model_drops_the_noise(form):
    X, y = blobs(90, 3, 3, separation=2)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(90, 20))])
    model = LinearClassifier(**L1, C=0.2).fit(form(X), y)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-11)
    assert model.objective_ <= conic_optimum(model, X, y) * (1 + model.gap_ + 1e-6)
    assert model.coef_[:, :3].any()
    assert not model.coef_[:, 3:].any()


@pytest.mark.parametrize("options", [{"n_components": 8}, {"memory": 2000}], ids=str)
def test_the_objective_on_sampled_landmarks_is_that_of_the_model(options):
    X, y = blobs(30, 2, 3)
    model = KernelClassifier(gamma=0.05, norm="coefficients", C=100, **options).fit(X, y)
    expected, m = kernel_objective(model, X, y, np.ones(30)), len(model.landmarks_)
    assert model.objective_ == pytest.approx(expected, rel=1e-12)
    assert 8 * m * (30 + m) <= model.memory


def test_a_large_C_on_separable_rows_does_not_ring():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = KernelClassifier(gamma=0.7, **L1, C=1000, tol=1e-2, n_jobs=1)
    assert model.fit(X, np.digitize(np.hypot(*X.T), [0.9, 1.5])).n_iter_ < 1500


def test_rows_that_others_span_are_still_landmarks():
    X, y = blobs(20, 2, 3)
    model = KernelClassifier(kernel="linear", **L1, C=1).fit(X, y)
    assert model.objective_ <= conic_optimum(model, X @ X.T, y) * (1 + model.gap_ + 1e-6)
    same = KernelClassifier(kernel="precomputed", **L1, C=1).fit(X @ X.T, y)
    np.testing.assert_allclose(same.decision_function(X @ X.T), model.decision_function(X), 0, 0.02)


@pytest.mark.parametrize(
    "options", [{"C": 3}, {"C": 3, "n_components": 30}, {}, {"kernel": "auto", "C": 3}], ids=str
)
def test_few_landmarks_stay_and_are_saved(options, tmp_path):
    X = np.random.default_rng(0).normal(size=(160, 2))
    y = np.digitize(np.hypot(*X.T) + np.random.default_rng(1).normal(0, 0.3, 160), [1.2])
    model = KernelClassifier(gamma=0.7, **L1, **options, tol=1e-2, warm_start=True, n_jobs=1)
    for _ in range(1 + (options == {"C": 3})):
        model.fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:])
    assert len(model.landmarks_) < 30
    assert model.dual_coef_.any(axis=0).all()
    assert model.score(X[80:], y[80:]) > 0.6
    manyclass.save(model, tmp_path / "model")
    loaded = manyclass.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert (loaded.norm, loaded.gap_) == ("coefficients", model.gap_)


@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_the_bounds_measure_the_weights_which_the_coefficients_limit(p):
    X, y = blobs(40, 2, 3)
    model = KernelClassifier(kernel="poly", degree=2, gamma=0.3, norm="coefficients", p=p)
    model.set_params(radius=2, tol=1e-2).fit(X, y)
    gram = np.pad(polynomial_kernel(model.landmarks_, degree=2, gamma=0.3), (0, 1))
    gram[-1, -1], A = 1, coefficients(model)
    lengths = np.sqrt(np.einsum("mj,mk,kj->j", A, gram, A))
    ball = bounds.bound_table(model, X, y, draws=0).ball
    assert (ball.norm, ball.p) == ("block", p)
    assert ball.radius == pytest.approx(np.linalg.norm(lengths, p))
    factor = gram.max() ** (1 / p - 0.5) * np.linalg.eigvalsh(gram)[-1] ** (1 - 1 / p)
    assert ball.radius <= 2 * factor
    with pytest.raises(InputError, match="depend on the training rows"):
        bounds.bound_table(model, X, y, norm="coefficients")


def test_the_margin_certificate_is_that_of_the_same_function():
    X, y = blobs(60, 2, 3, separation=3)
    model = KernelClassifier(gamma=0.5, **L1, radius=5, tol=1e-2).fit(X, y)
    found = manyclass.certify(model, X, y, method="margin")
    A, gram = model.dual_coef_, rbf_kernel(model.landmarks_, gamma=0.5)
    norm = np.sqrt(np.trace(A @ gram @ A.T) + model.intercept_ @ model.intercept_)
    assert found.terms["radius"] == pytest.approx(norm)


@pytest.mark.parametrize("c", [2, 26, 10**6])
def test_the_closed_form_of_the_bound(c):
    sample = bounds.Sample(10**6, c, row_limit=2**0.5, is_kernel=True)
    gap = bounds.split_gaussian_gap(sample, bounds.Loss("logistic"), bounds.Ball(7, p=1))
    form = 2 * 7 * 2**0.5 * (1 + (np.pi / 2) ** 0.5 * (1 + (2 * np.log(c)) ** 0.5)) / 1000
    assert 0.7 * form < gap.value <= form * (1 + 1e-12)


def test_what_is_refused():
    X, y = blobs(30, 4, 3)
    for model, message in [
        (LinearClassifier(norm="coefficients", p="inf"), "from 1 to 2"),
        (NormSearch(LinearClassifier(norm="coefficients")), "from 1 to 2"),
        (LinearClassifier(**L1, max_features=2), "max_features"),
        (KernelClassifier(kernel=lambda a, b: np.cos(a @ b.T), **L1, C=1), "semi-definite"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(X, y)
    with pytest.raises(InputError, match="too few landmarks"):
        manyclass.update(KernelClassifier(**L1, C=1, tol=0.1).fit(X, y), X + 1, y=y)
