"""Copies flatter a bound. Rows that are equal by chance do not, and must pass in silence."""

import false_alarms
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer

import manyclass
from manyclass import CertifiedClassifier, LinearClassifier, certify, verify
from manyclass._certificates.copies import _chance_of_so_few

RNG = np.random.default_rng(0)
X, y = RNG.normal(size=(600, 400)), RNG.integers(2, size=600)
STRUCTURES = {
    "pairs": np.r_[:500, :110],
    "a few rows often": np.r_[:500, np.tile(np.arange(12), 9)],
    "one row very often": np.r_[:500, [0] * 110],
    "one class": np.r_[:500, np.flatnonzero(y)[:110]],
}
PAIRS = STRUCTURES["pairs"]
FLATTERING = "duplicates of rows here or in the training data"


def has_assumption(certificate):
    return any("not copies" in line for line in certificate.assumptions)


def nearest():
    return KNeighborsClassifier(1, algorithm="brute")


@pytest.mark.parametrize("structure", STRUCTURES)
def test_under_a_fifth_of_copies_are_noticed(structure):
    rows = STRUCTURES[structure]
    with pytest.warns(UserWarning, match=FLATTERING):
        model = CertifiedClassifier(nearest(), random_state=0).fit(X[rows], y[rows])
    assert has_assumption(model.certificate_)
    assert has_assumption(model.restate(per_class=True))


@pytest.mark.parametrize("form", ["binary", "sparse", "two columns", "texts", "frame"])
def test_they_are_noticed_in_any_kind_of_row(form):
    texts = np.array([" ".join(f"w{k}" for k in np.flatnonzero(row > 1.5)) for row in X], object)
    rows = {
        "binary": (X > 0)[PAIRS] * 1,
        "sparse": sparse.csr_matrix(X * (X > 1.5))[PAIRS],
        "two columns": X[PAIRS, :2],
        "texts": texts[PAIRS].tolist(),
        "frame": pd.DataFrame(X[PAIRS, :20]),
    }[form]
    learner = make_pipeline(CountVectorizer(), nearest()) if form == "texts" else nearest()
    with pytest.warns(UserWarning, match=FLATTERING):
        CertifiedClassifier(learner, random_state=0).fit(rows, y[PAIRS])


@pytest.mark.parametrize("method", ["pick_to_learn", "transfer"])
def test_they_are_noticed_by_the_methods_that_use_every_row(method):
    more = {"unlabelled": X[500:]} if method == "transfer" else {}
    with pytest.warns(UserWarning, match=FLATTERING):
        model = CertifiedClassifier(nearest(), method, random_state=0, holdout=0.25).fit(
            X[PAIRS], y[PAIRS], **more
        )
    assert has_assumption(model.certificate_)


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_they_are_noticed_in_a_file_and_after_the_users_own_split(tmp_path):
    frame = pd.DataFrame(X[RNG.permutation(PAIRS)][:, 1:]).add_prefix("x")
    frame["label"] = frame["x0"].map(dict(zip(X[:, 1], y, strict=True)))
    with pytest.warns(UserWarning, match=FLATTERING):
        model = manyclass.train(frame, C=100, tol=0.01)
    assert has_assumption(model.top5_certificate_)
    with pytest.warns(UserWarning, match=FLATTERING):
        assert verify(model.certificate_, model, frame) == model.certificate_
    bare = LinearClassifier(C=100, tol=0.01).fit(frame.iloc[:450, :-1], frame["label"][:450])
    frame[450:].to_parquet(tmp_path / "test.parquet")
    for rows in ([tmp_path / "test.parquet"], [frame.iloc[450:, :-1], frame["label"][450:]]):
        with pytest.warns(UserWarning, match=FLATTERING):
            assert has_assumption(certify(bare, *rows))


def test_a_column_that_the_model_drops_does_not_hide_them():
    rows = np.column_stack([np.arange(610), X[PAIRS]])
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[:, 1:]), nearest())
    with pytest.warns(UserWarning, match=FLATTERING):
        CertifiedClassifier(pipeline, random_state=0).fit(rows, y[PAIRS])


def test_a_step_that_makes_rows_equal_raises_no_alarm():
    pipeline = make_pipeline(Binarizer(), nearest())
    labels = (X[:, :9] > 0).sum(axis=1) % 2
    fitted = CertifiedClassifier(pipeline, random_state=0).fit(X[:400, :9], labels[:400])
    assert has_assumption(certify(fitted, X[400:, :9], labels[400:]))


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_they_are_noticed_from_disk(tmp_path):
    pd.DataFrame(X[PAIRS]).add_prefix("x").assign(label=y[PAIRS]).to_parquet(tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match=FLATTERING):
        model = manyclass.train(tmp_path / "a.parquet", C=100, tol=0.01, memory="8MB")
    assert model.certificate_.settings["is_drawn_by_row"]
    assert has_assumption(model.certificate_)


def test_groups_that_split_copies_do_not_hide_them():
    with pytest.warns(UserWarning, match=FLATTERING):
        CertifiedClassifier(nearest(), random_state=0).fit(X[PAIRS], y[PAIRS], groups=range(610))
    model = CertifiedClassifier(nearest(), random_state=0).fit(X[PAIRS], y[PAIRS], groups=PAIRS)
    assert not has_assumption(model.certificate_)


def test_a_small_set_of_nothing_but_copies_is_noticed():
    rows = np.tile(np.arange(30), 3)
    with pytest.warns(UserWarning, match=FLATTERING):
        certify(nearest().fit(X[100:], y[100:]), X[rows], y[rows])


def test_the_comparison_is_fishers_exact_test():
    for _ in range(20):
        is_error, is_repeated = RNG.random((2, 60)) < RNG.random((2, 1))
        counts = [[np.sum((is_repeated == a) & (is_error == b)) for b in (1, 0)] for a in (1, 0)]
        expected = stats.fisher_exact(counts, "less").pvalue
        assert _chance_of_so_few(is_error, is_repeated) == pytest.approx(expected)


@pytest.mark.parametrize("name", false_alarms.SOURCES)
def test_rows_that_are_equal_by_chance_raise_no_alarm(name):
    assert not false_alarms.simulate(name, 3)
