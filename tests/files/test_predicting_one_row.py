"""One dictionary or one text is one row, and no row's answer steers a terminal."""

import io
import json
import os
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import manyclass
from manyclass import InputError
from manyclass._cli.app import app
from manyclass._workflows.predict.writers import write_tables

TOPICS = {"card": "my card has not arrived", "refund": "please refund the double charge"}
TEXTS = [
    "my card has not arrived",
    "refund",
    "card " * 2000,
    "x" * 300,
    "where is my card?",
    "rows?csv!",
    "part?",
    "*** refund [urgent] ***",
    "/* card */",
    "card\0refund",
    "card\nrows.csv",
    "and/or",
    "https://example.org/card",
    "I cannot open the attached refund.csv",
    *("", " ", ".", "..", "/", "*", "?", "**"),
]


@pytest.fixture(scope="module")
def model():
    rows = [(f"{text} number {k}", label) for k in range(60) for label, text in TOPICS.items()]
    return manyclass.train(dict(zip(("text", "label"), zip(*rows))), text="text", C=10)  # noqa: B905


@pytest.fixture(autouse=True)
def _folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    for name in ("rows.csv", "parts/1", "the rows that came in today"):
        Path(name).write_text("text,label\nmy card,card\na refund,refund\n")


def test_every_method_takes_one_text_and_one_dictionary(model):
    text = TOPICS["card"]
    methods = ("predict", "predict_top_k", "predict_proba", "decision_function")
    for name in (*methods, "predict_set", "predict_or_abstain"):
        options = {"predict_set": [0.8], "predict_or_abstain": [0.5]}.get(name, [])
        expected = list(getattr(model, name)([text], *options))
        assert len(expected) == 1
        for row in (text, {"text": text}):
            assert np.array_equal(list(getattr(model, name)(row, *options)), expected)


@pytest.mark.parametrize("text", TEXTS, ids=lambda text: ascii(text[:20]))
def test_a_text_is_not_mistaken_for_a_path(model, text):
    assert np.array_equal(model.predict_proba(text), model.predict_proba([text]))


@pytest.mark.parametrize(
    "name", ["rows.csv", "*.csv", "parts", "parts/*", "the rows that came in today"]
)
def test_the_name_of_a_file_is_a_path(model, name):
    assert model.predict(name).tolist() == ["card", "refund"]


@pytest.mark.parametrize(
    "name",
    ["row.csv", "New rows.XLSX", "*.parquet", "parts/2", "./new", "/no/such", "new/", Path("a b")],
)
def test_a_missing_file_stays_an_error(model, name):
    with pytest.raises(InputError, match="no such file"):
        model.predict(name)


def test_only_a_model_of_one_text_column_takes_a_text():
    numeric = manyclass.train({"x": [0, 1, 5, 6], "label": list("aabb")}, C=1)
    assert numeric.predict({"x": 6}).tolist() == ["b"]
    with pytest.raises(InputError, match="no such file"):
        numeric.predict("my card")


def test_the_command_takes_several_words_for_a_text_and_says_so(model, cli):
    manyclass.save(model, "m")
    for text in (TOPICS["card"], "where is my card?", "card " * 2000):
        found = cli("predict", "m", text)
        assert found.stdout == "prediction\ncard\n"
        assert "names no file" in found.stderr
    for words in (["rowz"], ["new rows.csv"], ["my card", "--no-header"]):
        assert cli("predict", "m", *words).exit_code == 1
    assert "give - and --input-format text" in cli("predict", "m", "refund").stderr
    piped = CliRunner().invoke(app, ["predict", "m", "-", "--input-format", "text"], "refund\n")
    assert piped.stdout == "prediction\nrefund\n"


@pytest.mark.parametrize(
    "blank", ["text,note\nmy card,1\n,\na refund,2\n", "text\nmy card\n\na refund\n"]
)
def test_an_empty_row_gets_an_answer(model, cli, write, blank):
    manyclass.save(model, "m")
    lines = cli("predict", "m", path := write(blank)).stdout.split()[1:]
    assert (len(lines), lines[0], lines[2]) == (3, "card", "refund")
    assert model.predict(path).tolist() == lines


def test_each_document_of_a_folder_is_named_beside_its_answer(cli):
    for label, text in TOPICS.items():
        Path("mail", label).mkdir(parents=True)
        Path("mail", label, "1.txt").write_text(f"Hello,\n{text}\n")
    cli("train", "mail", "-C", 10, "-o", "m")
    rows = [line.split(",") for line in cli("predict", "m", "mail").stdout.splitlines()]
    assert rows[0] == ["file", "prediction"]
    assert [(Path(name).parent.name, label) for name, label in rows[1:]] == [(t, t) for t in TOPICS]


@pytest.mark.parametrize("name", ["csv", "tsv", "jsonl"])
def test_control_codes_reach_a_file_but_no_terminal(name):
    pty = pytest.importorskip("pty")
    label = "a\x1b]0;title\x07\x9b2J\x7f\x08\r\u202eb"
    table = pa.table({label: [label], "set": [[label]]})
    write_tables(iter([table]), file := io.BytesIO(), name, raw=True)
    assert label.encode() in file.getvalue() or json.loads(file.getvalue())[label] == label

    screen, program = pty.openpty()
    with os.fdopen(program, "wb", 0) as terminal, os.fdopen(screen, "rb", 0) as shown:
        write_tables(iter([table]), terminal, name, raw=True)
        os.write(program, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += shown.read(4096)
        with pytest.raises(InputError, match="terminal"):
            write_tables(iter([table]), terminal, "parquet", raw=True)
    lines = text.decode().replace("\t", " ").split("\r\n")
    assert not {unicodedata.category(letter) for letter in "".join(lines)} & {"Cc", "Cf"}
    assert json.loads(lines[0])[label] == label if name == "jsonl" else "a\\u001b]0" in lines[1]
