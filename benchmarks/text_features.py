"""Making tf-idf features of texts, beside scikit-learn's vectorisers, in CPU seconds on one thread.

    python benchmarks/text_features.py FOLDER [NAME ...] [--few-classes]

A NAME is FOLDER/NAME.train.csv and NAME.test.csv, which may be gzipped, with a column text.
scikit-learn has one TfidfVectorizer for words and pairs, and one for the character n-grams of the
lengths that manyclass chose: those for sparse weights, or with --few-classes those for two classes.
"Training" learns the vocabulary and encodes the training rows. scikit-learn ignores signs and words
of one letter, and drops the words of only one row, so it has fewer features.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from manyclass._features.column import Fitting
from manyclass._features.text import TextColumn

SETS = ["banking77", "hpo", "wordnet", "wnhyper"]


def read(folder: Path, name: str, part: str) -> pa.ChunkedArray:
    path = min(folder.glob(f"{name}.{part}.csv*"), default=None)
    if path is None:
        raise SystemExit(f"{folder} has no {name}.{part}.csv or {name}.{part}.csv.gz.")
    parsing = csv.ParseOptions(newlines_in_values=True)
    types = csv.ConvertOptions(column_types={"text": pa.large_string()})
    return csv.read_csv(path, parse_options=parsing, convert_options=types)["text"]


def with_manyclass(training, test, fitting: Fitting) -> tuple[np.ndarray, int, list[int]]:
    clock = [time.process_time()]
    column = TextColumn.fit("text", training, fitting)
    column.encode(training, None)
    clock.append(time.process_time())
    column.encode(test, None)
    clock.append(time.process_time())
    return np.diff(clock), column.n_features, sorted(set(map(len, column.runs)))


def with_scikit_learn(training, test, lengths: list[int]) -> tuple[np.ndarray, int]:
    training, test = training.to_pylist(), test.to_pylist()
    groups = {"word": (1, 2)} | ({"char_wb": (lengths[0], lengths[-1])} if lengths else {})
    vectorisers = [
        TfidfVectorizer(
            analyzer=kind, ngram_range=span, min_df=2, sublinear_tf=True, dtype=np.float32
        )
        for kind, span in groups.items()
    ]
    clock = [time.process_time()]
    width = sparse.hstack([each.fit_transform(training) for each in vectorisers], "csr").shape[1]
    clock.append(time.process_time())
    sparse.hstack([each.transform(test) for each in vectorisers], "csr")
    clock.append(time.process_time())
    return np.diff(clock), width


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=SETS)
    parser.add_argument("--few-classes", action="store_true")
    options = parser.parse_args()
    fitting = Fitting(None, 2, sparse_weights=not options.few_classes)
    print("Each cell has manyclass's figure, then scikit-learn's.\n")
    line("Set", "N-grams", "Features", "Training, s", "Ratio", "Test rows, s", "Ratio")
    line(*["---"] * 7)
    for name in options.names:
        training, test = read(options.folder, name, "train"), read(options.folder, name, "test")
        with_manyclass(training[:100], test[:100], fitting)  # Neither is charged for imports.
        with_scikit_learn(training[:100], test[:100], [4])
        ours, n_ours, lengths = with_manyclass(training, test, fitting)
        theirs, n_theirs = with_scikit_learn(training, test, lengths)
        cells = [name, ", ".join(map(str, lengths)) or "None", f"{n_ours:,} / {n_theirs:,}"]
        for own, peer in zip(ours, theirs, strict=True):
            cells += [f"{own:.2f} / {peer:.2f}", f"{peer / own:.1f}"]
        line(*cells)


if __name__ == "__main__":
    main()
