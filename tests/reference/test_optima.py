"""optima.json holds optima on which two conic solvers, Clarabel and SCS, agreed."""

import json
from pathlib import Path

import numpy as np
import pytest
from referees import block_norm, objective, weights_of
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from manyclass import LinearClassifier

REFERENCE = json.loads(Path(__file__).with_name("optima.json").read_text())
X, y = np.array(REFERENCE["X"]), np.array(REFERENCE["y"])
RECORDS = [
    record
    for record in REFERENCE["optima"]
    if (record["loss"], record["norm"]) == ("multinomial_logistic", "block")
]
each_record = pytest.mark.parametrize("record", RECORDS, ids=lambda record: f"p={record['p']}")


def posed(record, **options):
    p, radius = float(record["p"]), record["radius"]
    return LinearClassifier(p=p, radius=radius, fit_intercept=False, **options)


def assert_true_gap(model, record, X):
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-12)
    assert block_norm(weights_of(model), model.p) <= record["radius"]
    excess = (model.objective_ - record["objective"]) / record["objective"]
    assert -1e-9 <= excess <= model.gap_ + 1e-9


def test_there_are_five():
    assert len(RECORDS) == 5


@each_record
@pytest.mark.parametrize("solver", ["auto", "dual", "quasi_newton", "frank_wolfe"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_the_optimum_is_reached(record, solver, storage):
    # At p = 1, Frank-Wolfe's gap falls only as 1 / iterations.
    tol = 1e-3 if (solver, record["p"]) == ("frank_wolfe", 1) else 1e-5
    model = posed(record, tol=tol, solver=solver).fit(storage(X), y)
    assert model.gap_ <= tol
    assert_true_gap(model, record, X)


@each_record
@pytest.mark.parametrize("solver", ["dual", "quasi_newton", "frank_wolfe"])
def test_an_early_stop_warns_and_returns_the_best_iterate_with_a_true_gap(record, solver):
    objectives = [np.log(4)]
    for max_iter in (1, 2, 3):
        with pytest.warns(ConvergenceWarning, match="reached max_iter"):
            model = posed(record, tol=1e-12, solver=solver, max_iter=max_iter).fit(X, y)
        assert model.n_iter_ == max_iter
        assert np.isfinite(model.gap_)
        assert_true_gap(model, record, X)
        objectives.append(model.objective_)
    assert (np.diff(objectives) <= 1e-12).all()
