"""Finding the labels in training data, and a model's columns in new data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from referees import LETTER_TEST

import manyclass
from manyclass import InputError
from manyclass._features.number_cells import read_numbers
from manyclass._readers import limits
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import load_labelled

MIXED = "price,note,label\n" + "".join(
    f"{k % 5}.5,{word} thing,{word.upper()}\n" for k in range(15) for word in ("red", "blue")
)


def test_the_label_is_the_named_column_else_label_else_the_last(write):
    def classes(path, label=None):
        return sorted(set(load_labelled(path, label).labels))

    path = write("x,Label,last\n" + "1,a,p\n2,b,q\n" * 3)
    assert [classes(path), classes(path, "last"), classes(path, "1")] == [
        list("ab"),
        list("pq"),
        list("12"),
    ]
    assert classes(write("x,y\n1,p\n2,q\n")) == ["p", "q"]
    with pytest.raises(InputError, match=r"no label column 'z'. Its columns are 'x', 'y'"):
        classes(path, "z")
    with pytest.raises(InputError, match=r"'message': it has 300 values in 300 rows.*--label"):
        classes({"topic": ["a", "b"] * 150, "message": [f"text {k}" for k in range(300)]})


def test_an_unlabelled_row_is_counted_and_an_empty_one_passed_over(write):
    assert len(load_labelled(write("x,y\n1,p\n,\n2,q\n"), None).labels) == 2
    with pytest.warns(UserWarning, match="line 3: 'y' is empty. Left out 1 row"):
        assert len(load_labelled(write("x,y\n1,p\n2,\n3,q\n"), None).labels) == 2


def test_labels_that_nearly_match_stay_apart_with_a_warning(write):
    with pytest.warns(UserWarning, match=r"differ only by case.*\('Cat', 'cat', 'cat '\)"):
        rows = load_labelled(write("x,y\n1,cat\n2,Cat\n3,cat \n4,007\n5,7\n6,NA\n"), None)
    assert rows.codes.max() == 5


@pytest.mark.parametrize("limit", ["MOST_CLASSES", "MOST_WEIGHTS"])
def test_too_large_a_model_is_refused_before_the_fit(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=r"limit (is|of) 2\."):
        manyclass.train({"x": [1, 2, 3], "label": ["a", "b", "c"]})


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
        write("1.5,red thing\n2,blue unheard\n", "bare.csv"),
        write("1.5,red thing,RED\n2,blue unheard,BLUE\n", "labelled.csv"),
    ):
        np.testing.assert_array_equal(model.predict_proba(data), expected)
    with pytest.raises(InputError, match="lacks 1 column that the model needs: 'price'"):
        model.predict({"note": ["red"]})
    with pytest.raises(InputError, match="has 1 column, but the model takes 2"):
        model.predict(["red"])
    with pytest.raises(InputError, match="is a LIBSVM file"):
        model.predict(write("1 1:1", "other"))


def test_a_model_without_names_finds_its_columns_round_the_label(write):
    labelled = write("a,1.5,9\nb,7.5,8\n" * 5, "labelled")
    model = manyclass.train(labelled, label="1", C=10)
    assert manyclass.evaluate(model, labelled).accuracy == 1
    assert model.predict(labelled)[:2].tolist() == ["a", "b"]
    assert model.predict(write("7.5,8\n1.5,9\n")).tolist() == ["b", "a"]
    with pytest.warns(UserWarning, match="taken in their order"):
        assert model.predict(write("u,v\n7.5,8\n")).tolist() == ["b"]


def test_a_file_without_its_header_is_evaluated_only_if_the_label_is_found(write):
    last = manyclass.train(write(MIXED), C=10)
    assert manyclass.evaluate(last, write(MIXED.partition("\n")[2])).accuracy == 1
    first, bare = (
        manyclass.train(write("label,x,y\n" + "1,3,1\n2,4,2\n" * 5), C=10),
        "1,3,1\n2,4,2\n",
    )
    with pytest.raises(InputError, match="Give --label 1"):
        manyclass.evaluate(first, write(bare))
    assert manyclass.evaluate(first, write(bare), label="1").accuracy == 1
    with pytest.raises(InputError, match="has no header, and so has no label column 'kind'"):
        manyclass.train(write(bare), label="kind")


def test_a_column_may_have_a_notation_of_its_own(write):
    def values(cells, unit=""):
        (batch,) = read_batches(write("".join(f'{{"x": "{cell}"}}\n' for cell in cells)))
        return read_numbers("x", batch.cells["x"], batch.origin, batch.where, unit).tolist()

    assert values(["2.956", "1.188,6"]) == [2956, 1188.6]
    assert values(["2,956", "1,188.6"]) == [2956, 1188.6]
    assert values(["02/01/2024", "13/01/2024"], "date") == [45293, 45304]


def test_a_data_frame_trains_like_its_file():
    from_file, from_frame = (
        manyclass.train(d, C=1) for d in (LETTER_TEST, pd.read_csv(LETTER_TEST))
    )
    assert from_file.certificate_.upper == from_frame.certificate_.upper
    np.testing.assert_array_equal(*(m.predict(LETTER_TEST) for m in (from_file, from_frame)))
