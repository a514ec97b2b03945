"""What a second thread gains, on an idle machine and on a busy one.

    python benchmarks/threads.py FOLDER idle [NAME ...]
    python benchmarks/threads.py FOLDER busy [NAME ...]   # Another process takes one core.
    python benchmarks/threads.py FOLDER search [NAME ...] # Inside GridSearchCV(n_jobs=2).

Fits with one thread and with two take turns, and each side's least time counts.
"""

import argparse
import multiprocessing
import time
from pathlib import Path

import problems
from generated import tall_dense
from sklearn.model_selection import GridSearchCV

from manyclass import LinearClassifier

FITS = {
    "mnist, tuned": ("mnist", {}),
    "tall_dense, tuned": ("tall_dense", {}),
    "clinc150, tuned": ("clinc150", {}),
    "omniglot, C = 100": ("omniglot", {"C": 100, "tol": 1e-3}),
    "aloi, C = 100": ("aloi", {"C": 100, "tol": 1e-3}),
    "aloi, Crammer-Singer": ("aloi", {"C": 1, "tol": 1e-3, "loss": "crammer_singer"}),
    "wordnet, C = 100": ("wordnet", {"C": 100, "tol": 1e-3}),
}


def spin() -> None:
    while True:
        pass


def contenders(setting: str, options: dict) -> list:
    if setting != "search":
        return [LinearClassifier(**options, n_jobs=n_jobs) for n_jobs in (1, 2)]
    models = (LinearClassifier(**options, n_jobs=n_jobs) for n_jobs in (1, None))
    return [GridSearchCV(model, {"C": [1, 10]}, cv=2, n_jobs=2, refit=False) for model in models]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("setting", choices=["idle", "busy", "search"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    if arguments.setting == "busy":
        multiprocessing.Process(target=spin, daemon=True).start()
    for title, (name, options) in FITS.items():
        if arguments.names and name not in arguments.names:
            continue
        is_generated = name == "tall_dense"
        data = tall_dense(n_features=500) if is_generated else problems.load(arguments.folder, name)
        models, times = contenders(arguments.setting, options), ([], [])
        for _ in range(arguments.repeats):
            for model, own in zip(models, times, strict=True):
                began = time.perf_counter()
                model.fit(*data)
                own.append(time.perf_counter() - began)
        one, two = map(min, times)
        print(
            f"{title:24} one thread {one:5.2f} s, more {two:5.2f} s: {one / two:.2f}x", flush=True
        )


if __name__ == "__main__":
    main()
