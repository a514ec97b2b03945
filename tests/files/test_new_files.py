"""A trained model's new data: one answer a row, and read as the training file was."""

import io

import numpy as np
import pandas as pd
import pytest

import manyclass
from manyclass import DataFile
from manyclass._readers.batch import join
from manyclass._readers.cells import as_values
from manyclass._readers.sources import read_batches

FRAME = pd.DataFrame({"x": [1.5, 8.5] * 6, "colour": ["red", "Жёлтый"] * 6, "kind": ["a", "b"] * 6})


def style_of(path, **settings):
    return next(read_batches(DataFile(path, **settings))).origin.style


def rows_of(data, style=None):
    cells = join(read_batches(data, style, to_predict=True)).cells
    return list(map(list, zip(*map(as_values, cells.columns), strict=True)))


def as_xlsx(**sheets):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return content.getvalue()


@pytest.mark.parametrize("names", [["x"], ["x", "colour"]])
def test_a_row_of_empty_cells_keeps_its_place(names, write):
    model = manyclass.train(FRAME[[*names, "kind"]], C=10, all_rows=True)
    new = FRAME[names].reindex([-1, 0, -2, -3, 1])
    expected = model.predict_proba(new)
    for content in (
        new.to_csv(index=False) + "\n\n",
        new.to_csv(index=False).replace('""', ""),
        new.to_csv(index=False, sep="\t", header=False).replace("\t", ";"),
        new.to_csv(index=False, sep="\t"),
        new.to_json(orient="records"),
        as_xlsx(new=new),
    ):
        np.testing.assert_allclose(model.predict_proba(write(content)), expected, atol=1e-6)


def test_blank_lines_are_no_rows_of_a_table(write):
    for separator in (",", ", "):
        path = write("x,y\n\n1,2\n \n,\n\n3,4\n,\n\n".replace(",", separator))
        assert rows_of(path) == [["1", "2"], ["", ""], ["3", "4"], ["", ""]]
        assert len(join(read_batches(path))) == 2
    assert rows_of(write("x,y\n\n1,2\n\n,\n")) == [["1", "2"], ["", ""]]


def test_dictionaries_are_rows():
    rows = [{"text": "my card", "v": [1, 2]}, {"v": [3, 4], "x": 5}]
    assert rows_of(rows[0]) == [["my card", [1, 2]]]
    assert rows_of(rows) == [["my card", [1, 2], None], [None, [3, 4], 5]]
    for columns in ({"text": ["my", "card"]}, {"text": {0: "my", 1: "card"}}):
        assert rows_of(columns) == [["my"], ["card"]]
    assert rows_of({"user": {"age": 3}}) == [[3]]


@pytest.mark.parametrize(
    ("training", "settings", "new", "expected"),
    [
        ("x;y;label\n1,5;2;a\n", {}, "1,5;2,5\n", [["1,5", "2,5"]]),
        ("x;label\n1,5;a\n", {}, "1,5\n2,5\n", [["1,5"], ["2,5"]]),
        ("x;label\n1,5;a\n", {}, "x\n1,5\n2,5\n", [["1,5"], ["2,5"]]),
        ("x:y:label\n1:2:a\n", {"separator": ":"}, "y:x\nu:v\n", [["u", "v"]]),
        ("x;y;label\n1;2;a\n", {}, "x,y\n1,2\n", [["1", "2"]]),
        ("x;y;label\n1;2;a\n", {}, "1,2\n3,4\n", [["1", "2"], ["3", "4"]]),
        ("red,big,a\nred,low,a\n", {}, "blue,low\n", [["blue", "low"]]),
        ("1,2,a\n3,4,a\n", {}, "x,y\n1,2\n", [["1", "2"]]),
        ("hi,2,a\nho,4,a\n", {}, "please change my name,3\n", [["please change my name", "3"]]),
        ("hi,a\nho,a\n", {}, '"one line of text"\n', [["one line of text"]]),
        ("1,2,a\n3,4,a\n", {}, "1,\n", [["1", ""]]),
        ("2019,2020,label\n5,6,a\n", {}, "2019,2020\n7,8\n", [["7", "8"]]),
        ("x,t,label\n1,'a, b',c\n", {}, "x,t\n1,'d e'\n", [["1", "d e"]]),
        ("x,t,label\n1,'a, b',c\n", {}, 'x,t\n1,"d e"\n', [["1", "d e"]]),
        ('x,t,label\n1,"a,c\n', {"quote": "none"}, 'x,t\n1,"d\n2,e"\n', [["1", '"d'], ["2", 'e"']]),
        ('x,t,label\n1,"a,c\n', {"quote": "none"}, 'x,t\n1,"d,e"\n', [["1", "d,e"]]),
    ],
)
def test_a_small_file_is_read_as_the_training_file_was(training, settings, new, expected, write):
    assert rows_of(write(new, "new"), style_of(write(training), **settings)) == expected


def test_a_saved_model_remembers_the_encoding_and_the_missing_words(write, tmp_path):
    frame = FRAME.assign(x=[-999, *FRAME.x[1:]])
    path = write(frame.to_csv(index=False).encode("cp1251"))
    data = DataFile(path, encoding="cp1251", missing="-999.0")
    manyclass.train(data, tmp_path / "model", C=1, all_rows=True)
    model = manyclass.load(tmp_path / "model")
    expected = model.predict_proba(frame.assign(x=[None, *FRAME.x[1:]]))
    for new in (path, write(frame.to_csv(index=False), "utf-8"), frame):
        np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-6)


def test_the_sheet_and_the_header_are_found_by_name(write):
    book = write(as_xlsx(Notes=FRAME[:2], Data=FRAME))
    with pytest.warns(UserWarning, match="read the sheet 'Data', as in training"):
        assert len(rows_of(book, style := style_of(book, sheet="data"))) == len(FRAME)
    with pytest.warns(UserWarning, match="1 title row"):
        assert rows_of(write("By,me\ncolour,x\nred,high\n"), style) == [["red", "high"]]
