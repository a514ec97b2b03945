"""Rows in memory whose numbers come as lists."""

import numpy as np
import pytest

import manyclass
from manyclass import InputError, LinearClassifier

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=90)
X = RNG.normal(size=(90, 3)) + 2 * np.eye(3)[Y]


@pytest.fixture(scope="module")
def model():
    return manyclass.train({"v": X, "label": Y}, C=1)


@pytest.mark.parametrize("form", [list, tuple, np.array, np.float32])
def test_a_dictionary_of_one_vector_is_one_row(form, model):
    expected = model.predict_proba({"v": X[:3]})
    assert expected.shape == (3, 3)
    found = model.predict_proba({"v": form(X[0].tolist())})
    np.testing.assert_allclose(found, expected[:1], atol=1e-6)


def test_a_column_of_vectors_may_start_with_a_gap(model):
    assert len(model.predict({"v": [np.nan, X[0].tolist(), None]})) == 3


def test_none_in_an_array_is_a_gap_as_the_refusal_of_nan_says(model):
    with pytest.raises(InputError, match="write None"):
        model.predict([[1, np.nan, 0]])
    expected = model.predict_proba([{"v": [1, None, 0]}])
    np.testing.assert_array_equal(model.predict_proba([[1, None, 0]]), expected)


def test_a_model_of_arrays_names_the_gap_that_it_cannot_fill(tmp_path):
    manyclass.save(bare := LinearClassifier(C=1).fit(X, Y), tmp_path / "model")
    model = manyclass.load(tmp_path / "model", as_model=True)
    np.testing.assert_array_equal(model.predict(X.astype(object)), bare.predict(X))
    with pytest.raises(InputError, match=r"row 1 .*'column 2' has no value"):
        model.predict([[1, 2, 3], [1, 2, None]])


def test_rows_of_unequal_shape_are_refused_in_words(model):
    with pytest.raises(InputError, match="differ in shape"):
        model.predict([[1, 2, 3], [1, 2]])
    with pytest.raises(InputError, match='"label": y'):
        manyclass.train((X, Y))
