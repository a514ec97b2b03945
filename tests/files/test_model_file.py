import json
import os
import stat

import numpy as np
import pandas as pd
import pytest
import safetensors
from referees import blobs

import manyclass
from manyclass import InputError, LinearClassifier, ModelFileError
from manyclass._store import container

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
    np.testing.assert_equal(vars(loaded), vars(model))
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
    model = manyclass.train(data, tmp_path / "first")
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


def test_a_newer_file_asks_for_an_upgrade(saved, monkeypatch):
    model = manyclass.load(saved)
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 2)
        manyclass.save(model, saved)
    with pytest.raises(ModelFileError, match=r"version 2.*Upgrade"):
        manyclass.load(saved)


@pytest.mark.parametrize(
    "tamper",
    [
        lambda manifest, arrays: manifest["classifier"].pop("classes"),
        lambda manifest, arrays: manifest.update(model={"$type": "os.system"}),
        lambda manifest, arrays: arrays.update({"classifier.intercept": np.zeros(9)}),
        lambda manifest, arrays: arrays.update({"classifier.factors.0": np.full((2, 3), np.nan)}),
    ],
)
def test_wrong_content_under_a_right_checksum_is_refused(tamper, saved):
    manifest, arrays = container.read_container(saved)
    tamper(manifest, arrays)
    container.write_container(saved, manifest, arrays)
    with pytest.raises(ModelFileError, match="inconsistent"):
        manyclass.load(saved)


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
