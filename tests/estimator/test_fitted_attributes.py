"""Programs list, assign and delete fitted attributes as they do with any estimator."""

import copy

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import manyclass
from manyclass import KernelClassifier, LinearClassifier

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=90)
X = RNG.normal(size=(90, 3)) + 2 * np.eye(3)[Y]
LISTED = ["C_", "classes_", "gap_", "intercept_", "n_iter_", "objective_", "path_", "solver_"]


@pytest.mark.parametrize("kind", [LinearClassifier, KernelClassifier])
def test_vars_has_them_after_a_fit_a_load_and_an_assignment(kind, tmp_path):
    assert not any(name.endswith("_") for name in vars(kind()))
    manyclass.save(model := kind(C=1).fit(X, Y), tmp_path / "model")
    (shifted := copy.copy(model)).intercept_ = model.intercept_ + 1
    for each in (model, manyclass.load(tmp_path / "model"), shifted):
        assert all(vars(each)[name] is getattr(each, name) for name in LISTED)
    assert vars(model)["gap_"] > 0
    assert vars(shifted)["gap_"] is None


def test_one_can_be_deleted_and_a_fit_brings_it_back():
    model = LinearClassifier(C=1).fit(X, Y)
    expected = model.predict(X)
    del model.path_
    assert not hasattr(model, "path_")
    assert "path_" not in vars(model)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert hasattr(model.fit(X, Y), "path_")


def test_a_model_with_a_shifted_intercept_is_described_without_a_gap(cli, tmp_path):
    model = LinearClassifier(C=2).fit(X, Y)
    model.intercept_ += [1, 0, 0]
    manyclass.save(model, tmp_path / "model")
    shown = cli("inspect", tmp_path / "model")
    assert shown.exit_code == 0
    assert "duality gap" not in shown.stdout
    assert (model.C_, manyclass.load(tmp_path / "model").gap_) == (2, None)


def test_assigned_landmarks_and_gamma_take_effect_and_drop_the_gap():
    model = KernelClassifier(C=1).fit(X, Y)
    model.landmarks_, model.gamma_ = (rounded := model.landmarks_.round(1)), 0.7
    expected = rbf_kernel(X, rounded, gamma=0.7) @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-6)
    assert (model.gap_, model.objective_) == (None, None)
