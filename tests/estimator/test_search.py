"""The search over p and the radius."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from referees import LETTER_TEST, blobs, conic_optimum, objective, weights_of
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier, NormSearch
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._selection.leave_one_out import leave_one_out_scores
from manyclass._training.options import FitOptions
from manyclass._training.solving import pose


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "dual"}, {"loss": "crammer_singer"}, {"norm": "schatten"}],
    ids=str,
)
def test_every_cell_lies_within_its_gap_of_the_conic_optimum(options):
    X, y = blobs(60, 3, 3, separation=0.4)
    base = LinearClassifier(tol=1e-3, **options)
    search = NormSearch(base, p=[1, 2, np.inf], radius=[0.3, 1, 30, 100]).fit(X, y)
    table = pd.DataFrame(search.results_)
    assert len(table) == 12
    assert table.reused.sum() >= 3
    for row in table.itertuples():
        optimum = conic_optimum(clone(base).set_params(p=row.p, radius=row.radius), X, y)
        assert -1e-6 <= row.training_loss / optimum - 1 <= row.gap + 1e-6
        assert row.gap <= 1e-3
        assert row.norm <= row.radius


def test_the_structural_risk_is_equation_33():
    X, y = blobs()
    search = NormSearch(risk_weight=0.2).fit(X, y)
    best = search.best_estimator_
    longest = np.sqrt((X**2).sum(axis=1).max() + 1)
    risk = objective(best, X, y) + 0.2 * np.linalg.norm(weights_of(best)) * longest / len(y) ** 0.5
    assert search.best_score_ == min(search.results_["score"]) == pytest.approx(risk, rel=1e-2)
    assert len(search.results_["p"]) == 56
    assert (best.p, best.radius, best.C_) == (*search.best_params_.values(), None)
    np.testing.assert_array_equal(search.predict(X), best.predict(X))


def test_given_rows_do_not_sway_the_structural_risk():
    X, y = blobs()
    search = NormSearch(p=[2, 4], radius=[0.5, 2, 8])
    alone = clone(search).fit(X, y)
    search.fit(X, y, X_val=X, y_val=y[::-1])
    assert search.best_params_ == alone.best_params_
    assert "accuracy" in search.results_


@pytest.mark.parametrize("select", ["validation", "leave_one_out"])
@pytest.mark.parametrize("kind", [LinearClassifier(), KernelClassifier(kernel="linear")], ids=str)
def test_held_out_rules_avoid_the_radius_that_overfits(select, kind):
    X, y = blobs(2300, 60, 4, separation=0.2)
    radii = [0.5, 2, 50]
    search = NormSearch(clone(kind).set_params(tol=1e-2), p=[2], radius=radii, select=select)
    search.fit(X[:300], y[:300])
    assert search.best_params_["radius"] < 50
    assert search.best_estimator_.objective_ == pytest.approx(
        clone(kind).set_params(**search.best_params_).fit(X[:300], y[:300]).objective_, rel=1e-2
    )
    confidence = search.predict_proba(X[300:]).max(axis=1).mean()
    assert confidence == pytest.approx(search.score(X[300:], y[300:]), abs=0.1)


@pytest.mark.parametrize(("d", "form"), [(5, np.asarray), (80, sparse.csr_matrix)])
def test_leave_one_out_scores_move_as_real_refits_do(d, form):
    X, y = blobs(60, d, 10, separation=0.5)
    weights = np.random.default_rng(0).integers(1, 3, size=60) + 0.0
    model = LinearClassifier(C=1 / d, tol=1e-8).fit(X, y, weights)
    data = Dataset(Rows(form(X), intercept=True), y.astype(np.int32), weights, 10)
    guessed = leave_one_out_scores(pose(data, FitOptions(C=1 / d)), weights_of(model))[0].scores
    exact = np.vstack(
        [
            clone(model).fit(X, y, weights * (np.arange(60) != i)).decision_function(X[[i]])
            for i in range(60)
        ]
    )
    moves = exact - model.decision_function(X)
    assert np.linalg.norm(guessed - exact) < 0.2 * np.linalg.norm(moves)


def test_cells_that_stop_early_are_reported():
    search = NormSearch(LinearClassifier(max_iter=1), p=[2], radius=[1, 3])
    with pytest.warns(ConvergenceWarning) as caught:
        search.fit(*blobs())
    assert "2 candidates of the search stopped above" in str(caught[0].message)


def test_the_table_is_plotted_and_saved_with_the_model(tmp_path):
    search = NormSearch(p=[2, np.inf], radius=[1, 3, 10]).fit(*blobs())
    ax = search.plot(ax=Figure().subplots())
    assert [line.get_label() for line in ax.lines] == ["p = 2", "p = ∞", "chosen"]
    assert list(ax.lines[0].get_ydata()) == search.results_["structural_risk"][:3]
    manyclass.save(search.best_estimator_, tmp_path / "model")
    assert pd.DataFrame(manyclass.load(tmp_path / "model").path_).to_dict("list") == search.results_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"p": [2, 0.5]}, "p must be"),
        ({"radius": []}, "radius must be a list"),
        ({"radius": [-1]}, "radius must be"),
        ({"select": "best"}, "select must be one of"),
        ({"estimator": "logistic"}, "estimator must be"),
        ({"estimator": LinearClassifier(loss="scatter"), "select": "leave_one_out"}, "smooth loss"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        NormSearch(**options).fit(*blobs())


@pytest.mark.parametrize("rule", ["structural-risk", "validation", "leave-one-out"])
def test_from_the_command_line(cli, tmp_path, rule):
    words = ["train", LETTER_TEST, "-o", tmp_path / "model", "--json", "--select", rule]
    facts = json.loads(cli(*words, "--grid-p", "2,inf", "--grid-radius", "1,30").stdout)
    (chosen,) = [row for row in facts["path"] if row["chosen"]]
    assert (len(facts["path"]), chosen["radius"]) == (4, facts["parameters"]["radius"])
    assert facts["certificate"]["upper"] < 0.4
    assert "has no C" in cli(*words, "-C", 1).stderr
    assert "--grid-p takes numbers" in cli(*words, "--grid-p", "two").stderr


@pytest.mark.parametrize("exponents", [[2, 4], [1.5, 2], [1, 2, np.inf]], ids=str)
def test_the_dual_solver_resumes_across_exponents(exponents):
    base = LinearClassifier(solver="dual", max_iter=100)
    search = NormSearch(base, p=exponents, radius=[0.1, 3]).fit(*blobs(5000, 12, 5, separation=0.7))
    assert max(search.results_["gap"]) <= base.tol


def test_given_rows_count_as_seen():
    X, y = blobs(400)
    model = LinearClassifier().fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    with pytest.raises(InputError, match="trained the model"):
        manyclass.certify(model, X[200:], y[200:])
