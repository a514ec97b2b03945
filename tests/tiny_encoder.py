"""A sentence encoder small enough to build in a test, and texts that it understands.

Each topic has many words of random letters,
and only the encoder knows that they mean the same.
"""

import json

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

N_TOPICS, N_SYNONYMS, WIDTH = 6, 40, 8
_RNG = np.random.default_rng(0)
WORDS = np.array(
    [
        "".join(_RNG.choice(list("abcdefghijklmnopqrstuvwxyz"), 6))
        for _ in range(N_TOPICS * N_SYNONYMS)
    ]
).reshape(N_TOPICS, N_SYNONYMS)
TOKENS = ["[UNK]", "[CLS]", "[SEP]", "query", ":", "please", *WORDS.ravel().tolist()]
TABLE = 0.15 * _RNG.normal(size=(len(TOKENS), WIDTH))
TABLE[-WORDS.size :] += np.eye(N_TOPICS, WIDTH).repeat(N_SYNONYMS, axis=0)
TABLE = TABLE.astype(np.float32)


def graph():
    """Each token's row of the table, plus a tenth of the sum of those before it and itself."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("CumSum", ["rows", "axis"], ["sums"]),
        helper.make_node("Mul", ["sums", "tenth"], ["context"]),
        helper.make_node("Add", ["rows", "context"], ["last_hidden_state"]),
    ]
    constants = {"table": TABLE, "axis": np.int64(1), "tenth": np.float32(0.1)}
    body = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [
            helper.make_tensor_value_info(
                "last_hidden_state", TensorProto.FLOAT, [None, None, WIDTH]
            )
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def token_vectors(tokens):
    """The graph's twin, for the tokens between [CLS] and [SEP]."""
    rows = TABLE[[TOKENS.index(token) for token in ["[CLS]", *tokens, "[SEP]"]]]
    return rows + 0.1 * rows.cumsum(axis=0)


def write_encoder(folder, settings=None, words=()):
    """``settings`` are further JSON files, by their paths. ``words`` replace its own first ones."""
    tokens = [*TOKENS[:6], *words, *TOKENS[6 + len(words) :]]
    tokenizer = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],
        "normalizer": None,
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "decoder": None,
        "model": {
            "type": "WordLevel",
            "vocab": {token: place for place, token in enumerate(tokens)},
            "unk_token": "[UNK]",
        },
    }
    for name, content in {"tokenizer.json": tokenizer, **(settings or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    onnx.save(graph(), folder / "model.onnx")
    return folder


def topic_rows(n_rows, seed=0, topics=range(N_TOPICS), words=slice(None)):
    rng, codes = np.random.default_rng(seed), np.resize(list(topics), n_rows)
    texts = [f"please {' '.join(rng.choice(WORDS[code, words], 3))}" for code in codes]
    return pd.DataFrame({"text": texts, "label": [f"topic {code}" for code in codes]})
