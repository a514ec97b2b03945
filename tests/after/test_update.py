import json

import numpy as np
import pandas as pd
import pytest
from referees import ROOT, blobs
from scipy import optimize, sparse, special

import manyclass
from manyclass._losses.sparse_hinge import SparseHinge
from manyclass._runtime.fit_info import Scales
from manyclass._training.updating import hinge, softmax

pytestmark = pytest.mark.filterwarnings("ignore:.*too few rows to be predicted")


def accuracy(model, rows):
    return np.mean(model.predict(rows) == rows.label)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "sparse_hinge"}, {"loss": "crammer_singer", "C": 1}, {"max_features": 500}],
)
@pytest.mark.parametrize("late", [range(6), [1, 4]], ids=["with old classes", "alone"])
def test_new_classes_are_learnt_and_old_ones_kept(tickets, options, late):
    old = manyclass.train(tickets(200, [0, 2, 3, 5], 0), text="text", tol=0.03, **options)
    new = manyclass.update(old, tickets(120, late, 1))
    assert new.classes_.tolist() == [f"team{k:02}" for k in range(6)]
    assert accuracy(new, tickets(100, [0, 2, 3, 5], 2)) > 0.9
    assert accuracy(new, tickets(100, [1, 4], 3)) > (0.7 if "max_features" in options else 0.9)


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}, {"kernel": "rbf", "n_components": 50}])
def test_a_table_ends_near_a_full_retraining(options):
    X, y = blobs(1200, 8, 6, separation=1.2)
    rows = pd.DataFrame(X).add_prefix("x").assign(label=y)
    train, test = rows[:420], rows[420:]
    is_late = (train.label == 2) | (train.index % 5 == 0)
    old, full = (
        manyclass.train(each, all_rows=True, **options) for each in (train[~is_late], train)
    )
    new = manyclass.update(old, train[is_late])
    assert new.classes_.tolist() == list(range(6))
    assert accuracy(new, test) > accuracy(full, test) - 0.03


def test_nothing_is_stated_that_was_true_only_of_the_original(
    router, tickets, cli, write, tmp_path
):
    late, new = write(tickets(80, range(10), 1).to_csv(index=False), "late.csv"), tmp_path / "new"
    facts = json.loads(cli("update", router, late, "-o", new, "--json").stdout)
    assert [facts[key] for key in ("gap", "objective", "certificate", "C")] == [None] * 4
    assert not facts["has_label_sets"]
    assert facts["provenance"]["updates"][0]["new_classes"] == ["team08", "team09"]
    shown = cli("inspect", new).stdout
    assert "no objective or gap" in shown
    assert "at most" not in shown
    assert "Error" in cli("update", new, late, "-o", new).stderr
    test = write(tickets(200, range(10), 2).to_csv(index=False), "test.csv")
    assert cli("report", new, test, "-o", tmp_path / "page.html").exit_code == 0
    assert "updated after its fit" in (tmp_path / "page.html").read_text()
    certified = manyclass.update(router, late, certify=test)
    assert certified.certificate_.upper == manyclass.certify(new, test).upper


def test_every_generation_of_rows_is_recognised(tickets, write, tmp_path):
    months = [tickets(150, range(4 + 2 * month), month) for month in range(3)]
    months[2]["text"] = months[2].text.str.replace("w", "neu").str.replace("opic", "hema")
    model = manyclass.train(months[0], text="text", C=10, all_rows=True)
    for number, rows in enumerate(months[1:]):
        manyclass.update(model, rows, model := tmp_path / f"{number}.model")
    model = manyclass.load(model)
    for each in (model, manyclass.compress(model)):
        for rows in months:
            for form in (rows[20:70], write(rows.to_csv(index=False), "rows.csv")):
                with pytest.raises(manyclass.InputError, match="trained the model"):
                    manyclass.certify(each, form)
        assert manyclass.certify(each, tickets(150, range(6), 9)).rows == 150
    with pytest.warns(UserWarning, match="figures flatter"):
        manyclass.evaluate(model, months[0])
    with pytest.warns(UserWarning, match="count twice"):
        manyclass.update(model, months[0])


def test_old_features_keep_their_exact_values(router, tickets):
    old, rows = manyclass.load(router), tickets(600, range(12), 5)
    new = manyclass.update(manyclass.update(old, tickets(60, range(10), 1)), rows[:90])
    places = pd.Index(new.feature_names_).get_indexer(old.feature_names_)
    assert {"text: area5y0", "channel = desk9"} <= set(new.feature_names_) - set(old.feature_names_)
    for some in (rows, rows[:3]):  # Many texts and few are looked up in different ways.
        before, after = (p.encoder.encode(next(p.read(some)))[0] for p in (old._parts, new._parts))
        assert (after[:, places] != before).nnz == 0


def test_libsvm_rows_bring_their_indices(write):
    def lines(classes, seed):
        draws = np.random.default_rng(seed).random((60, 2))
        return "".join(
            f"{k} {10 * k}:{a} {99 + n % 9}:{b}\n"
            for n, (a, b) in enumerate(draws + 1)
            for k in classes
        )

    old = manyclass.train(first := write(lines([1, 3], 0), "old"), C=10, all_rows=True)
    new = manyclass.update(old, write(lines([2], 1), "new"))
    assert manyclass.evaluate(new, write(lines([1, 2, 3], 2), "test")).accuracy > 0.95
    with pytest.raises(manyclass.InputError, match="trained the model"):
        manyclass.certify(new, first)


def test_a_classifier_gives_a_classifier():
    X, y = blobs(400, 6, 4, separation=3)
    old = manyclass.LinearClassifier().fit(X[:200][y[:200] != 1], y[:200][y[:200] != 1])
    new = manyclass.update(old, X[200:300], y=y[200:300])
    assert isinstance(new, manyclass.LinearClassifier)
    assert new.score(X[300:], y[300:]) > 0.95
    assert new.gap_ is None
    for labels in (y[200:300], y[200:300].tolist()):
        with pytest.raises(manyclass.InputError, match="labels as y="):
            manyclass.update(old, X[200:300], labels)


@pytest.mark.parametrize("loss", ["logistic", "sparse_hinge"])
def test_several_labels_a_row(tickets, loss):
    def tagged(*given):
        rows = tickets(*given)
        rows["text"] = rows.text.str.replace(r"w\d+|opic|rea", "", regex=True)
        return rows.assign(label=[[name, f"area{int(name[4:]) // 2}"] for name in rows.label])

    old = manyclass.train(tagged(250, range(4), 0), text="text", loss=loss, C=10, tol=0.03)
    new, test = manyclass.update(old, tagged(150, range(6), 1)), tagged(100, range(6), 2)
    assert np.mean(list(map(set.__eq__, map(set, new.predict(test)), map(set, test.label)))) > 0.8
    explained = manyclass.explain(new, test[:5])
    assert [each.prediction for each in explained] == np.concatenate(new.predict(test[:5])).tolist()
    score = new.decision_function(test[:1])[0, new.classes_.tolist().index(explained[0].prediction)]
    assert explained[0].margin == pytest.approx(score, abs=1e-4)


def test_a_class_of_one_row_is_warned_of(router, tickets):
    with pytest.warns(UserWarning, match="1 new class has too few rows.*'team09'"):
        manyclass.update(router, pd.concat([tickets(40, [8], 1), tickets(1, [9], 1)]))


@pytest.mark.parametrize("name", ["text", "table", "sparse_text"])
def test_a_kept_file_is_updated_and_still_knows_its_rows(name, tmp_path):
    folder = ROOT / "tests/interface/models"
    late = pd.read_csv(folder / "new.csv", dtype={"label": str})
    late.loc[::3, ["label", "note", "colour", "a"]] = "dog", "woof bark", "brown", 9
    manyclass.update(folder / f"{name}.safetensors", late, tmp_path / "new.model")
    new = manyclass.load(tmp_path / "new.model")
    assert (new.predict(late[::3]) == "dog").all()
    assert accuracy(new, pd.read_csv(folder / "train.csv", dtype={"label": str})) > 0.75
    with pytest.raises(manyclass.InputError, match="trained the model"):
        manyclass.certify(new, folder / "train.csv")


def test_a_pruned_model_is_warned_of(router, tickets):
    with pytest.warns(UserWarning, match="update the original"):
        manyclass.update(manyclass.compress(router, keep=0.1), tickets(40, range(9), 1))


def test_the_dense_change_is_the_minimum():
    X, y = blobs(50, 4, 3)
    rng, is_old, offsets = (
        np.random.default_rng(0),
        np.array([1, 0, 1], bool),
        np.log([0.5, 1, 0.6]),
    )
    start, costs = rng.normal(size=(4, 3)), rng.random(50) + 0.5
    guessed = special.softmax(np.where(is_old, X[30:] @ start + offsets, -np.inf), axis=1)
    targets = np.r_[np.eye(3)[y[:30]], guessed]

    def objective(change):
        chances = special.softmax(X @ (start + change.reshape(4, 3)) + offsets, axis=1)
        return (change**2).sum() / 2 + 2 * costs @ special.rel_entr(targets, chances).sum(axis=1)

    labels = sparse.csr_matrix(targets[:30])
    found = softmax.change_of(start, softmax.Problem(X, labels, costs, offsets, is_old, 2.0, True))
    assert objective(found) == pytest.approx(
        optimize.minimize(objective, np.zeros(12)).fun, rel=3e-3
    )


def test_the_sparse_change_is_near_the_minimum():
    X, y = blobs(40, 6, 4, density=0.5)
    X, loss = X / 3, SparseHinge()
    start = np.random.default_rng(0).normal(size=(6, 4)).astype("f4") / 3

    def objective(change):
        scores = X @ (start + change.reshape(6, 4))
        return (change**2).sum() / 2 + loss.values(scores, y, 4).sum()

    rows, labels = sparse.csr_matrix(X, dtype="f4"), sparse.csr_matrix(np.eye(4)[y])
    scales = Scales(np.ones(6, "f4"), np.zeros(4), np.ones(4))
    problem = hinge.Problem(rows, labels, 40, np.arange(0), np.ones(40), scales, loss, 1.0)
    found, _ = hinge.updated(sparse.csr_matrix(start), np.zeros(4), problem)
    least = optimize.minimize(objective, np.zeros(24)).fun
    assert objective(found.toarray() - start) == pytest.approx(least, rel=0.02)
