import numpy as np
import pandas as pd
import polars as pl
import pytest
from referees import LETTER_TEST, LETTER_TRAIN, blobs
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import manyclass
from manyclass import InputError
from manyclass._features.table import TableEncoder
from manyclass._readers.sources import read_batches

MIXED = "price,note,label\n" + "".join(
    f"{k % 5}.5,{word} thing,{word.upper()}\n" for k in range(15) for word in ("red", "blue")
)


def encoded(data, **options):
    (batch,) = read_batches(data)
    encoder = TableEncoder.fit(batch, options.get("text", ()), 2)
    return encoder, encoder.encode(batch)[0]


def test_text_matches_scikit_learns_tf_idf():
    texts = ["The cat sat", "the cat the CAT", "a dog sat", "", "dog"]
    encoder, matrix = encoded({"text": texts})
    terms = encoder.columns[0].terms
    assert sorted(terms) == ["a", "cat", "dog", "sat", "the", "the cat"]
    options = {"ngram_range": (1, 2), "sublinear_tf": True, "token_pattern": r"\w+"}
    expected = TfidfVectorizer(vocabulary=terms, **options).fit_transform(texts)
    np.testing.assert_allclose(matrix.toarray(), expected.toarray(), atol=1e-6)


def test_signs_and_unspaced_scripts_are_terms():
    assert set(encoded({"t": ["A+", "A-", "東京"]})[0].columns[0].terms) == set("a+-東京")


def test_numbers_are_standardised_and_missing_ones_get_the_mean(write):
    _, matrix = encoded(write("a,b,c\n1,7,1e300\n,7,-1e300\n 3 ,7,NA\n"))
    assert matrix.tolist() == [[-1, 0, 1], [0, 0, -1], [1, 0, 0]]


def test_decimal_commas_are_read_where_commas_separate_nothing(write):
    np.testing.assert_array_equal(
        encoded(write("a;b\n1,5;x\n2;y\n;y\n7,25;x\n"))[1].toarray(),
        encoded(write("a,b\n1.5,x\n2,y\n,y\n7.25,x\n"))[1].toarray(),
    )


@pytest.mark.parametrize("cell", ["nan", "inf", "12 kg", '"1,234"', "5%"])
def test_a_stray_cell_in_a_numeric_column_is_refused_with_its_place(cell, write):
    with pytest.raises(InputError, match=r"data\.txt, line 4: the numeric column 'b' has"):
        encoded(write(f"a,b\n1,2\n3,4\n5,{cell}\n"))


def test_dressed_numbers_are_not_taken_for_text_unless_asked(write):
    path = write("a,b\n1,$2\n3,$4.50\n")
    with pytest.raises(InputError, match="--text"):
        encoded(path)
    assert "1 text column ('b')" in encoded(path, text=["b"])[0].describe()


def test_the_label_is_the_named_column_else_label_else_the_last(write):
    path = write("x,Label,last\n" + "1,a,p\n2,b,q\n" * 3)
    assert manyclass.train(path).classes_.tolist() == ["a", "b"]
    assert manyclass.train(path, label="last").classes_.tolist() == ["p", "q"]
    assert manyclass.train(write("x,y\n1,p\n2,q\n")).classes_.tolist() == ["p", "q"]
    with pytest.raises(InputError, match=r"no label column 'z'. Its columns are 'x', 'y'"):
        manyclass.train(path, label="z")


def test_an_unlabelled_row_is_refused_and_an_empty_one_passed_over(write):
    assert manyclass.train(write("x,y\n1,p\n,\n2,q\n")).provenance_["rows"] == 2
    with pytest.raises(InputError, match="line 3: 'y' is empty"):
        manyclass.train(write("x,y\n1,p\n2,\n3,q\n"))


def test_a_model_takes_its_columns_in_every_form(write):
    model = manyclass.train(write(MIXED))
    columns = {"price": [1.5, 2], "note": ["red thing", "blue unheard"]}
    expected = model.predict_proba(columns)
    assert model.predict(columns).tolist() == ["RED", "BLUE"]
    for data in (
        pd.DataFrame(columns, index=[7, 3]).astype({"note": "category"}),
        pl.DataFrame(columns).cast({"note": pl.Categorical}),
        [[1.5, "red thing"], [2, "blue unheard"]],
        write("NOTE,extra,price\nred thing,0,1.5\nblue unheard,0,2\n", "new.csv"),
    ):
        np.testing.assert_array_equal(model.predict_proba(data), expected)
    with pytest.raises(InputError, match="lacks 1 column that the model needs: 'price'"):
        model.predict({"note": ["red"]})
    with pytest.raises(InputError, match="has 1 column, but the model takes 2"):
        model.predict(["red"])
    with pytest.raises(InputError, match="is a LIBSVM file"):
        model.predict(write("1 1:1", "other"))


def test_a_data_frame_trains_like_its_file():
    from_file, from_frame = map(manyclass.train, (LETTER_TRAIN, pd.read_csv(LETTER_TRAIN)))
    assert from_file.certificate_ == from_frame.certificate_
    np.testing.assert_array_equal(*(m.predict(LETTER_TEST) for m in (from_file, from_frame)))


def test_libsvm_indices_mean_the_same_in_every_later_file(write):
    model = manyclass.train(write("0 0:1\n1 1:1\n2 2:1\n"))
    assert model.predict(write("1 1:1\n2 2:1\n")).tolist() == ["1", "2"]
    assert model.predict(write("1:1\n")).tolist() == ["1"]
    with pytest.warns(UserWarning, match="ignored 1 value of features"):
        assert model.predict(write("1 1:1 9:5\n")).tolist() == ["1"]


@pytest.mark.parametrize(("base", "density"), [(0, 1.0), (1, 1.0), (1, 0.2)])
def test_a_libsvm_model_takes_arrays(base, density, write):
    X, y = blobs(density=density)
    pairs = [" ".join(f"{k + base}:{v * 99}" for k, v in enumerate(x) if v) for x in X]
    path = write("\n".join(f"{label} {line}" for label, line in zip(y, pairs, strict=True)))
    model = manyclass.train(path)
    for array in (X * 99, sparse.csr_array(X * 99)):
        np.testing.assert_array_equal(model.predict_proba(array), model.predict_proba(path))
    with pytest.raises(InputError, match="has 5 columns"):
        model.predict(X[:, :5])


def test_a_huge_index_costs_nothing(write):
    model = manyclass.train(write("a 1:1\nb 2000000000:1\nc 5:1\n"))
    assert model.classifier_.coef_.shape == (3, 3)
