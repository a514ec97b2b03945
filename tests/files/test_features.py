import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from referees import LETTER_TEST
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import manyclass
from manyclass import InputError
from manyclass._features import table, text
from manyclass._features.numbers import read_numbers
from manyclass._features.table import TableEncoder
from manyclass._readers import limits
from manyclass._readers.data_file import DataFile
from manyclass._readers.notation import Marks, read_cell
from manyclass._readers.sources import read_batches
from manyclass._workflows.loading import Roles, fit_encoder, load_labelled

MIXED = "price,note,label\n" + "".join(
    f"{k % 5}.5,{word} thing,{word.upper()}\n" for k in range(15) for word in ("red", "blue")
)


def encoded(data, **roles):
    (batch,) = read_batches(data)
    encoder = TableEncoder.fit(batch, Roles(**roles), 2)
    return encoder, sparse.csr_matrix(encoder.encode(batch)[0]).toarray()


def column_file(write, cells, **settings):
    return DataFile(write("a;b\n" + "".join(f"x;{cell}\n" for cell in cells)), **settings)


def test_text_matches_scikit_learns_tf_idf(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_ROWS", 2)
    texts = ["The cat sat", "the cat the CAT", "one dog sat", "dogs", "", None]
    encoder, matrix = encoded({"text": texts})
    (column,) = encoder.columns
    assert sorted(column.terms) == ["cat", "dog", "dogs", "one", "sat", "the", "the cat"]
    assert {" d", "at ", " dog", " cat "} <= set(column.runs)
    texts[-1] = ""
    words = TfidfVectorizer(vocabulary=column.terms, ngram_range=(1, 2), sublinear_tf=True)
    runs = TfidfVectorizer(
        vocabulary=column.runs, analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True
    )
    expected = sparse.hstack([words.fit_transform(texts), runs.fit_transform(texts)]) / 2**0.5
    np.testing.assert_allclose(matrix, expected.toarray(), atol=1e-6)
    assert len(set(encoder.feature_names())) == encoder.n_features


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("A+ a-", "a + -"),
        ("東京へ go", "東 京 へ go"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("ที่นี่", "ที่ นี่"),
        ("Cafe\u0301\u00a0STRAẞE \uff21 in\u00adside", "café strasse a inside"),
        ("مَرْحَبًا 한국어 Привет🙂", "مَرْحَبًا 한국어 привет 🙂"),
    ],
)
def test_words_in_any_script(written, words):
    assert set(encoded({"t": [written]}, text="t")[0].columns[0].terms) == set(words.split())


def test_a_larger_problem_gets_fewer_character_n_grams(monkeypatch):
    lengths = []
    for budget in (1e9, 40, 20, 1):
        monkeypatch.setattr(table, "_RUN_ENTRIES", budget)
        lengths.append(set(map(len, encoded({"t": ["some words"] * 2})[0].columns[0].runs)))
    assert lengths == [{2, 3, 4, 5}, {3, 4}, {4}, set()]


def test_numbers_are_standardised_and_missing_ones_get_the_mean(write):
    encoder, matrix = encoded(write("a,b,c\n1,7,1e300\n,7,-1e300\n 3 ,7,NA\n"))
    assert matrix.tolist() == [[-1, 0, 1], [0, 0, -1], [1, 0, 0]]
    inputs, multipliers, offsets, fills = encoder.affine()
    assert (inputs, (fills * multipliers + offsets).tolist()) == (["a", "b", "c"], [0, 0, 0])
    assert ([3, 7, 1e300] * multipliers + offsets) == pytest.approx([1, 0, 1])


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["1,5", "2", "1,234", "-,5"], {}, [1.5, 2, 1.234, -0.5]),
        (["1.234,5", "2.000", "1\u00a0234,5"], {}, [1234.5, 2000, 1234.5]),
        (
            ["1,234.5", "2,000", "1.234", "1'000", "12,34,567"],
            {},
            [1234.5, 2e3, 1.234, 1e3, 1234567],
        ),
        (
            ["\u22122.5", "(3)", "4-", "\uff15", "$6", "-$7", "+1E2"],
            {},
            [-2.5, -3, -4, 5, 6, -7, 100],
        ),
        (["5%", "12.5 %", "0.5"], {}, [0.05, 0.125, 0.5]),
        (["12 kg", "3.5 kg", "4"], {}, [12, 3.5, 4]),
        (["TRUE", "false", "1"], {}, [1, 0, 1]),
        (["1,234", "2.000"], {"decimal": ","}, [1.234, 2000]),
        (["1,234", "2.000"], {"decimal": "."}, [1234, 2]),
        (
            ["1", "-999.0", "NaN", "n.d.", "N/A"],
            {"missing": ["-999", "nan", "n.d."]},
            [1, *[np.nan] * 4],
        ),
        (["2024-01-02", "2 Jan 2024", "02.01.2024", "2024/1/2", "45293"], {}, [45293] * 5),
        (["2024-01-02T13:00+01:00", "Jan 2, 2024 12:00"], {}, [45293.5] * 2),
        (["2024-01-02T13:00+01:00", "2024-01-02 12:00:00Z"], {}, [45293.5] * 2),
        (["02/01/2024", "13/01/2024"], {}, [45293, 45304]),
        (["01/02/2024", "01/13/2024"], {}, [45293, 45304]),
    ],
)
def test_numbers_and_dates_as_people_write_them(cells, settings, values, write):
    file = column_file(write, cells, **settings)
    column, (batch,) = encoded(file, ignore="a")[0].columns[0], read_batches(file)
    read = read_numbers("b", batch.cells["b"], batch.origin, batch.where, column.unit)
    np.testing.assert_array_equal(read, values)


@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]), st.integers(0, 4))
def test_any_grouped_number_is_read_rightly_or_not_guessed(value, marks, places):
    written = f"{value:,.{places}f}".translate(str.maketrans(",.", marks))
    expected = float(f"{value:.{places}f}")
    assert read_cell(written, Marks(marks[1] == ",", marks[1] == ".")).value == expected
    assert read_cell(written, Marks(None, None)).value in (expected, None)


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        (["2", "4", "nan"], "--missing=nan"),
        (["2", "4", "inf"], "NaN and infinity"),
        (["2", "4", "12 kg"], "--category"),
        (["2", "4", "5%"], "--category"),
        (["2", "4", "#DIV/0!"], "--missing"),
        (["$2", "$4", "€5"], "plain number"),
        (["2", "4", "1,234"], "--decimal"),
        (["2,5", "4", "1.234"], "--decimal"),
        (["2024-01-02", "2024-01-03", "01/02/2024"], "day could be its month"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "Write a date as"),
    ],
)
def test_a_stray_or_doubtful_cell_is_refused_with_its_place(cells, remedy, write):
    with pytest.raises(
        InputError, match=rf"data\.txt, line 4: the numeric column 'b' has .*{remedy}"
    ):
        encoded(column_file(write, cells))


N = 60
ORDER = np.random.default_rng(0).permutation(N)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("colour", ["red", "green", "blue"] * 20, "category"),
        ("city", ["New York", "Los Angeles", "San Jose"] * 20, "category"),
        ("city", ["北京", "上海", "東京都"] * 20, "category"),
        ("doors", ["2", "3", "4", "5more"] * 15, "category"),
        ("store_id", [11, 12, 13] * 20, "category"),
        ("note", ["my card is lost", "where is my card"] * 30, "text"),
        ("note", ["我的卡丢了", "我的卡在哪里"] * 30, "text"),
        ("Text", ["hello", "thanks", "你好"] * 20, "text"),
        ("surname", [f"{a}{b}son" for a in "abcdef" for b in "ghijklmnop"], "text"),
        ("ticket", [f"PC {k}/A x" if k % 4 == 0 else str(k * 977) for k in range(N)], "text"),
        ("income", (ORDER * 977).tolist(), "numeric"),
        ("paid", (ORDER % 7).tolist(), "numeric"),
        ("index", (ORDER / 7).tolist(), "numeric"),
        ("Id", (ORDER * 977).tolist(), "identifier"),
        ("customerID", [f"c{k}" for k in ORDER], "identifier"),
        ("serial", (ORDER + 1000).tolist(), "identifier"),
        ("reference", [f"TCK-{k:05}" for k in ORDER], "identifier"),
        ("empty", [None] * N, "column ignored"),
    ],
)
def test_each_column_gets_its_type(name, cells, kind):
    for column in (cells, [None if cell is None else str(cell) for cell in cells]):
        assert f"1 {kind}" in encoded({"v": np.ones((N, 2)), name: column})[0].describe()


def test_flags_override_every_choice_and_the_only_feature_is_no_identifier():
    data = {"id": ORDER, "zip": ORDER % 3, "code": list("abc") * 20, "x": ORDER / 7, "y": ORDER / 3}
    roles = {"number": "ID", "category": "2", "text": ["code"], "identifier": "x", "ignore": "y"}
    description = encoded(data, **roles)[0].describe()
    for part in ("numeric column ('id", "category column ('zip", "text column ('code", "out ('x"):
        assert part in description
    assert description.endswith("1 column ignored ('y')")
    assert encoded({"x": ORDER})[0].describe() == "1 numeric column ('x')"
    with pytest.raises(InputError, match="'x' is named for both text and ignore"):
        encoded(data, text="x", ignore="X")


def test_categories_match_however_they_are_typed_and_unseen_ones_add_nothing():
    encoder, _ = encoded({"c": ["Café", "7", "a", "A", None]}, category="c")
    (batch,) = read_batches({"c": [" CAFE\u0301. ", "7.0", "a", "A", "N/A", "new"]})
    names = np.array(encoder.feature_names())
    active = [names[row.indices].tolist() for row in encoder.encode(batch)[0]]
    assert active == [["c = café"], ["c = 7"], ["c = a"], ["c = A"], ["c = (empty)"], []]
    assert encoder.affine() is None


def test_held_out_rows_shape_no_feature():
    def encoder(tail):
        data = {
            "x": ["1", "2", "4"] * 10 + [tail] * 90,
            "c": ["u", "v", "w"] * 10 + [f"{tail} {k}" for k in range(90)],
            "t": ["one two three", "two three four"] * 15 + [f"{tail} one two"] * 90,
            "label": ["a", "b"] * 60,
        }
        whole = load_labelled(data, None).batch
        fitted = fit_encoder(whole.take(np.arange(30)), whole, Roles(), 2)
        return fitted.feature_names(), fitted.encode(whole.take(np.arange(30)))[0].data.tolist()

    assert encoder("9") == encoder("other words")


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


def test_an_unlabelled_row_is_refused_and_an_empty_one_passed_over(write):
    assert len(load_labelled(write("x,y\n1,p\n,\n2,q\n"), None).labels) == 2
    with pytest.raises(InputError, match="line 3: 'y' is empty"):
        load_labelled(write("x,y\n1,p\n2,\n3,q\n"), None)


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
