"""Fit a linear probe on sentence embeddings, deploy it through ONNX, and sign it off.

Besides manyclass[onnx], it needs: pip install pandas onnxruntime "tokenizers>=1" huggingface_hub
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from tokenizers import Tokenizer

import manyclass
from manyclass import exchange

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or ONNX Runtime reports to its maker once imported.
import onnxruntime


def fetch(encoder, name):
    """The path of one of the encoder's files, from a folder or from the Hugging Face Hub."""
    if Path(encoder).is_dir():
        return str(Path(encoder, name))
    from huggingface_hub import hf_hub_download

    return hf_hub_download(encoder, name)


def embed(texts, encoder):
    """For each text, the mean of its tokens' vectors, scaled to unit length."""
    tokenizer = Tokenizer.from_file(fetch(encoder, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(fetch(encoder, "onnx/model.onnx"))
    tokens = pd.Series([text.ids for text in tokenizer.encode_batch(texts, padding=None)])
    vectors = {}
    for _, alike in tokens.groupby(tokens.map(len)):  # Texts of one length need no padding.
        for start in range(0, len(alike), 64):
            batch = alike.iloc[start : start + 64]
            ids = np.array(batch.tolist(), np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            vectors.update(zip(batch.index, session.run(None, inputs)[0].mean(axis=1), strict=True))
    X = np.stack([vectors[row] for row in tokens.index])
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="CSV files with the columns text and label")
    parser.add_argument("--encoder", default="Xenova/all-MiniLM-L6-v2", help="a name or a folder")
    parser.add_argument("--max-error", type=float, default=0.1, help="the most you would sign for")
    parser.add_argument("--output", type=Path, default=Path("build/probe"), help="a folder")
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)

    # A certificate speaks of rows like those that it counts. An official test part may be unlike
    # the rest (BANKING77's alone is balanced), so the files are pooled and dealt again at random.
    rows = pd.concat(pd.read_csv(path, dtype=str, keep_default_na=False) for path in given.data)
    X, y = embed(rows["text"].tolist(), given.encoder), rows["label"].to_numpy(str)
    X_fit, X_unseen, y_fit, y_unseen = train_test_split(X, y, test_size=0.2, random_state=0)

    probe = manyclass.LinearClassifier().fit(X_fit, y_fit)
    exchange.export(probe, given.output / "candidate.onnx")

    # The export is what will be deployed, so it is the export's answers that are certified.
    deployed = onnxruntime.InferenceSession(given.output / "candidate.onnx")
    (answers,) = deployed.run(["label"], {"X": X_unseen})
    certificate = manyclass.certify(answers, y_unseen)
    print(f"The export agrees with the probe on {np.mean(answers == probe.predict(X_unseen)):.2%}")
    print(f"Its {certificate}, {certificate.basis}")
    if certificate.upper > given.max_error:
        sys.exit(f"Not signed off: the bound is above {given.max_error:.1%}.")

    (given.output / "candidate.onnx").replace(given.output / "probe.onnx")
    (given.output / "certificate.json").write_text(certificate.to_json())
    print(f"Signed off: probe.onnx and certificate.json are in {given.output}")


if __name__ == "__main__":
    main()
