import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from referees import blobs
from sklearn.datasets import dump_svmlight_file

import manyclass
from manyclass._store import container


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("certify"), blobs(2400, 3, 6, separation=2)
    table = pd.DataFrame(X * [1, 10, 100] + 5, columns=list("uvw")).assign(
        label=np.array(list("abcdef"))[y]
    )
    table[:1600].to_csv(folder / "train", index=False)
    table[1600:].to_csv(folder / "test", index=False)
    manyclass.train(folder / "train", folder / "model")
    manyclass.train(folder / "train", folder / "whole", all_rows=True)
    return folder


def test_certify_prints_what_python_returns_and_gates_on_it(cli, files):
    expected = manyclass.certify(manyclass.load(files / "model"), files / "test", top_k=2)
    words = ["certify", files / "model", files / "test", "--top", 2]
    assert manyclass.Certificate.from_json(cli(*words, "--json").stdout) == expected
    passed, failed = (cli(*words, "--max-error", expected.upper + step) for step in (0, -1e-9))
    assert (passed.exit_code, passed.stderr, failed.exit_code) == (0, "", 3)
    assert str(expected) in passed.stdout
    assert expected.data_hash in passed.stdout
    assert "above --max-error" in failed.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("certify model train", "trained the model"),
        ("certify model test --max-error 10", "from 0 to 1"),
        ("certify model test --verify", "other rows"),
        ("certify model train --verify --delta 0.1", "Give no others"),
        ("certify whole train --verify", "no top-1 certificate"),
        ("certify whole train --method transfer", "--unlabelled"),
        ("certify model test --groups site", "no group column 'site'"),
        ("certify model test -o test", "also an input"),
        ("predict whole test --coverage 0.9", "certify MODEL DATA -o"),
        ("predict model test --coverage 95", "between 0 and 1"),
        ("predict model test --per-class", "Add --coverage"),
        ("train train -o new --certificate transfer --all-rows", "one or the other"),
        ("train train -o new --certificate aerc", "bounds nothing"),
        ("train train -o new --holdout 1600", "leaves one side"),
        ("train train -o new --certificate pac_bayes --text u", "terms of a text"),
    ],
)
def test_a_mistake_gets_one_line(words, message, cli, files, monkeypatch):
    monkeypatch.chdir(files)
    result = cli(*words.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize(
    "method", ["holdout", "pick_to_learn", "transfer", "pac_bayes", "pac_bayes_data_free", "margin"]
)
def test_train_stores_a_certificate_that_verifies(method, cli, files, tmp_path):
    more = ["--unlabelled", files / "test"] * (method == "transfer")
    words = ["train", files / "train", "-o", tmp_path / "m", "--certificate", method, *more]
    facts = json.loads(cli(*words, "--json").stdout)
    assert facts["certificate"]["method"] == method
    assert facts["provenance"]["held_out_rows"] == (320 if method == "holdout" else 0)
    shown = cli("inspect", tmp_path / "m").stdout
    # The other methods count errors that are not the model's on new rows.
    assert ("Accuracy" in shown) == (method == "holdout")
    assert ("320 held-out rows" if method == "holdout" else facts["certificate"]["basis"]) in shown
    assert "Verified" in cli("certify", tmp_path / "m", files / "train", "--verify", *more).stderr
    if method not in ("holdout", "pick_to_learn"):
        later = cli(
            "certify", files / "whole", files / "train", "--method", method, "--json", *more
        )
        assert json.loads(later.stdout) == facts["certificate"]


def test_filled_in_values_are_beyond_a_bound_that_looks_inside(files):
    table = pd.read_csv(files / "train").assign(u=lambda t: t.u.where(t.index != 7))
    with pytest.raises(manyclass.InputError, match="missing values"):
        manyclass.train(table, certificate="margin", C=1)


@pytest.mark.parametrize("method", ["pac_bayes", "pac_bayes_data_free"])
@pytest.mark.parametrize("form", ["npz", "dense libsvm", "sparse libsvm"])
def test_the_scaling_of_any_numeric_file_is_folded(form, method, tmp_path):
    X, y = blobs(1500, 12, 3, separation=4, density=0.4 if "sparse" in form else 1)
    if form == "npz":
        np.savez(path := tmp_path / "data.npz", X=X, y=y)
    else:
        dump_svmlight_file(X, y, str(path := tmp_path / "data"), zero_based=False)
    model = manyclass.train(path, certificate=method, C=1)
    error = 1 - manyclass.evaluate(model, path).accuracy
    assert error < model.certificate_.upper < error + 0.35
    if method == "pac_bayes_data_free":
        assert model.certificate_.errors == round(1500 * error)


def test_predict_writes_sets_and_abstains(cli, files, tmp_path):
    cli("certify", files / "whole", files / "test", "-o", tmp_path / "m")
    model = manyclass.load(tmp_path / "m")
    result = cli("predict", tmp_path / "m", files / "train", "--coverage", 0.97, "--abstain", 0.05)
    rows, sets = (
        list(csv.DictReader(io.StringIO(result.stdout))),
        model.predict_set(files / "train", 0.97),
    )
    assert [json.loads(row["set"]) for row in rows] == list(sets)
    answers = model.predict_or_abstain(files / "train")
    assert [row["prediction"] or None for row in rows] == answers.tolist()
    assert sets.guarantee in result.stderr
    shown = cli("inspect", tmp_path / "m", "--abstain", 0.05).stdout
    made = model.restate(abstain=0.05)
    share, error = re.findall(r"[\d.]+%", str(made))[:2]
    assert f"answers at least {share} of new rows, and at most {error} of its answers" in shown
    assert float(re.search(r"is above ([\d.]+)", shown)[1]) == pytest.approx(made.threshold, 1e-3)
    assert cli("inspect", tmp_path / "m", "--per-class").stdout.count("for '") == 7


def test_a_group_column_is_no_feature_and_is_remembered(cli, files, tmp_path):
    table = pd.read_csv(files / "train").assign(site=lambda t: t.index // 8)
    table.to_csv(tmp_path / "train", index=False)
    result = cli("train", tmp_path / "train", "-o", tmp_path / "m", "--groups", "site")
    assert "on a random row of a new group" in result.stdout
    assert "of 40 held-out rows (one of each group)" in result.stdout
    assert "Verified" in cli("certify", tmp_path / "m", tmp_path / "train", "--verify").stderr
    model, new = manyclass.load(tmp_path / "m"), pd.read_csv(files / "test")
    assert model.classifier_.n_features_in_ == 3
    assert manyclass.certify(model, new.assign(site=1000 + new.index // 4)).rows == 200
    with pytest.warns(UserWarning, match="the name of one that trained"):
        manyclass.certify(model, new.assign(site=new.index // 4))
    with pytest.warns(UserWarning, match="which this data lacks"):
        assert manyclass.certify(model, new).unit == "row"


def test_a_bare_classifier_is_certified_from_a_file_and_saved_with_it(cli, files, tmp_path):
    table = pd.read_csv(files / "train")
    bare = manyclass.LinearClassifier(C=0.1).fit(table[list("uvw")], table.label)
    manyclass.save(bare, tmp_path / "m")
    assert "trained the model" in cli("certify", tmp_path / "m", files / "train").stderr
    cli("certify", tmp_path / "m", files / "test", "-o", tmp_path / "m")
    new = pd.read_csv(files / "test")
    expected = manyclass.certify(bare, new[list("uvw")], new.label)
    assert manyclass.load(tmp_path / "m").certificate_.upper == expected.upper
    assert cli("predict", tmp_path / "m", files / "test", "--coverage", 0.9).exit_code == 0


def test_a_file_whose_weights_were_edited_loses_its_certificate(files, tmp_path):
    manifest, arrays = container.read_container(files / "model")
    arrays["classifier.intercept"] = arrays["classifier.intercept"] + 1
    container.write_container(tmp_path / "m", manifest, arrays)
    with pytest.warns(UserWarning, match="lost its certificate"):
        assert manyclass.load(tmp_path / "m").certificate_ is None


@pytest.mark.parametrize(
    "tamper",
    [
        lambda model, arrays: model["certificates"][0].update(upper=-0.1),
        lambda model, arrays: model["certificates"][0].update(delta="small"),
        lambda model, arrays: model["evidence"]["nonconformity"].pop("aps"),
        lambda model, arrays: arrays.update({"model.evidence.codes": np.full(320, 99)}),
        lambda model, arrays: arrays.update({"model.evidence.misses": np.zeros(3, bool)}),
    ],
)
def test_a_record_that_makes_no_sense_is_refused(tamper, files, tmp_path):
    manifest, arrays = container.read_container(files / "model")
    tamper(manifest["model"], arrays)
    container.write_container(tmp_path / "m", manifest, arrays)
    with pytest.raises(manyclass.ModelFileError, match="inconsistent"):
        manyclass.load(tmp_path / "m")


def test_plan(cli):
    assert json.loads(cli("plan", "--width", 0.01, "--json").stdout)[
        "rows_needed"
    ] == manyclass.rows_needed(0.01)
    assert "59," in cli("plan", "--width", 0.05, "--error", 0).stdout
