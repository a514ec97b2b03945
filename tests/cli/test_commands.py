import csv
import inspect
import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from referees import LETTER_TEST, LETTER_TRAIN, blobs
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass._cli.commands import train
from manyclass._cli.flags.groups import runnable
from manyclass._cli.terminal import reporting_mistakes


@pytest.fixture(scope="module")
def letter_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("letter") / "letter.model"
    manyclass.train(LETTER_TRAIN, path, p=2.0)
    return path


def rows_of(result):
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_train_summarises_and_writes_what_python_writes(cli, letter_model, tmp_path):
    result = cli("train", LETTER_TRAIN, "-o", tmp_path / "model")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "column 'letter', 26 classes" in result.stdout
    certificate = manyclass.load(letter_model).certificate_
    assert str(certificate) in result.stdout
    accuracy = 1 - certificate.errors / certificate.rows
    assert f"{accuracy:.1%} of 3,200 held-out rows got the right label" in result.stdout
    above, last = result.stdout.rstrip().rsplit("\n", 1)
    assert [(words in above, words in last) for words in ("C = ", "gap")] == [(False, True)] * 2
    assert (tmp_path / "model").read_bytes() == letter_model.read_bytes()


def test_train_json_and_inspect_agree(cli, tmp_path):
    trained = json.loads(cli("train", LETTER_TRAIN, "-o", tmp_path / "m", "--json").stdout)
    assert 0.2 < trained["certificate"]["upper"] < 0.26
    assert trained["top5_certificate"]["upper"] < 0.08
    assert json.loads(cli("inspect", tmp_path / "m", "--json").stdout).items() <= trained.items()
    assert trained["provenance"]["sha256"] in cli("inspect", tmp_path / "m").stdout


def test_train_takes_the_estimators_options(cli, write, tmp_path):
    flags = "--radius 2 --p inf --no-fit-intercept --tol 1e-6 --solver dual --seed 3 --all-rows"
    data = write("x,y\n" + "1,a\n2,b\n" * 20)
    words = ["train", data, "-o", tmp_path / "m", "--class-weight", '{"a": 2}', *flags.split()]
    facts = json.loads(cli(*words, "--json").stdout)
    expected = {"radius": 2, "p": "inf", "fit_intercept": False, "class_weight": {"a": 2}}
    assert expected.items() <= facts["parameters"].items()
    assert (facts["solver"], facts["certificate"], facts["C"]) == ("dual", None, None)
    assert facts["provenance"]["training_rows"] == 40
    assert "none: no rows were held out" in cli(*words).stdout


def test_flags_have_the_estimators_defaults():
    flags, defaults = (
        inspect.signature(runnable(train.command)).parameters,
        manyclass.LinearClassifier().get_params(),
    )
    del defaults["warm_start"]
    assert {name: flags[name].default for name in defaults} == defaults


def test_predict_writes_named_labels_and_probabilities(cli, letter_model, tmp_path):
    model = manyclass.load(letter_model)
    plain = rows_of(cli("predict", letter_model, LETTER_TEST))
    assert plain == [{"prediction": label} for label in model.predict(LETTER_TEST)]

    pd.read_csv(LETTER_TEST).drop(columns="letter").to_csv(tmp_path / "new.csv", index=False)
    cli("predict", letter_model, tmp_path / "new.csv", "--top", 3, "-o", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table)[:4] == ["prediction", "probability", "prediction_2", "probability_2"]
    assert table.to_numpy()[:, ::2].tolist() == model.predict_top_k(LETTER_TEST, 3).tolist()
    expected = -np.sort(-model.predict_proba(LETTER_TEST))[:, :3]
    np.testing.assert_allclose(table.iloc[:, 1::2], expected, rtol=1e-5)


def test_evaluate_matches_scikit_learns_metrics(cli, letter_model):
    model, y = manyclass.load(letter_model), pd.read_csv(LETTER_TEST)["letter"]
    labels, probabilities = model.predict(LETTER_TEST), model.predict_proba(LETTER_TEST)
    facts = json.loads(cli("evaluate", letter_model, LETTER_TEST, "--json").stdout)
    assert facts["accuracy"] == metrics.accuracy_score(y, labels) > 0.76
    assert facts["top_k_accuracy"] == metrics.top_k_accuracy_score(y, probabilities, k=5)
    assert facts["macro_f1"] == pytest.approx(metrics.f1_score(y, labels, average="macro"))
    assert facts["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities), rel=1e-3)
    assert facts["mean_probability"] == pytest.approx(probabilities.max(axis=1).mean())


def test_unseen_labels_are_misses_and_are_counted(cli, write, tmp_path):
    cli("train", write("a 1:1\nb 2:1\nc 3:1\n"), "-o", tmp_path / "m")
    test = write("a 1:1\nz 2:1\nz 1:1\n", "test")
    facts = json.loads(cli("evaluate", tmp_path / "m", test, "--json").stdout)
    assert (facts["accuracy"], facts["top_k_accuracy"], facts["unseen_rows"]) == (1 / 3, 1 / 3, 2)
    expected = metrics.f1_score(list("azz"), list("aba"), average="macro")
    assert facts["macro_f1"] == pytest.approx(expected)
    assert "2 rows ('z'): counted as misses" in cli("evaluate", tmp_path / "m", test).stdout


@pytest.mark.parametrize(
    ("template", "labels"),
    [
        ("word{0},{1}", ["NA", "None", "007", "7", "nan", " NA"]),
        ("{1} {0}:1", ["1.2", "1.7", "3000000001", "3000000002", "+1", "01", "-1"]),
    ],
)
def test_labels_stay_as_written_through_train_and_predict(template, labels, cli, write, tmp_path):
    lines = [template.format(k, label) for k, label in enumerate(labels)] * 10
    data = write("text,label\n" * ("," in template) + "\n".join(lines))
    cli("train", data, "-o", tmp_path / "m")
    assert [
        row["prediction"] for row in rows_of(cli("predict", tmp_path / "m", data))
    ] == labels * 10
    assert json.loads(cli("evaluate", tmp_path / "m", data, "--json").stdout)["accuracy"] == 1


def test_labels_stay_text_in_a_spreadsheet_and_on_a_terminal(cli, write, tmp_path):
    data = write("text,label\na,=1+1\nb,-1\nc,@cmd\nd,[red]\x1b[2J\n")
    cli("train", data, "-o", tmp_path / "m")
    safe, raw = (rows_of(cli("predict", tmp_path / "m", data, *flag)) for flag in ([], ["--raw"]))
    assert [row["prediction"] for row in safe[:3]] == ["'=1+1", "-1", "'@cmd"]
    assert [row["prediction"] for row in raw[:3]] == ["=1+1", "-1", "@cmd"]
    assert r"'[red]\x1b[2J'" in cli("inspect", tmp_path / "m").stdout


def test_a_classifier_fitted_in_python_works_from_the_command_line(cli, write, tmp_path):
    X, y = blobs(d=3)
    classifier = manyclass.LinearClassifier(C=1).fit(X, y * 1.0)
    manyclass.save(classifier, model := tmp_path / "m")
    pd.DataFrame(X).assign(kind=y).to_csv(tmp_path / "table", index=False)
    for base in (0, 1):
        dump_svmlight_file(X, y, str(tmp_path / f"base{base}"), zero_based=not base)
    for name in ("table", "base0", "base1"):
        predicted = [
            float(row["prediction"]) for row in rows_of(cli("predict", model, tmp_path / name))
        ]
        assert predicted == classifier.predict(X).tolist()
        facts = json.loads(cli("evaluate", model, tmp_path / name, "--json").stdout)
        assert facts["accuracy"] == classifier.score(X, y)
    assert "arrays in Python, 4 classes" in cli("inspect", model).stdout
    ambiguous = write("0 1:1 2:1\n")
    assert "--index-base" in cli("predict", model, ambiguous).stderr
    assert len(rows_of(cli("predict", model, ambiguous, "--index-base", 0))) == 1


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("1 1:nan\n2 1:1\n3 2:1\n", [], "line 1: feature 1"),
        ("x,y\n1,a\nnan,b\n2,a\n", [], "line 3: the numeric column 'x'"),
        ("x,y\n1,a\n2,a\n", [], "column 'y': Every row has the label 'a'"),
        ("y\na\nb\n", [], "no features"),
        ("", [], "no rows"),
        ("x,y\n1,a\n2,b\n", ["--label", "z"], "no label column 'z'"),
        ("x,y\n1,a\n2,b\n", ["--text", "z"], "no feature column 'z'"),
        ("x,y\n1,a\n2,b\n", ["-C", "-1"], "C must be"),
        ("x,y\n1,a\n2,b\n", ["--class-weight", '{"a": "x"}'], "class_weight"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_older_model(content, flags, message, cli, write):
    older = write("the older model", "model")
    result = cli("train", write(content), "-o", older, *flags)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert older.read_text() == "the older model"


def test_paths_that_cannot_work(cli, write, letter_model, tmp_path):
    data = write("x,y\n1,a\n2,b\n")
    for words, message in [
        (["train", tmp_path / "absent", "-o", tmp_path / "m"], "no such file"),
        (["train", data, "-o", tmp_path / "absent" / "m"], "does not exist"),
        (["train", data, "-o", tmp_path], "is a folder"),
        (["train", data, "-o", data], "also an input"),
        (["predict", letter_model, data, "-o", letter_model], "also an input"),
        (["predict", letter_model, data, "-o", tmp_path / "out"], "lacks 16 columns"),
        (["predict", data, letter_model], "not a model file"),
        (["inspect", tmp_path / "absent"], "no such file"),
    ]:
        result = cli(*words)
        assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert list(tmp_path.iterdir()) == [data]


def test_an_early_stop_is_a_warning_line(cli, tmp_path):
    result = cli("train", LETTER_TEST, "-o", tmp_path / "m", "--max-iter", 1, "-C", 1)
    assert result.exit_code == 0
    assert result.stderr.startswith("Warning: The fit reached max_iter")


def test_a_librarys_deprecations_are_not_shown(capsys):
    with reporting_mistakes():
        warnings.warn("old name", type("Both", (UserWarning, DeprecationWarning), {}), stacklevel=1)
        warnings.warn("odd row", stacklevel=1)
    assert capsys.readouterr().err == "Warning: odd row\n"


def test_an_exports_name_tells_its_format(cli, letter_model, tmp_path):
    result = cli("export", letter_model, "-o", tmp_path / "letter.ONNX", "--json")
    assert json.loads(result.stdout)["format"] == "onnx"
    result = cli("export", letter_model, "-o", tmp_path / "letter.bin")
    assert (result.exit_code, "--format" in result.stderr) == (1, True)
