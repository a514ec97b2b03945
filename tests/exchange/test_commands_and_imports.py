import json

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from scipy import stats
from sklearn.datasets import dump_svmlight_file
from sklearn.svm import LinearSVC

import manyclass
from manyclass import InputError, LinearClassifier
from manyclass.exchange import from_sklearn


@pytest.fixture
def model_of(tmp_path):
    def model_of(**columns):
        X, y = blobs(c=3)
        table = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(**{"label": y} | columns)
        manyclass.train(table, tmp_path / "model", C=1, identifier=["id"] * ("id" in columns))
        return tmp_path / "model"

    return model_of


@pytest.mark.parametrize("form", ["liblinear", "onnx"])
def test_export_says_how_to_feed_the_file(cli, model_of, tmp_path, form):
    words = ["export", model_of(id=range(120)), "--format", form, "-o", tmp_path / "out"]
    result = cli(*words)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "'a', 'b', unscaled, and without 'id'" in result.stdout
    assert "stays with the model file" in result.stdout
    first = (tmp_path / "out").read_bytes()
    facts = json.loads(cli(*words, "--json").stdout)
    assert (facts["columns"], facts["has_probabilities"]) == (["a", "b"], form == "onnx")
    assert (tmp_path / "out").read_bytes() == first


@pytest.mark.parametrize(
    ("columns", "flags", "reason"),
    [
        ({"note": [f"word{i % 50} and {i}" for i in range(120)]}, "onnx", "'note'"),
        ({"colour": ["red", "green"] * 60}, "liblinear", "'colour'"),
        ({"label": ["x", "y", "z"] * 40}, "liblinear", "--number-labels"),
        ({}, "onnx --number-labels", "keeps the labels"),
        ({}, "pmml", "'liblinear' or 'onnx'"),
    ],
)
def test_a_refusal_gives_its_reason_and_writes_nothing(cli, model_of, columns, flags, reason):
    model = model_of(**columns)
    result = cli("export", model, "-o", model.with_name("out"), "--format", *flags.split())
    assert result.exit_code == 1
    assert reason in result.stderr
    assert list(model.parent.iterdir()) == [model]


def test_an_export_never_replaces_its_model(cli, model_of):
    model = model_of()
    assert "also an input" in cli("export", model, "--format", "onnx", "-o", model).stderr
    assert manyclass.load(model).certificate_


@pytest.fixture
def imported(tmp_path):
    """A saved import, its source, and a LIBSVM file of rows that neither has seen."""
    X, y = blobs(600, c=3)
    peer = LinearSVC(C=0.123).fit(X[:200], y[:200])
    manyclass.save(from_sklearn(peer), tmp_path / "model")
    dump_svmlight_file(X[200:], y[200:], str(tmp_path / "data"), zero_based=False)
    return tmp_path / "model", tmp_path / "data", peer.predict(X[200:]), y[200:]


def test_an_import_is_saved_and_predicts_and_is_certified(cli, imported):
    model, data, predicted, y = imported
    assert cli("predict", model, data).stdout.split()[1:] == predicted.astype(str).tolist()
    errors = int((predicted != y).sum())
    certificate = json.loads(cli("certify", model, data, "--json").stdout)
    assert certificate["errors"] == errors
    assert certificate["upper"] == pytest.approx(stats.beta.ppf(0.95, errors + 1, 400 - errors))


def test_an_import_claims_nothing_about_its_fit(cli, imported):
    model = imported[0]
    facts = json.loads(cli("inspect", model, "--json").stdout)
    assert set(facts["parameters"].values()) == {None, "unknown"}
    assert [facts[name] for name in ("C", "objective", "gap", "n_iter")] == [None] * 4
    assert facts["solver"] == "imported from scikit-learn (LinearSVC)"
    summary = cli("inspect", model).stdout
    assert "imported from scikit-learn (LinearSVC)" in summary
    assert not [word for word in ("gap", "objective", "C =", "loss", "None") if word in summary]
    assert "Bounds on the error" in cli("bounds", model, imported[1]).stdout
    loaded = manyclass.load(model)
    assert isinstance(loaded, LinearClassifier)
    with pytest.raises(InputError, match="'unknown'"):  # There are no settings to fit again with.
        loaded.fit(np.eye(3), [0, 1, 2])
