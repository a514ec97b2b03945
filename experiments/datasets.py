"""The papers' data sets, from .npz files or from LIBSVM's own files."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_files

from benchmarks import problems
from benchmarks.problems import Split

# The training and the test file, as LIBSVM's collection names them; each may end in .bz2.
LIBSVM_FILES = {
    "letter": ("letter.scale.tr", "letter.scale.t"),
    "mnist": ("mnist.scale", "mnist.scale.t"),
    "news20": ("news20.scale", "news20.t.scale"),
    "rcv1": ("rcv1_train.multiclass", "rcv1_test.multiclass"),
    "sector": ("sector.scale", "sector.t.scale"),
    "aloi": ("aloi.scale",),
}
_MOST_DENSE_FEATURES = 200


def is_present(folder: Path, name: str) -> bool:
    return (folder / f"{name}.npz").exists() or bool(_libsvm_paths(folder, name))


def load(folder: Path, name: str) -> tuple[Split, Split]:
    """The training and the test rows, with labels from 0."""
    if (folder / f"{name}.npz").exists():
        return problems.load(folder, name), problems.load(folder, name, "test")
    if not (paths := _libsvm_paths(folder, name)):
        wanted = " and ".join(LIBSVM_FILES.get(name, ()))
        raise SystemExit(f"{folder} has no {name}.npz" + (f", nor {wanted}." if wanted else "."))
    loaded = load_svmlight_files(paths, dtype=np.float32, zero_based=False)
    classes = np.unique(np.concatenate(loaded[1::2]))
    parts = [
        Split(X.toarray() if X.shape[1] <= _MOST_DENSE_FEATURES else X, classes.searchsorted(y))
        for X, y in zip(loaded[::2], loaded[1::2], strict=True)
    ]
    return tuple(parts) if len(parts) == 2 else _first_two_thirds(parts[0])


def _libsvm_paths(folder: Path, name: str) -> list[str]:
    found = [
        next((str(path) for end in ("", ".bz2") if (path := folder / f"{file}{end}").exists()), "")
        for file in LIBSVM_FILES.get(name, ())
    ]
    return found if all(found) else []


def _first_two_thirds(whole: Split) -> tuple[Split, Split]:
    """The paper's split of ALOI: the first 67% of each class trains."""
    trains = np.zeros(len(whole.y), bool)
    for label in np.unique(whole.y):
        rows = np.flatnonzero(whole.y == label)
        trains[rows[: round(2 * len(rows) / 3)]] = True
    return Split(whole.X[trains], whole.y[trains]), Split(whole.X[~trains], whole.y[~trains])
