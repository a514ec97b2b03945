"""Every way to write several labels a row in a file or a frame gives the same rows."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import manyclass
from manyclass import DataFile, InputError
from manyclass._readers.label_lists import BRACKETS, split
from manyclass._readers.several_labels import Labelling
from manyclass._workflows.train.loading import load_labelled

NAMES = ["c++", "red", "sci-fi", "x.y"]
SETS = [[NAMES[k] for k in range(4) if (n * 7 % 16) >> k & 1] for n in range(1, 41)]
TEXTS = [f"these are the words of row {n}" for n in range(len(SETS))]
FLAGS = np.array([[name in row for name in NAMES] for row in SETS], int)
NUMBERED = [[str(k) for k in np.flatnonzero(row)] for row in FLAGS]
X = np.linspace(0.5, 9, 2 * len(SETS)).reshape(-1, 2)


def frame(cells, name="tags"):
    return pd.DataFrame({"text": TEXTS, name: cells})


def read(data, label=None, multi_label=None, separator=None):
    return load_labelled(data, Labelling.checked(data, label, multi_label, separator))


def lists(*arguments, **options):
    return [list(row) for row in read(*arguments, **options).labels]


CELLS = {
    **{mark: mark.join for mark in ("|", " | ", ",", ", ", ";", "; ", " ", "\n")},
    "trailing": lambda row: "".join(f"{name}|" for name in row),
    "twice": lambda row: "|".join(row + row),
    "json": json.dumps,
    "python": repr,
    "tuple": lambda row: repr(tuple(row)),
    "numpy": lambda row: str(np.array(row)),
    "postgres": lambda row: "{" + ",".join(row) + "}",
    "stack exchange": lambda row: "".join(f"<{name}>" for name in row),
}


@pytest.mark.parametrize("form", CELLS)
def test_cells_are_split_by_their_content(write, form):
    table = frame(list(map(CELLS[form], SETS)))
    for data in (table, write(table.iloc[:, ::-1].to_csv(index=False, sep=";"))):
        rows = read(data, multi_label=True)
        assert list(map(list, rows.labels)) == SETS
        assert rows.batch.cells.column_names == ["text"]


@pytest.mark.parametrize("mark", ["|", ";", ", "])
def test_labels_keep_their_spaces(mark):
    sets = [[f"big {name}" for name in row] for row in SETS]
    assert lists(frame(list(map(mark.join, sets))), multi_label=True) == sets


def test_a_separator_can_be_given():
    sets = [[f"{name}, really" for name in row] for row in SETS]
    assert lists(frame(list(map("/".join, sets))), separator="/") == sets


@settings(max_examples=30)
@given(st.lists(st.text(min_size=1).filter(lambda text: text == text.strip()), max_size=4))
def test_written_lists_hold_any_label(labels):
    assert split(json.dumps(labels), BRACKETS) == split(repr(labels), BRACKETS) == labels


def test_formats_that_show_several_labels_need_no_flag(write, tmp_path):
    frame(SETS).to_parquet(parquet := tmp_path / "rows.parquet")
    lines = "".join(
        f"{' '.join(f'__label__{name}' for name in row)} {text}\n".lstrip()
        for row, text in zip(SETS, TEXTS, strict=True)
    )
    sources = [
        frame(SETS),
        frame(SETS).iloc[:, ::-1],
        frame(list(map(tuple, SETS))),
        frame([np.array(row, object) for row in SETS]),
        {"text": TEXTS, "label": SETS},
        parquet,
        write(frame(SETS).to_json(orient="records"), "rows.json"),
        write(frame(SETS).to_json(orient="records", lines=True), "rows.jsonl"),
        write(lines),
    ]
    for data in sources:
        assert lists(data) == SETS
    assert list(map(sorted, lists(frame(list(map(set, SETS)))))) == SETS


@pytest.mark.parametrize("header", ["", "40 2 4\n"])
def test_libsvm(write, header):
    lines = [f"{','.join(row)} 0:{a} 1:{b}\n" for row, (a, b) in zip(NUMBERED, X, strict=True)]
    rows = read(write(header + "".join(lines)))
    assert list(map(list, rows.labels)) == NUMBERED
    np.testing.assert_array_equal(rows.batch.cells.toarray(), X)


def test_arrays(tmp_path):
    parts = {f"Y_{k}": getattr(sparse.csr_matrix(FLAGS), k) for k in ("indices", "indptr", "shape")}
    for labels in ({"Y": FLAGS}, parts):
        np.savez(tmp_path / "rows.npz", X=X, **labels)
        assert lists(tmp_path / "rows.npz") == NUMBERED
    assert lists(frame(FLAGS.tolist(), "labels"), multi_label=True) == [
        list(map(int, row)) for row in NUMBERED
    ]


@pytest.mark.parametrize("values", [(0, 1), (False, True), (0.0, 1.0), ("", "1")])
def test_a_column_for_each_label(write, values):
    flags = pd.DataFrame(np.array(values)[FLAGS], columns=NAMES)
    path = write(pd.concat([pd.DataFrame({"text": TEXTS}), flags], axis=1).to_csv(index=False))
    assert lists(path, multi_label=True) == SETS
    for label in (NAMES, ",".join(NAMES), "2-5"):
        assert lists(path, label) == SETS
    assert lists(path, "*[+y]") == [[n for n in row if n in ("c++", "x.y")] for row in SETS]


@pytest.mark.filterwarnings("error")
def test_without_the_flag_such_columns_are_warned_of():
    with pytest.raises(UserWarning, match=r"only 'x\.y' is taken.*--multi-label"):
        manyclass.train({"text": TEXTS} | dict(zip(NAMES, FLAGS.T, strict=True)))


def test_columns_that_name_a_label_each(write):
    columns = {f"tag{k}": [(row[k:] or [""])[0] for row in SETS] for k in range(4)}
    path = write(pd.DataFrame({"text": TEXTS} | columns).to_csv(index=False))
    assert lists(path, "tag*") == SETS


def test_a_label_file(write):
    labels = write("".join(" ".join(row) + "\n" for row in SETS), "labels")
    data = DataFile(write("\n".join(TEXTS)), format="text", label_file=labels)
    assert lists(data, multi_label=True) == SETS


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('x,tags\n1,"[""a"", ""b""]"\n2,"[""c""]"\n3,"[""a"', {}, "line 4"),
        ("x,a,b\n5,0,1\n6,1,2\n", {"label": "a,b"}, "line 3: 'b' holds '2'"),
        ("x,a,b\n5,0,1\n6,1,0\n", {"label": "a,c"}, "no label column 'c'"),
        ("a,b,c\n0,0,1\n1,1,0\n", {}, "every column holds only 0 and 1.*--label"),
        ("x,tags\n1,a\n2,\n", {}, "only the label 'a'"),
        ("x,tags\n1,a|b\n", {"label_separator": "||"}, "one character"),
        ("x,tags\n1,a|b\n", {"kernel": "rbf"}, "cannot be fitted with a kernel"),
        ("x,tags\n1,a|b\n", {"certificate": "margin"}, "need the method 'holdout'"),
        ("x,tags\n1,a|b\n", {"multi_label": "yes"}, "True, False or None"),
        ("x,tags\n1,a|b\n", {"multi_label": False, "label_separator": "|"}, "Leave it out"),
    ],
)
def test_refusals_name_the_cause(write, content, options, message):
    with pytest.raises(InputError, match=message):
        manyclass.train(write(content), **{"multi_label": True} | options)


def test_one_label_can_still_be_kept(write):
    path = write("__label__a __label__b one\n__label__c two\n")
    assert read(DataFile(path, keep_label="last")).labels.tolist() == ["b", "c"]
    with pytest.raises(InputError, match="one or the other"):
        read(DataFile(path, keep_label="last"), multi_label=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a/b", "b/c"] * 20, "just one label.*--label-separator"),
        (["a|b", "", "", ""] * 10, "30 of 40 rows have no label"),
        (["a|b", "A"] * 20, "differ only by case"),
    ],
)
def test_doubtful_labels_are_warned_of(cells, message):
    with pytest.warns(UserWarning, match=message):
        read(frame(cells), multi_label=True)
