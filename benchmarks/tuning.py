"""What self-tuning loses against the best C in hindsight, and what it costs, on one thread.

    python benchmarks/tuning.py FOLDER regret|cost|peer|grid [PROBLEM ...]

regret  test accuracy of the default, against the best half-decade of C on the test labels
cost    the time of a tuned fit, in cold fits at the C that it chose
peer    a tuned fit beside scikit-learn's LogisticRegressionCV with its defaults
grid    the time of NormSearch's 56 cells, in mean cold fits of those cells
"""

import argparse
import statistics
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import problems
from problems import Split
from sklearn.linear_model import LogisticRegressionCV
from timing import timed_fit, warm_up

from manyclass import LinearClassifier, NormSearch

STANDARD = ["letter", "mnist", "news20", "banking77", "clinc150", "omniglot", "aloi", "wordnet"]


def harder(train: Split, test: Split, *, classes=None, rows=None, wrong=0.0, noise=0):
    """Keep some classes, and ``rows`` of each; make labels random; add columns of noise."""
    rng = np.random.default_rng(0)
    if classes:
        train, test = (Split(X[y < classes], y[y < classes]) for X, y in (train, test))
    kept = np.concatenate(
        [rng.permutation(np.flatnonzero(train.y == k))[:rows] for k in np.unique(train.y)]
    )
    X, y = train.X[np.sort(kept)], train.y[np.sort(kept)]
    train = Split(X, np.where(rng.random(len(y)) < wrong, rng.choice(np.unique(y), len(y)), y))
    if noise:
        spread = X.std(axis=0).mean()
        train, test = (
            Split(np.hstack([X, rng.normal(0, spread, (len(y), noise)).astype(X.dtype)]), y)
            for X, y in (train, test)
        )
    return train, test


HARD = {
    "banking77+wrong": partial(harder, wrong=0.2),
    "aloi+wrong": partial(harder, classes=100, wrong=0.2),
    "news20+wrong": partial(harder, rows=200, wrong=0.4),
    "mnist+few": partial(harder, rows=100),
    "letter+noise": partial(harder, rows=100, noise=200),
    "clinc150+few": partial(harder, rows=5),
}


def load(folder: Path, name: str) -> tuple[Split, Split]:
    parts = [problems.load(folder, name.split("+")[0], part) for part in ("train", "test")]
    return HARD[name](*parts) if name in HARD else tuple(parts)


def regret(train: Split, test: Split) -> tuple[float, str]:
    """The oracle goes outwards from the tuned C until two steps in a row bring nothing."""
    tuned = LinearClassifier(n_jobs=1).fit(*train)
    accuracies = {tuned.C_: tuned.score(*test)}
    tol = 1e-2 if len(tuned.classes_) >= 1000 else 1e-3
    for factor in (10**-0.5, 10**0.5):
        model, C, misses = LinearClassifier(tol=tol, warm_start=True, n_jobs=1), tuned.C_, 0
        while misses < 2:
            best, C = max(accuracies.values()), C * factor
            accuracies[C] = model.set_params(C=C).fit(*train).score(*test)
            misses = 0 if accuracies[C] > best else misses + 1
    best_C = max(accuracies, key=accuracies.get)
    ours, best = accuracies[tuned.C_], accuracies[best_C]
    return 100 * (best - ours), f"{ours:.2%} at C = {tuned.C_:.3g}; {best:.2%} at {best_C:.3g}"


def cost(train: Split, test: Split) -> tuple[float, str]:
    warm_up(model := LinearClassifier(n_jobs=1), train)
    tuned = timed_fit(model, train)
    cold = timed_fit(model.set_params(C=model.C_), train)
    return tuned / cold, f"tuned {tuned:.2f} s, cold {cold:.2f} s, {model.score(*test):.2%}"


def peer(train: Split, test: Split) -> tuple[float, str]:
    warm_up(model := LinearClassifier(n_jobs=1), train)
    ours = timed_fit(model, train)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = timed_fit(other := LogisticRegressionCV(), train)
    return theirs / ours, (
        f"manyclass {ours:.2f} s, {model.score(*test):.2%}; "
        f"LogisticRegressionCV {theirs:.1f} s, {other.score(*test):.2%}"
    )


def grid(train: Split, test: Split) -> tuple[float, str]:
    warm_up(model := LinearClassifier(n_jobs=1), train)
    whole = timed_fit(search := NormSearch(model), train)
    table = search.results_
    cold = statistics.mean(
        timed_fit(LinearClassifier(p=p, radius=radius, n_jobs=1), train, 2)
        for p, radius in zip(table["p"], table["radius"], strict=True)
    )
    return whole / cold, (
        f"grid {whole:.2f} s, cold {cold:.3f} s; {sum(table['reused'])} cells reused, "
        f"largest gap {max(table['gap']):.1e}"
    )


MEASURES = {
    "regret": (regret, [*STANDARD, *HARD]),
    "cost": (cost, [*STANDARD, *HARD]),
    "peer": (peer, ["letter", "banking77"]),
    "grid": (grid, ["letter"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where the .npz files are")
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("problems", nargs="*", help=", ".join([*STANDARD, *HARD]))
    arguments = parser.parse_intermixed_args()
    measure, names = MEASURES[arguments.measure]
    figures = []
    for name in arguments.problems or names:
        figure, details = measure(*load(arguments.folder, name))
        print(f"{name:16} {arguments.measure} {figure:6.2f}  {details}", flush=True)
        figures.append(figure)
    print(f"mean {np.mean(figures):.2f}, median {np.median(figures):.2f}, most {max(figures):.2f}")


if __name__ == "__main__":
    main()
