"""optima.json holds optima on which two conic solvers, Clarabel and SCS, agreed."""

import json
from pathlib import Path

import numpy as np
import pytest
from referees import objective
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from manyclass import LinearClassifier

REFERENCE = json.loads(Path(__file__).with_name("optima.json").read_text())
X, y = np.array(REFERENCE["X"]), np.array(REFERENCE["y"])
LOSSES = {
    "multinomial_logistic": {},
    "crammer_singer_hinge": {"loss": "crammer_singer"},
    "weston_watkins_hinge": {"loss": "weston_watkins"},
    "weston_watkins_logistic": {"loss": "weston_watkins", "base": "logistic"},
    "lee_lin_wahba_hinge": {"loss": "lee_lin_wahba"},
    "jenssen_hinge": {"loss": "scatter"},
    "top2_hinge": {"loss": "top_k", "k": 2},
}


def over(records):
    return pytest.mark.parametrize("record", records, ids="{0[loss]}-{0[norm]}-{0[p]}".format)


each_record = over(
    [r for r in REFERENCE["optima"] if not LOSSES[r["loss"]] and r["norm"] == "block"]
)


def posed(record, **options):
    ball = {"norm": record["norm"], "p": float(record["p"]), "radius": record["radius"]}
    return LinearClassifier(fit_intercept=False, **ball, **LOSSES[record["loss"]], **options)


def assert_true_gap(model, record, X):
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-12)
    excess = (model.objective_ - record["objective"]) / record["objective"]
    assert -1e-9 <= excess <= model.gap_ + 1e-9


@over(REFERENCE["optima"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_every_optimum_is_reached_and_every_gap_on_the_way_is_true(record, storage):
    model = posed(record, tol=1e-5).fit(storage(X), y)
    assert model.gap_ <= 1e-5
    assert_true_gap(model, record, X)
    with pytest.warns(ConvergenceWarning):
        assert_true_gap(posed(record, tol=0, max_iter=4, solver="dual").fit(X, y), record, X)


@each_record
@pytest.mark.parametrize("solver", ["dual", "quasi_newton", "frank_wolfe"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_each_solver_reaches_the_multinomial_optima(record, solver, storage):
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
