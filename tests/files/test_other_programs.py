"""Files as R, Orange, Spark, Weka, pandas, svmlight and fastText write them."""

import csv
import gzip
import io
import json
import re
import tracemalloc
import warnings
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from manyclass import DataFile, InputError, _readers
from manyclass._readers import decoding, delimited, limits
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches
from manyclass._readers.style import Style
from manyclass._workflows.train.loading import load_labelled

TEXTS = [
    "plain words",
    "a 24\" screen; it's new",
    'say "hi", then\ngo',
    "C:\\new",
    "tab\there",
    '"',
]
FRAME = pd.DataFrame({"size": list("123456"), "text": TEXTS, "label": list("ababab")})


def columns(path, style=None, **settings):
    return join(read_batches(DataFile(path, **settings), style)).cells.to_pydict()


def with_backslashes(separator, quote):
    def cell(text):
        if not re.search(f"[{separator}{quote}\n]", text):
            return text
        return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote

    return "".join(separator.join(map(cell, row)) + "\n" for row in [FRAME.columns, *FRAME.values])


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quote", "\"'")
@pytest.mark.parametrize("size", [16, 2**20])
def test_either_quote_may_be_doubled_or_escaped(separator, quote, size, write, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    monkeypatch.setattr(delimited, "_LARGEST_BLOCK", size)
    for content in (
        FRAME.to_csv(index=False, sep=separator, quotechar=quote),
        FRAME.to_csv(index=False, sep=separator, quotechar=quote, quoting=csv.QUOTE_ALL),
        with_backslashes(separator, quote),
    ):
        assert columns(write(content)) == FRAME.to_dict("list")


def test_the_first_escape_may_come_late_and_a_backslash_may_end_a_cell(write):
    content = "text,label\n" + '"a, b",x\nc,y\n' * 600
    assert columns(write(content + '"say \\"hi\\"",x\n'))["text"][-1] == 'say "hi"'
    assert columns(write(content + '"a, C:\\",x\n'))["text"][-1] == "a, C:\\"
    assert columns(write("text,label\n'tis so,a\nthe dogs',b\n"))["text"] == [
        "'tis so",
        "the dogs'",
    ]


@pytest.mark.parametrize("header", [True, False])
def test_every_row_of_a_tab_file_may_have_a_cell_of_two_lines(header, write):
    frame = FRAME.assign(text=[f"line {k}\nand more" for k in range(6)])
    found = columns(write(frame.to_csv(sep="\t", index=False, header=header)))
    assert list(found.values()) == list(frame.to_dict("list").values())


@pytest.mark.parametrize(
    "content",
    [
        '"x" "label"\n"Mazda RX4" 1.5 "a b"\n"Fiat" 2 "c"\n',
        '"x"\t"label"\n"1"\t1.5\t"a b"\n"7"\t2\t"c"\n',
        '"x","label"\n"Mazda",1.5,"a b"\n"Fiat",2,"c"\n',
        "x\tlabel\ngene1\t1.5\ta b\ngene2\t2\tc\n",
        "x,label\n0,1.5,a b\n1,2,c\n",
    ],
)
def test_row_names_need_no_heading(content, write):
    with pytest.warns(UserWarning, match="column 1 has no name"):
        assert columns(write(content)) == {"x": ["1.5", "2"], "label": ["a b", "c"]}


def test_titles_may_lie_above_row_names_and_oranges_notes(write):
    for table in ("x\tlabel\nr1\t1\ta\nr2\t2\tb\n", "x\tlabel\nc\td\n\tclass\n1\ta\n2\tb\n"):
        with warnings.catch_warnings(action="ignore"):
            assert columns(write(f"# By me\n\n{table}")) == {"x": ["1", "2"], "label": ["a", "b"]}


def test_commas_in_texts_make_no_row_names(write):
    with pytest.raises(InputError, match="the row has 3 cells"):
        columns(write("text,label\nwell, yes,a\noh, no,b\nsay, what,a\n"))


def test_repeated_names_are_numbered_as_pandas_numbers_them(write):
    path = write("a,b,a,a.1,a,label\n1,2,3,4,5,x\n")
    with pytest.warns(UserWarning, match="the header repeats a name"):
        assert columns(path) == pd.read_csv(path, dtype=str).to_dict("list")


@pytest.mark.parametrize(
    ("notes", "types"),
    [
        ("d\tc\td\nclass\t\t\n", {"kind": "label", "code": "category"}),
        ("a b\tcontinuous\t1 2\nclass\n", {"kind": "label", "code": "category"}),
        ("a b c\tc\t1 2\nclass\t\tw\n", {"kind": "label", "code": "ignore"}),
        ("discrete\tcontinuous\tstring\n\t\t\n", {"kind": "category", "code": "text"}),
        ("d\tc\ts\nclass\tunit=cm\tmeta\n", {"kind": "label", "code": "ignore"}),
        ("d\tc\ts\nclass\ti\tmeta\n", {"kind": "label", "x": "ignore", "code": "text"}),
    ],
)
def test_orange_declares_types_and_roles(notes, types, write):
    path = write(f"kind\tx\tcode\n{notes}a\t1.5\t1\nb\t2\t2\n")
    with warnings.catch_warnings(record=True, action="always") as told:
        batch = join(read_batches(path, to_predict=True))
    assert (batch.cells["x"].to_pylist(), batch.origin.types) == (["1.5", "2"], types)
    assert bool(told) == ("ignore" in types.values())


def test_rows_of_letters_are_not_oranges_notes(write):
    assert len(columns(write("cap\tlabel\nc\td\nm\tc\nd\tc\n"), header=True)["cap"]) == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: json.dumps(FRAME.to_dict("records")),
        lambda: json.dumps(FRAME.to_dict("records"), indent=2).encode("utf-16"),
        lambda: gzip.compress(FRAME.to_json(orient="records").encode()),
        lambda: "\n".join(json.dumps(row, indent=1) for row in FRAME.to_dict("records")),
        lambda: json.dumps({"version": 2, "data": FRAME.to_dict("records")}),
        lambda: json.dumps(FRAME.to_dict("list")),
        lambda: FRAME.to_json(),
        lambda: FRAME.to_json(orient="index"),
        lambda: FRAME.to_json(orient="split"),
        lambda: FRAME.to_json(orient="table", index=False),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("size", [5, 2**20])
def test_json_in_every_form(make, size, write, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    assert columns(write(make())) == FRAME.to_dict("list")


def test_a_json_array_on_one_line_is_never_held_whole(write, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 50_000)
    for module in (decoding, _readers.json_rows):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2**12)
    path = write(json.dumps([{"text": "word " * 100, "label": k} for k in range(4000)]))
    tracemalloc.start()
    try:
        last = [(len(batch), batch.where(len(batch) - 1)) for batch in read_batches(path)]
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()
    assert sum(count for count, _ in last) == 4000
    assert last[-1][1].endswith("row 4000")


def test_one_json_object_with_a_models_columns_is_one_row(write):
    path = write('{"text": "hello", "spans": [{"at": 1}, {"at": 2}]}')
    assert columns(path, Style("json", ("text", "label"), 2))["text"] == ["hello"]
    assert columns(write('[{"words": ["a", "b"]}]')) == {"words": [["a", "b"]]}


ARFF = "@relation r\n@attribute a real\n@attribute b %s\n@attribute c string\n@data\n"


@pytest.mark.parametrize("values", ["{x,'y z'}", "{x 'y z'}", "{ x,\t'y z', } % or {w}", "{x,y z}"])
@pytest.mark.parametrize(
    "rows",
    [
        "1\tx\tu\n2\t'y z'\t?\n",
        "1 x u % one\n2  'y z' ?\n",
        "1,x,u,\n2,'y z',?,\n",
        "1, x, u\n2, y z, ?\n",
        "{0 1, 2 u} % one\n{0 2 1 'y z'}\n",
        "{0 1,2 u,}\n{0 2, 1 y z}\n",
    ],
)
def test_arff_as_weka_reads_it(values, rows, write):
    expected = {"a": ["1", "2"], "b": ["x", "y z"], "c": ["u", None]}
    assert columns(write(ARFF % values + rows)) == expected


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ("dd/MM/yyyy", "01/02/2024", "2024-02-01 00:00:00"),
        ("yyyyMMdd % compact", "20240201", "2024-02-01 00:00:00"),
        ('"MM-dd-yy h:mm a"', "02-01-24 1:05 PM", "2024-02-01 13:05:00"),
        ("\"yyyy-MM-dd'T'HH:mm:ssZ\"", "2024-02-01T13:05:00+0100", "2024-02-01 13:05:00+01:00"),
        ("'EEE, d MMM yyyy'", "Thu, 1 Feb 2024", "2024-02-01 00:00:00"),
        ("HHmm", "1305", "13:05:00"),
    ],
)
def test_arff_dates_are_read_as_declared(declared, cell, expected, write):
    path = write(ARFF % f"date {declared}" + f"1,'{cell}',u\n2,?,u\n")
    assert columns(path)["b"] == [expected, None]
    assert columns(path, Style())["b"] == [cell, None]  # For a model that took them as written.


def test_svmlight_weights_are_told_and_left_out(write):
    with pytest.warns(UserWarning, match=r"\(cost:\) are ignored"):
        batch = join(read_batches(write("1 cost:2.5 1:3\n-1 qid:1 sid:4 cost:1 2:5 # note\n")))
    assert batch.cells.toarray().tolist() == [[0, 3, 0], [0, 0, 5]]
    assert batch.labels.to_pylist() == ["1", "-1"]


@pytest.mark.parametrize("form", ["__label__{} {}", "__label__{}, {}", "__label__{}\t{}"])
def test_a_fasttext_label_ends_at_an_ascii_space(form, write):
    labels, texts = ["New\xa0York", "New\xa0Delhi", "a\u3000b"], ["one, two", "three", "4 or 5"]
    rows = load_labelled(write("\n".join(map(form.format, labels, texts))), None)
    assert (rows.labels.tolist(), rows.batch.cells["text"].to_pylist()) == (labels, texts)


def test_an_older_model_gets_the_labels_that_it_learned(write):
    path = write("__label__a, one\n__label__b, two\n__label__a, three\n")
    assert columns(path, Style())["column 1"] == ["__label__a", "__label__b", "__label__a"]


def test_a_table_whose_first_cells_are_fasttext_labels(write):
    for content in ("__label__a,red\n__label__b,big\n" * 3, "__label__a, 1, 2\n__label__b, 3, 4\n"):
        assert load_labelled(write(content), None).classes.tolist() == ["__label__a", "__label__b"]


def test_formats_without_values_do_not_stretch_a_sheet(write):
    book = openpyxl.Workbook()
    for row in (["x", "label"], [1, "a"], [2, "b"]):
        book.active.append(row)
    book.active.row_dimensions[1_048_576].height = 30
    for place in ("XFD2", "XFD900000"):
        book.active[place].fill = openpyxl.styles.PatternFill("solid", "FFFF00")
    book.save(content := io.BytesIO())
    assert columns(write(content.getvalue())) == {"x": ["1", "2"], "label": ["a", "b"]}


def test_a_partitioned_table_gets_back_the_column_in_its_folders_names(tmp_path):
    frame = FRAME.assign(label=["a/b", "c d"] * 3)
    frame.to_parquet(tmp_path / "table", partition_cols=["label"], index=False)
    found = pd.DataFrame(columns(tmp_path / "table")).sort_values("size")
    assert found.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["1,5 €;£3", "°±µ§©½", "😀" * 3000, "x😀" * 2000, "上海", "12"])
def test_any_text_in_any_unicode_encoding(text, encoding, write):
    assert (
        columns(write(f"{'text ' * 60}\n{text}\n".encode(encoding)), format="text")["text"][1]
        == text
    )


def test_no_pattern_needs_a_later_python_than_3_11_2():
    """There, possessive and atomic groups match otherwise."""
    for path in Path(_readers.__file__).parent.glob("*.py"):
        assert not re.search(r"[*+?)\]][*+?]\+|\\[sSdw][*+]\+|\(\?>", path.read_text()), path.name
