import json
import os
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
from referees import blobs

import manyclass
from manyclass import InputError, LinearClassifier, ModelFileError
from manyclass._core.arrays import dense
from manyclass._readers import limits
from manyclass._store import container
from manyclass._workflows.compression import compress

TEXTS = ["red fox", "blue whale", "red ant", "green frog"] * 8


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "classifier"
    manyclass.save(LinearClassifier(C=1).fit(*blobs(12, 2, 3)), path)
    return path


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["NA", "007", "7 é\n"]),
        np.array([3000000001, 3000000002, -1]),
        np.array([1.2, 1.7, 2.0]),
        np.array([True, False, True]),
        np.array([1, "1", 2.5], object),
        np.array([b"a", b"b", b"\xff"]),
        np.array(["2020-01-03", "2020-01-01", "2020-01-02"], "datetime64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_classifier_comes_back_whole(labels, dtype, tmp_path):
    X, y = blobs(60, 2, 3)
    X = pd.DataFrame(X.astype(dtype), columns=["u", "v"])
    weights = {labels[0]: 2.0} if labels.dtype.kind not in "SM" else None
    model = LinearClassifier(p=np.inf, class_weight=weights).fit(X, labels[y])
    manyclass.save(model, tmp_path / "model")
    loaded = manyclass.load(tmp_path / "model")
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    assert {"coef_", "path_", "gap_", "feature_names_in_"} <= set(names)
    for name in names:
        np.testing.assert_equal(dense(getattr(loaded, name)), dense(getattr(model, name)))
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded._info.fingerprints, model._info.fingerprints)
    assert (loaded.classes_.dtype, loaded.coef_.dtype) == (model.classes_.dtype, model.coef_.dtype)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("order", "CF")
def test_weights_survive_in_either_memory_order(order, saved):
    model = manyclass.load(saved)
    model.coef_ = np.asarray(np.arange(6.0).reshape(2, 3).T, order=order)
    manyclass.save(model, saved)
    assert manyclass.load(saved).coef_.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_trained_model_comes_back_whole_and_its_bytes_repeat(tmp_path):
    data = {"n": np.arange(32), "text": TEXTS, "label": [text[:3] for text in TEXTS]}
    model = manyclass.train(data, tmp_path / "first", identifier="n")
    loaded = manyclass.load(tmp_path / "first")
    manyclass.save(loaded, tmp_path / "second")
    np.testing.assert_array_equal(loaded.predict_proba(data), model.predict_proba(data))
    assert (loaded.certificate_, loaded.provenance_) == (model.certificate_, model.provenance_)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_it_is_one_ordinary_safetensors_file_at_exactly_the_path(saved):
    assert list(saved.parent.iterdir()) == [saved]
    os.umask(umask := os.umask(0))
    assert stat.S_IMODE(saved.stat().st_mode) == 0o666 & ~umask
    with safetensors.safe_open(saved, "numpy") as file:
        assert json.loads(file.metadata()["manyclass"])["format_version"] == 1
        assert file.get_tensor("classifier.factors.0").shape == (2, 3)


def test_every_flipped_bit_and_every_cut_is_noticed(saved):
    content = saved.read_bytes()
    for at in range(len(content)):
        flipped = content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        for damaged in (flipped, content[:at]):
            saved.write_bytes(damaged)
            with pytest.raises(ModelFileError, match="classifier"):
                manyclass.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved):
    container.write_container(saved, *container.read_container(saved), version=3)
    with pytest.raises(ModelFileError, match=r"version 3.*Upgrade"):
        manyclass.load(saved)


@pytest.mark.parametrize(
    "tamper",
    [
        lambda manifest, arrays: manifest["classifier"].pop("classes"),
        lambda manifest, arrays: manifest.update(model={"$type": "os.system"}),
        lambda manifest, arrays: arrays.update({"classifier.intercept": np.zeros(9)}),
        lambda manifest, arrays: arrays.update({"classifier.factors.0": np.full((2, 3), np.nan)}),
        lambda manifest, arrays: arrays.update({"classifier.intercept": np.zeros(0)}),
        lambda manifest, arrays: arrays.update({"classifier.classes": np.zeros(3, int)}),
        *(
            lambda manifest, arrays, field=field: manifest["classifier"].update(field)
            for field in (
                {"n_features_in": 10**30},
                {"C": "1"},
                {"gap": None},
                {"gap": -1.0},
                {"objective": []},
                {"n_iter": 0.5},
                {"path": [{"C": 0}]},
                {"classes": {"$type": "array", "dtype": "U500000000", "items": list("abc")}},
            )
        ),
    ],
)
def test_wrong_content_under_a_right_checksum_is_refused(tamper, saved):
    manifest, arrays = container.read_container(saved)
    tamper(manifest, arrays)
    container.write_container(saved, manifest, arrays)
    with pytest.raises(ModelFileError, match="inconsistent"):
        manyclass.load(saved)


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MOST_CLASSES", 2, "3 classes"),
        ("LARGEST_INDEX", 0, "2 features"),
        ("MOST_WEIGHTS", 5, "(6 weights|numbers)"),
    ],
)
def test_a_model_past_a_limit_is_neither_read_nor_written(limit, value, words, saved, monkeypatch):
    model = manyclass.load(saved)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ModelFileError, match=f"{words}, and the limit is"):
        manyclass.load(saved)
    with pytest.raises(InputError, match=f"{words}, and the limit is"):
        manyclass.save(model, saved)


def test_a_small_file_cannot_ask_for_vast_weights(saved):
    manyclass.save(compress(saved, keep=0.1), saved)
    manifest, arrays = container.read_container(saved)
    manifest["classifier"]["factors"]["items"][0]["shape"][0] = 2**31 - 2
    manifest["classifier"]["n_features_in"] = 2**31 - 2
    arrays["classifier.classes"], arrays["classifier.intercept"] = np.arange(9), np.zeros(9)
    manifest["classifier"]["factors"]["items"][0]["shape"][1] = 9
    container.write_container(saved, manifest, arrays)
    with pytest.raises(ModelFileError, match="weights, and the limit is"):
        manyclass.load(saved)


def test_a_model_that_memory_cannot_hold_is_refused_unread(saved, monkeypatch):
    monkeypatch.setattr(container, "fits_in_memory", lambda n_bytes: False)
    with pytest.raises(MemoryError, match=r"classifier needs .* is available"):
        manyclass.load(saved)


@pytest.mark.parametrize("kind", [str, Path])
def test_a_checkpoints_path_stays_out_of_the_file(kind, saved):
    model = manyclass.load(saved).set_params(checkpoint=kind("/home/me/secret"), resume=True)
    manyclass.save(model, saved)
    assert b"secret" not in saved.read_bytes()
    assert (manyclass.load(saved).checkpoint, manyclass.load(saved).resume) == (None, False)


def test_parameters_that_could_not_be_loaded_are_not_saved(saved):
    with pytest.raises(InputError, match="loss must be"):
        manyclass.save(manyclass.load(saved).set_params(loss="square"), saved)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_the_older_model_whole(fault, saved, monkeypatch):
    def fail(_):
        raise fault

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        manyclass.save(LinearClassifier(C=1).fit(*blobs()), saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    model = LinearClassifier(C=1).fit(np.eye(2), np.array([frozenset("a"), frozenset("b")]))
    with pytest.raises(InputError, match="frozenset"):
        manyclass.save(model, tmp_path / "model")
    with pytest.raises(TypeError, match="not dict"):
        manyclass.save({}, tmp_path / "model")
    assert not list(tmp_path.iterdir())
