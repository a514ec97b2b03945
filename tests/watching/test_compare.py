import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import manyclass
from manyclass import InputError, compare


def rights(models, table):
    return [manyclass.load(each).predict(table) == table.label.to_numpy() for each in models]


def test_it_counts_what_the_models_answer_and_gates_a_release(models, rows, saved, cli):
    table = rows(1000, 2)
    old, new = rights(models, table)
    result = cli("compare", *models, saved(table), "--json", "--max-rise", 0)
    found = json.loads(result.stdout)
    fixed, broken = (new & ~old).sum(), (old & ~new).sum()
    assert (result.exit_code, found["fixed"], found["broken"]) == (0, fixed, broken)
    assert found["lower"] < (broken - fixed) / 1000 < found["upper"] < 0
    assert found["p_value"] == pytest.approx(
        stats.binomtest(broken, fixed + broken, 0.5, "less").pvalue
    )
    assert {each["label"] for each in found["moved_classes"][:2]} == {"kind 2", "kind 3"}
    result = cli("compare", *models[::-1], saved(table), "--max-rise", 0.01)
    assert result.exit_code == 3
    assert "points above the old one's" in result.stdout


@pytest.mark.parametrize(("seed", "name"), [(0, "old"), (1, "new")])
@pytest.mark.parametrize("dropped", [[], ["label"]])
def test_rows_that_trained_either_model_are_refused(models, rows, seed, name, dropped):
    with pytest.raises(InputError, match=f"trained the {name} model"):
        compare(*models, rows(1500, seed).drop(columns=dropped))


def test_a_few_labels_of_the_differing_rows_certify(models, rows, saved, cli, tmp_path):
    table, path = rows(3000, 3), tmp_path / "to label.csv"
    data = saved(table.assign(label=""))
    assert "0 are labelled" in cli("compare", *models, data, "-o", path).stdout
    sheet = pd.read_csv(path)
    answers = [manyclass.load(each).predict(table) for each in models]
    assert sorted(sheet.row) == np.flatnonzero(answers[0] != answers[1]).tolist() != list(sheet.row)
    np.testing.assert_allclose(sheet.a, table.a[sheet.row])

    sheet["label"] = [*table.label[sheet.row[:150]], *[""] * (len(sheet) - 150)]
    found = compare(*models, data, labelled=saved(sheet.sort_values("row"), "done.csv"))
    old, new = rights(models, table)
    assert found.labelled_rows == 150
    assert found.lower < old.mean() - new.mean() < found.upper < 0
    assert 1 - new.mean() < found.new_upper < manyclass.load(models[0]).certificate_.upper

    with pytest.warns(UserWarning, match="139 later labels cannot count"):
        assert compare(*models, data, labelled=sheet.drop(index=10)).labelled_rows == 10
    with pytest.raises(InputError, match="is no row on which the models differ"):
        compare(*models, data, labelled=sheet.assign(row=sheet.row + 1))
    with pytest.raises(InputError, match="holds only the rows on which"):
        compare(*models, sheet)
    with pytest.raises(InputError, match="also an input"):
        compare(*models, data, labelled=path, output=path)


def test_any_classifiers_and_rows_in_groups(rows):
    train, test = rows(300, 4), rows(400, 5)
    old, new = (LogisticRegression(C=C).fit(train[[*"abcd"]], train.label) for C in (1e-3, 1))
    X, y = test[[*"abcd"]], test.label
    found = compare(old, new, X, y)
    assert (found.fixed - found.broken) / 400 == pytest.approx(new.score(X, y) - old.score(X, y))
    assert compare(old, new, X, y, groups=np.arange(400) // 4).rows == 100
    assert compare(old, old, X).to_label == ()


def test_several_labels_are_compared_by_the_first_tag():
    X = np.random.default_rng(0).normal(size=(600, 3))
    Y = [np.array([*"xyz"])[row > 0].tolist() for row in X]
    old, new = (
        manyclass.MultiLabelClassifier(loss="logistic", C=1).fit(X[:n], Y[:n]) for n in (20, 200)
    )
    hits = [
        np.array(
            [
                best[0] in row
                for best, row in zip(each.predict_top_k(X[200:], 1), Y[200:], strict=True)
            ]
        )
        for each in (old, new)
    ]
    assert compare(old, new, X[200:], Y[200:]).fixed == (hits[1] & ~hits[0]).sum() > 0


def test_classes_that_are_one_number_stay_apart():
    X, y = np.arange(40.0)[:, None], np.array(["7", "007"] * 20)
    old, new = (DummyClassifier(strategy="constant", constant=c).fit(X, y) for c in ("7", "007"))
    found = compare(old, new, X[:5], y[:5])
    assert (found.differing_rows, found.fixed, found.broken) == (5, 2, 3)


def test_models_differ_whichever_of_them_tells_two_spellings_apart():
    X = np.arange(40.0)[:, None]
    plain, finer = (
        DummyClassifier(strategy="constant", constant=labels[0]).fit(X, labels * 20)
        for labels in (["7", "8"], ["007", "7"])
    )
    for pair in (plain, finer), (finer, plain):
        assert compare(*pair, X[:5]).differing_rows == 5


def test_rows_and_groups_are_not_mixed_up(models, rows, tmp_path):
    users, fresh = np.arange(200) // 2, rows(200, 7).drop(columns="label")
    found = compare(*models, fresh, groups=users)
    assert found.new_upper is None  # The old certificate is of rows.
    assert str(found).startswith("on a random row of a new group")
    grouped = manyclass.train(rows(200, 6).assign(user=users), label="label", groups="user", C=1)
    assert compare(grouped, models[1], fresh.assign(user=users + 100)).new_upper is not None
    with pytest.warns(UserWarning, match="groups have the name of one that trained"):
        compare(models[1], grouped, fresh.assign(user=users))
    with pytest.warns(UserWarning, match="groups have the name of one that trained"):
        manyclass.monitor(grouped, rows(200, 7).assign(user=users), state=tmp_path / "state")
