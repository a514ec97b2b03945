"""One text's answer, a cold process, and the server, on BANKING77 beside a scikit-learn pipeline.

python benchmarks/serving.py DATA_FOLDER
"""

import asyncio
import compileall
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

import manyclass

_CLIENTS, _SECONDS = 16, 5.0
_LOAD = "import manyclass, sys; print(manyclass.load(sys.argv[1]).predict([sys.argv[2]]))"


def read(path):
    with path.open(newline="", encoding="utf8") as stream:
        return zip(*((row["text"], row["label"]) for row in csv.DictReader(stream)), strict=True)


def pipelines(texts, labels):
    """Words and pairs alone; and with the character n-grams that manyclass has too."""
    words = {"ngram_range": (1, 2), "sublinear_tf": True}
    letters = {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2, "sublinear_tf": True}
    both = make_union(TfidfVectorizer(**words), TfidfVectorizer(**letters))
    for name, features in (("words", TfidfVectorizer(**words)), ("words and characters", both)):
        yield name, make_pipeline(features, LogisticRegression(C=10, tol=1e-2)).fit(texts, labels)


def one_text(models, texts):
    """The median seconds of each. They take turns, so that a busy moment slows them alike."""
    times = {name: [] for name in models}
    for start in range(0, 1000, 100):
        for name, model in models.items():
            for text in texts[start : start + 100]:
                began = time.perf_counter()
                model.predict([text])
                times[name].append(time.perf_counter() - began)
    return {name: float(np.median(each)) for name, each in times.items()}


def cold(commands, repeats=7):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    compileall.compile_dir(Path(manyclass.__file__).parent, quiet=2)  # As installing does.
    times = {name: [] for name in commands}
    for _ in range(repeats):
        for name, words in commands.items():
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, *words], env=environment, check=True, capture_output=True
            )
            times[name].append(time.perf_counter() - began)
    return {name: float(np.median(each)) for name, each in times.items()}


async def client(port, texts, until):
    """One text a request on one connection. It is bare, so that it takes little of the machine."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    times = []
    for text in cycle(texts):
        if (began := time.perf_counter()) > until:
            break
        body = json.dumps({"instances": [text]}).encode()
        start = b"POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\n"
        writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (start, len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        times.append(time.perf_counter() - began)
    writer.close()
    return times


async def clients(port, texts, count, seconds):
    until = time.perf_counter() + seconds
    found = await asyncio.gather(*(client(port, texts[k::count], until) for k in range(count)))
    return np.concatenate(found)


def served(path, texts):
    command = [sys.executable, "-m", "manyclass", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
            asyncio.run(clients(port, texts, 1, 0.5))
            for count in (1, _CLIENTS):
                times = asyncio.run(clients(port, texts, count, _SECONDS))
                median, tail = 1e3 * np.quantile(times, [0.5, 0.99])
                print(
                    f"server, {count:2} at once: median {median:.2f} ms, 99th percentile "
                    f"{tail:.2f} ms, {len(times) / _SECONDS:,.0f} requests a second"
                )
        finally:
            server.terminate()


def main(folder):
    training, (texts, _) = folder / "banking77.train.csv", read(folder / "banking77.test.csv")
    with tempfile.TemporaryDirectory() as scratch:
        path, row = f"{scratch}/banking.model", Path(scratch, "row.csv")
        manyclass.train(training, path)
        row.write_text("text\nmy card has not arrived\n")
        models = {"manyclass": manyclass.load(path), **dict(pipelines(*read(training)))}
        for name, seconds in (times := one_text(models, texts)).items():
            print(f"one text, {name}: {1e3 * seconds:.3f} ms ({seconds / times['manyclass']:.1f}x)")
        commands = {
            "import sklearn.linear_model": ["-c", "import sklearn.linear_model"],
            "load and predict": ["-c", _LOAD, path, texts[0]],
            "manyclass predict, a text": ["-m", "manyclass", "predict", path, texts[0]],
            "manyclass predict, a CSV file": ["-m", "manyclass", "predict", path, row],
        }
        for name, seconds in (times := cold(commands)).items():
            share = seconds / times["import sklearn.linear_model"]
            print(f"cold, {name}: {seconds:.3f} s ({share:.2f} of the import)")
        served(path, texts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
