import warnings

import numpy as np
import pytest
from referees import blobs, conic_optimum, objective, weights_of, with_constant
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from manyclass import LinearClassifier


@pytest.mark.parametrize("seed", range(30))
def test_the_conic_optimum_lies_within_the_gap_wherever_a_fit_stops(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(40, 4, int(rng.integers(2, 6)), seed=seed, density=0.8)
    X = X.astype(rng.choice(["float32", "float64"]))
    weights = rng.integers(4, size=len(y)) + 0.0 if seed % 2 else None
    model = LinearClassifier(
        p=[1, 1.5, 2, 4, np.inf][seed % 5], fit_intercept=seed % 3 > 0, tol=1e-6
    )
    model.set_params(**{str(rng.choice(["C", "radius"])): 10 ** rng.uniform(-1, 0.7)})
    optimum = conic_optimum(model, X, y, weights)
    stops = [("dual", 999), ("quasi_newton", 999), ("dual", 2), ("quasi_newton", 1)]
    for solver, max_iter in [*stops, ("frank_wolfe", 9)]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if max_iter < 999 else "error", ConvergenceWarning)
            model.set_params(solver=solver, max_iter=max_iter).fit(X, y, sample_weight=weights)
        assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-12)
        assert -2e-7 <= model.objective_ / optimum - 1 <= model.gap_ + 2e-7


@pytest.mark.parametrize("solver", ["dual", "quasi_newton"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("c", [5, 60])
def test_weights_match_scikit_learn(solver, storage, c):
    X, y = blobs(600, 12, c)
    ours = LinearClassifier(C=0.5, tol=1e-11, solver=solver).fit(storage(X), y)
    peer = LogisticRegression(C=0.5, fit_intercept=False, solver="newton-cg", tol=1e-10)
    np.testing.assert_allclose(weights_of(ours).T, peer.fit(with_constant(X), y).coef_, atol=1e-4)


def test_frank_wolfe_takes_the_papers_first_step():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning):
        model = LinearClassifier(radius=0.1, p=4, solver="frank_wolfe", max_iter=1, tol=0).fit(X, y)
    gradient = with_constant(X).T @ (0.25 - np.eye(4)[y])
    lengths, q = np.linalg.norm(gradient, axis=0), 4 / 3
    vertex = -((lengths**q).sum() ** (-1 / 4)) * lengths ** (q - 2) * gradient  # Equation 32.
    np.testing.assert_allclose(weights_of(model), 0.1 * vertex, rtol=1e-10)
