"""Rows that trained, tuned or picked a model must not pass for new ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import manyclass
from manyclass import CertifiedClassifier, InputError, LinearClassifier, calibrate, certify, verify

RNG = np.random.default_rng(0)
X, NEW_X = RNG.normal(size=(2, 300, 60)).astype(np.float32)
y, NEW_Y = RNG.integers(2, size=(2, 300))


def learner():
    return LinearClassifier(C=10, tol=0.01)


def says(certificate, words):
    return any(words in line for line in certificate.assumptions)


def table(rows, labels):
    return pd.DataFrame(rows[:, :8].astype(float)).add_prefix("x").assign(label=labels)


@pytest.mark.parametrize("last", [learner(), LogisticRegression()])
def test_rows_behind_a_step_that_blurs_them_are_noticed(last):
    pipeline = make_pipeline(PCA(30, svd_solver="randomized", random_state=0), last).fit(X, y)
    order = RNG.permutation(300)
    for rows, labels in ((X, y), (X[order].astype(float), y[order])):
        with pytest.warns(UserWarning, match="in whatever form"):
            found = certify(pipeline, rows, labels)
        assert says(found, "not its training rows")
    for rows, labels in ((X[:100], y[:100]), (NEW_X, NEW_Y)):
        assert says(certify(pipeline, rows, labels), "was not checked")


def test_rows_behind_a_target_encoder_are_noticed():
    codes = RNG.integers(200, size=(300, 3))
    pipeline = make_pipeline(TargetEncoder(), learner()).fit(codes, y)
    with pytest.warns(UserWarning, match="labels of the model's training rows"):
        assert says(certify(pipeline, codes, y), "its TargetEncoder step")


def test_a_certificate_says_whether_independence_was_checked():
    ours, theirs = learner().fit(X, y), LogisticRegression().fit(X, y)
    scaled = make_pipeline(StandardScaler(), learner()).fit(X, y)
    for model in (ours, scaled, manyclass.compress(ours)):
        assert not says(certify(model, NEW_X, NEW_Y), "not checked")
    for model in (
        theirs,
        manyclass.exchange.from_sklearn(theirs),
        manyclass.exchange.to_sklearn(ours),
    ):
        assert says(certify(model, NEW_X, NEW_Y), "not checked")
        assert says(calibrate(model, NEW_X, NEW_Y).restate(per_class=True), "not checked")
    assert says(certify(ours.predict(X), y), "not checked")


@pytest.mark.parametrize(
    "model",
    [
        CertifiedClassifier(make_pipeline(PCA(5), LogisticRegression())),
        CertifiedClassifier(DecisionTreeClassifier(), "pick_to_learn"),
        CertifiedClassifier(LogisticRegression(), "margin"),
        CalibratedClassifierCV(learner(), cv=2),
        OneVsRestClassifier(learner()),
        KNeighborsClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_libraries_models_are_checked_where_a_part_remembers_the_rows(model):
    model.fit(X, y)
    recalibrated = calibrate(model, NEW_X, NEW_Y)
    for each in (model, recalibrated):
        with pytest.raises(InputError, match="trained the model"):
            certify(each, X[::-3], y[::-3])
    with pytest.raises(InputError, match="trained the model"):
        CertifiedClassifier(FrozenEstimator(model)).fit(X, y)


COPIED = {
    "twice": np.repeat(np.arange(300), 2),
    "five times": np.tile(np.arange(300), 5),
    "one class": np.concatenate([np.arange(300), *[np.flatnonzero(y)] * 3]),
}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("copies", COPIED)
def test_copies_in_training_do_not_hide_its_rows(copies, form):
    rows, labels = form(X[COPIED[copies]]), y[COPIED[copies]]
    model = learner().fit(rows, labels)
    for count in (20, 150, 300):
        with pytest.raises(InputError, match="trained the model"):
            certify(model, X[:count], y[:count])
    with pytest.raises(InputError, match="validation rows are also in X"):
        CertifiedClassifier().fit(rows, labels, X_val=X[:150], y_val=y[:150])
    with (
        pytest.warns(UserWarning, match="duplicates"),
        pytest.raises(InputError, match="include rows that trained"),
    ):
        certify(model, rows, labels, method="transfer", unlabelled=X[:150])
    assert certify(model, NEW_X, NEW_Y).rows == 300


def test_a_few_training_rows_among_new_ones_draw_a_warning():
    rows, labels = np.vstack([X[:10], NEW_X]), np.concatenate([y[:10], NEW_Y])
    with pytest.warns(UserWarning, match="include 10 with the very features"):
        assert says(certify(learner().fit(X, y), rows, labels), "not its training rows")


def test_a_certificate_says_when_the_model_remembers_only_some_of_its_rows():
    rows, labels = RNG.normal(size=(20_100, 2)), RNG.integers(2, size=20_100)
    model = learner().fit(rows[100:], labels[100:])
    assert says(certify(model, rows[:100], labels[:100]), "the 8,192 training rows")


def test_the_rows_of_a_bootstrap_sample_draw_a_warning_at_least():
    drawn = RNG.integers(300, size=300)
    model = KNeighborsClassifier(1).fit(X[drawn], y[drawn])
    with pytest.warns(UserWarning, match="duplicates of rows here or in the training data"):
        assert says(certify(model, X[:60], y[:60]), "not copies")


@pytest.mark.parametrize("method", ["holdout", "pick_to_learn", "pac_bayes"])
def test_validation_rows_may_not_be_among_the_rows(method):
    with pytest.raises(InputError, match="validation rows are also in X"):
        CertifiedClassifier(None, method).fit(X, y, X_val=X[::-4], y_val=y[::-4])


@pytest.mark.parametrize(("distinct", "times"), [(3, 1000), (1, 50), (100, 30), (250, 4)])
def test_repeating_unlabelled_inputs_does_not_make_more_of_them(distinct, times):
    repeated = np.tile(NEW_X[:distinct], (times, 1))
    with pytest.raises(InputError, match="repeat one another"):
        certify(learner().fit(X, y), X, y, method="transfer", unlabelled=repeated)


@pytest.mark.filterwarnings("ignore:.*are duplicates of others")
def test_nor_does_repeating_inputs_that_the_labelled_rows_have_too():
    rows = RNG.integers(6, size=(300, 2))
    with pytest.raises(InputError, match="unlabelled inputs"):
        certify(learner().fit(rows, y), rows, y, method="transfer", unlabelled=rows[[0, 1] * 900])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    table(X, y).to_csv(folder / "train", index=False)
    table(X, y).round(3).to_csv(folder / "rounded", index=False)
    table(X, y)[::-3].to_csv(folder / "part", index=False)
    table(NEW_X, NEW_Y).to_csv(folder / "test", index=False)
    with pytest.warns(UserWarning, match="no better"):  # The labels are noise.
        manyclass.train(folder / "train", folder / "model", C=1)
    return folder


@pytest.mark.parametrize("name", ["train", "part", "rounded"])
def test_evaluate_warns_of_training_rows(name, cli, folder):
    with pytest.warns(UserWarning, match="trained the model"):
        manyclass.evaluate(folder / "model", folder / name)
    result = cli("evaluate", folder / "model", folder / name)
    assert (result.exit_code, "trained the model" in result.stderr) == (0, True)


def test_evaluate_warns_of_arrays_too_and_not_of_new_rows(cli, folder):
    with pytest.warns(UserWarning, match="trained the model"):
        manyclass.evaluate(learner().fit(X, y), X[:50], y[:50])
    assert cli("evaluate", folder / "model", folder / "test").stderr == ""


def test_training_rows_that_were_rounded_are_noticed(folder):
    with pytest.warns(UserWarning, match="in whatever form"):
        assert says(certify(folder / "model", folder / "rounded"), "not its training rows")


def test_rows_that_picked_a_model_keep_their_candidates(cli, folder, tmp_path):
    picked, test = tmp_path / "picked", table(NEW_X, NEW_Y)
    cli("certify", folder / "model", folder / "test", "--candidates", 1000, "-o", picked)
    model = manyclass.load(picked)
    due = certify(folder / "model", folder / "test", delta=0.05 / 1000).upper
    assert model.certificate_.upper == calibrate(picked, folder / "test").certificate_.upper == due
    assert verify(model.certificate_, model, folder / "test") == model.certificate_
    for rows in (test[::-1], test[:100], test.assign(label=1 - NEW_Y)):
        again = calibrate(model, rows)
        assert again.certificate_.settings["candidates"] == 1000
        with pytest.raises(InputError, match="picked on all its rows"):
            again.predict_set(rows)
    smaller = manyclass.compress(model, certify=test[::-1], candidates=2)
    assert smaller.certificate_.settings["candidates"] == 2000
    fresh = calibrate(model, table(RNG.normal(size=(300, 8)), y[::-1]))
    assert "candidates" not in fresh.certificate_.settings
    for later in (fresh, manyclass.compress(model)):
        manyclass.save(later, tmp_path / "later")
        assert certify(tmp_path / "later", test[::-1]).settings["candidates"] == 1000
    manyclass.report(model, folder / "test", tmp_path / "page.html")
    assert "Checked on new rows" not in (tmp_path / "page.html").read_text()


def test_a_bare_classifier_keeps_its_candidates_too(tmp_path):
    bare = learner().fit(X, y)
    picked = manyclass.compress(bare, tmp_path / "m", certify=NEW_X, y=NEW_Y, candidates=50)
    for model in (picked, manyclass.load(tmp_path / "m")):
        assert certify(model, NEW_X[::2], NEW_Y[::2]).settings["candidates"] == 50
        refrozen = CertifiedClassifier(FrozenEstimator(model)).fit(NEW_X, NEW_Y)
        assert refrozen.certificate_.upper == picked.certificate_.upper
        with pytest.raises(InputError, match="picked on all its rows"):
            refrozen.restate()
