import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from manyclass import InputError
from manyclass._readers import delimited, libsvm
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches

TABLE = 'size,note,label\n1.5,"a, ""b""\nc",NA\n2,é,007\n'
ROWS = [
    {"size": "1.5", "note": 'a, "b"\nc', "label": "NA"},
    {"size": "2", "note": "é", "label": "007"},
]
reusing_files = settings(
    max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def read(path):
    return join(list(read_batches(path)))


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.rstrip(),
        "\n" + TABLE + "\n\n",
        "  \n" + TABLE + " \t\n",
        TABLE.replace("label", "label,").replace("NA", "NA,").replace("007", "007,"),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("size,", " size ,"),
        *(TABLE.replace(",", other).replace(f"a{other}", "a,") for other in ";\t|"),
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        *(module.compress(TABLE.encode()) for module in (gzip, bz2, lzma)),
        bz2.compress(TABLE.encode(), 1),
    ],
    ids=range(17),
)
def test_a_table_reads_the_same_however_it_was_saved(content, write):
    assert read(write(content)).cells.to_pylist() == ROWS


@reusing_files
@given(st.lists(st.lists(st.text('ab ,"\n\ufeff'), min_size=2, max_size=2), min_size=1))
def test_cells_survive_any_cut_into_batches(write, monkeypatch, rows):
    monkeypatch.setattr(delimited, "_CHUNK", 7)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([["x", "y"], *rows])
    assert [list(row.values()) for row in read(write(text.getvalue())).cells.to_pylist()] == rows


def test_a_data_frames_index_is_left_out_with_a_warning(write):
    with pytest.warns(UserWarning, match="column 1 has no name"):
        assert read(write(",a,b\n0,1,2\n")).cells.column_names == ["a", "b"]


def test_an_empty_line_is_a_row_when_there_is_one_column(write):
    assert read(write("text\nfirst\n\nthird\n")).cells["text"].to_pylist() == ["first", "", "third"]


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_matches_scikit_learns_writer(tmp_path, monkeypatch, zero_based):
    monkeypatch.setattr(libsvm, "_CHUNK", 200)
    X, y = sparse.random(50, 9, 0.3, "csr", rng=0), np.arange(50) % 3
    options = {"zero_based": zero_based, "comment": "made: today", "query_id": y}
    dump_svmlight_file(X, y, str(tmp_path / "data"), **options)
    batch = read(tmp_path / "data")
    np.testing.assert_allclose(batch.cells.toarray()[:, int(not zero_based) :], X.toarray())
    assert batch.labels.to_pylist() == list(map(str, y))


def test_libsvm_as_people_write_it(write):
    batch = read(write("\ufeff7\r\n\r\n+1\t2:+1.5  1:-2e1 # note\r\nC# 1:.5\n1:3"))
    assert batch.cells.toarray().tolist() == [[0, 0, 0], [0, -20, 1.5], [0, 0.5, 0], [0, 3, 0]]
    assert batch.labels.to_pylist() == ["7", "+1", "C#", ""]
    assert batch.where(1).endswith("line 3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 1:1\n\n1 1:1 1:2\n", "line 3: the index '1' occurs twice"),
        ("1 1:1\n2 2:1 3", "line 2: '3' is not an index:value pair"),
        ("1 1:1\n2 2:", "line 2: the value of '2:' is not a number"),
        ("1 1:1\n2 -2:1", "line 2: the index"),
        ("1 1:1\n2 3000000000:1", "line 2: the index"),
        ("1 1:nan\n2 1:1\n3 2:1", "line 1: feature 1 is NaN"),
        ("1 1:1\n2 4:1e999", "line 2: feature 4 is NaN or infinite"),
        ("1,2 1:1\n", "line 1: '1,2' is several labels"),
        ('a,b\n"x\ny",1\n\n1,2,3\n', "line 5: the row has 3 cells"),
        ("a,b\n1,2\n3", "line 3: the row has 1 cell"),
        ('a,b\n1,"open\n2,x\n', "line 2: a quoted cell does not end"),
        ('a,b\n"one,x\n"two,y\n', "line 2: a quoted cell does not end"),
        ("a,a,b\n1,2,3\n", "'a' more than once"),
        ("5.1,3.5,rose\n4.9,3.0,iris\n", "no header"),
        (b"a,b\n1,2\ncaf\xe9,3\n", "line 3: this is not UTF-8"),
        (gzip.compress(TABLE.encode())[:-9], "cut short"),
        (b"PAR1\0\0", "Parquet"),
        (b"\0\1\2", "not a text file"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_a_malformed_file_gets_its_name_line_and_reason(content, message, write):
    with pytest.raises(InputError, match=f"data.txt.*{message}"):
        read(write(content))


@reusing_files
@pytest.mark.filterwarnings("ignore:.*has no name")
@given(st.text(' \t\n,;:"#{}01.e-aqid'))
def test_any_text_is_read_or_refused_clearly(write, text):
    try:
        batch = read(write(text))
    except InputError as error:
        assert "data.txt" in str(error)  # noqa: PT017
    else:
        assert "line" in batch.where(len(batch) - 1)
