import json

import numpy as np
import pandas as pd
import pytest
from referees import blobs

import manyclass


def flipped(rows, count):
    rng = np.random.default_rng(0)
    places, names = rng.permutation(len(rows))[:count], np.unique(rows.label)
    wrong = names[(names.searchsorted(rows.label[places]) + rng.integers(1, 4, count)) % len(names)]
    return rows.assign(
        label=rows.label.mask(rows.index.isin(places), pd.Series(wrong, places))
    ), places


@pytest.mark.parametrize("has_sparse_weights", [False, True])
def test_flipped_labels_come_first(tickets, has_sparse_weights, monkeypatch):
    if has_sparse_weights:
        monkeypatch.setattr("manyclass._training.loss_choice._MANY_CLASSES", 2)
        monkeypatch.setattr("manyclass._training.loss_choice._MANY_WEIGHTS", 2)
    clean = tickets(400, range(6), 0)
    rows, places = flipped(clean, 20)
    found = manyclass.audit(rows, text="text")
    assert sorted(found.row) == list(range(400))
    assert (np.diff(found.score) <= 0).all()
    assert np.isin(found.row[:20], places).mean() >= 0.9
    assert (found.label == rows.label[found.row]).all()
    assert (found.suggestion[:15] == clean.label[found.row[:15]]).all()
    assert not found.alike_classes


def test_a_class_under_two_names_is_found_and_close_classes_are_not():
    X, y = blobs(900, 5, 6, separation=1.5)
    labels = np.where(
        (y == 0) & (np.random.default_rng(0).random(900) < 0.3), "twin", y.astype(str)
    )
    found = manyclass.audit({"x": X, "label": labels})
    assert [each.labels for each in found.alike_classes] == [("0", "twin")]
    assert found.alike_classes[0].rows == 150


def test_the_file_counts_rows_without_a_label_and_keeps_text_as_text(tickets, cli, write, tmp_path):
    rows = tickets(120, range(3), 0)
    rows.loc[3, "label"], rows.loc[7, "label"] = None, "=alone()"
    rows.loc[50] = rows.loc[10].replace(
        rows.label[10], "team00" if rows.label[10] > "team00" else "team01"
    )
    path, output = write(rows.to_csv(index=False), "rows.csv"), tmp_path / "audit.csv"
    facts = json.loads(cli("audit", path, "-o", output, "--carry", "text", "--json").stdout)
    table = pd.read_csv(output)
    assert table.columns.tolist() == ["row", "label", "suggestion", "score", "text"]
    assert table.text.tolist() == rows.text[table.row].tolist()
    assert (table.row[0], facts["worst"][0]["row"], facts["rows"]) == (50, 50, 119)
    assert table.iloc[-1].tolist()[:4] == [7, "'=alone()", "'=alone()", 0]
    assert facts["conflicts"] == [{"row_numbers": [10, 50], "labels": list(rows.label[[10, 50]])}]
    assert facts["unjudged_rows"] == 1
    assert "rows 10, 50 have the labels" in cli("audit", path).stdout
    assert "Error" in cli("audit", path, "-o", path).stderr


def test_copies_in_one_group_do_not_vouch_for_each_other(tickets):
    rows = tickets(150, range(3), 0).assign(sender=lambda rows: "s" + rows.index.astype(str))
    wrong = rows[rows.label == "team00"][:1].assign(label="team02")
    rows = pd.concat([rows.drop(wrong.index), *[wrong] * 8], ignore_index=True)
    assert set(manyclass.audit(rows, text="text", groups="sender").row[:8]) == set(range(149, 157))


def test_missing_and_extra_labels_are_found(tickets, tmp_path):
    rows = tickets(250, range(4), 0)
    tags = [[name, f"area{int(name[4:]) // 2}", f"zone{int(name[4:]) // 2}"] for name in rows.label]
    tags[5], tags[9] = tags[5][1:], [*tags[9], f"team0{3 - int(rows.label[9][4:])}"]
    found = manyclass.audit(rows.assign(label=tags), tmp_path / "found.csv", text="text")
    assert {5, 9} <= set(found.row[:4])
    assert rows.label[5] in found.suggestion[found.row == 5][0]
    assert {each.labels for each in found.alike_classes} == {("area0", "zone0"), ("area1", "zone1")}
    assert json.loads(pd.read_csv(tmp_path / "found.csv").label[0]) == list(found.label[0])


def test_labels_that_never_repeat_are_refused():
    with pytest.raises(manyclass.InputError, match="no class has two rows"):
        manyclass.audit({"x": [1.0, 2.0, 3.0], "label": ["a", "b", "c"]})


def test_abstention_that_promises_nothing_points_here():
    X, y = blobs(200, 3, 4, separation=0.3)
    model = manyclass.train({"x": X, "label": y}, C=1)
    with pytest.warns(UserWarning, match="manyclass audit"):
        model.predict_or_abstain({"x": X[:3]}, 0.01)
