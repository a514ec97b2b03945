"""kernel="auto": its choice, its landmarks, and that its model is what it says."""

import logging

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.metrics.pairwise import rbf_kernel

import manyclass
from manyclass import KernelClassifier, LinearClassifier


def rings(n, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    return X, np.digitize(np.linalg.norm(X, axis=1), [1.2, 1.9])


def planes(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 30))
    return X, (3 * X[:, :3] + rng.gumbel(size=(n, 3))).argmax(axis=1)


@pytest.fixture(scope="module")
def curved():
    return KernelClassifier(kernel="auto", n_components=200).fit(*rings(1200))


def test_it_takes_the_kernel_where_classes_are_curved(curved):
    assert (curved.kernel_, curved.approximation_) == ("rbf", "nystroem")
    assert curved.get_params()["kernel"] == "auto"
    assert len(curved.landmarks_) <= 200
    assert curved.score(*rings(1000, seed=1)) > 0.95
    assert curved.C_ in [step["C"] for step in curved.path_]
    assert not hasattr(curved, "coef_")


def test_its_objective_and_gap_are_those_of_all_rows(curved):
    X, y = rings(1200)
    values = rbf_kernel(X, curved.landmarks_, gamma=curved.gamma_)
    gram = rbf_kernel(curved.landmarks_, gamma=curved.gamma_)
    dual, intercept = curved.dual_coef_.T, curved.intercept_
    scores = values @ dual + intercept
    loss = (special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
    objective = (np.vdot(dual, gram @ dual) + intercept @ intercept) / 2 + curved.C_ * loss
    assert curved.objective_ == pytest.approx(objective, rel=1e-5)
    features = np.linalg.solve(np.linalg.cholesky(gram), values.T).T
    best = LinearClassifier(C=curved.C_, tol=1e-8).fit(features, y).objective_
    assert -1e-5 <= objective / best - 1 <= curved.gap_ + 1e-5


@pytest.mark.parametrize("n", [200, 1100])
def test_where_a_kernel_gains_nothing_it_is_the_linear_model(n, tmp_path, caplog):
    X, y = planes(n)
    with caplog.at_level(logging.INFO, "manyclass"):
        model = KernelClassifier(kernel="auto", gamma=0.1).fit(X, y)
    assert "trying a linear model" in caplog.text
    assert (model.kernel_, model.gamma_) == ("linear", None)
    np.testing.assert_allclose(model.coef_, LinearClassifier().fit(X, y).coef_)
    with pytest.raises(AttributeError, match="chose a linear model"):
        _ = model.landmarks_
    manyclass.save(model, tmp_path / "m")
    loaded = manyclass.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("n", [150, 1100])
def test_a_given_problem_is_the_one_that_it_solves(n):
    X, y = rings(n)
    weights = np.arange(n) % 20 > 0
    model = KernelClassifier(kernel="auto", C=3, gamma=0.5, n_components=60)
    model.fit(sparse.csr_matrix(X), y, sample_weight=weights)
    assert (model.kernel_, model.C_, model.gamma_, model.path_) == ("rbf", 3, 0.5, [])
    assert not np.isin(model.landmarks_.toarray(), X[~weights]).any()


def test_without_a_row_to_spare_it_is_linear():
    assert KernelClassifier(kernel="auto").fit(np.eye(3), [0, 1, 2]).kernel_ == "linear"
