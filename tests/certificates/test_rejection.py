import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import manyclass
from manyclass import InputError


def rows(n_rows, n_classes, seed):
    """A class of 4 or more has no column of its own, and no model here has seen it."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    X = 4 * np.eye(n_classes, 4)[y] + rng.normal(size=(n_rows, 4))
    return pd.DataFrame(X).add_prefix("x").assign(label=y)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rejection")
    manyclass.train(rows(2000, 4, 0), folder / "model", C=0.01, holdout=1000)
    rows(3000, 5, 1).to_csv(folder / "new.csv", index=False)
    return folder


def test_it_turns_away_strangers_and_few_others(folder, cli):
    model, new = manyclass.load(folder / "model"), pd.read_csv(folder / "new.csv")
    answers = model.predict_or_reject(new)
    is_rejected = np.equal(answers, None)
    assert 0.02 < is_rejected[new.label < 4].mean() < 0.06
    assert is_rejected[new.label == 4].mean() > 0.6
    assert answers[~is_rejected].tolist() == model.predict(new)[~is_rejected].tolist()
    printed = cli("predict", folder / "model", folder / "new.csv", "--reject", 0.05).stdout
    written = [row["prediction"] for row in csv.DictReader(printed.splitlines())]
    assert written == ["" if each is None else str(each) for each in answers]


def test_the_threshold_is_the_order_statistic_of_the_rows_in_scope(folder):
    held_out = rows(900, 5, 2)
    model = manyclass.calibrate(manyclass.load(folder / "model"), held_out)
    in_scope = held_out[held_out.label < 4]
    rank = (stats.binom.cdf(np.arange(len(in_scope)), len(in_scope), 0.1) <= 0.2).sum()
    assert np.equal(model.predict_or_reject(in_scope, 0.1, delta=0.2), None).sum() == rank - 1


def test_it_prints_its_promise_and_refuses_what_would_break_it(folder, cli, tmp_path):
    rows(50, 4, 3).to_csv(few := tmp_path / "few.csv", index=False)
    said = cli("predict", folder / "model", few, "--reject", 0.05, "--delta", 0.1).stderr
    assert "at most 5% of the inputs that belong to one of its classes, with 90%" in said
    model = manyclass.load(folder / "model")
    with pytest.warns(UserWarning, match="rejects no input.* needs 2,995"):
        assert None not in model.predict_or_reject(few, 0.001).tolist()
    with pytest.raises(InputError, match="reject"):
        model.predict_or_reject(few, 5)
    both = cli("predict", folder / "model", few, "--reject", 0.05, "--abstain", 0.05)
    assert "Give one of them" in both.stderr


def test_inspect_sets_estimates_beside_guarantees(folder, cli):
    model = manyclass.load(folder / "model")
    lines = json.loads(cli("inspect", folder / "model", "--json").stdout)["abstention"]
    assert lines[-1]["threshold"] == 0
    for line in lines:
        made = model.restate(abstain=line["abstain"])
        assert (line["answered"], line["observed_answered"]) == (made.answered, made.rows / 1000)
        assert line["answered"] <= line["observed_answered"] <= line["answered_in_hindsight"]
    assert "\n             1.5%  " in cli("inspect", folder / "model", "--abstain", 0.015).stdout


def test_the_report_does_so_too(folder, tmp_path):
    model, new = manyclass.load(folder / "model"), rows(400, 4, 4)
    manyclass.report(model, new, page := tmp_path / "report.html")
    section = page.read_text().split('id="abstention"')[1].split("</section>")[0]
    answered = np.not_equal(model.predict_or_abstain(new, 0.01), None).mean()
    least = str(model.restate(abstain=0.01)).split()[3]
    assert f'>1%</td><td class="number">{least}</td><td class="number">{answered:.1%}<' in section
    assert f"Guaranteed: at least {least} answered, with error at most 1%" in section
