"""Texts whose labels are the names of folders, lie in another file, or start each line."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_files

import manyclass
from manyclass import DataFile, InputError
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches
from manyclass._workflows.train.loading import load_labelled

WORDS = {"billing": "refund my invoice", "shipping": "where, oh where, is the parcel"}
LABELS = list(WORDS) * 6
TEXTS = [f"{WORDS[label]} number {k}" for k, label in enumerate(LABELS)]


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def pairs(data):
    rows = load_labelled(data, None)
    return sorted(zip(rows.labels.tolist(), rows.batch.cells.column(0).to_pylist(), strict=True))


@pytest.fixture
def classes(tmp_path):
    files = {f"{LABELS[k]}/{k}.txt": f"Subject: {text}\n\nBye" for k, text in enumerate(TEXTS)}
    return fill(tmp_path / "outer" / "classes", files)


def test_a_folder_for_each_class_is_read_as_scikit_learn_reads_it(classes):
    known = load_files(classes, encoding="utf-8")
    expected = sorted(zip([known.target_names[k] for k in known.target], known.data, strict=True))
    hidden = (".DS_Store", "billing/.DS_Store", ".git/HEAD", "billing/Thumbs.db", "__MACOSX/a/b")
    fill(classes, dict.fromkeys(hidden, b"\0\1"))
    for data in (classes, classes.parent, DataFile(f"{classes}/*/*.txt", format="documents")):
        assert pairs(data) == expected
    fill(classes, {"README.pdf": "%PDF-"})
    with pytest.warns(UserWarning, match="README"):
        assert pairs(classes) == expected


def test_documents_may_be_nested_compressed_and_in_any_encoding(tmp_path):
    text = "café, déjà\nvu"
    files = {f"a/deep/er/{name}": text.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")}
    files |= {"b/_1.gz": gzip.compress(text.encode()), "b/2": text.replace("\n", "\r\n")}
    with pytest.warns(UserWarning, match=r"1 file as Windows-1252.*'cp1252'"):
        assert pairs(fill(tmp_path, files)) == [(label, text) for label in "aaabb"]
    with pytest.raises(InputError, match=r"photo\.jpg is not plain text"):
        pairs(fill(tmp_path, {"a/photo.jpg": b"\xff\xd8\xff\xe0\0\x10JFIF\0\1"}))


def test_a_folder_of_tables_is_still_one_table(tmp_path):
    files = {f"{name}.csv": f"x,label\n1,{name}\n" for name in "ab"}
    files |= {f"{name}/{k}.txt": "a note" for name in ("logs", "old") for k in range(9)}
    assert pairs(fill(tmp_path, files)) == [("a", "1"), ("b", "1")]


def test_predictions_name_each_document(classes, tmp_path, cli):
    table = fill(
        tmp_path, {"t.csv": pd.DataFrame({"body": TEXTS, "kind": LABELS}).to_csv(index=False)}
    )
    files = {
        "10.txt": "where is\nthe parcel I asked for",
        "2.txt": "Hello,\nrefund my invoice\nright now please",
    }
    new = fill(tmp_path / "new", files)
    for data in (classes, table / "t.csv"):
        model = manyclass.train(data, tmp_path / "model", C=10, all_rows=True)
        assert manyclass.evaluate(model, classes).accuracy == 1
        found = pd.read_csv(io.StringIO(cli("predict", tmp_path / "model", new).stdout))
        assert found.to_numpy().tolist() == [
            [f"{new}/2.txt", "billing"],
            [f"{new}/10.txt", "shipping"],
        ]


@pytest.mark.parametrize(
    "texts",
    [
        "\n".join(TEXTS) + "\n\n",
        pd.Series(TEXTS, name="review").to_csv(index=False),
        pd.DataFrame({"text": TEXTS}).to_json(orient="records", lines=True),
        pd.DataFrame({"text": TEXTS}).to_parquet(),
    ],
    ids=range(4),
)
@pytest.mark.parametrize(
    "labels",
    [
        "\r\n".join(LABELS),
        pd.Series(LABELS, name="label").to_csv(index=False),
        pd.Series(LABELS, name="target").to_csv(quoting=1),
    ],
    ids=range(3),
)
def test_labels_may_lie_in_another_file(texts, labels, write):
    data = DataFile(write(texts), label_file=write(labels, "labels"))
    assert pairs(data) == sorted(zip(LABELS, TEXTS, strict=True))


def test_a_frame_and_a_series_without_names(write):
    features = write(pd.DataFrame(np.eye(3) / 2).to_csv(index=False))
    labels = write(pd.Series([1, 0, 1]).to_csv(index=False), "labels")
    with pytest.warns(UserWarning, match="'0' is taken for a header"):
        assert load_labelled(DataFile(features, label_file=labels), None).labels.tolist() == list(
            "101"
        )


def test_empty_rows_keep_a_label_file_in_step(write):
    labels = write("a\nb\nc\n", "labels")
    for content in ("one\n\n三\n", "x,y\n1,2\n,\n3,4\n"):
        batch = join(read_batches(DataFile(write(content), label_file=labels)))
        assert (batch.cells.column(0)[1].as_py(), batch.labels[2].as_py()) == ("", "c")
    with pytest.raises(InputError, match="has 2 rows, but there are 3 labels"):
        pairs(DataFile(write("one\ntwo\n"), label_file=labels))


@pytest.mark.parametrize("kind", ["label_first", "label-file", "fasttext", "csv"])
def test_a_model_of_texts_takes_plain_lines_and_tables(kind, write):
    form = {"label_first": "{} {}", "label-file": "{1}", "fasttext": "__label__{} {}"}
    path = write("\n".join(map(form.get(kind, "{}\t{}").format, LABELS, TEXTS)))
    settings = (
        {"label_file": write("\n".join(LABELS), "y")} if kind == "label-file" else {"format": kind}
    )
    model = manyclass.train(
        DataFile(path, **settings), label="1" if kind == "csv" else None, C=10, all_rows=True
    )
    lines = write(f"{TEXTS[0]}\n\n{TEXTS[1]}\n\n", "lines")
    np.testing.assert_array_equal(model.predict(lines), model.predict([TEXTS[0], "", TEXTS[1]]))
    assert model.predict(write(TEXTS[1], "line")).tolist() == ["shipping"]
    table = DataFile(write("text\nrefund\n", "table"), header=True if kind == "csv" else None)
    assert model.predict(table).tolist() == ["billing"]
    again = DataFile(path, label_file=settings.get("label_file"))
    assert manyclass.evaluate(model, again).accuracy == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a one\ttwo\n\n b  three\nb\n", [("a", "one two"), ("b", ""), ("b", "three")]),
        ("New York\tone, two\nRome\tthree\n", [("New York", "one, two"), ("Rome", "three")]),
    ],
)
def test_a_label_may_start_each_line(content, expected, write):
    assert pairs(DataFile(write(content), format="label_first")) == expected
