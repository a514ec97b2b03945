"""Hinge losses where they are slowest, each beside its peer, in CPU seconds on one thread.

    python benchmarks/corners.py FOLDER [scaling|large_C ...]

scaling  unscaled columns, beside the logistic loss and beside the same rows without the large one
large_C  Crammer-Singer to 1e-4 of the optimum, with proof, beside LIBLINEAR's earliest stop there
"""

import argparse
import multiprocessing
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import problems
import referee
from contestants import Liblinear
from problems import Split
from sklearn.datasets import load_breast_cancer
from timing import timed_fit

from manyclass import LinearClassifier

HINGE = "crammer_singer"
LARGE_C = [("letter", 100), ("mnist", 1), ("news20", 100), ("banking77", 100)]
MOST_ROWS = 4000
PEER_LIMIT = 12.0  # Seconds for all of its fits of one problem.


def seconds(data: Split, **options) -> tuple[float, LinearClassifier]:
    model = LinearClassifier(n_jobs=1, random_state=0, **options).fit(*data)  # It may compile.
    return timed_fit(model, data), model


def scaling(folder: Path) -> None:
    cancer = Split(*load_breast_cancer(return_X_y=True))
    hinge, logistic = (seconds(cancer, loss=loss)[0] for loss in (HINGE, "logistic"))
    print(f"breast cancer, tuned: {hinge:.2f} s; the logistic loss {logistic:.2f} s")
    letter = problems.load(folder, "letter")
    incomes = np.random.default_rng(0).lognormal(10.8, 0.5, len(letter.y)).astype(np.float32)
    with_incomes = Split(np.column_stack([letter.X, incomes]), letter.y)
    for C in (1, 100, None):
        slow, plain = (seconds(data, loss=HINGE, C=C)[0] for data in (with_incomes, letter))
        print(
            f"letter with incomes, C = {C or 'tuned'}: {slow:.2f} s; "
            f"without {plain:.2f} s ({slow / plain:.1f}x)"
        )


def _race(data: Split, C: float, reached: float, found) -> None:
    """It reports the time and the distance of each fit, at ever tighter tolerances."""
    peer = Liblinear(SimpleNamespace(C=C), data, "-s 4")
    for epsilon in 10 ** -np.arange(0, 8, 0.5):
        began = time.process_time()
        weights = peer.fit(epsilon)
        taken = time.process_time() - began
        off = referee.objective(data, peer.in_class_order(weights), C, HINGE) / reached - 1
        found[:] = taken, off
        if off <= 1e-4:
            return


def large_C(folder: Path) -> None:
    for name, C in LARGE_C:
        X, y = problems.load(folder, name)
        rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
        data = Split(X[rows], np.unique(y[rows], return_inverse=True)[1])
        ours, model = seconds(data, loss=HINGE, C=C, fit_intercept=False)
        found = multiprocessing.Array("d", [0.0, np.inf], lock=False)
        peer = multiprocessing.Process(target=_race, args=(data, C, model.objective_, found))
        peer.start()
        peer.join(PEER_LIMIT)
        peer.kill()
        taken, off = found
        theirs = f"{taken:.2f} s" if off <= 1e-4 else f"> {taken:.2f} s ({off:.0e} off)"
        theirs = theirs if taken else f"no fit ends in {PEER_LIMIT:.0f} s"
        print(f"{name}, C = {C}: {ours:.2f} s, {model.n_iter_} epochs; LIBLINEAR {theirs}")


if __name__ == "__main__":
    parts = {"scaling": scaling, "large_C": large_C}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments.folder)
