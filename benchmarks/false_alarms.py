"""How often a guard of the certificates objects to honest rows.

python benchmarks/false_alarms.py [NAME ...] [--trials 100]

Each source gives independent rows, many of which are equal by chance. Nearest neighbours are among
the learners, since they gain the most from an equal row in training. The warning that over a fifth
of the rows are duplicates is a count and no test, so it is left out.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

from manyclass import CertifiedClassifier, InputError, LinearClassifier, certify, evaluate

MOST_ALARMS = 0.02  # Of the trials, for any one source and job.

Source = Callable[[np.random.Generator, int], tuple]


def discrete(n_columns: int, n_values: int, skew: float) -> Source:
    """The label is a noisy function of the row that no linear model can learn."""
    shares = np.arange(1, n_values + 1.0) ** -skew

    def draw(rng, n_rows):
        X = rng.choice(n_values, (n_rows, n_columns), p=shares / shares.sum())
        y = (X @ np.arange(1, n_columns + 1) ** 2 // 2 + (rng.random(n_rows) < 0.1)) % 3
        return X.astype(float), y

    return draw


def short_texts(least_words: int, most_words: int) -> Source:
    """Counts of words that follow Zipf's law. The first word decides the label."""
    shares = np.arange(1, 301.0) ** -1.2

    def draw(rng, n_rows):
        words = rng.choice(300, (n_rows, most_words), p=shares / shares.sum())
        lengths = rng.integers(least_words, most_words + 1, (n_rows, 1))
        rows, places = np.nonzero(np.arange(most_words) < lengths)
        X = sparse.csr_matrix((np.ones(len(rows)), (rows, words[rows, places])), (n_rows, 300))
        return X, words[:, 0] % 5

    return draw


@cache
def _letter_cells() -> np.ndarray:
    paths = sorted((Path(__file__).parents[1] / "examples").glob("letter.*.csv"))
    return np.vstack([np.loadtxt(path, str, delimiter=",", skiprows=1) for path in paths])


def letter(rng, n_rows):
    cells = rng.permutation(_letter_cells())[:n_rows]
    return cells[:, :-1].astype(float) / 7.5 - 1, cells[:, -1]


def gaussian(rng, n_rows):
    y = rng.integers(3, size=n_rows)
    return rng.normal(size=(n_rows, 5)) + np.eye(3, 5)[y], y


SOURCES: dict[str, tuple[Source, tuple[int, ...]]] = {  # With the sizes that the trials take.
    "3 columns of 4 values": (discrete(3, 4, 0), (40, 90, 400)),
    "12 binary columns": (discrete(12, 2, 0), (90, 400, 1500)),
    "6 skewed columns": (discrete(6, 8, 1.5), (90, 400, 1500)),
    "texts of 1 to 6 words": (short_texts(1, 6), (90, 400, 1500)),
    "texts of 3 words": (short_texts(3, 3), (90, 400, 1500)),
    "letter": (letter, (1000, 3000, 8000)),
    "gaussian": (gaussian, (40, 90, 400)),
}


def alarms(source: Source, n_rows: int, rng: np.random.Generator) -> list[str]:
    """The jobs that were refused or warned at."""
    X, y = source(rng, 2 * n_rows)
    cut = n_rows + rng.choice([20, n_rows // 4, n_rows])
    old, new = (X[:n_rows], y[:n_rows]), (X[n_rows:cut], y[n_rows:cut])
    linear = LinearClassifier(C=1, tol=0.1, n_jobs=1).fit(*old)
    nearest = KNeighborsClassifier(1, algorithm="brute")
    weights = {"sample_weight": rng.uniform(0.5, 1.5, n_rows)}
    jobs = {
        "fit": lambda: CertifiedClassifier(nearest, random_state=rng).fit(*old),
        "certify": lambda: certify(linear, *new),
        "certify neighbours": lambda: certify(nearest.fit(*old), *new),
        "evaluate": lambda: evaluate(linear, *new),
        "transfer": lambda: certify(nearest.fit(*old), *old, method="transfer", unlabelled=new[0]),
        "validation, weights": lambda: CertifiedClassifier(linear, random_state=rng).fit(
            *old, X_val=new[0], y_val=new[1], **weights
        ),
    }
    return [name for name, job in jobs.items() if _objects(job)]


def _objects(job: Callable[[], object]) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", ".*(rows here or in|These rows|counts every row)")
        try:
            job()
        except (InputError, UserWarning):
            return True
    return False


def simulate(name: str, n_trials: int) -> Counter[str]:
    source, sizes = SOURCES[name]
    trials = (alarms(source, sizes[k % 3], np.random.default_rng(k)) for k in range(n_trials))
    return Counter(job for jobs in trials for job in jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(SOURCES))
    parser.add_argument("--trials", type=int, default=100)
    arguments, worst = parser.parse_args(), 0
    for name in arguments.names:
        found = simulate(name, arguments.trials)
        worst = max([worst, *found.values()])
        print(f"{name:25} alarms in {arguments.trials} trials: {dict(found) or 'none'}", flush=True)
    sys.exit(worst > MOST_ALARMS * arguments.trials)


if __name__ == "__main__":
    main()
