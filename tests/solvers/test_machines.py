"""Every loss with every norm."""

import warnings

import numpy as np
import pytest
from referees import (
    EVERY_LOSS,
    EntrywiseL1,
    FeatureGroups,
    blobs,
    conic_optimum,
    name_of,
    objective,
    weights_of,
)
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import manyclass
from manyclass import InputError, LinearClassifier

NORMS = [
    *({"norm": "block", "p": p} for p in (1, 1.5, 2, np.inf)),
    *({"norm": "schatten", "p": p} for p in (1, np.inf)),
    {"norm": EntrywiseL1()},
    {"norm": FeatureGroups()},
]


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=name_of)
@pytest.mark.parametrize("norm", NORMS, ids=name_of)
def test_the_conic_optimum_lies_within_the_gap(loss, norm):
    seed = 8 * EVERY_LOSS.index(loss) + NORMS.index(norm)
    rng = np.random.default_rng(seed)
    X, y = blobs(
        30, 3, max(int(rng.choice([2, 3, 5])), loss.get("k", 0) + 1), seed=seed, separation=0.6
    )
    X[0] = 0
    X = (np.asarray, sparse.csr_matrix)[rng.integers(2)](X.astype(rng.choice(["f4", "f8"])))
    weights = rng.integers(4, size=len(y)) + 0.0
    model = LinearClassifier(**loss, **norm, fit_intercept=bool(rng.integers(2)), tol=1e-5)
    model.set_params(**{str(rng.choice(["C", "radius"], p=[0.7, 0.3])): 10 ** rng.uniform(-1, 0.2)})
    optimum = conic_optimum(model, X, y, weights)
    for max_iter in (3, 5000):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if max_iter == 3 else "error", ConvergenceWarning)
            model.set_params(max_iter=max_iter).fit(X, y, sample_weight=weights)
        assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-11)
        assert -3e-7 <= model.objective_ / optimum - 1 <= model.gap_ + 3e-7


@pytest.mark.parametrize("loss", EVERY_LOSS, ids=name_of)
def test_many_dense_classes_agree_with_their_sparse_twin(loss):
    X, y = blobs(400, 10, 50)
    dense, twin = (
        LinearClassifier(**loss, C=0.1, p=3, solver="dual", tol=1e-3).fit(form(X), y)
        for form in (np.asarray, sparse.csr_matrix)
    )
    assert dense.objective_ == pytest.approx(twin.objective_, rel=1e-3)


@pytest.mark.parametrize("p", [1.3, 4])
@pytest.mark.parametrize("loss", ["logistic", "lee_lin_wahba"])
def test_other_schatten_exponents_agree_with_frank_wolfe(p, loss):
    X, y = blobs()
    options = {"loss": loss, "base": "squared_hinge", "norm": "schatten", "p": p, "radius": 0.5}
    fits = [LinearClassifier(**options, solver=s).fit(X, y) for s in ("auto", "frank_wolfe")]
    assert objective(fits[0], X, y) == pytest.approx(objective(fits[1], X, y), rel=1e-4)


def test_crammer_singer_matches_liblinear():
    X, y = blobs(500, 10, 6)
    ours = LinearClassifier(loss="crammer_singer", C=0.1, tol=1e-6, fit_intercept=False).fit(X, y)
    options = {"fit_intercept": False, "tol": 1e-6, "random_state": 0, "max_iter": 10**5}
    peer = LinearSVC(multi_class="crammer_singer", C=0.1, **options).fit(X, y)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "crammer_singer", "solver": "quasi_newton"}, "kinks"),
        ({"loss": "top_k", "k": 2, "solver": "frank_wolfe"}, "kinks"),
        ({"norm": "schatten", "p": 1, "solver": "quasi_newton"}, "block norm"),
        ({"loss": "scatter", "base": "logistic", "p": 3, "solver": "frank_wolfe"}, "sum to zero"),
    ],
)
def test_a_named_solver_refuses_and_says_which_can(options, message):
    with pytest.raises(InputError, match=f"{message}.*'dual'"):
        LinearClassifier(C=1, **options).fit(*blobs())


def test_top_k_needs_more_than_k_classes():
    with pytest.raises(InputError, match="k must be below the number of classes, 4"):
        LinearClassifier(loss="top_k", k=4, C=1).fit(*blobs())


def test_only_a_calibrated_hinge_gives_probabilities():
    X, y = blobs()
    fixed, tuned = (LinearClassifier(loss="crammer_singer", C=C) for C in (1, None))
    assert not hasattr(fixed, "predict_proba")
    assert not hasattr(fixed.fit(X, y), "predict_proba")
    np.testing.assert_allclose(tuned.fit(X, y).predict_proba(X).sum(axis=1), 1)
    assert not hasattr(tuned.fit(np.eye(3), [0, 1, 2]), "predict_proba")  # No row to calibrate on.


@pytest.mark.parametrize("loss", EVERY_LOSS[:1] + EVERY_LOSS[1::3], ids=name_of)
@pytest.mark.parametrize("norm", [NORMS[1], NORMS[4], NORMS[6]], ids=name_of)
@pytest.mark.slow
def test_every_kind_of_machine_tunes_itself_and_starts_warm(loss, norm):
    X, y = blobs(2200, 4, 3, separation=3)
    model = LinearClassifier(**loss, **norm, tol=1e-3).fit(X, y)
    assert model.score(X, y) > 0.9
    cold = model.objective_
    assert model.set_params(C=model.C_, warm_start=True).fit(X, y).objective_ < cold * 1.001


def test_the_trace_norm_works_with_factors_throughout(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 150))
    y = (X[:, :3] @ rng.normal(size=(3, 90)) + rng.gumbel(size=(1500, 90))).argmax(axis=1)
    y = np.unique(y, return_inverse=True)[1]
    decomposed = []
    for module, name in ((linalg, "svd"), (np.linalg, "eigh")):
        real = getattr(module, name)
        spy = lambda a, real=real, **options: decomposed.append(min(a.shape)) or real(a, **options)  # noqa: E731
        monkeypatch.setattr(module, name, spy)
    model = LinearClassifier(norm="schatten", p=1, radius=12).fit(X, y)
    assert np.median(decomposed) < 30 < 64 < len(model.classes_)
    assert sum(size > 64 for size in decomposed) < model.n_iter_ / 3

    left, right = model.factors_
    assert 3 <= len(right) == np.linalg.matrix_rank(weights_of(model)) < 10
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-11)
    np.testing.assert_allclose(model.decision_function(X), X @ left @ right + model.intercept_)
    manyclass.save(model, tmp_path / "model")
    size = (tmp_path / "model").stat().st_size - model._info.fingerprints.nbytes
    assert size < model.coef_.nbytes / 4
    np.testing.assert_array_equal(manyclass.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "fault",
    [
        {"dual": lambda self, G: np.abs(G).max() / 2},
        {"value": lambda self, W: np.abs(W).sum() / 2},
        {"oracle": lambda self, G: -EntrywiseL1().oracle(G)},
        {"oracle": lambda self, G: G.T},
        {"value": lambda self, W: np.abs(W).max()},
    ],
)
def test_a_users_norm_that_contradicts_itself_is_refused(fault):
    with pytest.raises(InputError, match="norm"):
        LinearClassifier(norm=type("Faulty", (EntrywiseL1,), fault)(), C=1).fit(*blobs())


def test_a_model_with_a_users_norm_is_saved_without_its_code(tmp_path):
    X, y = blobs()
    model = LinearClassifier(norm=EntrywiseL1(), radius=1, solver="frank_wolfe", tol=1e-2).fit(X, y)
    manyclass.save(model, tmp_path / "model")
    loaded = manyclass.load(tmp_path / "model")
    assert (loaded.norm, loaded.coef_.tolist()) == ("custom", model.coef_.tolist())
