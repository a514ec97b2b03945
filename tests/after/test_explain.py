import json
import math

import numpy as np
import pytest
from referees import blobs
from scipy import sparse

import manyclass
from manyclass._server.service import RequestOptions, Service


def assert_sums_to_the_margin(model, X, found):
    scores, classes = model.decision_function(X), model.classes_.tolist()
    assert [each.prediction for each in found] == model.predict(X).tolist()
    for row, each in zip(scores, found, strict=True):
        assert math.fsum(part.amount for part in each.contributions) == each.margin
        best, second = np.sort(row)[[-1, -2]]
        assert row[classes.index(each.runner_up)] == second
        assert each.margin == pytest.approx(best - second, abs=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "sparse_hinge"}, {"max_features": 100}, {"norm": "schatten", "p": 1}]
)
@pytest.mark.parametrize("top", [2, None])
def test_words_and_columns_sum_to_the_margin(tickets, options, top):
    model = manyclass.train(tickets(120, range(4), 0), text="text", C=1, tol=0.05, **options)
    rows = tickets(20, range(4), 1)
    rows.loc[0, "text"], rows.loc[1, "text"] = "", "STRAßE \uff54opic1x1 w1 w1 信用卡 topic2x" * 2
    assert_sums_to_the_margin(model, rows, manyclass.explain(model, rows, top=top))


def test_parts_are_in_the_users_terms(router):
    row = {"text": "w1 TOPIC3x1 unheard", "channel": "Desk3", "amount": "1.50"}
    (found,) = manyclass.explain(router, row, top=None)
    parts = {(part.kind, part.column, part.value): part.amount for part in found.contributions}
    assert found.prediction == "team03"
    assert parts["word", "text", "TOPIC3x1"] > abs(parts["word", "text", "w1"])
    assert parts["category", "channel", "Desk3"] > 0
    assert {("number", "amount", "1.50"), ("intercept", None, None)} <= parts.keys()


def test_a_number_adds_what_moving_it_to_the_mean_takes_away(router):
    model, row = manyclass.load(router), {"text": "topic2x1", "channel": "desk2", "amount": 3.0}
    (found,) = manyclass.explain(model, row, against="team07")
    amount = next(part.amount for part in found.contributions if part.column == "amount")
    change = model.decision_function(row) - model.decision_function(row | {"amount": None})
    assert found.runner_up == "team07"
    assert amount == pytest.approx(change[0, 2] - change[0, 7], abs=1e-5)


@pytest.mark.parametrize(("kernel", "kind"), [("rbf", "opaque"), ("linear", "feature")])
def test_a_kernel_is_opaque_unless_it_is_linear(kernel, kind):
    X, y = blobs(60, 4, 3)
    model = manyclass.KernelClassifier(kernel=kernel, C=1, gamma=0.1).fit(X, y)
    found = manyclass.explain(model, X[:5])
    assert_sums_to_the_margin(model, X[:5], found)
    assert {part.kind for part in found[0].contributions} == {kind, "intercept"}


def test_a_sparse_array_adds_each_value_times_the_difference_of_weights():
    X, y = blobs(60, 4, 3)
    model = manyclass.LinearClassifier(C=1).fit(X := sparse.csr_matrix(X), y)
    (found,) = manyclass.explain(model, X[:1])
    expected = X[0].toarray()[0] * (model.coef_[found.prediction] - model.coef_[found.runner_up])
    amounts = {part.column: part.amount for part in found.contributions}
    assert [amounts[f"feature {j}"] for j in range(4)] == pytest.approx(expected)


def test_strongest_features_are_the_largest_centred_weights(router):
    model = manyclass.load(router)
    weights, names = model.classifier_.coef_, model.feature_names_.tolist()
    found = manyclass.strongest_features(router, class_="team05", top=4)["team05"]
    assert found == manyclass.strongest_features(router, top=4)["team05"]
    assert found == manyclass.strongest_features(router, top=None)["team05"][:4]
    assert all("topic5" in name or "desk5" in name or name == "amount" for name, _ in found)
    for name, weight in found:
        column = weights[:, names.index(name)]
        assert weight == pytest.approx(column[5] - column.mean(), abs=1e-6)


def test_the_command_and_the_server_agree(router, tickets, cli, write):
    rows = tickets(3, range(8), 2).drop(columns="label")
    path = write(rows.to_csv(index=False), "new.csv")
    printed = json.loads(cli("explain", router, path, "--json", "--top", 3).stdout)
    service = Service(manyclass.load(router)._parts, RequestOptions())
    body = json.dumps({"instances": rows.to_dict("records"), "parameters": {"top": 3}})
    served = json.loads(service.explain(body.encode(), {}))
    assert served == printed
    assert [len(each["contributions"]) for each in served["explanations"]] == [5] * 3
    assert "(the intercept)" in cli("explain", router, path).stdout
    assert "topic1x" in cli("explain", router, "--class", "team01").stdout
    assert "no class 'team1'. It has 'team" in cli("explain", router, "--class", "team1").stderr
    with pytest.raises(manyclass.InputError, match="coverage"):
        service.explain(body.encode(), {"coverage": "0.9"})
