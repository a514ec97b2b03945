import json

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import sparse, stats
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import manyclass
from manyclass import (
    Certificate,
    CertifiedClassifier,
    InputError,
    LinearClassifier,
    NormSearch,
    certify,
    verify,
)
from manyclass._certificates.fingerprints import are_reused, fingerprint_rows, row_fingerprints
from manyclass._certificates.splits import split_rows

ALL_X, ALL_Y = blobs(900, 4, 4, separation=1.5)
X, y, NEW_X, NEW_Y = ALL_X[:600], ALL_Y[:600], ALL_X[600:], ALL_Y[600:]


def extras(method):
    return {"unlabelled": NEW_X} if "transfer" in method else {}


@pytest.fixture(scope="module")
def model():
    return LinearClassifier(C=1).fit(X, y)


@pytest.mark.parametrize(
    "estimator",
    [LinearClassifier(), LogisticRegression(), SVC(), make_pipeline(PCA(2), LinearClassifier())],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_default_is_the_exact_binomial_bound_for_any_classifier(estimator):
    errors = np.sum(estimator.fit(X, y).predict(NEW_X) != NEW_Y)
    found = certify(estimator, NEW_X, NEW_Y, 0.01)
    assert found.upper == pytest.approx(stats.beta.ppf(0.99, errors + 1, 300 - errors))
    second = np.argsort(-estimator.decision_function(NEW_X))[:, :2]
    assert certify(estimator, NEW_X, NEW_Y, top_k=2).errors == np.sum(
        (second != NEW_Y[:, None]).all(1)
    )


def test_plain_arrays_stand_in_for_a_model(model):
    expected = [certify(model, NEW_X, NEW_Y, top_k=k).upper for k in (1, 2)]
    assert certify(model.predict(NEW_X), NEW_Y).upper == expected[0]
    assert certify(None, model.predict(NEW_X).tolist(), pd.Series(NEW_Y)).upper == expected[0]
    for table in (model.predict_top_k(NEW_X, 3), model.predict_proba(NEW_X)):
        assert certify(table, y=NEW_Y, top_k=2).upper == expected[1]
    names = np.array(list("abcd"))
    assert certify(model.decision_function(NEW_X), names[NEW_Y], classes=names).upper == expected[0]
    assert certify([np.nan, None, 1], [np.nan, None, 1]).errors == 2


def test_ties_and_unseen_labels_are_errors(model):
    blind = LinearClassifier(C=1, fit_intercept=False).fit(X, y)
    assert certify(blind, np.zeros((30, 4)), np.zeros(30, int), top_k=3).errors == 30
    assert certify(DummyClassifier().fit(X, y), NEW_X, 0 * NEW_Y).errors == 300
    found = certify(model, NEW_X, np.where(NEW_Y == 3, 9, NEW_Y), top_k=4)
    assert found.errors == found.unseen_rows == 75
    assert "75 of them with an unseen label" in found.basis


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 0.95}, "give 0.05"),
        ({"delta": float("nan")}, "between 0 and 1"),
        ({"top_k": 0}, "whole number"),
        ({"method": "structural_risk"}, "bounds nothing"),
        ({"method": "AERC"}, "bounds nothing"),
        ({"method": []}, "must be one of"),
        ({"method": "pick_to_learn"}, "CertifiedClassifier"),
        ({"method": "transfer"}, "unlabelled="),
        ({"method": "transfer", "unlabelled": NEW_X}, "include rows that trained"),
        ({"method": "transfer", "unlabelled": X}, "include rows that trained"),
        ({"method": "pac_bayes", "top_k": 2}, "top-1 error only"),
        ({"method": "margin", "per_class": True}, "need the method 'holdout'"),
        ({"method": "margin", "groups": NEW_Y}, "not independent"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"groups": [None] * 300}, "has no group"),
        ({"y": NEW_Y[:5]}, "300 rows and y 5"),
        ({"y": None}, "needs labels"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(options, message, model):
    with pytest.raises(InputError, match=message):
        certify(model, NEW_X, **{"y": NEW_Y, **options})


@pytest.mark.parametrize(
    "reuse",
    [
        lambda: (X, y),
        lambda: (X[::-7].astype(np.float32), y[::-7]),
        lambda: (sparse.csr_matrix(X[:12]), y[:12]),
        lambda: (ALL_X[540:], ALL_Y[540:]),
        lambda: (X, (y + 1) % 4),
    ],
)
def test_training_rows_are_refused_in_any_form(reuse, model, tmp_path):
    manyclass.save(model, tmp_path / "model")
    for own in (model, manyclass.load(tmp_path / "model"), FrozenEstimator(model)):
        with pytest.raises(InputError, match="trained the model"):
            certify(own, *reuse())


@pytest.mark.parametrize("method", ["holdout", "pick_to_learn"])
def test_training_rows_are_noticed_behind_wrappers(method):
    pipeline = make_pipeline(StandardScaler(), LinearClassifier(C=1))
    wrapped = CertifiedClassifier(pipeline, method, random_state=0).fit(X, y)
    with pytest.raises(InputError, match="trained the model"):
        certify(wrapped, X, y)
    if method == "pick_to_learn":  # It is right on the rows that it did not pick.
        offered = split_rows(y, 0).held_out
        right = offered[wrapped.predict(X[offered]) == y[offered]]
        with pytest.raises(InputError, match="trained the model"):
            certify(wrapped, X[right], y[right])


@pytest.mark.parametrize("n_values", [2, 10, 100, 1000, 30_000])
def test_rows_that_coincide_by_chance_are_not_taken_for_training_rows(n_values):
    rng = np.random.default_rng(0)
    for _ in range(60):
        first, second = (rng.zipf(1.2, (rng.choice([30, 500]), 1)) % n_values for _ in range(2))
        known = fingerprint_rows(first, np.arange(2), np.zeros(len(first), int))
        assert not are_reused(known, row_fingerprints(second))
        assert are_reused(known, row_fingerprints(first))


def test_a_sample_of_the_rows_is_enough_to_notice_a_large_training_set():
    rows = np.random.default_rng(0).integers(2, size=(50_000, 40))
    known = fingerprint_rows(rows, np.arange(2), rows[:, 0])
    assert len(known) < 10_000
    assert are_reused(known, row_fingerprints(rows[1234:1334]))


def test_many_duplicates_draw_a_warning_unless_they_are_grouped(model):
    copies = np.repeat(np.arange(100), 3)
    with pytest.warns(UserWarning, match="200 of 300 rows are duplicates"):
        certify(model, NEW_X[copies], NEW_Y[copies])
    with pytest.warns(UserWarning, match="duplicates"):
        CertifiedClassifier(LinearClassifier(C=1)).fit(X[copies], y[copies])
    found = certify(model, NEW_X[copies], NEW_Y[copies], groups=copies)
    assert found.upper == certify(model, NEW_X[:100], NEW_Y[:100]).upper
    assert str(found).startswith("on a random row of a new group, error is at most")


def test_groups_stay_on_one_side_and_reach_the_tuning():
    """A group's rows are equal and its label is noise, so only a leak could predict it."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    rows, labels = rng.normal(size=(200, 3))[groups], rng.integers(4, size=200)[groups]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 2]}, cv=GroupKFold(2))
    found = CertifiedClassifier(search, random_state=0).fit(rows, labels, groups=groups)
    assert (found.certificate_.rows, found.certificate_.unit) == (40, "group")
    assert found.certificate_.upper > 0.75
    assert verify(found.certificate_, found, rows, labels, groups=groups) == found.certificate_


def test_the_least_of_several_divides_delta(model):
    methods = ["pac_bayes", "margin", "transfer"]
    least = certify(model, X, y, 0.06, method=methods, unlabelled=NEW_X)
    each = [certify(model, X, y, 0.02, method=m, **extras(m)).upper for m in methods]
    assert (least.upper, least.delta) == (pytest.approx(min(each)), 0.06)
    assert sum(least.delta_spent.values()) == pytest.approx(0.06)
    assert verify(least, model, X, y, unlabelled=NEW_X) == least
    picked = certify(model, NEW_X, NEW_Y, candidates=20)
    assert picked.upper == certify(model, NEW_X, NEW_Y, 0.05 / 20).upper
    assert "95% confidence" in str(picked)


def test_a_reference_pays_for_the_search_whose_winner_it_copies():
    search = NormSearch(p=[2], radius=[1, 3, 10, 30]).fit(X, y)
    whole, winner = (
        certify(m, X, y, method="transfer", unlabelled=NEW_X)
        for m in (search, search.best_estimator_)
    )
    assert len(whole.delta_spent) == 2
    assert winner.delta_spent["the tuning that it copies"] == pytest.approx(0.05 * 3 / 4)


@pytest.mark.parametrize("method", ["transfer", "pac_bayes"])
def test_an_imported_model_gets_a_reference_of_ours(method):
    imported = manyclass.exchange.from_sklearn(LogisticRegression().fit(X, y))
    found = certify(imported, X, y, method=method, **extras(method))
    assert 1 - imported.score(NEW_X, NEW_Y) < found.upper < 0.9


def test_a_model_that_is_unfitted_or_meets_foreign_labels_says_so(model):
    with pytest.raises(NotFittedError):
        certify(LinearClassifier(), NEW_X, NEW_Y)
    with pytest.warns(UserWarning, match="No label, such as '10', is one of the model's"):
        assert certify(model, NEW_X, NEW_Y + 10).is_vacuous
    assert "99.9999999999% confidence" in str(certify(model, NEW_X, NEW_Y, 1e-40))


def test_groups_work_under_metadata_routing():
    pipeline = make_pipeline(StandardScaler(), LinearClassifier(C=1))
    with config_context(enable_metadata_routing=True):
        fitted = CertifiedClassifier(pipeline).fit(X, y, groups=np.arange(600) // 3)
    assert fitted.certificate_.rows == 40


def test_per_class_bounds_share_delta_among_the_classes_that_have_rows(model):
    rows = NEW_Y != 2
    found = certify(model, NEW_X[rows], NEW_Y[rows], per_class=True)
    for bound in found.per_class:
        errors = np.sum(model.predict(NEW_X[bound.label == NEW_Y]) != bound.label)
        expected = stats.beta.ppf(1 - 0.05 / 3, errors + 1, 75 - errors)
        assert bound.upper == pytest.approx(1 if bound.label == 2 else expected)


def test_the_record_exports_and_displays_with_its_text_escaped():
    found = certify(["<b>", "a"] * 20, ["<b>", "<script>"] * 20, per_class=True)
    assert "<script>" not in found._repr_html_()
    assert "&lt;script&gt;" in found._repr_html_()
    record = json.loads(found.to_json())
    assert record["sentence"] == str(found)
    assert len(record["model_hash"]) == len(record["data_hash"]) == 64
    with pytest.raises(InputError, match="does not match"):
        Certificate.from_json(json.dumps(record | {"upper": 0.01}))
    assert str(certify([0], [1])).endswith("a vacuous bound")
