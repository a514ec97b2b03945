"""The objective, its lower bound and the loss's constants, against their definitions."""

import numpy as np
import pytest
from scipy import sparse
from working_set import twins

from manyclass._losses.base import Reach
from manyclass._losses.sparse_hinge import SparseHinge

KINDS = [
    {},
    {"is_dense": True},
    {"intercept": False, "competition": 0.0},
    {"n_labels": 5},
    {"n_labels": 5, "is_dense": True, "competition": 300.0},
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("size", [0, 0.3, 30])
def test_the_objective_is_its_definition(kind, size):
    problem, rng = twins.small_problem(**kind), np.random.default_rng(1)
    shape = problem.data.weights_shape
    weights = (size * rng.normal(size=shape) * (rng.random(shape) < 0.3)).astype(np.float32)
    point = problem.point(sparse.csr_matrix(weights))
    assert problem.posed(point.value) == pytest.approx(twins.primal(problem, weights), rel=1e-13)
    assert 0 < point.rounding < 1e-11 * point.value


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_the_lower_bound_is_the_dual_of_the_feasible_part_at_its_best_multiple(kind):
    problem, rng = twins.small_problem(**kind), np.random.default_rng(2)
    Y = problem.data.labels.toarray()
    duals = rng.normal(np.where(Y, 0.5, 0), np.where(Y, 0.5, 0.1)) * (rng.random(Y.shape) < 0.7)
    is_feasible = ((duals > 0) == Y) & (problem.data.row_weights[:, None] > 0)
    linear, quadratic = twins.dual_terms(problem, duals * is_feasible)
    given = sparse.csr_matrix(duals.T)
    found = problem.posed(problem.lower_bound(given))
    assert found == pytest.approx(linear**2 / (4 * quadratic), rel=1e-12)
    assert np.array_equal(given.toarray(), duals.T)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300, 0.0])
def test_wild_duals_prove_nothing(value):
    problem = twins.small_problem()
    with np.errstate(all="ignore"):
        assert problem.lower_bound(problem.data.labels.T.tocsr() * value) == 0


def test_repeated_duals_are_refused():
    problem = twins.small_problem()
    twice = sparse.csr_matrix(([1.0, 1.0], [3, 3], [0] + [2] * 21), shape=(21, 40))
    with pytest.raises(ValueError, match="distinct"):
        problem.lower_bound(twice)


@pytest.mark.parametrize("p", [1.01, 2, 6])
@pytest.mark.parametrize("n_labels", [1, 4])
@pytest.mark.parametrize("competition", [0.0, 4.0])
def test_the_constants_hold(p, n_labels, competition):
    rng, loss, is_label = (
        np.random.default_rng(3),
        SparseHinge(0.25, competition),
        np.arange(9) < n_labels,
    )
    for radius in (0.1, 1, 20):
        reach = Reach(radius, p / (p - 1))
        constants = loss.lipschitz(9, reach, n_labels)
        for _ in range(40):
            z = np.where(is_label, -1, 1) * rng.normal(1, rng.choice([0.01, 1]), 9)
            z *= radius / np.linalg.norm(z, p)
            change = -1e-4 * (z if rng.random() < 0.5 else np.sign(z) * np.abs(z).min())
            value, near = (twins.row_loss(t, is_label, loss) for t in (z, z + change))
            assert value <= loss.supremum(9, reach, n_labels)
            assert abs(value - near) <= constants.l2 * np.linalg.norm(change)
            assert abs(value - near) <= constants.l_inf * np.abs(change).max()


def test_a_tie_costs_the_least_loss_on_an_error():
    loss, is_label = SparseHinge(), np.array([True, False])
    values = [twins.row_loss(np.full(2, z), is_label, loss) for z in np.arange(-2, 3, 0.125)]
    assert min(values) == pytest.approx(loss.least_on_error)
