"""The lower bound, when the gradient is summed a block of classes at a time."""

import tracemalloc

import numpy as np
import pytest
from dual_config import ONLY_ACTIVE_SETS, configure
from referees import EVERY_LOSS, SUM_TO_ZERO, blobs, loss_from, name_of, objective, with_constant
from scipy import sparse, special

from manyclass import LinearClassifier
from manyclass._core.memory import allowing
from manyclass._data import dataset
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._losses.logistic import Logistic
from manyclass._norms.block import BlockNorm
from manyclass._norms.schatten import SchattenNorm
from manyclass._objective.class_blocks import bound_by_class_blocks, suits_class_blocks
from manyclass._objective.passes import Stored
from manyclass._objective.problem import Problem
from manyclass._objective.regularisers import Ball, Penalty
from manyclass._solvers.dual import state
from manyclass._solvers.dual.config import TUNED
from manyclass._solvers.dual.run import Run

N, D, C = 1500, 30, 107
X, Y = blobs(N, D, C, density=0.3)
WEIGHTS = np.random.default_rng(0).exponential(size=N) * (np.arange(N) % 9 > 0)


def data_of(X, y, n_threads=1):
    rows = Rows(sparse.csr_matrix(X), intercept=True)
    return Dataset(rows, y.astype(np.int32), WEIGHTS[: len(y)], y.max() + 1, n_threads)


def by_blocks(problem, duals):
    gradient = np.full(problem.data.weights_shape, np.nan)

    def receive(block, first):
        gradient[:, first : first + block.shape[1]] = block

    return bound_by_class_blocks(problem, Stored(None, lambda _: duals), receive), gradient


@pytest.mark.parametrize(
    "options", [each for each in EVERY_LOSS if each["loss"] not in SUM_TO_ZERO], ids=name_of
)
@pytest.mark.parametrize(("p", "n_threads"), [(1, 1), (3, 4)])
def test_any_duals_give_the_bound_of_the_whole_gradient(options, p, n_threads, monkeypatch):
    """Some rows are feasible but for their label's entry, and others are not."""
    monkeypatch.setattr(dataset, "_WORK_PER_THREAD", 1)
    rng = np.random.default_rng(1)
    duals = (rng.random((N, C)) / C).astype(np.float32)
    duals[::3] = rng.normal(size=duals[::3].shape) / 10
    problem = Problem(data_of(X, Y, n_threads), loss_from(options), BlockNorm(p), Penalty(1e-3))
    given, whole = duals.copy(), problem.minorant(duals)
    bound, gradient = by_blocks(problem, duals)
    np.testing.assert_allclose(gradient, whole.gradient, atol=1e-11)
    assert 0 < bound == pytest.approx(problem.lower_bound(whole), rel=1e-12)
    np.testing.assert_array_equal(duals, given)


def test_the_bound_is_the_dual_objective():
    P = special.softmax(np.random.default_rng(1).normal(size=(N, C)), axis=1)
    duals, problem = P - np.eye(C)[Y], Problem(data_of(X, Y), Logistic(), BlockNorm(3), Ball(0.1))
    lengths = np.linalg.norm(with_constant(X).T @ (WEIGHTS[:, None] * duals), axis=0)
    expected = WEIGHTS @ special.entr(P).sum(axis=1) - 0.1 * np.linalg.norm(lengths, 1.5)
    assert expected * (1 - 1e-12) <= by_blocks(problem, duals)[0] * (1 + 1e-12)
    optimum = LinearClassifier(radius=0.1, p=3, tol=1e-7).fit(X, Y, WEIGHTS).objective_
    assert by_blocks(problem, duals)[0] <= optimum * WEIGHTS.sum()


def test_norms_and_losses_that_couple_the_classes_keep_the_whole_gradient():
    data, scatter = data_of(X, Y), loss_from({"loss": "scatter"})
    assert suits_class_blocks(Problem(data, Logistic(), BlockNorm(1), Ball(1)))
    assert not suits_class_blocks(Problem(data, Logistic(), SchattenNorm(1), Ball(1)))
    assert not suits_class_blocks(Problem(data, scatter, BlockNorm(2), Ball(1)))


@pytest.mark.parametrize("changes", [{}, ONLY_ACTIVE_SETS | {"dense_share": 1}], ids=len)
@pytest.mark.parametrize(
    "options",
    [{"C": 0.1, "tol": 1e-8}, {"C": 0.02, "loss": "crammer_singer", "p": 1.5}],
    ids=name_of,
)
def test_a_fit_is_the_same_by_blocks(options, changes, monkeypatch):
    rows = sparse.hstack([sparse.csr_matrix(X[:400]), sparse.eye(400)], "csr")
    configure(monkeypatch, **changes)
    whole = LinearClassifier(solver="dual", **options).fit(rows, Y[:400])
    configure(monkeypatch, least_blocked_weights=0)
    calls = []
    monkeypatch.setattr(
        state, "bound_by_class_blocks", lambda *a: calls.append(1) or bound_by_class_blocks(*a)
    )
    model = LinearClassifier(solver="dual", **options).fit(rows, Y[:400])
    assert calls
    assert model.n_iter_ <= whole.n_iter_ + 2
    assert model.objective_ == pytest.approx(objective(model, rows, Y[:400]), rel=1e-10)
    assert -whole.gap_ <= model.objective_ / whole.objective_ - 1 <= model.gap_ <= model.tol


def test_with_little_memory_measuring_takes_a_fraction_of_the_gradient_s_memory():
    rows = sparse.random(512, 20_000, density=1e-3, random_state=np.random.default_rng(0))
    problem = Problem(data_of(rows, np.arange(512) % 256), Logistic(), BlockNorm(2), Penalty(1))
    run = Run(problem, None, TUNED)
    run.advance(1e-4, np.random.default_rng(0))
    run.lower_bound()  # It may compile.
    tracemalloc.start()
    try:
        with allowing("200MB"):
            assert run.lower_bound() > 0
        assert tracemalloc.get_traced_memory()[1] < 8 * 20_000 * 256 / 3
    finally:
        tracemalloc.stop()
