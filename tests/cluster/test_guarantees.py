"""Certificates and bounds on a cluster, against those of the same rows in memory."""

from dataclasses import asdict, replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier, bounds

ROWS, LABELS = blobs(1200, 6, 8, separation=0.8)
SEEN, (X, Y) = (ROWS[:500], LABELS[:500]), (ROWS[500:], LABELS[500:])
LAZY = da.from_array(X, ((300, 0, 150, 250), 6)), da.from_array(Y, 111)
GROUPS = np.arange(700) // 3


@pytest.fixture(scope="module")
def model():
    return LinearClassifier(C=1).fit(*SEEN)


def stated(certificate):
    return asdict(replace(certificate, data_hash=""))


@pytest.mark.parametrize(
    "options", [{}, {"top_k": 2}, {"per_class": True}, {"abstain": 0.3}, {"groups": GROUPS}]
)
def test_a_certificate_is_the_one_from_memory(client, model, options):
    found, expected = (manyclass.certify(model, *rows, **options) for rows in (LAZY, (X, Y)))
    assert found.threshold == pytest.approx(expected.threshold)
    assert stated(found) == stated(replace(expected, threshold=found.threshold))


def test_foreign_and_trained_models_are_certified(client):
    foreign = GaussianNB().fit(*SEEN)
    assert stated(manyclass.certify(foreign, *LAZY)) == stated(manyclass.certify(foreign, X, Y))
    table = pd.DataFrame(ROWS, columns=list("abcdef")).assign(label=LABELS.astype(str))
    trained = manyclass.train(table[:500], label="label", C=1)
    found = manyclass.certify(trained, dd.from_pandas(table[500:], npartitions=3))
    assert stated(found) == stated(manyclass.certify(trained, table[500:]))


def test_a_predict_of_its_own_is_counted_or_refused(client):
    class Shifted(LinearClassifier):
        def predict(self, X):
            return (super().predict(X) + 1) % 8

    shifted = Shifted(C=1).fit(*SEEN)
    assert manyclass.certify(shifted, *LAZY).errors == (shifted.predict(X) != Y).sum()
    trained = manyclass.train({"x": SEEN[0], "label": SEEN[1]}, C=1)
    trained.predict = shifted.predict
    with pytest.raises(InputError, match="predict of its own"):
        manyclass.certify(trained, *LAZY)


def test_a_certificate_is_verified_in_any_blocks_and_on_no_other_rows(client, model):
    certificate = manyclass.certify(model, *LAZY)
    assert manyclass.verify(certificate, model, da.from_array(X, 400), Y) == certificate
    with pytest.raises(InputError, match="other rows"):
        manyclass.verify(certificate, model, LAZY[0] + 1e-9, Y)


def test_training_rows_are_recognised_from_either_side(client, model):
    with pytest.raises(InputError, match="trained the model"):
        manyclass.certify(model, da.from_array(SEEN[0], 200), SEEN[1])
    with pytest.raises(InputError, match="trained the model"):
        manyclass.certify(LinearClassifier(C=0.01).fit(*LAZY), X[100:400], Y[100:400])


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_a_certified_fit_holds_out_the_rows_that_it_would_in_memory(client, groups):
    def fitted(*rows):
        outer = CertifiedClassifier(LinearClassifier(C=0.01, tol=1e-7), random_state=3)
        return outer.fit(*rows, groups=groups, sample_weight=1 + np.arange(700) % 2)

    found, expected = fitted(*LAZY), fitted(X, Y)
    assert found.estimator_.objective_ == pytest.approx(expected.estimator_.objective_, rel=2e-7)
    assert str(found.certificate_) == str(expected.certificate_)
    assert found.certificate_.basis == expected.certificate_.basis
    assert list(found.predict_set(SEEN[0][:9], 0.8)) == list(expected.predict_set(SEEN[0][:9], 0.8))
    assert found.score(*LAZY) == expected.score(X, Y)
    assert manyclass.verify(found.certificate_, found, *LAZY, groups=groups) == found.certificate_


def test_what_needs_rows_in_memory_is_refused(client, model):
    with pytest.raises(InputError, match="need the method 'holdout'"):
        manyclass.certify(model, *LAZY, method="pac_bayes")
    with pytest.raises(InputError, match="need the method 'holdout'"):
        CertifiedClassifier(method="pick_to_learn").fit(*LAZY)
    with pytest.raises(InputError, match="cannot be fitted on a cluster"):
        CertifiedClassifier(GaussianNB()).fit(*LAZY)


def test_sets_and_abstention_are_those_from_memory(client, model):
    calibrated = manyclass.calibrate(model, *LAZY)
    assert list(calibrated.predict_set(LAZY[0], 0.8)) == list(calibrated.predict_set(X, 0.8))
    answers = calibrated.predict_or_abstain(LAZY[0], 0.3).compute()
    assert answers.tolist() == calibrated.predict_or_abstain(X, 0.3).tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_summary_is_the_one_from_memory(client, form, intercept):
    rows = X.astype(np.float32)
    lazy = da.from_array(rows, (250, 6)).map_blocks(form)
    found, expected = (
        asdict(bounds.summarise(given, 8, intercept=intercept, row_limit=50))
        for given in (lazy, form(rows))
    )
    for name, value in expected.items():
        is_plain = value is None or isinstance(value, int)
        assert found[name] == (value if is_plain else pytest.approx(value, rel=1e-10))


def test_a_kernel_summary_errs_upwards(client):
    found, exact = (bounds.summarise(rows, 8, kernel=np.inner) for rows in (LAZY[0], X))
    assert found.sum_of_squares == pytest.approx(exact.sum_of_squares)
    assert found.top_eigenvalue >= exact.top_eigenvalue
    assert not found.is_spectrum_exact


def test_the_table_of_bounds_is_the_one_from_memory(client, model):
    found = bounds.bound_table(model, da.from_array(SEEN[0], 180), SEEN[1])
    expected = bounds.bound_table(model, *SEEN, draws=0)
    assert found.margins == pytest.approx(expected.margins)
    assert [b.value for b in found.bounds] == pytest.approx([b.value for b in expected.bounds])
