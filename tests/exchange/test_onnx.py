import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from referees import LETTER_TEST, blobs
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier
from manyclass._exchange import onnx_writer
from manyclass._prediction.calibration import Calibration
from manyclass._prediction.spline import Spline
from manyclass._readers.data_file import DataFile
from manyclass.exchange import export


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def agree(path, run_onnx):
    """Exports a model, and checks that ONNX Runtime answers X as the model answers the data."""

    def agree(model, X, data=None):
        data = X if data is None else data
        export(model, path, format="onnx")
        outputs = run_onnx(path, X)
        has_probabilities = hasattr(model, "predict_proba")
        assert list(outputs) == ["label", *["probabilities"] * has_probabilities, "scores"]
        assert outputs["label"].tolist() == model.predict(data).tolist()
        scores = outputs["scores"]
        scores = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
        np.testing.assert_allclose(scores, model.decision_function(data), rtol=1e-4, atol=1e-4)
        if has_probabilities:
            probabilities = model.predict_proba(data)
            np.testing.assert_allclose(outputs["probabilities"], probabilities, atol=1e-4)
        return outputs

    return agree


def single(X):
    """The nearest numbers that the graph's input can hold."""
    return X.astype(np.float32).astype(np.float64)


def table_of(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(label=y)


@pytest.mark.parametrize("c", [2, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"loss": "crammer_singer", "C": 1}], ids=["tuned", "svm"])
def test_the_runtime_predicts_our_labels(agree, c, fit_intercept, dtype, options):
    X, y = blobs(200, 5, c)
    model = LinearClassifier(fit_intercept=fit_intercept, **options).fit(X.astype(dtype) + 1, y)
    agree(model, np.vstack([single(X), np.zeros(5)]))  # Without an intercept, that is a tie.


def test_letter_from_its_raw_columns(agree, path):
    features = pd.read_csv(LETTER_TEST).drop(columns="letter")
    agree(manyclass.train(LETTER_TEST, C=1), features.to_numpy(), LETTER_TEST)
    described = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert described["columns"] == list(features)
    assert "".join(described["classes"]) == "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def test_large_means_cancel_no_digits(agree):
    X, y = blobs(400, 4, 3)
    X = single(X * [1, 1e-20, 1e20, 2] + [1e4, 0, 0, -2e4])
    agree(manyclass.train(table_of(X, y), C=10, number=["x1", "x2"]), X)


def test_a_column_that_float32_blurs_is_named(path):
    X, y = blobs()
    model = manyclass.train(table_of(X + np.eye(6)[2] * 1.7e9, y), C=1)
    with pytest.warns(UserWarning, match="'x2' are so large beside their spread"):
        export(model, path, format="onnx")
    with pytest.raises(InputError, match="range cannot hold 'x0'"):
        export(manyclass.train(table_of(X * 1e60, y), C=1), path, format="onnx")


@pytest.mark.parametrize("has_gaps_in_training", [False, True])
def test_nan_is_a_missing_value(agree, write, has_gaps_in_training):
    X, y = blobs()
    X = single(X + 5)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    training = write(table_of(holed if has_gaps_in_training else X, y).to_csv(index=False), "a.csv")
    data = write(table_of(holed, y).to_csv(index=False), "b.csv")
    agree(manyclass.train(training, C=1), holed, data)


@pytest.mark.parametrize("density", [1, 0.3])
@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("unused", [[], [3, 4]])
def test_a_libsvm_model_takes_a_column_for_each_index(agree, tmp_path, density, zero_based, unused):
    X, y = blobs(200, 9, 3, density=density)
    X = single(20 * X)
    X[:, unused] = 0
    dump_svmlight_file(X, y, str(data := tmp_path / "data"), zero_based=zero_based)
    agree(manyclass.train(data, C=1), X, data)


@pytest.mark.parametrize("form", ["dense", "sparse", "embeddings"])
def test_arrays_and_embeddings(agree, tmp_path, form):
    X, y = blobs(density=0.3)
    X = single(X)
    if form == "embeddings":
        data = pd.DataFrame({"id": range(120), "size": X[:, 0], "e": list(X[:, 1:]), "label": y})
    elif form == "dense":
        np.savez(data := tmp_path / "data.npz", X=X, y=y)
    else:
        sparse.save_npz(tmp_path / "X.npz", sparse.csr_matrix(X))
        np.save(tmp_path / "y.npy", y)
        data = DataFile(tmp_path / "X.npz", label_file=tmp_path / "y.npy")
    agree(manyclass.train(data, C=1, identifier=["id"] * (form == "embeddings")), X, data)


def test_dates_and_percentages_are_given_as_the_warnings_say(run_onnx, path, write):
    X, y = blobs(d=2)
    days, shares = (45_000 + 100 * X[:, 0]).round(), (10 * X[:, 1]).round()
    dates = (np.datetime64("1899-12-30") + days.astype("m8[D]")).astype(str)
    table = pd.DataFrame({"due": dates, "rate": [f"{share}%" for share in shares], "label": y})
    model = manyclass.train(data := write(table.to_csv(index=False)), C=1)
    with pytest.warns(
        UserWarning, match="'due' as days since 1899-12-30|'rate' as fractions"
    ) as said:
        export(model, path, format="onnx")
    assert len(said) == 2
    labels = run_onnx(path, np.column_stack([days, shares / 100]))["label"]
    assert labels.tolist() == model.predict(data).tolist()


def test_a_low_rank_model_stays_small(agree, path):
    X, y = blobs(300, 2, 30, separation=3)
    X = single(X @ np.random.default_rng(0).normal(size=(2, 100)))
    model = LinearClassifier(norm="schatten", p=1, C=0.001, fit_intercept=False).fit(X, y)
    agree(model, X)
    assert path.stat().st_size < model.coef_.nbytes / 2


@pytest.mark.parametrize("c", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "rbf", "gamma": 0.3},
        {"kernel": "rbf", "gamma": 0.003},  # Huge coefficients, which cancel.
        {"kernel": "rbf", "gamma": 0.3, "n_components": 30},
        {"kernel": "poly", "coef0": 0.5},
        {"kernel": "linear"},
    ],
    ids=str,
)
def test_kernels(agree, c, options):
    X, y = blobs(120, 3, c)
    X = single(X)
    agree(KernelClassifier(C=10, **options).fit(sparse.csr_matrix(X), y), X[::-1] / 2)
    agree(manyclass.train(table_of(8 * X, y), C=10, **options), 8 * X)


def test_a_precomputed_kernel_takes_kernel_values(agree, path):
    X, y = blobs()
    model = KernelClassifier(kernel="precomputed", C=1).fit(X @ X.T, y)
    agree(model, single(X @ X.T))
    with pytest.raises(InputError, match="Python function"):
        export(KernelClassifier(kernel=lambda a, b: a @ b.T, C=1).fit(X, y), path, format="onnx")


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        (["007", "7", "NA", "<é 猫>"], object),
        (np.array([-5, 2**40]), np.int64),
        (np.array([1, 2], np.uint8), np.int64),
        (np.array([1, 2], object), np.int64),
        ([1.0, 2.0], np.float64),
        ([True, False], bool),
    ],
)
def test_labels_keep_their_kind(agree, labels, dtype):
    X = np.eye(len(labels))
    assert agree(LinearClassifier(C=1).fit(X, labels), X)["label"].dtype == dtype


@pytest.mark.parametrize(("labels", "reason"), [([1, "1"], "one type"), (["\udc80", "a"], "UTF-8")])
def test_labels_that_would_change_are_refused(path, labels, reason):
    with pytest.raises(InputError, match=reason):
        export(LinearClassifier(C=1).fit(np.eye(2), labels), path, format="onnx")


def test_a_model_past_the_formats_size_is_refused(path, monkeypatch):
    monkeypatch.setattr(onnx_writer, "_LARGEST_FILE", 100)
    with pytest.raises(InputError, match="holds 2 GiB"):
        export(LinearClassifier(C=1).fit(*blobs()), path, format="onnx")
    assert not path.exists()


@pytest.mark.parametrize("n_top", [None, 4, 9], ids=["softmax", "best four", "all"])
@pytest.mark.parametrize("is_bent", [False, True])
def test_the_graph_calibrates_as_the_model_does(agree, n_top, is_bent):
    X, y = blobs(200, 5, 9)
    model = LinearClassifier(C=1).fit(X, y)
    spline = Spline(tuple(np.random.default_rng(0).uniform(0.1, 2, 21))) if is_bent else None
    link = n_top and Calibration((1, 2, 0.5, 0.3, 1, 0.4, 0), 3, n_top, 9, True, 0.2, spline)
    model._head = replace(model._head, calibration=link, spline=None if link else spline)
    agree(model, np.vstack([single(X), single(30 * X[:9])]))
