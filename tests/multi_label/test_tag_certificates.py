"""Certificates for several labels a row, against scikit-learn's measures and plain counting."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import manyclass
from manyclass import Certificate, CertifiedClassifier, InputError, certify
from manyclass._certify.tag_evidence import tag_evidence
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.targets import Targets
from manyclass._runtime.head import Head, row_of_X
from manyclass._runtime.weights import Weights
from manyclass._store.records import pack, unpack

WEIGHTS = np.random.default_rng(0).normal(size=(6, 12))
NAMES = np.array([f"tag{number:02}" for number in range(12)])
ASKED = [("precision_at_k", 1), ("precision_at_k", 3), ("recall_at_k", 3)]
ASKED += [("precision", 1), ("recall", 1), ("f1", 1)]


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    return X, 1 * (X @ WEIGHTS + 0.4 * rng.logistic(size=(n_rows, 12)) > 1.5)


def measured(measure, k, Y, given, scores):
    hits = np.take_along_axis(Y, np.argsort(-scores)[:, :k], axis=1).sum(axis=1)
    return {
        "precision_at_k": hits.mean() / k,
        "recall_at_k": (hits / np.maximum(Y.sum(axis=1), 1))[Y.any(axis=1)].mean(),
        "precision": metrics.precision_score(Y, given, average="micro"),
        "recall": metrics.recall_score(Y, given, average="micro"),
        "f1": metrics.f1_score(Y, given, average="samples", zero_division=1),
    }[measure]


@pytest.fixture(scope="module")
def model():
    return OneVsRestClassifier(LogisticRegression()).fit(*draw(400, 1))


@pytest.mark.parametrize(("measure", "k"), ASKED)
def test_each_bound_lies_a_little_below_its_measure(model, measure, k):
    X, Y = draw(1000, 2)
    given, scores = model.predict(X), model.predict_proba(X)
    found = certify(model, X, Y, measure=measure, top_k=k)
    seen = measured(measure, k, Y, given, scores)
    assert found.terms["observed"] == pytest.approx(seen)
    assert seen - 0.045 < found.lower < seen - 0.005
    assert Certificate.from_json(found.to_json()) == found
    assert manyclass.verify(found, model, X, Y).lower == found.lower

    ranked = NAMES[np.argsort(-scores)[:, :4]].tolist()
    lists = [[NAMES[row == 1].tolist() for row in table] for table in (given, Y)]
    is_ranking = measure.endswith("_at_k")
    for predictions, truth in [
        (scores if is_ranking else given, Y),
        (sparse.csr_matrix(scores if is_ranking else given), sparse.csr_array(Y)),
        (ranked if is_ranking else lists[0], lists[1]),
        (pd.DataFrame(scores if is_ranking else given, columns=NAMES), lists[1]),
    ]:
        assert certify(predictions, truth, measure=measure, top_k=k).lower == found.lower
    frame = pd.DataFrame(Y, columns=NAMES)
    assert certify(model, X, frame, measure=measure, top_k=k).lower == found.lower


def test_the_first_tag_has_the_binomial_bound():
    found = certify([["a", "b"]] * 100, [["a"]] * 90 + [["b", "c"]] * 6 + [[]] * 4)
    assert found.lower == pytest.approx(stats.beta.ppf(0.05, 90, 11))
    assert str(found) == "the first tag is right at least 83.6% of the time, with 95% confidence"


def test_ties_and_repeats_win_nothing():
    Y = np.tile([1, 0, 0], (50, 1))
    assert certify(np.full((50, 3), 0.5), Y).lower == 0
    found = certify([["a", "a"]] * 50, [{"a"}] * 50, measure="precision_at_k", top_k=2)
    assert found.terms["observed"] == 0.5


@pytest.mark.parametrize(
    "inner", [OneVsRestClassifier(LinearSVC()), KNeighborsClassifier(15)], ids=["margins", "votes"]
)
def test_a_threshold_keeps_its_promise_on_new_rows(inner):
    model = CertifiedClassifier(inner, random_state=0, holdout=0.6).fit(*draw(2000, 3))
    X, Y = draw(2000, 4)
    recall = metrics.recall_score(Y, model.predict(X, recall=0.9), average="micro")
    precision = metrics.precision_score(Y, model.predict(X, precision=0.9), average="micro")
    assert 0.9 < recall < 0.96
    assert 0.9 < precision < 0.99
    assert str(model.restate(recall=0.9)).startswith("at least 90% of the true labels are given")
    with pytest.raises(InputError, match=r"No threshold can promise 99\.9% precision"):
        model.predict(X, precision=0.999)


@pytest.mark.parametrize("n_top", [3, 12])
def test_a_head_is_judged_by_the_tags_that_it_gives(n_top):
    link = Calibration((2.5, 0, 0, 0, 0.5, 0, -3.75), 1.0, n_top, 12, is_exclusive=False)
    head = Head(Weights((WEIGHTS,)), np.zeros(12), NAMES, 1.0, calibration=link, threshold=0.4)
    X, Y = draw(500, 5)
    evidence = tag_evidence(head, X, Targets.of(Y, NAMES), row_of_X)
    tags = unpack(pack(evidence, arrays := {}, "evidence"), arrays).tags
    for threshold, column in [(0.02, 0), (0.5, 10)]:
        given = Targets.joined(head.tag_blocks(X, threshold)).in_form("dense")
        np.testing.assert_array_equal(tags.right_above(threshold), (given * Y).sum(axis=1))
        np.testing.assert_array_equal(tags.n_above[:, column], given.sum(axis=1))
    best = np.argsort(-X @ WEIGHTS)[:, :5]
    np.testing.assert_array_equal(tags.right_among_best(5), np.take_along_axis(Y, best, 1).sum(1))
    with pytest.raises(ValueError, match="malformed"):
        replace(tags, n_right=tags.n_true + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "accuracy"}, "must be one of"),
        ({"measure": "f1", "top_k": 3}, "Leave out top_k"),
        ({"abstain": 0.1}, "for one label a row"),
        ({"method": "margin"}, "the method 'holdout'"),
    ],
)
def test_what_has_no_meaning_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        certify(model, *draw(50, 6), **options)
