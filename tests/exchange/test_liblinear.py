import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import LETTER_TEST, blobs
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass import InputError, KernelClassifier, LinearClassifier, ModelFileError
from manyclass.exchange import export, read_liblinear

VALID = (
    "solver_type L2R_LR\nnr_class 3\nlabel 7 1 2\nnr_feature 2\nbias 1\nw\n1 2 3 \n4 5 6 \n7 8 9 \n"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export"


def in_odd_units(c):
    X, y = blobs(200, 5, c)
    return X * [1, 1e3, 1e-3, 5, 1] + [0, 5e4, 1, -300, 0], 10 * y - 10


@pytest.mark.parametrize("c", [2, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", ["logistic", "crammer_singer"])
def test_liblinear_predicts_our_labels(liblinear, path, c, fit_intercept, loss):
    X, y = blobs(200, 5, c)
    model = LinearClassifier(loss=loss, C=1, fit_intercept=fit_intercept).fit(X + 1, 3 - 2 * y)
    export(model, path, format="liblinear")
    rows = np.vstack([X, np.zeros(5)])  # Without an intercept, the last row is a tie.
    assert liblinear.predict(path, rows).tolist() == model.predict(rows).tolist()
    assert ("bias 1" in path.read_text()) == fit_intercept


@pytest.mark.parametrize("c", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_tables_scaling_is_folded_in(liblinear, path, c, fit_intercept):
    X, y = in_odd_units(c)
    table = pd.DataFrame(X, columns=list("abcde")).assign(label=y)
    model = manyclass.train(table, C=1, fit_intercept=fit_intercept)
    export(model, path, format="liblinear")
    assert liblinear.predict(path, X).tolist() == model.predict(table).tolist()


@pytest.mark.parametrize("density", [1, 0.3])
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_indices_keep_their_meaning(liblinear, path, tmp_path, density, zero_based):
    X, y = blobs(200, 9, 3, density=density)
    X[:, [3, 4]] = 0
    dump_svmlight_file(20 * X, y, str(data := tmp_path / "data"), zero_based=zero_based)
    model = manyclass.train(data, C=1)
    if zero_based:
        with pytest.warns(UserWarning, match="Add 1 to every index"):
            export(model, path, format="liblinear")
    else:
        export(model, path, format="liblinear")
    assert liblinear.predict(path, 20 * X).astype(str).tolist() == model.predict(data).tolist()


@pytest.mark.parametrize(
    "model",
    [LinearClassifier(norm="schatten", p=1, C=0.01), KernelClassifier(kernel="linear", C=1)],
    ids=["low rank", "linear kernel"],
)
def test_other_linear_forms_are_multiplied_out(liblinear, path, model):
    X, y = blobs(200, 2, 12, separation=3)
    X = X @ np.random.default_rng(0).normal(size=(2, 12))
    export(model.fit(X, y), path, format="liblinear")
    assert isinstance(model, KernelClassifier) or model.factors_
    assert liblinear.predict(path, X).tolist() == model.predict(X).tolist()


def test_liblinear_gives_our_probabilities_or_none(liblinear, path):
    X, y = blobs(200, 5, 2, separation=0.3)
    model = LinearClassifier().fit(X, y)
    export(model, path, format="liblinear")
    assert model.temperature_ != 1
    assert liblinear.probabilities(path, X)[1] == pytest.approx(model.predict_proba(X)[:, 1], 1e-5)
    for other in (LinearClassifier(C=1), LinearClassifier(C=1, loss="weston_watkins")):
        export(other.fit(*blobs(c=3 if other.loss == "logistic" else 2)), path, format="liblinear")
        assert liblinear.probabilities(path, X) is None


def test_named_labels_are_numbered_on_request_and_read_back(liblinear, path):
    model, table = manyclass.train(LETTER_TEST, C=1), pd.read_csv(LETTER_TEST)[:500]
    with pytest.raises(InputError, match=r"cannot hold 'A'.*--number-labels"):
        export(model, path, format="liblinear")
    assert not list(path.parent.iterdir())
    export(model, path, format="liblinear", number_labels=True)
    features, expected = table.drop(columns="letter"), model.predict(table).tolist()
    assert model.classes_[liblinear.predict(path, features.to_numpy())].tolist() == expected
    assert read_liblinear(path).predict(features).tolist() == expected


@pytest.mark.parametrize(
    ("labels", "outcome"),
    [
        (["+1", "-1"], "label -1 1\n"),
        (["1.0", "2.0", "007"], "label 7 1 2\n"),
        ([2**31 - 1, -(2**31)], f"label {2**31 - 1} {-(2**31)}\n"),
        (["7", "007"], "would merge"),
        ([1, 2**31], "32-bit"),
        (["1.5", "2"], "32-bit"),
        (["1_0", "2"], "32-bit"),
        ([True, False], "32-bit"),
    ],
)
def test_labels_are_never_changed_silently(path, labels, outcome):
    model = LinearClassifier(C=1).fit(np.eye(len(labels)), labels)
    if outcome.startswith("label"):
        export(model, path, format="liblinear")
        assert outcome in path.read_text()
    else:
        with pytest.raises(InputError, match=outcome):
            export(model, path, format="liblinear")


def test_what_the_format_cannot_hold_is_refused(path, write):
    path.write_text("older")
    with pytest.raises(InputError, match="has a kernel"):
        export(KernelClassifier(gamma=1, C=1).fit(*blobs()), path, format="liblinear")
    gaps = manyclass.train(write("1 1:1\n2 2:1\n3 50000000:1\n4 1:2\n5 2:2\n6 2:3\n"), C=1)
    with pytest.raises(InputError, match="49,999,997 indices unused"):
        export(gaps, path, format="liblinear")
    assert path.read_text() == "older"


@pytest.mark.parametrize("c", [2, 4])
@pytest.mark.parametrize(
    "flags", [*(f"-s {s} -B 2.5" for s in range(8)), "-s 0", "-s 4", "-s 1 -B 0"]
)
def test_we_predict_what_liblinears_own_models_do(liblinear, path, c, flags):
    X, y = blobs(120, 5, c)
    liblinear.train(X + 1, np.array([5, -1, 9, 2])[y], flags, path)
    model = read_liblinear(path)
    assert model.classes_.tolist() == sorted([5, -1, 9, 2][:c])
    assert model.predict(X).tolist() == liblinear.predict(path, X).tolist()
    assert hasattr(model, "predict_proba") == (c == 2 and flags[3] in "067")
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(X)[:, 1] == pytest.approx(
            liblinear.probabilities(path, X)[5], rel=1e-5
        )


def test_a_file_saved_on_windows_reads_the_same(write):
    model = read_liblinear(write("\ufeff" + VALID.replace("\n", "\r\n") + "\r\n"))
    assert model.coef_.tolist() == [[2, 5], [3, 6], [1, 4]]
    assert model.intercept_.tolist() == [8, 9, 7]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("L2R_LR", "L2R_L2LOSS_SVR", "line 1: .* is no classifier"),
        ("solver_type L2R_LR", "svm_type c_svc", "LIBSVM, not of LIBLINEAR"),
        ("nr_class 3", "nr_class 1", "fewer than two classes"),
        ("nr_class 3", "nr_class 2000000000", "3 labels for 2,000,000,000 classes"),
        ("label 7 1 2", "label 7 1 1", "line 3: .* not distinct"),
        ("nr_feature 2", "nr_feature 2000000000", "ends after 3 of 2,000,000,001"),
        ("nr_feature 2", "nr_feature 1", "line 9: there are more lines"),
        ("bias 1\n", "", "lacks bias"),
        ("4 5 6", "4 nan 6", "line 8: a weight is NaN"),
        ("4 5 6", "4 5", "line 8: the line has 2 weights"),
        ("4 5 6", "4 5,5 6", "line 8: .* not a line of numbers"),
        ("9 \n", "9", "cut short"),
        ("9 \n", '9 \n# manyclass {"labels": ["a"]}\n', "names do not match"),
        (VALID, "", "ends before its weights"),
    ],
)
def test_a_faulty_file_gets_its_line_and_reason(write, old, new, message):
    with pytest.raises(ModelFileError, match=message):
        read_liblinear(write(VALID.replace(old, new)))


@given(
    place=st.integers(0, len(VALID)),
    length=st.integers(0, 12),
    patch=st.binary(max_size=4) | st.sampled_from([b"-", b"1e999", b"9" * 30, b"\n", b"1e308 "]),
)
def test_any_damage_gives_a_message_or_a_usable_model(tmp_path_factory, place, length, patch):
    path = tmp_path_factory.getbasetemp() / "damaged.liblinear"
    path.write_bytes(VALID[:place].encode() + patch + VALID[place + length :].encode())
    try:
        model = read_liblinear(path)
    except InputError:
        return
    assert model.predict(np.zeros((1, model.n_features_in_)))[0] in model.classes_
