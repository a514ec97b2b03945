"""A few extreme cells neither flatten their columns nor pass in silence; honest ones are left."""

import re
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_digits, load_iris, load_wine

import manyclass
from manyclass._features.fences import are_outside, find_fences
from manyclass._workflows.train import training

FAR = "extremely far"


def blobs(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n_rows)
    centres = np.random.default_rng(7).normal(size=(4, 6))
    return (20 + 2 * centres[y] + 1.5 * rng.normal(size=(n_rows, 6))).round(3), y


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(label=y)


def flagged(values, labels=None):
    labels = np.arange(len(values)) % 3 if labels is None else labels
    shares = np.bincount(labels) / len(labels)
    return are_outside(values, find_fences(values.astype(float), labels, shares))


HONEST = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(0, 3, shape),
    "pareto": lambda rng, shape: rng.pareto(0.7, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "rare flags": lambda rng, shape: rng.random(shape) < 0.01,
    "mostly zero": lambda rng, shape: (rng.random(shape) < 0.03) * rng.integers(256, size=shape),
    "rare amounts": lambda rng, shape: (rng.random(shape) < 0.1) * rng.lognormal(5, 2, shape),
    "counts": lambda rng, shape: rng.negative_binomial(0.1, 0.1, shape),
    "two modes": lambda rng, shape: 1e4 * (rng.random(shape) < 0.2) + rng.normal(size=shape),
    "scores up to 99": lambda rng, shape: rng.integers(100, size=shape),
    "constant": lambda rng, shape: np.full(shape, 999),
    "empty": lambda rng, shape: np.full(shape, np.nan),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_columns_have_no_outliers(kind):
    rng = np.random.default_rng(0)
    for n_rows in (1, 5, 40, 300, 3000):
        assert not flagged(HONEST[kind](rng, (n_rows, 40))).any()


@pytest.mark.parametrize(
    ("value", "share"), [(1e12, 0.001), (-1e300, 0.03), (54321, 0.01), (-999, 0.01), (9999, 0.6)]
)
@pytest.mark.parametrize("kind", ["normal", "scores up to 99", "flags with gaps"])
def test_exactly_the_planted_cells_are_found(kind, value, share):
    rng, shape = np.random.default_rng(0), (1000, 5)
    draw = HONEST.get(kind, lambda rng, shape: rng.choice([0, 0, 0, 1, np.nan], shape))
    is_planted = rng.random(shape) < share
    assert np.array_equal(flagged(np.where(is_planted, value, draw(rng, shape))), is_planted)


def test_far_values_that_mark_a_class_are_honest():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(1000) < 15, 2, rng.integers(2, size=1000))
    values = rng.normal(size=(1000, 1))
    values[:15] += rng.normal(500, 20, (15, 1))
    assert not flagged(values, labels).any()
    assert flagged(values, rng.permutation(labels)).sum() == 15


def as_table(X, y, folder):
    frame(X, y).to_csv(path := folder / "rows.csv", index=False)
    return path


def as_vectors(X, y, folder):
    return {"x": X, "label": y}


def as_array(X, y, folder):
    np.savez(path := folder / "rows.npz", X=X, y=y)
    return path


def as_libsvm(X, y, folder):
    dump_svmlight_file(X, y, str(path := folder / "rows.libsvm"), zero_based=False)
    return path


def as_sparse_libsvm(X, y, folder):
    rare = sparse.eye(40, format="csr")[np.arange(len(y)) % 40]
    return as_libsvm(sparse.hstack([X, rare], "csr"), y, folder)


FORMS = {
    as_table: "line 19",
    as_vectors: "row 17",
    as_array: "row 17",
    as_libsvm: "line 18",
    as_sparse_libsvm: "line 18",
}


@pytest.mark.parametrize("value", [9999, 1e12])
@pytest.mark.parametrize(
    ("form", "is_streamed"),
    [*((form, False) for form in FORMS), (as_table, True), (as_sparse_libsvm, True)],
)
def test_one_extreme_row_is_named_and_costs_nothing(
    form, is_streamed, value, tmp_path, monkeypatch
):
    X, y = blobs()
    clean = manyclass.train(form(X, y, tmp_path), all_rows=True, C=10)
    if is_streamed:
        monkeypatch.setattr(training, "_rows_if_they_fit", lambda *_, **__: None)
    X[17] = value
    with pytest.warns(UserWarning, match=f"6 cells in 1 row are {FAR}.*{FORMS[form]}\\b"):
        model = manyclass.train(form(X, y, tmp_path), all_rows=True, C=10)
    X, y = blobs(seed=1)
    own, best = (np.mean(m.predict(form(X, y, tmp_path)).astype(int) == y) for m in (model, clean))
    assert own > best - 0.02 > 0.8


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("seed", range(3))
def test_a_small_table_survives_a_row_of_nines_on_either_side_of_the_split(load, seed):
    X, y = load(return_X_y=True)
    spoilt = X.copy()
    spoilt[40 * seed] = 9999
    with pytest.warns(UserWarning, match=f"{FAR}.*row {40 * seed} "):
        model = manyclass.train(frame(spoilt, y), random_state=seed)
    assert np.mean(model.predict(X) == y) > 0.94


def test_the_remedy_for_a_code_works(cli, tmp_path):
    X, y = blobs()
    is_gap = np.random.default_rng(0).random(X.shape) < 0.02
    path, output = as_table(np.where(is_gap, -999, X), y, tmp_path), tmp_path / "model"
    told = " ".join(cli("train", path, "-o", output).stderr.split())
    assert f"{is_gap.sum()} cells in {is_gap.any(axis=1).sum()} rows" in told
    assert np.mean(manyclass.load(output).predict(X).astype(int) == y) > 0.88
    flag = re.search(r"--missing=\S*\d", told)[0]
    assert FAR not in cli("train", path, "-o", output, flag).stderr
    assert manyclass.load(output).certificate_.upper < 0.25


def test_mostly_zero_pixels_are_not_warned_of():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        manyclass.train(frame(*load_digits(return_X_y=True)), C=0.1)


def test_held_out_outliers_shape_nothing_and_count_as_written():
    X, y = blobs()
    clean = manyclass.train(frame(X, y), C=1)
    for row in range(len(y)):
        spoilt = X.copy()
        spoilt[row, :3] = 1e12, -1e12, 1e12
        with pytest.warns(UserWarning, match=FAR):
            model = manyclass.train(frame(spoilt, y), C=1)
        if model.certificate_.errors > clean.certificate_.errors and np.array_equal(
            model.decision_function(X), clean.decision_function(X)
        ):
            assert manyclass.verify(model.certificate_, model, frame(spoilt, y))
            return
    pytest.fail("No held-out row was found.")


@pytest.fixture(scope="module")
def spoilt_everywhere():
    X, y = blobs()
    X = np.hstack([X, np.random.default_rng(0).normal(size=(len(y), 24))])
    X[np.arange(len(y)), np.arange(len(y)) % 30] = -999
    with pytest.warns(UserWarning, match=f"{FAR}|commonest class"):
        return manyclass.train(frame(X, y), all_rows=True), X, y


def test_training_rows_with_outliers_still_cannot_certify(spoilt_everywhere):
    model, X, y = spoilt_everywhere
    with pytest.raises(manyclass.InputError, match="train"):
        manyclass.certify(model, frame(X, y))


def test_an_export_agrees_on_rows_with_outliers(spoilt_everywhere, tmp_path):
    model, X, _ = spoilt_everywhere
    manyclass.exchange.export(model, path := tmp_path / "model.onnx")
    labels = onnxruntime.InferenceSession(path).run(["label"], {"X": X.astype(np.float32)})[0]
    assert np.array_equal(labels, model.predict(X))

    X, y = blobs()
    X[17] = 9999
    with pytest.warns(UserWarning, match=FAR):
        model = manyclass.train(frame(X, y), all_rows=True)
    rows = pd.DataFrame(X).add_prefix("x")
    assert np.array_equal(manyclass.exchange.to_sklearn(model).predict(rows), model.predict(X))


@pytest.mark.parametrize("method", ["pac_bayes", "margin", "pick_to_learn"])
def test_the_other_certificates_cover_a_table_with_an_outlier(method):
    X, y = blobs()
    X[17] = 9999
    with pytest.warns(UserWarning, match=FAR):
        model = manyclass.train(frame(X, y), certificate=method)
    fresh, labels = blobs(3000, seed=1)
    assert np.mean(model.predict(fresh) != labels) < min(0.13, model.certificate_.upper)


@pytest.mark.parametrize("as_vector", [False, True])
def test_a_recurring_extreme_value_is_a_gap_in_predictions_too(as_vector, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=900)
    X = 3 * np.eye(4)[y] + rng.normal(size=(900, 4))
    X[is_gap := rng.random(X.shape) < 0.02] = -999

    def table(values):
        return (
            {"v": values.tolist()}
            if as_vector
            else dict(zip("abcd", values.T.tolist(), strict=True))
        )

    with pytest.warns(UserWarning, match="takes -999 for a gap, also when it predicts"):
        manyclass.train(table(X) | {"label": y}, path := tmp_path / "model", C=1)
    model = manyclass.load(path)
    expected = model.predict_proba(table(np.where(is_gap, None, X)))
    np.testing.assert_array_equal(model.predict_proba(table(X)), expected)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert model.certificate_.upper < 0.12
    with pytest.warns(UserWarning, match="takes -999 for a gap, which this export cannot"):
        manyclass.exchange.to_sklearn(model)
    clean = ~is_gap.any(axis=1)
    with pytest.raises(manyclass.InputError, match="takes -999 for one"):
        manyclass.certify(model, table(X[clean]), y[clean], method="margin")
