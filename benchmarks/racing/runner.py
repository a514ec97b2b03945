"""The process that one contestant runs in. It takes orders and answers in lines of JSON."""

import ctypes
import gc
import json
import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from contestants import LIBRARIES
from problems import Split

from racing.rows import Row


def say(**message) -> None:
    print(json.dumps(message), flush=True)


def forget_peak() -> None:
    """Hand freed memory back, so that the next fit's peak is all its own."""
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    Path("/proc/self/clear_refs").write_text("5")


def watch(contestant, weights_file: str) -> None:
    """Show iterates when they are due, with the clock stopped while the referee looks at them."""
    began, due, n_iter, unseen_since = time.perf_counter(), 0.0, 0, None

    def show(weights: np.ndarray) -> None:
        nonlocal began, due, n_iter, unseen_since
        seconds, n_iter = time.perf_counter() - began, n_iter + 1
        unseen_since = unseen_since or seconds
        if seconds >= due:
            np.save(weights_file, weights)
            say(seconds=seconds, n_iter=n_iter, unseen_since=unseen_since)
            due, unseen_since = json.loads(input())["due"], None
            began = time.perf_counter() - seconds

    contestant.watch(show)
    say(ended=time.perf_counter() - began)


def fit(contestant, weights_file: str, settings: dict) -> None:
    began = time.perf_counter()
    weights = contestant.fit(**settings)
    say(ended=time.perf_counter() - began, gap=getattr(contestant, "gap", None))
    input()  # The peak is read before saving adds to it.
    np.save(weights_file, getattr(contestant, "in_class_order", np.asarray)(weights))
    say()


def main(folder, row, library, solver, dtype, most_bytes, weights_file) -> None:
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    X, y = (row := Row(*row)).load(Path(folder))
    contestant = LIBRARIES[library](row, Split(X.astype(dtype, copy=False), y), solver)
    say()
    while line := sys.stdin.readline():
        match json.loads(line):
            case {"do": "forget_peak"}:
                forget_peak()
                say()
            case {"do": "watch"}:
                watch(contestant, weights_file)
            case {"do": "fit", "settings": settings}:
                fit(contestant, weights_file, settings)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
