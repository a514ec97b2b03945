"""The constants of the losses for several labels, against finite differences at random points."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import manyclass
from manyclass import bounds
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass.bounds import Ball, MultiLabelLoss, Sample

LOSSES = [MultiLabelLoss(name) for name in ("logistic", "sparse_hinge", "softmax")]
LOSSES += [
    MultiLabelLoss(name, base)
    for name in ("one_vs_rest", "subset", "ranking")
    for base in ("hinge", "squared_hinge", "logistic")
]


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_constants_hold_and_are_nearly_reached(loss):
    rng, c, radius = np.random.default_rng(0), 3, 8
    scores = rng.normal(size=(300, c))
    scores *= (
        rng.choice([0.01, 0.1, radius - 1e-3], (300, 1)) / np.linalg.norm(scores, axis=1)[:, None]
    )
    Y, sample = rng.random((300, c)) < 0.5, Sample(n_rows=300, n_classes=c, row_limit=1)
    found, values = loss.constants(sample, Ball(radius)), loss.values(scores, Y)
    slopes = np.array([loss.values(scores + 1e-7 * step, Y) - values for step in np.eye(c)]) / 1e-7
    assert 0.85 < np.linalg.norm(slopes, axis=0).max() / found.l2 < 1 + 1e-5
    assert 0.85 < np.abs(slopes).sum(axis=0).max() / found.l_inf < 1 + 1e-5
    assert 0.4 < values.max() / found.supremum <= 1
    is_error = Y.any(axis=1) & ~Y[np.arange(300), scores.argmax(axis=1)]
    assert values[is_error].min() >= found.divisor


def test_the_fitted_losses_are_the_ones_that_are_bounded():
    scores, Y = np.random.default_rng(0).normal(size=(1, 6)), np.array([[1, 0, 0, 1, 0, 1]], bool)
    expected = log_loss(Y[0], 1 / (1 + np.exp(-scores[0])), normalize=False)
    assert MultiLabelLoss("logistic").values(scores, Y) == pytest.approx([expected])
    expected = SparseHinge(competition=0.0).values(scores.copy(), np.array([3]), 6)
    assert MultiLabelLoss("sparse_hinge").values(scores, [{3}]) == pytest.approx(expected)


def test_the_gaps_are_the_papers_formulas_at_these_constants():
    sample, loss = Sample(n_rows=3000, n_classes=50, row_limit=1), MultiLabelLoss("one_vs_rest")
    assert bounds.tight_gaussian_gap(sample, loss, Ball(10)).value == pytest.approx(
        10 * (2 * np.pi / 3000) ** 0.5
    )
    own = bounds.LossConstants(l_inf=1)
    assert bounds.covering_gap(sample, loss, Ball(10)) == bounds.covering_gap(sample, own, Ball(10))
    assert not bounds.split_gaussian_gap(sample, loss, Ball(10)).applies


def test_the_table_of_a_fitted_model():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = manyclass.MultiLabelClassifier(loss="logistic", C=1).fit(X, Y := X > 0.3)
    table, scores = bounds.bound_table(model, X, Y), model.decision_function(X)
    assert table.mean_loss == pytest.approx(MultiLabelLoss().values(scores, Y).mean())
    assert table.observed_error == np.mean(
        Y.any(axis=1) & ~Y[np.arange(200), scores.argmax(axis=1)]
    )
    assert {"Gaussian", "covering", "Monte-Carlo Gaussian"} <= {each.name for each in table.bounds}
    assert "one label a row" in str(table)
    assert table.to_json()
