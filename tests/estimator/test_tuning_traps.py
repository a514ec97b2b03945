"""Data that would end the path in C too soon, or leave its choice to a few rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import sparse, special
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import manyclass
from manyclass import KernelClassifier, LinearClassifier
from manyclass._data.dataset import Dataset
from manyclass._data.rows import Rows
from manyclass._selection.splits import Validation
from manyclass._selection.temperature import Scored, fit_capped, fit_temperature


def best_in_hindsight(X, y, X_test, y_test, powers):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [LogisticRegression(C=10.0**k, max_iter=300).fit(X, y) for k in powers]
    return max(fit.score(X_test, y_test) for fit in fits)


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("trouble", ["row", "row, standardised", "row, sparse", "cells"])
def test_extreme_values_in_an_array_do_not_end_the_path(load, trouble):
    X, y = load(return_X_y=True)
    is_spoilt = np.zeros(X.shape, bool)
    if trouble == "cells":
        is_spoilt.flat[::97] = True
    else:
        is_spoilt[5] = True
    X = np.where(is_spoilt, -999 if trouble == "cells" else 9999, X)
    X = scale(X) if "standardised" in trouble else X
    model = LinearClassifier(tol=1e-2).fit(sparse.csr_matrix(X) if "sparse" in trouble else X, y)
    is_clean = ~is_spoilt.any(axis=1)
    clean = X[is_clean], y[is_clean]
    best = max(LinearClassifier(C=C, tol=1e-2).fit(X, y).score(*clean) for C in (1, 1e3, 1e6))
    assert model.score(*clean) > best - 0.06 > 0.75


def test_one_small_column_among_large_ones_is_waited_for():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    X = rng.normal(size=(600, 5)) + np.outer(y, [1, 0, 0, 0, 5])
    assert LinearClassifier().fit(X := X * [1, 1, 1, 1, 1e-4], y).score(X, y) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_lose_little_to_the_best_C_in_hindsight(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(6, size=9000)
    X = scale(1.5 * rng.normal(size=(6, 10))[y] + rng.standard_t(1.3, (9000, 10)))
    parts = X[:2000], y[:2000], X[2000:], y[2000:]
    accuracy = LinearClassifier().fit(*parts[:2]).score(*parts[2:])
    assert accuracy > best_in_hindsight(*parts, range(-1, 3)) - 0.007


def test_rare_flags_do_better_than_when_standardised():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=5000)
    odds = np.linspace(-6, -1, 100) + 1.1 * rng.normal(size=(10, 100))
    X = 1.0 * (rng.logistic(size=(5000, 100)) < odds[y])
    model = manyclass.train(pd.DataFrame(X[:800]).add_prefix("x").assign(y=y[:800]), all_rows=True)
    Z = (X - X[:800].mean(axis=0)) / np.maximum(X[:800].std(axis=0), 1e-9) * X[:800].any(axis=0)
    peer = best_in_hindsight(Z[:800], y[:800], Z[800:], y[800:], np.arange(-3, 0, 0.5))
    assert np.mean(model.predict(X[800:]) == y[800:]) > peer


def test_a_few_rows_rule_neither_the_loss_nor_the_temperature():
    rng = np.random.default_rng(0)
    y, weights = rng.integers(4, size=500), np.ones(500)
    scores = rng.normal(size=(500, 4)) + 1.5 * np.eye(4)[y]
    clean = fit_temperature([Scored(scores.copy(), y, weights)])
    scores[:3] = -1e6 * np.eye(4)[y[:3]]
    assert fit_capped([Scored(scores.copy(), y, weights)]) == pytest.approx(clean, rel=0.25)
    assert fit_temperature([Scored(scores, y, weights)])[1] > 1.5 * clean[1]


def test_the_cap_on_a_row_is_three_above_a_blind_guess():
    rng = np.random.default_rng(0)
    y, weights = rng.integers(4, size=2000), rng.random(2000)
    scores = 0.3 * rng.normal(size=(2000, 4)) + 3 * np.eye(4)[(y + (np.arange(2000) < 10)) % 4]
    temperature, value = fit_capped([Scored(scores.copy(), y, weights)])
    losses = -special.log_softmax(scores / temperature, axis=1)[np.arange(2000), y]
    capped = np.average(np.minimum(losses, np.log(4) + 3), weights=weights)
    assert capped < 0.9 * np.average(losses, weights=weights)
    assert value == pytest.approx(capped, abs=0.004)  # The labels are smoothed a little.


@pytest.mark.parametrize("is_grouped", [False, True])
def test_small_data_is_scored_on_every_row_of_positive_weight(is_grouped):
    X, y = blobs(1200, 10, 3)
    weights, groups = 1.0 * (np.arange(1200) % 7 > 0), np.arange(1200) // 4
    data = Dataset(Rows(X, intercept=True), y.astype(np.int32), weights, 3)
    folds = Validation(groups=groups if is_grouped else None).folds(data, np.random.default_rng(0))
    assert np.array_equal(sum(weights - fold.data.row_weights for fold in folds), weights)
    for fold in folds * is_grouped:
        trains = fold.data.row_weights > 0
        assert not set(groups[trains]) & set(groups[(weights > 0) & ~trains])


@pytest.mark.parametrize("kind", [LinearClassifier, KernelClassifier])
@pytest.mark.parametrize("shares", [(0.34, 0.33, 0.33), (0.8, 0.15, 0.05)])
def test_a_model_that_learns_nothing_says_so(kind, shares):
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="commonest class"):
        kind().fit(rng.normal(size=(200, 5)), rng.choice(3, 200, p=shares))


def test_a_model_that_ranks_a_rare_class_well_is_not_warned_of():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.03
    with warnings.catch_warnings(action="error"):
        model = LinearClassifier().fit(rng.normal(size=(2000, 3)) + 0.8 * y[:, None], y)
    assert max(step["accuracy"] for step in model.path_) < 1.003 - y.mean()
