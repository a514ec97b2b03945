"""Training with a sentence encoder, and every use of such a model."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from tiny_encoder import topic_rows, write_encoder

import manyclass
from manyclass._estimators.adapters import parts_of
from manyclass._features.sentences import encoder as encoder_module
from manyclass._server.service import RequestOptions, Service

ROWS = topic_rows(120, words=slice(20))
NEW = topic_rows(60, seed=1, words=slice(20, None))  # No n-gram of the training rows helps here.


def accuracy(model, rows=NEW):
    return np.mean(model.predict(rows[["text"]]) == rows.label)


@pytest.fixture(scope="module")
def model(tiny):
    return manyclass.train(ROWS, encoder=tiny, C=10)


@pytest.mark.parametrize("options", [{}, {"loss": "sparse_hinge"}], ids=["dense", "sparse"])
def test_it_knows_words_that_no_row_has(options, tiny):
    assert accuracy(manyclass.train(ROWS, **options)) < 0.5
    assert accuracy(manyclass.train(ROWS, encoder=tiny, **options)) > 0.9


def test_the_file_holds_the_encoder_once_and_needs_nothing_else(tmp_path, cli):
    folder, path = write_encoder(tmp_path / "encoder"), tmp_path / "model"
    ROWS.assign(title=ROWS.text).to_csv(data := tmp_path / "rows.csv", index=False)
    flags = ["--text", "text", "--text", "title", "-C", 10]
    assert "the encoder" in cli("train", data, "-o", path, "--encoder", folder, *flags).output
    graph = (folder / "model.onnx").read_bytes()
    shutil.rmtree(folder)
    assert path.read_bytes().count(graph) == 1
    loaded = manyclass.load(path)
    assert np.mean(loaded.predict(NEW.assign(title=NEW.text)) == NEW.label) > 0.9
    assert "Verified" in cli("certify", path, data, "--verify").stderr
    assert any("encoder" in line for line in loaded.certificate_.assumptions)


def test_it_serves_explains_and_reports_but_is_not_exported(model, tmp_path, cli):
    body = json.dumps({"instances": NEW.text[:3].tolist()}).encode()
    answer = Service(parts_of(model), RequestOptions()).predict(body, {}).decode()
    assert all(label in answer for label in NEW.label[:3])
    assert model.predict(NEW.text[0]).tolist() == [NEW.label[0]]
    manyclass.save(model, path := tmp_path / "model")
    NEW.to_csv(data := tmp_path / "new.csv", index=False)
    assert cli("report", path, data, "-o", tmp_path / "report.html").exit_code == 0
    assert cli("explain", path, data).exit_code == 0
    assert cli("export", path, "-o", tmp_path / "model.onnx").exit_code == 1


def test_each_text_is_encoded_once(tiny, monkeypatch):
    counts, outputs = [], encoder_module.outputs

    def watched(session, tokens, **more):
        counts.append(len(tokens))
        return outputs(session, tokens, **more)

    monkeypatch.setattr(encoder_module, "outputs", watched)
    manyclass.train(ROWS, encoder=tiny, validation=NEW)
    assert sum(counts) == pd.concat([ROWS, NEW]).text.nunique()


def test_another_processors_last_digits_fool_neither_verify_nor_the_guard(
    model, tmp_path, monkeypatch
):
    manyclass.save(model, tmp_path / "model")
    loaded, outputs = manyclass.load(tmp_path / "model"), encoder_module.outputs

    def noisy(*given, **more):
        return (found := outputs(*given, **more)) * np.random.default_rng(0).normal(
            1, 1e-4, found.shape
        )

    monkeypatch.setattr(encoder_module, "outputs", noisy)
    features = [parts_of(m).encoder.encode(next(parts_of(m).read(ROWS)))[0] for m in (loaded,)]
    monkeypatch.undo()
    assert (features[0] != parts_of(model).encoder.encode(next(parts_of(model).read(ROWS)))[0]).nnz
    assert manyclass.verify(loaded.certificate_, loaded, ROWS).upper == model.certificate_.upper
    with pytest.raises(manyclass.InputError, match="trained the model"):
        manyclass.certify(loaded, ROWS)


@pytest.mark.filterwarnings("ignore:.*(copies|repeat)")
def test_it_trains_from_disk(tiny, tmp_path):
    topic_rows(9000, words=slice(3)).to_csv(data := tmp_path / "rows.csv", index=False)
    model = manyclass.train(data, encoder=tiny, C=0.01, tol=0.1, memory="1.5MB", text="text")
    assert model.certificate_.settings["is_drawn_by_row"]
    assert accuracy(model) > 0.9
    assert manyclass.verify(model.certificate_, model, data).upper == model.certificate_.upper


def test_mistakes_are_named(tiny, tmp_path, monkeypatch):
    with pytest.raises(manyclass.InputError, match="needs a column of text"):
        manyclass.train(ROWS.assign(text=np.sin(ROWS.index)), encoder=tiny)
    with pytest.raises(manyclass.InputError, match="neither a folder nor a name"):
        manyclass.train(ROWS, encoder=tmp_path / "absent")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match=r"manyclass\[encoder]"):
        manyclass.train(ROWS, encoder=tiny)
