"""Workbooks, Parquet, JSON Lines, ARFF, fastText and NumPy files, each against its CSV twin."""

import datetime
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import manyclass
from manyclass import InputError
from manyclass._readers import arrays, decoding
from manyclass._readers.batch import join
from manyclass._readers.data_file import DataFile
from manyclass._readers.several_labels import Labelling
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import Roles, fit_encoder, load_labelled

FRAME = pd.DataFrame(
    {
        "size": [1.5, None, 1.234, -7.0] * 2,
        "day": [datetime.date(2024, 1, day) for day in range(1, 9)],
        "sold": [True, False] * 4,
        "colour": ["red", "blue", None, "red"] * 2,
        "note": ["it's a red, red fox", "a blue whale swims", "one more note", "é and so on"] * 2,
        "label": [7, 10, 7, 2] * 2,
    }
)
X, Y = np.random.default_rng(0).normal(5, 3, (12, 4)), np.arange(12) % 3


def prepared(data, label=None):
    rows = load_labelled(data, label)
    matrix = fit_encoder(rows.batch, rows.batch, Roles(), 3).encode(rows.batch)[0]
    return sparse.csr_matrix(matrix).toarray(), rows.labels.tolist()


def assert_twins(first, second):
    np.testing.assert_allclose(first[0], second[0], atol=1e-6)
    assert first[1] == second[1]


def saved(save, *arguments, **options):
    content = io.BytesIO()
    save(content, *arguments, **options)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def as_arff():
    header = (
        "% A comment\n@RELATION things\n@attribute size REAL\n@attribute day date 'yyyy-MM-dd'\n"
        "@attribute sold numeric\n@attribute 'colour' { red, 'blue'}\n@attribute note string\n"
        "@attribute label{7,10,2}\n\n@data\n"
    )
    cells = FRAME.astype({"sold": int}).assign(note=FRAME.note.map(json.dumps))
    cells.note = cells.note.str.replace("\\u00e9", "é")
    rows = cells.astype(object).to_numpy(na_value="?")
    return header + "".join(", ".join(map(str, row)) + " % why\n" for row in rows)


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(FRAME.to_excel, index=False, startrow=2, startcol=1),
        lambda: saved(FRAME.set_axis(list("abcdefgh")).astype({"colour": "category"}).to_parquet),
        lambda: gzip.compress(saved(FRAME.to_parquet, row_group_size=3)),
        lambda: FRAME.to_json(orient="records", lines=True, date_format="iso"),
        lambda: "\n\n".join(json.dumps(row, default=str) for row in FRAME.to_dict("records")),
        lambda: FRAME.to_csv(index=False, sep=";", decimal=",", na_rep="").encode("utf-16"),
        as_arff,
    ],
    ids=["xlsx", "parquet", "parquet.gz", "jsonl", "jsonl with NaN", "semicolons", "arff"],
)
def test_a_table_gives_the_same_features_and_labels_in_every_format(make, write):
    assert_twins(prepared(write(make())), prepared(write(FRAME.to_csv(index=False), "twin")))


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(np.save, np.c_[X, Y]),
        lambda: saved(np.save, np.asfortranarray(np.c_[X, Y]).astype(">f8")),
        lambda: gzip.compress(saved(np.save, np.c_[X, Y])),
        lambda: saved(np.save, np.rec.fromarrays([*X.T, Y.astype("S")], names="a,b,c,d,label")),
        lambda: saved(np.savez, X=X, y=Y),
        lambda: saved(np.savez, X, Y[:, None].astype(float)),
        lambda: saved(np.savez_compressed, images=X.reshape(12, 2, 2), labels=Y.astype(str)),
        lambda: saved(pd.DataFrame({"kind": Y, "vector": list(X)}).to_parquet),
        lambda: pd.DataFrame({"v": X.tolist(), "label": Y}).to_json(orient="records", lines=True),
        lambda: pd.DataFrame({"v": X.tolist(), "label": Y}).to_csv(index=False),
        lambda: saved(np.savetxt, np.c_[X, Y], fmt=["%.17e"] * 4 + ["%d"]),
    ],
    ids=range(11),
)
def test_vectors_give_the_same_features_in_every_format(make, write, monkeypatch):
    monkeypatch.setattr(arrays, "_BATCH_BYTES", 100)
    assert_twins(prepared(write(make())), ((X - X.mean(0)) / X.std(0), list(map(str, Y))))


@pytest.mark.parametrize("content", [saved(np.save, Y), "\r\n".join(map(str, Y)) + "\r\n\r\n"])
def test_an_arrays_labels_may_lie_in_another_file(content, write):
    features, labels = write(saved(np.save, X)), write(content, "labels")
    with pytest.raises(InputError, match="--label-file"):
        prepared(features)
    assert prepared(DataFile(features, label_file=labels))[1] == list(map(str, Y))
    with pytest.raises(InputError, match="has 11 rows, but there are 12 labels"):
        prepared(DataFile(write(saved(np.save, X[1:])), label_file=labels))


def test_sparse_arrays_and_named_splits(write):
    matrix = sparse.csr_matrix(X * (X > 7))
    expected = matrix.toarray() / matrix.toarray().max(axis=0), list(map(str, Y))
    for layout in ("csr", "csc", "coo"):
        path = write(saved(sparse.save_npz, matrix.asformat(layout)))
        assert_twins(prepared(DataFile(path, label_file=write(saved(np.save, Y), "y"))), expected)
    parts = {
        f"X_train_{name}": getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")
    }
    path = write(saved(np.savez, **parts, y_train=Y, X_test=X[:2], y_test=Y[1:3]))
    with pytest.raises(InputError, match=r"'X_train', 'X_test'.*--member"):
        prepared(path)
    assert_twins(prepared(DataFile(path, member="train")), expected)
    assert prepared(DataFile(path, member="X_test"))[1] == ["1", "2"]


def test_a_model_of_vectors_takes_them_in_any_form(write):
    frame = pd.DataFrame({"embedding": list(X), "label": Y})
    table, array = (
        write(saved(frame.to_parquet), "table"),
        write(saved(np.save, np.c_[X, Y]), "array"),
    )
    bare = write(pd.DataFrame(X).to_csv(index=False, header=False), "bare")
    for model in (manyclass.train(table, C=1), manyclass.train(array, C=1)):
        expected = model.predict_proba(X)
        for data in (table, array, bare, frame, {"embedding": X}):
            np.testing.assert_allclose(model.predict_proba(data), expected, atol=1e-6)
        with pytest.raises(InputError, match="has 5 columns, but the model takes 4"):
            model.predict(np.c_[X, Y])
    classifier = manyclass.LinearClassifier(C=1).fit(X, Y)
    for data in (table, array):
        assert manyclass.evaluate(classifier, data).accuracy == classifier.score(X, Y)


def test_a_missing_vector_is_the_mean_and_a_short_one_is_refused(write):
    lines = ['{"v": [1, 5], "label": 1}', '{"label": 2}', '{"v": [3, null], "label": 1}']
    assert prepared(write("\n".join(lines)))[0].tolist() == [[-1, 0], [0, 0], [1, 0]]
    with pytest.raises(InputError, match="line 4: 'v' has 1 number, but the model takes 2"):
        prepared(write("\n".join([*lines, '{"v": [1], "label": 2}'])))


def test_json_keys_may_come_late_be_nested_and_keep_their_spelling(write, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 8)
    batch = join(read_batches(write('{"label": 1.10}\n{"a": {"b": true}, "label": 1.1}\n')))
    assert batch.cells.to_pydict() == {"label": ["1.10", "1.1"], "a.b": [None, "true"]}


@pytest.mark.parametrize(
    "content",
    [
        "__label__a one\ntwo __label__b  __label__c words\n",
        '{"text": "one", "label": "a"}\n{"text": "two words", "label": ["b", "c"]}\n',
    ],
)
def test_several_labels_are_refused_unless_one_is_chosen(content, write):
    with pytest.raises(InputError, match=r"line 2: .*several labels \('b', 'c'\).*--keep-label"):
        load_labelled(write(content), Labelling(multi_label=False))
    for keep, label in {"first": "b", "last": "c"}.items():
        rows = load_labelled(DataFile(write(content), keep_label=keep), None)
        assert rows.labels.tolist() == ["a", label]
        assert rows.batch.cells["text"][1].as_py().split() == ["two", "words"]


def test_sparse_arff_rows(write):
    header = (
        "@relation r\n@attribute a numeric\n@attribute b {no,yes}\n@attribute c string\n@data\n"
    )
    batch = join(read_batches(write(header + "{1 yes, 2 'x, \\'y\\''}\n{}\n{0 ?,2 '?'}\n")))
    expected = {"a": ["0", "0", None], "b": ["yes", "no", "no"], "c": ["x, 'y'", None, "?"]}
    assert batch.cells.to_pydict() == expected


def test_a_workbooks_sheet_titles_and_merged_cells(write):
    table = [["Report"], [], ["x", "label"], [1, "007"], [2, None], [], [3, 7], [4, "NA"]]
    book = workbook(Notes=[["Read me"]], Data=table)
    book["Data"].merge_cells("B4:B5")
    with pytest.warns(UserWarning, match="1 title row above sheet 'Data', row 3"):
        rows = load_labelled(write(saved(book.save)), None)
    assert rows.labels.tolist() == ["007", "007", "7", "NA"]
    assert rows.batch.where(2).endswith("sheet 'Data', row 7")
    path = write(saved(workbook(Old=table, New=[["x", "label"], [1, "a"], [2, "b"]]).save))
    with pytest.raises(InputError, match=r"2 sheets: 'Old', 'New'.*--sheet"):
        load_labelled(path, None)
    assert load_labelled(DataFile(path, sheet="new"), None).labels.tolist() == ["a", "b"]


def far_corner():
    book = workbook(Data=[["x", "label"], [1, "a"]])
    book["Data"]["XFD1048576"] = 1
    return saved(book.save)


ARFF = "@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n1,x\n"
NPY = saved(np.save, X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 1,}\n', "line 2: this is not a JSON object"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "line 2: .*key 'a' twice"),
        ('{"a": "\\ud800"}\n', "line 1: this is not a JSON object"),
        ('{"a": ' + "[" * 10**4, "line 1: this is not a JSON object"),
        ('[\n  {"a": 1}\n', "the array does not end"),
        ('[1, 2, "a"]\n[3, 4, "b"]\n', "line 1: this is not a JSON object"),
        (ARFF + "2\n", "line 6: the row has 1 value"),
        (ARFF + "2,z\n", "line 6: 'b' has 'z', but the header declares 'x', 'y'"),
        (ARFF + "2,'x\n", "line 6: .*quotes do not match"),
        (ARFF + "2,x,{3}\n", "line 6: the row ends with a weight"),
        (ARFF + "{5 1}\n", "line 6: the index 5"),
        (ARFF.replace("real", "relational"), "line 2: the type 'relational'"),
        (ARFF[:30], "no @data line"),
        (NPY[:-8], "cut short"),
        (NPY.replace(b"(12, 4), }" + b" " * 14, b"(12, 400000000000000), }"), "more than memory"),
        (saved(np.save, np.array([{}], object)), "Python objects"),
        (saved(np.savez, X=X, y=Y.astype(object)), "Python objects"),
        (saved(np.savez, X=X, y=np.eye(12)), "one-hot"),
        (saved(np.save, Y), r"shape \(12,\)"),
        (saved(FRAME.to_parquet)[:-20], "cut short"),
        (far_corner(), "1,048,576 rows and 16,384 columns"),
    ],
    ids=range(21),
)
def test_a_malformed_file_gets_its_name_line_and_reason(content, message, write):
    with pytest.raises(InputError, match=f"data.txt.*{message}"):
        join(read_batches(write(content)))
