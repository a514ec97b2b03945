import json

import cvxpy as cp
import numpy as np
import pytest
from referees import LETTER_TEST, blobs, conic_losses, losses, name_of
from scipy import linalg, sparse
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import cross_val_score

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier


def rings(n, seed=0):
    X, y = make_circles(n, noise=0.05, factor=0.5, random_state=seed)
    return X, y + 2 * (np.sin(4 * np.arctan2(*X.T)) > 0)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "logistic", "p": 2},
        {"loss": "crammer_singer", "p": 4},
        {"loss": "lee_lin_wahba", "p": 1},
        {"loss": "top_k", "k": 2, "norm": "schatten", "p": 1},
    ],
    ids=name_of,
)
def test_the_exact_fit_solves_the_problem_in_the_kernels_space(options):
    X, y = blobs(24, 2, 3)
    X[1] = X[0]
    model = KernelClassifier(gamma=0.5, C=3, tol=1e-6, **options).fit(X, y)
    assert (model.approximation_, len(model.landmarks_)) == ("exact", 23)

    def size(W):
        return cp.norm(W, "nuc") if "norm" in options else cp.norm(cp.norm(W, 2, axis=0), model.p)

    def root(rows):
        values, vectors = linalg.eigh(rbf_kernel(rows, gamma=0.5))
        return vectors * np.sqrt(values.clip(0))

    scores = rbf_kernel(X, model.landmarks_, gamma=0.5) @ model.dual_coef_.T + model.intercept_
    W = np.vstack([root(model.landmarks_).T @ model.dual_coef_.T, model.intercept_])
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-9)
    assert model.objective_ == pytest.approx(
        size(W).value ** 2 / 2 + 3 * losses(model, scores, y).sum()
    )

    V = cp.Variable((25, 3))
    summed = cp.sum(conic_losses(model, np.column_stack([root(X), np.ones(24)]) @ V, y))
    constraints = [cp.sum(V, axis=1) == 0] * (model.loss == "lee_lin_wahba")
    optimum = cp.Problem(cp.Minimize(cp.square(size(V)) / 2 + 3 * summed), constraints).solve(
        "CLARABEL"
    )
    assert -3e-7 <= model.objective_ / optimum - 1 <= model.gap_ + 3e-7


def test_the_linear_kernel_is_the_linear_classifier():
    X, y = blobs()
    weights = np.arange(len(y)) % 3
    kernel = KernelClassifier(kernel="linear", C=1, tol=1e-11).fit(X, y, sample_weight=weights)
    linear = LinearClassifier(C=1, tol=1e-11).fit(X, y, sample_weight=weights)
    assert len(kernel.landmarks_) == X.shape[1]
    np.testing.assert_allclose(kernel.dual_coef_ @ kernel.landmarks_, linear.coef_, atol=1e-4)


@pytest.mark.parametrize("n_components", [None, 30])
def test_named_callable_precomputed_and_sparse_forms_agree(n_components):
    (X, y), new = blobs(density=0.6), blobs(seed=1)[0]

    def cubic(A, B):
        return polynomial_kernel(A, B, 3, 0.1, 1.0)

    def scores(train, test, **options):
        model = KernelClassifier(C=1, tol=1e-9, n_components=n_components, **options)
        return model.fit(train, y).decision_function(test)

    expected = scores(X, new, kernel="poly", gamma=0.1)
    for found in (
        scores(X, new, kernel=cubic),
        scores(cubic(X, X), cubic(new, X), kernel="precomputed"),
        scores(sparse.csr_array(X), sparse.csr_array(new), kernel="poly", gamma=0.1),
    ):
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_cross_validation_cuts_a_precomputed_kernel_both_ways():
    X, y = blobs(separation=3)
    model = KernelClassifier(kernel="precomputed", C=1)
    assert cross_val_score(model, rbf_kernel(X).astype(np.float32), y).mean() > 0.9


@pytest.mark.parametrize("scale", [1, 1000])
def test_defaults_find_a_bandwidth_far_from_the_usual_guess(scale):
    X, new = np.split(np.random.default_rng(0).random((1700, 1)), [700])
    y, truth = ((12 * rows[:, 0]).astype(int) % 2 for rows in (X, new))  # Twelve stripes.
    model = KernelClassifier().fit(X * scale, y)
    assert model.gamma_ >= 4 / (X * scale).var(axis=0).sum() * (1 - 1e-9)
    assert model.score(new * scale, truth) > 0.94


def test_above_the_memory_budget_it_uses_nystroem_features_within_it():
    (X, y), (new, truth) = rings(3000), rings(1000, 1)
    model = KernelClassifier(gamma=8, C=30, memory=2e6).fit(X, y)
    size = len(model.landmarks_)
    assert (model.approximation_, 4 * 3000 * size + 8 * size**2 <= 2e6) == ("nystroem", True)
    assert model.score(new, truth) > 0.95
    squared_norm = np.trace(
        model.dual_coef_ @ rbf_kernel(model.landmarks_, gamma=8) @ model.dual_coef_.T
    )
    loss = losses(model, model.decision_function(X), y).sum()
    assert model.objective_ == pytest.approx(
        (squared_norm + sum(model.intercept_**2)) / 2 + 30 * loss
    )


def test_a_warm_start_saves_iterations():
    model = KernelClassifier(gamma=5, C=10, tol=1e-8, warm_start=True).fit(*rings(300))
    cold = model.n_iter_
    assert model.set_params(tol=1e-5).fit(*rings(300)).n_iter_ <= cold / 4


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"kernel": "precomputed"}, np.ones((4, 3)), "square"),
        ({"kernel": "precomputed"}, np.eye(4) + 2 * np.eye(4)[::-1], "positive semi-definite"),
        ({"kernel": "precomputed"}, np.triu(np.ones((4, 4))) + np.eye(4), "symmetric"),
        ({"kernel": lambda A, B: A}, np.ones((4, 3)), "must have shape"),
        ({"kernel": "poly", "gamma": 1, "degree": 9}, np.eye(4) * 1e90, "infinity"),
        ({"kernel": "linear"}, np.zeros((4, 2)), "zero on every row"),
        ({"kernel": "sigmoid"}, np.eye(4), "kernel must be"),
        ({"memory": 2, "gamma": 1}, np.eye(4), "in bytes"),
    ],
)
def test_what_cannot_work_is_refused(options, X, message):
    with pytest.raises(InputError, match=message):
        KernelClassifier(C=1, **options).fit(X, [0, 1, 0, 1])


@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_it_comes_back_whole_from_a_file(kernel, storage, tmp_path):
    X, y = blobs(60)
    X = storage(rbf_kernel(X) if kernel == "precomputed" else X)
    model = KernelClassifier(kernel=kernel, C=1).fit(X, y)
    manyclass.save(model, tmp_path / "model")
    loaded = manyclass.load(tmp_path / "model")
    assert (type(loaded), vars(loaded).keys()) == (KernelClassifier, vars(model).keys())
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_callable_kernel_cannot_be_saved(tmp_path):
    model = KernelClassifier(kernel=laplacian_kernel, C=1).fit(*blobs())
    with pytest.raises(InputError, match=r"function.*kernel"):
        manyclass.save(model, tmp_path / "model")


def test_from_the_command_line(cli, tmp_path):
    model, flags = tmp_path / "model", "--gamma 0.1 -C 10 --loss weston_watkins --n-components 400"
    summary = cli("train", LETTER_TEST, "-o", model, "--kernel", "rbf", *flags.split()).stdout
    size = len(manyclass.load(model).classifier_.landmarks_)
    assert 390 <= size <= 400  # Copies of a row count once.
    assert f"rbf with gamma = 0.1; Nystroem approximation, {size} landmarks" in summary
    assert "weston_watkins loss (hinge)" in cli("inspect", model).stdout
    facts = json.loads(cli("evaluate", model, LETTER_TEST, "--json").stdout)
    assert (facts["accuracy"] > 0.88, facts["log_loss"]) == (True, None)
    assert cli("predict", model, LETTER_TEST, "--top", 2).stdout.startswith(
        "prediction,prediction_2\n"
    )
    assert not hasattr(manyclass.load(model), "predict_proba")
    assert "needs a kernel" in cli("train", LETTER_TEST, "-o", model, "--gamma", 1).stderr


def test_memory_may_be_a_size():
    X, y = blobs()
    sized, counted = (KernelClassifier(C=1, memory=size).fit(X, y) for size in ("20kB", 2e4))
    assert sized.approximation_ == "nystroem"
    np.testing.assert_array_equal(sized.dual_coef_, counted.dual_coef_)
