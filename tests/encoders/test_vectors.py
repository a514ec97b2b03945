"""An encoder gives the vectors that its publisher meant, and reaches nothing but its input."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from programs import skip_for_lack_of
from tiny_encoder import WIDTH, WORDS, graph, token_vectors, topic_rows, write_encoder

from manyclass import InputError
from manyclass._features.sentences import encoder as encoder_module
from manyclass._features.sentences.landmarks import Landmarks
from manyclass._features.sentences.source import load_sentence_encoder

TOKENS = [WORDS[0, 0], WORDS[3, 1], "please", WORDS[1, 2]]
TEXT = " ".join(TOKENS)
ROUNDING = 2**-11 + 1e-5
# Every 64th number that sentence-transformers 6.3.0 gives with all-MiniLM-L6-v2.
REFERENCE = {
    "How do I locate my card?": [-0.01017, -0.10663, 0.0374, -0.02397, -0.03665, -0.05895],
    "  Hemiparesis ": [-0.02267, -0.01474, 0.03274, 0.04626, -0.02887, -0.01678],
    "Überweisung fehlgeschlagen, 送金できません 😞": [
        -0.06047,
        0.01571,
        -0.03722,
        0.01146,
        0.02055,
        -0.0462,
    ],
    " ".join(f"word{i} of a long text" for i in range(150)): [
        -0.01555,
        -0.02525,
        -0.03754,
        0.01878,
        0.01293,
        0.00546,
    ],
}


def assert_along(found, expected):
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), 0, ROUNDING)


def test_minilm_agrees_with_sentence_transformers():
    try:
        encoder = load_sentence_encoder("Xenova/all-MiniLM-L6-v2", 1)
    except InputError as error:
        if "cannot be downloaded" not in str(error):
            raise
        skip_for_lack_of("Xenova/all-MiniLM-L6-v2", "connect to the Hugging Face hub")
    found = encoder.vectors(list(REFERENCE))[:, ::64]
    np.testing.assert_allclose(found, list(REFERENCE.values()), 0, ROUNDING)


@pytest.mark.parametrize(
    ("flag", "pool"),
    [
        ("mean_tokens", lambda rows: rows.mean(axis=0)),
        ("cls_token", lambda rows: rows[0]),
        ("max_tokens", lambda rows: rows.max(axis=0)),
        ("lasttoken", lambda rows: rows[-1]),
        ("weightedmean_tokens", lambda rows: np.arange(1, len(rows) + 1) @ rows),
    ],
)
def test_it_pools_as_its_settings_say(flag, pool, tmp_path):
    write_encoder(tmp_path, {"1_Pooling/config.json": {f"pooling_mode_{flag}": True}})
    assert_along(load_sentence_encoder(tmp_path).vectors([TEXT])[0], pool(token_vectors(TOKENS)))


@pytest.mark.parametrize("pools_prefix", [True, False])
def test_it_follows_the_prefix_the_length_and_the_case(pools_prefix, tmp_path):
    settings = {
        "config_sentence_transformers.json": {"prompts": {"query": "query: ", "document": "x"}},
        "sentence_bert_config.json": {"max_seq_length": 6, "do_lower_case": True},
        "1_Pooling/config.json": {"include_prompt": pools_prefix},
    }
    found = load_sentence_encoder(write_encoder(tmp_path, settings)).vectors([TEXT.upper()])[0]
    rows = token_vectors(["query", ":", *TOKENS[:2]])
    assert_along(found, rows[0 if pools_prefix else 3 :].sum(axis=0))


def test_a_vector_does_not_depend_on_its_neighbours_and_is_made_once(tiny, monkeypatch):
    texts = [" ".join(WORDS[k % 6, : 1 + k % 7]) for k in range(42)]
    alone = [load_sentence_encoder(tiny).vectors([text])[0] for text in texts[:8]]
    encoder, shapes, outputs = load_sentence_encoder(tiny), [], encoder_module.outputs

    def watched(session, tokens, **more):
        shapes.append(tokens.shape)
        return outputs(session, tokens, **more)

    monkeypatch.setattr(encoder_module, "outputs", watched)
    found = encoder.vectors([*texts, *texts, None, " "])
    assert np.array_equal(found[:8], alone)
    assert np.array_equal(encoder.vectors(texts), found[42:84])
    assert not found[84:].any()
    assert shapes == [(6, length) for length in range(3, 10)]


def test_landmarks_keep_the_nearest_and_ignore_the_batch(tiny):
    vectors = load_sentence_encoder(tiny).vectors([*topic_rows(200).text, ""])
    landmarks = Landmarks.among(vectors[:150])
    cosines = vectors.astype(float) @ landmarks.vectors.T.astype(float)
    excess = (cosines - np.sort(cosines)[:, [-landmarks.n_nearest - 1]]).clip(0)
    found = landmarks.code(vectors).toarray()
    np.testing.assert_allclose(
        found[:-1], (excess.T[:, :-1] / np.linalg.norm(excess[:-1], axis=1)).T, 1e-6
    )
    assert not found[-1].any()
    assert np.array_equal(landmarks.code(vectors[7:8]).toarray(), found[7:8])


def test_weights_beside_the_graph_are_taken_in(tmp_path):
    write_encoder(tmp_path)
    onnx.save(graph(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    encoder = load_sentence_encoder(tmp_path)
    (tmp_path / "weights").unlink()
    assert encoder.vectors([TEXT]).shape == (1, WIDTH)


def test_a_saved_graph_may_not_read_a_file_or_use_a_strange_operator(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(graph(), "outer.onnx", save_as_external_data=True, location="weights")
    strange, sound = graph(), load_sentence_encoder(tiny)
    strange.graph.node[1].domain = "ai.onnx.contrib"
    for content, cause in (
        ((tmp_path / "outer.onnx").read_bytes(), "another file"),
        (strange.SerializeToString(), "not a standard one"),
    ):
        encoder = replace(sound, graph=np.frombuffer(content, np.uint8))
        with pytest.raises(InputError, match=cause):
            encoder.vectors([TEXT])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer.json", "{", "cannot be used"),
        ("model.onnx", None, "no ONNX weights"),
        ("model.onnx", "version https://git-lfs", "git lfs pull"),
        ("model.onnx", "no graph", "cannot be used"),
        ("config.json", "{", "not JSON"),
        ("modules.json", '[{"type": "models.Dense", "path": "2_Dense"}]', "Dense"),
    ],
)
def test_a_faulty_folder_is_refused_with_its_cause(name, content, cause, tmp_path):
    path = write_encoder(tmp_path) / name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=cause):
        load_sentence_encoder(tmp_path)


def test_a_folder_needs_no_hub_and_telemetry_is_off_before_the_runtime_starts(tiny):
    script = f"""
import os, sys
def check(event, details):
    assert not event.startswith("socket.") or event == "socket.__new__", event
    if event == "import" and details[0].startswith("onnxruntime"):
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        print("checked")
os.environ["ORT_DISABLE_TELEMETRY"] = "0"
sys.addaudithook(check)
from manyclass._features.sentences.source import load_sentence_encoder
load_sentence_encoder({str(tiny)!r}).vectors(["please"])
assert "huggingface_hub" not in sys.modules
"""
    assert "checked" in subprocess.check_output([sys.executable, "-c", script], text=True)
