"""Lazy predictions, which need no cluster, and the score."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import sparse
from sklearn.naive_bayes import GaussianNB

import manyclass
from manyclass import InputError, LinearClassifier

X, CODES = blobs(300, 4, 5, separation=0.7)
Y = np.array(["a", "bb", "ccc", "dddd", "eeeee"])[CODES]
TABLE = pd.DataFrame(X, columns=list("wxyz"))
METHODS = ["predict", "predict_top_k", "predict_proba", "predict_log_proba", "decision_function"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", ["dense", "sparse", "frame"])
@pytest.mark.parametrize("labels", [Y, CODES == 0], ids=["text", "two"])
def test_lazy_answers_are_the_eager_ones(method, form, labels):
    whole, rows = X, da.from_array(X, ((100, 0, 200), 3))
    if form == "sparse":
        rows = rows.rechunk({1: -1}).map_blocks(sparse.csr_matrix)
    elif form == "frame":
        whole, rows = TABLE[100:], dd.from_pandas(TABLE, npartitions=4)
        rows = rows.map_partitions(lambda part: part[part.index >= 100])
    answer = getattr(LinearClassifier(C=1).fit(TABLE if form == "frame" else X, labels), method)
    lazy, eager = answer(rows), answer(whole)
    assert isinstance(lazy, da.Array)
    assert (lazy.dtype, lazy.shape[1:]) == (eager.dtype, eager.shape[1:])
    same = np.testing.assert_allclose if eager.dtype == float else np.testing.assert_array_equal
    same(lazy.compute(), eager)


@pytest.mark.parametrize("kind", ["ours", "foreign", "trained"])
def test_sets_and_abstention_need_no_cluster(kind):
    rows = TABLE[150:]
    if kind == "trained":
        fitted = manyclass.train(TABLE[:150].assign(label=Y[:150]), C=1, all_rows=True)
    else:
        fitted = GaussianNB() if kind == "foreign" else LinearClassifier(C=1)
        fitted.fit(TABLE[:150], Y[:150])
    model = manyclass.calibrate(fitted, rows, Y[150:])
    lazy = dd.from_pandas(TABLE, npartitions=4).map_partitions(lambda part: part[part.index >= 150])
    found, expected = (model.predict_set(given, 0.8, score="aps") for given in (lazy, rows))
    assert (list(found), found.guarantee) == (list(expected), expected.guarantee)
    answers = model.predict_or_abstain(lazy, 0.75)
    assert isinstance(answers, da.Array)
    assert answers.compute().tolist() == model.predict_or_abstain(rows, 0.75).tolist()
    with pytest.raises(InputError, match="no rows"):
        model.predict_set(lazy[lazy["w"] > 99])


def test_nothing_is_computed_early_and_a_refit_changes_nothing():
    reads, model = [], LinearClassifier(C=1).fit(X, Y)
    rows = da.from_delayed(dask.delayed(lambda: reads.append(1) or X)(), X.shape, float)
    lazy, eager = model.predict(rows), model.predict(X)
    assert not reads
    model.fit(X, CODES[::-1])
    assert lazy.compute().tolist() == eager.tolist()


def test_wrong_columns_are_refused_at_once_and_bad_values_by_block():
    model = LinearClassifier(C=1).fit(TABLE, Y)
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(dd.from_pandas(TABLE[list("xwyz")]))
    spoilt = TABLE.copy()
    spoilt.iloc[160, 1] = np.nan
    with pytest.raises(InputError, match=r"In block 1 of X.* NaN in row 10, column 1 \('x'\)"):
        model.predict(dd.from_pandas(spoilt, npartitions=2)).compute()


def test_the_score_is_the_eager_one(client):
    model, weights = LinearClassifier(C=1).fit(X, Y), np.arange(300.0)
    rows, labels = da.from_array(X, (70, 4)), da.from_array(Y, 45)
    assert 0.3 < model.score(rows, labels) == model.score(X, Y) < 1
    assert model.score(rows, Y, weights) == pytest.approx(model.score(X, Y, weights))
