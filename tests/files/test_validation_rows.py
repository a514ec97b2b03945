import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from referees import blobs

import manyclass
from manyclass import InputError, LinearClassifier

X, Y = blobs(900, 5, 4)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(label=Y)
DATA, TUNING = FRAME[:700], FRAME[700:]


@pytest.fixture
def files(tmp_path):
    paths = tmp_path / "data.csv", tmp_path / "tuning.csv"
    for frame, path in zip((DATA, TUNING), paths, strict=True):
        frame.to_csv(path, index=False)
    return paths


def test_it_tunes_as_the_estimator_does_on_scaled_rows():
    model = manyclass.train(DATA, validation=TUNING[TUNING.columns[::-1]], all_rows=True)
    scaled = (X - X[:700].mean(axis=0)) / X[:700].std(axis=0)
    twin = LinearClassifier().fit(scaled[:700], Y[:700], X_val=scaled[700:], y_val=Y[700:])
    assert model.classifier_.C_ == twin.C_
    for step, expected in zip(model.classifier_.path_, twin.path_, strict=True):
        assert step["log_loss"] == pytest.approx(expected["log_loss"], rel=1e-3)
    assert not sklearn.get_config()["enable_metadata_routing"]


@pytest.mark.parametrize("flags", ["", "--select validation --grid-p 2", "--kernel linear"])
def test_the_rows_tune_and_neither_train_nor_certify(flags, files, cli, tmp_path):
    words = ["train", files[0], "-o", tmp_path / "m", "--validation", files[1], *flags.split()]
    facts = json.loads(cli(*words, "--json").stdout)
    assert (facts["provenance"]["training_rows"], facts["certificate"]["rows"]) == (560, 140)
    assert facts["provenance"]["validation"]["rows"] == 200
    assert "trained the model" in cli("certify", tmp_path / "m", files[1]).stderr
    assert cli("certify", tmp_path / "m", files[0], "--verify").exit_code == 0
    assert flags or "tuned on 200 validation rows" in cli("inspect", tmp_path / "m").stdout


def test_rows_on_disk_are_tuned_on_them_too(files, monkeypatch):
    in_memory = manyclass.train(files[0], validation=files[1], all_rows=True)
    monkeypatch.setattr(
        "manyclass._workflows.train.training._rows_if_they_fit", lambda *_, **__: None
    )
    on_disk = manyclass.train(files[0], validation=files[1], all_rows=True)
    losses = [min(step["log_loss"] for step in m.classifier_.path_) for m in (in_memory, on_disk)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert on_disk.provenance_["validation"] == in_memory.provenance_["validation"]
    with pytest.raises(InputError, match="shares rows"):
        manyclass.train(files[0], validation=DATA[::5])


def test_labels_match_across_formats_and_unknown_ones_are_left_out(files):
    model = manyclass.train(files[0], validation=TUNING.assign(label=np.where(Y[700:], Y[700:], 9)))
    assert model.provenance_["validation"]["rows"] == 150


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"validation": DATA}, "shares rows"),
        ({"validation": FRAME[650:]}, "shares rows"),
        ({"validation": TUNING.assign(label="new")}, "no row with a label"),
        ({"validation": TUNING.drop(columns="c")}, "'c'"),
        ({"validation": TUNING, "C": 1}, "Leave out one"),
        ({"validation": TUNING, "certificate": "pick_to_learn"}, "'holdout'"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        manyclass.train(DATA, **options)


def test_a_group_may_not_lie_on_both_sides():
    frame = FRAME.assign(person=np.arange(900) // 8)
    with pytest.raises(InputError, match=r"shares groups.*'87'"):
        manyclass.train(frame[:700], validation=frame[700:], groups="person")
    model = manyclass.train(frame[:696], validation=frame[696:800], groups="person")
    with pytest.warns(UserWarning, match="1 group has the name"):
        manyclass.certify(model, frame[800:].assign(person=np.arange(99, 199)))


def test_the_model_does_not_overwrite_them(files):
    with pytest.raises(InputError):
        manyclass.train(files[0], files[1], validation=files[1])
    assert len(pd.read_csv(files[1])) == 200


def test_groups_reach_the_tuning_whether_or_not_metadata_is_routed():
    frame = FRAME.assign(person=np.arange(900) // 9)
    plain = manyclass.train(frame, groups="person").classifier_.path_
    with sklearn.config_context(enable_metadata_routing=True):
        assert manyclass.train(frame, groups="person").classifier_.path_ == plain
