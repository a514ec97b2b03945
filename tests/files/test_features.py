from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from manyclass import InputError
from manyclass._features import corpus, text
from manyclass._features.number_cells import read_numbers
from manyclass._features.table import TableEncoder
from manyclass._readers.data_file import DataFile
from manyclass._readers.notation import Marks, read_cell
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import Roles, fit_encoder, load_labelled


def encoded(data, **roles):
    (batch,) = read_batches(data)
    encoder = TableEncoder.fit(batch, Roles(**roles), 2)
    return encoder, sparse.csr_matrix(encoder.encode(batch)[0]).toarray()


def column_file(write, cells, **settings):
    return DataFile(write("a;b\n" + "".join(f"x;{cell}\n" for cell in cells)), **settings)


def test_text_matches_scikit_learns_tf_idf(monkeypatch):
    monkeypatch.setattr(corpus, "_BLOCK_ROWS", 2)
    monkeypatch.setattr(text, "_PLAIN_ROWS", 4)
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
        monkeypatch.setattr(text, "_NGRAM_ENTRIES", budget)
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
        ("tiny", (ORDER * 1.1e-9 + 1e-9).tolist(), "numeric"),
        ("serial", (ORDER + 1000).tolist(), "identifier"),
        ("reference", [f"TCK-{k:05}" for k in ORDER], "identifier"),
        ("empty", [None] * N, "column ignored"),
    ],
)
def test_each_column_gets_its_type(name, cells, kind):
    for column in (cells, [None if cell is None else str(cell) for cell in cells]):
        is_told = kind == "identifier" or name == "ticket"
        with pytest.warns(UserWarning, match=r"--number|--text") if is_told else nullcontext():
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
