"""The same rows, however they were saved."""

import json

import pandas as pd
import pytest

from manyclass import DataFile, InputError
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches
from manyclass._readers.style import Style

OF_TEXTS = Style("csv", ("text", "label"), 2, ",", '"')
OLDER = Style()


def columns_of(data, style=None):
    return join(read_batches(data, style, to_predict=style is not None)).cells.to_pydict()


@pytest.mark.parametrize("text", ["€€€ ©®", "Ã© Ã¨", "\x01\x01é\x01", "😀😀", "¿¡«»", "ÀÁÂÃÄÅ"])
@pytest.mark.parametrize("pad", ["", "x"])
def test_valid_utf_8_is_that_however_odd_it_looks(text, pad, write):
    assert columns_of(write(f"text,label\n{text}{pad},a\n"))["text"] == [text + pad]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1252", "déjà"), ("cp1251", "Жилищный"), ("cp1250", "Łódź"), ("euc_kr", "서울")],
)
@pytest.mark.parametrize("pad", ["", "x"])
def test_text_that_is_not_unicode_is_told_of_and_the_flag_works(encoding, text, pad, write):
    path = write(f"text,label\n{text}{pad},a\n".encode(encoding))
    with pytest.warns(UserWarning, match="Windows-1252.*--encoding"):
        columns_of(path)
    assert columns_of(DataFile(path, encoding=encoding))["text"] == [text + pad]


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("pad", ["", "x"])
def test_a_stray_nul_in_windows_1252_is_named(pad, write):
    with pytest.raises(InputError, match="line 2: there is a NUL"):
        columns_of(write(f"text,label\ncafé\0{pad},a\n".encode("cp1252")))


@pytest.mark.parametrize(
    "lines",
    [
        ["refund"],
        ["refund please"],
        ["my card, it is lost", "where is it, please"],
        ["my card is lost", "help", "no"],
        ["my card is gone; help", "it is late; why"],
    ],
)
def test_lines_that_name_no_column_are_texts_for_a_model_of_texts(lines, write):
    assert list(columns_of(write("\n".join(lines)), OF_TEXTS).values()) == [lines]


@pytest.mark.parametrize("separator", [",", ", ", "\t"])
def test_a_title_does_not_make_texts_of_a_table(separator, write):
    rows = "day,text\n1,my card is lost\n2,where is it\n".replace(",", separator)
    with pytest.warns(UserWarning, match="title"):
        read = columns_of(write("Export of all our tickets\n" + rows), OF_TEXTS)
    assert read["text"] == ["my card is lost", "where is it"]


def test_a_table_that_lacks_the_model_s_column_is_still_one(write):
    path = write("first name, town, age\nAnn, Le Mans, 30\nBo, Oslo, 40\n")
    assert columns_of(path, OF_TEXTS)["age"] == ["30", "40"]


def test_one_row_that_counts_up_is_no_header_for_a_model_without_one(write):
    assert len(columns_of(write("1,2,3,4,5\n"), Style("csv", (), 6, ",", '"'))) == 5


@pytest.mark.filterwarnings("ignore:.*has no name")
def test_a_few_rows_from_r_with_spaces_in_their_cells(write):
    content = '"size" "town" "kind"\n"1" 1.5 "New York" "big one"\n"2" 2.5 "Le Mans" "small one"\n'
    assert columns_of(write(content))["town"] == ["New York", "Le Mans"]


def test_weka_quotes_only_the_cells_that_need_it(write):
    path = write("x,town,label\n1,'New York',a\n2,Paris,'b c'\n3,'O\\'Fallon',a\n")
    assert columns_of(path)["town"] == ["New York", "Paris", "O'Fallon"]
    assert columns_of(path)["label"] == ["a", "b c", "a"]
    assert columns_of(path, OLDER)["label"] == ["a", "'b c'", "a"]


@pytest.mark.parametrize("texts", [["'tis so", "the dogs'"], ["'90s music", "rock"]])
def test_apostrophes_are_no_quotes(texts, write):
    for content in ("text\n{}\n{}\n", "text,label\n{},a\n{},b\n"):
        assert columns_of(write(content.format(*texts)))["text"] == texts


def test_markdown_s_row_of_alignments_is_no_data(write):
    with pytest.warns(UserWarning, match="row of dashes"):
        assert columns_of(write("|x|label|\n|--:|:-:|\n|1|a|\n|2|b|\n"))["x"] == ["1", "2"]


@pytest.mark.parametrize("orient", ["index", "columns"])
def test_json_whose_rows_have_names(orient, write):
    frame = pd.DataFrame({"text": list("pqr"), "label": list("aba")}, ["ann", "bo", "cy"])
    assert columns_of(write(frame.to_json(orient=orient))) == frame.to_dict("list")
    one = frame[:1]
    assert columns_of(write(one.to_json(orient=orient)), OF_TEXTS) == one.to_dict("list")


@pytest.mark.parametrize(
    "vector",
    [
        [[0, 2.5], [0, 4]],
        {"type": 1, "values": [0, 2.5, 0, 4]},
        {"type": 1, "size": None, "indices": None, "values": [0, 2.5, 0, 4]},
        {"type": 0, "size": 4, "indices": [1, 3], "values": [2.5, 4]},
    ],
)
def test_vectors_in_json_are_as_in_parquet(vector, write):
    path = write(2 * (json.dumps({"v": vector, "label": "a"}) + "\n"))
    flat = [["0", "2.5", "0", "4"]] * 2
    assert columns_of(path)["v"] == flat
    assert columns_of(path, OLDER).get("v") != flat


def test_an_older_model_s_fasttext_labels_end_at_any_space(write):
    path = write("__label__New\xa0York big\n")
    assert columns_of(path)["label"] == [["New\xa0York"]]
    assert columns_of(path, Style("fasttext")) == {"text": ["York big"], "label": [["New"]]}
