"""The commands, the report and the server, for a model that gives several labels a row."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import manyclass
from manyclass import InputError
from manyclass._prediction.tag_metrics import TagMetrics, inverse_propensities
from manyclass._prediction.targets import Targets
from manyclass._server.service import RequestOptions, Service
from manyclass._workflows.model_files import load_parts
from manyclass._workflows.train import training

NAMES = np.array(["<b>bold", "=sum", "blue sky", "d", "e", "f", "g"])
QUICK = {"C": 1, "loss": "logistic"}


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, len(NAMES))).round(4)
    flags = X + rng.normal(0, 0.4, X.shape) > np.linspace(0, 1.6, len(NAMES))
    return pd.DataFrame(X).add_prefix("x").assign(tags=[NAMES[row].tolist() for row in flags])


def saved(rows, path, cell="|".join):
    rows.assign(tags=rows.tags.map(cell)).to_csv(path, index=False)
    return path


NEW = table(200, 1)
NEW.at[0, "tags"] = ["d", "novel"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    rows = saved(table(1000, 0), folder / "train.csv")
    model = manyclass.train(rows, folder / "model", multi_label=True, holdout=400, **QUICK)
    return model, folder / "model", saved(NEW, folder / "new.csv")


def test_the_held_out_precision_and_recall_are_those_of_evaluate(job, cli, tmp_path):
    _, path, new = job
    cli("certify", path, new, "-o", tmp_path / "model")
    found = json.loads(cli("evaluate", path, new, "--json").stdout)
    assert (
        f"{found['precision']:.1%} of the tags that predict gives were right, and they covered "
        f"{found['recall']:.1%} of the true labels"
    ) in cli("inspect", tmp_path / "model").stdout


def test_train_gives_the_accuracy_and_the_guarantee(cli, tmp_path):
    rows, path = saved(table(300, 0), tmp_path / "rows.csv"), tmp_path / "model"
    assert "--multi-label" in cli("train", rows, "-o", path).stderr
    assert not path.exists()
    said = cli("train", rows, "-o", path, "--multi-label", "-C", 1).stdout
    stated = re.search(r"the first tag is right at least (.*)% of the time, with 95% ", said)[1]
    counts = manyclass.load(path).certificate_
    exact = stats.beta.ppf(0.05, counts.rows - counts.errors, counts.errors + 1)
    assert 0 <= 100 * exact - float(stated) < 0.1
    assert f"{1 - counts.errors / counts.rows:.1%} of 60 held-out rows got a right first" in said
    assert "duality gap" in said.splitlines()[-1]
    assert "predict --precision" in cli("inspect", path, "--abstain", 0.1).stderr
    assert "column 'tags' split at '|', 7 labels" in cli("inspect", path).stdout
    assert json.loads(cli("inspect", path, "--json").stdout)["multi_label"]["separator"] == "|"
    assert "Verified" in cli("certify", path, rows, "--verify").stderr


def test_every_form_gives_the_same_model(job, tmp_path):
    rows = table(1000, 0)
    flags = pd.DataFrame({name: [int(name in row) for row in rows.tags] for name in NAMES})
    pd.concat([rows.drop(columns="tags"), flags], axis=1).to_csv(
        path := tmp_path / "flags.csv", index=False
    )
    for data in (rows, path):
        model = manyclass.train(data, multi_label=data is path or None, holdout=400, **QUICK)
        assert model.predict(NEW) == job[0].predict(NEW)
        assert model.certificate_.lower == job[0].certificate_.lower
    assert manyclass.evaluate(model, job[2]) == manyclass.evaluate(job[0], job[2])
    assert manyclass.evaluate(model, path) == manyclass.evaluate(job[0], path)


def test_label_columns_are_found_again_without_a_header(write):
    rows = table(60, 0)
    flags = pd.DataFrame({name: [int(name in row) for row in rows.tags] for name in NAMES[:3]})
    path = write(pd.concat([flags, rows.iloc[:, :3]], axis=1).to_csv(index=False, header=False))
    model = manyclass.train(path, label="1-3", all_rows=True, **QUICK)
    assert model.predict(path) == model.predict(rows.iloc[:, :3].to_numpy())


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_held_out_rows_name_no_label():
    rows = table(100, 0)
    rows["tags"] = [[*tags, f"only{n}"] for n, tags in enumerate(rows.tags)]
    model = manyclass.train(rows, holdout=30, C=1, loss="sparse_hinge")
    assert sum(name.startswith("only") for name in model.classes_) == 70


def test_validation_rows_and_groups(job):
    rows = table(200, 2).assign(user=np.arange(200) // 2)
    given = NEW.assign(user=-1)
    model = manyclass.train(rows, label="tags", groups="user", validation=given, loss="logistic")
    assert model.provenance_["validation"]["rows"] == len(NEW)
    assert model.certificate_.unit == "group"


def test_a_large_file_with_several_labels_stays_on_disk(write, monkeypatch):
    monkeypatch.setattr(training, "available_bytes", lambda: 1)
    monkeypatch.setattr(training, "_SMALL_DATA", 1)
    model = manyclass.train(write(NEW[1:].to_json(orient="records", lines=True)), C=1)
    assert model.certificate_.measure == "precision_at_k"
    assert model.certificate_.settings["is_drawn_by_row"]


def test_a_model_that_learned_nothing_is_warned_of():
    with pytest.warns(UserWarning, match="no better.*commonest labels"):
        manyclass.train(table(300, 0).assign(tags=table(300, 5).tags), **QUICK)


def test_predict(job, cli):
    model, path, new = job

    def written(*flags):
        result = cli("predict", path, new, *flags)
        return list(csv.DictReader(io.StringIO(result.stdout))), result.stderr

    assert [json.loads(row["prediction"]) for row in written()[0]] == model.predict(NEW)
    best = [[row["prediction"], row["prediction_2"]] for row in written("--top", 2, "--raw")[0]]
    assert best == model.predict_top_k(NEW, 2).tolist()
    for name in ("recall", "precision"):
        rows, promise = written(f"--{name}", 0.8)
        assert [json.loads(row["prediction"]) for row in rows] == model.predict(NEW, **{name: 0.8})
        assert "Certificate: at least 80% of the" in promise
    for flags, message in {
        ("--precision", 0.9999): "No threshold",
        ("--coverage", 0.9): "--coverage is for models that give one label",
        ("--top", 2, "--recall", 0.8): "Give one of them",
    }.items():
        rows, refusal = written(*flags)
        assert not rows
        assert message in refusal


def test_evaluate_agrees_with_scikit_learn(job, cli):
    model, path, new = job
    found = json.loads(cli("evaluate", path, new, "--json").stdout)
    binarizer = MultiLabelBinarizer(classes=[*model.classes_, "novel"])
    Y, given = binarizer.fit_transform(NEW.tags), binarizer.transform(model.predict(NEW))
    scores = np.column_stack([model.decision_function(NEW), np.full(len(NEW), -1e9)])
    expected = {
        "micro_f1": metrics.f1_score(Y, given, average="micro"),
        "macro_f1": metrics.f1_score(Y, given, average="macro"),
        "precision": metrics.precision_score(Y, given, average="micro"),
        "recall": metrics.recall_score(Y, given, average="micro"),
        "hamming_loss": metrics.hamming_loss(Y, given),
        "accuracy": metrics.accuracy_score(Y, given),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert list(found["precision_at"]) == ["1", "3", "5"]
    for k in (1, 3, 5):
        best, by_row = binarizer.transform(model.predict_top_k(NEW, k)), {"average": "samples"}
        assert [found[f"{name}_at"][str(k)] for name in ("precision", "recall", "ndcg")] == (
            pytest.approx(
                [
                    metrics.precision_score(Y, best, **by_row),
                    metrics.recall_score(Y, best, zero_division=0, **by_row),
                    metrics.ndcg_score(Y, scores, k=k),
                ]
            )
        )
    assert (found["unseen_rows"], found["unseen_labels"]) == (1, ["novel"])
    assert f"{found['precision_at']['3']:.2%} at 3" in cli("evaluate", path, new).stdout


def test_the_measures_agree_with_napkinxc():
    """The values are those of napkinXC 0.7.2's precision_at_k and its kin."""
    Y = np.fromfunction(lambda i, j: (i * i + 3 * i * j + j) % (j + 3) == 1, (60, 12), dtype=int)
    best = np.fromfunction(lambda i, rank: (i + 5 * rank) % 12, (60, 5), dtype=int)
    counts, truth = 400 // (1 + np.arange(12)) ** 2, Targets.of(Y)
    found = TagMetrics(inverse_propensities(np.append(counts, 0), 500), (1, 3, 5))
    for rows in (slice(25), slice(25, None)):
        found.add(truth[rows], best[rows], truth[rows])
    for name, values in {
        "precision_at": [0.133333333, 0.255555556, 0.236666667],
        "recall_at": [0.027222222, 0.242777778, 0.361111111],
        "ndcg_at": [0.133333333, 0.259726925, 0.291912613],
        "propensity_precision_at": [0.095271118, 0.318975361, 0.437077679],
    }.items():
        assert list(getattr(found, name).values()) == pytest.approx(values, abs=1e-7)


def test_new_rows_may_write_their_labels_otherwise(job, tmp_path):
    model, _, new = job
    X, expected = NEW.drop(columns="tags"), manyclass.evaluate(model, new)
    for number, cell in enumerate((json.dumps, ", ".join)):
        assert manyclass.evaluate(model, saved(NEW, tmp_path / f"{number}.csv", cell)) == expected
    assert manyclass.evaluate(model, NEW.rename(columns={"tags": "labels"})) == expected
    assert manyclass.evaluate(model, X, NEW.tags) == expected
    with pytest.raises(InputError, match="no label column 'tags'"):
        manyclass.evaluate(model, X)


def test_certify(job, cli):
    model, path, new = job
    words = "certify", path, new, "--measure", "recall_at_k", "--top", 3
    lower = json.loads(cli(*words, "--json").stdout)["lower"]
    assert lower == manyclass.certify(model, NEW, measure="recall_at_k", top_k=3).lower
    assert [cli(*words, "--at-least", lower + d).exit_code for d in (0, 0.01)] == [0, 3]


def test_the_report(job, tmp_path):
    model, _, new = job
    manyclass.report(model, new, tmp_path / "report.html")
    page, found = (tmp_path / "report.html").read_text("utf8"), manyclass.evaluate(model, new)
    assert str(model.certificate_)[1:] in page
    assert "does not contradict" in page
    assert f"{found.propensity_precision_at[3]:.1%}" in page
    head, tail = page.partition('id="head"')[2].partition("</section>")[0].split(">Tail<")
    assert ("&lt;b&gt;bold" in head, "<bdi>g</bdi>" in tail, "<b>bold" in page) == (1, 1, 0)
    assert all(f'id="{key}"' in page for key in re.findall('href="#(.*?)"', page))


def test_the_server(job):
    model, path, _ = job
    service, rows = Service(load_parts(path), RequestOptions()), NEW[:20].drop(columns="tags")
    body = json.dumps({"instances": rows.to_dict("records")}).encode()
    for query, options in (({}, {}), ({"recall": ".8"}, {"recall": 0.8})):
        answer = json.loads(service.predict(body, query))
        sets = [row["prediction"] for row in answer["predictions"]]
        assert sets == model.predict(rows, **options)
    assert answer["guarantees"] == [f"Certificate: {model.restate(recall=0.8)}"]
    assert service.status("tags")["certificate"]["lower"] == model.certificate_.lower
