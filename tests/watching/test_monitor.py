import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import manyclass
from manyclass import InputError, monitor
from manyclass._server.service import RequestOptions, Service
from manyclass._workflows.model_files import load_parts
from manyclass._workflows.watching import monitoring


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.json"


def test_quiet_days_and_then_a_rise_in_the_error(models, rows, saved, cli, state):
    def day(table):
        result = cli("monitor", models[1], saved(table), "--state", state, "--json")
        return result.exit_code, json.loads(result.stdout)

    days = [rows(400, seed).sort_values("label") for seed in (2, 3)]
    code, found = [day(table) for table in days][-1]
    whole = pd.concat(days)
    errors = (manyclass.load(models[1]).predict(whole) != whole.label).sum()
    assert (code, found["alarm"], found["rows"], found["errors"]) == (0, False, 800, errors)
    assert 0.02 < found["upper"] - errors / 800 < 0.05
    code, found = day(rows(200, 4).assign(label="kind 0"))
    assert (code, found["error_alarm"], found["input_alarm"]) == (3, True, False)
    result = cli("monitor", models[1], saved(rows(50, 5)), "--state", state)
    assert result.exit_code == 3
    assert "alarm: the error is above" in result.stdout


def test_two_monitors_at_once_lose_no_rows(models, rows, state, monkeypatch):
    both, write_state = threading.Barrier(2), monitoring.write_state

    def write_once_both_have_read(*arguments):
        with suppress(threading.BrokenBarrierError):  # The lock keeps the other out.
            both.wait(0.5)
        write_state(*arguments)

    monkeypatch.setattr(monitoring, "write_state", write_once_both_have_read)
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda seed: monitor(models[1], rows(50, seed), state=state), (2, 3))
    assert sorted(each.rows for each in found) == [50, 100]


def test_without_labels_it_watches_the_inputs(models, rows, state):
    quiet = monitor(models[1], rows(500, 2).drop(columns="label"), state=state)
    assert (quiet.alarm, quiet.upper, quiet.labelled_rows) == (False, 1, 0)
    assert monitor(models[1], rows(100, 3, 0.2).drop(columns="label"), state=state).input_alarm


def test_no_row_counts_twice(models, rows, state):
    table = rows(600, 2)
    monitor(models[1], table[:200].assign(label=None), state=state)
    late = monitor(models[1], table[:200], state=state)
    assert (late.rows, late.labelled_rows) == (200, 200)
    before = state.read_bytes()
    assert monitor(models[1], table[:200][::-1], state=state).is_repeat
    assert state.read_bytes() == before
    for overlapping, n_rows in [(table[:300], 300), (table[250:], 600)]:
        with pytest.warns(UserWarning, match="count only once"):
            assert monitor(models[1], overlapping, state=state).labelled_rows == n_rows


def test_rows_that_recur_by_chance_all_count(models, rows, state):
    pool = rows(100, 2)
    for seed in range(3):
        found = monitor(models[1], pool.sample(80, replace=True, random_state=seed), state=state)
    assert found.labelled_rows == 240


def test_a_refusal_leaves_the_state_as_it_was(models, rows, state):
    monitor(models[1], rows(50, 2), state=state, horizon=60)
    before = state.read_bytes()
    for model, table, options, message in [
        (models[0], rows(50, 3), {}, "another model"),
        (models[1], rows(50, 3), {"delta": 0.01}, "another delta"),
        (models[1], rows(1500, 1), {}, "trained the model"),
    ]:
        with pytest.raises(InputError, match=message):
            monitor(model, table, state=state, **options)
    assert state.read_bytes() == before
    assert monitor(models[1], rows(70, 3), state=state).false_alarm == pytest.approx(0.075)
    with pytest.raises(InputError, match="horizon must be at most"):
        monitor(models[1], rows(50, 3), state=state, horizon=10**19)
    counts = [
        re.sub(rb'("%s":)\w+' % name, rb"\g<1>%d" % count, before)
        for name in (b"rows", b"horizon", b"raised_at", b"errors", b"unsure_rows")
        for count in (-1, 10**400)
    ]
    for damaged in (before[:-9], b"[1]", b"\xff", *counts):
        state.write_bytes(damaged)
        with pytest.raises(InputError, match="no monitor's state"):
            monitor(models[1], rows(50, 3), state=state)
        assert state.read_bytes() == damaged


@pytest.mark.parametrize(
    "inner",
    [
        OneVsRestClassifier(LogisticRegression()),
        manyclass.MultiLabelClassifier(loss="logistic", C=1),
    ],
    ids=["foreign", "ours"],
)
def test_several_labels(inner, state):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    model = manyclass.CertifiedClassifier(inner, random_state=0, holdout=0.7).fit(
        X[:600], X[:600] > 0
    )
    found = monitor(model, X[600:], X[600:] > 0, state=state)
    first = model.predict_proba(X[600:]).argmax(axis=1)
    assert (found.alarm, found.errors) == (False, (X[600:][np.arange(400), first] <= 0).sum())
    assert monitor(model, X[600:] - 3, state=state).input_alarm


@pytest.mark.parametrize(("scale", "is_unlike"), [(1, False), (0.2, True), (50, True)])
def test_predict_promises_nothing_of_unlike_rows(models, rows, saved, cli, scale, is_unlike):
    result = cli(
        "predict", models[1], saved(rows(2000, 2, scale).sort_values("label")), "--abstain", 0.05
    )
    assert (result.exit_code, len(result.stdout.splitlines())) == (0, 2001)
    assert ("plainly unlike" in result.stderr) == is_unlike
    assert ("answers at least" in result.stderr) != is_unlike


def test_nor_does_the_server(models, rows):
    service = Service(load_parts(models[1]), RequestOptions(abstain=0.05))

    def notes(table):
        body = json.dumps({"instances": table.drop(columns="label").to_dict("records")})
        return set(json.loads(service.predict(body.encode(), {}))) - {"predictions"}

    odd = rows(60, 2, 0.2)
    assert notes(odd) == {"warnings"}
    assert notes(rows(60, 3)) == notes(odd[:1]) == {"guarantees"}
    assert [notes(odd[row : row + 2]) for row in range(0, 60, 2)][-1] == {"warnings"}
    assert [notes(rows(20, seed)) for seed in range(4, 16)][-1] == {"guarantees"}


def with_a_common_error(table):
    """Every third row is one and the same, and its label is none of the model's."""
    table = table.copy()
    table.iloc[::3] = [1.0, 0.0, 0.0, 0.0, "other"]
    return table


@pytest.mark.filterwarnings("ignore:.*count only once")
@pytest.mark.parametrize(
    "spans",
    [[(0, n) for n in range(2, 12)], [(0, 100), (50, 200), (198, 300)]],
    ids=["a short log grows", "a window rolls"],
)
@pytest.mark.parametrize("spoil", [pd.DataFrame.copy, with_a_common_error])
def test_a_log_counts_as_its_rows_do_once(models, rows, state, spans, spoil):
    table = spoil(rows(spans[-1][1], 2))
    for start, stop in spans:
        found = monitor(models[1], table[start:stop], state=state)
    errors = (manyclass.load(models[1]).predict(table) != table.label).sum()
    assert (found.rows, found.labelled_rows, found.errors) == (len(table), len(table), errors)


def test_an_overlap_that_would_hide_common_inputs_is_refused(models, rows, state):
    table = with_a_common_error(rows(200, 2))
    monitor(models[1], table[:100], state=state)
    with pytest.raises(InputError, match="cannot be told from the old"):
        monitor(models[1], table[50:][::-1], state=state)


def test_a_group_counts_once_over_all_days(models, rows, state):
    users = np.arange(100) % 20
    monitor(models[1], rows(100, 2), groups=users, state=state)
    assert monitor(models[1], rows(100, 3), groups=users, state=state).is_repeat
    with pytest.warns(UserWarning, match="75 of these 100 rows are of groups that came before"):
        found = monitor(models[1], rows(100, 4), groups=users + 5, state=state)
    assert (found.rows, found.labelled_rows) == (25, 25)
