"""The scripts in examples/ run, on tiny data and without a network."""

import csv
import json
import os
import runpy
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from referees import ROOT, blobs

TOPICS = {f"topic{k}": [f"word{k}{letter}" for letter in "abcd"] for k in range(6)}
WORDS = [word for words in TOPICS.values() for word in words]


def texts(path, n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(list(TOPICS), n_rows)
    rows = [[*rng.choice(TOPICS[y], rng.integers(3, 6)), rng.choice(WORDS)] for y in labels]
    pd.DataFrame({"text": map(" ".join, rows), "label": labels}).to_csv(path, index=False)
    return path


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def encoder(tmp_path):
    """It has the files and the inputs of a real one, and gives each word a random vector."""
    folder = tmp_path / "encoder"
    (folder / "onnx").mkdir(parents=True)
    vocabulary = {word: k for k, word in enumerate([*WORDS, "?"])}
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13]>
        encoder (int64[n, t] input_ids, int64[n, t] attention_mask, int64[n, t] token_type_ids)
            => (float[n, t, 32] last_hidden_state) {
            last_hidden_state = Gather(vectors, input_ids)
        }""")
    vectors = np.random.default_rng(0).normal(size=(len(vocabulary), 32)).astype("f")
    model.graph.initializer.append(onnx.numpy_helper.from_array(vectors, "vectors"))
    onnx.save(model, folder / "onnx" / "model.onnx")
    return folder


def run_commands(name, files, tmp_path, cli, alarms=()):
    """A stand-in notes the script's commands, and they then run here, which saves the start-ups."""
    (tmp_path / "manyclass").write_text("#!/bin/sh\nprintf '%s\\t' \"$@\"; echo\n")
    (tmp_path / "manyclass").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = [ROOT / "examples" / name, *files, tmp_path / "out"]
    for line in subprocess.check_output(command, text=True, env=environment).splitlines():
        words = line.rstrip().split("\t")
        assert cli(*words).exit_code == (3 if words[0] in alarms else 0)


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_tag_texts(tmp_path, cli):
    files = tmp_path / "old.csv", tmp_path / "new.csv"
    for seed, path in enumerate(files):
        a, b = (pd.read_csv(texts(path, 400, seed + shift)) for shift in (0, 2))
        (a + " " + b).to_csv(path, index=False)
    run_commands("tag_texts.sh", files, tmp_path, cli)
    given = pd.read_csv(tmp_path / "out" / "tags.csv")["prediction"].map(json.loads)
    truth = pd.read_csv(files[1])["label"]
    are_right = [tag in true for tags, true in zip(given, truth, strict=True) for tag in tags]
    assert (np.mean(are_right) > 0.8, len(are_right) > 400) == (True, True)


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_label_texts(tmp_path, cli):
    files = texts(tmp_path / "old rows.csv", 200, 0), texts(tmp_path / "new.csv", 50, 1)
    run_commands("label_texts.sh", files, tmp_path, cli)
    rows = list(csv.DictReader((tmp_path / "out" / "predictions.csv").read_text().splitlines()))
    assert (pd.read_csv(files[1])["label"] == [row["prediction"] for row in rows]).mean() > 0.9
    assert {"text", "prediction_5", "probability_5"} <= rows[0].keys()
    assert "error is at most" in (tmp_path / "out" / "report.html").read_text("utf8")


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_second_month(tmp_path, cli):
    files = [texts(tmp_path / f"{month}.csv", 250, month) for month in range(3)]
    pd.read_csv(files[0]).query("label < 'topic4'").to_csv(files[0], index=False)
    run_commands("second_month.sh", files, tmp_path, cli, alarms=["monitor"])
    assert len(pd.read_csv(tmp_path / "out" / "audit.csv")) == 250
    assert "Updated with" in (tmp_path / "out" / "report.html").read_text("utf8")


def test_a_probe_is_deployed_only_if_it_is_signed_off(script, encoder, tmp_path):
    files = texts(tmp_path / "a.csv", 300, 0), texts(tmp_path / "b.csv", 200, 1)
    words = ["embedding_probe.py", *files, "--encoder", encoder, "--output", tmp_path / "out"]
    with pytest.raises(SystemExit, match="Not signed off"):
        script(*words, "--max-error", 0.01)
    assert not (tmp_path / "out" / "probe.onnx").exists()

    assert "agrees with the probe on 100.00%" in script(*words)
    certificate = json.loads((tmp_path / "out" / "certificate.json").read_text())
    assert (certificate["rows"], certificate["upper"] < 0.1) == (100, True)
    embed = runpy.run_path(str(ROOT / "examples" / "embedding_probe.py"))["embed"]
    X = embed(["word3a word3b word3c", "word1a word1d"], encoder)
    deployed = onnxruntime.InferenceSession(tmp_path / "out" / "probe.onnx")
    assert deployed.run(["label"], {"X": X})[0].tolist() == ["topic3", "topic1"]


@pytest.mark.slow
def test_compare_machines(script, tmp_path):
    X, y = blobs(240, 3, 5, separation=2)
    pd.DataFrame(X, columns=list("abc")).assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    header, *rows = (
        script("compare_machines.py", tmp_path / "rows.csv").split("\n\n")[0].split("\n")
    )
    assert "certificate" in header
    assert len(rows) == 7
    for row in rows:
        error, certificate, bound = map(float, row.split()[-3:])
        assert error < certificate < min(bound, 1)


@pytest.mark.parametrize("folder", ["benchmarks", "examples", "scripts", "tests"])
def test_no_script_hides_a_standard_module(folder):
    """A script's folder comes first on the path."""
    since_the_oldest_python = {"annotationlib", "compression", "profiling"}
    names = {path.stem for path in (ROOT / folder).glob("*.py")}
    assert not names & (sys.stdlib_module_names | since_the_oldest_python)
