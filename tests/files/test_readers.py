"""Text tables, and what every file goes through: compression, encodings, pipes and limits."""

import bz2
import csv
import gzip
import io
import lzma
import os
import threading
import tracemalloc
import warnings
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from manyclass import InputError
from manyclass._readers import decoding, delimited, limits
from manyclass._readers.batch import join
from manyclass._readers.data_file import DataFile
from manyclass._readers.sources import read_batches

TABLE = 'size,note,label\n1.5,"a, ""b""\nc",NA\n2,é,007\n'
ROWS = [
    {"size": "1.5", "note": 'a, "b"\nc', "label": "NA"},
    {"size": "2", "note": "é", "label": "007"},
]
reusing_files = settings(
    max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def read(path, **settings):
    return join(read_batches(DataFile(path, **settings)))


def rows_of(path, **settings):
    return [list(row.values()) for row in read(path, **settings).cells.to_pylist()]


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.rstrip(),
        f"```csv\n{TABLE}```\n",
        "\n" + TABLE + "\n\n",
        "  \n" + TABLE + " \t\n",
        TABLE.replace("2,é", ",,\n\n2,é") + ",,\n,,\n",
        TABLE.replace("label", "label,").replace("NA", "NA,").replace("007", "007,"),
        TABLE.replace("label", "label,"),
        TABLE.replace("NA", "NA,").replace("007", "007,"),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("size,", " size ,"),
        TABLE.replace(",", ", ").replace("a,  ", "a, "),
        "sep=;\n" + TABLE.replace(",", ";").replace("a;", "a,"),
        *(TABLE.replace(",", other).replace(f"a{other}", "a,") for other in ";\t|"),
        *map(TABLE.encode, ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(module.compress(TABLE.encode()) for module in (gzip, bz2, lzma)),
        bz2.compress(TABLE.encode(), 1),
        gzip.compress(TABLE[:20].encode()) + gzip.compress(TABLE[20:].encode()),
        zipped({"folder/": "", "folder/a.csv": TABLE, "__MACOSX/folder/._a.csv": "\0"}),
        zipped({"a.csv.gz": gzip.compress(TABLE.encode("utf-16"))}),
    ],
    ids=range(29),
)
def test_a_table_reads_the_same_however_it_was_saved(content, write):
    assert read(write(content)).cells.to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (TABLE.encode("cp1252"), "read as Windows-1252"),
        ("Sales, by month\n\n" + TABLE, "1 title row above line 3"),
        ("Sales,,\n,,\nExported,2024-01-02,\n" + TABLE, "2 title rows above line 4"),
        ("# made by a script\n# version 2\n" + TABLE, "2 title rows"),
        ("Measures,,Outcome\n" + TABLE, "1 title row"),
        (TABLE.replace("2,é", "size,note,label\n2,é"), "line 4: skipped a repeat of the header"),
        (',size,note,label\n0,1.5,"a, ""b""\nc",NA\n1,2,é,007\n', "column 1 has no name"),
        (TABLE.replace("label\n", "label\n-,-,-\n"), "line 2: skipped a row of dashes"),
        (TABLE.replace("label\n", "label\n[-],,[-]\n"), "a row of dashes"),
        (TABLE.replace("label\n", "label\n\n----,----,=====\n"), "line 3: skipped a row of dashes"),
    ],
    ids=range(10),
)
def test_what_is_guessed_or_left_out_is_told(content, warning, write):
    with pytest.warns(UserWarning, match=warning):
        assert read(write(content)).cells.to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "has_header"),
    [
        ("5.1,3.5,rose\n4.9,3.0,iris\n", False),
        ("5.1,3.5,rose\n", False),
        ("5.1,?,y\n4.9,3,n\n", False),
        ("5.1,3.5,text\n4.9,3.0,image\n4.7,3.1,text\n", False),
        ("ham\tsee you\nspam\twin now\nham\tok\n", False),
        ("hello,greeting\nbye,parting\n" * 3, False),
        ("__label__a,see you\n__label__b,win now\n__label__a,ok\n", False),
        ("vhigh,2,small\nlow,3,big\n", False),
        ("5.1  3.5 1\n 4.9 3.0\t2\n", False),
        ("a b c\n5.1  3.5 1\n 4.9 3.0 2\n", True),
        ("0,1,2\n0.5,1.5,1\n0.2,0.1,0\n", True),
        ("2019,2020,label\n5,6,a\n7,8,b\n", True),
        ("utterance,kind\nhello,greeting\nbye,parting\n", True),
        ("text\nhello, you\nso long\nwell, well\n", True),
    ],
)
def test_a_header_is_told_from_a_row(content, has_header, write):
    batch = read(write(content))
    assert batch.origin.has_header == has_header
    assert len(batch) == content.count("\n") - has_header


@pytest.mark.parametrize(
    "content",
    [
        "2019,2020,kind\n" + "5,6,a\n7,8,b\n" * 15,
        "#DIV/0!,3.5,1\n4.9,3.0,2\n4.7,3.1,1\n",
        "where is the card that I ordered,arrival\nhello,greeting\n",
    ],
)
def test_a_doubtful_first_row_needs_the_flag(content, write):
    with pytest.raises(InputError, match=r"line 1: .*--header or --no-header"):
        read(write(content))
    lengths = [len(read(write(content), header=header)) for header in (True, False)]
    assert lengths == [content.count("\n") - 1, content.count("\n")]


def test_guesses_about_a_table_of_words_are_told(write):
    with pytest.warns(UserWarning, match="'room 12', 'kitchen' is taken for the header"):
        read(write("room 12,kitchen\nroom 13,hall\n"))
    with pytest.warns(UserWarning, match="1 title row"):
        assert rows_of(write("Made by,me\ntext,label\nhello,a\n")) == [["hello", "a"]]
    with pytest.warns(UserWarning, match="line 4: skipped a repeat"):
        assert len(read(write("text,label\nhello,a\n\ntext,label\nbye,b\n"))) == 2
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert rows_of(write("x,label\n1,äöüß\n".encode("cp1252"))) == [["1", "äöüß"]]


def test_dashes_are_missing_values_if_other_rows_are_dashes_too(write):
    assert rows_of(write("x,y\n-,-\n1,2\n-,-\n3,4\n"))[0] == ["-", "-"]
    assert rows_of(write("x,label\n-,a\n1,b\n2,a\n"))[0] == ["-", "a"]


def test_separators_that_could_be_mistaken(write):
    assert rows_of(write("1,5;2,5;a\n3,5;4,5;b\n")) == [["1,5", "2,5", "a"], ["3,5", "4,5", "b"]]
    assert rows_of(write("1\t\t2\t3\n4\t5\t6\n7\t8\t9\n"))[0] == ["1", "2", "3"]
    assert rows_of(write("a\tb\tc\n1\t\t3\n")) == [["1", "", "3"]]
    unquoted = 'text\tlabel\n"Hi" he said\ta\n"open\tb\nclose"\tc\n'
    assert [row[0] for row in rows_of(write(unquoted))] == ['"Hi" he said', '"open', 'close"']
    assert rows_of(write("when,label\n12:30,a\n")) == [["12:30", "a"]]
    assert rows_of(write("text,label\nwake me at 7:30,a\n")) == [["wake me at 7:30", "a"]]


def test_settings_settle_how_a_file_is_read(write):
    content = "前書き\n名前:label\n東京都庁:a\n".encode("shift_jis")
    with pytest.raises(InputError, match=r"line 1: .*--encoding"):
        read(write(content))
    options = {"encoding": "shift_jis", "skip_rows": 1, "separator": ":"}
    assert read(write(content), **options).cells.to_pylist() == [{"名前": "東京都庁", "label": "a"}]
    archive = write(zipped({"train.csv": TABLE, "README": "hello"}))
    with pytest.raises(InputError, match=r"2 files \('train.csv', 'README'\).*--member"):
        read(archive)
    assert read(archive, member="train.csv").cells.to_pylist() == ROWS
    with pytest.raises(InputError, match="--sheet is for xlsx only"):
        read(write(TABLE), sheet="first")


@pytest.mark.parametrize(
    "settings",
    [
        {"format": "xml"},
        {"separator": "::"},
        {"encoding": "zip"},
        {"skip_rows": -1},
        {"decimal": ";"},
    ],
)
def test_a_wrong_setting_is_refused_before_any_reading(settings):
    with pytest.raises(InputError, match=str(*settings.values())):
        DataFile("absent", **settings)


def test_a_late_accent_settles_the_encoding(write, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 64)
    text = "x,label\n" + "1,a\n" * 50 + "2,café noir\n"
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert rows_of(write(text.encode("cp1252"))) == rows_of(write(text, "twin"))


@reusing_files
@given(
    st.lists(st.lists(st.text('ab ,"\n\ufeffé'), min_size=2, max_size=2), min_size=1),
    st.sampled_from([7, 2**20]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_and_their_lines_survive_any_cut_into_blocks(write, monkeypatch, rows, size, quoting):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    monkeypatch.setattr(delimited, "_LARGEST_BLOCK", size)
    text, rows = io.StringIO(), [["1", "2"], *(row for row in rows if "".join(row).strip())]
    csv.writer(text, lineterminator="\n", quoting=quoting).writerows([["x", "y"], *rows])
    batch = read(write(text.getvalue()), separator=",", skip_rows=0, header=True)
    assert [list(row.values()) for row in batch.cells.to_pylist()] == rows
    assert batch.positions[-1] == 1 + len(rows) + sum("".join(r).count("\n") for r in rows[:-1])


def test_an_empty_line_is_a_row_when_there_is_one_column(write):
    assert rows_of(write("text\nfirst\n\nthird\n\n")) == [["first"], [""], ["third"]]
    assert rows_of(write('a, "b\n\nc\n'), format="text") == [['a, "b'], [""], ["c"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n"x\ny",1\n\n1,2,3\n', "line 5: the row has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 cells"),
        ("a,b\n1,2\n3", "line 3: the row has 1 cell"),
        ("1,2,3\n4,5\n6,7,8\n", "line 2: the row has 2 cells, but the first row has 3"),
        ("1,2\n3,4,5\n6,7,8\n", "line 2: the row has 3 cells"),
        ("a,b,c\n1,2,3\nsome, text,4,\n", "line 3: the row has 4 cells"),
        ('a,b\n1,"open\n2,x\n', "line 2: a quoted cell does not end"),
        ('a,b\n"one,x\n"two,y\n', "line 2: a quoted cell does not end"),
        ("label,a,label\n1,2,3\n", "more than one column is named 'label'"),
        ("a,b\nÁ,2\n".encode() + b"caf\xe9,3\n", "line 3: this is not UTF-8"),
        ("a,b\n名前、,1\n".encode("shift_jis"), "line 2: .*--encoding"),
        ("a,b\n1,2\n3\0,4\n", "line 3: there is a NUL"),
        ("id,x,label\n1,2,3\n2,3,4\nTotal,5,7\n", "line 4: this is a row of totals"),
        (gzip.compress(TABLE.encode())[:-9], "cut short"),
        (zipped({"a": TABLE})[:-9], "cut short"),
        (zipped({}), "empty archive"),
        (b"PAR1\0\0", "damaged"),
        (b"\0\1\2", "not a text file"),
        (b"\x80\x04\x95", "pickle"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        ("<!DOCTYPE html>\n<p>Not found", "web page"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
    ],
    ids=range(23),
)
def test_a_malformed_file_gets_its_name_line_and_reason(content, message, write):
    with pytest.raises(InputError, match=f"data.txt.*{message}"):
        read(write(content))


def test_standard_input_can_be_read_twice_and_leaves_no_copy(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TABLE.encode()))))
    file = DataFile("-")
    assert [join(read_batches(file)).cells.to_pylist() for _ in range(2)] == [ROWS, ROWS]
    assert next(read_batches(file)).where(0) == "standard input, line 2"
    copy = file._local
    del file
    assert not copy.exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[TABLE.encode()])
    writer.start()
    assert read(pipe).cells.to_pylist() == ROWS
    writer.join()


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("LONGEST_LINE", b"a,b\n1," + b"x" * 2**23, "line 2: the line is longer than the limit"),
        ("MOST_COLUMNS", b"1," * 2**20, "line 1: there are more columns than the limit"),
        ("UNPACKED_BYTES", gzip.compress(b"1 1:1\n" * 2**22), "unpacks to more than"),
        ("UNPACKED_BYTES", zipped({"a": b"\n" * 2**24}), "unpacks to more than"),
    ],
    ids=range(4),
)
def test_past_a_limit_no_row_is_kept(limit, content, message, write, monkeypatch):
    monkeypatch.setattr(limits, limit, 10_000)
    path = write(content)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message), warnings.catch_warnings(action="ignore"):
            next(read_batches(path))
        assert tracemalloc.get_traced_memory()[1] < 12e6
    finally:
        tracemalloc.stop()
