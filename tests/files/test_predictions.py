"""What ``predict`` writes, and the reading flags as the command line passes them on."""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import manyclass
from manyclass._cli.app import app
from manyclass._readers import decoding, delimited
from manyclass._runtime import head

LABELS = ["=1+1", "-1", "+1", "@cmd", "-2+3", " =x", "\tx", "a;=b", 'say "hi"\n', "007", "é"]
SAFE = ["'=1+1", "-1", "+1", "'@cmd", "'-2+3", "' =x", "'\tx", *LABELS[7:]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model, and the table that it predicts without error."""
    folder, labels = tmp_path_factory.mktemp("predictions"), LABELS * 20
    ids = [f"=ID{k:03}" for k in range(len(labels))]
    frame = pd.DataFrame(
        {"id": ids, "kind": [f"k{LABELS.index(v)}" for v in labels], "label": labels}
    )
    frame.to_csv(folder / "data.csv", index=False)
    manyclass.train(folder / "data.csv", folder / "model", C=10, all_rows=True, identifier="id")
    return folder / "model", folder / "data.csv"


def column(result, name, **options):
    assert result.exit_code == 0, result.stderr
    return [row[name] for row in csv.DictReader(io.StringIO(result.stdout), **options)]


def test_formulas_stay_text_unless_raw_output_is_asked_for(cli, files):
    assert column(cli("predict", *files), "prediction") == SAFE * 20
    assert column(cli("predict", *files, "--raw"), "prediction") == LABELS * 20
    tabbed = cli("predict", *files, "--output-format", "tsv", "--carry-ids")
    assert column(tabbed, "prediction", delimiter="\t") == SAFE * 20
    assert column(tabbed, "id", delimiter="\t")[7] == "'=ID007"
    assert '"a;=b"' in tabbed.stdout


@pytest.mark.parametrize("name", ["out.jsonl", "OUT.Parquet", "out.jsonl.gz"])
def test_json_lines_and_parquet_are_exact(name, cli, files, tmp_path):
    cli("predict", *files, "--top", 2, "--carry", "ID", "-o", path := tmp_path / name)
    if "json" in name:
        content = gzip.decompress(path.read_bytes()) if "gz" in name else path.read_bytes()
        table = pd.DataFrame(map(json.loads, content.splitlines()))
    else:
        table = pd.read_parquet(path)
    assert list(table)[:3] == ["id", "prediction", "probability"]
    assert (table.prediction.tolist(), table.id[7]) == (LABELS * 20, "=ID007")
    expected = manyclass.load(files[0]).predict_proba(files[1]).max(axis=1)
    np.testing.assert_array_equal(table.probability, expected)


def test_carried_columns_stay_with_their_rows_across_blocks(cli, files, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(delimited, "_LARGEST_BLOCK", 1500)
    monkeypatch.setattr(head, "_BLOCK_CELLS", 1)
    result = cli("predict", *files, "--carry-ids", "--carry", "label", "--raw")
    assert column(result, "label") == column(result, "prediction") == LABELS * 20
    assert column(result, "id") == [f"=ID{k:03}" for k in range(220)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--carry", "absent"], "no column 'absent' to carry"),
        (["--output-format", "xml"], "output format must be"),
        (["--input-format", "xml"], "input format must be"),
    ],
)
def test_a_wrong_flag_writes_nothing(flags, message, cli, files, write):
    older = write("older")
    result = cli("predict", *files, *flags, "-o", older)
    assert (result.exit_code, older.read_text()) == (1, "older")
    assert message in result.stderr


def test_a_format_that_cannot_be_written_is_not_faked(cli, files, tmp_path):
    assert ".parquet" in cli("predict", *files, "-o", tmp_path / "out.xlsx").stderr
    assert not list(tmp_path.iterdir())


def test_commands_read_standard_input_with_the_flags(tmp_path):
    content = "Title\n" + "1,234:10:u:a\n9,876:20:v:b\n" * 5
    flags = ["-", "--separator", ":", "--skip-rows", "1", "--no-header", "--decimal", ","]

    def run(*words):
        result = CliRunner().invoke(app, [*map(str, words), *flags], input=content.encode())
        assert (result.exit_code, result.stderr) == (0, "")
        return result

    trained = run("train", "-o", tmp_path / "m", "--category", "2", "--id", "3", "-C", 9).stdout
    assert "10 rows from 'standard input'" in trained
    assert "1 category column ('column 2') with 2 values; 1 identifier left out" in trained
    assert column(run("predict", tmp_path / "m", "--carry-ids"), "column 3") == ["u", "v"] * 5
    assert json.loads(run("evaluate", tmp_path / "m", "--json").stdout)["accuracy"] == 1


def test_a_model_of_fasttext_lines_takes_plain_lines(cli, write, tmp_path):
    manyclass.train(write("__label__a red fox\n__label__b blue whale\n"), tmp_path / "m", C=10)
    for content in ("a whale, so blue\nthe fox\n", "id,Text\n1,whale\n2,fox\n"):
        result = CliRunner().invoke(app, ["predict", str(tmp_path / "m"), "-"], input=content)
        assert column(result, "prediction") == ["b", "a"]
